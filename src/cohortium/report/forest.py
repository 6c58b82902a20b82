"""A forest plot: labels on the left, intervals in the middle, the numbers on the right."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from cohortium.report import style
from cohortium.report.forest_layout import Entry as Entry
from cohortium.report.forest_layout import Layout, bands, has_intervals
from cohortium.report.numbers import MINUS, estimate_text
from cohortium.report.plot import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_ENTRIES = 300
# A forest of up to so many lines stays whole on paper. A longer one is cut to pieces that fit under the headline.
_WHOLE_LINES, _PIECE_LINES = 38, 30
_NAMED_IN_ALT = 5
_ENDS = ("conf_low", "conf_high")

Limits = tuple[float, float]


def forest_plot(
    name: str, title: str, caption: str, entries: Sequence[Entry], measure: str, is_ratio: bool, **placing: Any
) -> Plot:
    """`placing` is the plot's `section` and `table`. The caption gains a key to the symbols."""
    shown = entries[:MOST_ENTRIES]
    limits = _limits(shown, is_ratio)
    sentences = [caption]
    if has_intervals(shown):
        sentences.append(f"Lines are 95% confidence intervals{', on a log scale' if is_ratio else ''}.")
    if any(any(_overflow(entry, limits)) for entry in shown):
        sentences.append("An arrow marks an interval that runs past the axis.")
    if len(entries) > len(shown):
        sentences.append(f"Only the first {len(shown)} of {len(entries):,} estimates are drawn.")
    named = [
        f"{', '.join(filter(None, (entry.heading, entry.label, entry.series)))}: {estimate_text(entry.row, is_ratio)}"
        for entry in shown[:_NAMED_IN_ALT]
    ]
    named += [f"and {len(entries) - len(named):,} more"] * (len(entries) > len(named))
    draw = partial(_draw, shown, measure, is_ratio, limits)
    return Plot(
        name,
        title,
        " ".join(sentences).strip(),
        f"Forest plot. {measure}. {'; '.join(named)}.",
        partial(draw, shown),
        pages=tuple(partial(draw, piece) for piece in _pieces(shown)),
        **placing,
    )


