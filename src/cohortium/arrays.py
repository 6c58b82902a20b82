"""Names for the shapes of arrays, and small operations that keep to them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Vector: TypeAlias = Array
Matrix: TypeAlias = Array
Tensor: TypeAlias = Array


def reciprocal(values: Vector) -> Vector:
    """With 0 for 1/0."""
    return np.divide(1.0, values, out=np.zeros(len(values)), where=values != 0)


def rows_of(x: Matrix, index: Array) -> Matrix:
    """`x[index]`, with each column contiguous. One `np.take` would first copy all of a slice."""
    taken = np.empty((x.shape[1], len(index)))
    for column, out in zip(x.T, taken, strict=True):
        np.take(column, index, out=out, mode="clip")  # "clip" skips a buffered copy
    return taken.T
