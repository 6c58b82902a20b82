"""An exchange on an SFTP or S3 server, through fsspec."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec

from cohortium.errors import CohortiumError, ExchangeError
from cohortium.network.exchange import Exchange, Listing

_EXTRAS = {"sftp": "sftp", "ssh": "sftp", "s3": "s3"}
_TIMEOUT_SECONDS = 60


class Remote(Exchange):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url)
        protocol = url.partition("://")[0]
        if protocol not in _EXTRAS:
            raise ExchangeError(f"The exchange {self.location} must be a folder, or begin with sftp:// or s3://.")
        try:
            fsspec.get_filesystem_class(protocol)
        except ImportError:
            remedy = f'In your copy of Cohortium, run: pip install ".[{_EXTRAS[protocol]}]"'
            raise ExchangeError(f"An exchange at {protocol}:// needs further packages. {remedy}") from None
        self._url = url
        self._options = dict(options)
        self._is_sftp = _EXTRAS[protocol] == "sftp"
        self._connection: tuple[Any, str] | None = None

    def _list(self) -> Listing:
        server, folder = self._connected()
        return {
            posixpath.basename(entry["name"]): (entry["size"], entry.get("ETag") or entry.get("mtime"))
            for entry in server.ls(folder, detail=True)
            if entry["type"] == "file"
        }

    def _read(self, name: str) -> bytes:
        server, folder = self._connected()
        return server.cat_file(f"{folder}/{name}")

    def _write(self, name: str, content: bytes) -> None:
        server, folder = self._connected()
        path = f"{folder}/{name}"
        if not self._is_sftp:
            server.pipe_file(path, content)  # An object appears whole or not at all.
            return
        scratch = f"{posixpath.dirname(path)}/.{os.urandom(6).hex()}.partial"
        with suppress(OSError):  # Another site may make it first. If nobody can, the write says so.
            server.makedirs(posixpath.dirname(path), exist_ok=True)
        server.pipe_file(scratch, content)
        server.mv(scratch, path)

    def _remove(self, name: str) -> None:
        server, folder = self._connected()
        with suppress(FileNotFoundError):
            server.rm_file(f"{folder}/{name}")

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        with super()._explained(action):
            try:
                yield
            except CohortiumError:
                raise
            except Exception as error:  # paramiko and botocore have no common base class.
                self._connection = None
                raise OSError(str(error) or type(error).__name__) from None

    def _connected(self) -> tuple[Any, str]:
        if self._connection is None:
            options = self._sftp_options() if self._is_sftp else self._options | {"use_listings_cache": False}
            server, folder = fsspec.url_to_fs(self._url, skip_instance_cache=True, **options)
            if self._is_sftp:
                server.ftp.get_channel().settimeout(_TIMEOUT_SECONDS)
            self._connection = server, folder.rstrip("/")
        return self._connection

    def _sftp_options(self) -> dict[str, Any]:
        """fsspec would hand a password to any server. A login by key gives an impostor nothing to use."""
        import paramiko

        options: dict[str, Any] = {"timeout": _TIMEOUT_SECONDS} | self._options
        file = Path(options.pop("known_hosts", "~/.ssh/known_hosts")).expanduser()
        known = paramiko.HostKeys(str(file) if file.is_file() else None)
        if "key_filename" in options:
            options["key_filename"] = str(Path(options["key_filename"]).expanduser())

        has_password = bool(options.get("password") or urlsplit(self._url).password)

        class KnownHosts(paramiko.MissingHostKeyPolicy):
            def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
                if (has_password or hostname in known) and not known.check(hostname, key):
                    raise ExchangeError(
                        f"The server {hostname} shows the key {key.fingerprint}, which {file} does not list for it. "
                        "Check that key with the server's owner, then connect once with `sftp` to record it."
                    )

        return options | {"host_key_policy": KnownHosts()}
