"""Commands for a study between separate machines."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import cohortium

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
Exchange = Annotated[
    str | None, typer.Option(metavar="DIR", help="The shared folder, sftp://user@host/folder or s3://bucket/folder.")
]
Key = Annotated[Path | None, typer.Option(metavar="FILE", help="Your private key.")]
Settings = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Values for what is left out here.  [default: site.toml]")
]
Consent = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Accept a risk that a message has named.")]


def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table like those that the sites hold.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the draft here, not to the screen.")] = None,
    outcome: Annotated[str | None, typer.Option(metavar="COLUMN", help="The outcome or event.")] = None,
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="The follow-up time.")] = None,
) -> None:
    """Draft a study file from a table.

    Guesses the outcome and the model, and lists the levels of each categorical column. Read the draft before use.

    Examples:
      cohortium init patients.csv --out study.toml
      cohortium init patients.csv --outcome died --time days
    """
    draft = cohortium.init(data, out=out, outcome=outcome, time=time)
    # As bytes, since a study file is UTF-8 whatever the terminal's encoding.
    typer.echo(f"Wrote {out}. Read it, then try: cohortium check {out} {data}" if out else draft.rstrip().encode())


def keygen(key: Annotated[Path, typer.Option(metavar="FILE", help="The new file for the private key.")]) -> None:
    """Write a private key, and print its public key.

    Send the printed line to the coordinator. The file stays with you, and is never overwritten.

    Examples:
      cohortium keygen --key boston.key
    """
    print(cohortium.keygen(key))
    print(f"That is your public key, for the study file. Keep {key} to yourself.", file=sys.stderr)


def respond(
    study: StudyFile,
    data: Annotated[Path | None, typer.Argument(metavar="DATA", help="This site's table.")] = None,
    exchange: Exchange = None,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="This site's name in the study.")] = None,
    key: Key = None,
    yes: Annotated[bool, typer.Option("--yes", help="Approve the review without being asked.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Stay, and answer every round until the result.")] = False,
    consent: Consent = None,
    settings: Settings = None,
) -> None:
    """Answer the open round, as a site.

    Shows what will leave and asks before sending. After the last round, shows the result.

    Examples:
      cohortium respond study.toml patients.csv --exchange shared --site boston --key boston.key
      cohortium respond study.toml --watch
    """
    state = cohortium.respond(
        study,
        data,
        exchange=exchange,
        site=site,
        key=key,
        yes=yes,
        watch=watch,
        consent=consent or (),
        settings=settings,
    )
    if state.result:
        print(f"{state.result}\n")
    if state.result and state.own:
        from cohortium.analyses.result import Listing
        from cohortium.report.terminal import table_text

        print(
            table_text(Listing("This site alone (worked out here, and sent nowhere)", state.own), state.result) + "\n"
        )
    print(state)


def combine(
    study: StudyFile,
    exchange: Exchange = None,
    key: Key = None,
    watch: Annotated[bool, typer.Option("--watch", help="Stay, and add every round until the result.")] = False,
    consent: Consent = None,
    settings: Settings = None,
) -> None:
    """Add the sites' answers, as the coordinator.

    Writes the next request, or result.json and the report, in the exchange.

    Examples:
      cohortium combine study.toml --exchange shared --key coordinator.key
      cohortium combine study.toml --exchange s3://studies/lung --key coordinator.key --watch
    """
    state = cohortium.combine(study, exchange=exchange, key=key, watch=watch, consent=consent or (), settings=settings)
    print(f"{state.result}\n\n{state}" if state.result else state)


def status(study: StudyFile, exchange: Exchange = None, settings: Settings = None) -> None:
    """Show the round, who has answered, and what comes next.

    Examples:
      cohortium status study.toml --exchange shared
    """
    print(cohortium.status(study, exchange=exchange, settings=settings))


def revise(
    study: StudyFile,
    drop: Annotated[list[str] | None, typer.Option(metavar="SITE", help="Go on without this site.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The new study file.  [default: STUDY-revision-N.toml]")
    ] = None,
    exchange: Exchange = None,
    key: Key = None,
    settings: Settings = None,
) -> None:
    """Close a revision and draft the next, as the coordinator.

    For dropping a site, and for any change of sites, data or model. Every site approves the new file and starts again.

    Examples:
      cohortium revise study.toml --drop miami --exchange shared --key coordinator.key
    """
    path = cohortium.revise(study, drop=drop or (), out=out, exchange=exchange, key=key, settings=settings)
    print(f"Closed the revision in {study}, and wrote the next: {path}")
    print("Next: make any other change in that file, then send it to every site that it lists.")


def ledger(key: Key = None, settings: Settings = None) -> None:
    """Show all that was sent with a key, and when.

    Examples:
      cohortium ledger --key boston.key
    """
    print(cohortium.ledger(key, settings=settings))


COMMANDS: list[Callable[..., None]] = [init, keygen, respond, combine, status, revise, ledger]
