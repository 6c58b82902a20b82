"""The rounds of one fit: a start, then extrapolated steps until the pooled answer is near enough."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from cohortium.analyses.protocol import Analysis, Request, Sums, Total
from cohortium.analyses.regression.baselines import Baseline, OwnBaselines, SharedIntercept
from cohortium.analyses.regression.conclusion import Conclusion
from cohortium.analyses.regression.counts import check_network
from cohortium.analyses.regression.identify import infinite, undetermined
from cohortium.analyses.regression.judge import Judge, Verdict
from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.profile import Profile
from cohortium.analyses.regression.shared_hazard import SharedHazard
from cohortium.analyses.regression.site import Site
from cohortium.analyses.regression.start import start_sums, starting_point
from cohortium.analyses.result import Result
from cohortium.arrays import Array, Vector
from cohortium.errors import FitError, NoEventsError
from cohortium.inference.extrapolation import Move
from cohortium.tables import Design

_MOST_STEPS = 25
_MOST_POOLED_STEPS = 100
# A variance that has grown this much, while steps stay long and gain nothing, belongs to an infinite coefficient.
_COLLAPSE = 2e3
_FARTHEST_FINISH = 1.5
# Standard errors may be off by this share of the tolerance: 1.8% at 0.05.
_ERRORS_TOLERANCE = 0.36
_POOLED_ERRORS = 3e-6


class Fit(Analysis[Site]):
    """`known` is None until round 1 has been added up."""

    def __init__(self, layout: Layout, cause: int, known: Knowledge | None) -> None:
        super().__init__(layout.setting)
        self.layout, self.model, self.cause, self._known = layout, layout.model, cause, known

    @property
    def known(self) -> Knowledge:
        assert self._known
        return self._known

    @cached_property
    def baseline(self) -> Baseline:
        kind = (
            SharedHazard if self.layout.shares_hazard else SharedIntercept if self.model.has_intercept else OwnBaselines
        )
        return kind(self.layout, self.cause, self.known)

    def prepare(self, design: Design) -> Site:
        return Site(self.layout, design)

    def contribute(self, data: Site, request: Request) -> Sums:
        if request.stage == "start":
            # A linear model's sums do not depend on a start, so later rounds would only repeat them.
            return Sums() if self.model.kind == "linear" else start_sums(data, self.cause)
        check_network(self.layout, self.known, self.cause)
        if request.stage == "profile":
            return Profile(self.baseline).contribute(data, request)
        return self.baseline.sums(data, request["point"], self.layout.options.extras)

    def update(self, request: Request, total: Total) -> Request | Result:
        if request.stage == "start":
            return self._first_step(total)
        if request.stage == "profile":
            return Profile(self.baseline).update(request, total)
        if request["steps"] >= (_MOST_POOLED_STEPS if self.layout.is_pooled else _MOST_STEPS):
            raise FitError(f"The fit did not converge in {request['steps']} rounds. Use fewer terms, or merge levels.")
        point = request["point"]
        reading = self.baseline.read(total, point)
        if request["steps"] == 0:
            request = request.then("step", left_out=undetermined(self.layout, self.known, reading.here.information))
        kept = np.array([reason is None for reason in request["left_out"]])
        judge = Judge(self.layout, self.known, reading, point, kept)
        if self._overshot(request, judge):
            return self._step_back(request)
        if judge.is_singular:
            raise self._infinite(kept, request.get("inflation", np.ones(kept.sum())))
        move = judge.expansion.maximum()
        verdict = judge.verdict(move)
        variances = np.diag(judge.covariance)
        request = request.then("step", first_variances=request.get("first_variances", variances))
        inflation = variances / request["first_variances"]
        is_flat = verdict.shift > 0.7 and move.value - judge.expansion.value < 0.1 and not self.model.firth
        conclusion = Conclusion(self.baseline, request, total, judge, kept)
        if self.layout.options.forgiving and is_flat and self._has_settled(judge):
            return conclusion.unsettled(replace(move, step=judge.expansion.newton_step()))
        if is_flat and inflation.max() > _COLLAPSE and not self.layout.options.forgiving:
            raise self._infinite(kept, inflation)
        if self._is_near(request, judge, move, verdict):
            return conclusion.converged(move, verdict)
        if self._decrement(judge) < self.layout.options.enough:
            return conclusion.unsettled(move)
        there, back = (self.baseline.after(point, total, kept, move, share) for share in (verdict.trusted_share, 0))
        best = {
            "value": judge.expansion.value - 4 * reading.bias * self.known.cases[self.cause],
            "coefficients": back["coefficients"],
        }
        return request.then("step", point=there, best=best, inflation=inflation, steps=request["steps"] + 1)

    def _first_step(self, total: Total) -> Request:
        n_patients, cases = self.known.census.n_patients, self.known.cases[self.cause]
        outcome = self.layout.formula.response.column
        if self.model.kind == "linear":
            check_network(self.layout, self.known, self.cause)
            point = self.baseline.first_point(np.zeros(len(self.layout.names)), None)
            return Request("step", {"point": point | {"with_middle": False}, "steps": 0})
        if not cases:
            raise NoEventsError(f'Column "{outcome}" has no events, so there is nothing to fit. Check its coding.')
        if cases == n_patients and self.model.kind == "logistic" and not self.model.id:
            raise FitError(f'Column "{outcome}" has nothing but events, so there is nothing to fit. Check its coding.')
        check_network(self.layout, self.known, self.cause)
        point = self.baseline.first_point(*starting_point(self.layout, total, self.known, self.cause))
        return Request("step", {"point": point, "steps": 0})

    def _overshot(self, request: Request, judge: Judge) -> bool:
        if (best := request.get("best")) is None or self.model.kind == "linear":
            return False
        if judge.is_singular:
            return self.model.firth or judge.reading.here.value < best["value"]
        blur = (
            0.0 if self.layout.is_pooled else 0.05 + 4 * judge.reading.noise * math.sqrt(self.known.cases[self.cause])
        )
        return judge.expansion.value < best["value"] - blur - 1e-10 * abs(best["value"])

    def _step_back(self, request: Request) -> Request:
        point = request["point"]
        coefficients = request["best"]["coefficients"] + (point["coefficients"] - request["best"]["coefficients"]) / 3
        return request.then("step", point=point | {"coefficients": coefficients}, steps=request["steps"] + 1)

    def _has_settled(self, judge: Judge) -> bool:
        """Whether the likelihood has no more to gain, though some coefficient may still be running off."""
        return self._decrement(judge) < max(self.layout.tolerance**2, 1e-7)

    def _decrement(self, judge: Judge) -> float:
        return abs(float(judge.expansion.newton_step() @ judge.reading.here.score))

    def _is_near(self, request: Request, judge: Judge, move: Move, verdict: Verdict) -> bool:
        if self.model.uses_sandwich and judge.reading.middle is None:
            return False
        if self.model.kind == "linear":
            # The residual sum of squares is a difference, which loses digits if the fit explains nearly everything.
            return request["steps"] > 0 or bool(move.value < 1e-6 * judge.reading.here.value)
        # Under separation the least error in the slope makes up a root, far off.
        if move.growth > _FARTHEST_FINISH + self.model.firth:
            return False
        tolerance = self.layout.tolerance
        errors_tolerance = _ERRORS_TOLERANCE * tolerance
        if self.layout.is_pooled:
            errors_tolerance = _POOLED_ERRORS
            if not judge.reading.roughness and verdict.shift > _POOLED_ERRORS:
                return False  # one more pass costs little here, and makes the tests exact too
        return verdict.distance <= tolerance and verdict.error_of_errors <= errors_tolerance

    def _infinite(self, kept: Array, inflation: Vector) -> FitError:
        first = self.layout.first_slope
        names, inflation = np.array(self.layout.names)[kept][first:], inflation[first:]
        return infinite(self.layout, list(names[inflation >= math.sqrt(inflation.max(initial=1))]) or ["Intercept"])
