"""Weighted second and third moments of the rows of a matrix, in blocks that stay in the processor's cache."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from cohortium.arrays import Array, Matrix, Tensor, Vector

_NUMBERS_IN_CACHE = 80_000


def blocks(length: int, width: int, fewest: int = 1) -> Iterator[slice]:
    """Slices of `range(length)`, for items that hold `width` numbers each."""
    size = max(_NUMBERS_IN_CACHE // max(width, 1), fewest)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def column_sums(x: Matrix, weights: Vector) -> Vector:
    """Sum of w x. Long columns go one at a time, as only then does NumPy let other threads run."""
    return np.array([np.dot(weights, column) for column in x.T]) if len(x) > _NUMBERS_IN_CACHE // 4 else weights @ x


def gram(x: Matrix, weights: Vector) -> Matrix:
    """Sum of w x x'."""
    if weights.min(initial=0) < 0:
        return gram(x, np.maximum(weights, 0)) - gram(x, np.maximum(-weights, 0))
    n, p = x.shape
    total, roots = np.zeros((p, p)), np.sqrt(weights)
    for block in blocks(n, p, fewest=512):
        columns = x[block].T * roots[block]
        total += np.dot(columns, columns.T)  # unlike @, it lets other threads run even if the result is small
    return total


def cube(x: Matrix, z: Matrix) -> Tensor:
    """Sum of x x z over rows, made symmetric. With z = w x it is the weighted third moment."""
    n, p = x.shape
    first, second = np.triu_indices(p)
    packed = np.zeros((len(first), p))
    for block in blocks(n, len(first), fewest=128):
        columns = np.ascontiguousarray(x[block].T)
        products = columns[first]
        products *= columns[second]
        packed += products @ z[block]
    total = np.empty((p, p, p))
    total[first, second] = total[second, first] = packed
    return symmetrised(total)


def symmetrised(tensor: Tensor) -> Tensor:
    """For a tensor that is already symmetric in two of its axes."""
    return (tensor + tensor.transpose(1, 2, 0) + tensor.transpose(2, 0, 1)) / 3


def by_cluster(contributions: Matrix, clusters: Array | None) -> Matrix:
    if clusters is None or not len(clusters):
        return contributions
    return np.array([np.bincount(clusters, column) for column in contributions])


def packed(symmetric: Array) -> Vector:
    """The distinct entries of a symmetric matrix or tensor."""
    return symmetric.ravel()[_packing(len(symmetric), symmetric.ndim)[0]]


def unpacked(entries: Vector, size: int, ndim: int = 2) -> Array:
    return entries[_packing(size, ndim)[1]].reshape((size,) * ndim)


@lru_cache(maxsize=8)
def _packing(size: int, ndim: int) -> tuple[Array, Array]:
    shape = (size,) * ndim
    representative = np.ravel_multi_index(tuple(np.sort(np.indices(shape).reshape(ndim, -1), axis=0)), shape)
    is_kept = representative == np.arange(len(representative))
    return np.flatnonzero(is_kept), (np.cumsum(is_kept) - 1)[representative]
