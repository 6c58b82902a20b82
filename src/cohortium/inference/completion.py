"""Filling in the third derivatives that privacy leaves out."""

import numpy as np

from cohortium.arrays import Array, Matrix, Tensor


def entries_with(pairs: Array, size: int) -> Array:
    """The entries of a cube that hold any marked pair. Its axes may be longer than `pairs` by a leading intercept."""
    pairs = np.pad(pairs, (size - len(pairs), 0))
    return pairs[:, :, None] | pairs[:, None, :] | pairs


def centring(information: Matrix) -> Matrix:
    """Takes (1, x) to (1, x - m), where m is the mean of x in the information."""
    move = np.eye(len(information))
    move[1:, 0] = -information[1:, 0] / information[0, 0]
    return move


def transformed(tensor: Tensor, move: Matrix) -> Tensor:
    return np.tensordot(move, move @ tensor @ move.T, 1)


def completed(slope: Tensor, information: Matrix, withheld: Array) -> Tensor:
    """A pair is withheld when one of its four cells is nearly empty, and then its product is nearly linear in the two.

    The square of a centred indicator is linear in it, which gives T_jjk = (T_jjj / I_jj) I_jk. That and T_jkk fix the
    product's regression on the two columns, and the regression gives every T_jkl.
    """
    first = len(slope) - len(withheld)
    if not withheld.any():
        return slope
    overall = slope[0, 0, 0] / information[0, 0] if first else 0.0
    move = centring(information) if first else np.eye(len(slope))
    slope, information = transformed(slope, move), (move @ information @ move.T)[first:, first:]
    inner = slope[first:, first:, first:]
    variances = np.maximum(np.diag(information), 1e-300)
    skews = np.where(np.diag(withheld), 0.0, np.einsum("jjj->j", inner) / variances)
    on_other = information / variances  # [j, k]: the regression of j on k
    unexplained = 1 - on_other * on_other.T
    own_weight = on_other.T * (skews[:, None] - on_other * skews) / np.maximum(unexplained, 1e-6)
    own_weight[np.diag_indices(len(skews))] = skews / 2
    guesses = own_weight[:, :, None] * information[:, None, :]
    guesses = (guesses + guesses.transpose(1, 0, 2)) * withheld[:, :, None]
    n_guesses = _by_each_pair(np.broadcast_to(withheld[:, :, None], inner.shape).astype(float))
    np.divide(_by_each_pair(guesses), n_guesses, out=inner, where=n_guesses > 0)
    if first:
        ratios = np.where(np.diag(withheld), overall, np.diag(slope[0])[1:] / variances)
        plane = np.where(withheld, information * (ratios[:, None] + ratios) / 2, slope[0, 1:, 1:])
        slope[0, 1:, 1:] = slope[1:, 0, 1:] = slope[1:, 1:, 0] = plane
    return transformed(slope, 2 * np.eye(len(move)) - move)


def error_of_completion(information: Matrix, withheld: Array) -> float:
    """As a share of the slope's size. Columns that are nearly uncorrelated have little in their joint entries."""
    if not withheld.any():
        return 0.0
    move = centring(information)[1:] if len(information) > len(withheld) else np.eye(len(withheld))
    centred = move @ information @ move.T
    spreads = np.sqrt(np.maximum(np.diag(centred), 1e-150))
    return min(0.1, 0.01 + 0.25 * float(np.abs(centred / np.outer(spreads, spreads))[withheld].max()))


def _by_each_pair(tensor: Tensor) -> Tensor:
    return tensor + tensor.transpose(1, 2, 0) + tensor.transpose(2, 0, 1)
