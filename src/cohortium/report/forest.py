"""A forest plot: labels on the left, intervals in the middle, the numbers on the right."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from cohortium.report import style
from cohortium.report.numbers import estimate_text, p_value
from cohortium.report.plot import WIDE, Plot
from cohortium.report.text import fit_text, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_ENTRIES = 300
_PAGE_LINES = 40
_ENDS = ("conf_low", "conf_high")
# Inches.
_LINE, _EXTRA_LINE, _GAP, _EDGE, _INDENT, _FOOT = 0.205, 0.14, 0.16, 0.06, 0.12, 0.48
_SIZE = style.FONT_SIZE - 0.5


@dataclass(frozen=True)
class Entry:
    """One interval."""

    label: str
    row: Mapping[str, Any]
    """`estimate`, `conf_low`, `conf_high` and perhaps `p_value`, on the linear scale; None where unknown."""
    heading: str = ""
    """Neighbours with the same heading stand together under it."""
    series: str = ""
    """Gives the colour and marker, and is named in a legend. Neighbours with one label share a band."""
    summary: bool = False
    """Drawn as a diamond, with a bold label."""


def forest_plot(
    name: str, title: str, caption: str, entries: Sequence[Entry], measure: str, is_ratio: bool, **placing: Any
) -> Plot:
    """`placing` is the plot's `section` and `table`. The caption gains a key to the symbols."""
    shown = entries[:MOST_ENTRIES]
    forest = _Forest(measure, is_ratio, _limits(shown), tuple(dict.fromkeys(e.series for e in shown if e.series)))
    scale = ", on a log scale" if is_ratio else ""
    key = [f"Lines are 95% confidence intervals{scale}."] if _has_intervals(shown) else []
    if any(any(forest.overflow(entry.row)) for entry in shown if entry.row.get("estimate") is not None):
        key.append("An arrow marks an interval that runs past the axis.")
    if len(entries) > len(shown):
        key.append(f"Only the first {len(shown)} of {len(entries):,} estimates are drawn; the table has them all.")
    described = [
        f"{', '.join(filter(None, (e.heading, e.label, e.series)))}: {estimate_text(e.row, is_ratio)}"
        for e in shown[:5]
    ]
    alt = f"Forest plot. {measure}. {'; '.join(described)}"
    alt += f"; and {len(entries) - 5:,} more." if len(entries) > 5 else "."
    pages = _paginate(shown)
    return Plot(
        name,
        title,
        " ".join(filter(None, (caption, *key))),
        alt,
        partial(forest.draw, shown),
        pages=tuple(partial(forest.draw, page) for page in pages) if len(pages) > 1 else (),
        **placing,
    )


def _has_intervals(entries: Sequence[Entry]) -> bool:
    return any(entry.row.get(end) is not None for entry in entries for end in _ENDS)


def _bands(entries: Sequence[Entry]) -> list[list[Entry]]:
    return [list(band) for _, band in groupby(entries, lambda entry: (entry.heading, entry.label))]


