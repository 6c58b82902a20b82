"""Each mistake in a table is named with its column, value, row and remedy."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cohortium
from cohortium.errors import DataError
from cohortium.study import Column, Study
from cohortium.tables import load_sites
from cohortium.tables.check import check_table
from cohortium.tables.read import read_table

STUDY = Study.from_toml("""
name = "checks"
[model]
kind = "cox"
formula = "Surv(start, stop, event) ~ age + sex + log(dose)"
[levels]
sex = ["F", "M"]
[ranges]
age = [0, 110]
""")
SOUND = {
    "site": ["a", "a", "b", "b"],
    "start": [0, 0, 1, 2],
    "stop": [1, 2, 3, 4],
    "event": [1, 0, 1, 0],
    "age": [0, 50, 60, 110],
    "sex": ["F", "M", "M", "F"],
    "dose": [1, 2, 3, 4],
}


def refusal(**changes):
    with pytest.raises(DataError) as caught:
        load_sites(STUDY, pl.DataFrame(SOUND | changes, strict=False))
    return str(caught.value)


def checked(values, column):
    return check_table(read_table(pl.DataFrame({"x": values}), [column]), [column])


@pytest.mark.parametrize(
    ("column", "values", "found", "remedy"),
    [
        ("sex", ["F", "Male", "Male", "M"], '"Male" (first in row 2)', 'The study allows "F", "M"'),
        ("sex", ["F", "None", "M", "M"], '"None" (in row 2)', "add the level"),
        ("age", ["1", "2", "3 years", "4"], '"3 years" (in row 3)', "without a unit"),
        ("age", ["1", "2", "no", "4"], '"no" (in row 3)', "Write a plain number"),
        ("age", ["1", "2", "10²", "4"], '"10²" (in row 3)', "Write a plain number"),
        ("age", ["1", "2", ">89", "4"], '">89" (in row 3)', "A limit is not a measurement"),
        ("age", ["F", "F", "F", "F"], '"F" (first in row 1)', "under [levels]"),
        ("age", [1, np.inf, 3, 4], 'is infinite: "inf" (in row 2)', "division by zero"),
        ("age", ["1", "-Inf", "3", "4"], 'is infinite: "-Inf" (in row 2)', "division by zero"),
        ("age", [1, 2, None, 999], 'range, 0 to 110: "999" (in row 4)', "code for missing"),
        ("dose", [1, 1e200, 3, 4], '"1e+200" (in row 2)', "leave the cell empty"),
        ("dose", [1, 0, 3, 4], 'not above 0: "0" (in row 2)', "positive"),
        ("start", [0, -1, 1, 2], 'is negative: "-1" (in row 2)', "Check the dates"),
        ("stop", [1, 2, 1, 1], 'are not after "start": "1" (first in row 3)', "end after it starts"),
        ("stop", ["2020-01-05"] * 4, '"2020-01-05" (first in row 1)', "days since entry"),
        ("stop", [datetime.date(2020, 1, 5)] * 4, "holds dates", "days since entry"),
        ("event", [1, 2, 2, 1], '"2" (first in row 2)', "coded 1/2"),
        ("event", [0, 1, 2, 1], '"2" (in row 3)', "competing event"),
        ("event", [0, 1, 0.5, 1], '"0.5" (in row 3)', "Write 1 for an event"),
        ("event", ["dead", "alive"] * 2, '"dead" (first in row 1), "alive" (first in row 2)', "under [levels]"),
        ("age", [[1]] * 4, "type List", "one number"),
    ],
)
def test_mistake(column, values, found, remedy):
    message = refusal(**{column: values})
    assert message.startswith(f'the table: column "{column}"')
    assert message.count("the table:") == 1
    assert found in message
    assert remedy in message


def test_all_mistakes_of_all_files_come_at_once(tmp_path):
    frame = pl.DataFrame(SOUND).drop("site")
    frame.with_columns(sex=pl.lit("X"), age=pl.Series(["?", "1", "2", "200"])).write_csv(tmp_path / "a.csv")
    frame.drop("dose").with_columns(stop=0).write_csv(tmp_path / "b.csv")
    with pytest.raises(DataError) as caught:
        load_sites(STUDY, [tmp_path / "a.csv", tmp_path / "b.csv"])
    message = str(caught.value)
    for part in (
        'a.csv: column "sex"',
        '"?" (in row 2)',
        '"200" (in row 5)',
        'b.csv: column "dose" is missing',
        "after",
    ):
        assert part in message


def test_missing_values_are_counted_by_column():
    changes = {"age": [None, 1, 2, 3], "sex": ["", "NA", "F", "M"]}
    first, second = load_sites(STUDY, pl.DataFrame(SOUND | changes))
    assert (first.n_rows, first.n_dropped, first.dropped) == (0, 2, {"age": 1, "sex": 2})
    assert (second.n_rows, second.n_dropped) == (2, 0)


def test_a_table_without_a_usable_row():
    assert 'no row is complete. Values are missing in "age"' in refusal(age=[None] * 4)
    assert "has no rows" in refusal(**{name: [] for name in SOUND})


def test_a_mistyped_declaration_does_not_leave_codes_read_as_numbers():
    model = {"kind": "linear", "formula": "y ~ stage"}
    study = Study.from_dict({"name": "slip", "model": model, "levels": {"stgae": [1, 2, 3], "sex": ["F", "M"]}})
    table = pl.DataFrame({"y": [1, 2, 3], "stage": [1, 2, 3]})
    with pytest.raises(DataError, match='If it means "stage"'):
        load_sites(study, table)
    assert load_sites(study, table.with_columns(stgae=1))[0].terms == ("stage",)


def test_sites():
    assert "missing in row 2" in refusal(site=["a", " ", "b", "b"])
    designs = load_sites(STUDY, pl.DataFrame(SOUND | {"site": [1.0, 1.0, 12.0, 12.0]}))
    assert [design.site for design in designs] == ["1", "12"]
    with pytest.raises(DataError, match="1,000"):
        load_sites(STUDY, pl.DataFrame(SOUND)[[0] * 1001].with_columns(site=pl.int_range(1001)))


@pytest.mark.parametrize("values", [[1, 2.5], [-1, 2]])
def test_counts(values):
    with pytest.raises(DataError, match="negative or not whole"):
        checked(pl.Series(values, dtype=pl.Float64), Column("x", "count"))


@pytest.mark.parametrize(
    ("values", "levels", "codes"),
    [
        ([1.0, 2.0, np.nan], ("2", "1"), [1, 0, -1]),
        (["1.0", "2,0"], ("1", "2"), [0, 1]),
        ([0.5, 10.0], ("0.50", "10"), [0, 1]),
        ([1, 2], ("01", "02"), [0, 1]),
        (["01", "1"], ("1", "01"), [1, 0]),
        ([True, False, None], ("false", "true"), [1, 0, -1]),
        ([True, False], ("No", "Yes"), [1, 0]),
        (["yes", "no"], ("0", "1"), [1, 0]),
        (["a", "A"], ("A", "a"), [1, 0]),
        (["Na", "NA", "K"], ("Na", "K"), [0, -1, 1]),
        (["Crohn\u2019s", "18\u201364"], ("Crohn's", "18-64"), [0, 1]),
        (["01", "1"], ("01", "02"), None),
        (["250.00", "250.0"], ("250.0", "401"), None),
        (["AA"], ("Aa", "aA"), None),
        (["1"], ("no", "yes"), None),
        (["1,000"], ("1", "1000"), None),
    ],
)
def test_levels(values, levels, codes):
    column = Column("x", "category", levels)
    if codes is None:
        with pytest.raises(DataError, match="does not declare"):
            checked(values, column)
    else:
        assert checked(values, column).columns["x"].tolist() == codes


def test_missing_as_a_level():
    table = checked(["a", None, "NA", "missing"], Column("x", "category", ("a", "b", "missing"), missing="level"))
    assert table.columns["x"].tolist() == [0, 2, 2, 2]
    assert not table.missing


def test_identifiers_keep_their_case_zeros_and_digits():
    assert checked(["aB", "Ab", "07", "7", " 7", None], Column("x", "label")).columns["x"].tolist() == [
        3,
        2,
        0,
        1,
        1,
        -1,
    ]
    assert len(checked([2**60, 2**60 + 1], Column("x", "label")).labels["x"]) == 2


def test_pandas_dates_and_mixed_objects():
    for values, expected in ((pd.date_range("2020", periods=2), "holds dates"), ([1, "two"], '"two" \\(in row 2')):
        with pytest.raises(DataError, match=expected):
            check_table(read_table(pd.DataFrame({"x": values})), [Column("x")])


def test_a_message_stays_short_and_printable():
    with pytest.raises(DataError) as caught:
        checked([f"\x1b[2J{number}" * 100 for number in range(20_000)], Column("x", "category", ("a", "b")))
    assert len(str(caught.value)) < 700
    assert "\x1b" not in str(caught.value)


@pytest.mark.parametrize(("levels", "ratio"), [(["No", "Yes"], 6), (["Yes", "No"], 1 / 6)])
def test_an_outcome_that_lists_yes_first_is_pointed_out(levels, ratio):
    model = {"kind": "logistic", "formula": "died ~ smokes", "estimator": "pooled"}
    study = Study.from_dict({"name": "odds", "model": model, "levels": {"died": levels}})
    died = ["Yes"] * 30 + ["No"] * 10 + ["Yes"] * 10 + ["No"] * 20
    table = pl.DataFrame({"smokes": [1] * 40 + [0] * 30, "died": died})
    result, warning = cohortium.fit(study, table), 'the model is of "died" being "No"'
    assert np.exp(result.estimates[1]["estimate"]) == pytest.approx(ratio)
    assert (warning in cohortium.check(study, table)) == (warning in " ".join(result.warnings)) == (ratio < 1)


def test_a_site_s_table_that_names_another_site(tmp_path):
    sites = {name: cohortium.keygen(tmp_path / name) for name in ("a", "b")}
    study, table = Study.from_dict(STUDY.to_dict() | {"sites": sites}), pl.DataFrame(SOUND).filter(site="b")
    assert load_sites(study, {"b": table})[0].n_rows == 2
    with pytest.raises(DataError, match='names "b", another site'):
        load_sites(study, {"a": table})
