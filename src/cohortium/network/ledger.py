"""A party's record of all that it has sent. A message is entered before it leaves, and an entry never changes."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cohortium.errors import ExchangeError
from cohortium.network.messages import Message, Unreadable, parse

FORMAT = 1
COORDINATOR = ""
CLOSURE = 0
"""Stands in the place of a round for the notice that closes a revision."""

_TABLE = """CREATE TABLE IF NOT EXISTS sent (
    party TEXT, name TEXT, revision INTEGER, study TEXT, round INTEGER, time TEXT, words TEXT, facts TEXT,
    message BLOB, PRIMARY KEY (party, study, round))"""
_ENTRY = "party, name, revision, study, round, time, words, facts"


@dataclass(frozen=True)
class Entry:
    party: str
    name: str
    revision: int
    study: str
    round: int
    """The round that a site answered, or whose total the coordinator read."""
    time: str
    words: str
    facts: dict[str, Any]
    """What a later revision is compared with."""


class Ledger:
    """One SQLite file, whose transactions survive a kill and settle a race between two commands."""

    def __init__(self, path: Path, party: str = COORDINATOR) -> None:
        self.path = path
        self.party = party

    def record(self, round: int, message: Message, words: str, facts: dict[str, Any]) -> Message:
        """Returns the message that stands for this round: an earlier one wins."""
        header, time = message.header, datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        row = (self.party, header.name, header.revision, header.study, round, time, words, json.dumps(facts))
        with self._opened() as database:
            database.execute("INSERT OR IGNORE INTO sent VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, message.content))
        return self.message(header.study, round) or message

    def message(self, study: str, round: int) -> Message | None:
        with self._opened() as database:
            query = "SELECT message FROM sent WHERE party = ? AND study = ? AND round = ?"
            row = database.execute(query, (self.party, study, round)).fetchone()
            return parse(row[0]) if row else None

    def entries(self, name: str) -> list[Entry]:
        """This party's, for all revisions of one study, oldest first."""
        return self._entries("party = ? AND name = ?", (self.party, name))

    def everything(self) -> list[Entry]:
        return self._entries("1", ())

    def _entries(self, condition: str, values: tuple[str, ...]) -> list[Entry]:
        with self._opened() as database:
            rows = database.execute(f"SELECT {_ENTRY} FROM sent WHERE {condition} ORDER BY rowid", values)
            return [Entry(*row[:-1], json.loads(row[-1])) for row in rows]  # type: ignore[call-arg]

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch(0o600)
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                found = database.execute("PRAGMA user_version").fetchone()[0]
                if found == 0:
                    database.executescript(f"BEGIN IMMEDIATE; {_TABLE}; PRAGMA user_version = {FORMAT}; COMMIT")
                elif found != FORMAT:
                    raise ExchangeError(
                        f"The ledger {self.path} is in format {found}, not {FORMAT}. Upgrade Cohortium."
                    )
                yield database
        except (OSError, sqlite3.OperationalError) as error:
            raise ExchangeError(
                f"The ledger {self.path} cannot be kept ({error}), so nothing was sent. "
                'Make its folder writable, or name another place with ledger = "..." in site.toml.'
            ) from None
        except (sqlite3.DatabaseError, Unreadable, json.JSONDecodeError):
            raise ExchangeError(
                f"The ledger {self.path} is damaged, so nothing was sent. Restore it from a backup, "
                "or move it aside and go on with the same table."
            ) from None


def ledger_beside(key: Path) -> Path:
    """Masks come from the key, so its record of what they have covered stays with it."""
    key = key.resolve()
    return key.with_name(f"{key.name}.ledger")
