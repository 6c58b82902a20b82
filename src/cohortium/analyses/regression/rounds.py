"""A regression's rounds: counts before sums, and what all its causes share.

start   counts, and the starting sums of the sites that can safely give them
times   only if a shared baseline hazard needs a finer grid of time
fit     the likelihood's derivatives; the first such round also describes the patients
"""

from dataclasses import replace
from typing import Any

import numpy as np

from cohortium.analyses.marks import Census
from cohortium.analyses.protocol import Analysis, Request, Setting, Sums, Total
from cohortium.analyses.regression.causes import EachCause
from cohortium.analyses.regression.counts import count_sums, failing_columns, read_counts
from cohortium.analyses.regression.curves import curves, marked_times
from cohortium.analyses.regression.description import described, moment_sums, moments, table_one
from cohortium.analyses.regression.fit import Fit
from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.site import Site
from cohortium.analyses.regression.start import centre_sums, rough_centre
from cohortium.analyses.regression.time_table import TimeTable, first_grid, time_sums
from cohortium.analyses.result import Listing, Result
from cohortium.arrays import Vector
from cohortium.errors import FitError, PrivacyError
from cohortium.tables import Design

_MOST_REFINEMENTS = 6
_POWERS_OF_TWO = 2.0 ** np.arange(-40, 88)


