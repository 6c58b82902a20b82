"""Every engine gives the rows that a plain Python reading of the same random charts gives."""

import hashlib
from datetime import date
from functools import cache

import numpy as np
import pytest
from cohorts.charts import EXAMPLES, MODELS, Patient, Record, definition, omop, on, pcornet, random_patients
from polars.testing import assert_frame_equal

import cohortium
from cohortium.cohorts.extraction import review

AWKWARD = "X'1\\\"--${env:HOME}%s{0}?"
NAME = 'it\'s "a" `name`; \\ ${x} %s é'
COHORT = f"""
index = {{ random = ["entry", "positive"], seed = 7, window = [2019-10-01, 2020-06-30] }}
observation.gap_days = 30
criteria = [
    {{ label = '''{NAME}''', person = "age", at_least = 10, below = 90 }},
    {{ label = "History", observed = [-60, 0] }},
    {{ label = "New", lacks = "outcome", window = [-20, 0] }},
]
follow_up = {{ outcome = "outcome", competing = ["death"], censor = "vaccine", until = 2020-12-01, last_day = 200 }}
outcomes = {{ sets = "outcome", pre = [-100, -21], post = [21, 100] }}

[codes]
entry = {{ icd10 = "A01*", icd9 = "290.40" }}
positive = {{ loinc = "94500-6", result = "positive" }}
outcome = {{ icd10 = ["B02.1", "Z99"] }}
awkward = {{ rxnorm = '''{AWKWARD}''' }}
drug = {{ rxnorm = "*" }}
vaccine = {{ cvx = "08" }}
bmi = {{ loinc = "39156-5", units = "kg/m2", at_least = 10 }}
stay = {{ visit = ["inpatient", "emergency"] }}

[columns]
age = {{ person = "age" }}
group = {{ person = "race_ethnicity" }}
bmi = {{ latest = "bmi", window = [-200, 0] }}
stays = {{ count = "stay", window = [-100, -1], bands = [0, 1, 2] }}
drugs = {{ count = "drug", of = "codes", window = [-100, 0] }}
"it's \\"odd\\"" = {{ has = "awkward", window = [-100, 0], bands = {{ no = 0, "o'clock \\\\ \\"${{x}}\\"" = 1 }} }}
"""
CODES = [
    *(("icd10", code) for code in ("A01.0", "A011", "A02", "B02.1", "B02.11")),
    *(("rxnorm", code) for code in (AWKWARD, "123")),
    *(("visit", kind) for kind in ("inpatient", "emergency", "outpatient")),
    *(("loinc", code) for code in ("94500-6", "39156-5")),
    ("icd9", "29040"),
    ("cvx", "8"),
]
PATIENTS = random_patients(np.random.default_rng(1), 400, CODES)


def by_hand(id_, patient):
    """The patient's row, or how many steps they passed."""
    death = min(patient.deaths, default=10**6)
    records = [record for record in patient.records if record.day <= death]

    def days(*codes):
        return {record.day for record in records if record.code in codes}

    positive = {record.day for record in records if record.code == "94500-6" and record.result == "positive"}
    entries = [day for day in days("A01.0", "A011", "29040") | positive if -92 <= day <= 181]
    if not entries:
        return 1
    index = min(entries, key=lambda day: hashlib.md5(f"7|{id_}|{day + 18262}".encode()).hexdigest())

    observed = sorted({day for first, last in patient.periods for day in range(first, last + 1)})
    stretches = np.split(observed, np.flatnonzero(np.diff(observed) > 31) + 1)
    around = [(each[0], each[-1]) for each in stretches if len(each) and each[0] <= index <= each[-1]]
    if not around:
        return 2
    age = (int(on(index).strftime("%Y%m%d")) - int(date(*patient.born).strftime("%Y%m%d"))) // 10_000

    def within(first, last, *codes):
        return [day for day in days(*codes) if first <= day - index <= last]

    ends = [(day, 0, 1) for day in within(1, 999, "B02.1")] + [(death, 1, 2)]
    ends += [(day, 2, 0) for day in (*within(1, 999, "8"), around[0][1], 335, index + 200)]
    end, _, event = min(ends)
    tests = [10 <= age < 90, around[0][0] <= index - 60, not within(-20, 0, "B02.1"), end > index]
    if not all(tests):
        return 3 + tests.index(False)

    weighed = [r for r in records if r[1] == "39156-5" and r.unit == "kg/m2" and (r.value or 0) >= 10]
    weighed = [r for r in weighed if -200 <= r.day - index <= 0]
    latest = [r.value for r in weighed if r.day == max(each.day for each in weighed)]
    return (
        id_,
        on(index),
        age,
        "Hispanic" if patient.hispanic else {"White": "NHW", "Black": "NHB", "Asian": "AAPI"}.get(patient.race),
        (min(latest) + max(latest)) / 2 if latest else None,
        ["0", "1", "2+"][min(len(within(-100, -1, "inpatient", "emergency")), 2)],
        sum(bool(within(-100, 0, code)) for code in (AWKWARD, "123")),
        'o\'clock \\ "${x}"' if within(-100, 0, AWKWARD) else "no",
        int(bool(within(-100, -21, "B02.1"))),
        int(bool(within(21, 100, "B02.1"))),
        end - index,
        event,
    )


