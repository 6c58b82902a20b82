"""One hospital's effect and directly standardised rate, from the finished model and its own patients."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cohortium.analyses.hospital_effects.curves import Curve
from cohortium.analyses.hospital_effects.hospital import Hospital
from cohortium.analyses.hospital_effects.point import Point, evaluate
from cohortium.analyses.result import Row
from cohortium.arrays import Matrix, Vector
from cohortium.inference.intervals import Z_95


@dataclass(frozen=True)
class FittedModel:
    """What a result holds so that a site can place itself."""

    point: Point
    covariance: Matrix
    sd_limits: tuple[float, float]
    """One standard error either side."""
    average: Vector
    """The hospitals' terms, averaged by their information on the intercept, with 0 for the patients'."""
    curve: Curve | None
    """Of all the network's patients, if there are enough."""

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"point": vars(self.point), "curve": self.curve and vars(self.curve)}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "FittedModel":
        point = Point(**_with_arrays(stored["point"]))
        curve = stored["curve"] and Curve(**_with_arrays(stored["curve"]))
        return replace(cls(**_with_arrays(stored)), point=point, curve=curve)


def _with_arrays(values: dict[str, Any]) -> dict[str, Any]:
    return {name: np.array(value) if isinstance(value, list) else value for name, value in values.items()}


def standing_of(hospital: Hospital, model: FittedModel) -> Vector:
    """The hospital's effect, its standard error, and that of its distance from the average hospital's.

    The errors allow for the coefficients' by the delta method. They average over two values of the standard deviation,
    so that an estimate of 0 for it does not make every hospital certain to be average.
    """
    at = evaluate(hospital, model.point)
    effect = at.posterior.weights @ at.effects
    others = [evaluate(hospital, replace(model.point, sd=sd)) for sd in model.sd_limits]
    variance = np.mean([other.posterior.weights @ (other.effects - effect) ** 2 for other in others])
    gradient = at.traits + at.effects @ at.derivatives.deviations[:, :-1]
    errors = [math.sqrt(variance + slope @ model.covariance @ slope) for slope in (gradient, gradient - model.average)]
    return np.array([effect, *errors])


def standing_row(site: str, standing: Vector | None, average: float, curve: Curve | None) -> Row:
    """`estimate` is the log odds ratio against the average hospital. Without a `standing` the numbers are None."""
    effect, error, relative_error = np.zeros(3) if standing is None else standing
    ends = np.array([0, -Z_95, Z_95])
    estimate, low, high = effect - average + relative_error * ends
    numbers = {"estimate": estimate, "std_error": relative_error, "conf_low": low, "conf_high": high}
    if curve:
        names = ("standardised_rate", "lower_limit_rate", "upper_limit_rate")
        numbers |= zip(names, curve.at(effect + error * ends)[0], strict=True)
    return {"site": site} | {name: None if standing is None else float(value) for name, value in numbers.items()}
