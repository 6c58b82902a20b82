"""The few places where the engines' SQL differs. Everything else is written once, in what they share."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from sqlglot import exp

EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Dialect:
    name: str
    text: str
    double: str
    days_since_epoch: str
    matches_pattern: str
    bytewise: str
    """Makes text sort the same in every locale."""
    broadcast: str
    """A hint that the table `m` is small, for an engine that would otherwise move the large one across its cluster."""
    parse: str
    """Text as a type, or NULL where the engine can. `Schema` checks that no value is lost that way."""
    parse_date: str

    def literal(self, text: str) -> str:
        """The one way in which a user's text enters a query."""
        return exp.Literal.string(text).sql(self.name)

    def literals(self, texts: Iterable[str]) -> str:
        return ", ".join(map(self.literal, texts))

    def identifier(self, *parts: str | None) -> str:
        return ".".join(exp.to_identifier(part, quoted=True).sql(self.name) for part in parts if part)

    def number(self, number: float) -> str:
        return f"CAST({float(number)!r} AS {self.double})"

    def day(self, date_sql: str) -> str:
        """Dates become whole days since 1970, whose arithmetic is the same everywhere."""
        return self.days_since_epoch.format(date_sql)

    def fixed_day(self, fixed: date) -> str:
        return self.day(f"DATE '{fixed.isoformat()}'")

    def date(self, day_sql: str) -> str:
        return f"(DATE '{EPOCH}' + CAST({day_sql} AS INTEGER))"

    def matches(self, text_sql: str, pattern: str) -> str:
        return self.matches_pattern.format(text_sql, self.literal(f"^({pattern})$"))


DUCKDB = Dialect(
    name="duckdb",
    text="TEXT",
    double="DOUBLE",
    days_since_epoch=f"({{}} - DATE '{EPOCH}')",
    matches_pattern="REGEXP_MATCHES({}, {})",
    bytewise="",
    broadcast="",
    parse="TRY_CAST({} AS {})",
    # Files also come with the dates of the OMOP vocabularies (20210325) and of SAS (25MAR2021).
    parse_date=(
        "COALESCE(TRY_CAST({0} AS DATE), CAST(TRY_STRPTIME(SUBSTR(TRIM({0}), 1, 9), ['%Y%m%d', '%d%b%Y']) AS DATE))"
    ),
)
POSTGRES = Dialect(
    name="postgres",
    text="TEXT",
    double="DOUBLE PRECISION",
    days_since_epoch=f"({{}} - DATE '{EPOCH}')",
    matches_pattern="({} ~ {})",
    bytewise=' COLLATE "C"',
    broadcast="",
    parse="CAST(NULLIF(TRIM({}), '') AS {})",
    parse_date="CAST(NULLIF(TRIM({0}), '') AS DATE)",
)
SPARK = Dialect(
    name="spark",
    text="STRING",
    double="DOUBLE",
    days_since_epoch="UNIX_DATE({})",
    matches_pattern="({} RLIKE {})",
    bytewise="",
    broadcast="/*+ BROADCAST(m) */ ",
    parse="TRY_CAST({} AS {})",
    parse_date="TRY_CAST({0} AS DATE)",
)


def select(columns: Iterable[str], *clauses: str, distinct: bool = False) -> str:
    """Lay a statement out for the person who reviews it. Empty clauses are left out."""
    listed = list(columns)
    on_one_line = sum(map(len, listed)) < 90 and not any("\n" in column for column in listed)
    body = " " + ", ".join(listed) if on_one_line else "\n" + indent(",\n".join(listed))
    return "\n".join([f"SELECT{' DISTINCT' * distinct}{body}", *filter(None, clauses)])


def where(*conditions: str) -> str:
    return "WHERE " + "\n  AND ".join(filter(None, conditions)) if any(conditions) else ""


def case(branches: Iterable[tuple[str, object]], otherwise: object = None) -> str:
    parts = [f"WHEN {condition} THEN {value}" for condition, value in branches]
    parts += [] if otherwise is None else [f"ELSE {otherwise}"]
    if sum(map(len, parts)) < 100:
        return f"CASE {' '.join(parts)} END"
    return "CASE\n" + indent("\n".join(parts)) + "\nEND"


def union(statements: Iterable[str]) -> str:
    return "\nUNION ALL\n".join(statements)


def nested(statement: str) -> str:
    return f"(\n{indent(statement)}\n)"


def indent(text: str) -> str:
    return textwrap.indent(text, "  ")
