"""What sites send about a likelihood at one point, and what the coordinator reads from the total.

There is one class for each way of treating the baseline. A `point` is the part of a request that says where to look.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from cohortium.analyses.marks import Census, without_pairs
from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.regression.blur import rounded_in_size, scatter
from cohortium.analyses.regression.diagnostics import diagnostic_sums
from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.site import Site
from cohortium.arrays import Array, Matrix, Tensor, Vector
from cohortium.inference.extrapolation import Move
from cohortium.inference.newton import Quadratic, generalised_inverse
from cohortium.likelihoods.families import FAMILIES
from cohortium.likelihoods.firth import firth_row_weights
from cohortium.likelihoods.glm import Glm
from cohortium.likelihoods.moments import packed, sandwich_middle, unpacked

Where: TypeAlias = dict[str, Any]

DERIVATIVES = "The model's fit, score vector and information matrix at the proposed coefficients, summed over patients"
MIDDLE = "The squares and products of the patients' scores, summed, for robust standard errors"
_SLOPE = "The third derivatives of the model's fit, summed over patients, less those of rare pairs of indicators"

# Relative steps. Only a few patients are in small cells, so theirs can be coarse; the slope needs few digits anyway.
_SMALL_CELL_STEP = 0.08
_SLOPE_STEP = 0.02


@dataclass(frozen=True)
class Reading:
    """The network's likelihood at one point."""

    here: Quadratic
    slope: Tensor | None
    roughness: float
    """The slope's likely error, as a share of its size: 0 if it is exact."""
    middle: Matrix | None = None
    middle_sensitivity: float = 0.0
    """How the middle changes with the linear predictor, relative to the information."""
    misfit: float = 0.0
    """The relative error of the information and the middle themselves."""
    noise: float = 0.0
    """The standard deviation that blurring gives the estimates, in standard errors."""
    firth_terms: tuple[Vector, Matrix] | None = None

    def restricted(self, kept: Array) -> "Reading":
        def part(values: Any) -> Any:
            return values if values is None or kept.all() else values[np.ix_(*[kept] * values.ndim)]

        return replace(
            self,
            here=Quadratic(self.here.value, part(self.here.score), part(self.here.information)),
            slope=part(self.slope),
            middle=part(self.middle),
            firth_terms=self.firth_terms and (part(self.firth_terms[0]), part(self.firth_terms[1])),
        )


def among_all(values: Array, kept: Array) -> Array:
    """With zeros for the coefficients that were left out."""
    whole = np.zeros((len(kept),) * values.ndim)
    whole[np.ix_(*[kept] * values.ndim)] = values
    return whole


class Baseline(ABC):
    def __init__(self, layout: Layout, cause: int, known: Knowledge) -> None:
        self.layout, self.cause, self.known = layout, cause, known
        self.model, self.size = layout.model, len(layout.names)

    @abstractmethod
    def sums(self, site: Site, point: Where, with_diagnostics: bool) -> Sums: ...

    def first_point(self, coefficients: Vector, covariance: Matrix | None) -> Where:
        return {"coefficients": coefficients}

    def next_point(self, point: Where, total: Total, step: Vector, covariance: Matrix) -> Where:
        """The point after a step, about the next round's centre."""
        return {"coefficients": point["coefficients"] + step}

    def after(self, point: Where, total: Total, kept: Array, move: Move, share: float = 1.0) -> Where:
        covariance = among_all(generalised_inverse(move.information)[0], kept)
        return self.next_point(point, total, share * among_all(move.step, kept), covariance)

    def read(self, total: Total, point: Where) -> Reading:
        here = Quadratic(float(total["value"]), total["score"], unpacked(total["information"], self.size))
        reading = Reading(here, *self._read_slope(total))
        if "middle" not in total:
            return reading
        sensitivity = float(total["curvatures"][1] / total["curvatures"][0]) if total["curvatures"][0] else 0.0
        return replace(reading, middle=unpacked(total["middle"], self.size), middle_sensitivity=sensitivity)

    def _read_slope(self, total: Total) -> tuple[Tensor | None, float]:
        if "slope" not in total:
            return None, 0.0
        # What is left out is near zero only about the columns' means.
        is_off_centre = (np.abs(self.known.means - self.known.centre) > 2 * self.known.sds).any()
        if total["withheld"] and is_off_centre and self.model.has_intercept:
            return None, 0.0
        sampling = 4 / np.sqrt(total["sampled"]) if total["sampled"] else 0.0
        return unpacked(total["slope"], self.size, 3), sampling + (0.15 if total["withheld"] else 0.0)

    def _census(self, site: Site) -> Census:
        """The patients that a sum rests on, for whoever reads it."""
        return self.known.census if self.layout.setting.masked else site.members.census

    def _slope_sums(self, site: Site, slope: Tensor, n_used: int) -> Sums:
        withheld = self._census(site).withheld_pairs(self.layout.min_cell)
        sampled = n_used * (n_used < site.design.n_rows)
        return Sums().add(
            _SLOPE, slope=packed(without_pairs(slope, withheld)), withheld=withheld.any(), sampled=sampled
        )

    def _middle_sums(self, site: Site, contributions: Matrix, curvature: Vector) -> Sums:
        weights = site.rows(self.cause).weights
        expected = curvature if weights is None else curvature / weights
        middle = packed(sandwich_middle(contributions, site.patients))
        # Two digits are enough to judge how far the middle can be carried.
        curvatures = rounded_in_size(np.array([curvature.sum(), curvature @ expected]), _SLOPE_STEP)
        return Sums().add(MIDDLE, middle=middle, curvatures=curvatures)


