"""The intervals of a shared baseline hazard, and each patient's exposure in them. Every party derives them alike."""

from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from cohortium.analyses.cells import is_small
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.time_table import TimeTable, step_of
from cohortium.arrays import Array, Matrix, Vector
from cohortium.errors import PrivacyError
from cohortium.likelihoods.base import Rows
from cohortium.likelihoods.risk_sets import pick, sums_before

_FEWEST_EVENTS = 10
_MOST_INTERVALS = 100
_CENSORED, _FAILED, _COMPETING, _ENTERED = range(4)


class Jumps(NamedTuple):
    """For each step of time: the exposure of those who outlast it, and of those who fail in it."""

    outlasting: Vector
    failing: Vector


class Intervals:
    def __init__(self, layout: Layout, times: TimeTable, cause: int, floor: int) -> None:
        self.layout, self.times, self._floor = layout, times, floor
        self._failing = times.exits[1 + list(layout.causes).index(cause)]
        self._competing = times.exits[1:].sum(axis=0) - self._failing
        self.of_step = self._merge_steps()
        self.events = np.bincount(self.of_step, self._failing)
        self.distinct_times = np.bincount(self.of_step, np.minimum(self._failing, 1 + self._failing * (1 - times.tied)))

    def _merge_steps(self) -> Array:
        """An interval closes once it has enough events and, without masks, no site has a few patients leaving in it."""
        counts, size, floor = self.times.counts, len(self._failing), self._floor
        wanted = max(_FEWEST_EVENTS, floor, self._failing.sum() / _MOST_INTERVALS)
        events = sums_before(self._failing)
        leaving = sums_before(counts.get("leaving_by_site", np.zeros((1, size))))

        def is_enough(first: int, ends: Array, n_events: float) -> Array:
            are_few = is_small(leaving[:, ends] - leaving[:, [first]], floor).any(axis=0)
            return (events[ends] - events[first] >= n_events) & ~are_few

        # A coefficient that changes moves the baseline too, so an interval ends wherever one does.
        changes = step_of(self.times.edges, np.array(self.layout.change_times)) + 1
        ends = [0]
        for last in (*changes, size):
            if len(changes) and not is_enough(ends[-1], np.array([last]), floor)[0]:
                raise PrivacyError("A period of model.changes has too few events or patients. Use fewer change times.")
            candidates = np.arange(ends[-1] + 1, last)
            is_rest_enough = (events[last] - events[candidates] >= wanted) & ~is_small(
                leaving[:, [last]] - leaving[:, candidates], floor
            ).any(axis=0)
            candidates = candidates[is_rest_enough]
            while len(candidates := candidates[events[candidates] >= events[ends[-1]] + wanted]):
                if not (closing := is_enough(ends[-1], candidates, wanted)).any():
                    break
                ends.append(int(candidates[closing.argmax()]))
            ends.append(int(last))
        return np.repeat(np.arange(len(ends) - 1), np.diff(ends))

    def check_site(self, leaving: Array, site: str) -> None:
        floor = self.layout.min_cell
        if is_small(self.events, floor).any() or (not self.layout.setting.masked and is_small(leaving, floor).any()):
            raise PrivacyError(f'Site "{site}": an interval of the baseline hazard has fewer than {floor} patients.')

    @cached_property
    def _uncensored(self) -> Vector:
        """The Kaplan-Meier curve of censoring as each step begins."""
        staying = 1 - self.times.exits[0] / np.maximum(self.times.followed, 1)
        return np.maximum(np.r_[1, np.cumprod(staying[:-1])], 1e-100)

    @cached_property
    def at_risk(self) -> Vector:
        at_risk = self.times.at_risk
        if self.layout.model.kind == "fine-gray":
            at_risk = at_risk + self._uncensored * sums_before(self._competing / self._uncensored)[:-1]
        return np.maximum(at_risk, 1e-9)

    def jumps(self, severities: Vector) -> Jumps:
        """An interval's severity is the mean risk of those who fail in it, over that of those at risk.

        Efron's jumps are the sums over j < d of 1 / (n - j severity), and of 1 - j/d times that. They also suit times
        that are not tied.
        """
        d, n = self._failing, self.at_risk
        severity = np.minimum(severities[self.of_step], n / np.maximum(d, 1e-9))
        steps = np.repeat(np.arange(len(d)), d)
        j = np.arange(len(steps)) - sums_before(d)[steps]
        terms = 1 / (n[steps] - j * severity[steps])
        efron = [np.bincount(steps, each, len(d)) for each in (terms, terms * (1 - j / d[steps]))]
        breslow = self.times.tied * (self.layout.model.ties == "breslow")
        return Jumps(*(breslow * d / n + (1 - breslow) * each for each in efron))

    def tilted(self, hazards: Vector) -> Vector:
        """The first jumps, sloped within each interval as the intervals' hazards slope around it."""
        jumps = self.jumps(np.ones(len(hazards))).outlasting
        if len(hazards) < 3 or self.layout.change_times:
            return jumps
        positions = np.cumsum(self._failing) - self._failing / 2
        middles = self.mean_over_events(positions)
        tilts = np.exp(np.gradient(np.log(hazards), middles)[self.of_step] * (positions - middles[self.of_step]))
        return jumps * tilts / self.mean_over_events(tilts)[self.of_step]

    def severities(self, jumps: Jumps, risks: Vector, failing_risks: Vector) -> Vector:
        """From the risks summed by exposure, and those summed over the patients who fail."""
        shortfall = self.mean_over_events(jumps.outlasting - jumps.failing)
        mean_risks = (risks + shortfall * failing_risks) / np.bincount(self.of_step, jumps.outlasting * self.at_risk)
        return failing_risks / self.events / mean_risks

    def mean_over_events(self, values: Vector) -> Vector:
        return np.bincount(self.of_step, values * self._failing) / self.events

    def exposure_table(self, jumps_by_step: Jumps, steps: Array, kinds: Array) -> Matrix:
        """Exposure in each interval from the start of time up to an exit, or an entry, of each kind in each step."""
        jumps, failing = jumps_by_step
        first_steps = np.searchsorted(self.of_step, np.arange(len(self.events) + 1))

        def up_to(values: Vector, ends: Array) -> Matrix:
            cumulative = sums_before(values)
            bounds = cumulative[first_steps]
            return np.clip(cumulative[ends, None], bounds[:-1], bounds[1:]) - bounds[:-1]

        table = up_to(jumps, steps)
        part = jumps[steps] * (1 + self.times.tied[steps]) / 2
        in_last_step = np.choose(kinds, [part, failing[steps], jumps[steps], part])
        table[np.arange(len(steps)), self.of_step[steps]] += in_last_step
        if (competing := kinds == _COMPETING).any():
            weighted = jumps * self._uncensored
            later = up_to(weighted, np.array([len(jumps)])) - up_to(weighted, steps[competing] + 1)
            table[competing] += later / self._uncensored[steps[competing], None]
        return table


