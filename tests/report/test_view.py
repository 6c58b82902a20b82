"""A result in the terminal, in a notebook and as a frame."""

import subprocess
import sys

import pytest
from report import made_up

from cohortium import CohortiumError
from cohortium.analyses.result import Listing
from cohortium.inference.intervals import wald


def words(result):
    return " ".join(str(result).split())


def test_it_prints_as_a_table_with_dropped_rows_and_warnings(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    assert str(made_up.small()).splitlines() == [
        "Survival after surgery",
        "Cox regression: 1,200 patients, 165 events, 3 sites, 2 rounds",
        "",
        "The hazard ratio is 1.02 (95% CI 1.00 to 1.04) for age, 0.50 (0.34 to 0.74) for sex (M vs F) and",
        "2.00 (0.75 to 5.33) for heart disease.",
        "",
        "Term           Hazard ratio (95% CI)       P",
        "-------------  ---------------------  ------",
        "age              1.02 (1.00 to 1.04)   0.048",
        "sex[M]           0.50 (0.34 to 0.74)  <0.001",
        "heart_disease    2.00 (0.75 to 5.33)    0.17",
        "",
        "14 rows (1.2%) dropped for a missing value. By column: age 3, sex 12.",
        "Estimated distance to the pooled fit: 0.004 standard errors.",
        "",
        "Warning: Few events for so many terms.",
    ]


@pytest.mark.parametrize("name", made_up.ALL)
def test_it_fits_the_terminal_and_adds_nothing_that_a_console_might_lack(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "90")
    lines = str(made_up.ALL[name]()).split("\n")
    assert max(map(len, lines)) <= 90
    assert all(line.isprintable() for line in lines)
    assert {letter for line in lines for letter in line if not letter.isascii()} <= set("üö")


def test_estimators_stand_side_by_side_with_their_distance_from_the_pooled_fit():
    text = words(made_up.full())
    assert "Term Cohortium Meta-analysis Pooled" in text
    assert "sex[M] 0.50 (0.34 to 0.74) 0.54 (0.37 to 0.80) 0.50 (0.34 to 0.74)" in text
    assert "Cohortium, 0.002 standard errors; Meta-analysis, 0.4 standard errors" in text


def test_causes_are_told_apart_and_their_events_added():
    text = words(made_up.causes())
    assert "165 events" in text
    assert text.index("Cause: 1 age") < text.index("Cause: 2 age")
    assert "for heart disease where cause is 2" in text


def test_rows_of_one_patient_are_not_called_patients():
    study = {"model": {"kind": "cox", "formula": "Surv(start, stop, died) ~ age"}}
    assert "1,200 rows" in words(made_up.small(study=study))


def test_an_estimate_that_failed_shows_its_reason_and_no_number():
    rows = [*made_up.small().estimates, {"term": "rare"} | made_up.UNKNOWN | {"note": "Nobody has it."}]
    assert "rare - Nobody has it." in words(made_up.small(estimates=rows))


@pytest.mark.parametrize(
    ("sizes", "sentence"),
    [
        ((0, 1, -1, 1.5), "Each of the 4 hazard ratios has a 95% confidence interval that includes 1."),
        ((0, 1, -3, 1), "is 0.74 (95% CI 0.61 to 0.90) for x2. The other 3 confidence intervals include 1."),
        ((2, 0, -3, 1), "for x2 and 1.22 (1.00 to 1.49) for x0. In all, 2 of the 4 confidence intervals exclude 1."),
    ],
)
def test_the_headline_counts_what_it_leaves_out(sizes, sentence):
    rows = [{"term": f"x{index}"} | wald(size / 10, 0.1) for index, size in enumerate(sizes)]
    others = [{"term": term} | wald(9, 0.1) for term in ("Intercept", "ns(age)[1]")]
    assert sentence in words(made_up.small(estimates=others + rows))


def test_a_notebook_gets_an_escaped_table():
    html = made_up.awkward()._repr_html_()
    assert "<table>" in html
    assert "&lt;script&gt;alert(1)&lt;/script&gt;" in html
    assert "<script" not in html
    assert "<img" not in html


def test_frames_hold_the_same_rows():
    result = made_up.full()
    assert result.to_pandas().to_dict("records") == result.to_polars().to_dicts()
    assert result.to_polars()["ratio"].to_list() == pytest.approx([1.02, 0.5, 2])
    assert result.to_polars("table_one")["events"].to_list() == ["165", "<5", ">160"]
    assert result.to_pandas("site_estimates")["note"].count() == 3


def test_a_column_of_whole_and_broken_numbers_keeps_them_all():
    result = made_up.small(tables={"times": Listing("Times", [{"time": 1}, {"time": 2.5}])})
    assert result.to_polars("times")["time"].to_list() == [1, 2.5]


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(CohortiumError, match=r'no table called "curve". It has: estimates, curves'):
        made_up.causes().to_polars("curve")
    with pytest.raises(CohortiumError, match=r'no figure called "curve". It has: forest, curves'):
        made_up.causes().plot("curve")


def test_printing_loads_no_plotting_or_template_library(folder_of):
    code = "import sys; from cohortium import Result; str(Result.load(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, folder_of("full")], text=True).split()
    assert not {"matplotlib", "jinja2", "polars", "pandas", "scipy"} & set(loaded)
