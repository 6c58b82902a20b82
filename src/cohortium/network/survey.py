"""Where a study stands, from the files in the exchange. Anyone can work this out: it takes no private key."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from cohortium.analyses.protocol import Request
from cohortium.analyses.result import Result
from cohortium.analyses.whole import MAX_ROUNDS
from cohortium.errors import ExchangeError
from cohortium.network import codec
from cohortium.network.exchange import Exchange, NotYet
from cohortium.network.messages import (
    ANSWER,
    CLOSED,
    REQUEST,
    RESULT,
    SHORT_HASH,
    STOPPED,
    Header,
    Label,
    Message,
    Unreadable,
    answer_name,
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


@dataclass
class Answers:
    valid: dict[str, Message] = field(default_factory=dict)
    faults: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By site, what is wrong with the files that it did send."""
    notes: list[str] = field(default_factory=list)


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

    def answers(self) -> Answers:
        """A file counts for what its signed header says, so one that mail has renamed is still found."""
        found, tags, conflicts = Answers(), self.data_tags(), set()
        expected = {answer_name(self.roster.hash, self.round, site) for site in self.roster.sites}
        for name in sorted(self.exchange.files, key=lambda name: name not in expected):
            label = label_of(name)
            if ".answer" not in name.lower() or (name not in expected and label and self._is_past(label, found)):
                continue
            site = label.site if label else None
            try:
                message = self.exchange.message(name)
                site = site or message.header.site
                self._accept(name, message, tags, found)
            except Unreadable as error:
                self._reject(name, site, str(error), "It can run `respond` again to send the same answer anew", found)
            except _Conflict:
                conflicts.add(site := message.header.site)
                found.faults[site].append(
                    f'Site "{site}": {name} is a second answer to this round, from different data, so neither is '
                    "added. Changed data needs `cohortium revise`."
                )
            except _Misfit as misfit:
                self._reject(name, site, misfit.fault, misfit.remedy, found)
        found.valid = {site: message for site, message in found.valid.items() if site not in conflicts}
        return found

    def _is_past(self, label: Label, found: Answers) -> bool:
        """Another study's or revision's file is read only to learn why its site has not answered."""
        if self.roster.hash.startswith(label.study):
            return label.round != self.round
        return label.site in found.valid or label.site in found.faults or label.site not in self.roster.sites

    def _accept(self, name: str, message: Message, tags: dict[str, str], found: Answers) -> None:
        header, site = message.header, message.header.site
        again = "It should run `respond` again"
        if header.kind != ANSWER:
            raise _Misfit("is not an answer", again)
        if site not in self.roster.sites:
            raise _Misfit(f"is from {quoted(site)}, which is not listed under [sites]", again)
        if header.name == self.roster.study.name and header.signer != str(self.roster.sites[site]):
            raise _Misfit("is signed with a wrong key, not the one under [sites]", f"{again}, with the listed key")
        if (header.name, header.study) != (self.roster.study.name, self.roster.hash):
            raise _Misfit(f"answers {self.roster.difference(header)}", f"{again}, with the coordinator's study file")
        if header.round != self.round:
            raise _Misfit(f"answers round {header.round}, not round {self.round}", again)
        if header.request != self.request_hash:
            raise _Misfit("answers another request than this round's", f"{again}, with the coordinator's request")
        if header.data != tags.get(site, header.data):
            raise _Misfit("rests on data that changed after round 1", "Changed data needs `cohortium revise`")
        first = found.valid.setdefault(site, message)
        if first.header.data != header.data:
            raise _Conflict
        label = label_of(name)
        if label and label.site != site and label.site in self.roster.sites:
            raise _Misfit(f'is a duplicate of the answer of site "{site}"', again)
        if first is not message:
            found.notes.append(f'{name} is a duplicate of the answer of site "{site}", which counts once. Remove it.')

    def _reject(self, name: str, site: str | None, fault: str, remedy: str, found: Answers) -> None:
        if site in self.roster.sites and site not in found.valid:
            found.faults[site].append(f'Site "{site}": {name} {fault}. {remedy}.')
        else:
            found.notes.append(f"Not used: {name} {fault}. Remove it.")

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


@dataclass
class _Misfit(Exception):
    """An intact message that is not an answer to the open round."""

    fault: str
    remedy: str


class _Conflict(Exception):
    """A site has answered one round from two tables."""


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
