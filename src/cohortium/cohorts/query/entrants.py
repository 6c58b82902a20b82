"""Who enters the cohort, on which day, and for how long around it they are observed."""

from collections.abc import Iterator

from cohortium.cohorts.dialects import case, nested, select, where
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
    yield Stage("people", "Everyone in the database.", _people(definition, model))
    if definition.observation.deaths:
        yield Stage("deaths", "The earliest date of death on record.", model.deaths(), shared=True)
    if not definition.index.date:
        yield Stage("index_days", "Day 0 of each patient.", _index_days(definition, measures))
    yield Stage("entrants", "The patients who have an index date.", _entrants(definition, model), shared=True)
    purpose = "The unbroken stretch of observation around the index date. Periods that touch or overlap are joined."
    yield Stage("observed", purpose, _observed(definition, model))


def _people(definition: Definition, model: DataModel) -> str:
    table = model.schema.table(model.people_table)
    asked = {measure.person for _, measure in definition.measures()}
    asked |= {"race", "ethnicity"} if "race_ethnicity" in asked else set()
    columns = [f"{model.person(table)} AS person"]
    columns += [
        f"{sql} AS birth_{part}" for part, sql in zip(("year", "month", "day"), model.birth(table), strict=True)
    ]
    columns += [f"{model.demographic(table, name)} AS {name}" for name in ("sex", "race", "ethnicity") if name in asked]
    return select(columns, f"FROM {table.sql}", where(f"{model.person(table)} IS NOT NULL"))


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
        return select(["person", "MIN(day) AS index_day"], "FROM records", deaths, chosen, "GROUP BY person")
    # A hash in place of the engine's random numbers: the same draw on any engine, and one chance for each day.
    lot = f"MD5('{index.seed}|' || CAST(person AS {text}) || '|' || CAST(day AS {text}))"
    place = f"ROW_NUMBER() OVER (PARTITION BY person ORDER BY {lot}{measures.dialect.bytewise}) AS place"
    drawn = select(["person", "day", place], "FROM records", deaths, chosen)
    return select(["person", "day AS index_day"], f"FROM {nested(drawn)} AS drawn", where("place = 1"))


def _entrants(definition: Definition, model: DataModel) -> str:
    fixed = definition.index.date
    day = model.dialect.fixed_day(fixed) if fixed else "index_day"
    deaths, last_alive = _deaths(definition)
    parts = {"year": "YEAR", "month": "MONTH", "day_of_month": "DAY"}
    columns = ["people.*", f"{day} AS index_day", f"{last_alive} AS last_alive"]
    columns += [
        f"CAST(EXTRACT({unit} FROM {model.dialect.date(day)}) AS INTEGER) AS index_{n}" for n, unit in parts.items()
    ]
    return select(columns, "FROM people", "" if fixed else "JOIN index_days USING (person)", deaths)


def _observed(definition: Definition, model: DataModel) -> str:
    observation = definition.observation
    periods = model.periods() if observation.source == "periods" else model.first_to_last_visit()
    ends = f"COALESCE(ends, {NEVER})"
    earlier = "PARTITION BY person ORDER BY starts ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    ordered = select(
        ["person", "index_day", "starts", f"{ends} AS ends", f"MAX({ends}) OVER ({earlier}) AS reached"],
        f"FROM {nested(periods)} AS periods",
        "JOIN entrants USING (person)",
        where(f"starts <= {ends}"),
    )
    after_a_gap = f"starts > reached + {observation.gap_days + 1}"
    began = case([(f"starts <= index_day AND (reached IS NULL OR {after_a_gap})", "starts")])
    broke_off = case([(f"starts > index_day AND {after_a_gap}", "reached")])
    columns = ["person", f"MAX({began}) AS observed_from", f"COALESCE(MIN({broke_off}), MAX(ends)) AS observed_to"]
    return select(columns, f"FROM {nested(ordered)} AS ordered", "GROUP BY person")
