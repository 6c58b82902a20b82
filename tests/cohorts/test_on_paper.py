"""Cases small enough to work out on paper. Day 0 is 1 January 2020, and patients are numbered from 1."""

from datetime import date

import pytest
from cohorts.charts import Patient, Record, definition, dx, omop, on

import cohortium

FIXED = "index.date = 2020-01-01\n"
CODES = 'codes = { a = { icd10 = "A01*" }, b = { icd10 = "B02.1" }, c = { icd10 = "C03" } }\n'
FOLLOWED = 'follow_up = { outcome = "a", competing = ["death", "b"], censor = "c", until = 2020-12-31 }\n'


def column(found, name):
    return found.table[name].to_list()


def kept(found):
    return [int(id_) for id_ in found.table["person_id"]]


def fates(found):
    return found.table.select("time", "event").rows()


def test_both_ends_of_a_window_count(extract):
    text = FIXED + CODES + 'outcomes = { sets = "a", pre = [-179, -28], post = [28, 179] }'
    found = extract(text, *(Patient(dx("A01.0", day)) for day in (-180, -179, -28, -27, 27, 28, 179, 180)))
    assert column(found, "a_pre") == [0, 1, 1, 0, 0, 0, 0, 0]
    assert column(found, "a_post") == [0, 0, 0, 0, 0, 1, 1, 0]


def test_windows_of_dates_and_open_ends(extract):
    text = """
        columns.dated = { has = "a", window = [2019-12-31, 2020-01-02] }
        columns.ever = { has = "a", window = [-inf, -1] }
        columns.since = { days_since = "a", window = [-inf, inf] }"""
    found = extract(FIXED + CODES + text, *(Patient(dx("A01", day)) for day in (-9000, -1, 1, 2, None)))
    assert column(found, "dated") == [0, 1, 1, 0, 0]
    assert column(found, "ever") == [1, 1, 0, 0, 0]
    assert column(found, "since") == [9000, 1, -1, -2, None]


def test_on_one_day_the_outcome_beats_competing_events_which_beat_censoring(extract):
    found = extract(
        FIXED + CODES + FOLLOWED,
        Patient(dx("A01", 10) + dx("B02.1", 10) + dx("C03", 10), deaths=[10]),
        Patient(dx("B02.1", 10), deaths=[10]),
        Patient(dx("B02.1", 10) + dx("C03", 10) + dx("A01", 11)),
        Patient(dx("C03", 10) + dx("A01", 11)),
        Patient(dx("A01", 10), periods=[(-10, 10)]),
        Patient(dx("A01", 11), periods=[(-10, 10)]),
        Patient(dx("A01", 365)),  # 2020 is a leap year, so this is 31 December.
        Patient(dx("A01", 366)),
        Patient(dx("A01", 0, 7)),
    )
    assert fates(found) == [(10, 1), (10, 2), (10, 3), (10, 0), (10, 1), (10, 0), (365, 1), (365, 0), (7, 1)]


def test_nothing_happens_after_death(extract):
    text = """
        follow_up = { outcome = "a", until = 2020-12-31 }
        columns.later = { has = "a", window = [1, inf] }"""
    found = extract(
        FIXED + CODES + text,
        Patient(dx("A01", 21), deaths=[20]),
        Patient(dx("A01", 25), deaths=[30, 20]),
        Patient(dx("A01", 20), deaths=[20]),
        Patient(deaths=[-1]),
        Patient(deaths=[0]),
    )
    assert fates(found) == [(20, 0), (20, 0), (20, 1)]
    assert column(found, "later") == [0, 0, 1]
    assert [count for _, count in found.steps] == [5, 4, 3]


def test_a_record_after_death_is_no_index(extract):
    found = extract('index.first = "a"\n' + CODES, Patient(dx("A01", 6), deaths=[5]), Patient(dx("A01", 5), deaths=[5]))
    assert kept(found) == [2]


def test_duplicates_change_nothing(extract):
    text = """
        index.first = "a"
        codes = { a = { icd10 = ["A01*", "A01.0", "A010"] }, bmi = { loinc = "39156-5", units = "kg/m2" } }
        columns.days = { count = "a", window = [0, 9] }
        columns.codes = { count = "a", of = "codes", window = [0, 9] }
        columns.bmi = { latest = "bmi", window = [-9, 0] }"""
    weighed = [Record("loinc", "39156-5", day, value, "kg/m2") for day, value in ((-2, 50), (-1, 20), (-1, 23), (1, 9))]
    records = dx("A01.0", 0, 3) + dx("A01.1", 3) + weighed
    found = extract(text, Patient(records), Patient(records * 3 + weighed[1:2], [(-9, 9)] * 2, [99, 99]))
    assert found.table.drop("person_id").rows() == [(on(0), 2, 2, 21.5)] * 2


