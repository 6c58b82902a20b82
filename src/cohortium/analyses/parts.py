"""Several analyses in the same rounds: the levels of `by`, the causes of Fine-Gray, the comparisons of `did`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cohortium.analyses.protocol import Analysis, Request, Sums, Total
from cohortium.analyses.result import Listing, Result
from cohortium.errors import CohortiumError, FitError, NoEventsError, PrivacyError


@dataclass(frozen=True)
class Parts:
    """Analyses side by side. The request holds each one's own request or, once it has finished, its result."""

    label: str
    """The key that tells the parts' rows apart: `by`, `cause` or `group`."""
    analyses: Mapping[Any, Analysis[Any]]
    described: str
    """How a message names a part, before its value: `year`."""
    speculative: bool = False
    """The parts are every one that could occur, so those without events are passed over in silence."""

    def first_request(self) -> Request:
        return Request("parts", {"parts": [analysis.first_request() for analysis in self.analyses.values()]})

    def contribute(self, data: Sequence[Any], request: Request) -> Sums:
        sums = Sums()
        for index, (value, analysis) in enumerate(self.analyses.items()):
            if isinstance(state := request["parts"][index], Request):
                try:
                    sums.include(analysis.contribute(data[index], state), str(index))
                except CohortiumError as error:
                    raise self._within(value, error) from None
        return sums

    def update(self, request: Request, total: Total) -> Request | Result:
        states = list(request["parts"])
        rounds = request.get("rounds", 0) + 1
        state: Request | Result | str | None
        for index, (value, analysis) in enumerate(self.analyses.items()):
            if isinstance(states[index], Request):
                try:
                    state = analysis.update(states[index], total.part(str(index)))
                except (FitError, PrivacyError) as error:
                    state = self._failed(value, error, states)
                states[index] = replace(state, rounds=rounds) if isinstance(state, Result) else state
        if any(isinstance(state, Request) for state in states):
            return request.then("parts", parts=states, rounds=rounds)
        return self.merged(states, rounds)

    def _within(self, value: Any, error: CohortiumError) -> CohortiumError:
        return type(error)(f"Where {self.described} is {value}: {error}")

    def _failed(self, value: Any, error: CohortiumError, states: list[Any]) -> str | None:
        """A part that cannot be estimated is reported as such, so that it does not cost the others their rounds."""
        is_absent = self.speculative and isinstance(error, NoEventsError)
        reason = None if is_absent else str(self._within(value, error))
        if sum(isinstance(state, Request | Result) for state in states) > 1:
            return reason
        reasons = [state for state in [*states, reason] if isinstance(state, str)]
        raise type(error)("\n".join(reasons) or str(error))

    def merged(self, states: list[Any], rounds: int) -> Result:
        results = {value: s for value, s in zip(self.analyses, states, strict=True) if isinstance(s, Result)}
        first = next(iter(results.values()))
        distances = [result.distance_to_pooled for result in results.values()]
        tables: dict[str, Listing] = {}
        details: dict[str, Any] = {}
        for value, result in results.items():
            for name, table in result.tables.items():
                tables.setdefault(name, replace(table, rows=[])).rows.extend(self._labelled(value, table.rows))
            for name, detail in result.details.items():
                details.setdefault(name, []).extend(self._labelled(value, _as_rows(detail)))
        failures = [f"No estimate. {state}" for state in states if isinstance(state, str)]
        return replace(
            first,
            estimates=[row for value, result in results.items() for row in self._labelled(value, result.estimates)],
            n_rows=sum(result.n_rows for result in results.values()) if self.label == "by" else first.n_rows,
            distance_to_pooled=None if None in distances else max(filter(None, distances), default=0.0),
            interval_rounds=rounds - max(result.rounds - result.interval_rounds for result in results.values()),
            details=details,
            tables=tables,
            warnings=failures + self._remarks({value: result.warnings for value, result in results.items()}),
            notes=self._remarks({value: result.notes for value, result in results.items()}),
            citations=list(dict.fromkeys(text for result in results.values() for text in result.citations)),
        )

    def _labelled(self, value: Any, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{self.label: value} | row for row in rows]

    def _remarks(self, by_part: Mapping[Any, list[str]]) -> list[str]:
        """A remark that holds for every part stands once."""
        remarks = [
            text if all(text in others for others in by_part.values()) else f"Where {self.described} is {value}: {text}"
            for value, texts in by_part.items()
            for text in texts
        ]
        return list(dict.fromkeys(remarks))


def _as_rows(detail: Any) -> list[dict[str, Any]]:
    if isinstance(detail, list) and all(isinstance(row, dict) for row in detail):
        return detail
    return [detail if isinstance(detail, dict) else {"value": detail}]
