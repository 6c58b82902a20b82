"""The coordinator's step towards the maximum of the mixed model's likelihood.

The likelihood is concave in the coefficients, so they take Newton's step. In the standard deviation it is not: it is
flat at 0 and convex far out. But with s^2 a hospital's sampling variance and x = log(sd^2 + s^2), hospitals of one
size have the profile likelihood -A x - B exp(-x). Fitting A and B to the slope and curvature in x gives a step that
is Newton's near the maximum, nearly exact far from it, and able to stop at sd = 0.
"""

import math
from dataclasses import dataclass

import numpy as np

from cohortium.analyses.hospital_effects.matrices import inverse_of
from cohortium.analyses.hospital_effects.point import Point
from cohortium.analyses.protocol import Total
from cohortium.arrays import Array, Matrix, Vector

_LARGEST_LOGIT_CHANGE = 2.0
_X_RANGE = (-3.0, 2.0)
_STRIDE = 0.5
_ROUNDING = 1e-6
# Sites work at no less than this many s: at sd = 0 the score in sd is 0 whatever the data.
_SMALLEST_SD = 0.002


@dataclass(frozen=True)
class Profile:
    """The profile log likelihood, -a t + b (1 - exp(-t)), at a change t in x."""

    a: float
    b: float
    variance: float
    """sd^2 at t = 0."""
    spread: float
    """sd^2 + s^2 at t = 0."""

    @property
    def lowest(self) -> float:
        """The change that takes sd to 0."""
        return math.log(1 - self.variance / self.spread)

    @property
    def best(self) -> float:
        return max(math.log(self.b / self.a), self.lowest) if self.b > 0 else self.lowest

    def sd(self, change: float) -> float:
        return math.sqrt(max(self.variance + self.spread * math.expm1(change), 0.0)) if change > self.lowest else 0.0

    def limits(self, deviates: float) -> tuple[float, float]:
        """The standard deviations at which the likelihood has fallen by deviates^2 / 2."""
        level = self._height(self.best) - deviates**2 / 2
        ends = []
        for outside in (self.lowest, self.best + 50):
            inside = self.best
            for _ in range(50):
                middle = (inside + outside) / 2
                inside, outside = (middle, outside) if self._height(middle) > level else (inside, middle)
            ends.append(self.sd(outside))
        return ends[0], ends[1]

    def _height(self, change: float) -> float:
        return -self.a * change - self.b * math.expm1(-change)


@dataclass(frozen=True)
class Step:
    change: Vector
    """In the coefficients, and then in x."""
    covariance: Matrix
    """Of the same."""
    sd_per_x: float
    profile: Profile
    drift: float
    """About how much the step changes the information, as a fraction."""
    length: float
    """In standard errors."""

    @property
    def sd(self) -> float:
        return self.profile.sd(self.change[-1])

    @property
    def working_sd(self) -> float:
        return max(self.sd, _SMALLEST_SD * math.sqrt(self.profile.spread - self.profile.variance))

    @property
    def distance(self) -> float:
        """A cautious figure for what is left after the step, in standard errors."""
        return self.drift * self.length


def step_from(point: Point, total: Total, known: Array) -> Step:
    """Only the `known` terms move."""
    sd, score, information = point.sd, total["score"], total["information"]
    squared_precision = float(total["squared_precision"])
    fixed = information[:-1, :-1]
    spread = max(fixed[0, 0] / squared_precision, sd**2 * (1 + 1e-9))
    sd_per_x = spread / (2 * sd)
    slope = sd_per_x * score[-1]
    curvature = sd_per_x**2 * information[-1, -1] - slope * (1 - sd_per_x / sd)
    cross = sd_per_x * information[-1, :-1]

    inverse = inverse_of(fixed, known)
    newton = inverse @ score[:-1]
    damping = max(1.0, _logit_change(newton, total, known) / _LARGEST_LOGIT_CHANGE)
    newton /= damping
    # The information from differences between hospitals goes as exp(-x), which is a third derivative for free.
    between = fixed @ inverse_of(fixed, known & (point.is_hospitals > 0)) @ fixed @ newton
    fall = newton @ (cross - between / 2)
    cross = cross - between
    response = inverse @ cross
    slope, curvature = slope - fall, curvature - fall - cross @ response
    if curvature > max(slope, 0):
        profile = Profile(curvature - slope, curvature, sd**2, spread)
        x_change = profile.best
    else:
        # No peak is in sight, so stride uphill. The expected curvature serves if that ends at sd = 0.
        curvature = max(fixed[0, 0] ** 2 / squared_precision / 2 + slope, 0)
        profile = Profile(curvature - slope, curvature, sd**2, spread)
        x_change = max(profile.best, _STRIDE) if slope > 0 else profile.lowest

    x_change = min(max(x_change, _X_RANGE[0]), _X_RANGE[1])
    change = np.append(newton - response * x_change, x_change)
    drift = max(_logit_change(change[:-1], total, known), abs(x_change))
    if damping > 1 or score[:-1] @ change[:-1] + sd_per_x * score[-1] * x_change < -_ROUNDING:
        # The coefficients are too far off to tell which way the standard deviation should go.
        change = np.append(newton, 0)
    direction = np.append(-response * (x_change > profile.lowest), 1)
    covariance = np.outer(direction, direction) / profile.a
    covariance[:-1, :-1] += inverse
    length = math.sqrt(newton @ fixed @ newton + profile.a * x_change**2)
    return Step(change, covariance, sd_per_x, profile, float(drift), length)


def _logit_change(change: Vector, total: Total, known: Array) -> float:
    """How far a change in the coefficients moves the logits: overall, or those that inform some one term.

    Terms that nearly repeat each other can take large steps that cancel, so the coefficients themselves do not tell.
    """
    information, (squares, cubes) = total["information"][:-1, :-1], total["moments"]
    pull = information @ change
    along_terms = pull[known] / information.diagonal()[known] * cubes[known] / squares[known]
    return max(float(np.abs(along_terms).max()), math.sqrt(abs(change @ pull) / squares[0]))
