"""The functions that one site maximises on its own rows: its likelihood, Firth's, and the surrogates built on them."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from cohortium.analyses.regression.site import Site
from cohortium.arrays import Matrix, Vector
from cohortium.inference.newton import Derivatives, Quadratic, generalised_inverse, maximise
from cohortium.likelihoods.base import Rows
from cohortium.likelihoods.families import FAMILIES
from cohortium.likelihoods.firth import firth_penalty, firth_row_weights
from cohortium.likelihoods.glm import Glm

Objective: TypeAlias = Callable[[Vector], Derivatives]

# In standard errors. One more step follows, which squares it.
_TOLERANCE = 1e-5
_MOST_STEPS = 100
# Towards an infinite maximum, every Newton step moves some linear predictor by about 1, however little it gains.
_STILL_MOVING = 0.01


def own_objective(site: Site, cause: int, centre: Vector, firth: bool) -> Objective:
    """A shared intercept is the one at `centre`."""
    model = site.layout.model
    if not model.has_intercept:
        return site.likelihood(cause)
    likelihood = partial(Glm, site.rows(cause), FAMILIES[model.kind], centre - site.design.origin)
    return _penalised(likelihood, len(centre) + 1) if firth else likelihood


def _penalised(likelihood: Callable[[Vector], Glm], size: int) -> Objective:
    padding = _padding(likelihood(np.zeros(size)).information)

    def at(coefficients: Vector) -> Quadratic:
        here = likelihood(coefficients)
        gradient, bend = firth_row_weights(here, generalised_inverse(here.information)[0])
        # The penalty acts like h more patients in a row of leverage h. Steps that ignore this overshoot in small cells.
        leverages = 6 * gradient * (1 - 2 * here.fitted.mean) - 4 * bend
        return Quadratic(
            here.value + firth_penalty(here.information + padding),
            here.score + here.first_moment(gradient),
            here.second_moment(here.curvature * (1 + leverages)),
        )

    return at


def _padding(information: Matrix) -> Matrix:
    """Fills the directions in which a site's columns do not vary, which changes log det by a constant."""
    blind = np.eye(len(information)) - generalised_inverse(information)[0] @ information
    scale = np.diag(information)
    return blind.T @ (np.where(scale > 0, scale, 1.0)[:, None] * blind)


def surrogate(own: Objective, scale: float, start: Vector, score: Vector, information: Matrix | None) -> Objective:
    """A site's objective, scaled up to the network, and corrected to have the network's derivatives at `start`.

    This is the construction of Jordan, Lee and Yang (2019). Without `information`, only the score is corrected.
    """
    first = own(start)
    tilt = score - scale * first.score
    bend = np.zeros((len(start),) * 2) if information is None else information - scale * first.information

    def at(coefficients: Vector) -> Quadratic:
        here, step = own(coefficients), coefficients - start
        return Quadratic(
            scale * here.value + tilt @ step - step @ bend @ step / 2,
            scale * here.score + tilt - bend @ step,
            scale * here.information + bend,
        )

    return at


def finite_maximum(objective: Objective, start: Vector, rows: Rows) -> Vector | None:
    """None if the objective rises for ever. Directions that it does not inform stay as they start."""
    rank = generalised_inverse(objective(start).information)[1]
    unit = 1.0 if rows.weights is None else float(np.sqrt(rows.weights.mean()))
    with np.errstate(over="ignore", invalid="ignore"):
        point, here, converged = maximise(objective, start, _TOLERANCE * unit, _MOST_STEPS)
    covariance, last_rank = generalised_inverse(here.information)
    step = covariance @ here.score
    intercept, slopes = np.split(step, [len(step) - rows.x.shape[1]])
    movement = np.ptp(rows.x @ slopes) + np.abs(intercept).sum()
    return point + step if converged and last_rank == rank and movement < _STILL_MOVING else None


def least_squares(objective: Objective, start: Vector) -> Vector:
    """The first step is exact, and the second mends its rounding."""
    for _ in range(2):
        here = objective(start)
        start = start + generalised_inverse(here.information)[0] @ here.score
    return start
