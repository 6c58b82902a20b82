"""Which sites have a valid answer to the open round, and what is wrong with the other files."""

from collections import defaultdict
from dataclasses import dataclass

from cohortium.network.messages import ANSWER, CLOSED, SHORT_HASH, Label, Message, Unreadable, answer_name, label_of
from cohortium.network.survey import Survey
from cohortium.tables.spelling import quoted


@dataclass
class _Misfit(Exception):
    """An intact message that is not an answer to the open round."""

    fault: str
    remedy: str


class Inbox:
    """A file counts for what its signed header says, so one that mail has renamed is still found."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self.roster = survey, survey.roster
        self.valid: dict[str, Message] = {}
        self.faults: dict[str, list[str]] = defaultdict(list)
        """By site."""
        self.notes: list[str] = []
        """On files that hold nothing up."""
        self._tags = survey.data_tags()
        self._added = {
            header.study[:SHORT_HASH]
            for header in survey.foreign.values()
            if header.kind != CLOSED and header.name == self.roster.study.name
            if header.revision < self.roster.study.revision
        }
        """Earlier revisions that got past round 1. Their answers stay in the exchange."""
        self._conflicts: set[str] = set()
        expected = {answer_name(self.roster.hash, survey.round, site) for site in self.roster.sites}
        for name in sorted(survey.exchange.files, key=lambda name: name not in expected):
            label = label_of(name)
            if ".answer" in name.lower() and (name in expected or not label or not self._is_past(label)):
                self._take_in(name, label.site if label else None)
        for site in self._conflicts:
            del self.valid[site]

    def _take_in(self, name: str, site: str | None) -> None:
        try:
            message = self.survey.exchange.message(name)
            site = site or message.header.site
            self._accept(name, message)
        except Unreadable as error:
            self._reject(name, site, str(error), "It can run `respond` again to send the same answer anew")
        except _Misfit as misfit:
            self._reject(name, site, misfit.fault, misfit.remedy)

    def _is_past(self, label: Label) -> bool:
        """Another study's or revision's file is read only if it may tell why its site has not begun this one."""
        if self.roster.hash.startswith(label.study):
            return label.round != self.survey.round
        if self.survey.requests or label.study in self._added:
            return True
        return label.site in self.valid or label.site in self.faults or label.site not in self.roster.sites

    def _accept(self, name: str, message: Message) -> None:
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
        if header.round != self.survey.round:
            raise _Misfit(f"answers round {header.round}, not round {self.survey.round}", again)
        if header.request != self.survey.request_hash:
            raise _Misfit("answers another request than this round's", f"{again}, with the coordinator's request")
        if header.data != self._tags.get(site, header.data):
            raise _Misfit("rests on data that changed after round 1", "Changed data needs `cohortium revise`")
        first = self.valid.setdefault(site, message)
        if first.header.data != header.data:
            self._conflicts.add(site)
            self.faults[site].append(
                f'Site "{site}": {name} is a second answer to this round, from different data, so neither is added. '
                "Changed data needs `cohortium revise`."
            )
            return
        label = label_of(name)
        if label and label.site != site and label.site in self.roster.sites:
            raise _Misfit(f'is a duplicate of the answer of site "{site}"', again)
        if first is not message:
            self.notes.append(f'{name} is a duplicate of the answer of site "{site}", which counts once. Remove it.')

    def _reject(self, name: str, site: str | None, fault: str, remedy: str) -> None:
        if site in self.roster.sites and site not in self.valid:
            self.faults[site].append(f'Site "{site}": {name} {fault}. {remedy}.')
        else:
            self.notes.append(f"Not used: {name} {fault}. Remove it.")
