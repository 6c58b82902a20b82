"""The look that all figures share. Importing this does not load matplotlib."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from cohortium.report.numbers import MINUS, exp
from cohortium.report.text import fonts, text_width

if TYPE_CHECKING:
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

INK, MUTED, RULE, BAND = "#1c2430", "#5a6472", "#c3c9d1", "#f3f5f7"
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers and dashes do the same in grey print.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
MARKERS = ("s", "o", "^", "v", "P", "X")
DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)), (0, (8, 2)))
FONT_SIZE, SMALL_SIZE = 9.0, 8.5

_SETTINGS = {
    "font.size": FONT_SIZE,
    "font.sans-serif": ["Arial", "Helvetica", "DejaVu Sans"],  # For an SVG's reader, who may lack the writer's font.
    "text.color": INK,
    "text.parse_math": False,  # A level may hold dollar signs.
    "text.hinting": "no_hinting",  # So that text is as wide in a PNG as in an SVG.
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": FONT_SIZE,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Left to itself, matplotlib measures every tick to place each title.
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e4e7eb",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": SMALL_SIZE,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    **{f"{axis}tick.labelsize": SMALL_SIZE for axis in "xy"},
    **{f"{axis}tick.major.width": 0.7 for axis in "xy"},
    "svg.fonttype": "none",  # Text stays text, which a journal can edit.
    "svg.hashsalt": "cohortium",  # The same result gives the same bytes.
}


@contextmanager
def styled() -> Iterator[None]:
    """Our settings in place of the user's own, for the time of the block."""
    from matplotlib import rc_context, rcParamsDefault
    from matplotlib.rcsetup import cycler

    defaults: dict[Any, Any] = {key: value for key, value in rcParamsDefault.items() if key != "backend"}
    ours: dict[Any, Any] = _SETTINGS | {
        "font.family": [*fonts(), "sans-serif"],
        "axes.prop_cycle": cycler(color=COLOURS),
    }
    with rc_context(defaults | ours):
        yield


def canvas(width: float, height: float, layout: Any = "constrained") -> "Figure":
    """An empty figure, in inches, that pyplot knows nothing of."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout=layout)


def wrapped(text: str, letters: int, lines: int = 3) -> str:
    """A user's text, of any length, on a few short lines."""
    return "\n".join(textwrap.wrap(text, letters, max_lines=lines, placeholder="…"))


def ratio_axis(axis: "Axis", low: float, high: float, most_ticks: int = 9, inches: float = 2.6) -> None:
    """Make `axis`, about `inches` long, run between two log ratios and label it with the ratios. Plot the logs."""
    for ladder in _ladders(low, high):
        ticks = {math.log(tick): _tick_text(tick) for tick in ladder if tick > 0 and low <= math.log(tick) <= high}
        if 2 <= len(ticks) <= most_ticks and ticks_fit(ticks, inches / (high - low)):
            break
    else:
        ticks = {0.0: "1"} if low <= 0 <= high else {(low + high) / 2: f"{exp((low + high) / 2):.3g}"}
    axis.set_ticks(list(ticks), list(ticks.values()))
    axis.axes.set(**{f"{axis.axis_name}lim": (low, high)})  # type: ignore[attr-defined]


def ticks_fit(ticks: Mapping[float, str], inches_per_unit: float) -> bool:
    """Whether the labels at these rising positions stand clear of each other."""
    return all(
        (right - left) * inches_per_unit >= 0.14 + text_width(ticks[left] + ticks[right], SMALL_SIZE) / 2
        for left, right in pairwise(ticks)
    )


def _ladders(low: float, high: float) -> Iterator[Iterable[float]]:
    """Round ratios around two log ratios, from fine to coarse."""
    from matplotlib.ticker import MaxNLocator

    if high - low < 1.2 and abs(low) < 10:
        for bins in (8, 6, 4, 3, 2):
            yield MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(math.exp(low), math.exp(high))
    decades = range(max(math.floor(low / math.log(10)), -300), min(math.ceil(high / math.log(10)), 300) + 1)
    yield [step * 10.0**decade for decade in decades for step in (1, 1.5, 2, 3, 5, 7)]
    if math.log(1 / 8) < low and high < math.log(8):
        yield (0.25, 0.5, 1, 2, 4)
    for steps in ((1, 2, 5), (1, 3)):
        yield [step * 10.0**decade for decade in decades for step in steps]
    for stride in (1, 2, 3, 5, 10, 25, 100, 300):
        yield [10.0**decade for decade in decades if decade % stride == 0]


def _tick_text(ratio: float) -> str:
    if 1e-3 <= ratio < 1e5:
        return f"{ratio:,.12g}"
    mantissa, exponent = f"{ratio:.1e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}".replace("-", MINUS)
