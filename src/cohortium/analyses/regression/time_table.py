"""The network's entries, events and exits on a fine grid of time. These counts hold no covariates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cohortium.analyses.protocol import Sums
from cohortium.analyses.regression.site import Site
from cohortium.arrays import Array, Matrix, Vector
from cohortium.likelihoods.risk_sets import SAME_TIME, first_of_ties, sums_before

STEPS = 1024
# The grid is too coarse if the order that it loses could move an estimate by this many standard errors.
_TOLERATED_LOSS = 0.03


def first_grid(low: float, high: float, marked: list[float]) -> Vector:
    """Equal steps, with shorter ones early on, where skewed times crowd. Each marked time gets a step to itself."""
    shares = np.r_[np.linspace(0, 1, STEPS + 1), 2.0 ** (-5 - np.arange(1, 129) / 8)]
    around_marks = np.outer(marked, [1 - 3 * SAME_TIME, 1]).ravel()
    return np.unique(np.r_[low + (high - low) * shares, around_marks])


def step_of(edges: Vector, times: Vector) -> Array:
    """Step s holds the times in (edges[s - 1], edges[s]]."""
    return np.minimum(np.searchsorted(edges, times * (1 - SAME_TIME)), len(edges) - 1)


def time_sums(site: Site, edges: Vector) -> Sums:
    layout, size = site.layout, len(edges)
    formula, columns = layout.formula, site.given.columns
    assert formula.stop
    stop, codes = columns[formula.stop], columns[formula.response.column].astype(np.intp)
    # Rows of the table: censored, each cause asked about, and any other cause.
    kinds = np.full(max(*layout.causes, codes.max(initial=0)) + 1, len(layout.causes) + 1)
    kinds[[0, *layout.causes]] = np.arange(len(layout.causes) + 1)
    n_kinds = len(layout.causes) + 1 + (layout.model.cause is not None)
    bounds = np.r_[0, np.searchsorted(stop * (1 - SAME_TIME), edges[:-1], "right"), len(stop)]
    steps = np.repeat(np.arange(size), np.diff(bounds))
    ties = np.diff(sums_before(np.arange(len(stop)) - first_of_ties(stop))[bounds]).astype(np.int64)
    leaving = np.diff(bounds)
    counts = {
        "exits": np.bincount(kinds[codes] * size + steps, minlength=n_kinds * size).reshape(n_kinds, size),
        "pairs_leaving": leaving * (leaving - 1) // 2,
        "pairs_tied": ties,
    }
    if formula.start:
        counts["entries"] = np.bincount(step_of(edges, columns[formula.start]), minlength=size)
    if layout.shares_hazard and not layout.setting.masked:
        counts["leaving_by_site"] = np.outer([name == site.name for name in layout.setting.sites], leaving)
    words = f"How many patients enter, have an event and leave in each of {size:,} steps of time, with no covariates"
    return Sums().add(words, **counts)


@dataclass(frozen=True)
class TimeTable:
    edges: Vector
    counts: dict[str, Array]

    @property
    def exits(self) -> Matrix:
        """Kinds of exit by steps: censored, then each cause."""
        return self.counts["exits"]

    @cached_property
    def tied(self) -> Vector:
        """The chance that two patients who leave in a step leave at the same time. Few pairs borrow from all steps."""
        pairs, tied = self.counts["pairs_leaving"], self.counts["pairs_tied"]
        usual = np.mean(tied[pairs > 0] / pairs[pairs > 0]) if pairs.any() else 0.0
        return (tied + usual) / (pairs + 1)

    @cached_property
    def followed(self) -> Vector:
        """Patients in the study as each step begins."""
        leaving = self.exits.sum(axis=0)
        entered = sums_before(self.counts["entries"])[:-1] if "entries" in self.counts else leaving.sum()
        return entered - sums_before(leaving)[:-1]

    @cached_property
    def at_risk(self) -> Vector:
        """At a step's events. Those who come or go at other times within it count as half."""
        coming = self.counts.get("entries", 0) - self.exits[0]
        return np.maximum(self.followed + coming * (1 - self.tied) / 2, self.exits[1:].sum(axis=0))

    def finer_grid(self) -> Vector | None:
        """More edges, if steps lump together so many different times that their order would matter."""
        events = self.exits[1:].sum(axis=0)
        others = np.maximum(self.exits.sum(axis=0) + self.counts.get("entries", 0) - 1, 0)
        turnover = np.minimum(others / np.maximum(self.at_risk, 1), 1)
        loss = events * (1 - self.tied) * turnover**2 / 12
        widths = np.diff(self.edges, prepend=self.edges[0])
        loss[widths <= 4 * SAME_TIME * self.edges] = 0
        # Lost order adds noise in a small study, and a bias that outgrows the standard error in a large one.
        if loss.sum() <= min(_TOLERATED_LOSS**2 * events.sum(), _TOLERATED_LOSS * np.sqrt(events.sum())) + 0.05:
            return None
        pieces = np.ceil(STEPS * np.cbrt(loss) / np.cbrt(loss).sum()).astype(int)
        added = [
            np.linspace(self.edges[step] - widths[step], self.edges[step], pieces[step] + 1)[1:-1]
            for step in np.flatnonzero(pieces > 1)
        ]
        return np.unique(np.concatenate([self.edges, *added]))