class OwnBaselines(Baseline):
    """Each site's baseline hazard or intercept is its own, and never leaves it."""

    def sums(self, site: Site, point: Where, with_diagnostics: bool) -> Sums:
        here = rough = site.likelihood(self.cause)(point["coefficients"])
        sums = Sums().add(DERIVATIVES, value=here.value, score=here.score, information=packed(here.information))
        if self.model.kind == "linear":
            sums.add("Whether the site has any patients", intercepts=site.design.n_rows > 0)
        elif (sample := site.sample(self.cause, self._census(site))) is not site.rows(self.cause):
            rough = site.likelihood_of(sample)(point["coefficients"])
        if self.layout.has_slope:
            sums.include(self._slope_sums(site, rough.slope, len(sample)))
        middle = None
        if self.model.uses_sandwich and point.get("with_middle", True):
            sums.include(self._middle_sums(site, here.contributions, here.curvature))
            middle = unpacked(sums.summed["middle"], self.size)
        return sums.include(diagnostic_sums(self.layout, here, rough, middle)) if with_diagnostics else sums


class SharedIntercept(Baseline):
    def first_point(self, coefficients: Vector, covariance: Matrix | None) -> Where:
        return {"coefficients": coefficients, "covariance": covariance if self.model.firth else None}

    def next_point(self, point: Where, total: Total, step: Vector, covariance: Matrix) -> Where:
        move = np.eye(self.size)
        move[0, 1:] = self.known.means - self.known.centre
        return self.first_point(move @ (point["coefficients"] + step), move @ covariance @ move.T)

    def sums(self, site: Site, point: Where, with_diagnostics: bool) -> Sums:
        family, centre = FAMILIES[self.model.kind], self.known.centre - site.design.origin
        here = Glm(site.rows(self.cause), family, centre, point["coefficients"])
        census = self._census(site)
        exposed = site.members.in_pairs(census.small_pairs(self.layout.min_cell))

        def blurred(weights: Vector) -> Vector:
            """An entry of a p x p sum may hold the patients of one small cell alone."""
            if len(exposed):
                weights = weights.copy()
                weights[exposed] = rounded_in_size(weights[exposed], _SMALL_CELL_STEP)
            return weights

        information = here.second_moment(here.curvature if self.model.kind == "linear" else blurred(here.curvature))
        sums = Sums().add(DERIVATIVES, value=here.value, score=here.score, information=packed(information))
        if self.layout.has_slope:
            sample = site.sample(self.cause, census)
            rough = here if sample is here.rows else Glm(sample, family, centre, point["coefficients"])
            skew = sample.weighted(rough.fitted.skew)
            skew = rounded_in_size(skew, _SLOPE_STEP, scatter(sample)) if self.layout.min_cell else skew
            sums.include(self._slope_sums(site, rough.third_moment(skew), len(sample)))
        if point["covariance"] is not None:
            gradient, bend = firth_row_weights(here, point["covariance"])
            words = "Firth's adjustment to the score, and to the information, summed over patients"
            sums.add(
                words, firth_score=here.first_moment(gradient), firth_bend=packed(here.second_moment(blurred(bend)))
            )
        middle = None
        if self.model.uses_sandwich and point.get("with_middle", True):
            sums.include(self._middle_sums(site, here.regressors() * blurred(here.residuals), here.curvature))
            middle = unpacked(sums.summed["middle"], self.size)
        if with_diagnostics:
            sums.include(diagnostic_sums(self.layout, Quadratic(here.value, here.score, information), None, middle))
        return sums

    def read(self, total: Total, point: Where) -> Reading:
        reading = super().read(total, point)
        if point["covariance"] is None:
            return reading
        return replace(reading, firth_terms=(total["firth_score"], unpacked(total["firth_bend"], self.size)))
