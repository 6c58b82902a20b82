"""A progress bar on standard error, for work that turns out to be long and is watched from a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

# Quicker work shows nothing, and does not pay for importing rich.
_SECONDS_BEFORE_SHOWING = 0.5


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Yield a function to call, from any thread, after each of `total` steps. Without a total, the bar pulses."""
    steps: list[None] = []

    def show() -> None:
        from rich.live import Live
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        bar = Progress(*columns, console=_console())
        task = bar.add_task(description, total=total)

        def current() -> Progress:
            bar.update(task, completed=len(steps))
            return bar

        shown.enter_context(Live(console=bar.console, get_renderable=current, transient=True, redirect_stdout=False))

    timer = threading.Timer(_SECONDS_BEFORE_SHOWING, show)
    with ExitStack() as shown:
        if sys.stderr and sys.stderr.isatty():
            timer.start()
        try:
            yield lambda: steps.append(None)
        finally:
            timer.cancel()
            if timer.is_alive():
                timer.join()


@cache
def _console() -> Any:
    """One for all bars, so that nested ones stack."""
    from rich.console import Console

    return Console(stderr=True)
