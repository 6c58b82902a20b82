"""The result of a study of hospital effects: its rows, tables and words."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortium.analyses.hospital_effects.hospital import Terms
from cohortium.analyses.hospital_effects.screen import Headcount
from cohortium.analyses.result import Listing, Result, Row
from cohortium.arrays import Array, Matrix, Vector
from cohortium.inference.intervals import wald

PER = 10_000
_FEW_HOSPITALS = 20
# The median of |u1 - u2| for two standard normal draws.
_MEDIAN_GAP = 0.9538725524089398
_NUMBERS = ("estimate", "std_error", "conf_low", "conf_high", "p_value")
_DGEM = (
    "Tong J, Shen Y, Xu A, Luo C, Edmondson M, Li R, Wang D, He K, Asch DA, Chen Y. A one-shot federated learning "
    "algorithm to quantify racial disparities in graft failure rates with kidney transplant using US registry data "
    "from 35,497 patients across 201 hospitals."
)


@dataclass(frozen=True)
class Coefficients:
    values: Vector
    """For the terms less `centre`."""
    covariance: Matrix
    centre: Vector
    known: Array

    def uncentred(self) -> tuple[Vector, Matrix]:
        move = np.eye(len(self.values))
        move[0] -= self.centre
        return move @ self.values, move @ self.covariance @ move.T


def result_of(
    terms: Terms,
    headcount: Headcount,
    coefficients: Coefficients,
    details: dict[str, Any],
    sd_limits: tuple[float, float] | None,
) -> Result:
    values, covariance = coefficients.uncentred()
    unknown = dict.fromkeys(_NUMBERS) | {"note": "constant, or determined by the other terms"}
    estimates = [
        {"term": name} | (wald(value, math.sqrt(variance)) if known else unknown)
        for name, value, variance, known in zip(
            terms.names, values, covariance.diagonal(), coefficients.known, strict=True
        )
    ]
    tables = {}
    if disparity := details.get("disparity"):
        details = details | {
            "disparity": {"group_name": terms.group_name, "reference_name": terms.reference_name} | disparity
        }
        tables["disparity"] = _disparity_table(terms, disparity)
    tables["variation"] = _variation_table(headcount, details["site_sd"], sd_limits)
    return Result(
        estimates,
        measure="Odds ratio",
        is_ratio=True,
        n_rows=headcount.n_patients,
        details={"n_events": headcount.events, "covariance": covariance} | details,
        tables=tables,
        warnings=_warnings(terms, headcount, estimates),
        notes=_notes(terms, coefficients.known & (headcount.is_hospitals > 0), details["site_sd"]),
        methods=_methods(terms),
        citations=[_DGEM],
    )


def hospital_table(rows: list[Row]) -> Listing:
    note = "Each odds ratio is against the average hospital, and is shrunk towards what its covariates predict."
    if "standardised_rate" in rows[0]:
        note += " A standardised rate is that of all the network's patients, had they been treated at this hospital."
    if any(row["estimate"] is None for row in rows):
        note += " A hospital without numbers had too few events or non-events to show them, but is part of the model."
    return Listing("Each hospital's effect", rows, note)


def _disparity_table(terms: Terms, disparity: dict[str, Any]) -> Listing:
    difference = disparity["difference"]
    row = {name: disparity[name] for name in ("group_patients", "observed_rate", "counterfactual_rate")}
    row["difference_per_10000"] = PER * difference["estimate"]
    note = f"The counterfactual rate is that of {terms.group_name} patients {terms.counterfactual}."
    if "simulation_sd" in disparity:
        row["simulation_noise_per_10000"] = PER * disparity["simulation_sd"]
        note += " Simulation noise is the standard deviation over reassignments. It is not a confidence interval."
    else:
        row |= {end: PER * difference[end] for end in ("conf_low", "conf_high")} | {"p_value": difference["p_value"]}
    return Listing("The disparity that comes from where patients are treated", [row], note)


def _variation_table(headcount: Headcount, sd: float, limits: tuple[float, float] | None) -> Listing:
    row: Row = {"hospitals": headcount.n_hospitals, "patients": headcount.n_patients, "site_sd": sd}
    if limits:
        row["conf_low"], row["conf_high"] = limits
    return Listing(
        "Variation between hospitals",
        [row | {"median_odds_ratio": math.exp(_MEDIAN_GAP * sd)}],
        "The standard deviation is on the logit scale, beyond what hospital covariates explain. The median odds ratio "
        "compares the same patient at the worse and the better of two such hospitals drawn at random."
        + " The interval is approximate."
        * bool(limits),
    )


def _warnings(terms: Terms, headcount: Headcount, estimates: list[Row]) -> list[str]:
    warnings = []
    if unknown := [row["term"] for row in estimates if row["estimate"] is None]:
        warnings.append(f"Left out of the model, as constant or determined by other terms: {', '.join(unknown)}.")
    if terms.model.estimator == "published" and terms.study.disparity:
        warnings.append(
            "The published estimator has no confidence interval for the disparity, and tends to understate it. "
            'With few events at each hospital it can have the wrong sign. Report that of estimator = "auto".'
        )
    if headcount.n_hospitals < _FEW_HOSPITALS:
        warnings.append(
            f"With {headcount.n_hospitals} hospitals, the variation between them is poorly known. Intervals for the "
            "intercept, hospital covariates and a disparity may be too narrow."
        )
    return warnings


def _notes(terms: Terms, is_hospitals: Array, sd: float) -> list[str]:
    notes = []
    if added := [column.name for column in terms.added]:
        notes.append(f"Added to the formula, because the study names their columns elsewhere: {', '.join(added)}.")
    found = is_hospitals & ~terms.declared_hospitals
    if found.any():
        names = ", ".join(np.array(terms.names)[found])
        notes.append(f"Taken to describe the hospital, because they vary within none: {names}.")
    if sd == 0:
        notes.append("Hospitals differ no more than chance and their covariates explain, so their spread is put at 0.")
    return notes


def _methods(terms: Terms) -> str:
    if terms.model.estimator == "published":
        text = (
            "We used dGEM. Each hospital's logistic slopes, stabilised by a ridge penalty, were pooled by their "
            "information. Each hospital then estimated its intercept with those slopes fixed, and a random-effects "
            "meta-regression (restricted maximum likelihood) shrank the intercepts."
        )
        disparity = (
            f" The observed event rate of {terms.group_name} patients was compared with their predicted rate "
            f"{terms.counterfactual}, averaged over {terms.model.reassignments} random reassignments."
        )
    else:
        text = (
            "We fitted a logistic model with a normally distributed intercept for each hospital, by maximum "
            "likelihood with adaptive Gauss-Hermite quadrature. Intervals for coefficients are Wald's."
        )
        disparity = (
            f" The hospital's share of {terms.group_name} patients was a covariate, so that hospital quality could be "
            f"related to it. The disparity is the fitted event rate of {terms.group_name} patients less their "
            f"expected rate {terms.counterfactual}. Its interval includes the uncertainty of every hospital's effect "
            "and of the model's parameters."
        )
    return text + disparity * bool(terms.study.disparity)
