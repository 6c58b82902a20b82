"""Slopes from each hospital's own logistic fit, pooled by their information. A fit's intercept stays at the site."""

import math
from dataclasses import dataclass

import numpy as np

from cohortium.analyses.hospital_effects.hospital import Hospital
from cohortium.analyses.hospital_effects.matrices import independent, inverse_of
from cohortium.analyses.hospital_effects.quadrature import odds_of
from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.regression.blur import scatter
from cohortium.arrays import Array, Matrix, Vector
from cohortium.likelihoods.base import Rows
from cohortium.likelihoods.moments import gram

# Most small hospitals have a separated or unidentified slope. A ridge of this many variances keeps every fit finite.
_RIDGE = 2.0
_INTERCEPT_RIDGE = 0.01
_MAX_STEPS = 25
# The score goes out with the fit, which amounts to one more Newton step, so a rough fit does.
_SQUARED_ERRORS_LEFT = 0.03


def crude_logit(hospital: Hospital) -> float:
    return math.log((hospital.events + 0.5) / (hospital.n_patients - hospital.events + 0.5))


def slope_sums(hospital: Hospital, allowed: Array, scattered: bool = False) -> Sums:
    """Of the `allowed` terms alone. A site that must stay out allows none, not even the intercept.

    With `scattered` weights, the same sums in two revisions do not differ by just the patient who was added.
    """
    size = len(hospital.z)
    information, weighted, means, weight, level = np.zeros((size, size)), np.zeros(size), np.zeros(size), 0.0, 0.0
    located = np.zeros(size, bool)
    if allowed[0] and hospital.n_patients:
        # The mean of an indicator that is constant here would tell this hospital's weight from the rest.
        first = hospital.z[:, 0] + hospital.origin
        located = allowed & (hospital.varies | ((first != 0) & (first != 1)))
        located[0] = True
        rows = np.append(0, np.flatnonzero(allowed & hospital.varies))
        means = hospital.z.mean(axis=1)
        z = hospital.z[rows]
        z -= means[rows, None]
        z[0] = 1
        row_weights = 0.5 + scatter(Rows(x=z[1:].T, y=hospital.outcome)) if scattered else 1.0
        coefficients, score, local = _ridge_fit(z, hospital, row_weights)
        weight, shift = local[0, 0], local[0] / local[0, 0]
        within = local[1:, 1:] - np.outer(local[0, 1:], shift[1:])
        information[rows[1:, None], rows[1:]] = within
        weighted[rows[1:]] = within @ coefficients[1:] + score[1:] - score[0] * shift[1:]
        means[rows[1:]] += shift[1:]
        level = coefficients @ shift + score[0] / weight - (0.0 if hospital.offset is None else hospital.offset.mean())
    weights = weight * located
    return Sums().add(
        "The slopes of this hospital's own logistic fit and its covariate means, weighted by their information",
        slope_information=information,
        weighted_slopes=weighted,
        weights=weights,
        weighted_means=weights * (means + hospital.origin),
        weighted_level=weights[0] * level,
    )


def _ridge_fit(z: Matrix, hospital: Hospital, weights: Vector | float) -> tuple[Vector, Vector, Matrix]:
    """The coefficients, less the crude logit, with the unpenalised score and information there."""
    ridge = _RIDGE * np.einsum("ij,ij->i", z, z) / hospital.n_patients
    ridge[0] = _INTERCEPT_RIDGE
    base = crude_logit(hospital) + (0.0 if hospital.offset is None else hospital.offset - hospital.offset.mean())
    coefficients, logits = np.zeros(len(z)), np.zeros(hospital.n_patients) + base
    for steps_left in reversed(range(_MAX_STEPS)):
        odds = odds_of(logits)
        risk = odds / (1 + odds)
        score, information = z @ (weights * (hospital.outcome - risk)), gram(z.T, weights * risk / (1 + odds))
        pull = score - ridge * coefficients
        step = np.linalg.solve(information + np.diag(ridge), pull)
        change = step @ z
        if step @ pull < _SQUARED_ERRORS_LEFT or not steps_left:
            break
        damping = min(1.0, 3 / np.abs(change).max())
        coefficients += damping * step
        logits += damping * change
    return coefficients, score, information


@dataclass(frozen=True)
class Slopes:
    values: Vector
    """0 for a term that no hospital's fit could tell from the others."""
    covariance: Matrix
    known: Array
    centre: Vector
    level: float
    """The logit at `centre`, less the crude logit."""


def pooled_slopes(total: Total) -> Slopes:
    information, weights = total["slope_information"], total["weights"]
    known = independent(information)
    covariance = inverse_of(information, known)
    centre = total["weighted_means"] / np.where(weights > 0, weights, np.inf)
    centre[0] = 0
    level = float(total["weighted_level"] / weights[0]) if weights[0] > 0 else 0.0
    return Slopes(covariance @ total["weighted_slopes"], covariance, known, centre, level)
