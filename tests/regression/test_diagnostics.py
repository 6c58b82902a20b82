"""What a reviewer asks for next, against R and statsmodels: tests, changing coefficients, curves and Table 1."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from regression import cases
from regression.cases import answers
from regression.measures import assert_as_promised, column
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

both_estimators = pytest.mark.parametrize("estimator", ["auto", "pooled"])
both_baselines = pytest.mark.parametrize("baseline", ["per-site", "shared"])
TOLERANCE = {"pooled": 1e-5, "auto": 0.04}


def table(result, name):
    return pd.DataFrame(result.tables[name].rows)


@both_estimators
def test_a_factor_s_joint_test(estimator):
    peer = smf.logit("use ~ age * urban + children", cases.contraception.table()).fit(disp=False)
    expected = peer.wald_test_terms(scalar=True).table.loc["children"]
    (row,) = cases.contraception.fit(estimator).tables["joint_tests"].rows
    assert (row["term"], row["df"]) == ("children", 3)
    assert row["chi_square"] == pytest.approx(expected.statistic, rel=TOLERANCE[estimator])


@both_estimators
def test_whether_cox_effects_differ_between_sites(estimator):
    rows = cases.deaths.table().dropna(subset="mspike")

    def model(part, **more):
        return sm.PHReg(part.time, np.c_[part.age, part.sex == "M", part.mspike], part.event, ties="efron", **more)

    common = model(rows, strata=rows.site).fit().params
    sites = [model(part) for _, part in rows.groupby("site")]
    expected = sum(site.score(common) @ np.linalg.solve(-site.hessian(common), site.score(common)) for site in sites)
    (row,) = cases.deaths.fit(estimator).tables["heterogeneity"].rows
    assert (row["chi_square"], row["df"]) == (pytest.approx(expected, rel=TOLERANCE[estimator]), 9)


@both_estimators
@pytest.mark.parametrize(("baseline", "null", "df"), [("shared", "age + sex", 9), ("per-site", "site + age + sex", 6)])
def test_whether_logistic_effects_differ_between_sites(baseline, null, df, estimator):
    rows = cases.deaths.table()
    small = smf.logit(f"event ~ {null}", rows).fit(disp=False)
    large = smf.logit("event ~ site * (age + sex)", rows)
    at = small.params.reindex(large.exog_names, fill_value=0).to_numpy()
    expected = large.score(at) @ np.linalg.solve(-large.hessian(at), large.score(at))
    result = cases.deaths.where(kind="logistic", formula="event ~ age + sex", baseline=baseline).fit(estimator)
    (row,) = result.tables["heterogeneity"].rows
    assert (row["chi_square"], row["df"]) == (pytest.approx(expected, rel=TOLERANCE[estimator]), df)


@pytest.mark.parametrize("name", ["cox_lung_shared", "cox_nwtco_ties_shared_efron", "cox_mgus2_delayed_entry_shared"])
@both_estimators
def test_proportional_hazards_at_one_site_equals_cox_zph(name, estimator):
    result = cases.CASES[name].where(baseline="per-site").assigned(site="only").fit(estimator)
    expected = pytest.approx(
        answers()[name]["proportional_hazards"], rel=TOLERANCE[estimator], abs=TOLERANCE[estimator]
    )
    assert table(result, "proportional_hazards").chi_square.tolist() == expected


@both_baselines
def test_proportional_hazards_across_sites_is_near_cox_zph(baseline):
    """Each site's clock is its own Kaplan-Meier curve, where `cox.zph` has one for all, so they are not equal."""
    name = f"cox, fractional times, {baseline}"
    found = table(cases.CASES[name].fit(), "proportional_hazards").chi_square
    assert np.sqrt(found.to_numpy()) == pytest.approx(np.sqrt(answers()[name]["proportional_hazards"]), abs=0.25)


