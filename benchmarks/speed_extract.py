"""`extract` on 1,000,000 synthetic patients and 50,000,000 diagnoses, beside a query written for that one cohort.

The two databases, about 1 GB, are made on the first run and kept in benchmarks/output.
"""

import json
import sys
from datetime import date
from functools import partial
from pathlib import Path

import duckdb
import polars as pl
from common import OUTPUT, at_most, hardware, timed
from polars.testing import assert_frame_equal

from cohortium.cohorts.extraction import extract, review
from cohortium.cohorts.language import Definition

PATIENTS, DIAGNOSES, CODES = 1_000_000, 50_000_000, 20_000
FIXED_DATE = date(2019, 3, 1)
LIMIT = 1.5

# 2,000 categories such as B07, of ten codes each. A patient's records lie together, as after a usual load.
SYNTHETIC = f"""
CREATE TEMP MACRO draw(i, salt, n) AS CAST(hash(i * 16 + salt) % n AS INTEGER);
CREATE TEMP MACRO icd(n) AS chr(65 + n // 1000) || lpad(CAST(n // 10 % 100 AS TEXT), 2, '0') || '.' || n % 10;
CREATE TEMP VIEW people AS SELECT CAST(i AS INTEGER) AS id, DATE '1930-01-01' + draw(i, 1, 30000) AS born,
  draw(i, 2, 2) = 0 AS female, DATE '2012-01-01' + draw(i, 3, 1500) AS starts,
  DATE '2023-12-31' - draw(i, 4, 1000) AS ends,
  CASE WHEN draw(i, 5, 20) = 0 THEN DATE '2018-01-01' + draw(i, 6, 2000) END AS died FROM range({PATIENTS}) AS t(i);
CREATE TEMP VIEW diagnoses AS SELECT CAST(i // {DIAGNOSES // PATIENTS} AS INTEGER) AS id,
  DATE '2016-01-01' + draw(i, 7, 2900) AS day,
  CAST(floor({CODES} * pow(draw(i, 8, 1000000) / 1e6, 1.5)) AS INTEGER) AS n FROM range({DIAGNOSES}) AS t(i);
"""
TABLES = {
    "omop": f"""
        CREATE TABLE person AS SELECT id AS person_id, if(female, 8532, 8507) AS gender_concept_id,
          year(born) AS year_of_birth, month(born) AS month_of_birth, day(born) AS day_of_birth FROM people;
        CREATE TABLE observation_period AS SELECT id AS person_id, starts AS observation_period_start_date,
          ends AS observation_period_end_date FROM people;
        CREATE TABLE death AS SELECT id AS person_id, died AS death_date FROM people WHERE died IS NOT NULL;
        CREATE TABLE concept AS SELECT 45000000 + n * 7919 % {CODES} AS concept_id, 'Condition' AS domain_id,
          'ICD10CM' AS vocabulary_id, icd(CAST(n AS INTEGER)) AS concept_code FROM range({CODES}) AS t(n);
        CREATE TABLE condition_occurrence AS SELECT id AS person_id, 4000000 + n AS condition_concept_id,
          day AS condition_start_date, icd(n) AS condition_source_value,
          45000000 + n * 7919 % {CODES} AS condition_source_concept_id FROM diagnoses""",
    "pcornet": """
        CREATE TABLE demographic AS SELECT 'P' || id AS patid, if(female, 'F', 'M') AS sex, born AS birth_date
          FROM people;
        CREATE TABLE enrollment AS SELECT 'P' || id AS patid, starts AS enr_start_date, ends AS enr_end_date
          FROM people;
        CREATE TABLE death AS SELECT 'P' || id AS patid, died AS death_date FROM people WHERE died IS NOT NULL;
        CREATE TABLE diagnosis AS SELECT 'P' || id AS patid, day AS admit_date, icd(n) AS dx, '10' AS dx_type
          FROM diagnoses""",
}


def database(model: str) -> Path:
    path = OUTPUT / f"extract-{model}.duckdb"
    if not path.exists():
        OUTPUT.mkdir(exist_ok=True)
        (unfinished := path.with_suffix(".partial")).unlink(missing_ok=True)
        with duckdb.connect(unfinished) as connection:
            connection.execute(SYNTHETIC + TABLES[model])
        unfinished.rename(path)
    return path


def categories(n_outcomes: int) -> dict[str, list[str]]:
    names = ["entry", "excluding", "bleed", "diabetes", "asthma", *(f"outcome{n}" for n in range(n_outcomes))]
    numbers = {name: range(1 + 30 * place, 4 + 30 * place) for place, name in enumerate(names)}
    return {name: [f"{chr(65 + n // 100)}{n % 100:02}" for n in each] for name, each in numbers.items()}


def definition(n_outcomes: int, fixed: bool = False) -> Definition:
    history = [-365, -1]
    return Definition.model_validate(
        {
            "name": "speed",
            "index": {"date": FIXED_DATE} if fixed else {"first": "entry"},
            "codes": {name: {"icd10": [f"{c}*" for c in codes]} for name, codes in categories(n_outcomes).items()},
            "criteria": [
                {"label": "Adults", "person": "age", "at_least": 18},
                {"label": "A year of history", "observed": [-365, 0]},
                {"label": "No exclusion", "lacks": "excluding", "window": history},
            ],
            "columns": {"age": {"person": "age"}, "sex": {"person": "sex"}}
            | {name: {"has": name, "window": history} for name in ("diabetes", "asthma")},
            "follow_up": {"outcome": "bleed", "competing": ["death"], "until": date(2023, 6, 30)},
            "outcomes": {"sets": [f"outcome{n}" for n in range(n_outcomes)], "pre": [-179, -28], "post": [28, 179]},
        }
    )


