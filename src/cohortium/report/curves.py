"""Survival and cumulative incidence over time, with the numbers at risk."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from cohortium.analyses.result import Result, Row
from cohortium.report import style
from cohortium.report.labels import model_of, part_name
from cohortium.report.numbers import number, percent
from cohortium.report.plot import WIDE, Plot
from cohortium.report.text import fit_text, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_FIGURES, _MOST_MARKS = 4, 12
_MEASURES = {"survival": "Survival", "incidence": "Cumulative incidence"}
_SIZE = style.SMALL_SIZE
_LINE = 0.17  # Inches.

Curves = Mapping[str, list[Row]]


def curve_plots(result: Result) -> list[Plot]:
    """A figure holds as many curves as there are colours."""
    rows = result.tables["curves"].rows if "curves" in result.tables else []
    key = next((key for key in _MEASURES if rows and key in rows[0]), "")
    known = [row for row in rows if isinstance(row.get(key), int | float)]
    curves = [(name, list(points)) for name, points in groupby(known, lambda row: part_name(row, result))]
    if not curves:
        return []
    length = math.ceil(len(curves) / math.ceil(len(curves) / len(style.COLOURS)))
    starts = range(0, len(curves), length)
    plots = []
    for index, start in enumerate(starts[:_MOST_FIGURES]):
        shown = dict(curves[start : start + length])
        caption = "Not adjusted for covariates. Lines join the times evaluated; bands are 95% confidence intervals."
        if index == _MOST_FIGURES - 1 and len(starts) > _MOST_FIGURES:
            caption += " The table has further curves."
        ends = [f"{name} {percent(each[-1][key])} at time {number(each[-1]['time'])}" for name, each in shown.items()]
        plots.append(
            Plot(
                f"curves-{index + 1}" if index else "curves",
                f"{_MEASURES[key]} over all sites",
                caption,
                f"{_MEASURES[key]} over time, ending at {'; '.join(map(str.strip, ends))}.",
                partial(_draw, shown, key, _time_label(result)),
                section="cohort",
                table=None if index else "curves",
            )
        )
    return plots


def _time_label(result: Result) -> str:
    """The time column is the last but one inside Surv()."""
    arguments = model_of(result).get("formula", "").partition("~")[0].partition("(")[2].split(",")
    column = arguments[-2].strip(" `\n") if len(arguments) > 1 else "time"
    return "Time" if column.lower() in ("time", "stop", "t") else f"Time ({column.replace('_', ' ')})"


def _draw(curves: Curves, key: str, time_label: str, width: float) -> "Figure":
    """Laid out in inches from the bottom: the numbers at risk, the axes, the legend."""
    from matplotlib.ticker import PercentFormatter

    named = any(curves)
    one_stratum = len({rows[0].get("by") for rows in curves.values()}) == 1  # Then causes share their risk sets.
    at_risk: dict[str, dict[float, str]] = {}
    for name, rows in curves.items():
        at_risk.setdefault("" if one_stratum else name, {}).update({row["time"]: _count(row) for row in rows})
    widest = max(text_width(text, _SIZE) for counts in at_risk.values() for text in counts.values())
    left, right = 0.7, max(0.2, widest / 2 + 0.06)
    across = 3 if width >= WIDE else 1
    bottom = 0.75 + _LINE * len(at_risk)
    tall = 2.7 if width >= WIDE else 2.1
    height = bottom + tall + 0.12 + named * (0.08 + _LINE * math.ceil(len(curves) / across))
    figure = style.canvas(width, height, layout=None)
    axes = figure.add_axes((left / width, bottom / height, 1 - (left + right) / width, tall / height))
    for index, (name, rows) in enumerate(curves.items()):
        _curve(axes, rows, key, index, fit_text(name, (width - left) / across - 0.55, _SIZE, lines=1))
    last = max(rows[-1]["time"] for rows in curves.values()) or 1
    axes.set_xlim(0, last)
    low, high = axes.get_ylim()
    axes.set_ylim((max(low, 0), 1) if key == "survival" else (0, min(high, 1)))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=None if high - low < 0.06 else 0))
    axes.locator_params(axis="y", nbins=6, steps=[1, 2, 5, 10])
    axes.grid(axis="y")
    axes.set_ylabel(_MEASURES[key])
    axes.set_xlabel(fit_text(time_label, width - left - right, style.FONT_SIZE, lines=1))
    if named:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1.02), ncols=across, borderaxespad=0, labelspacing=0.35)

    times = sorted({time for counts in at_risk.values() for time in counts})
    room = max(widest, text_width(number(last), _SIZE), text_width(number(times[0]), _SIZE), 0.35) + 0.12
    ticks = _ticks(times, last * room / (width - left - right))
    axes.set_xticks(ticks, [number(tick) for tick in ticks])
    figure.text(0.06 / width, (bottom - 0.6) / height, "Number at risk", size=_SIZE, weight="bold", va="center")
    for index, counts in enumerate(at_risk.values()):
        y = (bottom - 0.6 - _LINE * (index + 1)) / height
        if len(at_risk) > 1:
            look: dict[str, Any] = {"color": style.COLOURS[index], "marker": style.MARKERS[index]}
            axes.plot([0.12 / width], [y], transform=figure.transFigure, clip_on=False, **look)
        for time, text in counts.items():
            if time in ticks:
                x = (left + (width - left - right) * time / last) / width
                figure.text(x, y, text, size=_SIZE, ha="center", va="center_baseline")
    return figure


def _curve(axes: "Axes", rows: list[Row], key: str, index: int, label: str) -> None:
    """Straight lines between the times evaluated: the steps in between are not known."""
    origin = [] if rows[0]["time"] == 0 else [{"time": 0, key: float(key == "survival")}]
    times, values, lows, highs = (
        [row[key] if row.get(name) is None else row[name] for row in origin + rows]
        for name in ("time", key, "conf_low", "conf_high")
    )
    colour = style.COLOURS[index]
    axes.fill_between(times, lows, highs, color=colour, alpha=0.15, linewidth=0)
    marks: dict[str, Any] = {
        "marker": style.MARKERS[index] if label or len(rows) <= _MOST_MARKS else "",
        "markevery": None if len(rows) <= _MOST_MARKS else 1 / _MOST_MARKS,
        "markersize": 3.5,
        "clip_on": False,
    }
    # A label that starts with an underscore would be left out of the legend.
    axes.plot(times, values, color=colour, linestyle=style.DASHES[index], label=f" {label}", **marks)


def _ticks(times: list[float], gap: float) -> list[float]:
    """From 0, at least `gap` apart, and where numbers at risk are known: at round times if most of those are."""
    known = {float(f"{time:.9g}"): time for time in times}
    decade = 10 ** math.floor(math.log10(gap))
    steps = [decade * factor for factor in (1, 2, 4, 5, 6, 10, 15, 20) if gap <= decade * factor <= times[-1] / 2]
    ladders = [[float(f"{step * n:.9g}") for n in range(int(times[-1] / step + 1e-6) + 1)] for step in steps]

    def share_known(ladder: list[float]) -> float:
        """Less a little for having few ticks."""
        return sum(time in known for time in ladder[1:]) / len(ladder)

    if ladders and share_known(best := max(ladders, key=share_known)) > 0.5:
        return [known.get(time, time) for time in best]
    chosen = [0.0]
    for time in times:
        if time - chosen[-1] >= gap:
            chosen.append(time)
    return chosen


def _count(row: Row) -> str:
    value = row.get("at_risk")
    return number(value) if isinstance(value, int | float) else value or ""
