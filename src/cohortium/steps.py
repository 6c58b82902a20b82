"""The steps of a study between separate machines. Each is also a command, and is safe to repeat."""

import hashlib
import os
from collections.abc import Callable, Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from cohortium.analyses.result import RESULT_FILE, Result
from cohortium.errors import printable
from cohortium.files import write_atomically
from cohortium.network.approval import Approval
from cohortium.network.exchange import Exchange, open_exchange
from cohortium.network.keys import PrivateKey
from cohortium.network.ledger import COORDINATOR, Ledger, ledger_beside
from cohortium.network.messages import SHORT_HASH
from cohortium.network.roster import Roster
from cohortium.network.settings import Settings, load_settings, required
from cohortium.network.state import State, state_of
from cohortium.network.survey import Survey
from cohortium.network.watch import until_finished
from cohortium.progress import progress
from cohortium.study import Study

if TYPE_CHECKING:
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
    approve = Approval(yes, _names(consent), watch)
    return _take(lambda: party.step(approve), shared, watch)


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
    state = _take(lambda: party.step(make_way=lambda: _set_report_aside(shared)), shared, watch)
    if not state.result:
        return state
    with progress("Writing the report"):
        written = _publish_report(state.result, shared, state.is_closed)
    return replace(state, text=f"{state.text}\nWrote {written} in {shared.location}.")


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


def _take(step: Callable[[], State], exchange: Exchange, watch: bool) -> State:
    if watch:
        exchange.refresh()  # A wrong address should fail now, not be waited for.
    return _viewed(until_finished(step) if watch else step())


def _viewed(state: State) -> State:
    if not state.result:
        return state
    from cohortium.report import view

    return replace(state, result=view.Result(**vars(state.result)))


def _publish_report(result: Result, exchange: Exchange, is_closed: bool) -> str:
    """Returns what was written. A closed revision's result must not pass for the current one's."""
    from tempfile import TemporaryDirectory

    from cohortium.report import view
    from cohortium.report.folder import PAGE

    content = result.to_json().encode()
    if is_closed:
        return _keep_earlier(content, exchange)
    _set_report_aside(exchange, unless=content)
    exchange.write(RESULT_FILE, content)  # First, in case drawing fails.
    with TemporaryDirectory() as folder:
        view.Result(**vars(result)).save(folder)
        for file in sorted(Path(folder).rglob("*")):
            if file.is_file() and file.name != RESULT_FILE:
                exchange.write(file.relative_to(folder).as_posix(), file.read_bytes())
    return f"{RESULT_FILE} and {PAGE}"


def _set_report_aside(exchange: Exchange, unless: bytes | None = None) -> None:
    """An earlier result is kept, under another name. What was drawn from it can be drawn again."""
    if RESULT_FILE in exchange.files and (content := exchange.read(RESULT_FILE)) != unless:
        from cohortium.report.folder import files_made_from

        _keep_earlier(content, exchange)
        for name in (*files_made_from(content), RESULT_FILE):
            exchange.remove(name)


def _keep_earlier(content: bytes, exchange: Exchange) -> str:
    name = f"result-earlier-{hashlib.sha256(content).hexdigest()[:SHORT_HASH]}.json"
    exchange.write(name, content)
    return name
