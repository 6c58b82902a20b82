import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.dummy import DummyRegressor

import cohortium
from cohortium.demos import load_demo
from cohortium.report import render
from cohortium.report.figures import headline, plots
from cohortium.report.plot import NARROW
from cohortium.simulate.twin import COVARIATES
from cohortium.study import Study


def test_balance(result, trial, records):
    rows = {row["variable"]: row for row in result.tables["balance"].rows}
    for name, ours, theirs in (
        ("x3", trial["x3"], records["x3"]),
        ("outcome (untreated)", trial.filter(arm="control")["outcome"], records["outcome"]),
    ):
        spread = np.sqrt((ours.var(0) + theirs.var(0)) / 2)
        assert rows[name]["standardised_difference"] == pytest.approx((ours.mean() - theirs.mean()) / spread)


def test_a_controls_shift_and_correlation_are_adjusted_for_the_covariates(result, trial, records):
    untreated = trial.filter(arm="control")
    x, new = (sm.add_constant(table[COVARIATES].to_numpy()) for table in (records, untreated))
    control, outcome = (sm.OLS(records[name].to_numpy(), x).fit() for name in ("control1", "outcome"))
    shift = np.mean(untreated["control1"].to_numpy() - control.predict(new)) / records["control1"].std(0)
    row = result.tables["negative_controls"].rows[0]
    assert row["shift"] == pytest.approx(shift, abs=1e-3)
    assert row["correlation"] == pytest.approx(np.corrcoef(control.resid, outcome.resid)[0, 1], abs=1e-4)


def test_calibration_mends_the_twins_level_and_fit(result):
    twin, calibrated = result.tables["prediction"].rows
    assert twin["mean_error"] > 0.8 and abs(calibrated["mean_error"]) < 0.3
    assert 0.3 < twin["r_squared"] < calibrated["r_squared"]
    groups = pl.DataFrame(result.tables["calibration"].rows).filter(prediction="Twin")
    assert groups["patients"].to_list() == [20] * 10
    assert (groups["observed"] - groups["predicted"]).mean() == pytest.approx(twin["mean_error"])


def test_a_constant_twin_explains_nothing(fit, trial, records):
    found = fit(trial, records, DummyRegressor(), negative_controls=[])
    assert [(row["r_squared"], row["slope"]) for row in found.tables["prediction"].rows] == [(0, None)]
    assert len(found.tables["calibration"].rows) == 1
    assert "no gain" in headline(found)


def test_empty_and_constant_columns_are_named(fit, trial, records):
    found = fit(trial.with_columns(control1=None, x5=None), records.with_columns(control2=4.0, x6=None))
    words = " ".join(found.warnings)
    assert all(f'"{name}"' in words for name in ("control1", "control2", "x5", "x6"))
    assert found.n_rows == 445 and len(found.tables["negative_controls"].rows) == 8
    assert '"standardised_difference": null' in found.to_json()


def test_the_demo_finds_its_effect_and_its_shifted_controls():
    demo = load_demo("twin")
    found = cohortium.fit(Study.from_toml(demo.study), pl.DataFrame(demo.table), external=pl.DataFrame(demo.external))
    assert (found.n_rows, found.details["n_external"]) == (445, 1905)
    assert found.estimates[0]["conf_low"] < -0.5 < found.estimates[0]["conf_high"]
    assert [row["shifted"] for row in found.tables["negative_controls"].rows] == [True] * 8 + [False] * 2
    assert headline(found).startswith("Compared with standard, the mean difference is")


def test_every_figure_draws_from_a_stored_result_with_levels_of_by(fit, trial, records):
    tables = [table.with_columns(old=(pl.col("x1") > 0).cast(int)) for table in (trial, records)]
    found = fit(*tables, levels={"arm": ["control", "treated"], "old": [0, 1]}, top={"by": "old"})
    stored = type(found).from_dict(found.to_dict())
    assert "for treated where old is 1" in headline(stored)
    assert [plot.name for plot in plots(stored)] == ["forest", "balance", "calibration", "negative-controls"]
    with render.drawing():
        assert all(render.png(render.figure_of(plot.draw, NARROW)).startswith(b"\x89PNG") for plot in plots(stored))
