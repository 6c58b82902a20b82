"""Linear trends of several outcomes, each with its own gaps, on the same covariates."""

import numpy as np

from cohortium.analyses.twin.covariates import known_deviations, known_means
from cohortium.arrays import Matrix, Vector

# The weight of one patient on standardised covariates: enough to settle collinear ones, too little to bias the rest.
_RIDGE = 1.0


class LinearTrends:
    def __init__(self, x: Matrix, outcomes: Matrix) -> None:
        deviations = known_deviations(x)
        self._centre, self._scale = x.mean(axis=0), np.where(deviations > 0, deviations, np.inf)
        self._means = known_means(outcomes)
        design, gaps = self._design(x), np.isnan(outcomes)
        whole = design.T @ design + _RIDGE * np.eye(design.shape[1])
        self._grams = [whole - design[gap].T @ design[gap] for gap in gaps.T]
        moments = np.where(gaps, 0, outcomes - self._means).T @ design
        self._coefficients = np.array([np.linalg.solve(*pair) for pair in zip(self._grams, moments, strict=True)]).T

    def predict(self, x: Matrix) -> Matrix:
        return self._means + self._design(x) @ self._coefficients

    def leverages(self, point: Vector) -> Vector:
        """For each outcome, the variance of the prediction at `point` over the variance of a residual."""
        row = self._design(point[None])[0]
        return np.array([row @ np.linalg.solve(gram, row) for gram in self._grams])

    def _design(self, x: Matrix) -> Matrix:
        return np.column_stack([np.ones(len(x)), (x - self._centre) / self._scale])
