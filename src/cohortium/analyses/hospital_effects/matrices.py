"""Information matrices, handled so that the columns' units do not matter."""

import numpy as np

from cohortium.arrays import Array, Matrix

_COLLINEAR = 1e-9


def inverse_of(information: Matrix, kept: Array) -> Matrix:
    """Of the `kept` rows and columns, with 0 for the rest."""
    inverse, block = np.zeros_like(information), np.ix_(kept, kept)
    scale = np.outer(*[information.diagonal()[kept] ** -0.5] * 2)
    inverse[block] = np.linalg.inv(information[block] * scale) * scale
    return inverse


def independent(information: Matrix) -> Array:
    """Which columns the earlier ones leave something to say."""
    left, kept = information.copy(), np.zeros(len(information), bool)
    for index in range(len(left)):
        kept[index] = left[index, index] > _COLLINEAR * information[index, index] > 0
        if kept[index]:
            left -= np.outer(left[index], left[index] / left[index, index])
    return kept
