"""A figure of the report: its words, and how to draw it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDE = 7.0
"""Inches: a journal's full width. Used for the files, a desktop screen and print."""
NARROW = 3.5
"""Inches: a journal's column. Used on a phone."""
SECTIONS = ("answer", "cohort", "diagnostics", "accuracy")

Draw: TypeAlias = Callable[[float], "Figure"]


@dataclass(frozen=True)
class Plot:
    name: str
    """The files' stem, such as "forest". Never a user's text."""
    title: str
    """Starts the caption, as in a journal; it is not drawn."""
    caption: str
    alt: str
    """What the figure shows, for a reader who cannot see it."""
    draw: Draw
    """Given the width in inches. Called inside the shared style, and only when the figure is needed."""
    section: str = "answer"
    """Where the page puts it: one of SECTIONS."""
    table: str | None = None
    """The result's table that it shows, which the page then folds away beneath it."""
    pages: tuple[Draw, ...] = ()
    """The same figure in pieces, if it is too tall for a sheet of paper."""
