"""Studies and tables for the tests of hospital effects."""

import numpy as np
import polars as pl

from cohortium import Study
from cohortium.network.rehearsal import rehearse
from cohortium.simulate.hospitals import draw_cohort, draw_hospitals
from cohortium.tables import load_sites

COLUMNS = ["group", "x1", "x2", "x3"]
DISPARITY = {"column": "group", "group": 1, "reference": 0}


def study(formula="event ~ group + x1 + x2 + x3", disparity=DISPARITY, model=None, **more):
    content = {"name": "test", "model": {"kind": "hospital-effects", "formula": formula} | (model or {})}
    return Study.from_dict(content | ({"disparity": disparity} if disparity else {}) | more)


def patients(seed=0, n_hospitals=20, n_patients=2000, sd=0.5, mean=-1.5):
    rng = np.random.default_rng(seed)
    cohort = draw_cohort(rng, draw_hospitals(rng, n_hospitals, n_patients, sd, mean=mean))
    return pl.DataFrame(cohort.table).select("site", "event", *COLUMNS)


def with_hospital(table, site, size, seed=1, **fixed):
    """One more hospital, whose patients are like the others but for the `fixed` columns."""
    values = {name: pl.Series(np.broadcast_to(value, size)).cast(table[name].dtype) for name, value in fixed.items()}
    return pl.concat([table, patients(seed, 3, size).with_columns(site=pl.lit(site), **values)])


def column(rows, key):
    return np.array([row[key] for row in rows], float)


def rounds_of(chosen, table):
    """Each round's request, answers by site and total, and then the result."""
    seen = []
    result = rehearse(chosen, load_sites(chosen, table), lambda *each: seen.append(each))
    return seen, result
