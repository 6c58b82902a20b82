"""A twin study as a whole: who takes part, and the analysis once for each level of `by`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cohortium.analyses.parts import Parts
from cohortium.analyses.result import Result
from cohortium.analyses.twin.learners import choose_learners
from cohortium.analyses.twin.patients import Patients, load_patients, model_of
from cohortium.analyses.twin.trial import analyse_trial
from cohortium.errors import FitError, StudyError
from cohortium.study import Study
from cohortium.tables import Data


def analyse(study: Study, data: Data, external: Data, regressor: Any = None) -> Result:
    """`data` is the trial and `external` the records; `regressor` replaces every prediction model."""
    if external is None:
        raise StudyError(
            "A twin study needs external records as well as the trial. Give them with --external FILE, "
            "or in Python with external=."
        )
    model = model_of(study)
    learners = choose_learners(model, regressor)
    trial, records = load_patients(study, data, external)
    missing = {model.outcome: ~trial.has_outcome, model.treatment: trial.arm < 0}
    if study.by:
        missing[study.by] = trial.stratum < 0
    dropped = {name: int(rows.sum()) for name, rows in missing.items() if rows.any()}
    is_binary = bool(np.isin(trial.outcome[trial.has_outcome], (0, 1)).all())

    def within(stratum: int) -> Result:
        randomised = trial.take((trial.stratum == stratum) & (trial.arm >= 0))
        untreated = records.take((records.stratum == stratum) & (records.arm == 0))
        return analyse_trial(study, randomised, untreated, learners, is_binary)

    result = _by_level(study, study.by, within) if study.by else within(0)
    warnings = [
        f'Rows of the trial left out because "{name}" is empty: {count:,}. Fill it in for every randomised patient.'
        for name, count in dropped.items()
        if name != model.outcome
    ]
    return replace(
        result,
        study=study.to_dict(),
        n_dropped=int(np.logical_or.reduce(list(missing.values())).sum()),
        dropped=dropped,
        warnings=warnings + result.warnings,
        notes=result.notes + _unused_records(study, records),
    )


def _by_level(study: Study, by: str, within: Callable[[int], Result]) -> Result:
    levels = study.coded_levels[by]
    states: list[Result | str] = []
    for code, level in enumerate(levels):
        try:
            states.append(within(code))
        except FitError as error:
            states.append(f"Where {by} is {level}: {error}")
    if all(isinstance(state, str) for state in states):
        raise FitError("\n".join(map(str, states)))
    finished: dict[str, Any] = dict.fromkeys(levels)
    return Parts("by", finished, by).merged(states, 0)


def _unused_records(study: Study, records: Patients) -> list[str]:
    reasons = {
        f'"{model_of(study).treatment}" names one of the trial\'s treatments': records.arm > 0,
        f'"{study.by}" is empty': records.stratum < 0,
    }
    return [f"External records left out because {why}: {rows.sum():,}." for why, rows in reasons.items() if rows.any()]
