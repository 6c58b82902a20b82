"""Round 1's counts, and the small-cell rules that they decide."""

from dataclasses import replace
from typing import Any

import numpy as np

from cohortium.analyses.cells import check_cases, check_groups
from cohortium.analyses.floors import floor_sums, network_floor
from cohortium.analyses.marks import Census
from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.regression.blur import rounded_in_size
from cohortium.analyses.regression.knowledge import CauseCounts, Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.site import Site
from cohortium.arrays import Array, Vector
from cohortium.errors import PrivacyError

# Below this z^4 for each row of the network, the others blur a patient by 0.7 standard deviations or more.
_OUTLIER = 6.0
# Of the range of time.
_AT_ONCE = 1 / 256
_FOLLOWED = "patients who do not leave at once"
_BEARING = "patients who are compared with others at their own site"


def count_sums(site: Site) -> Sums:
    layout, masked = site.layout, site.layout.setting.masked
    sums = site.members.census.sums(masked).add("The number of rows", n_rows=site.given.n_rows)
    sums.include(floor_sums(layout.setting))
    if masked and layout.has_slope:
        words = "How many standard deviations each covariate's farthest value lies from the others, to one digit"
        sums.add(words, outliers=rounded_in_size(_outliers(site), 0.5))
    for cause in layout.causes:
        sums.include(_cause_sums(site, cause), str(cause))
    return sums


def _outliers(site: Site) -> Vector:
    """Fourth powers of z-scores. A column that is rare here is left to the rule for small cells."""
    census = site.members.census
    return site.spread.outliers**2 * ~census.failing_columns(site.layout.min_cell) * ~census.is_indicator


def outlying_columns(site: Site, known: Knowledge) -> Array:
    """Weighted by its square, one far value can outweigh all other patients in a third derivative."""
    if site.layout.setting.masked:
        return known.outliers > _OUTLIER * known.n_rows
    return _outliers(site) > _OUTLIER * site.design.n_rows


def _cause_sums(site: Site, cause: int) -> Sums:
    layout, census, masked = site.layout, site.members.census, site.layout.setting.masked
    is_case = (site.rows(cause).y != 0) & (layout.model.kind != "linear")
    cases, by_group, refuses = site.members.count(is_case), site.members.count_by_group(is_case), False
    sums = Sums()
    if not masked:
        # Without masks even a count can be read. One rare cause need not stop the others.
        try:
            check_cause(layout, census, _own_counts(site, cause, by_group), cases, f'Site "{site.name}"')
        except PrivacyError:
            if len(layout.causes) == 1:
                raise
            cases, by_group, refuses = 0, by_group * 0, True
        own = _own_counts(site, cause, by_group)
        words = "Whether the site has too few events, in all or with some level or indicator"
        sums.add(words, refusals=refuses, has_few=own.has_few, bars_tests=not own.allows_tests)
    elif _sums_own_likelihoods(layout):
        sums.include(site.bearing(cause).sums(masked, _BEARING), "bearing")
    if masked and layout.shares_hazard:
        sums.add(f"The number of {_FOLLOWED}, with each level or indicator", followed=_followed(site, cause))
    words = "The number of patients with an event, in all and with each level or indicator"
    return sums if layout.model.kind == "linear" else sums.add(words, cases=cases, by_group=by_group)


def _followed(site: Site, cause: int) -> Array:
    """Those who leave before the network's first event add nothing to a shared hazard, so they hide nobody in it."""
    time = str(site.layout.formula.stop)
    low, high = site.layout.study.ranges[time]
    return site.members.count_by_group(site.bears(cause) | (site.design.columns[time] > low + _AT_ONCE * (high - low)))


def _sums_own_likelihoods(layout: Layout) -> bool:
    return not layout.model.has_intercept and not layout.is_pooled


