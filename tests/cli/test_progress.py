import io
import sys
import time

import pytest

from cohortium import progress as module
from cohortium.progress import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_long_work_shows_a_bar_on_a_terminal_only(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(module, "_SECONDS_BEFORE_SHOWING", 0)
    module._console.cache_clear()
    with progress("Matching [site]", total=4) as advance:
        advance()
        deadline = time.monotonic() + (20 if is_terminal else 0.1)
        while "25%" not in screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    module._console.cache_clear()
    assert ("Matching [site]" in screen.getvalue() and "25%" in screen.getvalue()) == is_terminal
    assert sys.stderr is screen
