"""A regression's rounds: counts before sums, and what all its causes share.

start   counts, and the starting sums of the sites that can safely give them
times   only if a shared baseline hazard needs a finer grid of time
fit     the likelihood's derivatives; the first such round also describes the patients
"""

from dataclasses import replace
from typing import Any

import numpy as np

from cohortium.analyses.cells import check_cases
from cohortium.analyses.marks import Census
from cohortium.analyses.protocol import Analysis, Request, Setting, Sums, Total
from cohortium.analyses.regression.causes import EachCause
from cohortium.analyses.regression.curves import curves
from cohortium.analyses.regression.description import described, moment_sums, moments, table_one
from cohortium.analyses.regression.fit import Fit
from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.site import Site
from cohortium.analyses.regression.start import centre_sums, rough_centre
from cohortium.analyses.regression.time_table import TimeTable, first_grid, time_sums
from cohortium.analyses.result import Listing, Result
from cohortium.errors import FitError, PrivacyError, StudyError
from cohortium.tables import Design

_MOST_REFINEMENTS = 6
_POWERS = np.arange(-40, 88)


class RegressionRounds(Analysis[Site]):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout.setting)
        self.layout, self.model = layout, layout.model
        self.time_range = self.study.ranges.get(layout.formula.stop or "")
        if layout.shares_hazard and not self.time_range:
            time = layout.formula.stop
            raise StudyError(
                f'A shared baseline hazard needs the range of "{time}". Add {time} = [0, longest] under [ranges].'
            )
        # Counts by time step are exempt from the small-cell rule, so a site's own leave only where the study asks.
        is_allowed = self.setting.masked or layout.is_pooled or layout.shares_hazard or bool(self.model.curve_times)
        self.has_curves = self.model.is_survival and layout.options.extras and is_allowed
        self.site_results: Analysis[Any] | None = None
        if self.study.privacy.site_results and layout.options.extras and not layout.is_pooled:
            from cohortium.analyses.regression import analysis

            self.site_results = analysis(
                Setting(self.study.with_model(estimator="meta"), self.setting.sites, layout.min_cell)
            )

    def _fits(self, known: Knowledge | None) -> EachCause:
        return EachCause(self.layout, lambda cause: Fit(self.layout, cause, known))

    def _knowledge(self, request: Request) -> Knowledge:
        size, centre = len(self.layout.columns), request["centre"]
        return Knowledge(
            census=Census(self.layout.marks, request["census"]),
            n_rows=request["n_rows"],
            cases=dict(zip(self.layout.causes, map(int, request["cases"]), strict=True)),
            centre=centre[:size],
            means=request.get("means", centre)[:size],
            sds=request.get("sds", centre * 0)[:size],
            times=TimeTable(request["edges"], request["times"]) if self.layout.shares_hazard else None,
        )

    def _grid(self, low: float, high: float) -> Any:
        marked = [time for time in (*self.layout.change_times, *self.model.curve_times) if low < time < high]
        return first_grid(low, high, marked)

    def first_request(self) -> Request:
        edges = self._grid(*self.time_range) if self.layout.shares_hazard and self.time_range else None
        return Request("start", {"fits": self._fits(None).first_request(), "edges": edges})

    def prepare(self, design: Design) -> Site:
        return Site(self.layout, design)

    def contribute(self, data: Site, request: Request) -> Sums:
        sums = Sums()
        known = None if request.stage == "start" else self._knowledge(request)
        if not self.setting.masked:
            data = self._checked(data, data.members.census, f'Site "{data.name}"')
        elif known:
            data = self._checked(data, known.census, "The network")
        if request.stage == "times" or (request["edges"] is not None and "times" not in request.values):
            sums.include(time_sums(data, request["edges"]), "times")
        if request.stage == "times":
            return sums
        if request.stage == "start":
            sums.include(self._counts(data))
        elif "means" not in request.values:
            sums.include(moment_sums(data, request["centre"]), "moments")
        return sums.include(self._fits(known).contribute([data] * len(self.layout.causes), request["fits"]), "fits")

    def _checked(self, site: Site, census: Census, where: str) -> Site:
        min_cell, n_parameters = self.layout.min_cell, len(self.layout.names)
        if not self.layout.options.forgiving:
            census.check(n_parameters, min_cell, where)
            return site
        failing = census.failing_columns(min_cell)
        census.check_size(n_parameters - int(failing.sum()), min_cell, where)
        return site.without(failing)

    def _counts(self, site: Site) -> Sums:
        layout = self.layout
        has_event = [site.rows(cause).y != 0 for cause in layout.causes] * (self.model.kind != "linear")
        sums = site.members.census.sums(self.setting.masked)
        sums.add("The number of rows", n_rows=site.given.n_rows)
        if has_event:
            cases = [site.members.count(rows) for rows in has_event]
            refusals = [not self.setting.masked and self._refuses(site, count) for count in cases]
            cases = [0 if refuses else count for count, refuses in zip(cases, refusals, strict=True)]
            sums.add("The number of patients with an event", cases=cases, refusals=refusals)
            sums.include(centre_sums(site))
        if has_event and layout.options.extras:
            by_group = site.members.count_by_group(np.logical_or.reduce(has_event))
            sums.add("The number of patients with an event, for each level or indicator", cases_by_group=by_group)
        if self.has_curves and not self.time_range:
            longest = site.given.columns[str(layout.formula.stop)].max(initial=0)
            is_power = np.arange(len(_POWERS)) == min(np.searchsorted(2.0**_POWERS, longest), len(_POWERS) - 1)
            sums.add("The longest follow-up, rounded up to a power of two", longest=is_power)
        if self.site_results:
            own = self.site_results.contribute(self.site_results.prepare(site.given), self.site_results.first_request())
            sums.include(own, "sites")
        return sums

    def _refuses(self, site: Site, cases: int) -> bool:
        """Without masks even a count can be read. One rare cause need not stop the others."""
        try:
            check_cases(cases, site.members.census.n_patients, self.layout.min_cell, f'Site "{site.name}"')
        except PrivacyError:
            if len(self.layout.causes) == 1:
                raise
            return True
        return False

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
        state = self._fits(self._knowledge(request)).update(request["fits"], total.part("fits"))
        if isinstance(state, Request):
            return request.then("fit", fits=state, centre=request["means"])
        return replace(state, tables=self._tables(request) | state.tables)

    def _counted(self, request: Request, total: Total) -> Request:
        layout, census = self.layout, Census.of(self.layout.marks, total)
        if layout.options.forgiving:
            census.check_size(1, layout.min_cell, "The network")
        else:
            census.check(len(layout.names), layout.min_cell, "The network")
        if not census.n_patients:
            raise FitError("There are no patients to fit.")
        centre = rough_centre(total) if "centre_sums" in total else np.zeros(len(layout.columns))
        edges = request["edges"]
        if self.has_curves and edges is None:
            edges = self._grid(*(self.time_range or (0, 2.0 ** _POWERS[total["longest"] > 0].max())))
        return request.then(
            "times",
            census=census.counts,
            n_rows=int(total["n_rows"]),
            # A cause that any site refused counts as the smallest of cells.
            cases=np.where(total["refusals"] > 0, 1, total["cases"]) if "cases" in total else np.zeros(1, int),
            cases_by_group=total.summed.get("cases_by_group"),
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
        return request.then(
            "fit", fits=self._fits(known).update(request["fits"], Total(request["starts"])), starts=None
        )

    def _site_estimates(self, total: Total) -> dict[str, Any] | None:
        if not self.site_results:
            return None
        try:
            result = self.site_results.update(self.site_results.first_request(), total)
        except (FitError, PrivacyError) as error:
            return vars(Listing("Each site's own estimates", [], str(error)))
        assert isinstance(result, Result)
        return vars(result.tables["site_estimates"])

    def _tables(self, request: Request) -> dict[str, Listing]:
        layout, tables = self.layout, {}
        if layout.options.extras and layout.formula.covariates:
            census = Census(layout.marks, request["census"])
            events, means, sds, n_rows = (request[name] for name in ("cases_by_group", "means", "sds", "n_rows"))
            tables["table_one"] = table_one(layout, census, events, means, sds, n_rows)
        if self.has_curves:
            tables["curves"] = curves(layout, TimeTable(request["edges"], request["times"]))
        if request["site_estimates"]:
            tables["site_estimates"] = Listing(**request["site_estimates"])
        return tables
