"""`extract`: check the database, run the definition's query, and sort its answer into a table and its counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeVar

import polars as pl

from cohortium.cohorts.engines import ENGINES, Engine, connect
from cohortium.cohorts.language import Definition
from cohortium.cohorts.models import MODELS, DataModel
from cohortium.cohorts.query import Query, build_query
from cohortium.cohorts.query.statement import CONTRADICTIONS, FOUND, LEFT_AT, PATIENT, PEOPLE, TALLY_COLUMNS
from cohortium.cohorts.schema import Location, Schema
from cohortium.errors import DataError
from cohortium.tables.provenance import Provenance, write_table

Choice = TypeVar("Choice")

TYPES = {"flag": pl.Int8(), "integer": pl.Int64(), "number": pl.Float64(), "text": pl.String(), "date": pl.Date()}


@dataclass(frozen=True, repr=False)
class Extraction:
    table: pl.DataFrame
    """One row for each patient, in order of `person_id`."""
    steps: list[tuple[str, int]]
    """The patients left after each step. These are the site's exact counts, however small."""
    unmatched: dict[str, list[str]]
    """By code set, the listed codes that no record in the database has."""
    empty_sets: list[str]
    absent_tables: list[str]
    """Further tables that would have been searched, had they been there."""
    definition: Definition
    files_read: tuple[Path, ...] = ()

    def save(self, path: str | PathLike[str]) -> None:
        """Write Parquet, which also keeps the definition's hash and the counts for the network's flowchart, or CSV."""
        if any(Path(path).resolve().is_relative_to(file.resolve()) for file in self.files_read):
            raise DataError(f"{path} is part of the database, which is never written to. Choose another place.")
        write_table(self.table, Path(path), Provenance(self.definition.hash, self.steps))

    def __repr__(self) -> str:
        lines = [f"Cohort {self.definition.name}", ""]
        width = len(f"{self.steps[0][1]:,}")
        before = self.steps[0][1]
        for label, count in self.steps:
            lines.append(f"  {count:>{width},}  {label}{f' ({before - count:,} excluded)' * (count < before)}")
            before = count
        if self.table.is_empty():
            lines += ["", "No patient meets the definition."]
        if self.unmatched:
            lines += ["", "Codes that matched nothing:"]
            for name, codes in self.unmatched.items():
                lines.append(f"  {name}{' (THE WHOLE SET)' * (name in self.empty_sets)}: {', '.join(codes)}")
        if missing := [f"{name} {n:,}" for name, n in self.table.null_count().row(0, named=True).items() if n]:
            lines += ["", f"Missing values: {', '.join(missing)}"]
        if self.absent_tables:
            lines += ["", f"Not in the database, so not searched: {', '.join(self.absent_tables)}"]
        return "\n".join([*lines, "", f"A study pins this definition with: {self.definition.pin}"])


def extract(
    cohort: Definition | str | PathLike[str],
    database: str | PathLike[str],
    *,
    schema: str | None = None,
    vocabulary_schema: str | None = None,
    model: str | None = None,
) -> Extraction:
    """Build a cohort's analysis table from an OMOP or PCORnet database.

    `database` is a DuckDB file, a folder of Parquet or CSV files, `postgresql://user@host/name`, `spark:FOLDER`, or
    `spark:` for Spark's catalog. `model` is "omop" or "pcornet", and is needed only if the database holds both.
    """
    definition = _load(cohort)
    with connect(database, Location(schema, vocabulary_schema)) as engine:
        query, tables = _plan(definition, engine, model)
        engine.prepare(tables)
        _check_values(engine, tables)
        kinds = [*["integer"] * len(TALLY_COLUMNS), *(output.type for output in query.outputs)]
        types = {f"column_{position}": TYPES[kind] for position, kind in enumerate(kinds)}
        answer = engine.run(query, types)
    answer.columns = list(types)
    table, steps = _patients_and_steps(answer, query, definition)
    unmatched, empty_sets = _unmatched(answer, query)
    return Extraction(table, steps, unmatched, empty_sets, sorted(tables.absent), definition, engine.files)


