"""The propensity models: a logistic regression of each group against the reference."""

from dataclasses import replace

import numpy as np

from cohortium.analyses.did.fits import Fits, State, running
from cohortium.analyses.did.patients import Patients
from cohortium.analyses.protocol import Request, Setting, Sums, Total
from cohortium.analyses.result import Result, Row
from cohortium.arrays import Vector
from cohortium.study.models.did import Did
from cohortium.tables import Design

# In standard errors. A score need only balance the covariates, which is checked, so a rougher fit will do
# where the spare round may be needed to let small sites in.
_CLOSE, _ROUGH = 0.05, 0.5


class Propensity:
    """The request's `propensity` has a state for each group. With no covariates every score is equal, and none runs."""

    def __init__(self, setting: Setting, model: Did) -> None:
        self.setting, self.model, self.groups = setting, model, model.groups(setting.study)
        self._made: dict[tuple[int, float], Fits] = {}

    def first_states(self) -> list[State]:
        first = self._fits(self.setting.min_cell).engine.first_request() if self.model.parsed.terms else None
        return [None, *[first] * (len(self.groups) - 1)]

    def contribute(self, patients: Patients, request: Request) -> Sums:
        if not running(request["propensity"]):
            return Sums()

        def design_of(group: int) -> Design:
            rows = (patients.group == 0) | (patients.group == group)
            design = patients.design if rows.all() else patients.design.take(rows)
            return replace(design, columns=design.columns | {self.model.group: patients.group[rows] == group})

        fits = self._fits(request.get("floor", self.setting.min_cell))
        return fits.contribute(request["propensity"], design_of, "Propensity model", patients.memo)

    def update(self, request: Request, total: Total) -> list[State]:
        if not running(request["propensity"]):
            return request["propensity"]
        is_hurried = request["round"] > 2 or request["thin"].any()
        return self._fits(request["floor"], _ROUGH if is_hurried else _CLOSE).update(request["propensity"], total)

    def failures(self, request: Request) -> dict[int, str]:
        return {
            group: f"The propensity model failed. {state}"
            for group, state in enumerate(request["propensity"])
            if isinstance(state, str)
        }

    def slopes(self, request: Request) -> list[Vector | None]:
        """By group. A term that the fit left out has a slope of zero."""
        return [
            None
            if group == 0 or failure
            else np.array([row["estimate"] or 0.0 for row in self._estimates(request, group)])
            for group, failure in enumerate(request["failures"])
        ]

    def rows(self, request: Request, group: int) -> list[Row]:
        rows = []
        for row in self._estimates(request, group):
            note = {"note": row["note"]} if "note" in row else {}
            numbers = {"log_odds_ratio": row["estimate"], "std_error": row["std_error"]}
            rows.append({"covariate": row["term"]} | (dict.fromkeys(numbers) if note else numbers) | note)
        return rows

    def distance(self, request: Request) -> float | None:
        distances = [state.distance_to_pooled for state in request["propensity"] if isinstance(state, Result)]
        return None if None in distances else max(filter(None, distances), default=0.0)

    def _estimates(self, request: Request, group: int) -> list[Row]:
        state = request["propensity"][group]
        return [] if state is None else state.estimates

    def _fits(self, floor: int, tolerance: float = _CLOSE) -> Fits:
        if (floor, tolerance) not in self._made:
            model = {"kind": "logistic", "formula": self.model.formula}
            self._made[floor, tolerance] = Fits(self.setting, model, {}, floor, tolerance)
        return self._made[floor, tolerance]
