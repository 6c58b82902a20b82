"""The papers' surrogate-likelihood estimators: ODAC, ODACoRH, two-round Firth, and the like for the other models.

    start        each site's own fit; their combination is the starting value
    small sites  only if several sites have small cells: their counts, added up, say whether they may join as one
    derivatives  of the network's likelihood at the starting value
    surrogate    the lead site, or for Cox every site, maximises its surrogate
    errors       only if the pooled fit, which runs beside the last two for its standard errors, needs more rounds

The papers' coordinator is the lead site, so they do not count its step as a round. Here it is one.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cohortium.analyses.cells import fewest_patients
from cohortium.analyses.marks import Census
from cohortium.analyses.protocol import Analysis, Request, Sums, Total
from cohortium.analyses.published import per_time
from cohortium.analyses.published.local import (
    REASONS,
    Estimate,
    LocalFit,
    Status,
    baseline_of,
    check_cells,
    count_cases,
    knowledge,
    local_sums,
    read_local_fits,
    stands_alone,
)
from cohortium.analyses.published.objectives import finite_maximum, own_objective, surrogate
from cohortium.analyses.published.one_round import OneRound
from cohortium.analyses.published.pooled_errors import USE_AUTO, pooled_analysis, with_distance
from cohortium.analyses.published.pooling import Pooled, by_reason, inverse_variance, pool
from cohortium.analyses.published.wording import described
from cohortium.analyses.regression.answer import uncentring
from cohortium.analyses.regression.baselines import Baseline, Reading
from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.site import Site
from cohortium.analyses.result import Listing, Result
from cohortium.arrays import Array, Matrix, Vector
from cohortium.errors import FitError, PrivacyError
from cohortium.inference.newton import generalised_inverse
from cohortium.likelihoods.firth import firth_adjustment
from cohortium.tables import Design

_PER_TIME = "At every event time in the network, the sums of the covariates and their products over those at risk"


class Surrogate(Analysis[Site]):
    def __init__(self, layout: Layout, cause: int) -> None:
        super().__init__(layout.setting)
        self.layout, self.model, self.cause = layout, layout.model, cause

    def prepare(self, design: Design) -> Site:
        return Site(self.layout, design)

    @cached_property
    def _pooled(self) -> Analysis[Any]:
        return pooled_analysis(self.layout, self.cause)

    def _known(self, request: Request) -> Knowledge:
        census = Census(self.layout.marks, request["census"])
        return knowledge(census, request["n_rows"], {self.cause: request["cases"]}, request["centre"])

    def _baseline(self, request: Request) -> Baseline:
        return baseline_of(self.layout, self.cause, self._known(request), with_slope=self.model.firth)

    def contribute(self, data: Site, request: Request) -> Sums:
        is_alone = stands_alone(data, self.cause)
        nobody = Site(self.layout, data.given.take(slice(0)))
        if request.stage == "start":
            # Less than the truth for a handful of patients, so that their number stays unknown.
            n_patients = data.members.census.n_patients
            at_least = 0 if is_alone else n_patients if n_patients >= self.layout.min_cell else min(n_patients, 1)
            sums = local_sums(data, self.cause).include(self._counts(data if is_alone else nobody))
            return sums.add("The number of patients, if a small cell keeps the site out", kept_out=at_least)
        if request.stage == "small sites":
            return self._counts(nobody if is_alone else data)
        group = request["group"]
        if not is_alone and group:
            check_cells(
                self.layout, Census(self.layout.marks, group["census"]), group["cases"], "The group of small sites"
            )
        site = data if is_alone or group else nobody
        if request.stage == "derivatives" and self.model.shares_hazard:
            return self._per_time_sums(site if is_alone else nobody, nobody if is_alone else site, request)
        sums = Sums()
        if isinstance(request["pooled"], Request):
            sums.include(self._pooled.contribute(self._pooled.prepare(site.given), request["pooled"]), "pooled")
        if request.stage == "derivatives":
            sums.include(self._baseline(request).sums(site, request["point"], False))
        if request.stage == "surrogate":
            found = self._maximum(site, request) if is_alone and site.name in request["leads"] else None
            words = "At a lead site, the maximum of its own likelihood once corrected by the network's derivatives"
            sums.add_own(words, found=bool(found), **(found or Estimate.none(len(self.layout.names))).arrays())
        return sums

    def _counts(self, site: Site) -> Sums:
        sums = site.members.census.sums(self.setting.masked)
        sums.add("The numbers of rows and of events", n_rows=site.given.n_rows, cases=count_cases(site, self.cause))
        if self.model.shares_hazard:
            sums.add_own("The times of the site's events", times=per_time.event_times(site.rows(self.cause)))
        return sums

    def _per_time_sums(self, readable: Site, grouped: Site, request: Request) -> Sums:
        def arrays(site: Site) -> dict[str, Array]:
            centre, efron = request["centre"] - site.design.origin, self.model.ties == "efron"
            return per_time.per_time_sums(site.rows(self.cause), centre, request["times"], request["start"], efron)

        sums = Sums().add_own(_PER_TIME, **arrays(readable))
        if request["group"]:
            words = f"{_PER_TIME}, if a small cell keeps the site's own numbers back"
            sums.include(Sums().add(words, **arrays(grouped)), "group")
        return sums

    def _maximum(self, site: Site, request: Request) -> Estimate | None:
        start, scale = request["start"], request["n_rows"] / site.given.n_rows
        own = own_objective(site, self.cause, request["centre"], self.model.firth)
        objective = surrogate(own, scale, start, request["score"], request["information"])
        if generalised_inverse(objective(start).information)[1] < request["kept"].sum():
            return None
        if (found := finite_maximum(objective, start, site.rows(self.cause))) is None:
            return None
        # Only Cox regression weighs several sites' maxima.
        return Estimate(found, objective(found).information if self.model.kind == "cox" else np.eye(len(start)))

    def update(self, request: Request, total: Total) -> Request | Result:
        if request.stage == "start":
            return self._started(request, total)
        if request.stage == "small sites":
            return self._with_small_sites(request, total)
        if isinstance(request["pooled"], Request):
            request = request.then(request.stage, pooled=self._pooled.update(request["pooled"], total.part("pooled")))
        if request.stage == "derivatives":
            return self._differentiated(request, total)
        if request.stage == "surrogate":
            request = self._maximised(request, total)
        return request if isinstance(request["pooled"], Request) else self._result(request)

    def _started(self, request: Request, total: Total) -> Request | Result:
        fits = read_local_fits(self.layout, total)
        pooled = pool(self.layout, fits)
        small = [site for site, fit in fits.items() if fit.status == Status.SMALL_CELL]
        if small and not self.setting.masked:
            # One site is left, and its own fit is all there is.
            return OneRound(self.layout, self.cause).update(request, total)
        values: dict[str, Any] = {
            "start": pooled.coefficients,
            "centre": pooled.centre,
            "kept": pooled.kept,
            "point": {"coefficients": pooled.coefficients, "covariance": None, "with_middle": False},
            "pooled": None if self.model.shares_hazard else self._pooled.first_request(),
            "leads": self._leads(fits, pooled),
            "small": small,
            "group": None,
            "not_in_start": pooled.left_out,
            "tables": {name: vars(table) for name, table in pooled.tables.items()},
            "census": Census.of(self.layout.marks, total).counts,
            "n_rows": int(total["n_rows"]),
            "cases": int(total["cases"]),
            "times": self._with_times(np.empty(0), total),
        }
        fewest = fewest_patients(len(self.layout.names), self.layout.min_cell)
        may_join = len(small) > 1 and total["kept_out"] >= fewest
        return Request("small sites" if may_join else "derivatives", values)

    def _leads(self, fits: dict[str, LocalFit], pooled: Pooled) -> list[str]:
        able = [site for site, fit in fits.items() if fit.cases or (self.model.firth and site not in pooled.left_out)]
        if lead := self.model.lead:
            if lead not in able:
                why = pooled.left_out[lead]
                raise FitError(f'Site "{lead}" cannot lead: it has {why}. Name another site as model.lead.')
            return [lead]
        if self.model.kind == "cox":
            return able
        return [max(able, key=lambda site: (site not in pooled.left_out, fits[site].n_rows))]

    def _with_times(self, times: Vector, total: Total) -> Vector:
        if self.model.shares_hazard:
            times = per_time.distinct(np.concatenate([times, *(own["times"] for own in total.own.values())]))
            per_time.check_size(self.layout, times)
        return times

    def _with_small_sites(self, request: Request, total: Total) -> Request:
        census, cases = Census.of(self.layout.marks, total), int(total["cases"])
        try:
            check_cells(self.layout, census, cases, "The group of small sites")
        except PrivacyError:
            return request.then("derivatives")
        return request.then(
            "derivatives",
            small=[],
            group={"census": census.counts, "cases": cases},
            census={name: counts + request["census"][name] for name, counts in census.counts.items()},
            n_rows=request["n_rows"] + int(total["n_rows"]),
            cases=request["cases"] + cases,
            times=self._with_times(request["times"], total),
        )

    def _differentiated(self, request: Request, total: Total) -> Request:
        if self.model.shares_hazard:
            parts = [*total.own.values(), *([total.part("group").summed] if request["group"] else [])]
            score, information = per_time.derivatives(parts)
            self._check_determined(information, request["kept"])
            return request.then("surrogate", score=score, information=information, times=None)
        reading = self._baseline(request).read(total, request["point"])
        score, information = reading.here.score, reading.here.information
        self._check_determined(information, request["kept"])
        if self.model.firth:
            if reading.firth_terms is None and (reading.slope is None or reading.roughness):
                # Third derivatives are incomplete, so the sites must work out the adjustment themselves.
                point = request["point"] | {"covariance": generalised_inverse(information)[0]}
                return request.then("derivatives", point=point)
            score = score + _adjustment(reading)
        return request.then("surrogate", score=score, information=None if self.model.firth else information)

    def _check_determined(self, information: Matrix, kept: Array) -> None:
        if names := [f'"{name}"' for name in np.array(self.layout.names)[~kept & (np.diag(information) > 0)]]:
            raise FitError(f"No site's own fit gives a starting value for {', '.join(names[:10])}. {USE_AUTO}")
        if generalised_inverse(information)[1] < kept.sum():
            raise FitError(f"The sites' own fits give a starting value that is too far off. {USE_AUTO}")

    def _maximised(self, request: Request, total: Total) -> Request:
        found = {site: Estimate.read(own) for site, own in total.own.items() if own["found"]}
        if not found:
            raise FitError(
                f"The surrogate likelihood has no maximum at {', '.join(request['leads'][:10])}, as can happen when "
                f"events are rare. {USE_AUTO}"
            )
        mean = inverse_variance(list(found.values()))
        # Each site's surrogate stands for all the data, so their mean is no more precise than one of them.
        covariance = mean.covariance * len(found)
        return request.then("errors", estimate=mean.coefficients, covariance=covariance, leads=sorted(found))

    def _result(self, request: Request) -> Result:
        known, pooled = self._known(request), request["pooled"]
        reported = uncentring(self.layout, known)
        covariance = np.array(pooled.details["covariance"]) if pooled else request["covariance"]
        result = described(
            self.layout,
            replace(known, centre=0 * known.centre),
            reported @ (request["estimate"] * request["kept"]),
            covariance,
            request["kept"],
            dict.fromkeys(request["small"], REASONS[Status.SMALL_CELL]),
            {name: Listing(**table) for name, table in request["tables"].items()},
            request["leads"],
        )
        later = {site: why for site, why in request["not_in_start"].items() if site not in request["small"]}
        result = replace(result, notes=by_reason("Only the starting value leaves out", later))
        if pooled:
            return result if request["small"] else with_distance(result, pooled)
        kept = request["kept"]
        step = np.abs((request["estimate"] - request["start"])[kept] / np.sqrt(np.diag(covariance)[kept])).max()
        warning = f"ODAC started {step:.1f} standard errors from its estimate, so it may be far from the pooled fit."
        return replace(result, warnings=[f"{warning} {USE_AUTO}"] * bool(step > 1) + result.warnings)


def _adjustment(reading: Reading) -> Vector:
    """The gradient of the network's Firth penalty."""
    if reading.firth_terms is not None:
        return reading.firth_terms[0]
    assert reading.slope is not None
    return firth_adjustment(generalised_inverse(reading.here.information)[0], reading.slope)
