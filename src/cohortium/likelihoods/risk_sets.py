"""Who is at risk at each event, as a linear map and its transpose. Both take cumulative sums, never a matrix."""

from functools import cached_property

import numpy as np

from cohortium.arrays import Array, Vector
from cohortium.likelihoods.base import Rows

# Times this close, relative to their size, differ only by rounding, as 0.1 + 0.2 and 0.3 do.
SAME_TIME = 1e-9
_LONG_ROW = 4_000


def first_of_ties(times: Vector) -> Array:
    """For sorted times, the index of the first one that is tied with each."""
    is_new = np.ones(len(times), bool)
    np.greater(times[1:] * (1 - SAME_TIME), times[:-1], out=is_new[1:])
    return np.maximum.accumulate(np.arange(len(times)) * is_new)


def sums_before(values: Array) -> Array:
    """Along the last axis, entry k adds up the first k values."""
    sums = np.empty((*values.shape[:-1], values.shape[-1] + 1))
    sums[..., 0] = 0
    _accumulate(values, sums[..., 1:])
    return sums


def sums_from(values: Array) -> Array:
    """Along the last axis, entry k adds up the values from k on."""
    sums = np.empty((*values.shape[:-1], values.shape[-1] + 1))
    sums[..., -1] = 0
    _accumulate(values[..., ::-1], sums[..., -2::-1])
    return sums


def _accumulate(values: Array, out: Array) -> None:
    """Long rows go one at a time, as only then does NumPy let other threads run."""
    for row in np.ndindex(values.shape[:-1]) if values.shape[-1] > _LONG_ROW else [()]:
        np.cumsum(values[row], axis=-1, out=out[row])


def pick(values: Array, index: Array) -> Array:
    return np.take(values, index, axis=-1, mode="clip")  # "clip" skips the bounds check and a buffered copy


class RiskSets:
    """One risk set for each event. Under Efron's rule the j-th of d tied events counts the tied at 1 - j/d."""

    def __init__(self, rows: Rows, efron: bool) -> None:
        assert rows.stop is not None
        self.rows = rows
        self.first_tied = first_of_ties(rows.stop)
        self.events = np.flatnonzero(rows.y != 0)
        self._first_at_risk = self.first_tied[self.events]
        self.tie_starts = np.flatnonzero(np.diff(self._first_at_risk, prepend=-1))
        self.tie_sizes = np.diff(self.tie_starts, append=len(self.events))
        self._fractions = None
        if efron and len(self.tie_starts) < len(self.events):
            position = np.arange(len(self.events)) - np.repeat(self.tie_starts, self.tie_sizes)
            self._fractions = position / np.repeat(self.tie_sizes, self.tie_sizes)
        # For each row, how many risk sets come up to its exit, and up to its entry.
        self._exits = np.cumsum(np.bincount(self._first_at_risk, minlength=len(rows)))
        self._entries = None
        if rows.start is not None:
            entries = np.searchsorted(rows.stop[self._first_at_risk], rows.start * (1 + SAME_TIME), "right")
            entries[self.events] = np.minimum(entries[self.events], np.repeat(self.tie_starts, self.tie_sizes))
            self._entries = np.minimum(entries, self._exits)
            self._by_entry = np.argsort(self._entries, kind="stable")
            self._first_to_enter = np.searchsorted(self._entries[self._by_entry], np.arange(len(self.events)), "right")

    @cached_property
    def weights(self) -> Vector:
        """Each risk set's weight: the mean weight of its tied events."""
        if self.rows.weights is None:
            return np.ones(len(self.events))
        return self.tie_means(self.rows.weights[self.events])

    def totals(self, values: Array) -> Array:
        """From values by row, along the last axis, to their sum in each risk set."""
        totals = pick(sums_from(values), self._first_at_risk)
        if self._entries is not None:
            totals -= pick(sums_from(pick(values, self._by_entry)), self._first_to_enter)
        if self._fractions is not None:
            totals -= self._fractions * self._tie_sums(pick(values, self.events))
        return totals

    def exposures(self, jumps: Array) -> Array:
        """From values by risk set to each row's sum over the sets that it is in."""
        cumulative = sums_before(jumps)
        exposures = pick(cumulative, self._exits)
        if self._entries is not None:
            exposures -= pick(cumulative, self._entries)
        if self._fractions is not None:
            exposures[..., self.events] -= self._tie_sums(self._fractions * jumps)
        return exposures

    def tie_means(self, values: Array) -> Array:
        if len(self.tie_starts) == len(self.events):
            return values
        return self._tie_sums(values) / np.repeat(self.tie_sizes, self.tie_sizes)

    def _tie_sums(self, values: Array) -> Array:
        return np.repeat(np.add.reduceat(values, self.tie_starts, axis=-1), self.tie_sizes, axis=-1)

    def censoring_term(self, x: Array, risks: Vector, jumps: Vector, means: Array) -> Array | float:
        """What estimating the censoring curve adds to the rows' contributions. Cox estimates none."""
        return 0.0


