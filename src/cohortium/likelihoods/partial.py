"""The partial likelihood of one site, for Cox (1972) and for Fine-Gray: they differ only in their risk sets."""

from functools import cached_property

import numpy as np

from cohortium.arrays import Matrix, Tensor, Vector
from cohortium.likelihoods.base import LARGEST_EXPONENT, Point
from cohortium.likelihoods.moments import blocks, column_sums, cube, gram
from cohortium.likelihoods.risk_sets import RiskSets, pick


class Partial(Point):
    """With risks r = w exp(eta), each risk set has a total S, a weight c and a mean m of x.

    A row's curvature h is r times the sum of c / S over its risk sets. The score is sum (w y - h) x, and the
    information is sum h x x' - sum c m m'.
    """

    def __init__(self, sets: RiskSets, coefficients: Vector) -> None:
        self.sets, self.rows = sets, sets.rows
        self.eta = self.rows.predictor(coefficients)
        self.eta -= self.eta.max(initial=-np.inf)
        self.risks = self.rows.weighted(np.exp(np.maximum(self.eta, -LARGEST_EXPONENT, out=self.eta)))
        # Late entries are taken out by subtraction, which rounding could push below the events' own risk.
        self.totals = np.maximum(sets.totals(self.risks), 1e-12 * self.risks[sets.events])
        self.jumps = sets.weights / self.totals

    @cached_property
    def value(self) -> float:
        return float(self.rows.weighted(self.rows.y) @ self.eta - self.sets.weights @ np.log(self.totals))

    @cached_property
    def curvature(self) -> Vector:
        return self.risks * self.sets.exposures(self.jumps)

    @cached_property
    def means(self) -> Matrix:
        """Terms by risk sets."""
        x = self.rows.x.T
        means = np.empty((len(x), len(self.totals)))
        for block in blocks(*x.shape):
            np.divide(self.sets.totals(x[block] * self.risks), self.totals, out=means[block])
        return means

    @cached_property
    def score(self) -> Vector:
        return column_sums(self.rows.x, self.rows.weighted(self.rows.y) - self.curvature)

    @cached_property
    def information(self) -> Matrix:
        return gram(self.rows.x, self.curvature) - gram(self.means.T, self.sets.weights)

    @cached_property
    def slope(self) -> Tensor:
        """The sum of c times the third central moment of x in each risk set."""
        centre = self.curvature @ self.rows.x / (self.curvature.sum() or 1)
        x, means = self.rows.x.T - centre[:, None], self.means - centre[:, None]
        third = self.curvature * x - 3 * self.risks * self.sets.exposures(self.jumps * means)
        return cube(x.T, third.T) + 2 * cube(means.T, (self.sets.weights * means).T)

    @cached_property
    def contributions(self) -> Matrix:
        """Each row's integral of x - m over its martingale (Lin and Wei 1989)."""
        x, events = self.rows.x.T, self.sets.events
        observed = self.rows.weighted(self.rows.y)
        residuals = observed - self.curvature
        contributions = np.empty(x.shape)
        for block in blocks(*x.shape):
            means, part = self.means[block], contributions[block]
            np.multiply(self.risks, self.sets.exposures(self.jumps * means), out=part)
            part += residuals * x[block]
            part[:, events] -= observed[events] * self.sets.tie_means(means)
            part += self.sets.censoring_term(x[block], self.risks, self.jumps, means)
        return contributions

    @property
    def compensators(self) -> Matrix:
        return self.curvature * self.rows.x.T - self.risks * self.sets.exposures(self.jumps * self.means)

    def score_over_time(self, factors: Vector) -> Vector:
        """The score with each risk set's term multiplied by its factor."""
        residuals = -self.risks * self.sets.exposures(factors * self.jumps)
        residuals[self.sets.events] += factors * pick(self.rows.weighted(self.rows.y), self.sets.events)
        return column_sums(self.rows.x, residuals)

    def information_over_time(self, factors: Vector) -> Matrix:
        curvature = self.risks * self.sets.exposures(factors * self.jumps)
        return gram(self.rows.x, curvature) - gram(self.means.T, factors * self.sets.weights)
