"""Repeating a step until the study has its result."""

from collections.abc import Callable
from time import sleep

from cohortium.network.approval import say
from cohortium.network.exchange import NotYet
from cohortium.network.state import State

# Quick while the others are quick, and gentle on the server over days of waiting.
_SHORTEST_PAUSE = 0.2
_LONGEST_PAUSE = 60.0
_GROWTH = 1.1


def until_finished(step: Callable[[], State]) -> State:
    """Says each piece of news once."""
    pause, said = _SHORTEST_PAUSE, ""
    while True:
        try:
            state = step()
            if state.result:
                return state
            news = state.text
        except NotYet as error:
            news = str(error)
        if news != said:
            say(news)
            pause, said = _SHORTEST_PAUSE, news
        sleep(pause)
        pause = min(pause * _GROWTH, _LONGEST_PAUSE)
