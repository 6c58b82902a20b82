"""The leading sentence and the figures of a study of hospital effects."""

import math
from functools import partial
from typing import TYPE_CHECKING

from cohortium.analyses.result import Result, Row
from cohortium.report import style
from cohortium.report.figures import regression
from cohortium.report.labels import capitalised, part_name
from cohortium.report.numbers import count, estimate_text, listed, percent
from cohortium.report.plot import WIDE, Plot
from cohortium.report.text import fit_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SECTIONS = {"disparity": "answer", "variation": "answer"}

_MOST_SPELLED_OUT = 4
_MOST_PANELS = 12
_MOST_NAMED_HOSPITALS = 40
_GAP = "difference_per_10000"
_LABEL_INCHES = 0.95


def headline(result: Result) -> str:
    return _disparity_headline(result) if "disparity" in result.tables else _variation_headline(result)


def plots(result: Result) -> list[Plot]:
    found = [_rates_plot(result)] if "disparity" in result.tables else []
    named = result.tables["hospital_effects"].rows if "hospital_effects" in result.tables else []
    if named := [row for row in named if row["estimate"] is not None]:
        found.append(_caterpillar_plot(result, named))
    return [*found, *regression.plots(result)]


def _names(result: Result) -> tuple[str, str]:
    disparity = result.details["disparity"]
    first = disparity[0] if isinstance(disparity, list) else disparity
    return first["group_name"], first["reference_name"]


def _disparity_headline(result: Result) -> str:
    rows, (group, reference) = result.tables["disparity"].rows, _names(result)
    had = f"Had {group} patients gone to hospitals in the same proportions as {reference} patients"
    if "by" not in rows[0]:
        row = rows[0]
        return (
            f"{had}, their event rate would have been {percent(row['counterfactual_rate'], 2)} and not "
            f"{percent(row['observed_rate'], 2)}. Where they were treated adds "
            f"{estimate_text(row, False, _GAP, '95% CI ')} events per 10,000."
        )
    by, fewer = result.study["by"], sum(row[_GAP] > 0 for row in rows)
    text = f"{had}, their estimated event rate would have been lower in {fewer} of the {len(rows)} analyses by {by}."
    if len(rows) > _MOST_SPELLED_OUT:
        return text
    gaps = [f"{estimate_text(row, False, _GAP, '95% CI ' * (row is rows[0]))} for {row['by']}" for row in rows]
    return f"{text} Per 10,000, the events added by where they were treated are {listed(gaps)}."


def _variation_headline(result: Result) -> str:
    rows = result.tables["variation"].rows
    if "by" in rows[0]:
        sds = [row["site_sd"] for row in rows]
        return (
            f"Depending on {result.study['by']}, the standard deviation of the hospitals' effects is between "
            f"{min(sds):.2f} and {max(sds):.2f} on the logit scale."
        )
    row = rows[0]
    return (
        f"The effects of the {count(row['hospitals'], 'hospital')} have a standard deviation of "
        f"{estimate_text(row, False, 'site_sd', '95% CI ')} on the logit scale. For the same patient at two hospitals "
        f"drawn at random, the median odds ratio is {row['median_odds_ratio']:.2f}."
    )


def _rates_plot(result: Result) -> Plot:
    rows, (group, reference) = result.tables["disparity"].rows, _names(result)
    caption = f"The counterfactual rate sends {group} patients to hospitals in the proportions of {reference} patients."
    if "conf_low" in rows[0]:
        caption += " Its line is the 95% confidence interval of the difference, measured from the observed rate."
    described = [
        f"{part_name(row, result)} observed {percent(row['observed_rate'], 2)}, "
        f"counterfactual {percent(row['counterfactual_rate'], 2)}".strip()
        for row in rows[:_MOST_PANELS]
    ]
    title = f"Observed and counterfactual event rates of {group} patients"
    return Plot("disparity", title, caption, f"{title}: {'; '.join(described)}.", partial(_draw_rates, result))


