"""From one reading of the likelihood to a step, and to a cautious estimate of how far that leaves the pooled fit.

Each error is the step, in standard errors, times a power of the shift: how far the step moves the linear predictor of
the patients who matter. The constants are set by benchmarks/distance.py.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cohortium.analyses.regression.baselines import Reading, Where
from cohortium.analyses.regression.identify import about_means
from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.arrays import Array, Matrix, Vector
from cohortium.inference.completion import centring, transformed
from cohortium.inference.extrapolation import Expansion, Move
from cohortium.inference.newton import Quadratic, generalised_inverse
from cohortium.likelihoods.firth import firth_adjustment, firth_coupling, firth_penalty

_FOURTH_ORDER = 0.25
_WITHOUT_SLOPE = 0.6
_LIMIT_ORDER = 0.04
_LONGEST_SHIFT = 5.0


@dataclass(frozen=True)
class Verdict:
    covariance: Matrix
    shift: float
    distance: float
    """Of the worst coefficient, in standard errors."""
    error_of_errors: float
    """Relative."""

    @property
    def trusted_share(self) -> float:
        """Of the step. Without third derivatives nothing else holds back a wild one."""
        return _LONGEST_SHIFT / max(self.shift, _LONGEST_SHIFT)


class Judge:
    """Everything here is over the `kept` coefficients alone."""

    def __init__(self, layout: Layout, known: Knowledge, reading: Reading, point: Where, kept: Array) -> None:
        self.layout, self.reading = layout, reading.restricted(kept)
        self._reach = known.reach[kept[layout.first_slope :]]
        self._is_indicator = known.census.is_indicator[kept[layout.first_slope :]]
        self._coefficients = point["coefficients"][kept]
        self._sds = known.sds[kept[layout.first_slope :]]
        self.covariance, rank = generalised_inverse(self.reading.here.information)
        self.is_singular = rank < kept.sum()
        self._adjustment = self._adjustment_error = 0.0
        if not self.is_singular:
            asked = point.get("covariance")
            penalty = self._firth(None if asked is None else asked[np.ix_(kept, kept)]) if layout.model.firth else None
            self.expansion = Expansion(self.reading.here, self.reading.slope, penalty)

    def _firth(self, asked: Matrix | None) -> Quadratic:
        """Sites give the adjustment exactly for the covariance that they were sent. The slope does the rest."""
        information, slope, covariance = self.reading.here.information, self.reading.slope, self.covariance
        score = np.zeros(len(information)) if slope is None else firth_adjustment(covariance, slope)
        stiffness = np.zeros_like(information)
        if asked is None or self.reading.firth_terms is None:
            self._adjustment_error = math.inf if slope is None else self.reading.roughness * self._size(score) / 2
        else:
            exact, bend = self.reading.firth_terms
            correction = exact if slope is None else exact - firth_adjustment(asked, slope)
            ratios = np.linalg.eigvals(asked @ information).real
            mismatch = float(np.abs(np.log(np.maximum(ratios, 1e-9))).max())
            self._adjustment_error = self._size(correction) * mismatch
            if slope is None or mismatch < 1:
                score = score + correction / max(ratios.mean(), 1.0)
            else:
                self._adjustment_error = self.reading.roughness * self._size(score) / 2
            if slope is not None and mismatch < 1:
                stiffness = (firth_coupling(asked, slope, covariance) - bend) / ratios.mean()
                stiffness *= bend != 0  # sites withhold the rows of outliers
        self._adjustment, self._is_bent = self._size(score), stiffness.any()
        return Quadratic(firth_penalty(information), score, stiffness)

    def _size(self, score: Vector) -> float:
        return float(np.abs(self.covariance @ score / np.sqrt(np.diag(self.covariance))).max())

    def shifts(self, move: Move) -> tuple[float, float, float]:
        """The whole shift, the part that even an exact slope does not foresee, and the part that has no slope."""
        first, information, slope = self.layout.first_slope, self.reading.here.information, self.reading.slope
        centred, slopes = about_means(information) if first else information, move.step[first:]
        overall = abs(information[0] @ move.step / information[0, 0]) if first else 0.0
        if not len(slopes):
            return overall, overall, overall * (slope is None)
        variances = np.diag(centred)
        # The information about a column, over its variance, counts the events that it rests on.
        mass = information[0, 0] if first else np.median(variances / self._sds**2)
        spread = math.sqrt(max(slopes @ centred @ slopes, 0) / mass)
        by_column = np.abs(slopes if slope is None else centred @ slopes / variances)
        tails = np.sqrt(np.maximum(0 if self.reading.tails is None else self.reading.tails, 0))
        reaches = by_column * np.maximum(self._reach, tails)
        shift = max(math.hypot(overall, spread), reaches.max(), move.growth)
        if slope is None:
            return shift, shift, shift
        # The rarer an indicator and its events, the nearer its skew is to 1, and the extrapolation to exact.
        bends = np.where(self._is_indicator, np.sqrt(np.abs(1 - self._skews**2) / 2), tails)
        return shift, math.hypot(overall / 2, spread, (by_column * bends).max()), (reaches * self.reading.unbent).max()

    @cached_property
    def _skews(self) -> Vector:
        first, information, slope = self.layout.first_slope, self.reading.here.information, self.reading.slope
        assert slope is not None
        move = centring(information) if first else np.eye(len(information))
        return (np.einsum("jjj->j", transformed(slope, move)) / np.diag(move @ information @ move.T))[first:]

    def verdict(self, move: Move) -> Verdict:
        reading = self.reading
        covariance = bread = generalised_inverse(move.information)[0]
        if self.layout.model.kind == "linear":
            return Verdict(covariance, 0.0, 0.0, 0.0)
        shift, unforeseen, unbent = self.shifts(move)
        drift = shift * reading.roughness + _WITHOUT_SLOPE * unbent + _FOURTH_ORDER * unforeseen**2
        error = drift + reading.misfit
        if reading.middle:
            covariance, middle_error = reading.middle.covariance(move.information, move.step, shift)
            error += middle_error
        # With weights, the information's own units are not standard errors.
        errors = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
        units = float((np.sqrt(np.diag(bread)) / errors).max())
        typical = units * math.sqrt(move.step @ move.information @ move.step / len(move.step))
        length = max(typical, float(np.abs(move.step / errors).max()))
        distance = length * (drift + reading.misfit) + 2 * reading.noise + self._adjustment_error
        distance += reading.bias * float(np.abs(self._coefficients / errors).max())
        if self.layout.model.firth:
            distance += self._adjustment * unforeseen * (min(unforeseen, 1) if self._is_bent else 1) / 4
        return Verdict(covariance, shift, distance if move.arrived else math.inf, error)

    def error_of_limit(self, move: Move) -> float:
        """For a 95% limit found by extrapolation alone, in standard errors."""
        if not move.arrived:
            return math.inf
        shift, _, unbent = self.shifts(move)
        return (unbent + shift * self.reading.roughness) / 3 + _LIMIT_ORDER * shift**2