@pytest.mark.parametrize(
    ("gap_days", "times"), [(0, {1: 200, 2: 200, 3: 100, 6: 300, 7: 365}), (1, dict(enumerate([200, 200, 200], 1)))]
)
def test_several_observation_periods(extract, gap_days, times):
    text = f"""
        observation.gap_days = {gap_days}
        criteria = [{{ label = "History", observed = [-30, 0] }}]
        follow_up = {{ outcome = "a", until = 2020-12-31 }}"""
    found = extract(
        FIXED + CODES + text,
        Patient(periods=[(101, 200), (-30, 100)]),  # They touch.
        Patient(periods=[(-500, -20), (-25, 150), (0, 10), (140, 200), (400, 500)]),  # They overlap or nest.
        Patient(periods=[(-30, 100), (102, 200)]),  # One day is missing.
        Patient(periods=[(-500, -20), (-18, 50)]),  # The same, in the history.
        Patient(periods=[(-500, -5), (5, 500)]),  # The index falls in the gap.
        Patient(periods=[(-40, 300), (-35, -31), (20, 30)]),
        Patient(periods=[(-30, None)]),
        Patient(periods=[(-29, 300)]),
        Patient(periods=[]),
    )
    expected = times | ({4: 50, 6: 300, 7: 365} if gap_days else {})
    assert dict(zip(kept(found), column(found, "time"), strict=True)) == expected


def test_observation_from_first_to_last_visit(extract):
    text = 'observation.source = "visits"\nfollow_up = { outcome = "a", until = 2020-12-31, last_day = 90 }'
    days = [(-5, 40), (-5, 400), (1, 40), (-5, -1)]
    found = extract(FIXED + CODES + text, *(Patient([Record("visit", "outpatient", d) for d in two]) for two in days))
    assert (kept(found), fates(found)) == ([1, 2], [(40, 0), (90, 0)])


def test_age_is_completed_years(extract):
    births = [(1955, 2, 28), (1955, 3, 1), (1956, 2, 29), (2021, 2, 28), (2021, 3, 1), (None, None, None)]
    found = extract('index.date = 2021-02-28\ncolumns.age.person = "age"', *(Patient(born=born) for born in births))
    assert (kept(found), column(found, "age")) == ([1, 2, 3, 4, 6], [66, 65, 64, 0, None])


@pytest.mark.parametrize(("index", "ages"), [("06-14", [64, 65, 64, 0]), ("06-15", [65, 65, 64, 0])])
def test_a_missing_birth_day_is_the_first_and_a_missing_month_is_mid_june(store, index, ages):
    births = [(1955, None, None), (1955, 6, None), (1955, 7, None), (2020, None, None)]
    cohort = definition(f'index.date = 2020-{index}\ncolumns.age.person = "age"')
    assert column(cohortium.extract(cohort, **store(omop([Patient(born=born) for born in births]))), "age") == ages


def test_codes_match_with_or_without_dots_and_within_their_system(extract):
    text = """
        codes = { exact = { icd9 = "290.40", icd10 = "g309" }, prefix = { icd9 = "331.8*" }, v = { icd9 = "V15.88" } }
        columns.exact = { has = "exact", window = [0, 0] }
        columns.prefix = { has = "prefix", window = [0, 0] }
        columns.v = { has = "v", window = [0, 0] }"""
    codes = ["9 290.40", "9 29040", "9 290.4", "10 G30.9", "10 G30.91", "9 331.8", "9 33182", "9 331.19", "10 V15.88"]
    found = extract(FIXED + text, *(Patient([Record(*f"icd{code}".split(), 0)]) for code in codes))
    assert column(found, "exact") == [1, 1, 0, 1, 0, 0, 0, 0, 0]
    assert column(found, "prefix") == [0, 0, 0, 0, 0, 1, 1, 0, 0]
    assert (found.unmatched, found.empty_sets) == ({"v": ["icd9 V15.88"]}, ["v"])
    assert "v (THE WHOLE SET): icd9 V15.88" in str(found)


