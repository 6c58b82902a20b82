"""One trial, from its patients and the records to a result."""

from itertools import compress

import numpy as np

from cohortium.analyses.result import Result, Row
from cohortium.analyses.twin import checks, diagnostics, remarks
from cohortium.analyses.twin.ancova import Ancova, fit_ancova
from cohortium.analyses.twin.controls import standardise
from cohortium.analyses.twin.covariates import adjustment, features
from cohortium.analyses.twin.diagnostics import ANCOVA, CALIBRATED, PROCOVA, UNADJUSTED
from cohortium.analyses.twin.learners import Learners
from cohortium.analyses.twin.patients import Patients, arm_names, model_of, own_records
from cohortium.analyses.twin.scores import Sample, Scores, cross_fitted_scores, draw_folds, published_scores
from cohortium.arrays import Vector
from cohortium.inference.intervals import wald
from cohortium.study import Study


def analyse_trial(study: Study, trial: Patients, records: Patients, learners: Learners, is_binary: bool) -> Result:
    """Patients without an outcome still teach the shift, and are left out of the final regression alone."""
    model = model_of(study)
    known = trial.has_outcome
    analysed = trial.take(known)
    covariates = adjustment(study, analysed)
    checks.check_sizes(study, trial, records, len(covariates) + 1 + bool(model.negative_controls))
    checks.check_baseline(study, trial)
    checks.check_overlap(analysed, covariates.values())
    comparable = checks.comparable_arms(study, analysed)

    trial_x, records_x = features(trial, records)
    controls = standardise(trial, trial_x, records, records_x)
    folds, owners = draw_folds(len(trial), model.seed), own_records(trial, records)
    samples = Sample(trial, trial_x, folds), Sample(records, records_x, np.where(owners < 0, -1, folds[owners]))
    if model.estimator == "published":
        scores = published_scores(*samples, controls, learners).take(known)
    else:
        scores = cross_fitted_scores(*samples, controls, learners, adjustment(study, trial).values()).take(known)
    predictions = _predictions(study, analysed, scores)
    fits = _regressions(study, analysed, covariates, scores)
    final = list(fits.values())[-1]

    used = list(compress(model.negative_controls, controls.usable))
    reference = analysed.arm == 0
    in_reference = {name: values[reference] for name, values in predictions.items()}
    tables = {
        "answers": diagnostics.answers(fits, comparable),
        "gain": diagnostics.gain(fits, comparable),
        "arms": diagnostics.arms(study, trial),
        "balance": diagnostics.balance(study, trial, records),
        "prediction": diagnostics.prediction(analysed.outcome, analysed.arm, predictions),
        "calibration": diagnostics.calibration(analysed.outcome[reference], in_reference, study.privacy.min_cell),
        "negative_controls": diagnostics.negative_controls(used, controls, trial.arm),
        "final_regression": diagnostics.coefficients(final),
    }
    warnings = [
        *remarks.outcome_warnings(tables["arms"], is_binary),
        *remarks.column_warnings(study, trial, records, list(compress(model.negative_controls, ~controls.usable))),
        *remarks.control_warnings(model, tables["negative_controls"]),
    ]
    if repeated := int(np.sum(owners >= 0)):
        warnings.append(
            f"External records that repeat a trial patient in every value: {repeated:,}. No twin learnt from its own "
            "patient's copy, but other copies cannot be recognised. Take the trial's patients out of the records."
        )
    n_records, on_log_scale = int(records.has_outcome.sum()), bool(model.parsed.response.transform)
    return Result(
        estimates=[_estimate(final, arm, arm in comparable) for arm in range(1, len(arm_names(study)))],
        measure="Ratio of geometric means" if on_log_scale else "Risk difference" if is_binary else "Mean difference",
        is_ratio=on_log_scale,
        n_rows=len(analysed),
        details={"n_external": n_records},
        tables={name: table for name, table in tables.items() if table.rows},
        warnings=warnings,
        notes=list(remarks.notes(model, tables["arms"], final, records, scores)),
        methods=remarks.methods(model, learners.described, len(used), bool(trial.lacks.any() or records.lacks.any())),
        citations=remarks.CITATIONS,
    )


def _arm_terms(study: Study) -> list[str]:
    treatment = model_of(study).treatment
    return [f"{treatment}[{name}]" for name in arm_names(study)[1:]] if treatment in study.levels else [treatment]


def _regressions(study: Study, analysed: Patients, covariates: dict[str, Vector], scores: Scores) -> dict[str, Ancova]:
    """By method; the last is the study's own. The brackets keep the scores' names apart from the table's columns."""
    model = model_of(study)
    adjustments = {UNADJUSTED: {}, ANCOVA: covariates, PROCOVA: covariates | {"(twin)": scores.twin}}
    if scores.shift is not None and model.estimator == "published":
        adjustments[CALIBRATED] = {"(calibrated twin)": scores.twin + scores.shift}
    elif scores.shift is not None:
        term = {} if scores.shift_term is None else {"(shift)": scores.shift_term}
        adjustments[CALIBRATED] = adjustments[PROCOVA] | term
    return {
        method: fit_ancova(analysed.outcome, analysed.arm, _arm_terms(study), columns, model.interactions)
        for method, columns in adjustments.items()
    }


def _predictions(study: Study, analysed: Patients, scores: Scores) -> dict[str, Vector]:
    """The twins on the outcome's scale, for the diagnostics."""
    if scores.shift is None:
        return {"Twin": scores.twin}
    weight = 1.0
    if model_of(study).estimator == "auto":
        # The shift is in standard deviations of the controls; the twin's errors say what one is worth.
        arms = np.eye(analysed.arm.max() + 1)[analysed.arm]
        design = np.column_stack([scores.shift - scores.shift.mean(), arms])
        weight = np.linalg.lstsq(design, analysed.outcome - scores.twin)[0][0]
    return {"Twin": scores.twin, CALIBRATED: scores.twin + weight * scores.shift}


def _estimate(fit: Ancova, arm: int, is_comparable: bool) -> Row:
    if is_comparable:
        return fit.effect(arm)
    note = "The outcome has a single value in this arm and in the reference arm."
    return {"term": fit.terms[arm], **dict.fromkeys(wald(0, 1)), "note": note}
