"""A study as a whole: its analysis, once for each level of `by`, and the bookkeeping that all analyses share."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from cohortium.analyses.flow import flow_sums, flow_table
from cohortium.analyses.parts import Parts
from cohortium.analyses.protocol import Analysis, Request, Setting, Sums, Total
from cohortium.analyses.result import Listing, Result
from cohortium.errors import FitError
from cohortium.study import Study
from cohortium.tables import Design
from cohortium.tables.merge import merged

MAX_ROUNDS = 200

# Each module offers `analysis(setting)`.
_MODULES = {"hospital-effects": "hospital_effects", "did": "did"}


class WholeStudy(Analysis[tuple[Design, list[Any]]]):
    """What `run`, `respond` and `combine` drive. `request["round"]` counts from 1."""

    def __init__(self, study: Study, sites: Sequence[str], floor: int = 0) -> None:
        min_cell = 0 if study.model.estimator == "pooled" else max(study.privacy.min_cell, floor)
        super().__init__(Setting(study, tuple(sorted(sites)), min_cell))
        module = import_module(f"cohortium.analyses.{_MODULES.get(study.model.kind, 'regression')}")
        self.analysis: Analysis[Any] = module.analysis(self.setting)
        self.levels = study.coded_levels[study.by] if study.by else ()
        self.parts = Parts("by", dict.fromkeys(self.levels, self.analysis), study.by) if study.by else None

    def first_request(self) -> Request:
        return Request("study", {"round": 1, "inner": (self.parts or self.analysis).first_request()})

    def prepare(self, design: Design) -> tuple[Design, list[Any]]:
        by = self.study.by
        strata = [design.take(design.columns[by] == code) for code in range(len(self.levels))] if by else [design]
        return design, [self.analysis.prepare(stratum) for stratum in strata]

    def contribute(self, data: tuple[Design, list[Any]], request: Request) -> Sums:
        design, strata = data
        inner = request["inner"]
        answer = self.parts.contribute(strata, inner) if self.parts else self.analysis.contribute(strata[0], inner)
        sums = Sums().include(answer, "analysis")
        if request["round"] == 1:
            sums.add(
                "How many rows were left out for a missing value, in all and by column, and whether that left none",
                n_dropped=design.n_dropped,
                n_empty=design.n_rows == 0,
                dropped=[design.dropped.get(column.name, 0) for column in self.study.columns],
            )
            sums.include(flow_sums(design, self.setting), "flow")
        return sums

    def update(self, request: Request, total: Total) -> Request | Result:
        if request["round"] == 1:
            counts = zip(self.study.columns, total["dropped"], strict=True)
            flow = flow_table(total.part("flow"), self.setting)
            request = request.then(
                "study",
                n_dropped=int(total["n_dropped"]),
                n_empty=int(total["n_empty"]),
                dropped={column.name: int(count) for column, count in counts if count},
                flow=vars(flow) if flow else None,
            )
        state = (self.parts or self.analysis).update(request["inner"], total.part("analysis"))
        if isinstance(state, Request):
            if request["round"] >= MAX_ROUNDS:
                raise FitError(f"The fit did not converge in {MAX_ROUNDS} rounds. Use a model with fewer terms.")
            return request.then("study", round=request["round"] + 1, inner=state)
        pooled = self.study.model.estimator == "pooled"
        empty = f"{request['n_empty']} of the {len(self.setting.sites)} sites had no complete row, and added nothing."
        return replace(
            state,
            study=self.study.to_dict(),
            n_sites=len(self.setting.sites),
            rounds=0 if pooled else request["round"] - state.interval_rounds,
            interval_rounds=0 if pooled else state.interval_rounds,
            warnings=self.study.cautions + [empty] * bool(request["n_empty"]) + state.warnings,
            n_dropped=request["n_dropped"],
            dropped=request["dropped"],
            tables=({"cohort_flow": Listing(**request["flow"])} if request["flow"] else {}) | state.tables,
        )

    def own_view(self, data: tuple[Design, list[Any]], result: Result) -> list[dict[str, Any]]:
        if not self.parts:
            return self.analysis.own_view(data[1][0], result)
        return [
            {"by": level} | row
            for level, stratum in zip(self.levels, data[1], strict=True)
            if (own := _stratum_of(result, level)).estimates
            for row in self.analysis.own_view(stratum, own)
        ]


def needs_one_place(study: Study) -> list[str]:
    """Each reason why a study cannot run between separate machines, with its remedy."""
    model, reasons = study.model, []
    if model.kind == "twin":
        reasons.append("a twin study needs the trial and the records in one place. Use `cohortium run --external`.")
    if model.estimator == "pooled":
        reasons.append('estimator = "pooled" needs all rows in one place, so only `run` takes it. Remove that line.')
    if (time := model.shared_time) and time not in study.ranges:
        reasons.append(f"a shared baseline hazard needs a time range. Add {time} = [0, longest] under [ranges].")
    return reasons


def in_one_place(study: Study, designs: Sequence[Design]) -> tuple[Study, Sequence[Design]]:
    """With every row at hand, the range of time can be looked up, and a pooled fit's risk sets can span sites."""
    if not (time := study.model.shared_time):
        return study, designs
    if time not in study.ranges:
        longest = max(float(design.columns[time].max(initial=0)) for design in designs)
        study = Study.from_dict(study.to_dict() | {"ranges": study.ranges | {time: (0, longest or 1)}})
    if study.model.estimator == "pooled":
        designs = [merged(designs, time, [column.name for column in study.columns if column.kind == "label"])]
    return study, designs


def _stratum_of(result: Result, level: str) -> Result:
    """One level's estimates and details, as its analysis gave them."""

    def rows_of(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{key: value for key, value in row.items() if key != "by"} for row in rows if row["by"] == level]

    details = {name: rows[0] for name, detail in result.details.items() if len(rows := rows_of(detail)) == 1}
    details = {name: row["value"] if list(row) == ["value"] else row for name, row in details.items()}
    return replace(result, estimates=rows_of(result.estimates), details=details)