@both_estimators
@both_baselines
@pytest.mark.parametrize("name", ["periods", "periods, robust"])
def test_a_coefficient_that_changes_equals_rows_split_by_hand(name, baseline, estimator):
    result = cases.deaths.where(changes={"sex": [24, 120]}, baseline=baseline, robust="robust" in name).fit(estimator)
    terms = ["age", "sex[M]:time[0-24]", "sex[M]:time[24-120]", "sex[M]:time[120+]", "mspike"]
    assert_as_promised(result, answers()[f"{name}, {baseline}"] | {"term": terms})
    assert result.n_rows == 1373


@both_estimators
@both_baselines
@pytest.mark.parametrize("curve_times", [[], [12, 60, 120.5, 240]], ids=["own times", "declared times"])
def test_the_survival_curve_is_kaplan_meier_s(curve_times, baseline, estimator):
    rows = cases.deaths.table().dropna(subset="mspike")
    peer = SurvfuncRight(rows.time, rows.event)
    curve = table(cases.deaths.where(curve_times=curve_times, baseline=baseline).fit(estimator), "curves")
    assert len(curve) >= 4
    if not curve_times:
        assert curve.loc[0, ["time", "at_risk", "survival"]].tolist() == [0, len(rows), 1]
    curve = curve[curve.time.between(0, rows.time.max(), "neither")]  # at 1 and at 0 it has no limits
    at = np.searchsorted(peer.surv_times, curve.time, "right") - 1
    survival, error = peer.surv_prob[at], peer.surv_prob_se[at]
    assert curve.survival.to_numpy() == pytest.approx(survival, abs=1e-3)
    stretch = np.exp(-1.959964 * error / (survival * np.log(survival)))
    assert curve.conf_low.to_numpy() == pytest.approx(survival**stretch, abs=1e-3)
    if curve_times:
        assert curve.at_risk.tolist() == [(rows.time >= time).sum() for time in curve_times]


@both_estimators
def test_the_incidence_curves_are_aalen_johansen_s(estimator):
    rows = cases.mgus2.table().dropna(subset="mspike")
    peer = CumIncidenceRight(rows.time, rows.event * (rows.time <= 240))  # it divides by zero at the last death
    curves = table(cases.mgus2.where(cause=None, curve_times=[12, 60, 240]).fit(estimator), "curves")
    assert curves.cause.tolist() == [1, 1, 1, 2, 2, 2]
    for cause, curve in curves.groupby("cause"):
        at = np.searchsorted(peer.times, curve.time, "right") - 1
        incidence, error = peer.cinc[cause - 1][at], peer.cinc_se[cause - 1][at]
        assert curve.incidence.to_numpy() == pytest.approx(incidence, abs=1e-3)
        stretch = np.exp(-1.959964 * error / (incidence * np.log(incidence)))
        assert curve.conf_low.to_numpy() == pytest.approx(incidence**stretch, abs=1e-3)


@both_estimators
def test_table_one(estimator):
    rows = cases.nwtco.table()
    found = table(cases.nwtco.fit(estimator), "table_one")
    stages = found[found.variable == "stage"].set_index("level")
    assert stages.patients.to_dict() == rows.stage.value_counts().to_dict()
    assert stages.events.to_dict() == rows.groupby("stage").event.sum().to_dict()
    assert stages.percent.to_dict() == pytest.approx((100 * rows.stage.value_counts(normalize=True)).to_dict())
    age = found[found.variable == "age_months"].iloc[0]
    assert (age["mean"], age["sd"]) == pytest.approx((rows.age_months.mean(), rows.age_months.std()))


def test_table_one_hides_few_events_and_what_would_reveal_them():
    counts = cases.relapse.table().groupby("stage").early_relapse.sum()
    assert counts.between(1, 4).sum() == 1
    result = cases.relapse.fit()
    shown = table(result, "table_one").query("variable == 'stage'").set_index("level").events
    assert shown[counts.idxmin()] == "<5"
    assert sum(isinstance(count, str) for count in shown) == 2
    assert np.isfinite(column(result, "estimate")).all()
