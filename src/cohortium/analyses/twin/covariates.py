"""Baseline covariates without gaps. Filling them is blind to the arm, so randomisation keeps the estimate unbiased."""

from collections.abc import Iterable

import numpy as np

from cohortium.analyses.twin.patients import Patients, model_of
from cohortium.arrays import Matrix, Vector
from cohortium.study import Study

# An indicator of fewer missing values than this would cost a degree of freedom and explain nothing.
_FEWEST_FOR_INDICATOR = 5


def known_means(values: Matrix) -> Vector:
    """Column means of the values that are there; 0 for a column with none."""
    known = ~np.isnan(values)
    return np.sum(values, axis=0, where=known) / np.maximum(known.sum(axis=0), 1)


def known_deviations(values: Matrix) -> Vector:
    """Column standard deviations of the values that are there; exactly 0 for a column that does not vary."""
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    return varies * np.sqrt(known_means((values - known_means(values)) ** 2))


def unit_design(columns: Iterable[Vector], n: int) -> Matrix:
    """An intercept and the columns that vary, centred and of range 1, so that no unit decides a rank."""
    return np.column_stack([np.ones(n), *((each - each.mean()) / np.ptp(each) for each in columns if np.ptp(each))])


def features(trial: Patients, records: Patients) -> tuple[Matrix, Matrix]:
    """What the prediction models see of each table: gaps take the records' mean, and are flagged."""
    flagged = trial.lacks.any(axis=0) | records.lacks.any(axis=0)
    if not flagged.any():
        return trial.x, records.x
    means = np.where(np.isnan(records.x).all(axis=0), known_means(trial.x), known_means(records.x))

    def filled(patients: Patients) -> Matrix:
        return np.column_stack([np.where(np.isnan(patients.x), means, patients.x), patients.lacks[:, flagged]])

    return filled(trial), filled(records)


def adjustment(study: Study, trial: Patients) -> dict[str, Vector]:
    """The final regression's covariates: gaps take the trial's mean, and are flagged."""
    model = model_of(study)
    wanted = set(model.adjusted_covariates)
    filled = np.where(np.isnan(trial.x), known_means(trial.x), trial.x)
    columns = {
        column.name: values
        for column, values in zip(study.design_columns, filled.T, strict=True)
        if all(variable.column in wanted for variable in column.term)
    }
    return columns | {
        f"missing({name})": lacks.astype(float)
        for name, lacks in zip(model.parsed.covariates, trial.lacks.T, strict=True)
        if name in wanted and _FEWEST_FOR_INDICATOR <= lacks.sum() <= len(lacks) - _FEWEST_FOR_INDICATOR
    }