@cache
def expected():
    fates = [by_hand(id_, patient) for id_, patient in enumerate(PATIENTS, 1)]
    counts = [sum(isinstance(fate, tuple) or fate > step for fate in fates) for step in range(7)]
    return [fate for fate in fates if isinstance(fate, tuple)], counts


@pytest.mark.parametrize("engine", ["duckdb", "parquet", "csv", "postgres", "spark"])
@pytest.mark.parametrize("model", MODELS)
def test_the_same_rows_from_every_engine(store, model, engine):
    found = cohortium.extract(definition(COHORT), **store(MODELS[model](PATIENTS), engine))
    rows, counts = expected()
    assert len(rows) > 80 and {row[-1] for row in rows} == {0, 1, 2}
    assert sorted((int(id_), *rest) for id_, *rest in found.table.rows()) == rows
    assert [count for _, count in found.steps] == counts
    assert found.steps[3][0] == NAME
    assert 'it\'s "odd"' in found.table.columns
    assert found.unmatched == {"outcome": ["icd10 Z99"]}


@pytest.mark.parametrize("engine", ["parquet", "postgres"])
def test_omop_diagnoses_that_are_only_text(store, engine):
    found = cohortium.extract(definition(COHORT), **store(omop(PATIENTS, source_concepts=False), engine))
    assert found.table.rows() == expected()[0]


def test_sparks_catalog(store, spark):
    folder = store(omop([Patient([Record("icd10", "A01", 3)]), Patient()]))["database"]
    spark.sql("CREATE DATABASE cdm")
    for name in ("person", "observation_period", "condition_occurrence", "concept"):
        spark.sql(f"CREATE TABLE cdm.{name} USING parquet LOCATION '{(folder / name).as_posix()}.parquet'")
    cohort = definition('index.first = "a"\ncodes.a.icd10 = "A01"\nobservation.deaths = false')
    assert cohortium.extract(cohort, "spark:", schema="cdm").table.rows() == [(1, on(3))]
    reviewer = spark.newSession()
    *_, answer = map(reviewer.sql, review(cohort, "spark:", schema="cdm").split(";\n"))
    assert [tuple(row)[3:] for row in answer.filter("part = 0").collect()] == [(1, on(3))]


def shifted(patients, days):
    return [
        Patient(
            [record._replace(day=record.day + days) for record in patient.records],
            [(first + days, last + days) for first, last in patient.periods],
            [day + days for day in patient.deaths],
            patient.born,
            patient.sex,
            patient.race,
            patient.hispanic,
        )
        for patient in patients
    ]


VISITS = [("visit", "outpatient"), ("visit", "inpatient"), ("loinc", "39156-5")]
ADULTS = [*VISITS, ("icd9", "401.9"), ("rxnorm", "617310"), ("smoking", "former"), ("smoking", "never")]
CHILDREN = [*VISITS, ("loinc", "94500-6"), ("icd10", "R10.9"), ("icd10", "J45.20"), ("cvx", "208"), ("rxnorm", "1")]


@pytest.mark.parametrize(
    ("example", "codes", "days", "varied"),
    [
        ("dementia", [*ADULTS, ("icd9", "331.0")], -2131, ["smoking", "hypertension", "statin", "event", "insurance"]),
        ("long-covid", CHILDREN, 500, ["abdominal_pain_pre", "complexity", "last_vaccine", "negative_tests", "obese"]),
        ("long-covid-test-negative", CHILDREN, 500, ["abdominal_pain_post", "entry_month", "medications"]),
    ],
)
def test_the_papers_cohorts_agree_between_data_models_and_engines(store, example, codes, days, varied):
    patients = shifted(random_patients(np.random.default_rng(2), 500, codes), days)
    for number, patient in enumerate(patients):
        visits = [record.day for record in patient.records if record.system == "visit"]
        patient.records += [Record("payer", ("11", "2", "511")[number % 3], day) for day in visits]
        patient.records += [Record("loinc", "39156-5", day - 100, 20 + number % 15, "kg/m2") for day in visits]
        patient.born = (1940 if example == "dementia" else 2010, *patient.born[1:]) if number % 4 else patient.born
    cohort = EXAMPLES / f"{example}.toml"
    first, second = (cohortium.extract(cohort, **store(model(patients))) for model in (omop, pcornet))
    assert_frame_equal(first.table, second.table.cast({"person_id": int}).sort("person_id"))
    assert first.steps == second.steps
    assert [name for name in varied if first.table[name].n_unique() < 2] == [], first
    assert_frame_equal(second.table, cohortium.extract(cohort, **store(pcornet(patients), "postgres")).table)
