"""The tables of one database. A query asks here for each column, so its needs are known before it runs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cohortium.cohorts.dialects import Dialect, nested, select, where

Kind = Literal["integer", "number", "date", "timestamp", "text", "label"]
"""A label is text whose digits say it all, so that it survives being stored as a number."""

MISSING_TEXTS = ("", "NA", "NAN", "NULL", "\\N", ".")
# Engines read more than these forms, and wrongly: 1/2/20 as the year 1, and 1.2E+11 as somebody's identifier.
TEXT_FORMS = {
    "date": (
        "([0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}([ T].*)?|[0-9]{8}|[0-9]{2}[A-Z]{3}[0-9]{4}(:.*)?)",
        "a date written year first, as in 2021-03-25",
    ),
    "integer": ("-?[0-9]+([.]0*)?", "a whole number written in full"),
    "number": ("[-+]?[0-9.]+(E[-+]?[0-9]+)?", "a plain number, as in 1234.5"),
}


@dataclass(frozen=True)
class Location:
    """Where in a database the tables are."""

    schema: str | None = None
    vocabulary_schema: str | None = None

    def of(self, vocabulary: bool) -> str | None:
        return (vocabulary and self.vocabulary_schema) or self.schema


@dataclass(frozen=True)
class Stored:
    """A table as its engine describes it."""

    sql: str
    title: str
    """Its name or file, for messages."""
    types: dict[str, str]
    """By column, in the engine's words."""
    row_number: str = "0"
    """SQL for a record's line in its file, or 0."""


class Check(NamedTuple):
    """A search for a value that the query would misread. It returns the value and its row."""

    sql: str
    place: str
    expected: str


@dataclass
class Schema:
    dialect: Dialect
    describe: Callable[[str, bool], Stored | None] | None = None
    """Takes a table's name and whether it is of the vocabulary. None stands for a database true to the standard."""
    location: Location = field(default_factory=Location)
    """Of such a database."""
    tables: dict[str, "Table"] = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)
    """Further tables that would have been searched."""
    problems: dict[str, None] = field(default_factory=dict)
    checks: dict[Check, None] = field(default_factory=dict)
    _described: dict[str, Stored | None] = field(default_factory=dict)

    def stored(self, name: str, vocabulary: bool = False) -> Stored | None:
        if name not in self._described:
            self._described[name] = self.describe(name, vocabulary) if self.describe else None
        return self._described[name]

    def table(self, name: str, *, vocabulary: bool = False, remedy: str = "") -> "Table":
        if name not in self.tables:
            within = self.location.of(vocabulary)
            standard = f"{self.dialect.identifier(*within.split('.'))}.{name}" if within else name
            remedy = "If the vocabulary is in another schema, give --vocabulary-schema." if vocabulary else remedy
            self.tables[name] = Table(self, standard, self.stored(name, vocabulary), remedy)
            if self.describe and not self.tables[name].stored:
                self.problems[f'The table "{name}" is missing. {remedy}'.strip()] = None
        return self.tables[name]

    def further_table(self, name: str, key: str) -> "Table | None":
        """A table that holds only strays, or that not every version has. One without `key` is a placeholder."""
        stored = self.stored(name)
        if name in self.tables or not self.describe or (stored and key in map(_plain, stored.types)):
            return self.table(name)
        self.absent.add(name)
        return None


