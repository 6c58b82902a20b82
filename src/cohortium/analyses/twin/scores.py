"""Each trial patient's twin, and its shift from the records to the trial. No model here sees the treatment."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cohortium.analyses.twin.controls import Controls
from cohortium.analyses.twin.covariates import unit_design
from cohortium.analyses.twin.learners import Learner, Learners
from cohortium.analyses.twin.patients import Patients
from cohortium.arrays import Array, Matrix, Vector

FOLDS = 5


@dataclass(frozen=True)
class Scores:
    twin: Vector
    """The outcome that the records predict."""
    shift: Vector | None
    """How far the negative controls lie from what the records predict. None without usable controls."""
    shift_adds: bool = True
    """Whether the shift belongs in the final regression."""

    def take(self, rows: Array) -> "Scores":
        return Scores(self.twin[rows], None if self.shift is None else self.shift[rows], self.shift_adds)


@dataclass(frozen=True)
class Sample:
    """Rows to learn from."""

    patients: Patients
    x: Matrix
    folds: Array
    """The fold of the trial patient that a row belongs to; -1 for anybody else."""


def draw_folds(n: int, seed: int) -> Array:
    return np.random.default_rng(seed).permutation(n) % FOLDS


def cross_fitted_scores(
    trial: Sample, records: Sample, controls: Controls, learners: Learners, adjusted: Iterable[Vector]
) -> Scores:
    """No score rests on anything measured in its own patient after randomisation, so treatment cannot leak into it.

    `adjusted` are the covariates that will stand beside the scores in the final regression.
    """
    jobs = [partial(_held_out, learners.for_outcome, records, records.patients.outcome, trial)]
    if not controls.usable.any():
        return Scores(jobs[0](), None)
    jobs.append(partial(_held_out, learners.for_controls, records, controls.composite(controls.in_records), trial))
    twin, expected = learners.run(jobs, records.x.size)
    # The trial's model starts from the records', so its few patients need only teach it the difference.
    observed = controls.composite(controls.in_trial) - expected
    shift = _held_out(learners.for_controls, trial, observed, trial)
    return Scores(twin, shift, _adds_to([*adjusted, twin], shift, observed))


def _adds_to(columns: list[Vector], shift: Vector, observed: Vector) -> bool:
    """Whether the shift still rises with what it predicts, given the columns.

    If the columns span all that the learner found, as with one categorical covariate or a linear regressor, they leave
    of the shift only the differences between folds. Those are the folds' own controls with the sign turned, and
    adjusting for them would let treatment leak in after all.
    """
    known = ~np.isnan(observed)
    design = unit_design([column[known] for column in columns], int(known.sum()))
    rest = shift[known] - design @ np.linalg.lstsq(design, shift[known])[0]
    return bool(rest @ observed[known] > 0)


def published_scores(trial: Sample, records: Sample, controls: Controls, learners: Learners) -> Scores:
    """The mean over controls, as measured, of a model fitted to the whole trial less one fitted to the records."""
    jobs = [partial(_held_out, learners.for_outcome, records, records.patients.outcome, trial)]
    whole_trial = Sample(trial.patients, trial.x, np.full(len(trial.x), -1))
    for index in np.flatnonzero(controls.usable):
        for sample in (whole_trial, records):
            jobs.append(partial(_held_out, learners.for_controls, sample, sample.patients.controls[:, index], trial))
    twin, *fitted = learners.run(jobs, records.x.size)
    return Scores(twin, np.mean(fitted[::2], axis=0) - np.mean(fitted[1::2], axis=0) if fitted else None)


def _held_out(learner: Learner, sample: Sample, y: Vector, trial: Sample) -> Vector:
    """Predictions for the trial, each from a model that did not learn from the patient's own fold."""
    known = ~np.isnan(y)
    if sample.folds.max() < 0:
        return learner(sample.x, y, trial.x) if known.all() else learner(sample.x[known], y[known], trial.x)
    predictions = np.zeros(len(trial.x))
    for fold in range(FOLDS):
        rows, held = known & (sample.folds != fold), trial.folds == fold
        if rows.any():
            predictions[held] = learner(sample.x[rows], y[rows], trial.x[held])
    return predictions
