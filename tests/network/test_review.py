"""The site decides: its review, consents, own floor, settings, key and ledger."""

import os
import sqlite3
import stat
from contextlib import closing

import polars as pl
import pytest
from network.federation import COX, Federation, command, patients

import cohortium
from cohortium import CohortiumError
from cohortium.analyses.whole import WholeStudy


@pytest.fixture
def typed(monkeypatch):
    """What the analyst will type at the terminal."""
    answers = []
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda question: answers.pop(0))
    return answers


def test_without_yes_and_without_a_terminal_nothing_is_sent(network):
    done = command(*network.respond_line("boston"))
    assert done.returncode == 1 and "--yes" in done.stderr
    for words in ("What will leave", "Who can read it", "Rows used: 120", "event ~ age + sex", "masked"):
        assert words in done.stdout
    assert not network.exchange.exists()
    assert cohortium.ledger(network.key("boston")) == "Nothing has been sent with this key from here."


@pytest.mark.parametrize(("answer", "is_sent"), [("yes", True), (" Y", True), ("", False), ("no", False)])
def test_at_a_terminal_the_site_is_asked(network, typed, answer, is_sent):
    typed.append(answer)
    try:
        network.respond("boston", yes=False)
    except CohortiumError as error:
        assert "sent nothing" in str(error)
    assert network.exchange.exists() == is_sent


def test_sending_an_answer_again_also_needs_approval(network, tmp_path):
    network.respond("boston")
    assert "has answered round 1" in network.respond("boston", yes=False).text
    with pytest.raises(CohortiumError, match="--yes"):
        network.respond("boston", yes=False, exchange=tmp_path / "elsewhere")


def test_the_ledger_holds_each_review(network):
    result = network.finish()
    ledger = " ".join(cohortium.ledger(network.key("boston")).split())
    assert ledger.count("is about to answer round") == result.rounds
    assert all(words.rstrip(".") in ledger for round in result.sent for words in round)
    assert cohortium.ledger(network.key("coordinator")).count("Read the total of 3 sites") == result.rounds


def test_a_study_cannot_forge_lines_of_the_review(network, capsys):
    network.share(name="x\n  - Nothing will leave\x1b[8m")
    network.respond("boston")
    shown = capsys.readouterr().out
    assert "\x1b" not in shown and "\n  - Nothing" not in shown


def test_own_numbers_are_named_in_the_review(tmp_path, capsys):
    Federation(tmp_path, model=COX | {"estimator": "meta"}).respond("boston")
    shown = capsys.readouterr().out
    assert "What will leave unmasked" in shown and "site-results" in shown


def test_own_numbers_never_leave_unless_the_study_asks(network, monkeypatch):
    contribute = WholeStudy.contribute
    monkeypatch.setattr(WholeStudy, "contribute", lambda *given: contribute(*given).add_own("Ages", ages=[61.0]))
    with pytest.raises(CohortiumError, match="own numbers"):
        network.respond("boston")
    assert not network.exchange.exists()


def test_per_time_sums_need_a_consent_that_names_the_risk(tmp_path, typed):
    model = COX | {"estimator": "published", "baseline": "shared"}
    network = Federation(tmp_path, model=model, ranges={"time": [0, 600]})
    with pytest.raises(CohortiumError, match=r"full covariates.*--consent per-time-sums"):
        network.respond("boston")
    typed.append("yes")
    with pytest.raises(CohortiumError, match="sent nothing"):
        network.respond("boston", yes=False)
    assert not network.exchange.exists()
    typed += ["per-time-sums", "yes"]
    network.respond("boston", yes=False)
    network.finish(consent=["per-time-sums"])


def test_without_masks_the_small_cell_rules_apply_to_each_site(tmp_path):
    tables = {"boston": patients(0), "denver": patients(1).with_columns(sex=pl.Series(["M"] * 2 + ["F"] * 118))}
    network = Federation(tmp_path / "two", tables=tables)
    with pytest.raises(CohortiumError, match=r'Site "denver" sent nothing.*fewer than 5'):
        network.respond("denver")
    Federation(tmp_path / "three", tables=tables | {"miami": patients(2)}).finish()


