import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from statsmodels.stats.multitest import multipletests

import cohortium
from cohortium.errors import DataError, FitError
from cohortium.inference.calibration import calibrate_jointly
from cohortium.inference.multiplicity import adjusted
from cohortium.inference.risk_ratios import arm_sums, risk_ratios
from cohortium.simulate.did import MATCHED_EFFECT, matched_cohort

RNG = np.random.default_rng(3)
ERRORS = RNG.uniform(0.05, 0.3, 12)
CONTROLS = RNG.normal(0.3, np.hypot(0.2, ERRORS))


def test_auto_equals_the_formulas_on_a_uniform_grid():
    correlation = np.corrcoef(RNG.normal(size=(13, 40)) + 0.6 * RNG.normal(size=40))
    covariance = correlation * np.outer(*[np.append(0.15, ERRORS)] * 2)
    ones, between, pieces = np.ones(12), covariance[0, 1:], []
    for sigma in np.arange(0.0005, 3, 0.001):
        p = np.linalg.inv(covariance[1:, 1:] + sigma**2 * np.eye(12))
        v = 1 / (ones @ p @ ones)
        b = v * ones @ p @ CONTROLS
        r = CONTROLS - b
        variance = covariance[0, 0] + sigma**2 - between @ p @ between + v * (1 - between @ p @ ones) ** 2
        weight = np.sqrt(np.linalg.det(p) * v) * np.exp(-r @ p @ r / 2)
        pieces.append((weight, 0.9 - b - between @ p @ r, variance**0.5, b, v**0.5))
    weights, effects, errors, biases, bias_errors = np.transpose(pieces)
    weights /= weights.sum()

    found = cohortium.calibrate(0.9, 0.15, CONTROLS, ERRORS, correlation=correlation)
    for row, means, deviations in ((found.estimates[0], effects, errors), (found.bias, biases, bias_errors)):
        low, high, zero = (
            weights @ stats.norm.cdf(at, means, deviations) for at in (row["conf_low"], row["conf_high"], 0)
        )
        assert (row["estimate"], low, high) == pytest.approx((weights @ means, 0.025, 0.975), abs=1e-5)
        assert row["p_value"] == pytest.approx(2 * min(zero, 1 - zero), rel=1e-3)


def test_published_is_maximum_likelihood_without_the_spread_in_its_interval():
    best = optimize.minimize(
        lambda at: -stats.norm.logpdf(CONTROLS, at[0], np.hypot(at[1], ERRORS)).sum(), [0, 0.3], tol=1e-10
    ).x
    variance = 1 / np.sum(1 / (best[1] ** 2 + ERRORS**2))
    found = cohortium.calibrate(0.9, 0.15, CONTROLS, ERRORS, method="published")
    assert (found.bias["estimate"], found.spread) == pytest.approx(abs(best), abs=1e-5)
    assert found.estimates[0]["std_error"] == pytest.approx(np.sqrt(0.15**2 + variance), abs=1e-5)


def test_median_worked_on_paper():
    """Deviations are 0.6, 0.2, 0, 0.4, 1.6, so the middle one, 0.4, is 0.6745 standard deviations."""
    total = (0.4 / 0.6745) ** 2
    row = cohortium.calibrate(1, 0.2, [-0.2, 0.2, 0.4, 0.8, 2], [0.1] * 5, method="median").estimates[0]
    error = np.sqrt(0.04 + (total - 0.01) + np.pi / 2 * total / 5)
    assert (row["estimate"], row["std_error"]) == pytest.approx((0.6, error))
    assert row["conf_high"] == pytest.approx(0.6 + stats.t.ppf(0.975, 4) * error)


@pytest.mark.parametrize("method", ["auto", "median", "published"])
def test_identical_controls_give_their_value(method):
    found = cohortium.calibrate(1, 0.1, [0.25] * 6, [0.1] * 6, method=method)
    assert found.estimates[0]["estimate"] == pytest.approx(0.75) and all(found.leave_one_out.values())


