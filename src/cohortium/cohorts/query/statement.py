"""Putting the stages together. The statement returns the patients, the count at each step and the codes found."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cohortium.cohorts.dialects import Dialect, case, indent, nested, select, union, where
from cohortium.cohorts.language import DEATH, Column, Definition, FollowUp, Window
from cohortium.cohorts.models import DataModel
from cohortium.cohorts.query.entrants import PRESENT, entrant_stages, from_indexed
from cohortium.cohorts.query.measures import Measures
from cohortium.cohorts.query.records import RecordSearch, Stage

ColumnType = Literal["flag", "integer", "number", "text", "date"]

# Every row of the result starts with these. `part` says which kind of row it is.
TALLY_COLUMNS = ("part", "item", "tally")
PATIENT, PEOPLE, LEFT_AT, FOUND, CONTRADICTIONS = range(5)


class Output(NamedTuple):
    name: str
    type: ColumnType
    sql: str


@dataclass(frozen=True)
class Query:
    stages: list[Stage]
    result: str
    outputs: list[Output]
    steps: list[str]
    """Who is left after each test. A row of kind LEFT_AT counts the patients who first fail the test `item`."""
    entries: list[tuple[str, str]]
    """Each listed code's set and label. A row of kind FOUND has the position of one that some record has."""

    @property
    def sql(self) -> str:
        stages = (
            f"-- {stage.purpose}\n{stage.name} AS{' NOT' * (not stage.shared)} MATERIALIZED {nested(stage.sql)}"
            for stage in self.stages
        )
        return "WITH\n" + ",\n\n".join(stages) + "\n\n" + self.result


def build_query(definition: Definition, model: DataModel) -> Query:
    dialect = model.dialect
    search = RecordSearch(definition, model)
    measures = Measures(definition, search.bits, dialect)
    outputs = [
        Output("person_id", model.person_type, "person"),
        Output("index_date", "date", dialect.date("index_day")),
        *(Output(name, _type(column), measures.column(column)) for name, column in definition.all_columns()),
    ]
    tests = [(_present_label(definition), PRESENT)]
    tests += [(criterion.label, measures.criterion(criterion)) for criterion in definition.criteria]
    if follow_up := definition.follow_up:
        time, event = _time_and_event(follow_up, measures)
        outputs += [Output("time", "integer", time), Output("event", "integer", event)]
        tests.append((f"Followed to day {follow_up.first_day} or later", f"{time} >= {follow_up.first_day}"))

    stages = [*search.stages()] if search.sets else []
    stages += [*entrant_stages(definition, model, measures)]
    stages += measures.stages(from_indexed("records", definition, dialect))
    stages.append(Stage("screened", "The first test that each patient fails.", _screened(tests, measures), shared=True))
    result = union([_patients(outputs, len(tests), dialect), _tallies(search, len(outputs))])
    steps = [label for label, _ in tests]
    return Query(stages, result, outputs, steps, [(name, entry.label) for name, entry in search.entries])


def _present_label(definition: Definition) -> str:
    fixed = definition.index.date
    return (
        f"{'Alive and under' if definition.observation.deaths else 'Under'} observation on {fixed or 'the index date'}"
    )


def _type(column: Column) -> ColumnType:
    if not column.is_number:
        return "text"
    return "number" if column.latest else "flag" if column.has or column.lacks else "integer"


def _time_and_event(follow_up: FollowUp, measures: Measures) -> tuple[str, str]:
    """On one day, the outcome comes before a competing event, and either comes before censoring."""
    at_risk = Window(follow_up.first_day, None)

    def first_days(cause: tuple[str, ...]) -> Iterator[str]:
        if sets := [name for name in cause if name != DEATH]:
            yield measures.extreme_day("MIN", sets, at_risk)
        if DEATH in cause:
            yield "last_alive"

    causes = [list(first_days(cause)) for cause in follow_up.causes]
    ends = [day for days in causes for day in days]
    ends += [*first_days(follow_up.censor), "last_alive", "observed_to", measures.day(follow_up.until)]
    ends += [] if follow_up.last_day is None else [measures.day(follow_up.last_day)]
    end = f"LEAST({', '.join(dict.fromkeys(ends))})"
    event = case(((f"{end} IN ({', '.join(days)})", cause) for cause, days in enumerate(causes, 1)), 0)
    return f"{end} - index_day", event


def _screened(tests: list[tuple[str, str]], measures: Measures) -> str:
    failures = ((f"({test}) IS NOT TRUE", position) for position, (_, test) in enumerate(tests))
    joins = (f"LEFT JOIN {name} USING (person)" for name in ("observed", *(each.name for each in measures.passes())))
    return select(["*", f"{case(failures, len(tests))} AS failed"], "FROM entrants", *joins)


def _patients(outputs: list[Output], n_tests: int, dialect: Dialect) -> str:
    types = {"flag": "SMALLINT", "integer": "BIGINT", "number": dialect.double, "text": dialect.text, "date": "DATE"}
    columns = [f"{value} AS {name}" for name, value in zip(TALLY_COLUMNS, (PATIENT, 0, 0), strict=True)]
    for position, (name, kind, sql) in enumerate(outputs, 1):
        # A name is only a hint for the reviewer here: the table gets its names after the query.
        columns.append(f"CAST({sql} AS {types[kind]}) AS c{position}_{re.sub(r'[^a-z0-9]', '_', name.lower())[:40]}")
    return "-- One row for each patient in the cohort.\n" + select(
        columns, "FROM screened", where(f"failed = {n_tests}")
    )


def _tallies(search: RecordSearch, n_outputs: int) -> str:
    tallies = [
        select([f"{PEOPLE} AS part", "0 AS item", "COUNT(*) AS tally"], "FROM people"),
        select([f"{CONTRADICTIONS}", "0", "COUNT(*) - COUNT(DISTINCT person)"], "FROM merged"),
        select([f"{LEFT_AT}", "failed", "COUNT(*)"], "FROM screened", "GROUP BY failed"),
    ]
    if search.sets:
        tallies.append(select([f"{FOUND}", "entry", "0"], f"FROM {nested(search.found_entries())} AS found"))
    columns = indent(", ".join([*TALLY_COLUMNS, *["NULL"] * n_outputs]))
    purpose = "-- Counts of everyone, of contradictory rows and of those lost at each test; the listed codes found."
    return f"{purpose}\nSELECT\n{columns}\nFROM {nested(union(tallies))} AS tallies"
