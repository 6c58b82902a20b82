"""Greedy nearest-neighbour matching on a score, without replacement."""

import sys
from dataclasses import dataclass

import numpy as np

from cohortium.arrays import Array, Vector

NO_MATCH = -1


@dataclass(frozen=True)
class Matches:
    treated: Array
    """The row of each matched treated patient."""
    controls: Array
    """For each of them, the rows of up to `ratio` controls, nearest first, and then NO_MATCH."""

    def weights(self, n_rows: int) -> Vector:
        """1 for a matched treated patient, 1/k for each of their k controls, and 0 for everyone else."""
        found = self.controls != NO_MATCH
        sizes = found.sum(axis=1)
        weights = np.zeros(n_rows)
        weights[self.treated] = 1
        weights[self.controls[found]] = np.repeat(1 / sizes, sizes)
        return weights

    def take(self, sets: Array | slice) -> "Matches":
        return Matches(self.treated[sets], self.controls[sets])


def match(
    score: Vector, is_treated: Array, ratio: int = 1, caliper: float = np.inf, strata: Array | None = None
) -> Matches:
    """Each treated patient, largest score first, takes the nearest free control of their stratum.

    Everyone has a first turn before anyone has a second. `caliper` is the widest gap allowed, in the score's units.
    `strata` are codes from 0 up. Tied scores are settled by the order of the rows.
    """
    rows, values = _fenced_order(score, strata)
    treated = np.append(is_treated, False)[rows]
    free = ~treated
    seekers = places = np.flatnonzero(treated)
    slots = np.arange(len(seekers))
    controls = np.full((len(seekers), ratio), NO_MATCH)
    for turn in range(ratio):
        pool = np.flatnonzero(free)
        picks = _sweep(values[places], np.cumsum(free)[places], values[pool], min(caliper, sys.float_info.max))
        found = picks != NO_MATCH
        # Whoever found nobody this turn would find nobody in the next.
        places, slots, taken = places[found], slots[found], pool[picks[found]]
        controls[slots, turn] = rows[taken]
        free[taken] = False
    return Matches(rows[seekers], controls).take(controls[:, 0] != NO_MATCH)


def _fenced_order(score: Vector, strata: Array | None) -> tuple[Array, Vector]:
    """Rows and scores by stratum, largest first. Infinite scores, in row NO_MATCH, fence each stratum in."""
    rows = np.argsort(-score)
    values = score[rows]
    tied = values[1:] == values[:-1]
    if tied.any():  # Cheaper than a stable sort of the scores.
        rows = np.sort(np.append(0, np.cumsum(~tied)) * len(rows) + rows) % len(rows)
    edges = np.array([0, len(rows)])
    if strata is not None:
        rows = rows[np.argsort(strata[rows], kind="stable")]
        values = score[rows]
        edges = np.concatenate([[0], np.flatnonzero(np.diff(strata[rows])) + 1, [len(rows)]])
    fences = np.repeat(edges, 2)[1:-1]
    return np.insert(rows, fences, NO_MATCH), np.insert(values, fences, np.tile([np.inf, -np.inf], len(edges) - 1))


def _sweep(seekers: Vector, n_above: Array, pool: Vector, caliper: float) -> Array:
    """One turn, from the top down. The nearest free control is the last one passed over or the next one ahead."""
    scores = pool.tolist()
    passed: list[int] = []
    ahead = 0
    picks = []
    for score, place in zip(seekers.tolist(), n_above.tolist(), strict=True):
        if place > ahead:
            passed += range(ahead, place)
            ahead = place
        up, down = scores[passed[-1]] - score, score - scores[ahead]
        if up <= down:
            picks.append(passed.pop() if up <= caliper else NO_MATCH)
        elif down <= caliper:
            picks.append(ahead)
            ahead += 1
        else:
            picks.append(NO_MATCH)
    return np.array(picks, dtype=np.intp)
