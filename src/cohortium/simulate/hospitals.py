"""Synthetic patients at hospitals that differ in quality and in the share of their patients who are in a group."""

from dataclasses import dataclass

import numpy as np

from cohortium.arrays import Array, Vector
from cohortium.simulate.patients import site_column

GROUP_EFFECT = 0.15
NORMAL_EFFECTS = {"x1": 0.25, "x2": 0.30}
# Prevalence and log odds ratio.
BINARY_EFFECTS = {"x3": (0.60, 0.10), "x4": (0.30, 0.25), "x5": (0.35, -0.40), "x6": (0.03, 0.50), "x7": (0.01, 0.80)}
COVARIATES = ("group", *NORMAL_EFFECTS, *BINARY_EFFECTS)


@dataclass(frozen=True)
class Hospitals:
    sizes: Array
    shares: Vector
    """The chance that a patient is in the group."""
    effects: Vector
    """The log odds of an event for a patient whose covariates are all 0."""


@dataclass(frozen=True)
class Cohort:
    table: dict[str, Array]
    """`site`, `event` and `COVARIATES`."""
    disparity: float
    """The group's expected rate where it was treated, less that at hospitals drawn like everyone else's."""


def draw_hospitals(
    rng: np.random.Generator,
    n_hospitals: int = 201,
    n_patients: int = 35_497,
    sd: float = 0.3,
    correlation: float = 0.4,
    mean: float = -2.68,
) -> Hospitals:
    """`sd` is the whole spread of the effects, and `correlation` is theirs with the group's share."""
    weights = rng.lognormal(0, 0.9, n_hospitals)
    sizes = 1 + rng.multinomial(n_patients - n_hospitals, weights / weights.sum())
    shares = _expit(rng.normal(-1.3, 1, n_hospitals))
    related = correlation * (shares - shares.mean()) / shares.std()
    return Hospitals(sizes, shares, mean + sd * (related + np.sqrt(1 - correlation**2) * rng.normal(size=n_hospitals)))


def draw_cohort(rng: np.random.Generator, hospitals: Hospitals) -> Cohort:
    at = np.repeat(np.arange(len(hospitals.sizes)), hospitals.sizes)
    in_group = rng.random(len(at)) < hospitals.shares[at]
    table = {"site": site_column(hospitals.sizes.tolist()), "group": in_group.astype(int)}
    logits = GROUP_EFFECT * in_group
    for name, effect in NORMAL_EFFECTS.items():
        table[name] = rng.normal(size=len(at))
        logits += effect * table[name]
    for name, (prevalence, effect) in BINARY_EFFECTS.items():
        table[name] = (rng.random(len(at)) < prevalence).astype(int)
        logits += effect * table[name]
    risks = _expit(logits + hospitals.effects[at])
    table["event"] = (rng.random(len(at)) < risks).astype(int)
    others = np.bincount(at[~in_group], minlength=len(hospitals.sizes))
    elsewhere = [_expit(logits[in_group] + effect).mean() for effect in hospitals.effects]
    return Cohort(table, float(risks[in_group].mean() - np.average(elsewhere, weights=others)))


def _expit(logits: Vector) -> Vector:
    return 1 / (1 + np.exp(-logits))
