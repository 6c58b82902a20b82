"""One analysis for each cause that a study asks about, in the same rounds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cohortium.analyses.parts import Parts
from cohortium.analyses.protocol import Analysis, Request, Sums, Total
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.result import Result
from cohortium.tables import Design


class EachCause(Analysis[list[Any]]):
    def __init__(self, layout: Layout, analysis_of: Callable[[int], Analysis[Any]]) -> None:
        super().__init__(layout.setting)
        self.layout = layout
        self.analyses = {label: analysis_of(code) for code, label in layout.causes.items()}
        self.first = next(iter(self.analyses.values()))
        self.parts = Parts("cause", self.analyses, "the cause", speculative=True) if len(self.analyses) > 1 else None

    def first_request(self) -> Request:
        return (self.parts or self.first).first_request()

    def prepare(self, design: Design) -> list[Any]:
        return [analysis.prepare(design) for analysis in self.analyses.values()]

    def contribute(self, data: list[Any], request: Request) -> Sums:
        return self.parts.contribute(data, request) if self.parts else self.first.contribute(data[0], request)

    def update(self, request: Request, total: Total) -> Request | Result:
        state = (self.parts or self.first).update(request, total)
        if isinstance(state, Request) or self.parts or self.layout.model.kind != "fine-gray":
            return state
        return replace(state, estimates=[{"cause": next(iter(self.analyses))} | row for row in state.estimates])