class Exposures:
    """Rows by intervals, as a linear map and its transpose. Rows that leave alike share one row of the table."""

    def __init__(self, intervals: Intervals, jumps: Jumps, rows: Rows) -> None:
        assert rows.stop is not None
        self._intervals, self._jumps = intervals, jumps
        edges = intervals.times.edges
        steps = self.step_of_exit = step_of(edges, rows.stop)
        self.interval_of_exit = intervals.of_step[steps]
        kinds = _FAILED * (rows.y != 0) + (0 if rows.competing is None else _COMPETING * rows.competing)
        self._parts = [(1, *self._table(steps, kinds))]
        if rows.start is not None:
            # A row that was split at a change, and had no start of its own, starts before time does.
            index, table = self._table(step_of(edges, rows.start), np.full(len(rows), _ENTERED))
            self._parts.append((-1, np.where(rows.start < 0, len(table), index), np.pad(table, ((0, 1), (0, 0)))))

    def _table(self, steps: Array, kinds: Array) -> tuple[Array, Matrix]:
        codes = 4 * steps + kinds
        occurs = np.bincount(codes) > 0
        table = self._intervals.exposure_table(self._jumps, *np.divmod(np.flatnonzero(occurs), 4))
        return (np.cumsum(occurs) - 1)[codes], table

    def by_interval(self, values: Vector) -> Vector:
        return np.sum([sign * np.bincount(index, values, len(table)) @ table for sign, index, table in self._parts], 0)

    def by_row(self, values: Array) -> Array:
        return reduce(np.add, (pick(sign * values @ table.T, index) for sign, index, table in self._parts))
