"""Generalised linear models, with an intercept that the network shares or one of the site's own."""

from functools import cached_property

import numpy as np

from cohortium.arrays import Matrix, Tensor, Vector
from cohortium.likelihoods.base import Point, Rows
from cohortium.likelihoods.families import Family
from cohortium.likelihoods.moments import column_sums, cube, gram


class Glm(Point):
    """eta = b0 + (x - centre)'b, so each row's regressors are z = (1, x - centre).

    Score sum w (y - mean) z, information sum w variance z z', slope sum w skew z z z.
    """

    def __init__(self, rows: Rows, family: type[Family], centre: Vector, coefficients: Vector) -> None:
        self.rows, self.centre = rows, centre
        eta = rows.predictor(coefficients[1:])
        eta += coefficients[0] - centre @ coefficients[1:]
        self.fitted = family(eta)

    @cached_property
    def value(self) -> float:
        return float(self.rows.weighted(self.fitted.log_density(self.rows.y)).sum())

    @cached_property
    def residuals(self) -> Vector:
        return self.rows.weighted(self.rows.y - self.fitted.mean)

    @cached_property
    def curvature(self) -> Vector:
        return self.rows.weighted(self.fitted.variance)

    @cached_property
    def score(self) -> Vector:
        return self.first_moment(self.residuals)

    @cached_property
    def information(self) -> Matrix:
        return self.second_moment(self.curvature)

    @cached_property
    def slope(self) -> Tensor:
        return self.third_moment(self.rows.weighted(self.fitted.skew))

    @cached_property
    def contributions(self) -> Matrix:
        z = self.regressors()
        z *= self.residuals
        return z

    @property
    def compensators(self) -> Matrix:
        return self.regressors() * self.curvature

    def regressors(self, rows: slice = slice(None)) -> Matrix:
        """Terms by rows."""
        x = self.rows.x[rows].T
        z = np.ones((len(x) + 1, x.shape[1]))
        np.subtract(x, self.centre[:, None], out=z[1:])
        return z

    def first_moment(self, weights: Vector) -> Vector:
        total = weights.sum()
        return np.r_[total, column_sums(self.rows.x, weights) - total * self.centre]

    def second_moment(self, weights: Vector) -> Matrix:
        """Centring the sums spares a centred copy of the table."""
        first = self.first_moment(weights)
        cross = np.outer(first[1:] + first[0] / 2 * self.centre, self.centre)
        moment = np.empty((len(first), len(first)))
        moment[0] = moment[:, 0] = first
        moment[1:, 1:] = gram(self.rows.x, weights) - cross - cross.T
        return moment

    def third_moment(self, weights: Vector) -> Tensor:
        z = self.regressors()
        return cube(z.T, (z * weights).T)


class OwnIntercept(Point):
    """The profile likelihood of the slopes, with the site's intercept at its best value for them.

    Centred on the curvature-weighted mean of x, that intercept does not move with the slopes to first order, so the
    profile's derivatives are those of the whole model without the intercept's entries.
    """

    def __init__(self, rows: Rows, family: type[Family], slopes: Vector) -> None:
        weights = rows.weighted(np.ones(len(rows)))
        mean = (rows.y * weights).sum() / weights.sum() if len(rows) else np.nan
        if family.possible_means[0] < mean < family.possible_means[1]:
            intercept, curvature = _best_intercept(rows.predictor(slopes), weights, mean, family)
        else:
            # With only events or none, the intercept is infinite and the site says nothing about the slopes.
            rows, intercept, curvature = rows.reweighted(np.zeros(len(rows))), 0.0, np.ones(len(rows))
        centre = curvature @ rows.x / (curvature.sum() or 1)
        self.whole = Glm(rows, family, centre, np.r_[intercept + centre @ slopes, slopes])

    @property
    def value(self) -> float:
        return self.whole.value

    @property
    def score(self) -> Vector:
        return self.whole.score[1:]

    @property
    def information(self) -> Matrix:
        return self.whole.information[1:, 1:]

    @property
    def slope(self) -> Tensor:
        return self.whole.slope[1:, 1:, 1:]

    @property
    def contributions(self) -> Matrix:
        return self.whole.contributions[1:]

    @property
    def compensators(self) -> Matrix:
        return self.whole.compensators[1:]

    @property
    def curvature(self) -> Vector:
        return self.whole.curvature


def _best_intercept(eta: Vector, weights: Vector, mean: float, family: type[Family]) -> tuple[float, Vector]:
    """Newton's method on the link of the mean fitted value, kept inside a bracket that holds the root."""
    shares = weights / weights.sum()
    target = family.link(mean)
    low, high = target - eta.max(), target - eta.min()
    intercept = target - shares @ eta
    for _ in range(100):
        fitted = family(eta + intercept)
        fitted_mean = float(shares @ fitted.mean)
        link = family.link(fitted_mean)
        gain = shares @ fitted.variance / family(np.array([link])).variance[0]
        step = (target - link) / max(gain, 1e-12)
        if abs(step) <= 1e-9 * (1 + abs(intercept)):
            intercept += step
            break
        low, high = (intercept, high) if step > 0 else (low, intercept)
        intercept = intercept + step if low <= intercept + step <= high else (low + high) / 2
    return intercept, weights * fitted.variance