def _paginate(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Pages of about the same length, which split no band."""
    lines = len(entries) + sum(bool(heading) for heading, _ in groupby(entry.heading for entry in entries))
    length = len(entries) / math.ceil(lines / _PAGE_LINES) if entries else 1
    pages: dict[int, list[Entry]] = {}
    done = 0
    for band in _bands(entries):
        pages.setdefault(int(done / length), []).extend(band)
        done += len(band)
    return list(pages.values())


def _limits(entries: Sequence[Entry]) -> tuple[float, float]:
    """Room for no effect and every estimate, but not for an interval so long that it would squash the rest."""
    rows = [entry.row for entry in entries if entry.row.get("estimate") is not None]
    points = [0.0, *(row["estimate"] for row in rows)]
    ends = [row[end] for row in rows for end in ("conf_low", "conf_high") if row.get(end) is not None]
    widths = sorted(row["conf_high"] - row["conf_low"] for row in rows if None not in map(row.get, _ENDS))
    reach = max(0.75 * (max(points) - min(points)), 2 * widths[len(widths) // 2] if widths else 0.0) or 1.0
    low = max(min(points + ends), min(points) - reach)
    high = min(max(points + ends), max(points) + reach)
    margin = 0.06 * (high - low) or 1.0
    return low - margin, high + margin


@dataclass(frozen=True)
class _Forest:
    """Laid out by measuring the text, in inches from the top left; a layout engine would take several times as long."""

    measure: str
    is_ratio: bool
    limits: tuple[float, float]
    series: tuple[str, ...]

    def overflow(self, row: Mapping[str, Any]) -> tuple[bool, bool]:
        low, high = map(row.get, _ENDS)
        if low is None and high is None:
            return False, False
        return low is None or low < self.limits[0], high is None or high > self.limits[1]

    def draw(self, entries: Sequence[Entry], width: float) -> "Figure":
        figure = style.canvas(width, 1, layout=None)
        texts: list[tuple[float, float, str, dict[str, Any]]] = []

        def write(x: float, y: float, text: str, **look: Any) -> None:
            texts.append((x, y, text, look))

        roomy = width >= WIDE
        size = _SIZE if roomy else _SIZE - 0.5
        numbers = [estimate_text(entry.row, self.is_ratio) for entry in entries]
        has_p = roomy and any(entry.row.get("p_value") is not None for entry in entries)
        numbers_right = width - _EDGE - (0.6 if has_p else 0)
        numbers_width = max([text_width(text, size) for text in numbers] + [1.0])
        plot_right = numbers_right - numbers_width - _GAP / (1 if roomy else 2)
        widest = max([text_width(e.label, size, e.summary) + _INDENT * bool(e.heading) for e in entries] + [0.3])
        # On a phone, long labels go above their intervals.
        stacked = not roomy and widest > 0.42 * plot_right
        label_width = 0.0 if stacked else min(widest, 0.48 * plot_right)
        plot_left = _EDGE + label_width + _GAP / (1 if roomy else 2)

        y = self._legend(write, width, size, keys := [])
        header = fit_text(f"{self.measure} (95% CI)", numbers_width + (0.5 if roomy else 1.6), size, bold=True)
        y += _LINE + _EXTRA_LINE * header.count("\n")
        write(numbers_right, y - 0.07, header, ha="right", va="baseline", weight="bold")
        if has_p:
            write(width - _EDGE, y - 0.07, "P", ha="right", va="baseline", weight="bold")
        top, heading, shaded = y, "", False
        rows: list[float] = []
        stripes, covers = [], []
        for band in _bands(entries):
            first = band[0]
            if first.heading != heading and first.heading:
                text = fit_text(first.heading, width - 2 * _EDGE, size, bold=True, lines=2)
                height = _LINE + 0.05 + _EXTRA_LINE * text.count("\n")
                write(_EDGE, y + height / 2 + 0.02, text, weight="bold")
                if text_width(first.heading, size, True) > plot_left - _EDGE:
                    covers.append((y, height, "white"))
                y, shaded = y + height, False
            heading, start, shaded = first.heading, y, not shaded
            indent = _INDENT * bool(heading)
            room = (width - 2 * _EDGE if stacked else label_width + 0.01) - indent
            label = fit_text(first.label, room, size, bold=first.summary)
            label_height = _LINE + _EXTRA_LINE * label.count("\n")
            step = _LINE if len(band) == 1 and not stacked else 0.16
            if stacked:
                covers.append((y, label_height - 0.03, style.BAND if shaded else "white"))
                label_y, first_row = y + label_height / 2, y + label_height - 0.04
                y = first_row + step * len(band) + 0.03
            else:
                y += max(label_height, step * len(band) + _LINE - step)
                label_y = (start + y) / 2
                first_row = label_y - step * len(band) / 2
            write(_EDGE + indent, label_y, label, weight="bold" if first.summary else "normal")
            rows += [first_row + step * (index + 0.5) for index in range(len(band))]
            if shaded:
                stripes.append((start, y - start, style.BAND))
        for entry, text, row_y in zip(entries, numbers, rows, strict=True):
            write(numbers_right, row_y, text, ha="right")
            if has_p:
                write(width - _EDGE, row_y, p_value(entry.row.get("p_value")), ha="right")
        bottom = y + 0.04
        axis_label = fit_text(self.measure, plot_right - plot_left + 0.3, size)
        height = bottom + _FOOT + _EXTRA_LINE * axis_label.count("\n")
        write((plot_left + plot_right) / 2, bottom + 0.28, axis_label, ha="center", va="top")

        figure.set_size_inches(width, height)
        box = (plot_left / width, 1 - bottom / height, (plot_right - plot_left) / width, (bottom - top) / height)
        axes = figure.add_axes(box, facecolor="none", ylim=(bottom, top))
        self._axis(axes, plot_right - plot_left)
        self._intervals(axes, entries, rows)
        _decorate(figure, top, stripes, covers, keys)
        for x, at, text, look in texts:
            place = {"va": "center_baseline" if "\n" not in text else "center", "size": size} | look
            figure.text(x / width, 1 - at / height, text, **place)
        return figure

    def _look(self, series: str) -> tuple[str, str]:
        index = self.series.index(series) % len(style.COLOURS) if series else 0
        return style.COLOURS[index], style.MARKERS[index]

    def _legend(self, write: Any, width: float, size: float, keys: list[tuple[float, float, str, str]]) -> float:
        x, y = _EDGE, 0.12
        for series in self.series:
            text = fit_text(series, width - 0.4, size, lines=1)
            length = 0.2 + text_width(text, size)
            if x > _EDGE and x + length > width - _EDGE:
                x, y = _EDGE, y + 0.18
            keys.append((x + 0.06, y, *self._look(series)))
            write(x + 0.17, y, text)
            x += length + _GAP
        return y + 0.1 if self.series else 0.04

    def _axis(self, axes: "Axes", inches: float) -> None:
        from matplotlib.ticker import FuncFormatter, MaxNLocator

        axes.yaxis.set_visible(False)
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_label_coords(0.5, 0)  # Spares matplotlib measuring the ticks for a label that we write.
        if self.is_ratio:
            narrow_range = self.limits[1] - self.limits[0] < 0.05
            style.ratio_axis(axes.xaxis, *self.limits, most_ticks=int(inches / (0.75 if narrow_range else 0.3)) + 1)
        else:
            axes.set_xlim(self.limits)
            axes.xaxis.set_major_locator(MaxNLocator(max(2, int(inches / 0.6)), steps=[1, 2, 5, 10]))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z,.7g}".replace("-", "\u2212")))
        axes.axvline(0, color=style.MUTED, linewidth=0.7, zorder=1)

    def _intervals(self, axes: "Axes", entries: Sequence[Entry], rows: Sequence[float]) -> None:
        """One line for all the intervals of a series, and one for each of its markers."""
        strokes: dict[tuple[str, str], tuple[list[float], list[float]]] = {}

        def add(colour: str, marker: str, xs: Sequence[float], y: float) -> None:
            stroke = strokes.setdefault((colour, marker), ([], []))
            stroke[0].extend(xs)
            stroke[1].extend([y] * len(xs))

        for entry, y in zip(entries, rows, strict=True):
            if (point := entry.row.get("estimate")) is None:
                continue
            colour, marker = self._look(entry.series)
            past = self.overflow(entry.row)
            low, high = (
                limit if over else point if entry.row.get(end) is None else entry.row[end]
                for limit, over, end in zip(self.limits, past, _ENDS, strict=True)
            )
            if entry.summary:
                colour, marker = style.INK, "D"
            add(colour, "", (low, high, math.nan), y)
            add(colour, marker, (point,), y)
            for end, over, arrow in zip((low, high), past, "<>", strict=True):
                if over:
                    add(colour, arrow, (end,), y)
        for (colour, marker), (xs, ys) in strokes.items():
            line = {"marker": marker, "linestyle": ""} if marker else {"linewidth": 1.3, "solid_capstyle": "butt"}
            axes.plot(xs, ys, color=colour, clip_on=False, scalex=False, scaley=False, markeredgewidth=0.4, **line)


def _decorate(
    figure: "Figure",
    top: float,
    stripes: Sequence[tuple[float, float, str]],
    covers: Sequence[tuple[float, float, str]],
    keys: Sequence[tuple[float, float, str, str]],
) -> None:
    """The rule under the header, the shaded bands, blanks under text that crosses the plot, and the legend's marks."""
    from matplotlib.collections import PolyCollection
    from matplotlib.lines import Line2D
    from matplotlib.transforms import Affine2D

    width, height = figure.get_size_inches()
    inches = Affine2D().scale(1, -1).translate(0, height) + figure.dpi_scale_trans
    for strips, zorder in ((stripes, -1), (covers, 1)):
        boxes = [[(0, y), (width, y), (width, y + tall), (0, y + tall)] for y, tall, _ in strips]
        colours = [colour for *_, colour in strips]
        figure.add_artist(PolyCollection(boxes, facecolors=colours, linewidths=0, transform=inches, zorder=zorder))
    figure.add_artist(Line2D([0, width], [top, top], color=style.MUTED, linewidth=0.7, transform=inches))
    for x, y, colour, marker in keys:
        figure.add_artist(Line2D([x], [y], color=colour, marker=marker, markeredgewidth=0.4, transform=inches))
