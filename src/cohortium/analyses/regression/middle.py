"""The middle of the sandwich: what sites send of it, and how the coordinator carries it along a step.

Its row for a level with one event would be that patient's covariates, as the other carriers' residuals are near zero.
Where a level has so few, sites wait for a covariance, and send only what the standard errors need.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.regression.blur import rounded_in_size
from cohortium.analyses.regression.layout import Layout
from cohortium.arrays import Array, Matrix, Tensor, Vector, reciprocal
from cohortium.inference.completion import completed, entries_with
from cohortium.inference.newton import generalised_inverse
from cohortium.likelihoods.moments import cube, packed, unpacked

_WORDS = "The squares and products of the patients' scores, summed, for robust standard errors"
# One patient's greatest weight in the slope, over the noise that all the others make.
_HEAVIEST = 0.35


@dataclass(frozen=True)
class Middle:
    matrix: Matrix
    expected: float
    """A typical patient's expected events, which is what makes residuals move with the coefficients."""
    slope: Tensor | None = None
    """Near enough, the matrix's derivative."""
    lost: float = 0.0
    """The most that the slope's capped part could change a variance for a unit shift, relatively."""
    is_partial: bool = False
    """The slope leaves out large sites, where only its systematic part could matter."""
    trend: tuple[Vector, Matrix] | None = None
    """In place of the slope: the last step, which the next one mostly continues, and the derivative along it."""
    is_clustered: bool = False

    def restricted(self, kept: Array) -> "Middle":
        slope = None if self.slope is None else self.slope[np.ix_(kept, kept, kept)]
        trend = self.trend and (self.trend[0][kept], self.trend[1][np.ix_(kept, kept)])
        return replace(self, matrix=self.matrix[np.ix_(kept, kept)], slope=slope, trend=trend)

    def covariance(self, information: Matrix, step: Vector, shift: float) -> tuple[Matrix, float]:
        """The sandwich after a step, and the relative error that carrying the middle may give a standard error."""
        bread, expected = generalised_inverse(information)[0], min(self.expected, 1.0)
        change, unseen = np.zeros_like(self.matrix), 1.0
        if self.slope is not None:
            change, unseen = self.slope @ step, 0.0
        elif self.trend and (length := step @ information @ step) > 0:
            last, derivative = self.trend
            along = step @ information @ last / max(last @ information @ last, 1e-300)
            change, unseen = along * derivative, math.sqrt(max(1 - along * (step @ information @ last) / length, 0))
        still, change = bread @ self.matrix @ bread, bread @ change @ bread
        drift = float(np.abs(np.diag(change) / np.maximum(np.diag(still), 1e-300)).max()) / 2
        error = drift / 4 + expected * shift * (shift / 2 + 0.3 * self.is_partial) + self.lost * shift / 2
        error += unseen * shift * math.sqrt(expected) * (1.5 if self.is_clustered else 0.4)
        return (still + change, error) if drift < 0.3 else (still, error)


def middle_sums(contributions: Matrix, curvature: Vector, weights: Vector | None) -> Sums:
    """`contributions` are by patient."""
    expected = curvature if weights is None else curvature / weights
    curvatures = rounded_in_size(np.array([curvature.sum(), curvature @ expected]), 0.1)
    return Sums().add(_WORDS, middle=packed(contributions @ contributions.T), curvatures=curvatures)


def middle_slope_sums(
    contributions: Matrix, compensators: Matrix, curvature: Vector, withheld: Array, min_cell: int, crowd: int
) -> Sums:
    """A high risk counts here squared, so weights are capped where the `crowd` in the total would not hide them."""
    roots, scales = _roots(compensators, curvature), reciprocal(np.square(contributions).sum(axis=1))
    sizes = (scales @ roots**2) * np.sqrt(scales @ contributions**2)
    cap = np.inf
    if min_cell and len(sizes):
        ordinary = np.minimum(sizes, np.sort(sizes)[-min_cell:][0])
        cap = max(ordinary.max(), _HEAVIEST * math.sqrt(crowd * np.mean(ordinary**2)))
    shares, is_heavy = np.minimum(sizes, cap) * reciprocal(sizes), sizes > cap
    slope = -2 * cube(roots.T, (contributions * shares).T)
    lost = np.einsum("jjk->jk", cube(roots.T[is_heavy], (contributions[:, is_heavy] * (1 - shares[is_heavy])).T))
    lost_by_term = 2 * np.sqrt(lost**2 @ reciprocal(np.square(roots).sum(axis=1)) * abs(curvature.sum()))
    kept = packed(slope * ~entries_with(withheld, len(slope)))
    return Sums().add(_WORDS, middle_slope=kept, middle_slope_lost=rounded_in_size(lost_by_term, 0.5))


def score_changes(compensators: Matrix, curvature: Vector, step: Vector) -> Matrix:
    roots = _roots(compensators, curvature)
    return roots * -(step @ roots)


def middle_trend_sums(contributions: Matrix, changes: Matrix) -> Sums:
    half = contributions @ changes.T
    return Sums().add(_WORDS, middle_trend=packed(half + half.T))


def _roots(compensators: Matrix, curvature: Vector) -> Matrix:
    """A row's compensator is h z, and its score falls by h z z' for a unit step. These are the z sqrt(h)."""
    roots = np.sqrt(np.abs(curvature))
    return np.divide(compensators, roots, out=np.zeros_like(compensators), where=roots > 0)


def exposed_entries(layout: Layout, has_few: Array) -> Array:
    """Pairs of coefficients from different variables, where one rests on a level with few events."""
    variables = [None] * layout.first_slope + list(layout.marks.variables)
    is_exposed = np.r_[[True] * layout.first_slope, layout.marks.within[has_few].any(axis=0)].astype(bool)
    differ = np.array([[one != other for other in variables] for one in variables])
    return (is_exposed[:, None] | is_exposed) & differ


def read_middle(total: Total, information: Matrix, withheld: Array | None, last_step: Vector | None) -> Middle:
    size = len(information)
    expected = float(total["curvatures"][1] / total["curvatures"][0]) if total["curvatures"][0] else 0.0
    middle = Middle(unpacked(total["middle"], size), expected)
    if "middle_slope" in total and withheld is not None:
        slope = completed(unpacked(total["middle_slope"], size, 3), information, withheld)
        lost = float((total["middle_slope_lost"] * reciprocal(np.diag(middle.matrix))).max())
        return replace(middle, slope=slope, lost=lost, is_partial=bool(total["sampled"]))
    if "middle_trend" in total and last_step is not None:
        return replace(middle, trend=(last_step, unpacked(total["middle_trend"], size)))
    return middle


def from_influences(middle: Middle, basis: Matrix, exposed: Array, information: Matrix) -> Middle:
    """From the products of influences, `basis` times scores, with the model's own correlations in the gaps."""
    modelled = basis @ information @ basis.T
    ratios = np.sqrt(np.diag(middle.matrix) / np.maximum(np.diag(modelled), 1e-300))
    filled = np.where(exposed, modelled * np.outer(ratios, ratios), middle.matrix)
    back = information @ basis.T @ generalised_inverse(modelled)[0]
    trend = middle.trend and (middle.trend[0], back @ middle.trend[1] @ back.T)
    return replace(middle, matrix=back @ filled @ back.T, trend=trend)
