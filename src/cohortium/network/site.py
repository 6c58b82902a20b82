"""A site's step: answer the open round from its own copy of the study, once, and only with approval."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cohortium.analyses.protocol import Sums
from cohortium.analyses.whole import WholeStudy
from cohortium.errors import CohortiumError, DataError, ExchangeError, PrivacyError
from cohortium.network import differences, review
from cohortium.network.answers import Layout, seal
from cohortium.network.exchange import Exchange, NotYet
from cohortium.network.fingerprint import Fingerprint
from cohortium.network.keys import PrivateKey
from cohortium.network.ledger import Ledger
from cohortium.network.messages import ANSWER, Message, answer_name, label_of
from cohortium.network.review import Review
from cohortium.network.roster import Roster
from cohortium.network.state import State, state_of
from cohortium.network.survey import Survey
from cohortium.tables import Design

Approve = Callable[[Review], None]
"""Raises CohortiumError unless the site agrees."""

_TOKEN_WORDS = (
    "A random number if this site has a group too small to be shown alone, and otherwise 0, so that the site "
    "cannot be singled out by leaving it out of a later revision"
)


class Site:
    def __init__(
        self, roster: Roster, design: Design, key: PrivateKey, ledger: Ledger, exchange: Exchange, floor: int = 0
    ) -> None:
        self.roster = roster
        self.design = design
        self.name = design.site
        self.key = key
        self.ledger = ledger
        self.exchange = exchange
        self.data = Fingerprint.of(design, roster.study, key)
        self.analysis = WholeStudy(roster.study, list(roster.sites), floor)
        self.prepared = self.analysis.prepare(design)

    def step(self, approve: Approve) -> State:
        survey = self._survey()
        entries = self.ledger.entries(self.roster.study.name)
        self._check_data(
            survey.data_tags().get(self.name),
            *(entry.facts.get("tag") for entry in entries if entry.study == self.roster.hash),
        )
        if result := survey.result():
            return replace(state_of(survey), own=self.analysis.own_view(self.prepared, result))
        if faults := survey.faults or survey.stray_requests():
            raise NotYet("\n".join([f'Site "{self.name}" sent nothing.', *faults]))
        file_name = answer_name(self.roster.hash, survey.round, self.name)
        answer = self.ledger.message(self.roster.hash, survey.round)
        if not (answer and self.exchange.holds(answer)):
            answer = self._approved(survey, differences.earlier_versions(entries, self.roster), answer, approve)
            self._survey()  # A review may lie on the screen for days.
            self.exchange.publish(answer)
        self._check_request(answer, survey)
        return State(
            survey.round,
            f'Site "{self.name}" has answered round {survey.round}: {file_name} is in {self.exchange.location}.\n'
            "Next: when the coordinator has combined all answers, run this command again.",
        )

    def _approved(
        self, survey: Survey, versions: list[differences.Earlier], earlier_answer: Message | None, approve: Approve
    ) -> Message:
        """A round that was answered before gets the same bytes again, so no mask ever covers two messages."""
        earlier_answer = earlier_answer or self._own_answer(survey.round)
        if earlier_answer:
            self._check_request(earlier_answer, survey)
        for earlier in versions:
            differences.check_new_revision(earlier, self.roster, self.name, self.data, self.exchange)
        sums = self._sums(survey)
        setting, is_first = self.analysis.setting, survey.round == 1
        header = self.roster.header(
            ANSWER, survey.round, self.key, request=survey.request_hash, site=self.name, data=self.data.tag
        )
        token = differences.token(self.design, self.roster.study, setting.min_cell, self.key) if is_first else 0
        answer = earlier_answer or seal(sums, token, header, self.key, self.roster)
        consents = self._consents(versions)
        shown = Sums().include(sums).add(_TOKEN_WORDS, token=token) if is_first else sums
        sections = [
            review.describe_study(self.roster, self.design, survey.round, self.exchange.location),
            *review.describe_sums(shown, setting, self.roster),
            *review.describe_earlier(versions, self.roster, self.data),
            *review.describe_consents(consents),
        ]
        text = "\n\n".join(sections)
        approve(Review(self.name, survey.round, text, consents))
        facts = {"tag": self.data.tag, "sites": self.roster.study.sites, "data": vars(self.data)}
        answer = self.ledger.record(survey.round, answer, text, facts)
        self._check_request(answer, survey)  # Another command may have got there first.
        return answer

    def _sums(self, survey: Survey) -> Sums:
        question = survey.question()
        try:
            sums = self.analysis.contribute(
                self.prepared, question.request if question else self.analysis.first_request()
            )
        except CohortiumError as error:
            message = f'Site "{self.name}" sent nothing in round {survey.round}. {error}\nTell the coordinator.'
            raise type(error)(message) from None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            if not question:
                raise
            raise ExchangeError(
                f'Site "{self.name}" sent nothing: the request for round {survey.round} does not fit the approved '
                f"study ({error!r:.200}). Check that everybody runs the same version of Cohortium."
            ) from error
        if sums.own and not self.roster.study.model.consents(self.roster.study):
            raise PrivacyError(
                f'Site "{self.name}" sent nothing: round {survey.round} asks for the site\'s own numbers, which the '
                "approved study does not. Ask the coordinator why."
            )
        self._check_units(Layout.of(sums.summed).ring.fraction_bits)
        return sums

    def _consents(self, versions: list[differences.Earlier]) -> dict[str, str]:
        consents = dict(self.roster.study.model.consents(self.roster.study))
        for earlier in versions:
            risk = differences.small_change(earlier, self.data, len(self.design.terms), self.analysis.setting.min_cell)
            consents |= {differences.SMALL_DIFFERENCE: risk} if risk else {}
        return consents

    def _own_answer(self, round: int) -> Message | None:
        """The exchange remembers what a lost ledger would have."""
        message = self.exchange.intact(answer_name(self.roster.hash, round, self.name))
        if not message:
            return None
        header, expected = message.header, (ANSWER, self.roster.hash, round, self.name, str(self.key.public))
        return message if (header.kind, header.study, header.round, header.site, header.signer) == expected else None

    def _check_data(self, *tags: str | None) -> None:
        if any(tag not in (None, self.data.tag) for tag in tags):
            raise DataError(
                f'Site "{self.name}" sent nothing: its data have changed since it first answered revision '
                f"{self.roster.study.revision}. Use the same table in every round. If the change is needed, ask the "
                "coordinator for a new revision (`cohortium revise`), which starts afresh."
            )

    def _check_request(self, answer: Message, survey: Survey) -> None:
        self._check_data(answer.header.data)
        if answer.header.request != survey.request_hash:
            raise ExchangeError(
                f'Site "{self.name}" sent nothing: it has answered a different request for round {survey.round}, and '
                "never answers a round in two ways. Ask the coordinator for the first request, or a new revision."
            )

    def _survey(self) -> Survey:
        """Of a revision that is still open, or has its result."""
        survey = Survey(self.roster, self.exchange)
        if ending := survey.ending():
            raise ExchangeError(f'Site "{self.name}" sent nothing. {ending}')
        if not survey.outcome:
            self._check_not_late()
        return survey

    def _check_not_late(self) -> None:
        """For a coordinator who did not close this revision. One site with a later one may have the wrong copy."""
        study, ahead = self.roster.study, set()
        for name in self.exchange.files:
            label = label_of(name)
            if label and label.round == 1 and not self.roster.hash.startswith(label.study):
                header = message.header if (message := self.exchange.intact(name)) else None
                is_later = header and header.name == study.name and header.revision > study.revision
                if header and is_later and header.signer == str(self.roster.sites.get(header.site)):
                    ahead.add(header.site)
            if len(ahead) > 1:
                raise ExchangeError(
                    f'Site "{self.name}" sent nothing: {" and ".join(sorted(ahead))} have moved on from revision '
                    f"{study.revision}. An answer now would let the coordinator subtract two totals and read this "
                    "site's numbers. Ask the coordinator for the current study file."
                )

    def _check_units(self, fraction_bits: int) -> None:
        """The sum of a column's squares must keep 40 bits, or the fit would quietly lose its digits."""
        smallest = 2.0 ** ((40 - fraction_bits) / 2)
        splines = {column.name for column in self.roster.study.design_columns if column.parts[0].variable.is_spline}
        columns = dict(zip(self.design.terms, self.design.x.T, strict=True)) | self.design.columns
        for name, values in columns.items():
            if name not in splines and not (np.abs(values[:256]) >= smallest).any():
                size = np.abs(values).max(initial=0)
                if 0 < size < smallest:
                    raise DataError(
                        f'Site "{self.name}" sent nothing: the values of "{name}" are below {smallest:.0e}, too small '
                        "to send exactly. Give that column a smaller unit at every site."
                    )
