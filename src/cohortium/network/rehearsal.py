"""Every site in one process, under the same rounds and small-cell rules as the real network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from cohortium.analyses.protocol import Request, Sums, Total
from cohortium.analyses.result import Result
from cohortium.analyses.whole import WholeStudy, in_one_place
from cohortium.parallel import in_parallel
from cohortium.progress import progress
from cohortium.study import Study
from cohortium.tables import Design

Observer = Callable[[Request, dict[str, Sums], Total], None]


def rehearse(study: Study, designs: Sequence[Design], observe: Observer | None = None) -> Result:
    """`observe` sees each round's request, answers and total."""
    sites = [design.site for design in designs]
    study, designs = in_one_place(study, designs)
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
