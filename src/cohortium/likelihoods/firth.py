"""Firth's penalty, log det(I) / 2, and its derivatives (Firth 1993).

With V = I^-1 and T_r = dI/db_r, the gradient is tr(V T_r) / 2 and the Hessian is
[tr(V dT_r/db_s) - tr(V T_r V T_s)] / 2. Given V, the gradient and the Hessian's first term are sums over rows.
"""

import numpy as np

from cohortium.arrays import Matrix, Tensor, Vector
from cohortium.likelihoods.glm import Glm
from cohortium.likelihoods.moments import blocks


def firth_penalty(information: Matrix) -> float:
    return 0.5 * float(np.linalg.slogdet(information).logabsdet)


def firth_adjustment(covariance: Matrix, slope: Tensor) -> Vector:
    return 0.5 * np.einsum("ij,ijr->r", covariance, slope)


def firth_coupling(covariance: Matrix, slope: Tensor, other_covariance: Matrix) -> Matrix:
    """The Hessian's second term, tr(V T_r W T_s) / 2, where W is V or near it."""
    coupling = 0.5 * np.einsum("rij,sji->rs", covariance @ slope, other_covariance @ slope, optimize=True)
    return (coupling + coupling.T) / 2


def firth_row_weights(point: Glm, covariance: Matrix) -> tuple[Vector, Vector]:
    """The weights whose first moment is the gradient, and those whose second moment is the Hessian's first term."""
    half_variances = np.empty(len(point.rows))
    for block in blocks(len(point.rows), len(covariance), fewest=512):
        z = point.regressors(block)
        half_variances[block] = 0.5 * np.einsum("in,in->n", covariance @ z, z)
    weights = point.rows.weighted(half_variances)
    variance = point.fitted.variance
    return weights * point.fitted.skew, weights * variance * (1 - 6 * variance)
