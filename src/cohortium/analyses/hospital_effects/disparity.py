"""How much of a group's event rate comes from where its patients are treated.

F_k(g) is the risk that hospital k's group patients would run under the effect g, summed and divided by the size of the
whole group. F is the sum of the F_k, and w_k is the hospital's share of the reference patients. The disparity is

    D = sum of d_k(effect of k),    d_k(g) = F_k(g) - w_k F(g).

Each site takes the mean, variance and gradient of its d_k under its own posterior, with F from the round before.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortium.analyses.hospital_effects.curves import RELATIVE_ERROR, Curve, curve_sums
from cohortium.analyses.hospital_effects.hospital import Hospital
from cohortium.analyses.hospital_effects.point import Evaluation, Point
from cohortium.analyses.hospital_effects.quadrature import normal_rule, odds_of, risks, row_blocks
from cohortium.analyses.hospital_effects.screen import Headcount
from cohortium.analyses.hospital_effects.step import Step
from cohortium.analyses.protocol import Sums, Total
from cohortium.arrays import Vector
from cohortium.inference.intervals import wald

_DESTINATION_NODES = 7
_RATE_LAG = 0.015
_EFFECT_LAG = 0.08


@dataclass(frozen=True)
class Elsewhere:
    """F, and a normal likeness of the effects that reference patients meet. It serves only in corrections."""

    curve: Curve
    destinations: Vector

    @classmethod
    def of(cls, total: Total, point: Point, radius: float) -> "Elsewhere":
        mean, square = total["reference_effects"]
        destinations = mean + math.sqrt(max(square - mean**2, 0)) * normal_rule(_DESTINATION_NODES)[0]
        return cls(Curve.through(total["group_curve"], point.coefficients[0], radius), destinations)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Elsewhere":
        return cls(Curve(**stored["curve"]), stored["destinations"])

    def stored(self) -> dict[str, Any]:
        return {"curve": vars(self.curve), "destinations": self.destinations}

    def growth(self, before: "Elsewhere") -> float:
        """The ratio of the counterfactual rate to what the curve of the round `before` makes it."""
        rates = [normal_rule(_DESTINATION_NODES)[1] @ each.curve.at(self.destinations)[0] for each in (self, before)]
        return float(rates[0] / rates[1])

    def is_near(self, before: "Elsewhere") -> bool:
        """Whether what the sites worked from was close enough for the disparity's standard error."""
        weights = normal_rule(_DESTINATION_NODES)[1]
        ratios = self.curve.at(self.destinations)[0] / before.curve.at(self.destinations)[0]
        moves = self.destinations - before.destinations
        return bool(weights @ np.abs(ratios - 1) < _RATE_LAG and weights @ np.abs(moves) < _EFFECT_LAG)


def curve_contribution(hospital: Hospital, at: Evaluation, point: Point, headcount: Headcount, radius: float) -> Sums:
    weights = at.posterior.weights * (hospital.n_reference / headcount.n_reference)
    return (
        Sums()
        .add(
            "The events expected among the group's patients at better and worse hospitals, rounded",
            group_curve=curve_sums(at.odds_at(point.coefficients[0], slice(hospital.n_group)), radius),
        )
        .add(
            "This hospital's effect and its square, weighted by its share of the reference patients",
            reference_effects=[weights @ at.effects, weights @ at.effects**2],
        )
    )


def disparity_contribution(
    hospital: Hospital, at: Evaluation, point: Point, headcount: Headcount, elsewhere: Elsewhere
) -> Sums:
    weights, share = at.posterior.weights, hospital.n_reference / headcount.n_reference
    here = len(weights)
    ratios = np.concatenate([at.posterior.ratios, odds_of(elsewhere.destinations - at.level)])
    contrast = np.concatenate([weights, -normal_rule(_DESTINATION_NODES)[1]])
    own, own_slope, through_patients = np.zeros(here), np.zeros(here), np.zeros(len(at.z))
    for rows in row_blocks(hospital.n_group):
        risk, variance = risks(at.odds[rows], ratios)
        variance *= risk
        own += risk[:here].sum(axis=1)
        own_slope += variance[:here].sum(axis=1)
        through_patients += at.z[:, rows] @ (contrast @ variance)
    rate, slope = elsewhere.curve.at(at.effects)
    gaps = own / headcount.n_group - share * rate
    slopes = weights * (own_slope / headcount.n_group - share * slope)
    gap = weights @ gaps
    gradient = gaps @ at.derivatives.deviations
    gradient[:-1] += np.where(point.is_hospitals, at.traits * slopes.sum(), through_patients / headcount.n_group)
    gradient[-1] += slopes @ at.posterior.u
    return Sums().add(
        "This hospital's part of the group's fitted rate and of the disparity, with its variance and gradient",
        disparity=[weights @ own / headcount.n_group, gap, weights @ (gaps - gap) ** 2],
        disparity_gradient=gradient,
    )


def estimated_disparity(
    total: Total, before: Elsewhere, now: Elsewhere, step: Step, headcount: Headcount
) -> dict[str, Any]:
    fitted, gap, variance = total["disparity"]
    # The sites read F at the last round's slopes.
    gradient = total["disparity_gradient"] * np.append(np.ones(len(step.change) - 1), step.sd_per_x)
    difference = fitted - (fitted - gap) * now.growth(before) + gradient @ step.change
    variance += gradient @ step.covariance @ gradient + (RELATIVE_ERROR * fitted) ** 2
    # At the maximum, the score equations of the intercept and the group's term make the fitted rate the observed one.
    return rates(
        headcount, headcount.group_rate, headcount.group_rate - difference, wald(difference, math.sqrt(variance))
    )


def rates(headcount: Headcount, fitted: float, counterfactual: float, difference: dict[str, Any]) -> dict[str, Any]:
    """The `disparity` of a result."""
    return {
        "group_patients": headcount.n_group,
        "observed_rate": headcount.group_rate,
        "fitted_rate": float(fitted),
        "counterfactual_rate": float(counterfactual),
        "difference": {"term": "difference"} | difference,
    }
