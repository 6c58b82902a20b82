"""The network's Kaplan-Meier and Aalen-Johansen curves, from its counts by step of time."""

import math
from itertools import compress

import numpy as np

from cohortium.analyses.cells import shown
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.time_table import TimeTable, step_of
from cohortium.analyses.result import Listing, Row
from cohortium.arrays import Array, Vector
from cohortium.inference.intervals import Z_95

_MOST_POINTS, _MOST_ROUND_TIMES = 50, 40


def curves(layout: Layout, times: TimeTable) -> Listing:
    is_survival = layout.model.kind == "cox"
    rows: list[Row] = []
    for position, label in enumerate(layout.causes.values(), 1):
        events = times.exits[position]
        if events.sum() < max(layout.min_cell, 1):
            continue
        incidence, variance = _incidence(times, events)
        for time, step in _points(layout, times, events):
            value = 1 - incidence[step] if is_survival else incidence[step]
            row = {"time": time, "at_risk": shown(times.followed[step], layout.min_cell)}
            row |= {"survival" if is_survival else "incidence": float(value)} | _limits(value, variance[step])
            rows.append(row if is_survival else {"cause": label} | row)
    title = "Survival in the network" if is_survival else "Cumulative incidence in the network"
    return Listing(title, rows, "Unadjusted and unweighted, with 95% limits on the log-log scale.")


def _incidence(times: TimeTable, events: Vector) -> tuple[Vector, Vector]:
    """With one cause, this is one minus Kaplan-Meier, and the delta method's variance is Greenwood's."""
    at_risk, all_events = np.maximum(times.at_risk, 1), times.exits[1:].sum(axis=0)
    before = np.r_[1, np.cumprod(1 - all_events / at_risk)[:-1]]
    incidence = np.cumsum(before * events / at_risk)
    greenwood = all_events / at_risk / np.where(at_risk > all_events, at_risk - all_events, np.inf)
    cross = before * events / at_risk**2
    squares = incidence**2 * np.cumsum(greenwood) - 2 * incidence * np.cumsum(greenwood * incidence)
    variance = squares + np.cumsum(greenwood * incidence**2 + before * cross * (1 - events / at_risk))
    variance -= 2 * (incidence * np.cumsum(cross) - np.cumsum(cross * incidence))
    return incidence, np.maximum(variance, 0)


def _points(layout: Layout, times: TimeTable, events: Array) -> list[tuple[float, int]]:
    """The study's own times within follow-up, or else times that have enough events between them."""
    if asked := sorted(layout.model.curve_times):
        steps = step_of(times.edges, np.array(asked))
        is_followed = np.cumsum(times.exits.sum(axis=0)[::-1])[::-1] > 0
        return [(time, int(step)) for time, step in zip(asked, steps, strict=True) if is_followed[step]]
    cumulative = np.cumsum(events)
    gap = max(layout.min_cell, cumulative[-1] // _MOST_POINTS, 1)
    points, reached = [], 0
    while (step := int(np.searchsorted(cumulative, reached + gap))) < len(events):
        reached = cumulative[step]
        if 0 < cumulative[-1] - reached < gap:
            step, reached = int(np.searchsorted(cumulative, cumulative[-1])), cumulative[-1]
        points.append((float(times.edges[step]), step))
    rounded = _round_points(layout, times, cumulative)
    is_clear = [all(abs(cumulative[step] - cumulative[at]) >= gap for _, at in rounded) for _, step in points]
    return sorted({*rounded, *compress(points, is_clear), *points[-1:]})


def _round_points(layout: Layout, times: TimeTable, cumulative: Array) -> list[tuple[float, int]]:
    """The round times on the grid, for a figure's numbers at risk, that set no small group of events apart."""
    points, counts = [], [0, cumulative[-1]]
    for time in _round_times(times.edges[0], times.edges[-1]):
        step = int(step_of(times.edges, np.array([time]))[0])
        is_clear = not any(0 < abs(cumulative[step] - count) < layout.min_cell for count in counts)
        if times.edges[step] == time and times.followed[step] and is_clear:
            points.append((time, step))
            counts.append(cumulative[step])
    return points


def _round_times(low: float, high: float) -> list[float]:
    """The roundest first. Each possible step divides the next, so strata of unequal follow-up share times."""
    decade = 10.0 ** np.floor(np.log10(max(high, 1e-9) / _MOST_ROUND_TIMES))
    step = next(decade * factor for factor in (1, 5, 10) if decade * factor * _MOST_ROUND_TIMES >= high)
    multiples = sorted(range(_MOST_ROUND_TIMES + 1), key=lambda multiple: -math.gcd(multiple, 20))
    return [time for multiple in multiples if low <= (time := float(f"{step * multiple:.9g}")) <= high]


def _limits(value: float, variance: float) -> Row:
    if not 1e-12 < value < 1 - 1e-12:
        return {"conf_low": None, "conf_high": None}
    stretch = np.exp(min(Z_95 * np.sqrt(variance) / abs(value * np.log(value)), 50))
    return {"conf_low": float(value**stretch), "conf_high": float(value ** (1 / stretch))}


def marked_times(layout: Layout, low: float, high: float) -> list[float]:
    """The times that must be edges of the grid."""
    shown_times = layout.model.curve_times or _round_times(low, high)
    return [time for time in (*layout.change_times, *shown_times) if low < time < high]
