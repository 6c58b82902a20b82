"""The event rate that some patients would have at a hospital with effect g, for every g, from a few sums.

logit(rate) is nearly straight in g, so a polynomial through a few points follows it. A fine grid would do harm:
its totals are a rational function whose outer poles are the risk scores of single patients. For the same reason each
site rounds its sums, and no covariate is summed along the curve.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cohortium.analyses.hospital_effects.quadrature import odds_of, risks, row_blocks
from cohortium.arrays import Matrix, Vector

FEWEST_PATIENTS = 100
"""Behind any curve that can be read."""
RELATIVE_ERROR = 2e-5
"""About what rounding leaves in a rate."""
ALL_PATIENTS = "The events expected among all patients at better and worse hospitals, rounded"

_KEPT_BITS = 14
_RADIUS_RANGE = (3.0, 15.0)


def radius_for(spread: float) -> float:
    """How far the grid must reach when the hospitals' effects have this standard deviation."""
    return float(min(max(4 * spread, _RADIUS_RANGE[0]), _RADIUS_RANGE[1]))


@lru_cache(maxsize=8)
def _grid(radius: float) -> Vector:
    """Chebyshev's points on [-1, 1], a little over one logit apart in the middle: nine at the least radius."""
    return np.cos(np.linspace(0, np.pi, 2 * math.ceil(4 * min(radius, _RADIUS_RANGE[1]) / 3) + 1))


def _basis(places: Vector, size: int) -> Matrix:
    return np.cos(np.arccos(places)[:, None] * np.arange(size))


def curve_sums(odds: Vector, radius: float) -> Matrix:
    """Expected events and non-events on the grid, for patients with these `odds` at its centre."""
    ratios = np.exp(radius * _grid(radius))
    sums = np.zeros((2, len(ratios)))
    for rows in row_blocks(len(odds)):
        risk, spared = risks(odds[rows], ratios)
        sums[0] += risk.sum(axis=1)
        sums[1] += spared.sum(axis=1)
    fractions, exponents = np.frexp(sums)
    return np.ldexp(np.rint(fractions * 2**_KEPT_BITS), exponents - _KEPT_BITS)


@dataclass(frozen=True)
class Curve:
    """`Curve(**vars(curve))` makes it again, so it can travel in a request or a result."""

    centre: float
    radius: float
    series: Matrix
    """The Chebyshev series of logit(rate) in (g - centre) / radius, and that of its derivative."""

    @classmethod
    def through(cls, sums: Matrix, centre: float, radius: float) -> "Curve":
        series = np.linalg.solve(_basis(_grid(radius), sums.shape[1]), np.log(sums[0] / sums[1]))
        return cls(float(centre), radius, np.array([series, np.append(np.polynomial.chebyshev.chebder(series), 0)]))

    def at(self, effects: Vector) -> tuple[Vector, Vector]:
        """The rate and its derivative. Past the grid, the logit goes on in a straight line."""
        place = (effects - self.centre) / self.radius
        inside = np.minimum(np.maximum(place, -1), 1)
        logit, slope = self.series @ _basis(inside, self.series.shape[1]).T
        odds = odds_of(logit + slope * (place - inside))
        rate = odds / (1 + odds)
        return rate, rate * (1 - rate) * slope / self.radius
