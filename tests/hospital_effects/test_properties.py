"""What must not change the answer."""

import numpy as np
import polars as pl
import pytest
from hospital_effects.studies import column, patients, study

from cohortium import Result, fit
from cohortium.analyses.whole import WholeStudy
from cohortium.tables import load_sites

ESTIMATORS = pytest.mark.parametrize("estimator", ["auto", "published"])


def answer(result):
    """Slopes in their standard errors, so that units cancel."""
    rows = [row for row in result.estimates[1:] if row["estimate"] is not None]
    difference = result.details["disparity"]["difference"]["estimate"]
    return [*(column(rows, "estimate") / column(rows, "std_error")), result.details["site_sd"], 100 * difference]


@ESTIMATORS
@pytest.mark.parametrize("size", [2000, 500], ids=["large hospitals", "none can start"])
@pytest.mark.parametrize(("unit", "origin"), [(1e9, 0), (1e-9, 0), (1, 1e9), (1e4, -1e12)])
def test_the_unit_and_origin_of_a_column(estimator, size, unit, origin):
    table = patients(0, 20 if size > 1000 else 160, size, mean=-1).with_columns(
        beds=pl.col("site").rank("dense") % 7 + 2.0
    )
    chosen = study(model={"estimator": estimator, "hospital_covariates": ["beds"]})
    moved = fit(chosen, table.with_columns(pl.col("x1", "beds") * unit + origin))
    plain = fit(chosen, table)
    assert answer(moved) == pytest.approx(answer(plain), abs=1e-4)
    assert moved.rounds == plain.rounds


@ESTIMATORS
def test_the_order_of_rows(estimator):
    table, chosen = patients(), study(model={"estimator": estimator})
    assert answer(fit(chosen, table.sample(fraction=1, shuffle=True, seed=1))) == pytest.approx(
        answer(fit(chosen, table))
    )


def test_the_coding_of_the_group_and_whether_the_formula_names_it():
    table, model = patients(), {"estimator": "pooled"}
    expected = fit(study(model=model), table).details["disparity"]["difference"]
    words = table.with_columns(race=pl.when(pl.col("group") == 1).then(pl.lit("Black")).otherwise(pl.lit("White")))
    disparity = {"column": "race", "group": "Black", "reference": "White"}
    for levels in (["White", "Black"], ["Black", "White"]):
        for formula in ("event ~ race + x1 + x2 + x3", "event ~ x1 + x2 + x3"):
            result = fit(study(formula, disparity, model, levels={"race": levels}), words)
            for key in ("estimate", "std_error"):
                assert result.details["disparity"]["difference"][key] == pytest.approx(expected[key], rel=1e-3)
            assert result.estimates[-1]["term"] == "hospital_share[Black]"


@pytest.mark.parametrize("other", ["x3", "group"])
def test_an_interaction_with_a_column_far_from_zero(other):
    table, chosen = patients(), study(f"event ~ group + x2 + x3 + x1 * {other}")
    plain, moved = fit(chosen, table), fit(chosen, table.with_columns(x1=2010 + 3 * pl.col("x1")))
    assert answer(moved)[-4:] == pytest.approx(answer(plain)[-4:], abs=0.01)
    assert moved.rounds <= 5


def test_an_offset_is_a_slope_that_is_known():
    table = patients()
    free = fit(study(model={"estimator": "pooled"}), table)
    slope = free.estimates[2]["estimate"]
    fixed = fit(study("event ~ group + x2 + x3 + offset(known)"), table.with_columns(known=slope * pl.col("x1") + 20))
    expected = np.delete(column(free.estimates, "estimate"), 2) - [20, 0, 0, 0, 0]
    assert column(fixed.estimates, "estimate") == pytest.approx(expected, abs=2e-3)
    assert answer(fixed)[-2:] == pytest.approx(answer(free)[-2:], abs=0.01)
    assert fixed.rounds <= 4


@ESTIMATORS
def test_a_term_that_repeats_others_or_never_occurs(estimator):
    table, model = patients().with_columns(copy=pl.col("x1") - 2 * pl.col("x2"), never=0), {"estimator": estimator}
    result = fit(study("event ~ group + x1 + x2 + x3 + copy + never", model=model), table)
    assert [row["term"] for row in result.estimates if row["estimate"] is None] == ["copy", "never"]
    assert "copy, never" in result.warnings[0]
    # The ridge of the published local fits falls on the copy too.
    assert answer(result) == pytest.approx(
        answer(fit(study(model=model), table)), abs=0.01 if estimator == "auto" else 0.1
    )


def test_a_model_without_covariates():
    result = fit(study("event ~ 1", None), patients())
    assert [row["term"] for row in result.estimates] == ["Intercept"]
    assert 0.3 < result.details["site_sd"] < 0.8


@ESTIMATORS
def test_by_gives_each_year_its_own_study(estimator, tmp_path):
    table = patients(0, 20, 3000).with_columns(year=2010 + pl.int_range(pl.len()) % 2)
    table = table.filter((pl.col("site") != "site20") | (pl.col("year") == 2011))
    options = {"model": {"estimator": estimator}, "privacy": {"site_results": True, "min_cell": 1}}
    chosen = study(by="year", levels={"year": [2010, 2011, 2012]}, **options)
    (tmp_path / "result.json").write_text(fit(chosen, table).to_json())
    result = Result.load(tmp_path)
    assert "Where year is 2012" in result.warnings[0]

    designs = load_sites(chosen, table)
    whole = WholeStudy(chosen, [design.site for design in designs])
    own = [row for design in designs for row in whole.own_view(whole.prepare(design), result)]
    for year, disparity in zip((2010, 2011), result.details["disparity"], strict=True):
        alone = fit(study(**options), table.filter(year=year))
        rows = [row for row in result.estimates if row["by"] == str(year)]
        assert column(rows, "estimate") == pytest.approx(column(alone.estimates, "estimate"))
        assert disparity["difference"] == pytest.approx(alone.details["disparity"]["difference"])
        expected = [{"by": str(year)} | row for row in alone.tables["hospital_effects"].rows]
        assert [row for row in own if row["by"] == str(year)] == [pytest.approx(row) for row in expected]