def test_perfectly_correlated_controls_count_once():
    controls, errors = [0.31, 0.12, 0.65, 0.22, -0.1, 0.38], [0.1] * 6
    correlation = np.eye(9)
    correlation[6:, 6:] = 1
    thrice = cohortium.calibrate(0.8, 0.1, [*controls, 0.38, 0.38], [0.1] * 8, correlation=correlation)
    assert thrice.estimates[0] == pytest.approx(cohortium.calibrate(0.8, 0.1, controls, errors).estimates[0])
    assert thrice.set_aside == [6, 7]


def test_invalid_controls_are_noticed():
    controls, errors = np.random.default_rng(0).normal(0.3, 0.1, 30), np.full(30, 0.05)
    assert not cohortium.calibrate(0, 1, controls, errors).controls_disagree
    controls[:3] += 1.5
    found = cohortium.calibrate(0, 1, controls, errors)
    assert found.controls_disagree
    assert [name for name, covered in found.leave_one_out.items() if not covered] == [0, 1, 2]


def test_missing_controls_are_set_aside_and_listed():
    estimates = dict(zip("abcdefghijkl", CONTROLS, strict=True)) | {"none": None, "infinite": -np.inf, "exact": 0.1}
    errors = pd.Series([*ERRORS, 0.1, 0.1, 0], index=list(estimates))
    found = cohortium.calibrate({"y": 0.9, "z": np.nan}, [0.15, 0.1], estimates, errors[::-1])
    assert found.set_aside == ["none", "infinite", "exact"]
    assert found.estimates[0] == cohortium.calibrate(0.9, 0.15, CONTROLS, ERRORS).estimates[0] | {"term": "y"}
    assert found.estimates[1]["term"] == "z" and found.estimates[1]["conf_low"] is None


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"control_estimates": [0.1] * 4 + [None] * 8}, FitError, "Only 4 of the 12 negative controls"),
        ({"control_std_errors": ERRORS[1:]}, DataError, "12 control_estimates but 11"),
        ({"std_errors": -1}, DataError, "negative"),
        ({"estimates": "high"}, DataError, "must hold numbers"),
        ({"estimates": {"a": 1}, "std_errors": {"b": 1}}, DataError, "different names"),
        ({"method": "mean"}, DataError, "auto, median, published"),
        ({"correlation": np.eye(12)}, DataError, "13 by 13"),
        ({"correlation": 2 * np.eye(13)}, DataError, "ones on its diagonal"),
    ],
)
def test_mistakes_are_named(change, error, words):
    arguments = {"estimates": 1, "std_errors": 0.1, "control_estimates": CONTROLS, "control_std_errors": ERRORS}
    with pytest.raises(error, match=words):
        cohortium.calibrate(**arguments | change)


def test_intervals_cover_with_correlated_controls():
    """A quick guard; benchmarks/papers/nc_did.py measures coverage closely."""
    rng, covered = np.random.default_rng(4), []
    for _ in range(1_000):
        ratios = risk_ratios(*(arm_sums(arm.weights, arm.outcomes) for arm in matched_cohort(rng, correlated=True)))
        estimates = ratios.usable(ratios.obstacles(1))
        found = calibrate_jointly(range(32), estimates, ratios.covariance, np.arange(1), np.arange(1, 32), "auto")
        covered.append(found.estimates[0]["conf_low"] < MATCHED_EFFECT < found.estimates[0]["conf_high"])
    assert 0.93 <= np.mean(covered) <= 0.975


@pytest.mark.parametrize(("ours", "theirs"), [("holm", "holm"), ("fdr", "fdr_bh")])
def test_adjusted_p_values_equal_statsmodels(ours, theirs):
    p_values = np.random.default_rng(5).random(20).round(1) ** 3
    assert adjusted(p_values, ours) == pytest.approx(multipletests(p_values, method=theirs)[1])
