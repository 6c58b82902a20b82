"""What the result says in words: warnings, notes, and the paragraph for a manuscript."""

from collections.abc import Iterable, Iterator

import numpy as np

from cohortium.analyses.result import Listing
from cohortium.analyses.twin.ancova import Ancova
from cohortium.analyses.twin.controls import FEWEST_VALUES
from cohortium.analyses.twin.diagnostics import ALPHA
from cohortium.analyses.twin.patients import Patients, model_of
from cohortium.analyses.twin.scores import FOLDS, Scores
from cohortium.study import Study
from cohortium.study.models.twin import Twin

CITATIONS = [
    "Zhang D. Empowering RCT with multi-site multi-source RWD: a statistical learning perspective. Dissertation, "
    "chapter 6.",
    "Schuler A, Walsh D, Hall D, Walsh J, Fisher C. Increasing the efficiency of randomized trial estimates via linear "
    "adjustment for a prognostic score. International Journal of Biostatistics 2022.",
]
_FEWEST_EVENTS = 5
# Beyond this share of an arm, those who are missing could plausibly change the answer.
_MANY_MISSING = 0.05


def outcome_warnings(arms: Listing, is_binary: bool) -> Iterator[str]:
    if any(row["missing_outcome"] > _MANY_MISSING * row["randomised"] for row in arms.rows):
        yield (
            f"{_missing_outcomes(arms)} The estimate assumes that, given arm and covariates, they are like the "
            "patients who were measured."
        )
    for row in arms.rows if is_binary else ():
        if round(row["analysed"] * min(row["mean_outcome"], 1 - row["mean_outcome"])) < _FEWEST_EVENTS:
            yield (
                f'Arm "{row["arm"]}" has fewer than {_FEWEST_EVENTS} patients with the event, or without it. '
                "The interval of a risk difference is then only approximate."
            )


def column_warnings(study: Study, trial: Patients, records: Patients, unused_controls: list[str]) -> Iterator[str]:
    covariates = np.array(model_of(study).parsed.covariates)
    for role, patients in (("the trial", trial), ("the external records", records)):
        if len(empty := covariates[patients.lacks.all(axis=0)]):
            yield f"The twin could not use {_listed(empty)}: there is no value in {role}."
    if unused_controls:
        yield (
            f"Negative controls left out: {_listed(unused_controls)}. Each must vary in the records and have at least "
            f"{FEWEST_VALUES} values in both tables."
        )


def control_warnings(model: Twin, controls: Listing) -> Iterator[str]:
    tested = [row for row in controls.rows if row["treatment_p_value"] is not None]
    if moved := [row["control"] for row in tested if row["treatment_p_value"] < ALPHA / len(tested)]:
        consequence = (
            'That biases this estimate: use estimator = "auto".'
            if model.estimator == "published"
            else "The estimate stays valid, as no patient's own controls enter their twin."
        )
        yield f"The arms differ in {_listed(moved)}, so treatment may affect these negative controls. {consequence}"
    elif model.estimator == "published":
        yield (
            "The published estimator lets each patient's own negative controls into their twin, so it is biased if "
            'treatment affects them at all. estimator = "auto" is not.'
        )


def notes(model: Twin, arms: Listing, fit: Ancova, records: Patients, scores: Scores) -> Iterator[str]:
    if 0 < max(row["missing_outcome"] / row["randomised"] for row in arms.rows) <= _MANY_MISSING:
        yield _missing_outcomes(arms)
    if count := sum(row["incomplete"] for row in arms.rows):
        yield f"Patients who lack a baseline covariate stay in the analysis: {count:,}."
    if count := int(np.sum(~records.has_outcome)):
        yield f"External records without an outcome, which the twin could not learn from: {count:,}."
    if fit.left_out:
        yield (
            f"Left out of the final regression: {_listed(fit.left_out)}. Such a term is constant, follows from the "
            "others, or singles out one patient."
        )
    if model.estimator == "auto" and scores.shift is not None and scores.shift_term is None:
        yield "The shift adds nothing to the covariates and the twin, so the estimate is PROCOVA's."
    if not model.negative_controls:
        yield "The study lists no negative controls, so the twin is not calibrated and the estimate is PROCOVA's."


def methods(model: Twin, learner: str, n_controls: int, has_gaps: bool) -> str:
    text = (
        "We predicted each randomised patient's untreated outcome (their digital twin) from baseline covariates, "
        f"using {learner} fitted to external records. "
    )
    adjusted = ", baseline covariates" if model.adjusted_covariates else ""
    if not n_controls:
        terms = f"treatment{adjusted} and the twin"
    elif model.estimator == "published":
        terms = "treatment and the calibrated twin"
        text += (
            f"Each twin was calibrated by adding the mean, over {n_controls} negative control outcomes, of the "
            "difference between a model fitted to the trial and one fitted to the records. "
        )
    else:
        terms = f"treatment{adjusted}, the twin and its shift"
        text += (
            f"We averaged {n_controls} negative control outcomes, each scaled by its standard deviation and signed by "
            "its partial correlation with the outcome in the records. The shift of this average from records to trial "
            f"was modelled on the covariates with {FOLDS}-fold cross-fitting, blind to treatment. "
        )
    crossed = ", with separate slopes in each arm" if model.interactions else ""
    text += f"The outcome was regressed by least squares on {terms}{crossed}, with HC3 errors and t intervals. "
    if has_gaps:
        text += "Missing baseline values were replaced by means, with indicators of missingness. "
    return text + f"The random seed was {model.seed}."


def _missing_outcomes(arms: Listing) -> str:
    counts = ", ".join(f"{row['missing_outcome']:,} of {row['randomised']:,} in {row['arm']}" for row in arms.rows)
    return f"Patients left out for a missing outcome: {counts}."


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
