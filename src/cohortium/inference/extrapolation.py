"""A log-likelihood away from the one point where its derivatives are known.

With I = L L', a step d and A = L^-1 (T d) L^-T, the information is taken as L exp(A) L'. That stays positive, and it
is exact for the one-parameter Poisson model, which is what a rare outcome looks like. Integrating along the step gives

    score(d) = g - L phi(A) L' d,   phi(a) = (e^a - 1) / a
    value(d) = v + g'd - d' L psi(A) L' d,   psi(a) = (e^a - 1 - a) / a^2
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortium.arrays import Matrix, Tensor, Vector
from cohortium.inference.completion import transformed
from cohortium.inference.newton import Quadratic

# No step is trusted that changes the information in some direction by more than e to this power.
_FARTHEST = 4.0
_MAX_STEPS = 60


@dataclass(frozen=True)
class Move:
    step: Vector
    value: float
    information: Matrix
    """Of the likelihood alone, without any penalty."""
    growth: float
    """The largest change in the log of the information, in any direction."""
    arrived: bool


# Takes the value and the score at a step, solves by the information there, and gives the next correction.
_Rule = Callable[[Vector, float, Vector, Callable[[Vector], Vector]], Vector]


class Expansion:
    """Works in the coordinates z = L'd, where the information is the identity and a unit is a standard error."""

    def __init__(self, here: Quadratic, slope: Tensor | None, penalty: Quadratic | None = None) -> None:
        self.here = here
        self._root = np.linalg.cholesky(here.information)
        scale = np.sqrt(np.diag(here.information))
        whiten = self._whiten = np.linalg.inv(self._root / scale[:, None]) / scale
        self._slope: Any = None if slope is None else transformed(slope, whiten)
        self.value = here.value + (penalty.value if penalty else 0)
        self._score = whiten @ (here.score + (penalty.score if penalty else 0))
        self._stiffness = whiten @ penalty.information @ whiten.T if penalty else np.zeros_like(whiten)

    def newton_step(self) -> Vector:
        return self._whiten.T @ self._score

    def maximum(self) -> Move:
        return self._search(lambda z, value, score, solve: solve(score))

    def maximum_with(self, contrast: Vector, change: float) -> Move:
        """The maximum among the steps that move a combination of the coefficients by `change`."""
        axis = self._whiten @ contrast

        def rule(z: Vector, value: float, score: Vector, solve: Callable[[Vector], Vector]) -> Vector:
            free, along = solve(score), solve(axis)
            return free + along * (change - axis @ (z + free)) / (axis @ along)

        return self._search(rule)

    def limit(self, contrast: Vector, side: int, target: float) -> Move:
        """Where the profile of a combination of the coefficients falls to `target` (Venzon and Moolgavkar 1988)."""
        axis = self._whiten @ contrast

        def rule(z: Vector, value: float, score: Vector, solve: Callable[[Vector], Vector]) -> Vector:
            free, along = solve(score), solve(axis)
            return free + along * side * math.sqrt(max(2 * (value - target) + score @ free, 0) / (axis @ along))

        return self._search(rule)

    def _search(self, rule: _Rule) -> Move:
        z = np.zeros(len(self._score))
        if self._slope is None:
            z = rule(z, self.value, self._score, lambda score: score)
            return Move(self._whiten.T @ z, self.value + (self._score - z / 2) @ z, self.here.information, 0.0, True)
        arrived, pace, last = False, 1.0, math.inf
        for _ in range(_MAX_STEPS):
            value, score, information, _ = self._at(z)
            values, vectors = np.linalg.eigh(information + self._stiffness)
            inverse = (vectors / np.maximum(np.abs(values), 1e-9)) @ vectors.T
            correction = rule(z, value, score, inverse.__matmul__)
            size = float(np.abs(correction).max())
            if arrived := size <= 1e-11 * (1 + np.abs(z).max()):
                break
            # The extrapolated information is not quite the score's Jacobian, so full corrections can overshoot.
            pace, last = pace / 2 if size > last else min(1.0, 1.25 * pace), size
            z = z + pace * correction / max(1.0, self._growth(correction))
            if (growth := self._growth(z)) > _FARTHEST:
                z *= _FARTHEST / growth
                break
        else:
            arrived = last < 1e-4
        value, _, information, growth = self._at(z)
        return Move(self._whiten.T @ z, value, self._root @ information @ self._root.T, growth, bool(arrived))

    def _growth(self, z: Vector) -> float:
        return float(np.abs(np.linalg.eigvalsh(self._slope @ z)).max())

    def _at(self, z: Vector) -> tuple[float, Vector, Matrix, float]:
        a, vectors = np.linalg.eigh(self._slope @ z)
        is_tiny = np.abs(a) < 1e-4
        safe = np.where(is_tiny, 1.0, a)
        psi = np.where(is_tiny, 1 / 2 + a / 6 + a * a / 24, (np.expm1(safe) - safe) / safe**2)
        rotated, pull = z @ vectors, self._stiffness @ z
        value = self.value + self._score @ z - psi @ rotated**2 - z @ pull / 2
        score = self._score - vectors @ ((1 + a * psi) * rotated) - pull
        return float(value), score, (vectors * np.exp(a)) @ vectors.T, float(np.abs(a).max())
