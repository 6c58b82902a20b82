"""What sites send about a likelihood at one point, and what the coordinator reads from the total.

There is one class for each way of treating the baseline. A `point` is the part of a request that says where to look.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from cohortium.analyses.marks import Census
from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.regression.answer import uncentring
from cohortium.analyses.regression.blur import rounded, rounded_in_size
from cohortium.analyses.regression.counts import outlying_columns
from cohortium.analyses.regression.diagnostics import diagnostic_sums
from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.middle import (
    Middle,
    exposed_entries,
    from_influences,
    middle_slope_sums,
    middle_sums,
    middle_trend_sums,
    read_middle,
    score_changes,
)
from cohortium.analyses.regression.site import Site
from cohortium.arrays import Array, Matrix, Tensor, Vector, reciprocal
from cohortium.inference.completion import completed, entries_with, error_of_completion
from cohortium.inference.extrapolation import Move
from cohortium.inference.newton import Derivatives, Quadratic, generalised_inverse
from cohortium.likelihoods.base import Point, Rows
from cohortium.likelihoods.families import FAMILIES
from cohortium.likelihoods.firth import firth_row_weights
from cohortium.likelihoods.glm import Glm
from cohortium.likelihoods.moments import by_cluster, packed, unpacked

Where: TypeAlias = dict[str, Any]

DERIVATIVES = "The model's fit, score vector and information matrix at the proposed coefficients, summed over patients"
_SLOPE = "The third derivatives of the model's fit, summed over patients, less those of outliers and rare pairs"

# Relative steps. Only a few patients are in small cells, so theirs can be coarse; the slope needs few digits anyway.
_SMALL_CELL_STEP = 0.08
_SLOPE_STEP = 0.02
# In standard errors.
_FIRTH_STEP = 0.02


@dataclass(frozen=True)
class Reading:
    """The network's likelihood at one point."""

    here: Quadratic
    slope: Tensor | None
    roughness: float
    """The slope's likely error, as a share of its size: 0 if it is exact."""
    tails: Vector | None = None
    """For each slope, the fourth cumulant of its column over the variance: about zero unless it has outliers."""
    unbent: Array | None = None
    """For each slope, whether its own third derivative was withheld."""
    middle: Middle | None = None
    misfit: float = 0.0
    """The relative error of the information and the middle themselves."""
    bias: float = 0.0
    """The relative error that the likelihood's own settings give the coefficients, until the next round mends them."""
    approximation: float = 0.0
    """How far the maximum of this likelihood may lie from the pooled fit, in standard errors."""
    noise: float = 0.0
    """The standard deviation that blurring gives the estimates, in standard errors."""
    firth_terms: tuple[Vector, Matrix] | None = None

    def restricted(self, kept: Array) -> "Reading":
        def part(values: Any) -> Any:
            if values is None or kept.all():
                return values
            return values[np.ix_(*[kept[len(kept) - len(values) :]] * values.ndim)]

        return replace(
            self,
            here=Quadratic(self.here.value, part(self.here.score), part(self.here.information)),
            slope=part(self.slope),
            tails=part(self.tails),
            unbent=part(self.unbent),
            middle=self.middle and self.middle.restricted(kept),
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
        """`covariance` is a rough one, for Firth's adjustment."""
        return {"coefficients": coefficients, "covariance": covariance if self.model.firth else None}

    def next_point(self, point: Where, total: Total, step: Vector, covariance: Matrix) -> Where:
        """The point after a step, about the next round's centre."""
        move = np.eye(self.size)
        if self.model.has_intercept:
            move[0, 1:] = self.known.means - self.known.centre
        is_needed = self.model.firth or self._exposed is not None
        return {
            "coefficients": move @ (point["coefficients"] + step),
            "covariance": move @ covariance @ move.T if is_needed else None,
            "last_step": move @ step if self.model.uses_sandwich else None,
        }

    def after(self, point: Where, total: Total, kept: Array, move: Move, share: float = 1.0) -> Where:
        covariance = among_all(generalised_inverse(move.information)[0], kept)
        return self.next_point(point, total, share * among_all(move.step, kept), covariance)

    def read(self, total: Total, point: Where) -> Reading:
        here = Quadratic(float(total["value"]), total["score"], unpacked(total["information"], self.size))
        return self._reading(total, point, here, unpacked(total["slope"], self.size, 3) if "slope" in total else None)

    def _reading(self, total: Total, point: Where, here: Quadratic, slope: Tensor | None) -> Reading:
        roughness, withheld, tails, middle = 0.0, None, None, None
        if slope is not None:
            withheld = unpacked(total["withheld"], len(self.layout.columns)) > 0
            slope = completed(slope, here.information, withheld)
            roughness = (4 / math.sqrt(total["sampled"]) if total["sampled"] else 0.0) + error_of_completion(
                here.information, withheld
            )
        if "powers" in total:
            weights, squares, fourths = total["powers"]
            tails = fourths * reciprocal(squares) - 3 * squares * reciprocal(weights)
        if "middle" in total:
            middle = read_middle(total, here.information, withheld, point.get("last_step"))
            middle = replace(middle, is_clustered=bool(self.model.id))
            if self._exposed is not None:
                middle = from_influences(middle, self._influence(point), self._exposed, here.information)
        return Reading(here, slope, float(roughness), tails, None if withheld is None else np.diag(withheld), middle)

    def _census(self, site: Site) -> Census:
        """The patients that a sum rests on, for whoever reads it."""
        return self.known.census if self.layout.setting.masked else site.members.census

    def _bearing(self, site: Site) -> Census:
        """The same for a sum of the sites' own likelihoods."""
        counts = self.known.causes.get(self.cause)
        if self.layout.setting.masked:
            return counts.bearing if counts and counts.bearing else self.known.census
        return site.bearing(self.cause) if self.layout.min_cell else site.members.census

    @cached_property
    def _exposed(self) -> Array | None:
        """The entries of the sandwich's middle that could hold one patient's covariates."""
        counts = self.known.causes.get(self.cause)
        if self.model.uses_sandwich and counts and counts.has_few.any():
            return exposed_entries(self.layout, counts.has_few)
        return None

    def _influence(self, point: Where) -> Matrix:
        return uncentring(self.layout, self.known) @ point["covariance"]

    def _slope_sums(self, site: Site, rows: Rows, curvature: Vector, slope: Callable[[], Tensor]) -> Sums:
        """What the coordinator needs to extrapolate, and to judge how far it can. `rows` may be a sample."""
        is_number = ~self.known.census.is_indicator
        x = rows.x.T[is_number]
        squares = np.square(x - (x @ curvature / (curvature.sum() or 1))[:, None])
        powers = np.zeros((3, len(is_number)))
        powers[0], powers[1, is_number], powers[2, is_number] = (
            curvature.sum(),
            squares @ curvature,
            squares**2 @ curvature,
        )
        words = "Each covariate's second and fourth powers, summed over patients, to two digits"
        sums = Sums().add(words, powers=rounded_in_size(powers, _SMALL_CELL_STEP))
        if self.layout.has_slope:
            withheld = self._withheld(site)
            sampled = len(rows) * (len(rows) < site.design.n_rows)
            kept = packed(slope() * ~entries_with(withheld, self.size))
            sums.add(_SLOPE, slope=kept, withheld=packed(withheld), sampled=sampled)
        return sums

    def _withheld(self, site: Site) -> Array:
        """Under masks all sites leave out the same entries, or the total would be that of a few of them."""
        floor = max(self.layout.min_cell, self.known.floor * self.layout.setting.masked)
        outlying = outlying_columns(site, self.known) & bool(floor)
        return self._census(site).withheld_pairs(floor) | outlying | outlying[:, None]

    def _wants_middle(self, point: Where) -> bool:
        is_ready = self._exposed is None or point["covariance"] is not None
        return self.model.uses_sandwich and is_ready and point.get("with_middle", True)

    def _middle_sums(
        self,
        site: Site,
        point: Where,
        shares: Matrix,
        curvature: Vector,
        compensators: Callable[[], Matrix],
        is_thinned: bool,
    ) -> Sums:
        """At a site large enough to be thinned, the middle's slope would cost more than it is worth."""

        def reported(values: Matrix) -> Matrix:
            values = by_cluster(values, site.patients)
            return values if self._exposed is None else self._influence(point) @ values

        contributions = reported(shares)
        sums = middle_sums(contributions, curvature, site.rows(self.cause).weights)
        if self.layout.has_slope and site.patients is None and self._exposed is None:
            rows = slice(0 if is_thinned else None)
            expected = shares[:, rows] if is_thinned else compensators()
            crowd = self.known.n_rows if self.layout.setting.masked else site.design.n_rows
            guards = self._withheld(site), self.layout.min_cell, crowd
            sums.include(middle_slope_sums(shares[:, rows], expected, curvature[rows], *guards))
        elif point.get("last_step") is not None and self.model.kind != "linear":
            changes = reported(score_changes(compensators(), curvature, point["last_step"]))
            sums.include(middle_trend_sums(contributions, changes))
        if self._exposed is not None:
            for name in sums.summed.keys() & {"middle", "middle_trend"}:
                sums.summed[name] *= ~packed(self._exposed)
        return sums

    def _diagnostic_sums(self, here: Derivatives, rough: Point | None, sums: Sums) -> Sums:
        is_plain = "middle" in sums.summed and self._exposed is None
        return diagnostic_sums(
            self.layout, here, rough, unpacked(sums.summed["middle"], self.size) if is_plain else None
        )


class OwnBaselines(Baseline):
    """Each site's baseline hazard or intercept is its own, and never leaves it."""

    def _census(self, site: Site) -> Census:
        return self._bearing(site)

    def sums(self, site: Site, point: Where, with_diagnostics: bool) -> Sums:
        here = rough = site.likelihood(self.cause)(point["coefficients"])
        sums = Sums().add(DERIVATIVES, value=here.value, score=here.score, information=packed(here.information))
        if self.model.kind == "linear":
            sums.add("Whether the site has any patients", intercepts=site.design.n_rows > 0)
        else:
            if (sample := site.sample(self.cause, self._census(site))) is not site.rows(self.cause):
                rough = site.likelihood_of(sample)(point["coefficients"])
            sums.include(self._slope_sums(site, sample, rough.curvature, lambda: rough.slope))
        if self._wants_middle(point):
            sums.include(
                self._middle_sums(
                    site, point, here.contributions, here.curvature, lambda: here.compensators, rough is not here
                )
            )
        return sums.include(self._diagnostic_sums(here, rough, sums)) if with_diagnostics else sums


class SharedIntercept(Baseline):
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
        rough = here
        if self.model.kind != "linear":
            if (sample := site.sample(self.cause, census)) is not here.rows:
                rough = Glm(sample, family, centre, point["coefficients"])
            sums.include(self._slope_sums(site, sample, rough.curvature, lambda: self._blurred_slope(site, rough)))
        if self.model.firth and point["covariance"] is not None:
            sums.include(self._firth_sums(site, here, point["covariance"], blurred))
        if self._wants_middle(point):
            shares = here.regressors() * blurred(here.residuals)
            sums.include(
                self._middle_sums(site, point, shares, here.curvature, lambda: here.compensators, rough is not here)
            )
        if with_diagnostics:
            sums.include(self._diagnostic_sums(Quadratic(here.value, here.score, information), None, sums))
        return sums

    def _firth_sums(self, site: Site, here: Glm, covariance: Matrix, blurred: Callable[[Vector], Vector]) -> Sums:
        gradient, bend = firth_row_weights(here, covariance)
        score, bent = here.first_moment(gradient), here.second_moment(blurred(bend))
        # Each patient counts by their leverage, and an outlier's may outweigh all the others'.
        if self.layout.min_cell and (outlying := np.r_[False, outlying_columns(site, self.known)]).any():
            steps = _FIRTH_STEP * np.sqrt(reciprocal(np.diag(covariance)) / len(self.layout.setting.sites))
            score, bent = steps * rounded(score * reciprocal(steps), 1), bent * np.outer(~outlying, ~outlying)
        words = "Firth's adjustment to the score, and to the information, summed over patients"
        return Sums().add(words, firth_score=score, firth_bend=packed(bent))

    def _blurred_slope(self, site: Site, point: Glm) -> Tensor:
        skew = point.rows.weighted(point.fitted.skew)
        return point.third_moment(
            rounded_in_size(skew, _SLOPE_STEP, site.scatter(point.rows)) if self.layout.min_cell else skew
        )

    def read(self, total: Total, point: Where) -> Reading:
        reading = super().read(total, point)
        if "firth_score" not in total:
            return reading
        bend = unpacked(total["firth_bend"], self.size)
        is_rounded = bool(self.layout.min_cell) and not np.diag(bend).all()
        return replace(reading, firth_terms=(total["firth_score"], bend), noise=_FIRTH_STEP / 2 * is_rounded)
