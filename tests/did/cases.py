"""A small synthetic network, and the study that goes with it."""

import numpy as np
import polars as pl

from cohortium import Study
from cohortium.network.rehearsal import rehearse
from cohortium.tables import load_sites

CONTROLS = [f"c{number}" for number in range(8)]
OUTCOMES = ["y", "z"]
EFFECT, BIAS = 0.5, 0.3


def network(seed=0, n=4_000, n_sites=4, shares=(0.7, 0.3)):
    """Groups g0, g1, ...; `y` has a true log ratio of EFFECT, `z` none, and every outcome a bias of BIAS."""
    rng = np.random.default_rng(seed)
    site = rng.integers(n_sites, size=n)
    age, male = rng.normal(50, 10, n), rng.random(n) < 0.5
    odds = np.array(shares) * np.exp(
        np.outer(0.03 * (age - 50) + 0.4 * male + 0.2 * (site % 3), np.arange(len(shares)) > 0)
    )
    group = (rng.random((n, 1)) > np.cumsum(odds / odds.sum(axis=1, keepdims=True), axis=1)).sum(axis=1)
    table = {"site": [f"s{each}" for each in site], "group": [f"g{each}" for each in group], "age": age}
    table["sex"] = np.where(male, "M", "F")
    risk = 0.15 * np.exp(0.01 * (age - 50))
    for name in (*OUTCOMES, *CONTROLS):
        table[f"{name}_pre"] = (rng.random(n) < risk).astype(int)
        table[f"{name}_post"] = (rng.random(n) < risk * np.exp((group > 0) * (BIAS + EFFECT * (name == "y")))).astype(
            int
        )
    return pl.DataFrame(table)


def study(n_groups=2, top=None, levels=None, **model):
    defaults = {"kind": "did", "formula": "group ~ age + sex", "outcomes": OUTCOMES, "negative_controls": CONTROLS}
    levels = {"group": [f"g{each}" for each in range(n_groups)], "sex": ["F", "M"]} | (levels or {})
    return Study.from_dict({"name": "test", "model": defaults | model, "levels": levels} | (top or {}))


def rows(result, table=None, **where):
    found = result.estimates if table is None else result.tables[table].rows
    return [row for row in found if all(row.get(key) == value for key, value in where.items())]


def row(result, table=None, **where):
    (only,) = rows(result, table, **where)
    return only


def observed(the_study, table):
    """The result, and each round's request, answers and total."""
    rounds = []
    return rehearse(the_study, load_sites(the_study, table), lambda *seen: rounds.append(seen)), rounds
