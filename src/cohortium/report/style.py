"""The look that all figures share. Importing this does not load matplotlib."""

import math
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from cohortium.report.numbers import MINUS

if TYPE_CHECKING:
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

INK, MUTED, RULE, BAND = "#1c2430", "#5a6472", "#c3c9d1", "#f3f5f7"
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers and dashes do the same in grey print.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
MARKERS = ("s", "o", "^", "v", "P", "X")
DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)), (0, (8, 2)))
FONT_SIZE = 9.0

# The first that is installed sets the text; later ones supply the letters that it lacks.
_FONTS = ("Arial", "Liberation Sans", "DejaVu Sans", "Noto Sans CJK JP", "Microsoft YaHei", "Arial Unicode MS")
_SETTINGS = {
    "font.size": FONT_SIZE,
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
    "legend.fontsize": FONT_SIZE - 0.5,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    **{f"{axis}tick.labelsize": FONT_SIZE - 0.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.7 for axis in "xy"},
    "svg.fonttype": "none",  # Text stays text, which a journal can edit.
    "svg.hashsalt": "cohortium",  # The same result gives the same bytes.
}


@contextmanager
def styled() -> Iterator[None]:
    """Our settings in place of the user's own, for the time of the block."""
    import matplotlib

    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    ours = _SETTINGS | {"font.family": fonts(), "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS)}
    with matplotlib.rc_context(defaults | ours):
        yield


def canvas(width: float, height: float, layout: Any = "constrained") -> "Figure":
    """An empty figure, in inches, that pyplot knows nothing of."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout=layout)


def wrapped(text: str, letters: int, lines: int = 3) -> str:
    """A user's text, of any length, on a few short lines."""
    return "\n".join(textwrap.wrap(text, letters, max_lines=lines, placeholder="…"))


def ratio_axis(axis: "Axis", low: float, high: float, most_ticks: int = 7) -> None:
    """Make `axis` run between two log ratios and label it with the ratios. Plot the logs themselves."""
    ticks = ratio_ticks(low, high, most_ticks)
    axis.set_ticks([math.log(tick) for tick in ticks], [_tick_text(tick) for tick in ticks])
    axis.axes.set(**{f"{axis.axis_name}lim": (low, high)})  # type: ignore[attr-defined]


def ratio_ticks(low: float, high: float, most: int) -> list[float]:
    """Round ratios between two log ratios, no closer than `most` even ticks would be."""
    from matplotlib.ticker import MaxNLocator

    low, high = max(low, -690), min(high, 690)
    decades = range(math.floor(low / math.log(10)), math.ceil(high / math.log(10)) + 1)
    ladders = [
        *(
            list(MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(math.exp(low), math.exp(high)))
            for bins in range(most, 1, -1)
            if high - low < 1.2
        ),
        [step * 10.0**decade for decade in decades for step in (1, 1.5, 2, 3, 5, 7)],
        [2.0**power for power in range(-2, 6)] if low > math.log(1 / 8) and high < math.log(64) else [],
        [step * 10.0**decade for decade in decades for step in (1, 2, 5)],
        [step * 10.0**decade for decade in decades for step in (1, 3)],
        *([10.0**decade for decade in decades if decade % stride == 0] for stride in (1, 2, 3, 5, 10, 25, 100, 300)),
    ]
    for ladder in ladders:
        ticks = [tick for tick in ladder if tick > 0 and low <= math.log(tick) <= high]
        gaps = [math.log(ticks[index + 1] / ticks[index]) for index in range(len(ticks) - 1)]
        if gaps and min(gaps) >= (high - low) / most:
            return ticks
    return [1.0] if low <= 0 <= high else [float(f"{math.exp((low + high) / 2):.3g}")]


def _tick_text(ratio: float) -> str:
    if 1e-3 <= ratio < 1e5:
        return f"{ratio:,.12g}"
    return f"1e{round(math.log10(ratio))}".replace("-", MINUS) if math.log10(ratio) % 1 == 0 else f"{ratio:.2g}"


@cache
def fonts() -> list[str]:
    from matplotlib.font_manager import fontManager

    installed = {font.name for font in fontManager.ttflist}
    return [name for name in _FONTS if name in installed]
