"""A large site's rows in brief: the spread of its columns, and a weighted sample that keeps the rows that matter."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cohortium.arrays import Array, Matrix, Vector, reciprocal
from cohortium.likelihoods.base import Rows
from cohortium.likelihoods.moments import blocks

# A start from one row in 25 is about five standard errors off, which one extrapolated step still covers.
_ONE_IN = 25
_FEWEST_IN_NETWORK = 40_000
_FEWEST_AT_SITE = 1_000
_FEWEST_PER_TERM = 30
_FEWEST_TO_SHOW_OUTLIERS = 12


@dataclass(frozen=True)
class Spread:
    means: Vector
    variances: Vector
    outlyingness: Vector
    """Each row's mean squared z-score."""
    farthest: Vector
    """Each column's largest squared distance from its mean."""

    @property
    def outliers(self) -> Vector:
        """For each column, the squared z-score of its farthest value among the others."""
        n = len(self.outlyingness)
        if n < _FEWEST_TO_SHOW_OUTLIERS:
            return np.zeros(len(self.means))
        others = np.maximum(self.variances - self.farthest / (n - 1), 1e-6 * self.variances)
        return self.farthest * reciprocal(others)


def spread_of(x: Matrix) -> Spread:
    n, p = x.shape
    (means, variances, farthest), outlyingness = np.zeros((3, p)), np.zeros(n)
    shares, buffer = np.full(n, 1 / max(n, 1)), None
    for block in blocks(p, n) if n else ():
        columns = x.T[block]
        means[block] = columns.mean(axis=1)
        buffer = np.empty_like(columns) if buffer is None else buffer[: len(columns)]
        squares = np.square(np.subtract(columns, means[block, None], out=buffer), out=buffer)
        variances[block], farthest[block] = squares @ shares, squares.max(axis=1)
        squares *= reciprocal(variances[block] * p)[:, None]
        outlyingness += squares[0] if len(squares) == 1 else squares.sum(axis=0)
    return Spread(means, variances, outlyingness, farthest)


def thinned(rows: Rows, outlyingness: Callable[[], Vector], n_sites: int, spared: Callable[[], Array]) -> Rows:
    """A systematic sample, weighted to stand for all rows. Rare outcomes and rare covariates are kept first."""
    n, p = rows.x.shape
    wanted = max(n // _ONE_IN, _FEWEST_IN_NETWORK // n_sites, _FEWEST_AT_SITE, _FEWEST_PER_TERM * p)
    if n <= 2 * wanted:
        return rows
    is_event = rows.y != 0
    n_events = int(np.count_nonzero(is_event))
    chances = rows.weighted((1 + outlyingness()) * np.where(is_event, 1 / max(n_events, 1), 1 / max(n - n_events, 1)))
    chances *= wanted / chances.sum()
    chances[spared()] = 1
    if rows.stop is not None:
        chances[-_FEWEST_PER_TERM * 2 :] = 1  # the last risk sets are small already
    np.minimum(chances, 1, out=chances)
    # Events and the rest are counted off apart, so that the sample holds each in due measure.
    index = np.sort(np.concatenate([_every_nth(np.flatnonzero(part), chances) for part in (is_event, ~is_event)]))
    return rows.take(index).reweighted(1 / chances[index])


def _every_nth(index: Array, chances: Vector) -> Array:
    cumulative = np.cumsum(chances[index])
    return index[np.searchsorted(cumulative, np.arange(0.5, cumulative[-1] if len(index) else 0))]
