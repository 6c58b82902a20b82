"""The negative controls on one scale and in one direction, and what they say about the trial."""

from dataclasses import dataclass

import numpy as np

from cohortium.analyses.twin.covariates import known_deviations, known_means
from cohortium.analyses.twin.linear import LinearTrends
from cohortium.analyses.twin.patients import Patients
from cohortium.arrays import Array, Matrix, Vector

FEWEST_VALUES = 10


@dataclass(frozen=True)
class Controls:
    """The usable controls, less their linear trend in the records and in units of their SD there.

    The trend is the same function of x in both tables, so taking it out leaves the shift as it is. It spares the trees
    that work, and lets patients who lack different controls be averaged alike.
    """

    usable: Array
    """Which of the study's controls vary in the records and have enough values in both tables."""
    in_trial: Matrix
    in_records: Matrix
    correlations: Vector
    """With the outcome in the records, given x."""
    trend_variances: Vector
    """Of the estimated trend, at the mean of the trial's reference arm."""

    def composite(self, residuals: Matrix) -> Vector:
        """Each patient's mean over the controls they have, each turned to rise with the outcome. NaN if none."""
        means = known_means((residuals * np.where(self.correlations < 0, -1, 1)).T)
        return np.where(np.isnan(residuals).all(axis=1), np.nan, means)


def standardise(trial: Patients, trial_x: Matrix, records: Patients, records_x: Matrix) -> Controls:
    deviations = known_deviations(records.controls)
    counts = [np.sum(~np.isnan(patients.controls), axis=0) for patients in (trial, records)]
    usable = (deviations > 0) & (np.minimum(*counts) >= FEWEST_VALUES)
    measured = np.column_stack([records.outcome, records.controls[:, usable]])
    trends = LinearTrends(records_x, measured)
    residuals = measured - trends.predict(records_x)
    outcome, in_records = residuals[:, :1], residuals[:, 1:] / deviations[usable]
    in_trial = (trial.controls[:, usable] - trends.predict(trial_x)[:, 1:]) / deviations[usable]
    variances = known_means(in_records**2)
    spreads = np.sqrt(variances * known_means(outcome**2))
    return Controls(
        usable=usable,
        in_trial=in_trial,
        in_records=in_records,
        correlations=np.clip(known_means(in_records * outcome) / np.where(spreads > 0, spreads, np.inf), -1, 1),
        trend_variances=variances * trends.leverages(trial_x[trial.arm == 0].mean(axis=0))[1:],
    )
