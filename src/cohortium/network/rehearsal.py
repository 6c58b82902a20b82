"""Every site in one process, under the same rounds and small-cell rules as the real network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from cohortium.analyses.protocol import Request, Sums, Total
from cohortium.analyses.result import Result
from cohortium.analyses.whole import WholeStudy
from cohortium.parallel import in_parallel
from cohortium.progress import progress
from cohortium.study import Study
from cohortium.study.models.regression import Regression
from cohortium.tables import Design
from cohortium.tables.merge import merged

Observer = Callable[[Request, dict[str, Sums], Total], None]


def rehearse(study: Study, designs: Sequence[Design], observe: Observer | None = None) -> Result:
    """`observe` sees each round's request, answers and total."""
    sites = [design.site for design in designs]
    if isinstance(model := study.model, Regression) and model.shares_hazard and (time := model.parsed.stop):
        study = _with_time_range(study, designs, time)
        if model.estimator == "pooled":
            designs = [merged(designs, time, model.id)]
    analysis = WholeStudy(study, sites)
    size = sum(design.x.size for design in designs)
    prepared = in_parallel(analysis.prepare, designs, size)
    sent = []

    def next_state(request: Request) -> Request | Result:
        with progress(f"Round {request['round']}", total=len(prepared)) as advance:

            def answer(data: Any) -> Sums:
                sums = analysis.contribute(data, request)
                advance()
                return sums

            sums = in_parallel(answer, prepared, size)
        answers = {design.site: answer for design, answer in zip(designs, sums, strict=True)}
        total = Total.of(answers)
        sent.append(list(dict.fromkeys(words for answer in sums for words in answer.meanings.values())))
        if observe:
            observe(request, answers, total)
        return analysis.update(request, total)

    state: Request | Result = analysis.first_request()
    while isinstance(state, Request):
        state = next_state(state)
    return state if study.model.estimator == "pooled" else replace(state, sent=sent)


def _with_time_range(study: Study, designs: Sequence[Design], time: str) -> Study:
    """A real network must declare the range. Here all the times are at hand."""
    if time in study.ranges:
        return study
    longest = max(float(design.columns[time].max(initial=0)) for design in designs)
    return Study.from_dict(study.to_dict() | {"ranges": study.ranges | {time: (0, longest or 1)}})