def test_a_sites_own_floor_wins(network, tmp_path):
    (tmp_path / "strict.toml").write_text("min_cell = 200")
    with pytest.raises(CohortiumError, match=r'Site "boston" sent nothing.*200'):
        for _ in range(2):
            network.respond("boston", settings=tmp_path / "strict.toml")
            network.respond_all(but=["boston"])
            network.combine()


def test_site_toml_stands_in_for_the_options(network, monkeypatch):
    settings = network.root / "boston" / "site.toml"
    settings.write_text('name = "boston"\nkey = "private.key"\ndata = "patients.csv"\nexchange = "../exchange"\n')
    with pytest.raises(CohortiumError, match=r"Give --site NAME, or set name"):
        cohortium.respond(network.study())
    cohortium.respond(network.study(), settings=settings, yes=True)
    monkeypatch.chdir(settings.parent)
    assert cohortium.status("study.toml").answered == ["boston"]
    settings.write_text("min_cel = 3")
    with pytest.raises(CohortiumError, match='Did you mean "min_cell"'):
        cohortium.status("study.toml")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[exchange_options]\nkey_filename = "id"\nmin_cell = 11', '"min_cell" belongs at the top'),
        (r'key = "keys\boston.key"', "key: write a path with forward slashes"),
        ('key = "~no-such-user/boston.key"', "boston.key cannot be read"),
    ],
)
def test_a_slip_in_site_toml_is_named(network, tmp_path, text, expected):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(CohortiumError, match=expected):
        network.respond("boston", key=None)
    assert not network.exchange.exists()


@pytest.mark.parametrize("address", ["sftp:/host/study", "s3:bucket", "boston@host:study"])
def test_a_mistyped_address_does_not_become_a_folder(network, address):
    with pytest.raises(CohortiumError, match="must be a folder, or begin with sftp://"):
        network.respond("boston", exchange=address)


def test_keygen_prints_only_the_public_key_and_never_overwrites(tmp_path):
    done = command("keygen", "--key", tmp_path / "new.key")
    (public,) = done.stdout.split()
    content = (tmp_path / "new.key").read_bytes()
    with pytest.raises(CohortiumError, match=f"(?s)never overwritten.*{public}"):
        cohortium.keygen(tmp_path / "new.key")
    assert (tmp_path / "new.key").read_bytes() == content
    assert content.split()[-1].decode() not in done.stdout + done.stderr


def test_a_killed_keygen_can_be_run_again(tmp_path):
    (tmp_path / "new.key").touch()
    assert cohortium.keygen(tmp_path / "new.key").startswith("cohortium1")


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_keys_and_ledgers_are_their_owners_alone(network):
    network.respond("boston")
    assert {stat.S_IMODE(path.stat().st_mode) for path in network.root.glob("boston/private.*")} == {0o600}
    network.key("denver").chmod(0o644)
    with pytest.raises(CohortiumError, match="chmod 600"):
        network.respond("denver")


def test_nothing_private_is_in_the_exchange(network):
    with pytest.raises(CohortiumError, match=r"private key .* is inside the exchange"):
        network.respond("boston", exchange=network.root / "boston")
    network.finish()
    shared = b"".join(path.read_bytes() for path in network.exchange.rglob("*") if path.is_file())
    for party in ("coordinator", *network.sites):
        seed = network.key(party).read_text().split()[-1]
        assert seed.encode() not in shared and bytes.fromhex(seed) not in shared


def test_a_damaged_or_newer_ledger_stops_the_site(network):
    network.respond("boston")
    ledger = network.key("boston").with_suffix(".key.ledger")
    with closing(sqlite3.connect(ledger)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(CohortiumError, match="format 2"):
        network.respond("boston")
    ledger.write_bytes(b"not a database" * 100)
    with pytest.raises(CohortiumError, match=r"ledger .* is damaged"):
        network.respond("boston")
    ledger.unlink()
    network.finish()