class Table:
    """Gives SQL for a column, under the alias `r`, as the type that the query needs."""

    def __init__(self, schema: Schema, name: str, stored: Stored | None, remedy: str) -> None:
        self.schema, self.dialect, self.stored, self.remedy = schema, schema.dialect, stored, remedy
        self.sql = f"{stored.sql if stored else name} AS r"
        self.spellings = {_plain(column): column for column in stored.types} if stored else {}
        self.used: dict[str, Kind] = {}

    def has(self, column: str) -> bool:
        return not self.stored or column in self.spellings

    def holds_numbers(self, column: str) -> bool:
        stored_as = self.stored.types.get(self.spellings.get(column, "")) if self.stored else None
        return _kind(stored_as or "text") in ("integer", "number")

    def integer(self, column: str) -> str:
        return self._read(column, "integer", "BIGINT", ("number", "text"))

    def number(self, column: str) -> str:
        double = self.dialect.double
        number = self._read(column, "number", double, ("integer", "text"))
        return f"NULLIF(CAST({number} AS {double}), CAST('NaN' AS {double}))"

    def date(self, column: str) -> str:
        return self._read(column, "date", "DATE", ("timestamp", "text"))

    def text(self, column: str, *, digits_suffice: bool = False) -> str:
        """Storing a code as a number drops zeros from either end, which only some code systems can bear."""
        if digits_suffice:
            text = self._read(column, "label", "BIGINT", ("integer", "number"))
        else:
            text = self._read(column, "text", "BIGINT", ())
        return f"CAST({text} AS {self.dialect.text})"

    def day(self, *columns: str, optional: tuple[str, ...] = ()) -> str:
        """The first of the dates that is filled in."""
        present = [column for column in columns if column not in optional or self.has(column)] or columns[:1]
        dates = [self.date(column) for column in present]
        return self.dialect.day(dates[0] if len(dates) == 1 else f"COALESCE({', '.join(dates)})")

    def _read(self, column: str, wanted: Kind, cast_to: str, convertible: tuple[Kind, ...]) -> str:
        if not self.stored:
            return f"r.{column}"
        if column not in self.spellings:
            remedy = self.remedy or ("Its first row must name the columns." if self.stored.row_number != "0" else "")
            self.schema.problems[f'{self.stored.title} has no column "{column}". {remedy}'.strip()] = None
            return "NULL"
        spelling = self.spellings[column]
        self.used[spelling] = wanted
        sql, stored_as = f"r.{self.dialect.identifier(spelling)}", self.stored.types[spelling]
        kind = _kind(stored_as)
        if kind == wanted or (kind, wanted) == ("text", "label"):
            return sql
        if kind not in convertible:
            # An empty column often gets an arbitrary type, and does no harm.
            self._check(
                spelling, sql, "", f"{wanted.replace('label', 'text')}, since the column is stored as {stored_as}"
            )
            return f"CAST(NULL AS {cast_to})"
        if kind != "text":
            return f"CAST({sql} AS {cast_to})"
        pattern, expected = TEXT_FORMS[wanted]
        parse = self.dialect.parse_date if wanted == "date" else self.dialect.parse
        well_formed = self.dialect.matches("UPPER(TRIM(written))", pattern)
        misread = f"CASE WHEN {well_formed} THEN {parse.format('written', cast_to)} END IS NULL"
        self._check(spelling, sql, misread, expected)
        return parse.format(f"CAST({sql} AS {self.dialect.text})", cast_to)

    def _check(self, column: str, sql: str, misread: str, expected: str) -> None:
        assert self.stored
        written = f"CAST({sql} AS {self.dialect.text}) AS written"
        values = select([written, f"MIN({self.stored.row_number}) AS line"], f"FROM {self.sql}", "GROUP BY 1")
        filled = f"UPPER(TRIM(written)) NOT IN ({self.dialect.literals(MISSING_TEXTS)})"
        # Naming `line` keeps the engine from testing every row before it groups them.
        faulty = f"CASE WHEN line >= 0 THEN {' AND '.join(filter(None, (filled, misread)))} END"
        search = select(["written", "line"], f"FROM {nested(values)} AS v", where(faulty), "ORDER BY line LIMIT 1")
        self.schema.checks[Check(search, f'{self.stored.title}: column "{column}"', expected)] = None


def _plain(column: str) -> str:
    return column.strip().lower()


def _kind(type_name: str) -> Kind:
    name = type_name.lower()
    if re.fullmatch(r"u?(tiny|small|big|huge)?int(eger)?", name):
        return "integer"
    if name.startswith(("double", "float", "real", "decimal", "numeric")):
        return "number"
    if name.startswith("timestamp"):
        return "timestamp"
    return "date" if name == "date" else "text"
