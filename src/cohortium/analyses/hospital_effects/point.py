"""The mixed model at given parameters, and one hospital under it."""

from dataclasses import dataclass

import numpy as np

from cohortium.analyses.hospital_effects.hospital import Hospital
from cohortium.analyses.hospital_effects.quadrature import Derivatives, Posterior, derivatives_of, posterior_of
from cohortium.arrays import Array, Matrix, Vector


@dataclass(frozen=True)
class Point:
    """`Point(**vars(point))` makes it again, so it can travel in a request or a result."""

    coefficients: Vector
    """For the terms less `centre`."""
    sd: float
    centre: Vector
    is_hospitals: Array
    """1 for the terms that describe the hospital, the intercept among them."""


@dataclass(frozen=True)
class Evaluation:
    z: Matrix
    odds: Vector
    """Each patient's, at u = 0."""
    traits: Vector
    """The hospital's terms, with 0 for the patients'."""
    level: float
    """The hospital's effect at u = 0: the logit of a patient at the centre."""
    effects: Vector
    """Its effect at each node of the posterior."""
    posterior: Posterior
    derivatives: Derivatives

    def odds_at(self, effect: float, rows: slice = slice(None)) -> Vector:
        """Of these patients, had they gone to a hospital with this effect."""
        return self.odds[rows] * np.exp(effect - self.level)


def evaluate(hospital: Hospital, point: Point) -> Evaluation:
    z = hospital.centred(point.centre)
    odds = hospital.odds(z, point.coefficients)
    traits = z[:, 0] * point.is_hospitals if hospital.n_patients else np.zeros(len(z))
    level = float(traits @ point.coefficients)
    posterior = posterior_of(odds, hospital.outcome, hospital.events, point.sd)
    derivatives = derivatives_of(z, odds, hospital.outcome, posterior)
    return Evaluation(z, odds, traits, level, level + point.sd * posterior.u, posterior, derivatives)