def review(
    cohort: Definition | str | PathLike[str],
    database: str | PathLike[str] | None = None,
    *,
    schema: str | None = None,
    vocabulary_schema: str | None = None,
    model: str | None = None,
    engine: str = "duckdb",
) -> str:
    """The SQL that `extract` would send. Without a database, it is for one that follows the standard exactly."""
    definition = _load(cohort)
    location = Location(schema, vocabulary_schema)
    heading = f"-- Cohortium: the analysis table of cohort definition {definition.hash}\n"
    if database is None:
        runner = _choose(ENGINES, engine, "engine")
        standard = _choose(MODELS, model or "omop", "model")(Schema(runner.dialect, location=location))
        return heading + runner.script(_build(definition, standard, "the database"))
    with connect(database, location) as opened:
        query, tables = _plan(definition, opened, model)
        checks = (f"-- First, a search for a value that is not {c.expected}.\n{c.sql};\n" for c in tables.checks)
        return "\n".join([heading, *checks, opened.script(query)])


def _load(cohort: Definition | str | PathLike[str]) -> Definition:
    return cohort if isinstance(cohort, Definition) else Definition.load(cohort)


def _choose(choices: Mapping[str, Choice], name: str, option: str) -> Choice:
    if name.lower() not in choices:
        raise DataError(f'The {option} must be {" or ".join(choices)}, not "{name}".')
    return choices[name.lower()]


def _plan(definition: Definition, engine: Engine, model: str | None) -> tuple[Query, Schema]:
    tables = Schema(engine.dialect, engine.describe)
    found = (
        [_choose(MODELS, model, "model")] if model else [m for m in MODELS.values() if tables.stored(m.people_table)]
    )
    if not found:
        raise DataError(
            f'{engine.title} has neither OMOP\'s table "person" nor PCORnet\'s table "demographic". '
            "If the tables are in a schema or a subfolder, name it with --schema."
        )
    if len(found) > 1:
        raise DataError(f"{engine.title} has tables of both OMOP and PCORnet. Choose with --model omop or pcornet.")
    return _build(definition, found[0](tables), engine.title), tables


def _build(definition: Definition, model: DataModel, title: str) -> Query:
    query = build_query(definition, model)
    if problems := model.schema.problems:
        heading = f'Read as {model.title}, {title} lacks what the cohort "{definition.name}" needs:'
        raise DataError("\n  ".join([heading, *problems]))
    return query


def _check_values(engine: Engine, tables: Schema) -> None:
    mistakes = [
        f'{check.place} has "{value[:60]}"{f" in row {row}" if row else ""}, which is not {check.expected}.'
        for check in tables.checks
        for value, row in engine.rows(check.sql)
    ]
    if mistakes:
        raise DataError("\n".join([*mistakes, "Export or load these columns again in that form."]))


def _tallies(answer: pl.DataFrame, part: int) -> dict[int, int]:
    return {item: n for _, item, n in answer[:, : len(TALLY_COLUMNS)].filter(pl.nth(0) == part).iter_rows()}


def _patients_and_steps(
    answer: pl.DataFrame, query: Query, definition: Definition
) -> tuple[pl.DataFrame, list[tuple[str, int]]]:
    columns = (
        pl.nth(position).cast(TYPES[output.type]).alias(output.name)
        for position, output in enumerate(query.outputs, len(TALLY_COLUMNS))
    )
    table = answer.lazy().filter(pl.nth(0) == PATIENT).select(columns).sort("person_id").collect()
    left_at = _tallies(answer, LEFT_AT)
    failed = [left_at.get(position, 0) for position in range(len(query.steps) + 1)]
    if _tallies(answer, CONTRADICTIONS)[0]:
        raise DataError(
            "Some patients have two rows that disagree in the table of patients (OMOP's person, or PCORnet's "
            "demographic). Keep one row for each patient."
        )

    steps = [("Patients in the database", _tallies(answer, PEOPLE)[0])]
    if not definition.index.date:
        sets = " or ".join(definition.index.first or definition.index.random)
        steps.append((definition.index.label or f"With a record of {sets}", sum(failed)))
    steps += [(label, sum(failed[position:])) for position, label in enumerate(query.steps, 1)]
    return table, steps


def _unmatched(answer: pl.DataFrame, query: Query) -> tuple[dict[str, list[str]], list[str]]:
    unmatched: dict[str, list[str]] = {}
    found, matched_sets = _tallies(answer, FOUND), set()
    for position, (name, label) in enumerate(query.entries):
        if position in found:
            matched_sets.add(name)
        else:
            unmatched.setdefault(name, []).append(label)
    return unmatched, [name for name in unmatched if name not in matched_sets]
