"""Each likelihood's derivatives against differences of the one before, and a case worked on paper."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from cohortium.likelihoods.base import Rows
from cohortium.likelihoods.families import FAMILIES
from cohortium.likelihoods.glm import Glm, OwnIntercept
from cohortium.likelihoods.partial import Partial
from cohortium.likelihoods.risk_sets import risk_sets


def likelihoods():
    rng = np.random.default_rng(1)
    outcome, stop = rng.integers(3, size=60), np.sort(rng.integers(1, 15, 60)).astype(float)
    rows = Rows(rng.normal(size=(60, 3)), 1.0 * (outcome == 1), rng.normal(size=60) / 4, rng.uniform(0.5, 2, 60))
    followed = {
        "cox": replace(rows, stop=stop),
        "late entry": replace(rows, stop=stop, start=np.floor(stop * rng.random(60))),
        "fine-gray": replace(rows, stop=stop, competing=outcome == 2, weights=None),
    }
    for name, each in followed.items():
        for ties in ("efron", "breslow"):
            yield pytest.param(partial(Partial, risk_sets(each, ties == "efron")), 3, id=f"{name}, {ties}")
    for name, family in FAMILIES.items():
        yield pytest.param(partial(Glm, rows, family, np.array([0.1, -0.2, 0.3])), 4, id=name)
        yield pytest.param(partial(OwnIntercept, rows, family), 3, id=f"{name}, own intercept")


@pytest.mark.parametrize(("likelihood", "size"), list(likelihoods()))
def test_derivatives(likelihood, size):
    point = np.linspace(-0.4, 0.5, size)

    def derivative(name):
        steps = 1e-4 * np.eye(size)
        return np.array([getattr(likelihood(point + h), name) - getattr(likelihood(point - h), name) for h in steps])

    here = likelihood(point)
    np.testing.assert_allclose(here.score, derivative("value") / 2e-4, atol=1e-5)
    np.testing.assert_allclose(here.information, -derivative("score") / 2e-4, atol=1e-5)
    np.testing.assert_allclose(here.slope, derivative("information") / 2e-4, atol=1e-5)
    np.testing.assert_allclose(here.contributions.sum(axis=1), here.score, atol=1e-9)


@pytest.mark.parametrize(("efron", "risk_totals"), [(False, [6, 6, 1]), (True, [6, 4.5, 1])])
def test_tied_events_on_paper(efron, risk_totals):
    """Risks 2 and 1 fail together, 2 is censored, then 1 fails. Efron's second set counts the tied at a half."""
    rows = Rows(np.array([[1.0], [0], [1], [0]]), np.array([1.0, 1, 0, 1]), stop=np.array([1.0, 1, 2, 3]))
    here = Partial(risk_sets(rows, efron), np.log([2]))
    assert here.value == pytest.approx(np.log(2 / np.prod(risk_totals)))
    assert here.score == pytest.approx([1 - 4 / 3])
