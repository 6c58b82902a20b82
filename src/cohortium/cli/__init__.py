"""The command line: argument handling and nothing else. Each command imports what it needs when it runs."""

import atexit
import gc
import inspect
import io
import os
import re
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

import cohortium
from cohortium.cli import extract, local, network
from cohortium.errors import CohortiumError, printable

_OBJECTS_BETWEEN_COLLECTIONS = 300_000

COMMANDS = {command.__name__: command for command in (*local.COMMANDS, *network.COMMANDS, *extract.COMMANDS)}


def main() -> None:
    _start_quickly()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        _application(only=sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="cohortium")
    except CohortiumError as error:
        _fail(str(error))
    except OSError as error:
        path = error.filename2 or error.filename
        _fail(f"{path}: {error.strerror}. Check the path, and close the file if it is open." if path else str(error))
    except MemoryError:
        _fail("This computer ran out of memory. Close other programs, or use a computer with more.")


def _application(only: str | None = None) -> typer.Typer:
    """With all commands, unless `only` names one: each takes time to set up."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(help=_help(_options))(_options)
    for command in [COMMANDS[only]] if only in COMMANDS else COMMANDS.values():
        app.command(help=_help(command))(command)
    return app


def _start_quickly() -> None:
    """A small command is mostly imports, whose objects the collector would search again and again, and at exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Or pydantic reads the entry points of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")


def _fail(message: str) -> NoReturn:
    print(printable(message, keep="\n\t"), file=sys.stderr)
    sys.exit(1)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"cohortium {cohortium.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Multi-hospital studies from masked sums, with the answer that the pooled data would have given.

    Examples:
      cohortium demo
      cohortium check study.toml patients.csv
      cohortium run study.toml patients.csv --out results
      cohortium respond --help
    """


def _help(command: Callable[..., None]) -> str:
    """The docstring, in which a paragraph with an indented line keeps its line breaks."""
    paragraphs = inspect.cleandoc(command.__doc__ or "").split("\n\n")
    return "\n\n".join(f"\b\n{text}" if re.search("^ ", text, re.MULTILINE) else text for text in paragraphs)


app = _application()
