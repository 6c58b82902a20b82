"""dGEM-disparity (Tong and colleagues), after a round of counts.

I. Hospitals fit their own slopes, which are pooled; each then fits its intercept with those slopes fixed.
II. A meta-regression on the hospital covariates shrinks the intercepts.
III. Each hospital sends its group's patients, at random, to hospitals drawn like the reference patients'.
"""

import math
from typing import Any

import numpy as np

from cohortium.analyses.cells import is_small
from cohortium.analyses.hospital_effects import findings
from cohortium.analyses.hospital_effects.curves import ALL_PATIENTS, Curve, curve_sums, radius_for
from cohortium.analyses.hospital_effects.disparity import rates
from cohortium.analyses.hospital_effects.hospital import Hospital, Terms
from cohortium.analyses.hospital_effects.meta_regression import meta_regression
from cohortium.analyses.hospital_effects.quadrature import best_shift, risks
from cohortium.analyses.hospital_effects.screen import Headcount, Screen
from cohortium.analyses.hospital_effects.slopes import pooled_slopes, slope_sums
from cohortium.analyses.hospital_effects.standing import standing_row
from cohortium.analyses.protocol import Analysis, Request, Setting, Sums, Total
from cohortium.analyses.result import Result, Row
from cohortium.arrays import Vector
from cohortium.errors import FitError
from cohortium.tables import Design

_DRAWS_AT_ONCE = 1_000_000


