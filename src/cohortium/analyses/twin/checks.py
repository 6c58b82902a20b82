"""Whether a trial and its records can give an answer at all."""

from collections.abc import Iterable

import numpy as np

from cohortium.analyses.twin.covariates import unit_design
from cohortium.analyses.twin.patients import Patients, arm_names, model_of
from cohortium.arrays import Vector
from cohortium.errors import FitError
from cohortium.study import Study

SMALLEST_ARM = 5
FEWEST_RECORDS = 10
_PATIENTS_PER_COEFFICIENT = 2


def check_sizes(study: Study, trial: Patients, records: Patients, n_covariates: int) -> None:
    """`n_covariates` counts the final regression's columns besides the intercept and the arms."""
    model, names = model_of(study), arm_names(study)
    sizes = np.bincount(trial.arm[trial.has_outcome], minlength=len(names))
    problems = [
        f'Arm "{name}" of "{model.treatment}" is too small to fit: it has {size} with a known "{model.outcome}", and '
        f"needs at least {SMALLEST_ARM} patients. Check the table, or leave the arm out of both the table and [levels]."
        for name, size in zip(names, sizes, strict=True)
        if size < SMALLEST_ARM
    ]
    if (n_records := int(records.has_outcome.sum())) < FEWEST_RECORDS:
        problems.append(
            f'The external records have {n_records} untreated patients with a known "{model.outcome}", too few to '
            f"learn a twin from. At least {FEWEST_RECORDS} are needed, and hundreds to gain much."
        )
    if problems:
        raise FitError("\n".join(problems))
    if model.interactions:
        who, size, count = f'Arm "{names[sizes.argmin()]}"', sizes.min(), 1 + n_covariates
    else:
        who, size, count = "The trial", sizes.sum(), len(names) + n_covariates
    if size < _PATIENTS_PER_COEFFICIENT * count:
        raise FitError(
            f"{who} is too small to fit: its {size} patients cannot support {count} coefficients, which need "
            f"{_PATIENTS_PER_COEFFICIENT * count}. Name the few strongest covariates in model.adjust_for; the twin "
            "still uses them all." + (" Or turn model.interactions off." if model.interactions else "")
        )


def check_baseline(study: Study, trial: Patients) -> None:
    """A covariate that tells the arms apart is the treatment under another name, and would absorb its effect."""
    covariates = model_of(study).parsed.covariates
    described = [
        *(f'Covariate "{column.name}"' for column in study.design_columns),
        *(f'Whether "{name}" is missing' for name in covariates),
    ]
    _, first, inverse = np.unique(trial.arm, return_index=True, return_inverse=True)
    for text, values in zip(described, [*trial.x.T, *trial.lacks.T], strict=True):
        by_arm = values[first]
        if (by_arm != by_arm[0]).any() and (values == by_arm[inverse]).all():
            raise FitError(
                f"{text} follows from the arm alone, which randomisation rules out for a baseline covariate. "
                "Remove it from the formula."
            )


def check_overlap(analysed: Patients, covariates: Iterable[Vector]) -> None:
    """Covariates can also give the arm away together, as the indicators of clinics that each had a single arm do."""
    design = unit_design(covariates, len(analysed))
    arms = np.eye(analysed.arm.max() + 1)[analysed.arm, 1:]
    if np.linalg.matrix_rank(np.hstack([design, arms])) < np.linalg.matrix_rank(design) + arms.shape[1]:
        raise FitError(
            "The covariates together determine the arm, so its effect cannot be told from theirs. Remove any that was "
            "set by the treatment. If whole clinics were randomised, not patients, this analysis does not apply."
        )


def comparable_arms(study: Study, analysed: Patients) -> list[int]:
    """The arms whose difference from the reference has a variance to estimate."""
    varies = [np.ptp(analysed.outcome[analysed.arm == code]) > 0 for code in range(len(arm_names(study)))]
    if not any(varies):
        raise FitError(
            f'"{model_of(study).outcome}" has a single value within each arm, so its error cannot be estimated. '
            "Check the column; a binary outcome this extreme needs an exact test."
        )
    return [code for code in range(1, len(varies)) if varies[0] or varies[code]]
