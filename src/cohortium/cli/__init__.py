"""The command line: argument handling and nothing else. Each command imports what it needs when it runs."""

import sys

import typer

from cohortium.errors import CohortiumError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def main() -> None:
    try:
        app()
    except CohortiumError as error:
        print(error, file=sys.stderr)
        sys.exit(1)
