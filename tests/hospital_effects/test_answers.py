"""The default estimator against brute force, on ordinary and awkward networks."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hospital_effects.oracle import Oracle, jacobian
from hospital_effects.studies import COLUMNS, column, patients, study, with_hospital
from scipy.optimize import minimize
from scipy.special import expit

from cohortium import fit
from cohortium.simulate.hospitals import draw_cohort, draw_hospitals

NAMED = {"site_results": True, "min_cell": 1}


def awkward():
    table = with_hospital(patients(1, 14, 1000), "no events", 60, event=0)
    table = with_hospital(table, "only events", 12, 2, event=1)
    table = with_hospital(table, "three", 3, 3)
    table = with_hospital(table, "none of the group", 40, 4, group=0)
    return with_hospital(table, "only the group", 40, 5, group=1)


def case_mix():
    """Strong covariates, and sicker patients at the worse hospitals."""
    table, rng = patients(2, 15, 1200), np.random.default_rng(0)
    effects = rng.normal(size=15)[table["site"].rank("dense").to_numpy() - 1]
    x1 = table["x1"].to_numpy() + effects
    risks = expit(-1 + effects + 1.5 * x1 + table["x2"].to_numpy())
    return table.with_columns(x1=x1, event=(rng.random(len(table)) < risks).astype(int))


NETWORKS = {
    "ordinary": lambda: patients(0, 15, 1200),
    "awkward hospitals": awkward,
    "a spread of 1.5": lambda: patients(3, 25, 1200, sd=1.5),
    "tiny hospitals": lambda: patients(4, 150, 600, sd=1, mean=-1),
    "case mix": case_mix,
}


def assert_exact(result, oracle):
    found = np.append(column(result.estimates, "estimate"), result.details["site_sd"])
    theta, covariance = oracle.maximum(found)
    errors = np.sqrt(covariance.diagonal())
    assert np.abs((found - theta) / errors).max() < min(0.02, max(result.distance_to_pooled, 1e-3))
    assert column(result.estimates, "std_error") == pytest.approx(errors[:-1], rel=0.02)

    (difference, variance, fitted), disparity = oracle.disparity(theta), result.details["disparity"]
    gradient = jacobian(oracle.disparity, theta)[0]
    error = np.sqrt(variance + gradient @ covariance @ gradient)
    assert disparity["difference"]["estimate"] == pytest.approx(difference, abs=0.03 * error)
    assert disparity["difference"]["std_error"] == pytest.approx(error, rel=0.02)
    assert disparity["observed_rate"] == pytest.approx(oracle.y[oracle.group].mean())
    assert disparity["fitted_rate"] == pytest.approx(fitted, rel=1e-6)
    assert disparity["counterfactual_rate"] == pytest.approx(fitted - difference, abs=0.03 * error)
    return theta


@pytest.mark.parametrize("network", NETWORKS)
def test_the_fit_the_disparity_and_each_hospital(network):
    table = NETWORKS[network]()
    oracle, result = Oracle(table, COLUMNS), fit(study(), table)
    theta = assert_exact(result, oracle)
    assert result.rounds <= 5

    rows = fit(study(privacy=NAMED), table).tables["hospital_effects"].rows
    effects, rates = oracle.hospitals(theta)
    assert [row["site"] for row in rows] == list(oracle.sites)
    assert np.ptp(column(rows, "estimate") - effects) < 0.005
    assert column(rows, "standardised_rate") == pytest.approx(rates, rel=0.005)
    assert all(0 < row["lower_limit_rate"] < row["standardised_rate"] < row["upper_limit_rate"] < 1 for row in rows)


def test_hospital_covariates_stay_behind_when_a_patient_moves():
    number = pl.col("site").rank("dense")
    table = patients(5, 18, 1400).with_columns(beds=(number * 37 % 11) / 4, teaching=number % 2)
    declared = fit(study(model={"hospital_covariates": ["beds", "teaching"]}), table)
    assert_exact(declared, Oracle(table, COLUMNS, ["beds", "teaching"]))
    undeclared = fit(study("event ~ group + x1 + x2 + x3 + beds + teaching"), table)
    assert undeclared.details["disparity"]["difference"] == pytest.approx(declared.details["disparity"]["difference"])
    assert "vary within none: beds, teaching" in undeclared.notes[0]


def test_a_third_group_is_in_the_model_but_is_no_reference():
    table = patients(6, 15, 1500)
    other = (pl.col("group") == 0) & (pl.int_range(pl.len()) % pl.col("site").rank("dense").mod(4).add(2) == 0)
    table = table.with_columns(group=pl.when(other).then(2).otherwise("group"))
    coded = table.with_columns(one=(pl.col("group") == 1).cast(int), two=(pl.col("group") == 2).cast(int))
    assert_exact(fit(study(levels={"group": [0, 1, 2]}), table), Oracle(coded, ["one", "two", *COLUMNS[1:]]))


def test_without_variation_it_is_a_logistic_regression():
    table = patients(1, 30, 3000, sd=0)
    result = fit(study(privacy=NAMED), table)
    assert result.details["site_sd"] == 0
    z = table.select(pl.lit(1), *COLUMNS, share=pl.col("group").mean().over("site")).to_numpy()
    plain = sm.Logit(table["event"].to_numpy(), z).fit(disp=False)
    assert np.abs((column(result.estimates, "estimate") - plain.params) / plain.bse).max() < 0.01
    assert column(result.estimates, "std_error") == pytest.approx(plain.bse, rel=0.02)
    difference = result.details["disparity"]["difference"]
    exact = Oracle(table, COLUMNS).disparity(np.append(plain.params, 0))[0]
    assert difference["estimate"] == pytest.approx(exact, abs=0.02 * difference["std_error"])
    (variation,) = result.tables["variation"].rows
    assert variation["conf_low"] == 0 < variation["conf_high"] < 0.4
    assert column(result.tables["hospital_effects"].rows, "std_error").min() > 0.02


def test_identical_hospitals_have_no_disparity():
    one = patients(0, 3, 300)
    result = fit(study(), {f"copy {number}": one.drop("site") for number in range(6)})
    assert result.details["site_sd"] == 0
    assert result.estimates[-1]["estimate"] is None
    difference = result.details["disparity"]["difference"]
    assert abs(difference["estimate"]) < 1e-5
    assert difference["conf_low"] < 0 < difference["conf_high"]


def test_the_interval_of_the_spread_is_near_the_profile_likelihoods():
    """It extrapolates the profile from the maximum. With few events a hospital, its lower end is on the safe side."""
    table = patients(3, 25, 700, sd=1)
    oracle, result = Oracle(table, COLUMNS), fit(study(), table)
    for end in ("conf_low", "conf_high"):
        sd = result.tables["variation"].rows[0][end]
        best = minimize(
            lambda b, sd=sd: (-oracle.log_likelihood(np.append(b, sd)), -oracle.score(np.append(b, sd))[:-1]),
            column(result.estimates, "estimate"),
            jac=True,
            tol=0.01,
        )
        assert 1.85 < np.sqrt(2 * (result.details["log_likelihood"] + best.fun)) < 2.3


def test_hospitals_intervals_cover_their_true_effects():
    covered = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        hospitals = draw_hospitals(rng, 100, 8000, sd=0.5, mean=-1.5)
        result = fit(study(privacy=NAMED), pl.DataFrame(draw_cohort(rng, hospitals).table))
        rows, truth = result.tables["hospital_effects"].rows, hospitals.effects - hospitals.effects.mean()
        covered += list((column(rows, "conf_low") < truth) & (truth < column(rows, "conf_high")))
    assert 0.92 < np.mean(covered) < 0.98


def test_published_reassignments_average_to_their_expectation():
    table = patients(0, 15, 1500)
    chosen = study(model={"estimator": "published", "reassignments": 2000}, privacy={"min_cell": 1})
    result, oracle = fit(chosen, table), Oracle(table, COLUMNS)
    coefficients, disparity = column(result.estimates, "estimate"), result.details["disparity"]
    effects = coefficients[0] + column(result.tables["hospital_effects"].rows, "estimate")
    risks = expit((oracle.x @ coefficients[1:])[oracle.group, None] + effects)
    means = risks @ oracle.weights
    noise = np.sqrt((risks**2 @ oracle.weights - means**2).sum()) / len(means)
    assert disparity["counterfactual_rate"] == pytest.approx(means.mean(), abs=4 * noise / np.sqrt(2000))
    assert disparity["simulation_sd"] == pytest.approx(noise, rel=0.05)
    assert disparity["fitted_rate"] == pytest.approx(risks[np.arange(len(risks)), oracle.at[oracle.group]].mean())
    assert disparity["difference"]["conf_low"] is None
    assert fit(chosen, table).details["disparity"] == disparity
    assert fit(chosen.with_model(seed=2), table).details["disparity"] != disparity


def test_published_copes_with_awkward_hospitals():
    result = fit(study(model={"estimator": "published"}), awkward())
    rows = {row["site"]: row for row in result.tables["hospital_effects"].rows}
    assert [rows[site]["estimate"] for site in ("no events", "only events", "three")] == pytest.approx([0, 0, 0])
    assert "meta-regression's prediction" in result.notes[-1]
