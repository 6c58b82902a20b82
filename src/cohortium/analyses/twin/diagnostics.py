"""The tables beside the estimate. They hold counts, means and coefficients, and never one patient's values."""

from collections.abc import Mapping, Sequence

import numpy as np

from cohortium.analyses.result import Listing
from cohortium.analyses.twin.ancova import Ancova
from cohortium.analyses.twin.controls import Controls
from cohortium.analyses.twin.covariates import known_deviations, known_means
from cohortium.analyses.twin.patients import Patients, arm_names, model_of
from cohortium.arrays import Array, Vector
from cohortium.inference.intervals import chi_square_test, wald
from cohortium.study import Study

UNADJUSTED, ANCOVA, PROCOVA, CALIBRATED = "Unadjusted", "ANCOVA", "PROCOVA", "Calibrated twin"
ALPHA = 0.05
_MOST_GROUPS = 10
_SMALLEST_GROUP = 10


def answers(fits: Mapping[str, Ancova], arms: Sequence[int]) -> Listing:
    rows = [
        {"method": method, **fit.effect(arm), "relative_variance": _variance_ratio(fit, fits[UNADJUSTED], arm)}
        for arm in arms
        for method, fit in fits.items()
    ]
    return Listing("The answer of each method", rows, "ANCOVA adjusts for covariates; PROCOVA adds the twin.")


def gain(fits: Mapping[str, Ancova], arms: Sequence[int]) -> Listing:
    """The last of the fits against each of the others."""
    *others, (_, own) = fits.items()
    rows = []
    for arm in arms:
        for method, other in others:
            saved = 1 - _variance_ratio(own, other, arm)
            patients = int(saved * own.arm_sizes[[0, arm]].sum())
            rows.append(
                {"term": own.terms[arm], "against": method, "variance_saved_share": saved, "patients_saved": patients}
            )
    return Listing(
        "What was gained",
        rows,
        "Patients saved are those of the two arms whom a trial of equal power would not need. "
        "A negative number is a loss.",
    )


def _variance_ratio(fit: Ancova, other: Ancova, arm: int) -> float:
    return float(fit.std_errors[arm] / other.std_errors[arm]) ** 2


def arms(study: Study, trial: Patients) -> Listing:
    rows = []
    for code, name in enumerate(arm_names(study)):
        members = trial.take(trial.arm == code)
        analysed = members.take(members.has_outcome)
        rows.append(
            {
                "arm": name,
                "randomised": len(members),
                "missing_outcome": len(members) - len(analysed),
                "analysed": len(analysed),
                "incomplete": int(analysed.lacks.any(axis=1).sum()),
                "mean_outcome": float(analysed.outcome.mean()),
            }
        )
    return Listing("Patients by arm", rows, "Incomplete patients lack a covariate, and are among those analysed.")


def balance(study: Study, trial: Patients, records: Patients) -> Listing:
    names = [*(column.name for column in study.design_columns), f"{model_of(study).parsed.response} (untreated)"]
    untreated = trial.outcome[trial.arm == 0]
    pairs = [*zip(trial.x.T, records.x.T, strict=True), (untreated, records.outcome)]
    rows = []
    for name, pair in zip(names, pairs, strict=True):
        means = [None if np.isnan(values).all() else float(known_means(values)) for values in pair]
        spread = float(np.hypot(*map(known_deviations, pair)) / np.sqrt(2))
        difference = None if means[0] is None or means[1] is None or not spread else (means[0] - means[1]) / spread
        rows.append(
            {
                "variable": name,
                "trial_mean": means[0],
                "records_mean": means[1],
                "standardised_difference": difference,
                "trial_missing": int(np.isnan(pair[0]).sum()),
                "records_missing": int(np.isnan(pair[1]).sum()),
            }
        )
    return Listing(
        "How the trial differs from the records",
        rows,
        "The outcome is that of the reference arm. Differences cost precision; they do not bias the estimate.",
    )


