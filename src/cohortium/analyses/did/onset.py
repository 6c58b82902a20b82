"""Sensitivity analyses of new-onset outcomes over all patients: adjusted Poisson regression, and crude incidence."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from cohortium.analyses.cells import is_small
from cohortium.analyses.did.findings import with_adjusted_p
from cohortium.analyses.did.fits import MOST_ROUNDS, Fits, State, is_settled, running
from cohortium.analyses.did.overlap import without_revealing_composites
from cohortium.analyses.did.patients import Patients
from cohortium.analyses.did.words import listing
from cohortium.analyses.protocol import Request, Setting, Sums, Total
from cohortium.analyses.result import Result, Row
from cohortium.arrays import Array
from cohortium.inference.calibration import NOT_ESTIMATED
from cohortium.study.models.did import Did
from cohortium.tables import Design

_RESPONSE = re.compile(r"(?:`[^`]*`|[^~`])*~")
_OUTCOME = " new onset "  # No table can have this column: names are trimmed.
# A level with no events never settles, but the groups' ratios do. In the last round a fit ends if its Newton decrement
# is under the first figure, and gives each ratio whose last step, in standard errors, is under the second.
_NEARLY_THERE, _SETTLED = 4.0, 0.1


class Onset:
    """The request's `regressions` has a state for each of the model's `regressed` outcomes."""

    def __init__(self, setting: Setting, model: Did) -> None:
        self.setting, self.model, self.groups = setting, model, model.groups(setting.study)
        self.regressed = np.isin(model.targets, model.regressed)
        self.counted = self.regressed | (model.test_negative is not None)

    def counts(self, patients: Patients, request: Request) -> Sums:
        if not self.counted.any():
            return Sums()
        rows = (request["sizes"] > 0)[patients.group]
        counts = np.count_nonzero(patients.new_onset(slice(len(self.counted))) & rows, axis=1) * self.counted
        sums = Sums()
        if not self.setting.masked:
            few, refused = self._refusals(counts, rows.sum(), request["floor"])
            counts = counts * ~few
            sums.add("Which sums this site must hold back for resting on too few patients", few=few, refused=refused)
        return sums.add("How many patients had each outcome after the index date but not before it", onsets=counts)

    def after_counts(self, total: Total, request: Request) -> dict[str, Any]:
        if not self.counted.any():
            return {}
        counts, floor, size = total["onsets"], request["floor"], request["n_rows"]
        if self.setting.masked:
            few, refused = self._refusals(counts, size, floor)
        else:
            few, refused = total["few"] > 0, total["refused"] > 0
        states: list[State] = []
        first = self._fits(request).engine.first_request() if self.model.regressed else None
        for index in map(self.model.targets.index, self.model.regressed):
            if refused[index]:
                states.append("its sums would reveal a few patients")
            else:
                states.append(first if counts[index] else "no events")
        known = [None if hidden else int(count) for count, hidden in zip(counts, few, strict=True)]
        return {"regressions": states, "onsets": {"counts": known, "size": size, "floor": floor}}

    def contribute(self, patients: Patients, request: Request) -> Sums:
        if not running(request["regressions"]):
            return Sums()
        fits, present = self._fits(request), np.flatnonzero(request["sizes"])
        rows = np.isin(patients.group, present)
        design = self._with_groups(patients.design.take(rows), patients.group[rows], present)

        def design_of(index: int) -> Design:
            outcome = patients.new_onset(self.model.targets.index(self.model.regressed[index]))[rows]
            return replace(design, columns=design.columns | {_OUTCOME: outcome})

        return fits.contribute(request["regressions"], design_of, "Adjusted Poisson regression", None)

    def update(self, request: Request, total: Total) -> list[State]:
        states = request["regressions"]
        return self._fits(request).update(states, total) if running(states) else states

    def added_to(self, result: Result, request: Request) -> Result:
        rows: list[Row] = []
        for group in (self.groups[index] for index in np.flatnonzero(request["sizes"])[1:]):
            own = [
                {"group": group, "term": name} | _coefficient(state, f"{self.model.group}[{group}]")
                for name, state in zip(self.model.regressed, request["regressions"], strict=True)
            ]
            rows += with_adjusted_p(own, self.model.multiplicity)
        return replace(result, tables=result.tables | {"new_onset": listing("new_onset", rows)}) if rows else result

    def _refusals(self, counts: Array, size: int, floor: int) -> tuple[Array, Array]:
        """The outcomes whose count may not be shown, and those that may not be regressed."""
        few = is_small(counts, floor) | is_small(size - counts, floor)
        return few, ~without_revealing_composites(self.model, counts[None], self.regressed & ~few, floor)

    def _fits(self, request: Request) -> Fits:
        formula = f"`{_OUTCOME}` ~ `{self.model.group}` + {_RESPONSE.sub('', self.model.formula, count=1)}"
        levels = {self.model.group: [self.groups[index] for index in np.flatnonzero(request["sizes"])]}
        model = {"kind": "poisson", "formula": formula, "robust": True}
        enough = _NEARLY_THERE if request["round"] >= MOST_ROUNDS else 0.0
        return Fits(self.setting, model, levels, request["floor"], enough=enough)

    def _with_groups(self, design: Design, group: Array, present: Array) -> Design:
        """The groups' indicators, before the covariates."""
        return replace(
            design,
            terms=(*(f"{self.model.group}[{self.groups[index]}]" for index in present[1:]), *design.terms),
            x=np.vstack([group == present[1:, None], design.x.T]).T,
            origin=np.append(np.zeros(len(present) - 1), design.origin),
            columns=design.columns | {self.model.group: np.searchsorted(present, group)},
        )


def _coefficient(state: State, term: str) -> Row:
    if not isinstance(state, Result):
        reason = state if isinstance(state, str) else "the fit had not settled by the last round"
        return NOT_ESTIMATED | {"note": f"Not estimable: {reason.rstrip('.')}."}
    row = next(row for row in state.estimates if row["term"] == term)
    if not is_settled(state, row, _SETTLED):
        return NOT_ESTIMATED | {"note": "Not estimable: the ratio did not settle, as when a group has too few events."}
    return {key: row[key] for key in NOT_ESTIMATED}


def crude_incidence(model: Did, exposed: dict[str, Any], negative: dict[str, Any]) -> list[Row]:
    rows = []
    for index, name in enumerate(model.targets):
        row: Row = {"term": name}
        counts, sizes = (
            [cohort["counts"][index] for cohort in (exposed, negative)],
            [exposed["size"], negative["size"]],
        )
        for label, count, size in zip(("exposed", "negative"), counts, sizes, strict=True):
            row[f"{label}_events"] = "hidden" if count is None else count
            row[f"{label}_rate"] = None if count is None else count / size
        rows.append(row | {"p_value": None if None in counts else _two_proportions(counts, sizes)})
    return with_adjusted_p(rows, model.multiplicity)


def _two_proportions(counts: list[int], sizes: list[int]) -> float | None:
    share = sum(counts) / sum(sizes)
    variance = share * (1 - share) * (1 / sizes[0] + 1 / sizes[1])
    gap = abs(counts[0] / sizes[0] - counts[1] / sizes[1])
    return math.erfc(gap / math.sqrt(2 * variance)) if variance else None
