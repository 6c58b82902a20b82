"""The steps of a study between separate machines. Each is also a command, and is safe to repeat."""

import os
import sys
from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from cohortium.errors import ExchangeError, PrivacyError
from cohortium.files import write_atomically
from cohortium.network.exchange import RESULT_FILE, Exchange, open_exchange
from cohortium.network.keys import PrivateKey
from cohortium.network.ledger import COORDINATOR, Ledger, ledger_beside
from cohortium.network.messages import SHORT_HASH, printable
from cohortium.network.review import Review, describe_watch
from cohortium.network.roster import Roster
from cohortium.network.settings import Settings, load_settings, required
from cohortium.network.state import State, state_of
from cohortium.network.survey import Survey
from cohortium.network.watch import until_finished
from cohortium.progress import progress
from cohortium.study import Study
from cohortium.study.models.base import SITE_RESULTS

if TYPE_CHECKING:
    from cohortium.report.view import Result
    from cohortium.tables.read import Source

Place: TypeAlias = str | PathLike[str]


def keygen(key: Place) -> str:
    """Write a new private key, which only its owner can read, and return the public key. Never overwrites."""
    from cohortium.network.keys import create_key

    return str(create_key(Path(key)).public)


def respond(
    study: Study | Place,
    data: "Source" = None,
    *,
    exchange: Place | None = None,
    site: str | None = None,
    key: Place | None = None,
    yes: bool = False,
    watch: bool = False,
    consent: Collection[str] = (),
    settings: Place | None = None,
) -> State:
    """Answer the open round from a site's table: a path, or a pandas or polars frame.

    Prints what will leave, and sends it only with `yes` or a confirmation at the terminal. A disclosure that could
    reveal single patients must also be named in `consent`. With `watch`, answers every round until the result.
    What is left out comes from `site.toml`, or from the file given as `settings`.
    """
    from cohortium.network.site import Site
    from cohortium.tables import load_site

    roster, own = _roster(study), load_settings(settings)
    name = required(site, own.name, "--site NAME", "name")
    table = required(data, own.data, "the table (DATA)", "data")
    shared = _exchange(exchange, own)
    private, ledger = _identity(roster, name, key, own, shared)
    if isinstance(table, str | PathLike):
        shared.keep_out(Path(table), "table")
    with progress("Reading the table"):
        party = Site(roster, load_site(roster.study, table, name), private, ledger, shared, own.min_cell)
    approve = _Approval(yes, _names(consent), watch)
    if watch:
        shared.refresh()  # A wrong address should fail now, not be waited for.
    return _viewed(until_finished(lambda: party.step(approve), _say) if watch else party.step(approve))


def combine(
    study: Study | Place,
    *,
    exchange: Place | None = None,
    key: Place | None = None,
    watch: bool = False,
    consent: Collection[str] = (),
    settings: Place | None = None,
) -> State:
    """Add the open round's answers, and write the next request, or `result.json` and the report, in the exchange.

    Raises CohortiumError while an answer is missing or faulty. With `watch`, waits instead, until the result.
    """
    from cohortium.network.coordinator import Coordinator

    roster, own = _roster(study), load_settings(settings)
    shared = _exchange(exchange, own)
    party = Coordinator(roster, *_identity(roster, None, key, own, shared), shared, _names(consent))
    if watch:
        shared.refresh()
    state = _viewed(until_finished(party.step, _say) if watch else party.step())
    if state.result:
        with progress("Writing the report"):
            _publish_report(state.result, shared)  # type: ignore[arg-type]
    return state


def status(study: Study | Place, *, exchange: Place | None = None, settings: Place | None = None) -> State:
    """The round, who has answered, and what to do next. Needs no key and writes nothing."""
    return _viewed(state_of(Survey(_roster(study), _exchange(exchange, load_settings(settings)))))


