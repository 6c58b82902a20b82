"""What the query needs to know of a data model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from cohortium.cohorts.dialects import select
from cohortium.cohorts.language import CodeSet
from cohortium.cohorts.language.codes import comparable
from cohortium.cohorts.schema import Schema, Table

CodeSets = Mapping[str, CodeSet]

NO_DEATHS = "If no site records deaths, the definition can say deaths = false under [observation]."
NO_PERIODS = 'To go by first and last visit instead, the definition can say source = "visits" under [observation].'


class Code(NamedTuple):
    """A code in comparable form. A final * makes it a prefix."""

    system: str
    code: str


class Concept(NamedTuple):
    id: int
    descendants: bool


class Entry(NamedTuple):
    """One code as the definition gives it, and what it stands for in this data model."""

    label: str
    meanings: list[Code | Concept]


@dataclass(frozen=True)
class Records:
    """SQL for the parts of a record."""

    table: str
    person: str
    day: str
    where: str = ""
    join: str = ""
    standard_concept: str = "0"
    value: str = "NULL"
    unit: str = "''"
    """In upper case."""
    positive: str = "FALSE"
    negative: str = "FALSE"

    @property
    def has_results(self) -> bool:
        return self.value != "NULL" or self.positive != "FALSE"


@dataclass(frozen=True)
class ConceptSource:
    """Records whose code is a concept of the OMOP vocabulary."""

    records: Records
    concept: str
    domain: str


@dataclass(frozen=True)
class TextSource:
    """Records whose code is text, which is tidied once for each spelling and not for each record."""

    records: Records
    written: str
    kind: str
    system: str
    """SQL for the code system, from `kind`, `written` and its comparable form `code`."""


Source = ConceptSource | TextSource


class DataModel(ABC):
    title: ClassVar[str]
    people_table: ClassVar[str]
    person_type: ClassVar[Literal["integer", "text"]]
    periods_table: ClassVar[tuple[str, str, str]]
    """Its name, and its columns of start and end dates."""
    visits_table: ClassVar[tuple[str, str]]
    named_codes: ClassVar[dict[tuple[str, str], list[Code | Concept]]]
    """What the language's own words, such as visit = "inpatient", stand for."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.dialect = schema, schema.dialect

    @abstractmethod
    def person(self, table: Table) -> str: ...

    @abstractmethod
    def birth(self, people: Table) -> tuple[str, str, str]:
        """Year, month and day, each of which may be NULL."""

    @abstractmethod
    def demographic(self, people: Table, field: str) -> str:
        """Sex, race or ethnicity, as the language's levels."""

    @abstractmethod
    def sources(self, sets: CodeSets) -> Iterator[Source]: ...

    def vocabulary(self, systems: set[str]) -> str | None:
        """A statement that gives `concept`, `code_system`, `written` and `filed`, if the model has a vocabulary."""
        return None

    def entries(self, codes: CodeSet) -> Iterator[Entry]:
        for system, code in codes.codes():
            meanings = self.named_codes.get((system, code)) or [Code(system, comparable(system, code))]
            yield Entry(f"{system} {code}", meanings)

    def deaths(self) -> str:
        table = self.schema.table("death", remedy=NO_DEATHS)
        columns = [f"{self.person(table)} AS person", f"MIN({table.day('death_date')}) AS death_day"]
        return select(columns, f"FROM {table.sql}", "GROUP BY 1")

    def periods(self) -> str:
        name, start, end = self.periods_table
        table = self.schema.table(name, remedy=NO_PERIODS)
        columns = [f"{self.person(table)} AS person", f"{table.day(start)} AS starts", f"{table.day(end)} AS ends"]
        return select(columns, f"FROM {table.sql}")

    def first_to_last_visit(self) -> str:
        name, column = self.visits_table
        table = self.schema.table(name)
        day = table.day(column)
        columns = [f"{self.person(table)} AS person", f"MIN({day}) AS starts", f"MAX({day}) AS ends"]
        return select(columns, f"FROM {table.sql}", "GROUP BY 1")
