"""Synthetic networks with a rare binary outcome, after the study that proposed distributed Firth regression."""

from typing import NamedTuple

import numpy as np

from cohortium.arrays import Array
from cohortium.simulate.patients import draw_levels, site_column


class Scenario(NamedTuple):
    prevalences: tuple[float, float]
    intercept: float
    effects: tuple[float, float]
    """Of the exposure, then of the confounder."""


# The study's Table B.1.
SCENARIOS = {
    "common outcome, common exposure": Scenario((0.3, 0.3), -1, (-1, 1)),
    "common outcome, rare exposure": Scenario((0.06, 0.04), -1, (-3, -3)),
    "rare outcome, common exposure": Scenario((0.2, 0.7), -3, (-4, -4)),
    "rare outcome, rare exposure": Scenario((0.04, 0.06), -4, (-4, -4)),
}
SCENARIO_FORMULA = "outcome ~ exposure + confounder"

EGPA_SIZES = (3_959, 4_471, 5_435, 7_047, 3_652, 6_999, 7_222, 5_858)
EGPA_CASES = 129
# Prevalence and odds ratio. The study prints the first two prevalences and the ratio for glomerulonephritis.
_HISTORY = {
    "asthma": (0.012, 8.0),
    "glomerulonephritis": (0.013, 2.28),
    "sinusitis": (0.04, 3.0),
    "alveolar_hemorrhage": (0.003, 5.0),
}


def scenario(rng: np.random.Generator, name: str) -> dict[str, Array]:
    """Ten sites of 1,000 patients under one of the `SCENARIOS`."""
    prevalences, intercept, effects = SCENARIOS[name]
    site = site_column([1_000] * 10)
    z = (rng.random((len(site), 2)) < prevalences).astype(int)
    outcome = intercept + z @ effects + rng.logistic(size=len(site)) > 0
    return {"site": site, "outcome": outcome.astype(int), "exposure": z[:, 0], "confounder": z[:, 1]}


def egpa(rng: np.random.Generator) -> dict[str, Array]:
    """Eight hospitals with the sizes, the 129 cases and the risk factors of the OneFlorida+ study of EGPA.

    The study prints few of its prevalences and odds ratios. The others are our own choice.
    """
    n = sum(EGPA_SIZES)
    table = {
        "site": site_column(EGPA_SIZES),
        "age": (18 + 77 * rng.beta(1.6, 2.2, n)).astype(int),
        "sex": draw_levels(rng, {"female": 57, "male": 43}, n),
        "race": draw_levels(rng, {"white": 46, "black": 20, "hispanic": 22, "other": 12}, n),
    }
    risk = 0.015 * table["age"] - 0.2 * (table["sex"] == "male") - 0.4 * (table["race"] == "black")
    for name, (prevalence, odds_ratio) in _HISTORY.items():
        table[name] = (rng.random(n) < prevalence).astype(int)
        risk += np.log(odds_ratio) * table[name]
    # A logistic model's cases are those above a threshold on this scale; the threshold sets the intercept.
    liability = risk + rng.logistic(size=n)
    return table | {"egpa": (liability >= np.sort(liability)[-EGPA_CASES]).astype(int)}
