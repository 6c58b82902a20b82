"""Who enters the cohort, on which day, and for how long around it they are observed."""

from collections.abc import Iterator

from cohortium.cohorts.dialects import Dialect, case, nested, select, union, where
from cohortium.cohorts.language import Definition
from cohortium.cohorts.models import DataModel
from cohortium.cohorts.query.measures import Measures
from cohortium.cohorts.query.records import Stage

NEVER = 10_000_000  # a day after any date

# Born no earlier than the birth date allows, alive, and inside a stretch of observation.
PRESENT = (
    "COALESCE(birth_year * 10000 + COALESCE(birth_month, 1) * 100 + COALESCE(birth_day, 1), 0)\n"
    "  <= index_year * 10000 + index_month * 100 + index_day_of_month\n"
    "AND last_alive >= index_day AND observed_from <= index_day AND observed_to >= index_day"
)


def entrant_stages(definition: Definition, model: DataModel, measures: Measures) -> Iterator[Stage]:
    yield from _people(definition, model)
    if definition.observation.deaths:
        yield Stage("deaths", "The earliest date of death on record.", model.deaths(), shared=True)
    if not definition.index.date:
        yield Stage("index_days", "Day 0 of each patient.", _index_days(definition, measures), shared=True)
    yield Stage("entrants", "The patients who have an index date.", _entrants(definition, model))
    purpose = "The unbroken stretch of observation around the index date. Periods that touch or overlap are joined."
    yield Stage("observed", purpose, _observed(definition, model))


def from_indexed(rows: str, definition: Definition, dialect: Dialect) -> str:
    """A FROM clause: the rows of the patients who have an index date, with their `index_day` and `last_alive`."""
    if not definition.index.date:
        return f"FROM {rows} AS x JOIN index_days USING (person)"
    deaths, last_alive = _deaths(definition)
    columns = ["x.*", f"{dialect.fixed_day(definition.index.date)} AS index_day", f"{last_alive} AS last_alive"]
    return f"FROM {nested(select(columns, f'FROM {rows} AS x', deaths))} AS x"


def _people(definition: Definition, model: DataModel) -> Iterator[Stage]:
    """Only repeated patients have their rows compared, which costs a third of comparing everyone's."""
    table = model.schema.table(model.people_table)
    person, rows = model.person(table), f"FROM {table.sql}"
    asked = {measure.person for _, measure in definition.measures()}
    asked |= {"race", "ethnicity"} if "race_ethnicity" in asked else set()
    birth = zip(("year", "month", "day"), model.birth(table), strict=True)
    columns = [f"{person} AS person", *(f"{sql} AS birth_{part}" for part, sql in birth)]
    columns += [f"{model.demographic(table, name)} AS {name}" for name in ("sex", "race", "ethnicity") if name in asked]

    repeated = select([f"{person} AS id"], rows, "GROUP BY 1 HAVING COUNT(*) > 1")
    yield Stage("repeated", "Patients who are listed more than once.", repeated, shared=True)
    join = f"JOIN repeated ON repeated.id = {person}"
    yield Stage("merged", "Their different rows.", select(columns, rows, join, distinct=True), shared=True)
    others = select(columns, rows, f"LEFT {join}", where("repeated.id IS NULL", f"{person} IS NOT NULL"))
    yield Stage("people", "Everyone in the database.", union([others, "SELECT * FROM merged"]))


def _deaths(definition: Definition) -> tuple[str, str]:
    """The join that brings deaths in, and the last day on which a record counts."""
    if definition.observation.deaths:
        return "LEFT JOIN deaths USING (person)", f"COALESCE(death_day, {NEVER})"
    return "", str(NEVER)


def _index_days(definition: Definition, measures: Measures) -> str:
    index, text = definition.index, measures.dialect.text
    deaths, last_alive = _deaths(definition)
    chosen = where(
        measures.bits.test(index.first or index.random), measures.within(index.window), f"day <= {last_alive}"
    )
    if index.first:
        columns = ["person", "MIN(day) AS index_day", f"MIN({last_alive}) AS last_alive"]
        return select(columns, "FROM records", deaths, chosen, "GROUP BY person")
    # A hash in place of the engine's random numbers: the same draw on any engine, and one chance for each day.
    lot = f"MD5('{index.seed}|' || CAST(person AS {text}) || '|' || CAST(day AS {text}))"
    place = f"ROW_NUMBER() OVER (PARTITION BY person ORDER BY {lot}{measures.dialect.bytewise}) AS place"
    drawn = select(["person", "day", f"{last_alive} AS last_alive", place], "FROM records", deaths, chosen)
    return select(["person", "day AS index_day", "last_alive"], f"FROM {nested(drawn)} AS drawn", where("place = 1"))


def _entrants(definition: Definition, model: DataModel) -> str:
    fixed = definition.index.date
    day = f"DATE '{fixed}'" if fixed else model.dialect.date("index_day")
    parts = {"year": "YEAR", "month": "MONTH", "day_of_month": "DAY"}
    columns = (f"CAST(EXTRACT({unit} FROM {day}) AS INTEGER) AS index_{name}" for name, unit in parts.items())
    return select(["*", *columns], from_indexed("people", definition, model.dialect))


def _observed(definition: Definition, model: DataModel) -> str:
    observation = definition.observation
    periods = model.periods() if observation.source == "periods" else model.first_to_last_visit()
    ends = f"COALESCE(ends, {NEVER})"
    earlier = "PARTITION BY person ORDER BY starts ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    ordered = select(
        ["person", "index_day", "starts", f"{ends} AS ends", f"MAX({ends}) OVER ({earlier}) AS reached"],
        from_indexed(nested(periods), definition, model.dialect),
        where(f"starts <= {ends}"),
    )
    after_a_gap = f"starts > reached + {observation.gap_days + 1}"
    began = case([(f"starts <= index_day AND (reached IS NULL OR {after_a_gap})", "starts")])
    broke_off = case([(f"starts > index_day AND {after_a_gap}", "reached")])
    columns = ["person", f"MAX({began}) AS observed_from", f"COALESCE(MIN({broke_off}), MAX(ends)) AS observed_to"]
    return select(columns, f"FROM {nested(ordered)} AS ordered", "GROUP BY person")
