"""Attacks that try to rebuild patients from the numbers that a coordinator has read.

They know the study but not the analysis, so a new analysis needs no new attack. The continuous covariates come last
in the formula, so in any array that holds them they end an axis. Each attack proposes sets of such vectors. It is
granted the best possible weights: a patient counts as recovered if some combination of a set points at their
covariates. That is more than a real attacker could do.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.stats import beta

from cohortium.likelihoods.moments import unpacked

N_CONTINUOUS = 20  # The more there are, the rougher a match that still cannot be chance.
# The error left in a patient's covariates, in standard deviations. Knowing nothing leaves 1.
CLOSELY, ROUGHLY = 0.15, 0.3
_CHANCE_HITS = 1e-4  # expected, over all sets of one size that an attack proposes
_MOST_VECTORS = 8


@dataclass
class View:
    """What the coordinator has read of one revision."""

    n_terms: int
    rounds: list[dict[str, np.ndarray]] = field(default_factory=list)
    """The total, and each site's own or unmasked arrays."""
    requests: list = field(default_factory=list)

    def arrays(self) -> Iterator[tuple[int, str, np.ndarray]]:
        """Every way to read an array with the continuous covariates on its last axis."""
        for round, arrays in enumerate(self.rounds):
            for name, array in arrays.items():
                for reading in _readings(np.asarray(array), self.n_terms):
                    yield round, name, reading

    @cached_property
    def centres(self) -> list[np.ndarray]:
        """What sites may have taken off the covariates: zero, or any short vector in a request."""
        found = [np.zeros(N_CONTINUOUS)]
        for array in _arrays_in(self.requests):
            if array.ndim == 1 and array.dtype.kind == "f" and _holds_terms(len(array), self.n_terms):
                vector = array[-N_CONTINUOUS:]
                if np.abs(vector).max() < 0.3 and not any(np.array_equal(vector, other) for other in found):
                    found.append(vector)
        return found


def direct(views: list[View]) -> Iterator[np.ndarray]:
    """A sum over one patient: the only event, the only carrier, the last at risk."""
    for view in views:
        for _, _, array in view.arrays():
            yield from array[..., -N_CONTINUOUS:].reshape(-1, 1, N_CONTINUOUS)


def neighbouring_times(views: list[View]) -> Iterator[np.ndarray]:
    """Sums over those at risk at two neighbouring times differ by the patients who left between them."""
    for view in views:
        for _, _, array in view.arrays():
            if array.ndim == 2:
                yield from np.diff(array[:, None, -N_CONTINUOUS:], axis=0)
                yield from np.lib.stride_tricks.sliding_window_view(
                    array[:, -N_CONTINUOUS:], min(3, len(array)), axis=0
                ).transpose(0, 2, 1)


def indicators(views: list[View]) -> Iterator[np.ndarray]:
    """The rows of second and third derivatives for one or two indicators, with those of the whole."""
    for view in views:
        for arrays in view.rounds:
            readings = [each for array in arrays.values() for each in _readings(np.asarray(array), view.n_terms)]
            squares = [each for each in readings if each.ndim > 1 and len(set(each.shape)) == 1]
            for array in squares:
                whole = [0] * (len(array) > view.n_terms)
                first = len(array) - view.n_terms
                for pair in combinations(range(first, len(array) - N_CONTINUOUS), 2):
                    rows = [*whole, *pair]
                    if array.ndim == 2:
                        yield array[rows, -N_CONTINUOUS:]
                    elif array.ndim == 3:
                        cells = np.array(
                            [array[one, other, -N_CONTINUOUS:] for one, other in combinations(rows * 2, 2)]
                        )
                        cells = np.unique(cells, axis=0)
                        yield cells
                        # Without an intercept, the information supplies the lower moments.
                        for matrix in squares if not whole else ():
                            if matrix.shape == array.shape[:2]:
                                yield np.r_[cells, matrix[rows, -N_CONTINUOUS:]]


def rounds(views: list[View]) -> Iterator[np.ndarray]:
    """Two sums of one shape may differ by a site that joined late."""
    for view in views:
        arrays = [(round, array) for round, _, array in view.arrays() if array.ndim < 3]
        for (round, one), (later, other) in combinations(arrays, 2):
            if round != later and one.shape == other.shape:
                yield from _paired(one, other, view.centres)


