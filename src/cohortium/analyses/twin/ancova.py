"""The final regression: least squares of the outcome on the arms and centred covariates, with HC3 errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cohortium.analyses.result import Row
from cohortium.arrays import Array, Matrix, Vector
from cohortium.errors import FitError
from cohortium.inference.intervals import wald

# As in R's lm: a column of which earlier ones leave less than this share adds nothing.
_COLLINEAR = 1e-7
_ROUNDING = 1e-13
# Beside a large arm, one of 15 gives 93.8% coverage on the residual degrees of freedom, and one of 5 gives 90.6%.
_SMALL_ARM = 15


@dataclass(frozen=True)
class Ancova:
    terms: list[str]
    """The intercept, the arms after the reference, and the covariates that could be fitted."""
    estimates: Vector
    std_errors: Vector
    residual_df: int
    arm_sizes: Array
    left_out: list[str]
    """Covariates that are constant, follow from earlier ones, or single out one patient."""

    def effect(self, arm: int) -> Row:
        """An arm against the reference. A small arm limits the degrees of freedom, by Satterthwaite's rule."""
        sizes, df = self.arm_sizes[[0, arm]].astype(float), float(self.residual_df)
        if sizes.min() < _SMALL_ARM:
            df = min(df, np.sum(1 / sizes) ** 2 / np.sum(1 / (sizes**2 * (sizes - 1))))
        return {"term": self.terms[arm]} | wald(self.estimates[arm], self.std_errors[arm], df)


def fit_ancova(
    outcome: Vector, arm: Array, arm_terms: Sequence[str], covariates: Mapping[str, Vector], interactions: bool = False
) -> Ancova:
    """With Q R the design, e the residuals and h the leverages, HC3 is R^-1 Q' diag(e / (1 - h))^2 Q R^-T."""
    arms = [(term, (arm == code).astype(float)) for code, term in enumerate(arm_terms, 1)]
    centred = [(name, _centred(values)) for name, values in covariates.items()]
    columns = [("Intercept", np.ones(len(outcome))), *arms, *centred]
    if interactions:
        columns += [(f"{term}:{name}", member * values) for name, values in centred for term, member in arms]
    kept, q, r = _orthogonalise([values for _, values in columns])

    deviations = _centred(outcome)
    residuals = deviations - q @ (q.T @ deviations)
    if np.linalg.norm(residuals) <= _COLLINEAR * np.linalg.norm(deviations):
        raise FitError(
            "The arms and covariates give the outcome exactly, so there is no error to estimate. "
            "Check that no covariate is a copy of the outcome, or was measured after randomisation."
        )
    weights = np.linalg.solve(r, q.T)
    estimates = weights @ deviations
    estimates[0] += outcome.mean()
    return Ancova(
        terms=[columns[index][0] for index in kept],
        estimates=estimates,
        std_errors=np.linalg.norm(weights * (residuals / (1 - np.sum(q**2, axis=1))), axis=1),
        residual_df=len(outcome) - len(kept),
        arm_sizes=np.bincount(arm),
        left_out=[name for index, (name, _) in enumerate(columns) if index not in kept],
    )


def _centred(values: Vector) -> Vector:
    varies = np.ptp(values) > _ROUNDING * np.abs(values).max()
    return values - values.mean() if varies else np.zeros(len(values))


def _orthogonalise(columns: Sequence[Vector]) -> tuple[list[int], Matrix, Matrix]:
    """Gram-Schmidt, passing over a column that adds nothing or that would fit one patient exactly.

    Such a patient would no longer count towards the treatment effect, and HC3 would divide 0 by 0 for them.
    """
    basis = np.empty((len(columns), len(columns[0])))
    leverages = np.zeros(len(columns[0]))
    kept: list[int] = []
    for index, column in enumerate(columns):
        earlier, rest = basis[: len(kept)], column
        for _ in range(2):  # The second pass removes the rounding error of the first.
            rest = rest - (earlier @ rest) @ earlier
        length = np.linalg.norm(rest)
        if length > _COLLINEAR * np.linalg.norm(column) and np.max(leverages + (rest / length) ** 2) < 1 - _COLLINEAR:
            basis[len(kept)] = rest / length
            leverages += basis[len(kept)] ** 2
            kept.append(index)
    q = basis[: len(kept)].T
    return kept, q, np.triu(q.T @ np.column_stack([columns[index] for index in kept]))