class RegressionRounds(Analysis[Site]):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout.setting)
        self.layout, self.model = layout, layout.model
        self.time = layout.formula.stop or ""
        self.time_range = self.study.ranges.get(self.time)
        # Counts by time step are exempt from the small-cell rule, so a site's own leave only where the study asks.
        is_allowed = self.setting.masked or layout.is_pooled or layout.shares_hazard or bool(self.model.curve_times)
        self.has_curves = self.model.is_survival and layout.options.extras and is_allowed
        self.site_results: Analysis[Any] | None = None
        if self.study.privacy.site_results and layout.options.extras and self.model.estimator == "auto":
            from cohortium.analyses.regression import analysis

            meta = self.study.with_model(estimator="meta")
            self.site_results = analysis(Setting(meta, self.setting.sites, layout.min_cell))
        self._last: tuple[Request | None, Any] = (None, None)

    def _fits(self, known: Knowledge | None) -> EachCause:
        return EachCause(self.layout, lambda cause: Fit(self.layout, cause, known))

    def _knowledge(self, request: Request) -> Knowledge:
        size, centre = len(self.layout.columns), request["centre"]
        return Knowledge(
            **read_counts(self.layout, Total(request["counts"])),
            centre=centre[:size],
            means=request.get("means", centre)[:size],
            sds=request.get("sds", centre * 0)[:size],
            times=TimeTable(request["edges"], request["times"]) if self.layout.shares_hazard else None,
        )

    def _grid(self, low: float, high: float) -> Vector:
        return first_grid(low, high, marked_times(self.layout, low, high))

    def first_request(self) -> Request:
        edges = self._grid(*self.time_range) if self.layout.shares_hazard and self.time_range else None
        return Request("start", {"fits": self._fits(None).first_request(), "edges": edges})

    def prepare(self, design: Design) -> Site:
        return Site(self.layout, design)

    def contribute(self, data: Site, request: Request) -> Sums:
        # In a rehearsal every site answers the same request, and what they derive from it is worth sharing.
        if (last := self._last)[0] is not request:
            known = None if request.stage == "start" else self._knowledge(request)
            last = self._last = (request, (known, self._fits(known)))
        known, fits = last[1]
        site, sums = self._checked(data, known), Sums()
        if request.stage == "times" or (request["edges"] is not None and "times" not in request.values):
            sums.include(time_sums(site, request["edges"]), "times")
        if request.stage == "times":
            return sums
        if request.stage == "start":
            sums.include(self._first_sums(site))
        elif "means" not in request.values:
            sums.include(moment_sums(site, request["centre"]), "moments")
        return sums.include(fits.contribute([site] * len(self.layout.causes), request["fits"]), "fits")

    def _checked(self, site: Site, known: Knowledge | None) -> Site:
        """Under masks, nobody knows the counts that matter until round 1 has been added up."""
        failing = failing_columns(site, known) if self.layout.options.forgiving else np.zeros(0, bool)
        if not self.setting.masked:
            self._check(site.members.census, int(failing.sum()), f'Site "{site.name}"')
        elif known:
            self._check(known.census, int(failing.sum()), "The network")
        return site.without(failing)

    def _check(self, census: Census, n_left_out: int, where: str) -> None:
        check = census.check_size if self.layout.options.forgiving else census.check
        check(len(self.layout.names) - n_left_out, self.layout.min_cell, where)

    def _first_sums(self, site: Site) -> Sums:
        sums = Sums().include(count_sums(site), "counts")
        if self.model.kind != "linear":
            sums.include(centre_sums(site))
        if self.has_curves and not self.time_range:
            longest = np.searchsorted(_POWERS_OF_TWO[:-1], site.given.columns[self.time].max(initial=0))
            words = "The longest follow-up, rounded up to a power of two"
            sums.add(words, longest=np.arange(len(_POWERS_OF_TWO)) == longest)
        if meta := self.site_results:
            sums.include(meta.contribute(meta.prepare(site.given), meta.first_request()), "sites")
        return sums

    def update(self, request: Request, total: Total) -> Request | Result:
        if "times/exits" in total:
            request = request.then(request.stage, times=total.part("times").summed)
        if request.stage == "start":
            request = self._counted(request, total)
        if request.stage == "times":
            return self._timed(request)
        if "moments/sums" in total:
            means, sds, is_lost = moments(total.part("moments"), request["centre"])
            if is_lost.any():
                return request.then("fit", centre=np.where(is_lost, means, request["centre"]))
            request = request.then("fit", means=means, sds=sds)
        known = self._knowledge(request)
        state = self._fits(known).update(request["fits"], total.part("fits"))
        if isinstance(state, Request):
            return request.then("fit", fits=state, centre=request["means"])
        return replace(state, tables=self._tables(request, known) | state.tables)

    def _counted(self, request: Request, total: Total) -> Request:
        layout, counts = self.layout, total.part("counts")
        census = Census.of(layout.marks, counts)
        self._check(census, len(layout.columns) * layout.options.forgiving, "The network")
        if not census.n_patients:
            raise FitError("There are no patients to fit.")
        centre = rough_centre(total) if "centre_sums" in total else np.zeros(len(layout.columns))
        edges = request["edges"]
        if self.has_curves and edges is None:
            edges = self._grid(*(self.time_range or (0, _POWERS_OF_TWO[total["longest"] > 0].max())))
        return request.then(
            "times",
            counts=counts.summed,
            centre=np.pad(centre, (0, len(described(layout)) - len(centre))),
            edges=edges,
            starts=total.part("fits").summed,
            refinements=0,
            site_estimates=self._site_estimates(total.part("sites")),
        )

    def _timed(self, request: Request) -> Request | Result:
        """Start the fits, once the grid of time is fine enough."""
        known = self._knowledge(request)
        if known.times and (finer := known.times.finer_grid()) is not None:
            if request["refinements"] == _MOST_REFINEMENTS:
                raise FitError('The times are too unevenly spread for a shared baseline. Use baseline = "per-site".')
            return request.then("times", edges=finer, refinements=request["refinements"] + 1)
        fits = self._fits(known).update(request["fits"], Total(request["starts"]))
        return request.then("fit", fits=fits, starts=None)

    def _site_estimates(self, total: Total) -> dict[str, Any] | None:
        if not self.site_results:
            return None
        try:
            result = self.site_results.update(self.site_results.first_request(), total)
        except (FitError, PrivacyError) as error:
            return vars(Listing("Each site's own estimates", [], str(error)))
        assert isinstance(result, Result)
        return vars(result.tables["site_estimates"])

    def _tables(self, request: Request, known: Knowledge) -> dict[str, Listing]:
        layout, tables = self.layout, {}
        if layout.options.extras and layout.formula.covariates:
            events = (
                None if self.model.kind == "linear" else np.sum([each.by_group for each in known.causes.values()], 0)
            )
            tables["table_one"] = table_one(
                layout, known.census, events, request["means"], request["sds"], known.n_rows
            )
        if self.has_curves:
            tables["curves"] = curves(layout, TimeTable(request["edges"], request["times"]))
        if request["site_estimates"]:
            tables["site_estimates"] = Listing(**request["site_estimates"])
        return tables
