"""Real data, every option and awkward tables, against R's fit to the pooled rows."""

import numpy as np
import pytest
from regression.cases import CASES, INPUTS, OPTIONS, REFERENCE, answers
from regression.measures import assert_as_promised, assert_close, column, distance

FIRTH = ["firth_nwtco_rare", "firth_endometrial"]
FEW_CLUSTERED_EVENTS = "cox, id, shared"


@pytest.mark.parametrize("name", CASES)
def test_pooled_equals_r(name):
    result = CASES[name].fit("pooled")
    assert_as_promised(result, answers()[name])
    assert result.n_rows == answers()[name]["n_rows"]


@pytest.mark.parametrize("name", [name for name in REFERENCE | OPTIONS | INPUTS if name != FEW_CLUSTERED_EVENTS])
def test_auto_is_close_to_r_in_three_rounds(name):
    result = CASES[name].fit()
    assert_as_promised(result, answers()[name])
    assert result.n_rows == answers()[name]["n_rows"]
    assert result.rounds <= 3


def test_a_shared_hazard_s_sandwich_on_76_events_is_as_rough_as_the_manual_says():
    assert_close(CASES[FEW_CLUSTERED_EVENTS].fit(), answers()[FEW_CLUSTERED_EVENTS], estimates=0.1, errors=0.05)


@pytest.mark.parametrize("name", FIRTH)
def test_pooled_profile_limits_equal_r(name):
    result = CASES[name].fit("pooled")
    for limit in ("conf_low", "conf_high"):
        np.testing.assert_allclose(column(result, limit), answers()[name][limit], rtol=0, atol=1e-4)


@pytest.mark.parametrize("intervals", ["auto", "profile"])
@pytest.mark.parametrize("name", FIRTH)
def test_auto_profile_limits_are_close_to_r(name, intervals):
    result = CASES[name].where(intervals=intervals).fit()
    assert distance(result, answers()[name], "conf_low") <= 0.1
    assert distance(result, answers()[name], "conf_high") <= 0.1


def test_linear_is_exact_in_two_rounds():
    result = CASES["linear_lung"].fit()
    assert distance(result, answers()["linear_lung"]) <= 1e-8
    assert distance(result, answers()["linear_lung"], "std_error") <= 1e-8
    assert result.rounds == 2


@pytest.mark.parametrize("estimator", ["auto", "pooled"])
@pytest.mark.parametrize("baseline", ["per-site", "shared"])
def test_every_cause_is_fitted_in_the_same_rounds(baseline, estimator):
    result = CASES["fine_gray_mgus2_shared_cause1"].where(cause=None, baseline=baseline).fit(estimator)
    assert column(result, "cause").tolist() == [1, 1, 1, 2, 2, 2]
    each = [answers()[f"fine_gray_mgus2_{baseline.replace('-', '_')}_cause{cause}"] for cause in (1, 2)]
    assert_as_promised(result, {key: each[0][key] + each[1][key] for key in ("term", "estimate", "std_error")})
    assert result.rounds <= 3