class SubdistributionRiskSets(RiskSets):
    """Fine and Gray's (1999): after a competing event at s, a patient stays with the weight G(t-) / G(s-).

    G is the Kaplan-Meier curve of censoring. The weight factorises, so it too needs only cumulative sums.
    """

    def __init__(self, rows: Rows, efron: bool) -> None:
        assert rows.competing is not None
        super().__init__(rows, efron)
        n = len(rows)
        self._competing = np.flatnonzero(rows.competing)
        self._censored = np.flatnonzero(~rows.competing & (rows.y == 0))
        self._first_tied_with_censored = self.first_tied[self._censored]
        weights = rows.weighted(np.ones(n))
        self._followed = sums_from(weights)[:-1]
        leaving = np.bincount(self._first_tied_with_censored, weights[self._censored], n)
        uncensored = np.r_[1.0, np.cumprod(1 - leaving / self._followed)]
        self._uncensored_at_events = uncensored[self._first_at_risk]
        self._uncensored_at_competing = uncensored[self.first_tied[self._competing]]
        self._competing_before_events = np.searchsorted(self._competing, self._first_at_risk)

    def totals(self, values: Array) -> Array:
        staying = pick(self._staying(values), self._competing_before_events)
        return super().totals(values) + self._uncensored_at_events * staying

    def exposures(self, jumps: Array) -> Array:
        exposures = super().exposures(jumps)
        later = pick(sums_from(self._uncensored_at_events * jumps), self._exits[self._competing])
        exposures[..., self._competing] += later / self._uncensored_at_competing
        return exposures

    def censoring_term(self, x: Array, risks: Vector, jumps: Vector, means: Array) -> Array:
        """The integral of q(u) / at risk(u) over each row's censoring martingale.

        q(u) is the part of the score that comes from competing events before u, at event times from u on.
        """
        earlier, later, n_censored_by = self._around_censoring
        weighted_jumps = self._uncensored_at_events * jumps
        q = pick(self._staying(x * risks), earlier) * pick(sums_from(weighted_jumps), later)
        q -= pick(self._staying(risks), earlier) * pick(sums_from(means * weighted_jumps), later)
        followed = self._followed[self._first_tied_with_censored]
        q /= followed
        term = pick(sums_before(q / -followed), n_censored_by)
        term[..., self._censored] += q
        return term

    @cached_property
    def _around_censoring(self) -> tuple[Array, Array, Array]:
        first = self._first_tied_with_censored
        n_censored_by = np.cumsum(np.bincount(first, minlength=len(self.rows)))
        return np.searchsorted(self._competing, first), np.searchsorted(self.events, first), n_censored_by

    def _staying(self, values: Array) -> Array:
        return sums_before(pick(values, self._competing) / self._uncensored_at_competing)


def risk_sets(rows: Rows, efron: bool) -> RiskSets:
    return (RiskSets if rows.competing is None else SubdistributionRiskSets)(rows, efron)
