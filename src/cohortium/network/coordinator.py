"""The coordinator's step: add a round's answers, then publish the next request or the result."""

from collections.abc import Callable, Collection
from dataclasses import replace

from cohortium.analyses.protocol import Request
from cohortium.analyses.whole import WholeStudy
from cohortium.errors import ExchangeError, FitError, PrivacyError
from cohortium.network import codec, differences
from cohortium.network.answers import add_up
from cohortium.network.exchange import Exchange, NotYet
from cohortium.network.inbox import Inbox
from cohortium.network.keys import PrivateKey
from cohortium.network.ledger import CLOSURE, Ledger
from cohortium.network.messages import CLOSED, REQUEST, RESULT, SHORT_HASH, STOPPED, Header, Message, label_of, sign
from cohortium.network.roster import Roster
from cohortium.network.state import State, open_round, state_of
from cohortium.network.survey import Survey, closed_text
from cohortium.progress import progress


class Coordinator:
    """The exchange says where the study stands. The ledger makes sure that no round is asked in two ways."""

    def __init__(
        self, roster: Roster, key: PrivateKey, ledger: Ledger, exchange: Exchange, consents: Collection[str] = ()
    ) -> None:
        self.roster = roster
        self.key = key
        self.ledger = ledger
        self.exchange = exchange
        self.consents = consents

    def step(self, make_way: Callable[[], None] = lambda: None) -> State:
        """`make_way` is called before this revision publishes anything, to move an earlier one's report aside."""
        survey, notes = self._survey(), []
        if not survey.outcome and not survey.ending():
            answers = Inbox(survey)
            state = open_round(survey, answers)
            if state.waiting:
                if survey.requests and not answers.valid and not answers.faults:
                    return state  # The request is out, as after the step before.
                raise NotYet(state.text)
            message = self._added(survey, answers)
            make_way()
            self.exchange.publish(message)
            notes = [f"Added the answers of {len(answers.valid)} sites to round {survey.round}.", *answers.notes]
            if message.header.kind == REQUEST:
                notes.append(f"The next request is {message.header.file_name}.")
            survey = Survey(self.roster, self.exchange)
        if ending := survey.ending():
            raise ExchangeError(ending)
        state = state_of(survey)
        return replace(state, text="\n".join([*notes, state.text]))

    def close(self) -> None:
        """Tell every site, however late, that this revision takes no more answers."""
        self._close(self.roster.header(CLOSED, CLOSURE, self.key))

    def _close(self, header: Header) -> None:
        notice = self.ledger.record(CLOSURE, sign(header, b"", self.key), f"Closed revision {header.revision}.", {})
        self.exchange.publish(notice)
        self.exchange.refresh()
        # Without the answers to its unfinished round, no late answer can complete a total.
        read = [entry.round for entry in self.ledger.entries(header.name) if entry.study == header.study]
        for name in self.exchange.files:
            label = label_of(name)
            if label and header.study.startswith(label.study) and label.round > max(read):
                self.exchange.remove(name)

    def _survey(self) -> Survey:
        """After putting back what the exchange has lost, for rounds that it shows to have been reached."""
        study, survey = self.roster.study, Survey(self.roster, self.exchange)
        entries = self.ledger.entries(study.name)
        labels = filter(None, map(label_of, self.exchange.files))
        reached = max((label.round for label in labels if self.roster.hash.startswith(label.study)), default=1)
        restored = False
        for entry in entries:
            message = self.ledger.message(entry.study, entry.round) if entry.study == self.roster.hash else None
            is_due = message and (entry.round < reached or message.header.file_name in self.exchange.files)
            if message and is_due and not self.exchange.holds(message):
                self.exchange.publish(message)
                restored = True
        survey = Survey(self.roster, self.exchange) if restored else survey
        if not survey.outcome and any(e.round == CLOSURE and e.revision >= study.revision for e in entries):
            raise ExchangeError(closed_text(study.name, study.revision))
        return survey

    def _added(self, survey: Survey, answers: Inbox) -> Message:
        study, tags = self.roster.study, {site: answer.header.data for site, answer in answers.valid.items()}
        entries = self.ledger.entries(study.name)
        first = next((entry for entry in entries if (entry.study, entry.round) == (self.roster.hash, 1)), None)
        if changed := [f'"{site}"' for site in tags if first and first.facts["tags"][site] != tags[site]]:
            raise ExchangeError(
                f"The data of site {', '.join(changed)} have changed since this revision's first total was read. "
                "The site must use the earlier table, or the study needs `cohortium revise`."
            )
        if known := self.ledger.message(self.roster.hash, survey.round):
            return known
        versions = differences.earlier_versions(entries, self.roster) if survey.round == 1 else []
        for earlier in versions:
            if earlier.revision == study.revision and (change := differences.roster_change(earlier, self.roster)):
                raise differences.needs_revision("The coordinator has already added", earlier, change)
        if survey.round == 1:
            self._close_earlier(versions)
        with progress(f"Adding round {survey.round}"):
            added = add_up(answers.valid, self.key)
            self._check_difference(versions, added.tokens)
            question = survey.question()
            analysis = WholeStudy(study, list(self.roster.sites))
            sent = [*(question.sent if question else []), added.words]
            try:
                state = analysis.update(question.request if question else analysis.first_request(), added.total)
            except (FitError, PrivacyError) as error:
                kind, round, body = STOPPED, survey.round, codec.encode(str(error))
            else:
                if isinstance(state, Request):
                    kind, round, body = REQUEST, survey.round + 1, codec.encode([state, sent, tags])
                else:
                    kind, round, body = RESULT, survey.round, codec.encode([replace(state, sent=sent), tags])
        message = sign(self.roster.header(kind, round, self.key, request=survey.request_hash), body, self.key)
        words = f"Read the total of {len(tags)} sites, and wrote {message.header.file_name}."
        facts = {"sites": study.sites, "tags": tags, "tokens": added.tokens}
        return self.ledger.record(survey.round, message, words, facts)

    def _close_earlier(self, versions: list[differences.Earlier]) -> None:
        """For a revision that was made by hand, or by `revise` with another exchange. Closing twice does no harm."""
        study = self.roster.study
        older = {earlier.study: earlier.revision for earlier in versions}
        seen = {self.roster.hash[:SHORT_HASH], *(hash[:SHORT_HASH] for hash in older)}
        for name in self.exchange.files:
            label = label_of(name)
            if label and label.study not in seen and (message := self.exchange.intact(name)):
                header = message.header
                if header.name == study.name and header.signer == str(self.roster.sites.get(header.site)):
                    seen.add(label.study)
                    older[header.study] = header.revision
        for hash, revision in older.items():
            if revision < study.revision:
                self._close(replace(self.roster.header(CLOSED, CLOSURE, self.key), study=hash, revision=revision))

    def _check_difference(self, versions: list[differences.Earlier], tokens: int) -> None:
        for earlier in versions:
            change = differences.roster_change(earlier, self.roster)
            is_exposed = earlier.last_round >= differences.FIRST_EXACT_ROUND and earlier.facts["tokens"] != tokens
            if change and is_exposed and differences.SMALL_DIFFERENCE not in self.consents:
                raise PrivacyError(
                    f"Revision {earlier.revision} was added up to round {earlier.last_round}, and this one has other "
                    f"sites ({change}). Subtracting the two would show those sites' own sums, in which some group of "
                    "patients is too small to stay hidden. Keep the earlier sites or, if the sites concerned agree, "
                    f"add --consent {differences.SMALL_DIFFERENCE}."
                )
