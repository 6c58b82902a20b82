"""Newton's method for a function that is at hand, as a site's own likelihood is."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from cohortium.arrays import Matrix, Vector, reciprocal

# Below this share of the largest eigenvalue, after scaling, a direction holds only rounding error.
SINGULAR = 1e-11
_MAX_HALVINGS = 30


class Derivatives(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def score(self) -> Vector: ...
    @property
    def information(self) -> Matrix: ...


class Quadratic(NamedTuple):
    value: float
    score: Vector
    information: Matrix


At = TypeVar("At", bound=Derivatives)


def generalised_inverse(matrix: Matrix) -> tuple[Matrix, int]:
    """The inverse on the directions that a symmetric matrix informs, whatever its units, and how many those are."""
    scale = reciprocal(np.sqrt(np.fmax(np.diag(matrix), 0)))
    values, vectors = np.linalg.eigh(matrix * np.outer(scale, scale))
    kept = values > SINGULAR * len(matrix)
    root = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return root @ root.T, int(kept.sum())


def maximise(
    function: Callable[[Vector], At], start: Vector, tolerance: float = 1e-8, max_steps: int = 50
) -> tuple[Vector, At, bool]:
    """The last point, the function there, and whether the step from it is under `tolerance` standard errors.

    A coefficient that runs to infinity passes that test too, as its error grows: penalise it, or check for it.
    """
    point, here = start, function(start)
    for _ in range(max_steps):
        step = generalised_inverse(here.information)[0] @ here.score
        if step @ here.score <= tolerance**2:
            return point, here, True
        for _ in range(_MAX_HALVINGS):
            there = function(point + step)
            if there.value >= here.value - 1e-11 * abs(here.value):
                break
            step = step / 2
        else:
            break
        point, here = point + step, there
    return point, here, False
