"""Random-effects meta-regression by restricted maximum likelihood, and the shrunken estimates that follow."""

from dataclasses import dataclass

import numpy as np

from cohortium.analyses.hospital_effects.matrices import independent, inverse_of
from cohortium.arrays import Array, Matrix, Vector

_SEARCH_POINTS = 60
_BISECTIONS = 60


@dataclass(frozen=True)
class MetaRegression:
    coefficients: Vector
    covariance: Matrix
    known: Array
    variance: float
    """Between hospitals."""

    def shrunk(self, estimates: Vector, precisions: Vector, traits: Matrix) -> tuple[Vector, Vector, Matrix]:
        """Best linear unbiased predictions, their variances given the coefficients, and their gradients in those.

        A precision of 0 gives the regression's prediction.
        """
        pull = 1 / (1 + self.variance * precisions)
        effects = estimates + pull * (traits @ self.coefficients - estimates)
        return effects, pull * self.variance, pull[:, None] * traits


def meta_regression(estimates: Vector, precisions: Vector, traits: Matrix) -> MetaRegression:
    """`traits` is hospitals by terms. A hospital with a precision of 0 takes no part."""
    known = independent((traits.T * precisions) @ traits)

    def fit(variance: float) -> tuple[MetaRegression, float, float]:
        """With twice the restricted log likelihood, and its slope."""
        weights = precisions / (1 + variance * precisions)
        information = (traits.T * weights) @ traits
        covariance = inverse_of(information, known)
        coefficients = covariance @ (traits.T @ (weights * estimates))
        residuals = estimates - traits @ coefficients
        height = -np.log1p(variance * precisions).sum() - np.linalg.slogdet(information[np.ix_(known, known)])[1]
        leverages = ((traits @ covariance) * traits).sum(axis=1)
        slope = weights**2 @ (residuals**2 + leverages) - weights.sum()
        return MetaRegression(coefficients, covariance, known, variance), height - weights @ residuals**2, slope

    # The likelihood can have two peaks, so a search picks one before bisection finds its top.
    span = np.ptp(estimates[precisions > 0]) ** 2 * len(estimates) + 1
    grid = np.append(0, np.geomspace(1e-3 / precisions.max(), span, _SEARCH_POINTS))
    best = int(np.argmax([fit(variance)[1] for variance in grid]))
    low, high = grid[max(best - 1, 0)], grid[min(best + 1, _SEARCH_POINTS)]
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if fit(middle)[2] > 0 else (low, middle)
    return fit(float(low))[0]
