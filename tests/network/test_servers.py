"""The exchange on real SFTP and S3 servers, which these tests start on loopback."""

import getpass
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from network.federation import assert_same

import cohortium
from cohortium import CohortiumError


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(line, port):
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 120
            while True:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                assert server.poll() is None and time.monotonic() < deadline, "the server did not start"
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def sftp(tmp_path_factory):
    """The server's address, and its folder of keys."""
    pytest.importorskip("paramiko")
    sshd = shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin")
    if not sshd or (getpass.getuser() == "root" and not Path("/run/sshd").is_dir()):
        pytest.skip("needs openssh-server; see .ci/services-exchange")
    folder, port = tmp_path_factory.mktemp("sshd"), free_port()
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
        "StrictModes no\nPasswordAuthentication no\nUsePAM yes\nKbdInteractiveAuthentication no\n"
        "Subsystem sftp internal-sftp\nForceCommand internal-sftp\n"
    )
    with serving([sshd, "-D", "-e", "-f", folder / "config"], port):
        yield f"127.0.0.1:{port}", folder


def use_sftp(network, sftp, login=None, known_hosts=None):
    address, keys = sftp
    settings = network.root / "remote.toml"
    settings.write_text(
        f'[exchange_options]\nkey_filename = "{keys}/user"\nknown_hosts = "{known_hosts or keys / "known_hosts"}"\n'
        "look_for_keys = false\nallow_agent = false\n"
    )
    network.options = {"settings": settings}
    folder = network.root / "served" / "a study [1]"
    network.exchange = f"sftp://{login or getpass.getuser()}@{address}{folder}"
    return folder


def test_a_study_over_sftp(network, sftp):
    folder = use_sftp(network, sftp)
    network.respond_all(but=["miami"])
    cohortium.revise(network.study(), exchange=network.exchange, key=network.key("coordinator"), **network.options)
    assert not list(folder.glob("*.answer"))
    network.share(revision=2)
    network.respond_all()
    next(folder.glob("*.miami.*")).write_bytes(b"half")
    with pytest.raises(CohortiumError, match='Site "miami"'):
        network.combine()
    result = network.finish()
    assert_same(cohortium.Result.load(folder), result)
    assert (folder / "figures" / "forest.svg").exists() and not list(folder.glob(".*"))


def test_a_password_goes_to_no_unknown_server_and_is_never_printed(network, sftp):
    use_sftp(network, sftp, f"{getpass.getuser()}:dummy-password", network.root / "no_hosts")
    with pytest.raises(CohortiumError, match="does not list"):
        network.status()
    use_sftp(network, sftp, f"{getpass.getuser()}:dummy-password")
    assert "dummy-password" not in network.respond("boston").text + cohortium.ledger(network.key("boston"))


def test_a_server_whose_key_has_changed_is_refused(network, sftp):
    address, keys = sftp
    host, port = address.split(":")
    (network.root / "stale").write_text(f"[{host}]:{port} {(keys / 'user.pub').read_text()}")
    use_sftp(network, sftp, known_hosts=network.root / "stale")
    with pytest.raises(CohortiumError, match="does not list"):
        network.status()


def test_a_study_over_s3(network, monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    pytest.importorskip("moto")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(network.root / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    port = free_port()
    options = {"endpoint_url": f"http://127.0.0.1:{port}", "key": "dummy", "secret": "dummy"}
    settings = network.root / "remote.toml"
    settings.write_text("[exchange_options]\n" + "".join(f'{key} = "{value}"\n' for key, value in options.items()))
    network.options, network.exchange = {"settings": settings}, "s3://studies/trial"
    with serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], port):
        with pytest.raises(CohortiumError, match="s3://studies/trial cannot be written"):
            network.respond("boston")
        bucket = s3fs.S3FileSystem(**options, use_listings_cache=False)
        bucket.mkdir("studies")
        result = network.finish()
        assert bucket.cat_file("studies/trial/result.json").decode() == result.to_json()
        assert network.status().result


def test_other_kinds_of_address_are_refused(network):
    network.exchange = "memory://trial"
    with pytest.raises(CohortiumError, match="must be a folder"):
        network.status()