def revise(
    study: Place,
    *,
    drop: Collection[str] = (),
    out: Place | None = None,
    exchange: Place | None = None,
    key: Place | None = None,
    settings: Place | None = None,
) -> Path:
    """Close this revision, and write the study file of the next, without the sites in `drop`. Returns its path."""
    from cohortium.network.coordinator import Coordinator
    from cohortium.network.revision import next_revision

    roster, own = _roster(study), load_settings(settings)
    shared = _exchange(exchange, own)
    party = Coordinator(roster, *_identity(roster, None, key, own, shared), shared)
    path, content = next_revision(Path(study), roster, _names(drop), Path(out) if out else None)
    party.close()
    write_atomically(path, content)
    return path


def ledger(key: Place | None = None, *, settings: Place | None = None) -> str:
    """All that the owner of a key has approved or read, oldest first."""
    own = load_settings(settings)
    path = Path(own.ledger) if own.ledger else ledger_beside(Path(required(key, own.key, "--key FILE", "key")))
    if not path.exists():
        return f"There is no ledger at {path}."
    if not (entries := Ledger(path).everything()):
        return "Nothing has been sent with this key from here."
    return "\n\n".join(
        f'== {entry.time}: "{printable(entry.name)}", revision {entry.revision} '
        f"({entry.study[:SHORT_HASH]}), {entry.party or 'coordinator'} ==\n{entry.words}"
        for entry in entries
    )


class _Approval:
    """`--yes` covers what a review says about totals and about the site, but never a risk to single patients."""

    def __init__(self, yes: bool, consents: Collection[str], watch: bool) -> None:
        self.yes = yes
        self.consents = {*consents, *SITE_RESULTS}
        self.watch = watch

    def __call__(self, review: Review) -> None:
        _say("\n\n".join([review.text, *([describe_watch()] if self.watch else [])]) + "\n")
        nothing = f'Site "{review.site}" sent nothing'
        missing = [name for name in review.consents if name not in self.consents]
        options = "".join(f" --consent {name}" for name in missing)
        if self.yes and missing:
            risks = " ".join(review.consents[name] for name in missing)
            raise PrivacyError(f"{nothing}. {risks} If the site accepts that, add{options}.")
        if self.yes:
            return
        if not (sys.stdin and sys.stdin.isatty()):
            raise ExchangeError(f"{nothing}, as there is no terminal to ask at. To approve this, add --yes{options}.")
        for question, answers in [
            *((f'To accept the risk "{name}", type its name: ', (name,)) for name in missing),
            ("Send this? Type yes or no: ", ("yes", "y")),
        ]:
            try:
                is_given = input(question).strip().lower() in answers
            except EOFError:
                is_given = False
            if not is_given:
                raise ExchangeError(f"{nothing}.")
        self.yes = self.watch
        self.consents.update(missing)


def _roster(study: Study | Place) -> Roster:
    return Roster(study) if isinstance(study, Study) else Roster(Study.of(study), os.fspath(study))


def _exchange(exchange: Place | None, own: Settings) -> Exchange:
    return open_exchange(required(exchange, own.exchange, "--exchange DIR", "exchange"), own.exchange_options)


def _identity(
    roster: Roster, site: str | None, key: Place | None, own: Settings, exchange: Exchange
) -> tuple[PrivateKey, Ledger]:
    """The coordinator's, if `site` is None."""
    key_file = Path(required(key, own.key, "--key FILE", "key"))
    ledger_file = Path(own.ledger) if own.ledger else ledger_beside(key_file)
    exchange.keep_out(key_file, "private key")
    exchange.keep_out(ledger_file, "ledger")
    private = roster.coordinator_key(key_file) if site is None else roster.site_key(site, key_file)
    return private, Ledger(ledger_file, site or COORDINATOR)


def _names(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _viewed(state: State) -> State:
    if not state.result:
        return state
    from cohortium.report.view import Result

    return replace(state, result=Result(**vars(state.result)))


def _publish_report(result: "Result", exchange: Exchange) -> None:
    from tempfile import TemporaryDirectory

    exchange.write(RESULT_FILE, result.to_json().encode())  # First, in case drawing fails.
    with TemporaryDirectory() as folder:
        result.save(folder)
        for file in sorted(Path(folder).rglob("*")):
            if file.is_file() and file.name != RESULT_FILE:
                exchange.write(file.relative_to(folder).as_posix(), file.read_bytes())


def _say(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), flush=True)
