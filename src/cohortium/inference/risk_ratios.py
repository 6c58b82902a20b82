"""The arm-by-period interaction of a weighted Poisson model, for many outcomes at once, in closed form.

An arm's outcomes are an array of periods (before, after) by outcomes by patients.
"""

from dataclasses import dataclass

import numpy as np

from cohortium.arrays import Matrix, Tensor, Vector
from cohortium.inference.bias import repeats_earlier

MIN_EXPECTED = 2
_BLOCK = 4_096  # patients converted to floating point at a time


@dataclass(frozen=True)
class ArmSums:
    w: float
    w2: float
    wy: Matrix
    """Periods by outcomes."""
    w2y: Matrix
    w2yy: Tensor
    """Periods by outcomes by periods by outcomes. NaN where not known: that pair then counts as uncorrelated."""


@dataclass(frozen=True)
class RiskRatios:
    estimates: Vector
    """Log ratios of the treated arm's change to the control arm's; NaN where one of the four cells is empty."""
    covariance: Matrix
    events: Tensor
    """Weighted, as arms by periods by outcomes."""
    least_expected: Vector
    """The smallest expected cell of each outcome's table of events, in patients."""

    def obstacles(self, n_targets: int) -> list[str | None]:
        """Why each outcome has no usable estimate, if it has none. The targets come first, then the controls."""
        is_control = np.arange(len(self.estimates)) >= n_targets
        # A variance is of the order of one over the smallest cell; far below that it is rounding error.
        no_variance = np.diag(self.covariance) * self.events.min(axis=(0, 1)) < 1e-10
        tests = {
            "no events": self.events.sum(axis=(0, 1)) == 0,
            "no events in one group and period": np.isnan(self.estimates),
            "it changes in the same way for every patient, or not at all": no_variance,
            "too few events expected in one group and period": is_control & (self.least_expected < MIN_EXPECTED),
        }
        candidates = is_control & ~np.any(list(tests.values()), axis=0)
        repeats = np.zeros_like(candidates)
        repeats[candidates] = repeats_earlier(self.covariance[np.ix_(candidates, candidates)])
        tests["nearly the same events as an earlier control"] = repeats
        return [next((why for why, fails in tests.items() if fails[at]), None) for at in range(len(is_control))]

    def usable(self, obstacles: list[str | None]) -> Vector:
        return np.where([obstacle is None for obstacle in obstacles], self.estimates, np.nan)


def arm_sums(weights: Vector, outcomes: Tensor) -> ArmSums:
    shape = outcomes.shape[:2]
    flat = outcomes.reshape(shape[0] * shape[1], len(weights))
    wy, w2y, w2yy = np.zeros(len(flat)), np.zeros(len(flat)), np.zeros((len(flat), len(flat)))
    for start in range(0, len(weights), _BLOCK):
        block = slice(start, start + _BLOCK)
        weighted = flat[:, block] * weights[block]
        wy += weighted.sum(axis=1)
        w2y += weighted @ weights[block]
        w2yy += weighted @ weighted.T
    return ArmSums(weights.sum(), (weights**2).sum(), wy.reshape(shape), w2y.reshape(shape), w2yy.reshape(shape * 2))


def risk_ratios(control: ArmSums, treated: ArmSums, continuity: bool = True) -> RiskRatios:
    """theta = log(s_11 s_00 / (s_10 s_01)), where s_at = sum w y + c_a / 2 and c_a = sum w^2 / sum w.

    The covariance is the sandwich, clustered by patient.
    """
    arms = (control, treated)
    events = np.array([arm.wy for arm in arms])
    patient = np.array([arm.w2 / arm.w for arm in arms])[:, None, None]
    cells = events + patient / 2 if continuity else np.where(events > 0, events, 1)
    change = np.log(cells[:, 1] / cells[:, 0])
    covariance = _arm_covariance(control, cells[0]) + _arm_covariance(treated, cells[1])
    total = events.sum(axis=(0, 1))
    expected = events.sum(axis=1, keepdims=True) * events.sum(axis=0) / np.where(total > 0, total, 1) / patient
    estimates = np.where((events > 0).all(axis=(0, 1)), change[1] - change[0], np.nan)
    return RiskRatios(estimates, covariance, events, expected.min(axis=(0, 1)))


def _arm_covariance(arm: ArmSums, cells: Matrix) -> Matrix:
    """The sum over patients of f f', where f = w [(y_post - mean_post) / s_1 - (y_pre - mean_pre) / s_0]."""
    mean = arm.wy / arm.w
    outer = np.multiply.outer
    centred = arm.w2yy - outer(mean, arm.w2y) - outer(arm.w2y, mean) + arm.w2 * outer(mean, mean)
    slope = np.array([[-1], [1]]) / cells
    return np.einsum("tj,tjuk,uk->jk", slope, np.nan_to_num(centred), slope)
