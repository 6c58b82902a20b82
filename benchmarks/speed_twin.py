"""A twin study beside the published recipe written plainly with scikit-learn: 21 forests and one regression.

Both start from frames in memory. The plain recipe uses every core, and the light forest of `published`, which is
faster than scikit-learn's default.
"""

import sys
from dataclasses import replace

import numpy as np
import polars as pl
from common import Timing, compare, hardware, timed
from sklearn.base import clone

import cohortium
from cohortium.analyses.twin.learners import forest
from cohortium.simulate.twin import CONTROLS, COVARIATES, STUDY, trial_and_records
from cohortium.study import Study

TARGET = 2
TREES = forest(0).n_estimators
# A hundred trees on 200,000 rows would take many minutes. Trees are independent, so their time adds up.
TREES_TIMED_WHEN_LARGE = 4


def plain_recipe(trial: pl.DataFrame, records: pl.DataFrame, trees: int) -> float:
    model = forest(0).set_params(n_estimators=trees, n_jobs=-1)
    trial_x, records_x = trial[COVARIATES].to_numpy(), records[COVARIATES].to_numpy()

    def predicted(x: np.ndarray, y: pl.Series) -> np.ndarray:
        return clone(model).fit(x, y.to_numpy()).predict(trial_x)

    shifts = [predicted(trial_x, trial[name]) - predicted(records_x, records[name]) for name in CONTROLS]
    twin = predicted(records_x, records["outcome"]) + np.mean(shifts, axis=0)
    design = np.column_stack([np.ones(len(trial)), trial["arm"] == "treated", twin])
    return np.linalg.lstsq(design, trial["outcome"].to_numpy())[0][1]


def time_ours(trial: pl.DataFrame, records: pl.DataFrame, estimator: str, repeats: int = 3) -> Timing:
    study = Study.from_dict(STUDY).with_model(estimator=estimator)
    return timed(lambda: cohortium.fit(study, trial, external=records), repeats)


def main() -> bool:
    print(hardware())
    trial, records = map(pl.DataFrame, trial_and_records(seed=11))
    peer = timed(lambda: plain_recipe(trial, records, TREES), 2)
    met = compare("Twin, 1,905 records", time_ours(trial, records, "auto"), "plain scikit-learn", peer, TARGET)
    compare("Twin, 1,905 records, published", time_ours(trial, records, "published", 2), "plain scikit-learn", peer)

    trial, records = map(pl.DataFrame, trial_and_records(seed=12, n_records=200_000))
    part = timed(lambda: plain_recipe(trial, records, TREES_TIMED_WHEN_LARGE), 1)
    factor = TREES / TREES_TIMED_WHEN_LARGE
    peer = replace(part, seconds=factor * part.seconds, cpu_seconds=factor * part.cpu_seconds)
    name = f"plain scikit-learn (scaled up from {part.seconds:.3g} s for {TREES_TIMED_WHEN_LARGE} of {TREES} trees)"
    return compare("Twin, 200,000 records", time_ours(trial, records, "auto"), name, peer, TARGET) and met


if __name__ == "__main__":
    sys.exit(not main())
