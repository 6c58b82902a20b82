"""Three ways to learn a systematic bias from negative controls, and to take it out of other estimates.

Each takes every outcome's bias to be a draw from N(b, sigma^2).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cohortium.arrays import Array, Matrix, Vector
from cohortium.inference.intervals import wald

_WIDEST_SPREAD = 3.0
_GRID_POINTS = 600
_NORMAL_QUARTILE = 0.6745
_SAME_CONTROL = 0.95


def repeats_earlier(covariance: Matrix) -> Array:
    """Which controls are so correlated with an earlier one that they share its bias.

    Taken for separate draws, their agreement would pass for proof that sigma is 0.
    """
    errors = np.sqrt(covariance.diagonal())
    return np.tril(covariance > _SAME_CONTROL * np.outer(errors, errors), -1).any(axis=1)


@dataclass(frozen=True)
class Evidence:
    targets: Vector
    target_variances: Vector
    controls: Vector
    control_covariance: Matrix
    between: Matrix
    """Covariances, as targets by controls."""

    @classmethod
    def select(cls, estimates: Vector, covariance: Matrix, targets: Any, controls: Any) -> "Evidence":
        """`targets` and `controls` are positions in `estimates`."""
        targets, controls = np.asarray(targets, dtype=np.intp), np.asarray(controls, dtype=np.intp)
        return cls(
            estimates[targets],
            covariance[targets, targets],
            estimates[controls],
            covariance[np.ix_(controls, controls)],
            covariance[np.ix_(targets, controls)],
        )


class Uncertain(Protocol):
    def p_value(self) -> float: ...

    def row(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Fit:
    effects: list[Uncertain]
    bias: Uncertain
    spread: float


@dataclass(frozen=True)
class Wald:
    mean: float
    variance: float
    df: int | None = None

    def p_value(self) -> float:
        return self.row()["p_value"]

    def row(self) -> dict[str, Any]:
        return wald(self.mean, np.sqrt(self.variance), self.df)


@dataclass(frozen=True)
class Mixture:
    """Of normal distributions."""

    weights: Vector
    means: Vector
    deviations: Vector

    def below(self, value: float, side: int = 1) -> float:
        from scipy.special import ndtr

        return float(self.weights @ ndtr(side * (value - self.means) / self.deviations))

    def p_value(self) -> float:
        return min(1.0, 2 * min(self.below(0), self.below(0, side=-1)))

    def row(self) -> dict[str, Any]:
        from scipy.optimize import brentq

        mean = float(self.weights @ self.means)
        error = float(np.sqrt(self.weights @ (self.deviations**2 + (self.means - mean) ** 2)))
        # By Chebyshev's inequality, both limits lie within seven standard errors.
        low, high = (
            mean + error * brentq(lambda z, share=share: self.below(mean + error * z) - share, -7, 7)
            for share in (0.025, 0.975)
        )
        return {"estimate": mean, "std_error": error, "conf_low": low, "conf_high": high, "p_value": self.p_value()}


def averaged_over_spread(evidence: Evidence) -> Fit:
    """Generalised least squares at each sigma, averaged under flat priors on b and sigma.

    With P = (S_NN + sigma^2 I)^-1: V = 1 / 1'P1, b = V 1'P theta_N, r = theta_N - b,
    effect = theta_0 - b - S_0N P r, and variance = S_00 + sigma^2 - S_0N P S_N0 + V (1 - S_0N P 1)^2.
    """
    # Large studies put sigma near zero, so the grid is finer there, and `steps` are its quadrature weights.
    steps = (np.arange(_GRID_POINTS) + 0.5) / _GRID_POINTS
    spreads = max(_WIDEST_SPREAD, 2 * float(evidence.controls.std())) * steps**2
    # In the eigenvectors of S_NN, P is diagonal at every sigma.
    values, vectors = np.linalg.eigh(evidence.control_covariance)
    precision = 1 / (np.maximum(values, 0) + spreads[:, None] ** 2)
    ones, controls, between = vectors.sum(axis=0), evidence.controls @ vectors, evidence.between @ vectors
    variance = 1 / (precision @ ones**2)
    bias = variance * (precision @ (ones * controls))
    residuals = controls - bias[:, None] * ones
    log_weights = (np.log(precision).sum(axis=1) + np.log(variance) - (precision * residuals**2).sum(axis=1)) / 2
    weights = steps * np.exp(log_weights - log_weights.max())
    weights /= weights.sum()

    means = evidence.targets[:, None] - bias - between @ (precision * residuals).T
    unexplained = np.maximum(evidence.target_variances[:, None] - between**2 @ precision.T, 0)
    variances = unexplained + spreads**2 + variance * (1 - between @ (precision * ones).T) ** 2
    return Fit(
        [Mixture(weights, *target) for target in zip(means, np.sqrt(variances), strict=True)],
        Mixture(weights, bias, np.sqrt(variance)),
        float(weights @ spreads),
    )


def by_median(evidence: Evidence) -> Fit:
    """Withstands a minority of invalid controls. Sigma makes the median standardised deviation that of a normal."""
    variances, count = np.diag(evidence.control_covariance), len(evidence.controls)
    bias = float(np.median(evidence.controls))
    deviations = np.abs(evidence.controls - bias)

    def excess(spread: float) -> float:
        return float(np.median(deviations / np.sqrt(variances + spread**2))) - _NORMAL_QUARTILE

    spread = 0.0
    if excess(0) > 0:
        from scipy.optimize import brentq

        spread = brentq(excess, 0, 2 * deviations.max())
    variance = np.pi / 2 * count / np.sum((variances + spread**2) ** -0.5) ** 2
    effects = zip(evidence.targets - bias, evidence.target_variances + spread**2 + variance, strict=True)
    return Fit([Wald(*effect, count - 1) for effect in effects], Wald(bias, variance, count - 1), spread)


def as_published(evidence: Evidence) -> Fit:
    """Maximum likelihood for b and sigma, with independent controls. The interval leaves sigma^2 out."""
    from scipy.optimize import minimize_scalar

    controls, variances = evidence.controls, np.diag(evidence.control_covariance)

    def deviance(spread: Any) -> Any:
        precision = 1 / (variances + np.asarray(spread)[..., None] ** 2)
        mean = precision @ controls / precision.sum(axis=-1)
        return np.sum(precision * (controls - mean[..., None]) ** 2 - np.log(precision), axis=-1)

    # The profile can have two modes, so a grid picks the better one.
    grid = np.ptp(controls) * np.linspace(0, 1, 100) ** 2
    best = int(deviance(grid).argmin())
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    spread = float(minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-9}).x)
    precision = 1 / (variances + spread**2)
    variance = 1 / precision.sum()
    bias = variance * (precision @ controls)
    effects = zip(evidence.targets - bias, evidence.target_variances + variance, strict=True)
    return Fit([Wald(*effect) for effect in effects], Wald(bias, variance), spread)


METHODS: dict[str, Callable[[Evidence], Fit]] = {
    "auto": averaged_over_spread,
    "median": by_median,
    "published": as_published,
}