def prediction(outcome: Vector, arm: Array, predictions: Mapping[str, Vector]) -> Listing:
    """Within arms, so that the treatment effect is not held against the twin."""

    def within_arms(values: Vector) -> Vector:
        values = values - values[0]  # Makes a constant exactly zero.
        return values - (np.bincount(arm, values) / np.bincount(arm))[arm]

    rows, y = [], within_arms(outcome)
    for name, predicted in predictions.items():
        score = within_arms(predicted)
        slope = float(score @ y / (score @ score)) if score.any() else None
        rows.append(
            {
                "prediction": name,
                "r_squared": (slope or 0.0) * float(score @ y / (y @ y)),
                "slope": slope,
                "mean_error": float(np.mean((outcome - predicted)[arm == 0])),
            }
        )
    return Listing(
        "How well the twin predicts",
        rows,
        "R squared and the slope of outcome on prediction are within arms. The mean error is outcome less prediction "
        "in the reference arm. Only R squared bears on precision.",
    )


def calibration(outcome: Vector, predictions: Mapping[str, Vector], min_cell: int) -> Listing:
    """`outcome` and `predictions` are those of the reference arm."""
    n_groups = min(_MOST_GROUPS, len(outcome) // max(_SMALLEST_GROUP, min_cell))
    rows = []
    for name, predicted in predictions.items():
        # Equal predictions stay together: the rows' own order would split them by outcome.
        edges = np.quantile(predicted, np.linspace(0, 1, n_groups + 1)[1:-1])
        groups = np.searchsorted(edges, predicted)
        for members in (groups == group for group in np.unique(groups)):
            if members.sum() >= max(min_cell, 2):
                rows.append(
                    {
                        "prediction": name,
                        "patients": int(members.sum()),
                        "predicted": float(predicted[members].mean()),
                        "observed": float(outcome[members].mean()),
                        "std_error": float(outcome[members].std(ddof=1) / np.sqrt(members.sum())),
                    }
                )
    return Listing("Predicted and observed outcomes", rows, "The reference arm, in groups of similar prediction.")


def negative_controls(names: Sequence[str], controls: Controls, arm: Array) -> Listing:
    """`names` are those of the usable controls."""
    rows = []
    for index, name in enumerate(names):
        means, variances = _arm_means(controls.in_trial[:, index], arm)
        std_error = np.sqrt(variances[0] + controls.trend_variances[index])
        shift = wald(means[0], std_error) if np.isfinite(std_error) else {}
        rows.append(
            {
                "control": name,
                "shift": shift.get("estimate"),
                **{key: shift.get(key) for key in ("conf_low", "conf_high", "p_value")},
                "shifted": shift.get("p_value", 1) < ALPHA / len(names),
                "correlation": float(controls.correlations[index]),
                "treatment_p_value": _arms_differ(means, variances),
            }
        )
    return Listing(
        "Which negative controls shifted",
        rows,
        "The shift is the reference arm's mean less what a linear model of the records predicts, in standard "
        "deviations of the records. Shifted allows for the number of controls (Bonferroni). The correlation is with "
        "the outcome in the records, given the covariates. The treatment p-value compares the arms.",
    )


def _arm_means(values: Vector, arm: Array) -> tuple[Vector, Vector]:
    """Each arm's mean and its variance, which is infinite where the arm says nothing."""
    groups = [values[(arm == code) & ~np.isnan(values)] for code in range(arm.max() + 1)]
    variances = [group.var(ddof=1) / len(group) if len(group) > 1 and np.ptp(group) else np.inf for group in groups]
    return np.array([known_means(group) for group in groups]), np.array(variances)


def _arms_differ(means: Vector, variances: Vector) -> float | None:
    weights = 1 / variances
    if (df := int(np.count_nonzero(weights)) - 1) < 1:
        return None
    return chi_square_test(weights @ (means - np.average(means, weights=weights)) ** 2, df)["p_value"]


def coefficients(fit: Ancova) -> Listing:
    rows = [
        {"term": term, "coefficient": float(estimate), "std_error": float(std_error)}
        for term, estimate, std_error in zip(fit.terms, fit.estimates, fit.std_errors, strict=True)
    ]
    return Listing(
        "The final regression",
        rows,
        f"Covariates are centred. HC3 errors; {fit.residual_df:,} residual degrees of freedom. "
        "Only the arms' coefficients are effects.",
    )
