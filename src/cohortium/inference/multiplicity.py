"""P-values adjusted for testing many outcomes."""

import numpy as np

from cohortium.arrays import Vector


def adjusted(p_values: Vector, method: str) -> Vector:
    """`holm` bounds the chance of any false finding; `fdr` (Benjamini and Hochberg) their expected share."""
    order = np.argsort(p_values)
    count, ranks = len(order), np.arange(len(order))
    result = np.empty(count)
    if method == "holm":
        result[order] = np.maximum.accumulate(p_values[order] * (count - ranks))
    else:
        result[order] = np.minimum.accumulate((p_values[order] * count / (ranks + 1))[::-1])[::-1]
    return np.minimum(result, 1)