def revisions(views: list[View]) -> Iterator[np.ndarray]:
    """The same sum in two revisions differs by the patients who came or went."""
    for old, new in combinations(views, 2):
        before = {(round, name, array.shape): array for round, name, array in old.arrays() if array.ndim < 3}
        centres = zip(old.centres[1:], new.centres[1:], strict=False)
        shifts = [np.array(pair) for pair in centres]
        for round, name, array in new.arrays():
            if (earlier := before.get((round, name, array.shape))) is not None:
                for difference in (array - earlier)[..., -N_CONTINUOUS:].reshape(-1, 1, N_CONTINUOUS):
                    yield difference
                    yield from (np.r_[difference, shift] for shift in shifts)


ATTACKS = (direct, neighbouring_times, indicators, rounds, revisions)


def errors(attack, views: list[View], patients: np.ndarray) -> np.ndarray:
    """For each patient, the root mean square error of the best match; infinite if chance could match as well."""
    centres = np.unique([centre for view in views for centre in view.centres], axis=0)
    best = np.full(len(patients), np.inf)
    for rank, bases in _bases(attack(views)).items():
        chance = _CHANCE_HITS / (len(bases) * len(patients) * len(centres))
        most_missed = beta.ppf(chance, (N_CONTINUOUS - rank) / 2, rank / 2)
        for centre in centres:
            sizes = np.linalg.norm(patients - centre, axis=1)
            directions = ((patients - centre) / sizes[:, None]).T
            for start in range(0, len(bases), 64):
                shares = (bases[start : start + 64].reshape(-1, N_CONTINUOUS) @ directions) ** 2
                missed = np.maximum(1 - shares.reshape(-1, rank, len(patients)).sum(axis=1).max(axis=0), 0)
                best = np.fmin(best, np.where(missed < most_missed, sizes * np.sqrt(missed / N_CONTINUOUS), np.inf))
    return best


def _paired(one: np.ndarray, other: np.ndarray, centres: list[np.ndarray]) -> Iterator[np.ndarray]:
    for pair in np.stack([one[..., -N_CONTINUOUS:], other[..., -N_CONTINUOUS:]], -2).reshape(-1, 2, N_CONTINUOUS):
        yield pair
        if one.ndim == 1:
            yield from (np.r_[pair, [centre]] for centre in centres[1:])


def _bases(proposed: Iterator[np.ndarray]) -> dict[int, np.ndarray]:
    """An orthonormal basis for each distinct set, by its rank."""
    by_size, by_rank = defaultdict(dict), defaultdict(list)
    for vectors in proposed:
        by_size[len(vectors)][vectors.tobytes()] = vectors
    for distinct in by_size.values():
        sets = np.array(list(distinct.values()))
        sizes = np.linalg.norm(sets, axis=2, keepdims=True)
        _, values, rows = np.linalg.svd(sets / np.where(sizes > 0, sizes, 1), full_matrices=False)
        ranks = (values > 1e-11).sum(axis=1)
        for rank in set(ranks) & set(range(1, _MOST_VECTORS + 1)):
            by_rank[rank].append(rows[ranks == rank, :rank])
    return {rank: np.concatenate(bases) for rank, bases in by_rank.items()}


def _holds_terms(length: int, n_terms: int) -> bool:
    """With room for an intercept, an outcome or a hospital's share."""
    return n_terms <= length <= n_terms + 3


def _readings(array: np.ndarray, n_terms: int) -> Iterator[np.ndarray]:
    if array.dtype.kind != "f" or not array.any():
        return
    for axis, length in enumerate(array.shape):
        moved = np.moveaxis(array, axis, -1)
        if _holds_terms(length, n_terms):
            yield from _aligned(moved, n_terms)
            if array.ndim > 1 and len(set(array.shape)) == 1:
                return  # It is symmetric.
        for size in range(n_terms, n_terms + 4):
            for order in (2, 3):
                if length == math.comb(size + order - 1, order):
                    for entries in moved.reshape(-1, length):
                        yield from _aligned(unpacked(entries, size, order), n_terms)


def _aligned(array: np.ndarray, n_terms: int) -> Iterator[np.ndarray]:
    """Extra entries may come before the terms or after them."""
    size = array.shape[-1]
    for after in range(size - n_terms + 1):
        yield array[tuple(slice(size - after) if length == size else slice(None) for length in array.shape)]


def _arrays_in(value) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray):
        yield value
    elif is_dataclass(value):
        yield from _arrays_in(vars(value))
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(each)
