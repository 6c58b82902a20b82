"""A site's matches for every comparison, less any that would let two sums be subtracted down to a few patients."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from cohortium.analyses.did.patients import Patients
from cohortium.analyses.protocol import Request
from cohortium.arrays import Array
from cohortium.inference.matching import NO_MATCH, Matches, match
from cohortium.study.models.did import Did


@dataclass(frozen=True)
class Pairing:
    found: Matches
    kept: Matches
    """Rows are those of the site's whole cohort."""


def pairings(patients: Patients, model: Did, request: Request) -> dict[int, Pairing]:
    """By group, for the comparisons that have a propensity model."""
    scores = {group: each for group, each in enumerate(request["scores"]) if each is not None}
    key = ("pairings", request["floor"], *((group, each["slopes"].tobytes()) for group, each in scores.items()))
    if key not in patients.memo:
        spare = _spare(patients, model, request["sizes"], request["floor"])
        done: dict[int, Pairing] = {}
        for group, each in scores.items():
            found = _match(patients, model, group, each)
            earlier = [pairing.kept for pairing in done.values()]
            done[group] = Pairing(found, _released(found, patients.group, group, spare, earlier, request["floor"]))
        patients.memo[key] = done
    return patients.memo[key]


def _match(patients: Patients, model: Did, group: int, score: dict[str, Array]) -> Matches:
    """Closest sets first. The site's intercept cancels from every gap, and from the logit's spread within the site."""
    logit, exact = np.zeros(len(patients.group)), list(patients.exact)
    # Column by column, so that equal rows get equal scores; a matrix product rounds by position.
    for index, column in enumerate(patients.design.x.T):
        if index in score["infinite"] and len(np.unique(column)) <= 2:
            # That is what an infinite slope means. In the score it would inflate the spread, and so the caliper.
            exact.append(column)
        else:
            logit += score["slopes"][index] * column
    compared = (patients.group == 0) | (patients.group == group)
    rows = np.flatnonzero(compared)
    ordered = np.sort(logit[rows])
    if (ordered[1:] == ordered[:-1]).any():
        rows = patients.lottery[compared[patients.lottery]]
    caliper = model.caliper * ordered.std(ddof=1) if len(rows) > 1 else 0.0
    strata = reduce(_refined, (column[rows] for column in exact), np.zeros(len(rows), np.intp)) if exact else None
    found = match(logit[rows], patients.group[rows] == group, model.ratio, caliper, strata)
    found = Matches(rows[found.treated], np.where(found.controls == NO_MATCH, NO_MATCH, rows[found.controls]))
    return found.take(np.argsort(abs(logit[found.treated] - logit[found.controls[:, 0]]), kind="stable"))


def _refined(codes: Array, column: Array) -> Array:
    """A code for each combination of an earlier code and a value."""
    values, within = np.unique(column, return_inverse=True)
    return np.unique(codes * len(values) + within, return_inverse=True)[1]


def _spare(patients: Patients, model: Did, sizes: Array, floor: int) -> Array:
    """How many patients of each group this site must leave unmatched.

    Where outcomes are also summed over whole groups, the difference is the unmatched. Each site leaves its share of
    the floor, so the network always leaves enough without a round to agree on it.
    """
    own = np.bincount(patients.group, minlength=len(sizes))
    if not model.sums_whole_groups:
        return np.zeros_like(own)
    return -(-floor * own // np.maximum(sizes, 1))


def _released(found: Matches, groups: Array, group: int, spare: Array, earlier: list[Matches], floor: int) -> Matches:
    """Give up the widest sets until enough are unmatched, and the reference differs enough between comparisons."""
    if not floor or not (earlier or spare.any()):
        return found
    reference, treated = groups == 0, groups == group
    others = [matches.weights(len(groups))[reference] for matches in earlier]
    while len(found.treated):
        weights = found.weights(len(groups))
        own = weights[reference]
        shortfalls = [spare[0] - np.sum(own == 0), spare[group] - np.sum(weights[treated] == 0)]
        shortfalls += [floor - np.sum(own != other) for other in others if np.any((own == other) & (own > 0))]
        if max(shortfalls) <= 0:
            break
        found = found.take(slice(-max(shortfalls)))
    return found