def bespoke_sql(model: str, n_outcomes: int, fixed: bool) -> str:
    """It reads the diagnoses once. It also relies on what is true of this database: one period for each patient, full
    birth dates, and codes in one spelling. It counts no steps and looks for no unmatched codes."""
    sets = categories(n_outcomes)
    if fixed:
        del sets["entry"]
        entered = f", (SELECT DATE '{FIXED_DATE}' AS index_date)"
    else:
        entered = "JOIN (SELECT id, min(day) AS index_date FROM records WHERE kind = 0 GROUP BY id) USING (id)"
    number = {name: position for position, name in enumerate(sets)}
    listed = ", ".join(f"('{code}', {number[name]})" for name, codes in sets.items() for code in codes)
    if model == "omop":
        records = """SELECT person_id AS id, condition_start_date AS day, kind FROM condition_occurrence JOIN (
            SELECT concept_id, kind FROM concept JOIN listed ON left(concept_code, 3) = category
            WHERE vocabulary_id = 'ICD10CM') ON concept_id = condition_source_concept_id"""
        people = """SELECT person_id AS id, make_date(year_of_birth, month_of_birth, day_of_birth) AS born,
            if(gender_concept_id = 8532, 'F', 'M') AS sex, observation_period_start_date AS starts,
            observation_period_end_date AS ends, death_date AS died
            FROM person JOIN observation_period USING (person_id) LEFT JOIN death USING (person_id)"""
    else:
        records = """SELECT patid AS id, admit_date AS day, kind FROM diagnosis JOIN listed ON left(dx, 3) = category
            WHERE dx_type = '10'"""
        people = """SELECT patid AS id, birth_date AS born, sex, enr_start_date AS starts, enr_end_date AS ends,
            death_date AS died FROM demographic JOIN enrollment USING (patid) LEFT JOIN death USING (patid)"""
    windows = {name: (name, -365, -1) for name in ("excluding", "diabetes", "asthma")}
    for n in range(n_outcomes):
        windows |= {f"outcome{n}_pre": (f"outcome{n}", -179, -28), f"outcome{n}_post": (f"outcome{n}", 28, 179)}
    flags = [
        f"CAST(bool_or(kind = {number[name]} AND since BETWEEN {first} AND {last}) AS TINYINT) AS {column}"
        for column, (name, first, last) in windows.items()
    ]
    return f"""
        WITH listed(category, kind) AS (VALUES {listed}),
        records AS ({records}),
        cohort AS MATERIALIZED (
          SELECT *, year(index_date) - year(born)
            - CAST(month(index_date) * 100 + day(index_date) < month(born) * 100 + day(born) AS INTEGER) AS age
          FROM ({people}) {entered}
          WHERE age >= 18 AND starts <= index_date - 365 AND least(ends, died, DATE '2023-06-30') > index_date),
        history AS (
          SELECT id, {", ".join(flags)}, min(day) FILTER (kind = {number["bleed"]} AND since > 0) AS bled
          FROM (SELECT *, day - index_date AS since FROM records JOIN cohort USING (id) WHERE (day > died) IS NOT TRUE)
          GROUP BY id)
        SELECT id AS person_id, index_date, age, sex, {", ".join(f"ifnull({n}, 0) AS {n}" for n in list(windows)[1:])},
          least(bled, died, ends, DATE '2023-06-30') - index_date AS time,
          CASE index_date + CAST(time AS INTEGER) WHEN bled THEN 1 WHEN died THEN 2 ELSE 0 END AS event
        FROM cohort LEFT JOIN history USING (id) WHERE excluding IS DISTINCT FROM 1 ORDER BY id"""


def bespoke(path: Path, sql: str) -> pl.DataFrame:
    with duckdb.connect(path, read_only=True) as connection:
        return pl.DataFrame(connection.sql(sql))


def scans(cohort: Definition, path: Path, table: str) -> int:
    """How often DuckDB's plan for our query reads the table."""

    def count(node: dict) -> int:
        reads_it = str(node.get("extra_info", {}).get("Table", "")).endswith(table)
        return reads_it + sum(map(count, node["children"]))

    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{path}' AS cdm (READ_ONLY)")
        [(_, plan)] = connection.execute(f"EXPLAIN (FORMAT json)\n{review(cohort, path)}").fetchall()
    return count(json.loads(plan)[0])


def within_limit(model: str, path: Path, n_outcomes: int, fixed: bool) -> bool:
    ours = timed(partial(extract, definition(n_outcomes, fixed), path), repeats=7)
    theirs = timed(partial(bespoke, path, bespoke_sql(model, n_outcomes, fixed)), repeats=7)
    assert_frame_equal(ours.value.table, theirs.value, check_dtypes=False)
    job = (
        f"{model}, {'fixed date' if fixed else 'first diagnosis'}, {n_outcomes} outcomes, {len(theirs.value):,} rows: "
        f"Cohortium {ours.seconds:.2f} s (CPU {ours.cpu_seconds:.2f}), "
        f"its own query {theirs.seconds:.2f} s (CPU {theirs.cpu_seconds:.2f})"
    )
    return at_most(job, ours.seconds / theirs.seconds, LIMIT)


def main() -> bool:
    print(hardware())
    met = []
    for model, table in (("omop", "condition_occurrence"), ("pcornet", "diagnosis")):
        path = database(model)
        met += [within_limit(model, path, *job) for job in ((5, False), (55, False), (5, True))]
        few, many = (scans(definition(n_outcomes), path, table) for n_outcomes in (5, 55))
        met.append(at_most(f"{model}: {many} scans of {table} for 55 outcomes, {few} for 5", many / few, 1))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
