"""The one thing that the parties share: a folder, on disk or on a server. Nobody has to trust it."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from cohortium.errors import ExchangeError
from cohortium.files import write_atomically
from cohortium.network.messages import Message, Unreadable, parse

MAX_FILE_BYTES = 256_000_000
MAX_FILES = 200_000

Listing = dict[str, tuple[int, Any]]
"""The size of each file, and a stamp that changes when the file does."""


class NotYet(ExchangeError):
    """A fault that somebody else can mend, or that may pass. `--watch` reports it and keeps waiting."""


class Exchange(ABC):
    def __init__(self, location: str) -> None:
        self.location = re.sub(r"(://[^/:@]*):.*@", r"\1@", location)  # Without a password.
        self.files: Listing = {}
        self._parsed: dict[str, tuple[tuple[int, Any], Message]] = {}

    def refresh(self) -> None:
        """List the files again. Hidden ones are scratch files, or belong to the operating system."""
        with self._explained("listed"):
            try:
                listing = self._list()
            except FileNotFoundError:
                listing = {}
        if len(listing) > MAX_FILES:
            raise ExchangeError(f"{self.location} holds over {MAX_FILES:,} files. Give the study its own folder.")
        self.files = {name: listing[name] for name in sorted(listing) if not name.startswith(".")}
        self._parsed = {name: known for name, known in self._parsed.items() if known[0] == listing.get(name)}

    def read(self, name: str) -> bytes:
        if self.files[name][0] > MAX_FILE_BYTES:
            raise Unreadable(f"is over the limit of {MAX_FILE_BYTES:,} bytes")
        with self._explained(f"read ({name})"):
            return self._read(name)

    def message(self, name: str) -> Message:
        """Raises Unreadable. A file that has not changed is fetched once."""
        if name not in self._parsed:
            self._parsed[name] = self.files[name], parse(self.read(name))
        return self._parsed[name][1]

    def intact(self, name: str) -> Message | None:
        try:
            return self.message(name) if name in self.files else None
        except Unreadable:
            return None

    def holds(self, message: Message) -> bool:
        return self.intact(message.header.file_name) == message

    def publish(self, message: Message) -> None:
        self.write(message.header.file_name, message.content)

    def write(self, name: str, content: bytes) -> None:
        """Readers see the old file or the new one, never a part."""
        self._parsed.pop(name, None)
        with self._explained(f"written to ({name})"):
            self._write(name, content)

    def remove(self, name: str) -> None:
        with self._explained(f"written to ({name})"):
            self._remove(name)

    def keep_out(self, path: Path, what: str) -> None:
        """Refuse a private file that lies where the others can read it."""
        if self._contains(path):
            raise ExchangeError(
                f"The {what} {path} is inside the exchange {self.location}, which the other parties read. "
                "Move it out, or use a folder of its own for the exchange."
            )

    def _contains(self, path: Path) -> bool:
        return False

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise NotYet(
                f"The exchange {self.location} cannot be {action}: {error.strerror or error}. "
                "Check its address and your access to it, then run the command again."
            ) from None

    @abstractmethod
    def _list(self) -> Listing: ...

    @abstractmethod
    def _read(self, name: str) -> bytes: ...

    @abstractmethod
    def _write(self, name: str, content: bytes) -> None: ...

    @abstractmethod
    def _remove(self, name: str) -> None: ...


class Folder(Exchange):
    """Not through fsspec, whose local writes are not flushed to disk."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.path = path

    def _contains(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.path.resolve())

    def _list(self) -> Listing:
        listing: Listing = {}
        with os.scandir(self.path) as entries:
            for entry in entries:
                try:
                    if entry.is_file():
                        facts = entry.stat()
                        listing[entry.name] = facts.st_size, (facts.st_mtime_ns, facts.st_ino)
                except FileNotFoundError:  # Another party's scratch file has just been renamed.
                    continue
        return listing

    def _read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def _write(self, name: str, content: bytes) -> None:
        write_atomically(self.path / name, content)

    def _remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)


def open_exchange(location: str | PathLike[str], options: Mapping[str, Any] | None = None) -> Exchange:
    """A folder's path, or an address such as `sftp://user@host/folder` or `s3://bucket/folder`."""
    # Also a mistyped address, such as user@host:folder, which must not become a folder on this disk.
    if isinstance(location, str) and re.match(r"[^/\\:]{2,}:", location) and not location.startswith("file://"):
        from cohortium.network.remote import Remote

        return Remote(location, options or {})
    return Folder(Path(os.fspath(location).removeprefix("file://")).expanduser())
