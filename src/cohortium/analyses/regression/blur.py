"""Blurring the weight that a patient has in a sum.

A fitted risk, known to fifteen digits, spells out the covariates that it came from. Wherever a sum may single out one
patient's, it is rounded first. Everything here depends on the rows' contents, not on their order or their units.
"""

import numpy as np

from cohortium.arrays import Vector, reciprocal
from cohortium.likelihoods.base import Rows
from cohortium.likelihoods.moments import blocks


def scatter(rows: Rows) -> Vector:
    """A number in [0, 1) for each row that behaves as if drawn at random, even among rows that are alike."""
    n, p = rows.x.shape
    if not n:
        return np.empty(0)
    spreads = np.concatenate([np.zeros(0), *(rows.x[:, block].std(axis=0) for block in blocks(p, n))])
    key = rows.x @ (np.cos(np.arange(p)) * reciprocal(spreads))
    for turn, values in enumerate((rows.y, rows.offset, rows.weights, rows.start, rows.stop, rows.competing), p):
        if values is not None and (spread := values.std()) > 1e-9 * abs(values.mean()):
            key += values * (np.cos(turn) / spread)
    ranks = np.empty(n, np.uint64)
    ranks[np.argsort(key)] = np.arange(n, 2 * n)  # one more row changes every draw
    return (ranks**3 * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11)) / 2.0**53


def rounded(values: Vector, step: float, shifts: Vector | float = 0.0) -> Vector:
    """To a grid that each row shifts by its own share of a step, so that the errors of like rows cancel."""
    return step * (np.round(values / step + shifts) - shifts)


def rounded_in_size(values: Vector, step: float, shifts: Vector | float = 0.0) -> Vector:
    """`step` is relative."""
    sizes = np.log(np.maximum(np.abs(values), 1e-300))
    return np.sign(values) * np.exp(rounded(sizes, step, shifts))
