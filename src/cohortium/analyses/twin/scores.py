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
_NEGLIGIBLE = 1e-6  # Standard deviations of the controls.


@dataclass(frozen=True)
class Scores:
    twin: Vector
    """The outcome that the records predict."""
    shift: Vector | None
    """How far the negative controls lie from what the records predict. None without usable controls."""
    shift_term: Vector | None = None
    """The part of the shift that the final regression's other terms do not already span, if there is one."""

    def take(self, rows: Array) -> "Scores":
        return Scores(
            self.twin[rows], *(None if each is None else each[rows] for each in (self.shift, self.shift_term))
        )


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
    shift, rest = _shift(learners.for_controls, trial, observed, unit_design([*adjusted, twin], len(twin)))
    # A linear regressor, or one categorical covariate, leaves only rounding error.
    return Scores(twin, shift, rest if np.ptp(rest) > _NEGLIGIBLE else None)


def _shift(learner: Learner, trial: Sample, y: Vector, design: Matrix) -> tuple[Vector, Vector]:
    """Held-out predictions, and the same less each fold's model's own linear fit on `design`.

    Only the second may be adjusted for. The final regression has the design's terms already, so all that the linear
    part would add is how it differs between folds: each fold's own controls with the sign turned, treatment and all.
    """
    shift, rest = np.zeros((2, len(y)))
    for rows, held in _splits(trial, y, trial):
        predicted = learner(trial.x[rows], y[rows], trial.x)
        shift[held] = predicted[held]
        rest[held] = predicted[held] - design[held] @ np.linalg.lstsq(design, predicted)[0]
    return shift, rest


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
    predictions = np.zeros(len(trial.x))
    for rows, held in _splits(sample, y, trial):
        predictions[held] = learner(sample.x if rows.all() else sample.x[rows], y[rows], trial.x[held])
    return predictions


def _splits(sample: Sample, y: Vector, trial: Sample) -> list[tuple[Array, Array]]:
    """Rows of the sample to learn from, and the trial patients to predict with them: none of whom is in those rows."""
    known = ~np.isnan(y)
    if sample.folds.max() < 0:
        return [(known, np.ones(len(trial.x), bool))]
    splits = [(known & (sample.folds != fold), trial.folds == fold) for fold in range(FOLDS)]
    return [(rows, held) for rows, held in splits if rows.any()]
