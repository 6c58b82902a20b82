"""ODAC's sums at each event time, from which the coordinator gets the derivatives of the pooled partial likelihood.

Over those at risk at a time, with r = exp(x'b): U = sum r, W = sum r x and Z = sum r x x'. Neighbouring sums differ by
the patients who left between them, which is why a site must consent to this in so many words.
"""

from functools import reduce

import numpy as np

from cohortium.analyses.regression.layout import Layout
from cohortium.arrays import Array, Matrix, Vector
from cohortium.errors import FitError
from cohortium.likelihoods.base import LARGEST_EXPONENT, Rows
from cohortium.likelihoods.moments import gram
from cohortium.likelihoods.risk_sets import SAME_TIME, first_of_ties, sums_from

# Numbers in one site's message.
_MOST_NUMBERS = 4_000_000


def distinct(times: Vector) -> Vector:
    times = np.sort(times)
    return times[np.unique(first_of_ties(times))]


def event_times(rows: Rows) -> Vector:
    assert rows.stop is not None
    return distinct(rows.stop[rows.y != 0])


def check_size(layout: Layout, times: Vector) -> None:
    size = len(layout.names) + 1
    if len(times) * size * (size + 1) > _MOST_NUMBERS:
        raise FitError(
            f"ODAC would send sums at {len(times):,} event times, which is too many for {size - 1} coefficients. "
            'Round the times, or use estimator = "auto".'
        )


def per_time_sums(rows: Rows, centre: Vector, times: Vector, coefficients: Vector, efron: bool) -> dict[str, Array]:
    """A column of `at_risk` is the upper triangle of [[U, W'], [W, Z]] at one time, with x taken about `centre`."""
    assert rows.stop is not None
    z = np.vstack([np.ones(len(rows)), rows.x.T - centre[:, None]])
    eta = coefficients @ z[1:] + (0 if rows.offset is None else rows.offset)
    risks = np.exp(np.clip(eta, -LARGEST_EXPONENT, LARGEST_EXPONENT))
    # For each row, how many of the times come up to its exit, and up to its entry.
    exits = np.searchsorted(times, rows.stop * (1 + SAME_TIME), "right")
    events = np.flatnonzero(rows.y != 0)

    def by_time(places: Array, index: Array | slice = slice(None)) -> Matrix:
        weighted, plain = z[:, index] * risks[index], z[:, index]
        pairs = zip(*np.triu_indices(len(z)), strict=True)
        return np.array([np.bincount(places, weighted[j] * plain[k], len(times) + 1)[1:] for j, k in pairs], float)

    leaving = by_time(exits)
    if rows.start is not None:
        leaving -= by_time(np.searchsorted(times, rows.start * (1 + SAME_TIME), "right"))
    sums = {
        "at_risk": sums_from(leaving)[:, :-1],
        "events": np.bincount(exits[events], minlength=len(times) + 1)[1:],
        "event_covariates": z[1:, events].sum(axis=1),
    }
    return sums | ({"failing": by_time(exits[events], events)} if efron else {})


def derivatives(by_site: list[dict[str, Array]]) -> tuple[Vector, Matrix]:
    """The score and the information, from the sums of all sites. Efron's rule also needs those over the tied events."""
    sums = {name: reduce(np.add, (each[name] for each in by_site)) for name in by_site[0]}
    size, counts = len(sums["event_covariates"]) + 1, sums["events"]
    at_risk = sums["at_risk"]
    failing = sums.get("failing", np.zeros_like(at_risk))
    time = np.repeat(np.arange(len(counts)), counts)
    fractions = (np.arange(len(time)) - (np.cumsum(counts) - counts)[time]) / counts[time]
    first = at_risk[:size, time] - fractions * failing[:size, time]
    means = first[1:] / first[0]
    moments = np.zeros((size, size))
    jumps, tied_jumps = (np.bincount(time, share / first[0], len(counts)) for share in (1, fractions))
    moments[np.triu_indices(size)] = at_risk @ jumps - failing @ tied_jumps
    second = (moments + np.triu(moments, 1).T)[1:, 1:]
    return sums["event_covariates"] - means.sum(axis=1), second - gram(means.T, np.ones(len(time)))