def _draw_rates(result: Result, width: float) -> "Figure":
    from matplotlib.ticker import PercentFormatter

    rows, sizes = result.tables["disparity"].rows, result.tables["variation"].rows
    figure = style.canvas(width, 3.3)
    axes = figure.add_subplot()
    places = range(len(rows))
    beside = [place + 0.06 for place in places]
    if "conf_low" in rows[0]:
        low, high = ([row["observed_rate"] - row[end] / 10_000 for row in rows] for end in ("conf_high", "conf_low"))
        axes.vlines(beside, low, high, color=style.BLUE, linewidth=1.3)
    observed, counterfactual = ([row[key] for row in rows] for key in ("observed_rate", "counterfactual_rate"))
    axes.plot([place - 0.06 for place in places], observed, "o", color=style.VERMILION, markersize=6, label="Observed")
    axes.plot(beside, counterfactual, "^", color=style.BLUE, markersize=6.5, label="Counterfactual")

    room = (width - 0.7) / len(rows)
    stride = math.ceil(0.5 / room)
    labels = [fit_text(str(row.get("by", "")), room * stride - 0.05, style.FONT_SIZE, lines=2) for row in rows]
    if room >= _LABEL_INCHES:
        labels = [
            f"{label}\n{count(size['hospitals'], 'hospital')}\n{count(size['patients'], 'patient')}".strip()
            for label, size in zip(labels, sizes, strict=True)
        ]
    axes.set_xticks(places[::stride], labels[::stride])
    by = fit_text(capitalised(result.study.get("by", "")), width - 1, style.FONT_SIZE, lines=1)
    axes.set(xlim=(-0.5, len(rows) - 0.5), xlabel=by, ylabel="Event rate")
    axes.margins(y=0.15)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    figure.legend(loc="outside upper right", ncols=2, handletextpad=0.1)
    return figure


def _caterpillar_plot(result: Result, rows: list[Row]) -> Plot:
    panels: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: row["estimate"]):
        panels.setdefault(part_name(row, result), []).append(row)
    names = list(dict.fromkeys(part_name(row, result) for row in rows))
    caption = (
        "Each hospital's odds ratio against the average hospital, with its 95% interval, on a log scale. Coloured "
        "intervals exclude 1. Where intervals overlap, the order is no ranking."
    )
    if len(rows) < len(result.tables["hospital_effects"].rows):
        caption += " Hospitals with very few events or non-events are not drawn, so good small ones may be missing."
    if len(names) > _MOST_PANELS:
        caption += f" Only the first {_MOST_PANELS} of {len(names)} panels are drawn."
    lower, higher = sum(row["conf_high"] < 0 for row in rows), sum(row["conf_low"] > 0 for row in rows)
    alt = f"Caterpillar plot of {count(len(rows), 'hospital effect')}: {lower} clearly below average, {higher} above."
    draw = partial(_draw_caterpillars, {name: panels[name] for name in names[:_MOST_PANELS]})
    return Plot("hospitals", "Hospital effects", caption, alt, draw, table="hospital_effects")


def _draw_caterpillars(panels: dict[str, list[Row]], width: float) -> "Figure":
    longest = max(map(len, panels.values()))
    is_named = longest <= _MOST_NAMED_HOSPITALS
    across = min(len(panels), 2 if width >= WIDE else 1)
    down = math.ceil(len(panels) / across)
    height = 0.8 + 0.16 * longest if is_named else 4.2 if len(panels) == 1 else 2.7
    figure = style.canvas(width, down * height)
    ends = [0, *(row[end] for rows in panels.values() for row in rows for end in ("conf_low", "conf_high"))]
    margin = 0.04 * (max(ends) - min(ends)) or 0.1
    for position, (name, rows) in enumerate(panels.items()):
        axes, inches = figure.add_subplot(down, across, position + 1), width / across
        _draw_caterpillar(axes, rows, is_named)
        style.ratio_axis(axes.xaxis, min(ends) - margin, max(ends) + margin, most_ticks=int(inches / 0.45))
        axes.set_title(fit_text(name, 0.6 * inches, style.FONT_SIZE, bold=True, lines=1))
        if position + across >= len(panels):
            axes.set_xlabel("Odds ratio")
        if is_named:
            names = [fit_text(row["site"], 0.35 * inches, style.FONT_SIZE, lines=1) for row in rows]
            axes.set_yticks(range(len(rows)), names)
        else:
            axes.set(yticks=[], ylabel=count(len(rows), "hospital"))
    return figure


def _draw_caterpillar(axes: "Axes", rows: list[Row], is_roomy: bool) -> None:
    colours = [
        style.VERMILION if row["conf_low"] > 0 else style.BLUE if row["conf_high"] < 0 else style.RULE for row in rows
    ]
    low, point, high = ([row[key] for row in rows] for key in ("conf_low", "estimate", "conf_high"))
    axes.hlines(range(len(rows)), low, high, colors=colours, linewidth=1.5 if is_roomy else 0.8)
    axes.plot(point, range(len(rows)), "o", color=style.INK, markersize=3.5 if is_roomy else 1.2)
    axes.axvline(0, color=style.MUTED, linewidth=0.7)
    edge = 0.6 + 0.01 * len(rows)
    axes.set_ylim(-edge, len(rows) - 1 + edge)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