def _pieces(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Of about the same length, and splitting no band; none if the whole fits a page."""
    lines = 1.2 * sum(bool(heading) for heading, _ in groupby(entry.heading for entry in entries))
    lines += sum(0.2 + 0.8 * len(band) for band in bands(entries))
    if lines <= _WHOLE_LINES:
        return []
    length = len(entries) / math.ceil(lines / _PIECE_LINES)
    sections = [list(section) for _, section in groupby(entries, lambda entry: entry.heading)]
    pieces: dict[int, list[Entry]] = {}
    done = 0
    for block in sections if max(map(len, sections)) <= _PIECE_LINES / 2 else bands(entries):
        pieces.setdefault(int((done + len(block) / 2) / length), []).extend(block)
        done += len(block)
    return list(pieces.values())


def _limits(entries: Sequence[Entry], is_ratio: bool) -> Limits:
    """Room for no effect and every estimate, but not for an interval so long that it would squash the rest."""
    rows = [entry.row for entry in entries if entry.row.get("estimate") is not None]
    points = [0.0, *(row["estimate"] for row in rows)]
    ends = [row[end] for row in rows for end in _ENDS if row.get(end) is not None]
    widths = sorted(row["conf_high"] - row["conf_low"] for row in rows if None not in map(row.get, _ENDS))
    usual_width = widths[len(widths) * 3 // 4] if widths else 0.0
    reach = max(0.75 * (max(points) - min(points)), 1.5 * usual_width, math.log(3) * is_ratio) or 1.0
    low = max(min(points + ends), min(points) - reach)
    high = min(max(points + ends), max(points) + reach)
    margin = 0.06 * (high - low) or 1.0
    return low - margin, high + margin


def _overflow(entry: Entry, limits: Limits) -> tuple[bool, bool]:
    """Whether each end lies past the axis. One missing limit is an infinite one."""
    low, high = map(entry.row.get, _ENDS)
    if low is None and high is None:
        return False, False
    return low is None or low < limits[0], high is None or high > limits[1]


def _draw(
    whole: Sequence[Entry], measure: str, is_ratio: bool, limits: Limits, entries: Sequence[Entry], width: float
) -> "Figure":
    from cohortium.report.quick_label import Label

    layout = Layout(whole, entries, measure, is_ratio, width)
    height, across = layout.height, layout.right - layout.left
    figure = style.canvas(width, height, layout=None)
    box = (layout.left / width, 1 - layout.bottom / height, across / width, (layout.bottom - layout.top) / height)
    axes = figure.add_axes(box, facecolor="none", xlim=limits, ylim=(layout.bottom, layout.top))
    _scale(axes, is_ratio, limits, across)
    _intervals(axes, entries, layout, limits)
    _furniture(figure, layout)
    for x, y, text, look in layout.texts:
        figure.add_artist(Label(x / width, 1 - y / height, text, size=layout.size, **look))
    return figure


def _scale(axes: "Axes", is_ratio: bool, limits: Limits, inches: float) -> None:
    from matplotlib.ticker import MaxNLocator

    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)
    axes.axvline(0, color=style.MUTED, linewidth=0.7, zorder=1)
    axes.xaxis.set_label_coords(0.5, 0)  # Spares matplotlib measuring the ticks for a label that the layout writes.
    if is_ratio:
        style.ratio_axis(axes.xaxis, *limits, inches=inches)
        return
    for bins in range(max(2, int(inches / 0.45)), 0, -1):
        ticks = MaxNLocator(bins, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(*limits)
        shown = {tick: f"{tick:z,.7g}".replace("-", MINUS) for tick in ticks if limits[0] <= tick <= limits[1]}
        if style.ticks_fit(shown, inches / (limits[1] - limits[0])):
            break
    axes.set_xticks(list(shown), list(shown.values()))


def _look(series: str, layout: Layout) -> tuple[str, str]:
    index = layout.series.index(series) % len(style.COLOURS) if series else 0
    return style.COLOURS[index], style.MARKERS[index]


def _intervals(axes: "Axes", entries: Sequence[Entry], layout: Layout, limits: Limits) -> None:
    """One artist for all the intervals of a series, and one for each of its markers."""
    strokes: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for entry, y in zip(entries, layout.rows, strict=True):
        if (point := entry.row.get("estimate")) is None:
            continue
        colour, marker = (style.INK, "D") if entry.summary else _look(entry.series, layout)
        line = strokes.setdefault((colour, ""), [])
        strokes.setdefault((colour, marker), []).append((point, y))
        for end, limit, is_past, arrow in zip(_ENDS, limits, _overflow(entry, limits), "<>", strict=True):
            line.append((limit if is_past else point if entry.row.get(end) is None else entry.row[end], y))
            if is_past:
                strokes.setdefault((colour, arrow), []).append((limit, y))
        line.append((math.nan, y))
    for (colour, marker), points in strokes.items():
        look: dict[str, Any] = {"marker": marker, "linestyle": ""} if marker else {"linewidth": 1.3}
        axes.plot(*zip(*points, strict=True), color=colour, clip_on=False, markeredgewidth=0.4, **look)


def _furniture(figure: "Figure", layout: Layout) -> None:
    """The shaded bands, blanks under text that crosses the plot, the header's rule and the legend's marks."""
    from matplotlib.collections import PolyCollection
    from matplotlib.lines import Line2D
    from matplotlib.transforms import Affine2D

    width = layout.width
    inches = Affine2D().scale(1, -1).translate(0, layout.height) + figure.dpi_scale_trans
    for strips, zorder in ((layout.stripes, -1), (layout.blanks, 1)):
        boxes = [[(0, top), (width, top), (width, bottom), (0, bottom)] for top, bottom, _ in strips]
        colours = [style.BAND if is_shaded else "white" for *_, is_shaded in strips]
        figure.add_artist(PolyCollection(boxes, facecolors=colours, linewidths=0, transform=inches, zorder=zorder))
    figure.add_artist(Line2D([0, width], [layout.top] * 2, color=style.MUTED, linewidth=0.7, transform=inches))
    for series, (x, y) in zip(layout.series, layout.keys, strict=True):
        colour, marker = _look(series, layout)
        figure.add_artist(Line2D([x], [y], color=colour, marker=marker, markeredgewidth=0.4, transform=inches))
