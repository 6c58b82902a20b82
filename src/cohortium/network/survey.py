"""Where a study stands, from the files in the exchange. Anyone can work this out: it takes no private key."""

import re
from dataclasses import dataclass
from typing import Any

from cohortium.analyses.protocol import Request
from cohortium.analyses.result import Result
from cohortium.analyses.whole import MAX_ROUNDS
from cohortium.errors import ExchangeError
from cohortium.network import codec
from cohortium.network.exchange import Exchange, NotYet
from cohortium.network.messages import (
    CLOSED,
    REQUEST,
    RESULT,
    SHORT_HASH,
    STOPPED,
    Header,
    Message,
    Unreadable,
    label_of,
)
from cohortium.network.roster import Roster
from cohortium.tables.spelling import quoted


@dataclass(frozen=True)
class Question:
    """The body of a request."""

    request: Request
    sent: list[list[str]]
    """What left the sites in each round so far."""
    data: dict[str, str]
    """The tag of the table from which each site answered round 1."""


class Survey:
    def __init__(self, roster: Roster, exchange: Exchange) -> None:
        self.roster = roster
        self.exchange = exchange
        self.requests: dict[int, Message] = {}
        self.outcome: Message | None = None
        self.is_closed = False
        self._faults: dict[str, str] = {}
        self.foreign: dict[str, Header] = {}
        """The coordinator's files for other studies and revisions, by file name."""
        exchange.refresh()
        for name in exchange.files:
            if label_of(name) is None and (".request" in name.lower() or ".notice" in name.lower()):
                self._take_in(name)

    @property
    def round(self) -> int:
        """The open round, or the last one."""
        return self.outcome.header.round if self.outcome else max(self.requests, default=1)

    @property
    def faults(self) -> list[str]:
        """Of the coordinator's files that claim to be for this study, unless a sound one has overtaken them."""

        def is_overtaken(name: str) -> bool:
            round = re.search(r"round-([0-9]{1,3})\b", name.lower())
            return bool(self.outcome or (round and int(round[1]) <= max(self.requests, default=0)))

        return [fault for name, fault in self._faults.items() if not is_overtaken(name)]

    @property
    def request_hash(self) -> str:
        return self.requests[self.round].hash if self.requests else self.roster.hash

    def question(self) -> Question | None:
        """None in round 1, which needs no request."""
        if not self.requests:
            return None
        match _decoded(self.requests[self.round]):
            case [Request() as request, list(sent), dict(data)] if (
                isinstance(request.values, dict) and request.get("round") == self.round <= MAX_ROUNDS
            ):
                return Question(request, sent, data)
        raise _malformed(self.requests[self.round])

    def result(self) -> Result | None:
        if not self.outcome or self.outcome.header.kind != RESULT:
            return None
        match _decoded(self.outcome):
            case [Result() as result, _]:
                return result
        raise _malformed(self.outcome)

    def data_tags(self) -> dict[str, str]:
        """Empty until round 1 has been added."""
        last = self.outcome or self.requests.get(self.round)
        match _decoded(last) if last else None:
            case [*_, dict(tags)]:
                return tags
        return {}

    def ending(self) -> str | None:
        """Why this revision cannot go on to a result."""
        study = self.roster.study
        if self.outcome and self.outcome.header.kind == STOPPED:
            return (
                f"The study stopped at round {self.round}. {_decoded(self.outcome)}\n"
                "To try again, the coordinator runs `cohortium revise`, mends the new study file and sends it round."
            )
        if self.is_closed and not self.outcome:
            return closed_text(study.name, study.revision)
        return None

    def stray_requests(self) -> list[str]:
        """Open requests that are not for this study or an earlier revision of it, when there is none that is."""
        study = self.roster.study
        ended = {header.study for header in self.foreign.values() if header.kind != REQUEST}
        return [
            f"{name} does not belong to the approved study: it is a request for {self.roster.difference(header)}. "
            "Ask the coordinator which study file is current; if it is this one, that request must be removed."
            for name, header in self.foreign.items()
            if not self.requests and not self.outcome and header.study not in ended
            if header.name != study.name or header.revision >= study.revision
        ]

    def _take_in(self, name: str) -> None:
        study = self.roster.study
        is_ours = self.roster.hash[:SHORT_HASH] in name
        again = "Ask the coordinator to run `combine` again, which writes it anew."
        try:
            message = self.exchange.message(name)
        except Unreadable as error:
            if is_ours:
                self._faults[name] = f"The coordinator's {name} {error}. {again}"
            return
        header = message.header
        is_signed = header.signer == str(self.roster.coordinator) and header.kind in (REQUEST, RESULT, STOPPED, CLOSED)
        if is_signed and header.kind == CLOSED and header.name == study.name:
            self.is_closed |= header.revision >= study.revision
        if header.study != self.roster.hash:
            self.foreign[name] = header
            if is_ours:
                purpose = self.roster.difference(header)
                self._faults[name] = f"{name} does not belong to the approved study: it is for {purpose}. {again}"
        elif not is_signed:
            self._faults[name] = f"{name} is not signed with the coordinator's key in {self.roster.source}. {again}"
        elif header.kind == REQUEST:
            if self.requests.setdefault(header.round, message) != message:
                raise NotYet(
                    f"{self.exchange.location} holds two different requests for round {header.round}, and a round is "
                    f"never answered in two ways. Ask the coordinator whether {name} or the other must be removed."
                )
        elif header.kind != CLOSED:
            self.outcome = message


def closed_text(name: str, revision: int) -> str:
    return (
        f"The coordinator has closed revision {revision} of {quoted(name)}, so nothing more is sent or added for it. "
        "Use the study file of the new revision."
    )


def _decoded(message: Message) -> Any:
    try:
        return codec.decode(message.body)
    except ValueError:
        raise _malformed(message) from None


def _malformed(message: Message) -> ExchangeError:
    return ExchangeError(
        f"The coordinator's {message.header.file_name} is signed, but its content makes no sense. "
        "Check that everybody runs the same version of Cohortium."
    )
