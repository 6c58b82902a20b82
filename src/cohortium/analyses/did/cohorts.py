"""The study's cohort and, if it has one, the test-negative cohort beside it, in the same rounds."""

from dataclasses import replace
from typing import Any, cast

from cohortium.analyses.did.onset import crude_incidence
from cohortium.analyses.did.patients import Patients
from cohortium.analyses.did.stages import Stages
from cohortium.analyses.did.words import listing
from cohortium.analyses.protocol import Analysis, Request, Setting, Sums, Total
from cohortium.analyses.result import Result
from cohortium.errors import FitError, PrivacyError
from cohortium.study.models.did import Did
from cohortium.tables import Design

_NEGATIVE = "In the test-negative cohort: "


class Cohorts(Analysis[list[Patients]]):
    """The request holds each cohort's own request, its result, or why it failed."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.model = cast(Did, setting.study.model)
        self.stages = [Stages(setting, self.model)]
        if self.model.test_negative:
            self.stages.append(Stages(setting, self.model.model_copy(update={"new_onset": False, "control_sets": {}})))

    def first_request(self) -> Request:
        return Request("cohorts", {"cohorts": [each.first_request() for each in self.stages], "onsets": [None, None]})

    def prepare(self, design: Design) -> list[Patients]:
        if not self.model.test_negative:
            return [self.stages[0].prepare(design)]
        negative = design.columns[self.model.test_negative.column] == self.model.negative_code(self.study)
        return [each.prepare(design.take(rows)) for each, rows in zip(self.stages, (~negative, negative), strict=True)]

    def contribute(self, data: list[Patients], request: Request) -> Sums:
        sums = Sums()
        for index, state in enumerate(request["cohorts"]):
            if isinstance(state, Request):
                sums.include(self.stages[index].contribute(data[index], state), str(index))
        return sums

    def update(self, request: Request, total: Total) -> Request | Result:
        states, onsets = list(request["cohorts"]), list(request["onsets"])
        for index, state in enumerate(states):
            if isinstance(state, Request):
                onsets[index] = state.get("onsets")
                try:
                    states[index] = self.stages[index].update(state, total.part(str(index)))
                except (FitError, PrivacyError) as error:
                    if index == 0:
                        raise
                    states[index] = str(error)
        if any(isinstance(state, Request) for state in states):
            return request.then("cohorts", cohorts=states, onsets=onsets)
        return self._with_negative(states[0], states[1], onsets) if self.model.test_negative else states[0]

    def _with_negative(self, main: Result, negative: Result | str, onsets: list[Any]) -> Result:
        tables = dict(main.tables)
        if None not in onsets:
            tables["crude_incidence"] = listing("crude_incidence", crude_incidence(self.model, *onsets))
        if isinstance(negative, str):
            return replace(main, tables=tables, warnings=[*main.warnings, f"{_NEGATIVE}No estimates. {negative}"])
        tables["test_negative"] = listing("test_negative", negative.estimates)
        for name in ("matching", "balance", "bias"):
            if table := negative.tables.get(name):
                tables[f"test_negative_{name}"] = replace(table, title=f"Test-negative cohort. {table.title}")
        return replace(
            main,
            tables=tables,
            details=main.details | {"n_test_negative": negative.n_rows},
            warnings=main.warnings + [_NEGATIVE + text for text in negative.warnings],
            notes=main.notes + [_NEGATIVE + text for text in negative.notes if text not in main.notes],
        )
