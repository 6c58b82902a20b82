"""The random-intercept logistic model, by maximum likelihood from masked sums."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cohortium.analyses.cells import is_small
from cohortium.analyses.hospital_effects import findings
from cohortium.analyses.hospital_effects.curves import ALL_PATIENTS, Curve, curve_sums, radius_for
from cohortium.analyses.hospital_effects.disparity import (
    Elsewhere,
    curve_contribution,
    disparity_contribution,
    estimated_disparity,
)
from cohortium.analyses.hospital_effects.hospital import Hospital, Terms
from cohortium.analyses.hospital_effects.matrices import independent
from cohortium.analyses.hospital_effects.point import Point, evaluate
from cohortium.analyses.hospital_effects.screen import Headcount, Screen
from cohortium.analyses.hospital_effects.slopes import pooled_slopes, slope_sums
from cohortium.analyses.hospital_effects.standing import FittedModel, standing_of, standing_row
from cohortium.analyses.hospital_effects.start import crude_sums, starting_point
from cohortium.analyses.hospital_effects.step import Step, step_from
from cohortium.analyses.protocol import Analysis, Request, Setting, Sums, Total
from cohortium.analyses.result import Result, Row
from cohortium.arrays import Array
from cohortium.errors import FitError
from cohortium.inference.intervals import Z_95
from cohortium.tables import Design

# The errors are those from before the last step, and are off by about half of its drift.
_LAST_DRIFT = 0.03
_LAST_DISTANCE = 0.05
_POOLED_DRIFT = 1e-5
_MAX_STEPS = 30
_LARGEST_SD = 10.0
# Under separation each step multiplies an error by sqrt(e), however little the likelihood has left to gain.
_SHORT_STEP, _RUNAWAY_GROWTH = 0.25, 0.35
_LIKELIHOOD_SLACK = 0.01


class MixedModel(Analysis[Hospital]):
    """The stages are "start", "slopes" if no site could join the start, "fit" until it converges, and "standings"."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.terms = Terms(self.study)
        self.screen = Screen(self.terms, setting)
        self.is_pooled = self.study.model.estimator == "pooled"

    def prepare(self, design: Design) -> Hospital:
        return self.terms.hospital(design)

    def contribute(self, data: Hospital, request: Request) -> Sums:
        if request.stage == "start":
            counts, safe = self.screen.count(data)
            return counts.include(crude_sums(data)).include(slope_sums(data, safe, scattered=not self.is_pooled))
        if request.stage == "standings":
            return self._standing_sums(data, request["result"])
        headcount = Headcount(**request["headcount"])
        self.screen.check(headcount)
        if request.stage == "slopes":
            return slope_sums(data, self.screen.everything)
        return self._fit_sums(data, request, headcount)

    def update(self, request: Request, total: Total) -> Request | Result:
        if request.stage == "start":
            request = Request("slopes", {"headcount": vars(self.screen.headcount(total)), "crude": total["crude"]})
            if not total["weights"].any():
                return request
        if request.stage == "slopes":
            point = starting_point(
                request["crude"], pooled_slopes(total), Headcount(**request["headcount"]), self.terms
            )
            return Request(
                "fit", {"headcount": request["headcount"], "point": vars(point), "radius": radius_for(point.sd)}
            )
        if request.stage == "standings":
            return self._with_standings(request["result"], total)
        return self._after_fit(request, total)

    def own_view(self, data: Hospital, result: Result) -> list[Row]:
        if not data.n_patients:
            return []
        model = FittedModel.from_stored(result.details["fitted_model"])
        return [_row(data.site, standing_of(data, model), model)]

    def _fit_sums(self, hospital: Hospital, request: Request, headcount: Headcount) -> Sums:
        point, radius = Point(**request["point"]), request["radius"]
        at = evaluate(hospital, point)
        derivatives = at.derivatives
        sums = Sums().add(
            "The log likelihood of this hospital's patients, its derivatives, and weighted moments of each term",
            log_likelihood=at.posterior.log_likelihood,
            score=derivatives.score,
            information=derivatives.information,
            squared_precision=derivatives.information[0, 0] ** 2,
            moments=[derivatives.squares, derivatives.cubes],
        )
        if self.study.disparity:
            sums.include(curve_contribution(hospital, at, point, headcount, radius))
        if elsewhere := request.get("elsewhere"):
            sums.include(disparity_contribution(hospital, at, point, headcount, Elsewhere.from_stored(elsewhere)))
        if request.get("last") and self.screen.allows_standard_rates(headcount):
            sums.add(ALL_PATIENTS, curve=curve_sums(at.odds_at(point.coefficients[0]), radius))
        return sums

    def _after_fit(self, request: Request, total: Total) -> Request | Result:
        point, last, steps = Point(**request["point"]), request.get("last"), request.get("steps", 0) + 1
        if steps > _MAX_STEPS:
            raise FitError(f"The model did not converge in {_MAX_STEPS} steps. Use fewer terms, or merge rare levels.")
        if last and total["log_likelihood"] < last["log_likelihood"] - _LIKELIHOOD_SLACK:
            halfway = {name: (request["point"][name] + last["point"][name]) / 2 for name in ("coefficients", "sd")}
            return request.then("fit", point=request["point"] | halfway, steps=steps)
        known = request["known"] > 0 if last else self._identified(total, point, Headcount(**request["headcount"]))
        step = step_from(point, total, known)
        errors = np.sqrt(step.covariance.diagonal()[:-1][known])
        moved = replace(point, coefficients=point.coefficients + step.change[:-1], sd=step.sd)
        elsewhere = Elsewhere.of(total, point, request["radius"]) if self.study.disparity else None
        if last:
            growth = np.log(errors / last["errors"])
            self._check_finite(step, last["length"], growth, known)
            # The last step's effect on the errors, in proportion, is a second opinion on this one's.
            drift = max(step.drift, np.abs(growth).max() * min(step.length / max(last["length"], 1e-12), 1))
            close = drift < (_POOLED_DRIFT if self.is_pooled else _LAST_DRIFT) and step.distance < _LAST_DISTANCE
            if close and (not elsewhere or elsewhere.is_near(Elsewhere.from_stored(request["elsewhere"]))):
                result = self._result(request, total, moved, step, elsewhere)
                return Request("standings", {"result": result}) if self.study.model.consents(self.study) else result
        likelihood = float(total["log_likelihood"])
        return request.then(
            "fit",
            point=vars(replace(moved, sd=step.working_sd)),
            last={"point": vars(point), "log_likelihood": likelihood, "errors": errors, "length": step.length},
            known=known.astype(int),
            steps=steps,
            radius=radius_for(_spread(moved, total)),
            elsewhere=elsewhere and elsewhere.stored(),
        )

    def _identified(self, total: Total, point: Point, headcount: Headcount) -> Array:
        known = independent(total["information"][:-1, :-1])
        self.screen.check_enough_hospitals(headcount, known * point.is_hospitals)
        return known

    def _check_finite(self, step: Step, last_length: float, growth: Array, known: Array) -> None:
        if step.sd > _LARGEST_SD:
            raise FitError(
                "The spread between hospitals grows without limit: at nearly every hospital, all patients have the "
                f'same outcome. Check that "{self.terms.outcome}" describes the patient and not the hospital.'
            )
        if step.length < last_length < _SHORT_STEP and growth.max() > _RUNAWAY_GROWTH:
            names = np.array(self.terms.names)[known][growth > _RUNAWAY_GROWTH]
            raise FitError(
                f"The coefficients of {', '.join(names)} grow without limit: they separate patients with an event "
                "from those without. Remove a term, or merge its rare levels."
            )

    def _result(self, request: Request, total: Total, point: Point, step: Step, now: Elsewhere | None) -> Result:
        headcount, covariance = Headcount(**request["headcount"]), step.covariance[:-1, :-1]
        means, curve = total["information"][0, :-1] / total["information"][0, 0], None
        if "curve" in total:
            # The last step moved every patient's logit by about this much.
            moved = (means * step.change[:-1]) @ (1 - point.is_hospitals)
            curve = Curve.through(total["curve"], request["point"]["coefficients"][0] - moved, request["radius"])
        model = FittedModel(point, covariance, step.profile.limits(1), means * point.is_hospitals, curve)
        details: dict[str, Any] = {
            "site_sd": point.sd,
            "log_likelihood": float(total["log_likelihood"] + step.length**2 / 2),
            "fitted_model": model.stored(),
        }
        if now:
            before = Elsewhere.from_stored(request["elsewhere"])
            details["disparity"] = estimated_disparity(total, before, now, step, headcount)
        result = findings.result_of(
            self.terms,
            headcount,
            findings.Coefficients(point.coefficients, covariance, point.centre, np.asarray(request["known"], bool)),
            details,
            sd_limits=step.profile.limits(Z_95),
        )
        return replace(result, distance_to_pooled=0.0 if self.is_pooled else step.distance)

    def _standing_sums(self, hospital: Hospital, result: Result) -> Sums:
        floor, events = self.setting.min_cell, hospital.events
        shown = hospital.n_patients > 0 and not any(is_small(n, floor) for n in (events, hospital.n_patients - events))
        model = FittedModel.from_stored(result.details["fitted_model"])
        return Sums().add_own(
            "This hospital's effect with its standard errors, unless it has too few events or non-events",
            standing=standing_of(hospital, model) if shown else np.zeros(3),
        )

    def _with_standings(self, result: Result, total: Total) -> Result:
        model = FittedModel.from_stored(result.details["fitted_model"])
        standings = {site: own["standing"] for site, own in sorted(total.own.items())}
        rows = [_row(site, standing if standing.any() else None, model) for site, standing in standings.items()]
        return replace(result, tables=result.tables | {"hospital_effects": findings.hospital_table(rows)})


def _row(site: str, standing: Array | None, model: FittedModel) -> Row:
    return standing_row(site, standing, float(model.average @ model.point.coefficients), model.curve)


def _spread(point: Point, total: Total) -> float:
    """The root mean square distance of the hospitals' effects from the intercept, their covariates' part included."""
    slopes = np.append(0, (point.coefficients * point.is_hospitals)[1:])
    return math.sqrt(point.sd**2 + slopes @ total["information"][:-1, :-1] @ slopes / total["information"][0, 0])