def test_the_index_is_the_first_qualifying_record_of_any_kind_in_its_window(extract):
    text = """
        index = { first = ["dx", "drug", "surgery", "test", "high"], window = [2020-01-01, 2020-01-31] }
        [codes]
        dx.icd10 = "U07.1"
        drug = { rxnorm = "123", ndc = "00025-1525-31" }
        surgery.cpt = "47562"
        test = { loinc = "94500-6", result = "positive" }
        high = { loinc = "4548-4", units = "%", at_least = 6.5 }"""

    def tested(day, result):
        return Record("loinc", "94500-6", day, result=result)

    def sugar(day, value, unit="%"):
        return Record("loinc", "4548-4", day, value, unit)

    found = extract(
        text,
        Patient(dx("U07.1", -1, 9, 1)),
        Patient([Record("rxnorm", "123", 2), *dx("U07.1", 3)]),
        Patient([Record("ndc", "00025152531", 3)]),
        Patient([Record("cpt", "47562", 4)]),
        Patient([tested(1, "negative"), tested(2, None), tested(5, "positive")]),
        Patient([sugar(1, 6.4), sugar(2, 48, "mmol/mol"), sugar(3, None), sugar(6, 6.5)]),
        Patient(dx("U07.1", 31)),
    )
    assert column(found, "index_date") == [date(2020, 1, day) for day in range(2, 8)]


def test_a_random_index_follows_its_seed_and_gives_each_day_one_chance(extract):
    patients = [Patient(dx("A01", *[1] * 9, 2, 3))] * 300
    draws = [
        column(extract(f'index = {{ random = "a", seed = {seed} }}\n' + CODES, *patients), "index_date")
        for seed in (1, 1, 2)
    ]
    assert draws[0] == draws[1] != draws[2]
    assert all(70 < draws[0].count(on(day)) < 130 for day in (1, 2, 3))


def test_bands_and_levels(extract):
    text = """
        columns.banded = { count = "a", window = [1, 9], bands = [0, 1, 3] }
        columns.last = { latest_of = { A = "a", B = "b" }, window = [1, 9], otherwise = "neither" }
        columns.worst = { first_of = { B = "b", A = "a" }, window = [1, 9] }
        columns.group = { person = "race_ethnicity", only = ["NHW", "Hispanic"], otherwise = "Other" }
        columns.month = { person = "index_month" }"""
    found = extract(
        FIXED + CODES + text,
        Patient(),
        Patient(dx("A01", 1) + dx("B02.1", 2), hispanic=True),
        Patient(dx("A01", 1, 2) + dx("B02.1", 2), race="Black"),
        Patient(dx("A01", 1, 2, 3), race=None),
    )
    assert found.table.drop("person_id", "index_date").rows() == [
        ("0", "neither", None, "NHW", "2020-01"),
        ("1 to 2", "B", "B", "Hispanic", "2020-01"),
        ("1 to 2", "A", "B", "Other", "2020-01"),
        ("3+", "A", "A", "Other", "2020-01"),
    ]


def test_a_patient_is_counted_at_the_first_criterion_failed(extract):
    text = """
        index = { first = "a", label = "Diagnosed" }
        criteria = [
            { label = "Women", person = "sex", one_of = "F" },
            { label = "No B", lacks = "b", window = [-inf, -1] },
            { label = "Twice", count = "a", window = [0, 30], at_least = 2 },
        ]"""
    found = extract(
        CODES + text,
        Patient(),
        Patient(dx("A01", 0), periods=[(5, 9)]),
        Patient(dx("A01", 0) + dx("B02.1", -1), sex="M"),
        Patient(dx("A01", 0, 1), sex=None),
        Patient(dx("A01", 0) + dx("B02.1", -1)),
        Patient(dx("A01", 0, 0)),
        Patient(dx("A01", 0, 30) + dx("B02.1", 0)),
    )
    assert kept(found) == [7]
    assert found.steps == [
        ("Patients in the database", 7),
        ("Diagnosed", 6),
        ("Alive and under observation on the index date", 5),
        ("Women", 3),
        ("No B", 2),
        ("Twice", 1),
    ]


def test_more_sets_than_the_bits_of_a_word(extract):
    names = [f"s{n}" for n in range(130)]
    text = "".join(f'codes.{name}.icd10 = "A{n:03}"\n' for n, name in enumerate(names))
    text += f"outcomes = {{ sets = {names}, pre = [-1, -1], post = [1, 1] }}"
    found = extract(FIXED + text, Patient(dx("A061", -1) + dx("A062", 1) + dx("A129", 1)))
    assert [name for name in found.table.columns[2:] if found.table[name][0]] == ["s61_pre", "s62_post", "s129_post"]
    assert len(found.unmatched) == 127


def test_an_empty_database(extract):
    found = extract(FIXED + CODES + FOLLOWED)
    assert found.table.columns == ["person_id", "index_date", "time", "event"]
    assert "No patient meets" in str(found)