class Published(Analysis[Hospital]):
    """The stages are "start", "slopes", "intercepts" and "rates"."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.terms = Terms(self.study)
        self.screen = Screen(self.terms, setting)

    def prepare(self, design: Design) -> Hospital:
        return self.terms.hospital(design)

    def contribute(self, data: Hospital, request: Request) -> Sums:
        if request.stage == "start":
            return self.screen.count(data)[0]
        headcount = Headcount(**request["headcount"])
        self.screen.check(headcount)
        if request.stage == "slopes":
            return slope_sums(data, self.screen.everything)
        z = data.centred(request["centre"])
        odds = data.odds(z, request["slopes"])
        if request.stage == "intercepts":
            return self._intercept_sums(data, odds, z[:, :1].sum(axis=1) * headcount.is_hospitals)
        sums = Sums()
        if self.screen.allows_standard_rates(headcount):
            sums.add(ALL_PATIENTS, curve=curve_sums(odds * math.exp(request["average"]), request["radius"]))
        if self.study.disparity:
            sums.include(self._reassignment_sums(data, odds[: data.n_group], request))
        return sums

    def update(self, request: Request, total: Total) -> Request | Result:
        if request.stage == "start":
            return Request("slopes", {"headcount": vars(self.screen.headcount(total))})
        if request.stage == "slopes":
            slopes = pooled_slopes(total)
            fields = {"covariance": slopes.covariance, "known": slopes.known.astype(int), "centre": slopes.centre}
            return request.then("intercepts", slopes=slopes.values, **fields)
        return self._calibrated(request, total) if request.stage == "intercepts" else self._result(request, total)

    def own_view(self, data: Hospital, result: Result) -> list[Row]:
        return [row for row in result.details["fitted_model"]["hospitals"] if row["site"] == data.site]

    def _intercept_sums(self, hospital: Hospital, odds: Vector, traits: Vector) -> Sums:
        floor, intercept, precision = self.setting.min_cell, 0.0, 0.0
        if 0 < hospital.events < hospital.n_patients and not is_small(hospital.n_patients, floor):
            intercept, precision = best_shift(odds, hospital.events, math.inf, tolerance=1e-9)
        return Sums().add_own(
            "This hospital's intercept and precision, its hospital covariates, and its count of reference patients",
            intercept=[intercept, precision],
            traits=traits,
            n_reference=0 if is_small(hospital.n_reference, floor) else hospital.n_reference,
        )

    def _calibrated(self, request: Request, total: Total) -> Request:
        own = [total.own[site] for site in self.setting.sites]
        intercepts, precisions = np.array([each["intercept"] for each in own]).T
        traits = np.array([each["traits"] for each in own])
        references = np.array([each["n_reference"] for each in own])
        n_terms = np.count_nonzero(traits.any(axis=0))
        if np.count_nonzero(precisions) <= n_terms or (self.study.disparity and not references.any()):
            raise FitError(
                "Too few hospitals are large enough, with both events and non-events, for the published estimator. "
                'Use estimator = "auto".'
            )
        meta = meta_regression(intercepts, precisions, traits)
        effects, variances, gradients = meta.shrunk(intercepts, precisions, traits)
        present = traits[:, 0] > 0
        average = traits[present].mean(axis=0)
        errors = [
            np.sqrt(variances + ((slopes @ meta.covariance) * slopes).sum(axis=1))
            for slopes in (gradients, gradients - average)
        ]
        return request.then(
            "rates",
            meta=vars(meta) | {"known": meta.known.astype(int)},
            standings=np.column_stack([effects, *errors]),
            present=present.astype(int),
            n_predicted=int(np.count_nonzero(present & (precisions == 0))),
            chances=references / max(references.sum(), 1),
            average=float(average @ meta.coefficients),
            radius=radius_for(effects[present].std()),
        )

    def _reassignment_sums(self, hospital: Hospital, odds: Vector, request: Request) -> Sums:
        model, ratios = self.terms.model, np.exp(request["standings"][:, 0])
        here = self.setting.sites.index(hospital.site)
        rng = np.random.default_rng([model.seed, here])
        odds = np.sort(odds)
        events = []
        at_once = max(1, _DRAWS_AT_ONCE // max(len(odds), 1))
        for done in range(0, model.reassignments, at_once):
            shape = (min(at_once, model.reassignments - done), len(odds))
            moved = odds * rng.choice(ratios, shape, p=request["chances"])
            events += list((moved / (1 + moved)).sum(axis=1))
        # One sum for each reassignment would be an equation in the patients' risks. Sites draw apart, so variances add.
        return Sums().add(
            "The events expected among the group's patients here, and their mean and variance over reassignments",
            expected=[risks(odds, ratios[here : here + 1])[0].sum(), np.mean(events), np.var(events, ddof=1)],
        )

    def _result(self, request: Request, total: Total) -> Result:
        headcount, meta = Headcount(**request["headcount"]), request["meta"]
        curve = Curve.through(total["curve"], request["average"], request["radius"]) if "curve" in total else None
        rows = [
            standing_row(site, standing, request["average"], curve)
            for site, standing, present in zip(
                self.setting.sites, request["standings"], request["present"], strict=True
            )
            if present
        ]
        details: dict[str, Any] = {"site_sd": math.sqrt(meta["variance"]), "fitted_model": {"hospitals": rows}}
        if self.study.disparity:
            fitted, counterfactual, variance = total["expected"] / headcount.n_group
            difference = dict.fromkeys(("std_error", "conf_low", "conf_high", "p_value"))
            difference = {"estimate": float(headcount.group_rate - counterfactual)} | difference
            details["disparity"] = rates(headcount, fitted, counterfactual, difference)
            details["disparity"]["simulation_sd"] = math.sqrt(variance / headcount.n_group)
        coefficients = findings.Coefficients(
            request["slopes"] + meta["coefficients"],
            request["covariance"] + meta["covariance"],
            request["centre"],
            request["known"] + meta["known"] > 0,
        )
        result = findings.result_of(self.terms, headcount, coefficients, details, sd_limits=None)
        result.tables["hospital_effects"] = findings.hospital_table(rows)
        if predicted := request["n_predicted"]:
            result.notes.append(
                f"Hospitals with no intercept of their own, given the meta-regression's prediction: {predicted}. "
                "They had no events, only events, or too few patients."
            )
        return result