def _own_counts(site: Site, cause: int, by_group: Array) -> CauseCounts:
    layout = site.layout
    bearing = site.bearing(cause) if _sums_own_likelihoods(layout) else None
    counts = _counts(layout, site.members.census, by_group, bearing, layout.min_cell)
    return replace(counts, followed=_followed(site, cause)) if layout.shares_hazard else counts


def _counts(layout: Layout, census: Census, by_group: Array, bearing: Census | None, floor: int) -> CauseCounts:
    has_few = census.with_few_cases(by_group, floor) & (layout.model.kind != "linear")
    return CauseCounts(by_group, has_few, bearing, not (bearing and bearing.small_groups(floor).any()))


def read_counts(layout: Layout, total: Total) -> dict[str, Any]:
    """The fields of `Knowledge` that the counts give."""
    census, floor = Census.of(layout.marks, total), network_floor(total, layout.setting)
    cases, causes = {}, {}
    for cause in layout.causes:
        part = total.part(str(cause))
        bearing = Census.of(layout.marks, part.part("bearing")) if "bearing/patients" in part else None
        by_group = part.summed.get("by_group", np.zeros(len(layout.marks.groups), int))
        cases[cause] = int(part.summed.get("cases", 0))
        causes[cause] = replace(_counts(layout, census, by_group, bearing, floor), followed=part.summed.get("followed"))
        if "refusals" in part:
            # A cause that any site refused counts as the smallest of cells.
            cases[cause] = 1 if part["refusals"] else cases[cause]
            causes[cause] = CauseCounts(by_group, part["has_few"] > 0, None, not part["bars_tests"])
    known = {"census": census, "n_rows": int(total["n_rows"]), "floor": floor, "cases": cases, "causes": causes}
    return known | {"outliers": total.summed.get("outliers", np.zeros(len(layout.columns)))}


def check_network(layout: Layout, known: Knowledge, cause: int) -> None:
    """Without masks each site has checked its own counts."""
    if layout.setting.masked:
        check_cause(layout, known.census, known.causes[cause], known.cases[cause], "The network")
    elif layout.model.kind != "linear":
        check_cases(known.cases[cause], known.census.n_patients, layout.min_cell, "A site")


def check_cause(layout: Layout, census: Census, counts: CauseCounts, cases: int, where: str) -> None:
    marks, min_cell = layout.marks, layout.min_cell
    if layout.model.kind != "linear":
        check_cases(cases, census.n_patients, min_cell, where)
    if layout.options.forgiving:
        return
    if counts.bearing and counts.bearing.n_patients and not layout.shares_hazard:
        counts.bearing.check(len(layout.names), min_cell, f"{where}, among {_BEARING},")
    if counts.followed is not None:
        few = np.flatnonzero(census.with_few(counts.followed, min_cell))
        check_groups({marks.groups[group].label: 1 for group in few}, min_cell, f"{where}, among {_FOLLOWED},")
    if layout.model.kind != "linear":
        # The score of a number within a level is the sum of that number over the level's events.
        is_number_within = ~census.is_indicator & np.array(
            [len(each - {layout.formula.stop}) > 1 for each in marks.variables], bool
        )
        has_few = census.with_few_cases(counts.by_group, min_cell) & marks.within[:, is_number_within].any(axis=1)
        words = "with an event, or without one, {}, which is part of an interaction with a number"
        check_groups({words.format(marks.groups[group].label): 1 for group in np.flatnonzero(has_few)}, min_cell, where)


def failing_columns(site: Site, known: Knowledge | None) -> Array:
    """For a forgiving fit: the columns that the small-cell rules keep out."""
    layout = site.layout
    censuses: list[Census | None] = []
    if not layout.setting.masked:
        own = [site.bearing(cause) for cause in layout.causes] if _sums_own_likelihoods(layout) else []
        censuses = [site.members.census, *own]
    elif known:
        censuses = [known.census, *(counts.bearing for counts in known.causes.values())]
    failing = np.zeros(len(layout.columns), bool)
    for census in filter(None, censuses):
        failing |= census.failing_columns(layout.min_cell)
    return failing
