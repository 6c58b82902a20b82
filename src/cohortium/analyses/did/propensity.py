"""The propensity models: a logistic regression of each group against the reference."""

from dataclasses import replace

import numpy as np

from cohortium.analyses.did.fits import MOST_ROUNDS, Fits, State, is_settled, running
from cohortium.analyses.did.patients import Patients
from cohortium.analyses.protocol import Request, Setting, Sums, Total
from cohortium.analyses.result import Result, Row
from cohortium.arrays import Array
from cohortium.study.models.did import Did
from cohortium.tables import Design

# In standard errors. A score need only balance the covariates, which is checked, so a rougher fit will do
# where the spare round may be needed to let small sites in.
_ROUGH = 0.5
# One table has no exchanges to save, so it uses the spare round to get the very matches of an exact fit. A large one
# does not: it has near ties that the least change in a slope reorders.
_FINE, _MOST_ROWS_FOR_FINE = 1e-4, 20_000
# In the last round that it can have, a fit ends with a step of up to this many squared standard errors for each term.
_ONE_STEP_AWAY = 4


class Propensity:
    """The request's `propensity` has a state for each group. With no covariates every score is equal, and none runs."""

    def __init__(self, setting: Setting, model: Did) -> None:
        self.setting, self.model, self.groups = setting, model, model.groups(setting.study)
        self._made: dict[tuple[float, ...], Fits] = {}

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
        stopping = {}
        if request["thin"].any():
            stopping = {"tolerance": _ROUGH}
        elif len(self.setting.sites) == 1 and request["n_rows"] <= _MOST_ROWS_FOR_FINE:
            stopping = {"tolerance": _FINE}
        needs_spare_round = np.any(2 * request["thin"][1:] > request["sizes"][1:], where=request["sizes"][1:] > 0)
        if request["round"] + 2 + needs_spare_round >= MOST_ROUNDS:
            stopping = {"tolerance": _ROUGH, "enough": _ONE_STEP_AWAY * (10 + len(self.setting.study.design_columns))}
        return self._fits(request["floor"], **stopping).update(request["propensity"], total)

    def failures(self, request: Request) -> dict[int, str]:
        return {
            group: f"The propensity model failed. {state}"
            for group, state in enumerate(request["propensity"])
            if isinstance(state, str)
        }

    def scores(self, request: Request) -> list[dict[str, Array] | None]:
        """By group: the `slopes`, and which terms are `infinite`, as when only one group has a level."""
        scores: list[dict[str, Array] | None] = [None] * len(self.groups)
        for group in range(1, len(scores)):
            if not request["failures"][group]:
                rows = self._estimates(request, group)
                infinite = [index for index, row in enumerate(rows) if "note" in row and row["estimate"] is not None]
                slopes = [row["estimate"] or 0.0 for row in rows]
                scores[group] = {"slopes": np.array(slopes, float), "infinite": np.array(infinite, np.int64)}
        return scores

    def rows(self, request: Request, group: int) -> list[Row]:
        rows = []
        for row in self._estimates(request, group):
            note = {}
            if not is_settled(request["propensity"][group], row, _ROUGH):
                note["note"] = row["note"] if row["estimate"] is None else "It had not settled, and may be infinite."
            numbers = {"log_odds_ratio": row["estimate"], "std_error": row["std_error"]}
            rows.append({"covariate": row["term"]} | (dict.fromkeys(numbers) if note else numbers) | note)
        return rows

    def distance(self, request: Request) -> float | None:
        distances = [state.distance_to_pooled for state in request["propensity"] if isinstance(state, Result)]
        return None if None in distances else max(filter(None, distances), default=0.0)

    def _estimates(self, request: Request, group: int) -> list[Row]:
        state = request["propensity"][group]
        return [] if state is None else state.estimates

    def _fits(self, floor: int, **stopping: float) -> Fits:
        if (key := (floor, *stopping.values())) not in self._made:
            self._made[key] = Fits(
                self.setting, {"kind": "logistic", "formula": self.model.formula}, {}, floor, **stopping
            )
        return self._made[key]
