"""A trial with digital twins: what was gained, how the tables differ, and how well the twin predicts."""

from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from cohortium.analyses.result import Result, Row
from cohortium.report import style
from cohortium.report.forest import Entry, forest_plot
from cohortium.report.numbers import count, estimate_text, listed, number
from cohortium.report.plot import WIDE, Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SECTIONS = {"answers": "answer", "gain": "answer", "arms": "cohort", "balance": "cohort"}
_MOST_IN_HEADLINE = 3
_MOST_VARIABLES = 40
_MOST_PANELS = 6


def headline(result: Result) -> str:
    known = [row for row in result.estimates if row["estimate"] is not None]
    effects = [
        f"{estimate_text(row, result.is_ratio, label='95% CI ')} for {_arm(result, row)}"
        + (f" where {_stratum(result, row)}" if "by" in row else "")
        for row in known[:_MOST_IN_HEADLINE]
    ]
    if len(known) > _MOST_IN_HEADLINE:
        effects.append(f"{len(known) - _MOST_IN_HEADLINE} more are below")
    text = f"Compared with {_reference(result)}, the {result.measure.lower()} is {listed(effects)}."
    if len(known) > 1:
        return text
    gain = next(row for row in result.tables["gain"].rows if row["against"] == "ANCOVA")
    saved, patients = gain["variance_saved_share"], gain["patients_saved"]
    if patients < 1:
        return f"{text} The external records gave no gain in precision over ANCOVA."
    return (
        f"{text} The external records cut its variance by {saved:.0%} from ANCOVA's, "
        f"so a trial of equal power would need {count(patients, 'fewer patient')}."
    )


def plots(result: Result) -> list[Plot]:
    makers = {"answers": _answers, "balance": _balance, "calibration": _calibration, "negative_controls": _controls}
    return [make(result, result.tables[name].rows) for name, make in makers.items() if name in result.tables]


def _named(result: Result, arm: str) -> str:
    """A bare code would read as part of the numbers around it."""
    return f"{result.study['model']['treatment']} = {arm}" if arm.isdigit() else arm


def _reference(result: Result) -> str:
    return _named(result, result.study["levels"].get(result.study["model"]["treatment"], ["0"])[0])


def _arm(result: Result, row: Row) -> str:
    return _named(result, row["term"][len(result.study["model"]["treatment"]) + 1 : -1] or "1")


def _stratum(result: Result, row: Row) -> str:
    return f"{result.study['by']} is {row['by']}" if "by" in row else ""


def _answers(result: Result, rows: list[Row]) -> Plot:
    last_methods = {row.get("by"): row["method"] for row in rows}
    entries = [
        Entry(
            row["method"],
            row,
            heading=", ".join(filter(None, (f"{_arm(result, row)} vs {_reference(result)}", _stratum(result, row)))),
            summary=row["method"] == last_methods[row.get("by")],
        )
        for row in rows
    ]
    caption = (
        "Each method estimates the same effect; a shorter line is more precise. The diamond is the study's answer."
    )
    title = "The treatment effect by method"
    return forest_plot("forest", title, caption, entries, result.measure, result.is_ratio, table="answers")


def _controls(result: Result, rows: list[Row]) -> Plot:
    entries = [
        Entry(
            row["control"].replace("_", " "),
            row | {"estimate": row["shift"]},
            heading=_stratum(result, row),
            series="Shifted" if row["shifted"] else "No clear shift",
        )
        for row in rows
    ]
    return forest_plot(
        "negative-controls",
        "Which negative controls shifted",
        "The reference arm less what the records predict for the same covariates, in the records' standard deviations. "
        "The label allows for the number of controls; the intervals do not.",
        entries,
        "Shift",
        False,
        section="diagnostics",
        table="negative_controls",
    )


def _balance(result: Result, rows: list[Row]) -> Plot:
    points = [
        (
            ", ".join(filter(None, (row["variable"].replace("_", " "), _stratum(result, row)))),
            row["standardised_difference"],
        )
        for row in rows
        if row["standardised_difference"] is not None
    ]
    points.sort(key=lambda point: -abs(point[1]))
    caption = "The trial's mean less the records', in standard deviations. Differences within the band are small."
    if len(points) > _MOST_VARIABLES:
        caption += f" Only the largest {_MOST_VARIABLES} of {len(points):,} are drawn."
    largest = listed([f"{name} ({number(value, 2)})" for name, value in points[:3]])
    return Plot(
        "balance",
        "How the trial differs from the records",
        caption,
        f"Dot plot of standardised differences. The largest: {largest}.",
        partial(_draw_balance, points[:_MOST_VARIABLES]),
        section="cohort",
        table="balance",
    )


def _draw_balance(points: list[tuple[str, float]], width: float) -> "Figure":
    labels = [style.wrapped(name, 40 if width >= WIDE else 20, lines=2) for name, _ in points]
    values, positions = [value for _, value in points], range(len(points))
    figure = style.canvas(width, 0.7 + len(points) * (0.32 if any("\n" in label for label in labels) else 0.22))
    axes = figure.subplots()
    axes.axvspan(-0.1, 0.1, color=style.BAND, linewidth=0)
    axes.axvline(0, color=style.MUTED, linewidth=0.7)
    axes.hlines(positions, 0, values, color=style.RULE)
    axes.plot(values, positions, "o", color=style.BLUE)
    axes.set_yticks(positions, labels)
    axes.tick_params(axis="y", length=0)
    axes.set(xlabel="Standardised difference", ylim=(max(len(points), 1) - 0.5, -0.5))
    return figure


def _calibration(result: Result, rows: list[Row]) -> Plot:
    panels = [(title, list(own)) for title, own in groupby(rows, partial(_stratum, result))]
    caption = (
        "The reference arm in groups of similar prediction, with one standard error on each side. "
        "A twin that is right on average lies on the diagonal."
    )
    if len(panels) > _MOST_PANELS:
        caption += f" Only the first {_MOST_PANELS} of {len(panels)} levels are drawn."
    fits = listed([f"{row['prediction']} {row['r_squared']:.2f}" for row in result.tables["prediction"].rows[:4]])
    return Plot(
        "calibration",
        "How well the twin predicts",
        caption,
        f"Observed against predicted outcome. R squared: {fits}.",
        partial(_draw_calibration, panels[:_MOST_PANELS], "log outcome" if result.is_ratio else "outcome"),
        section="diagnostics",
        table="calibration",
    )


def _draw_calibration(panels: list[tuple[str, list[Row]]], outcome: str, width: float) -> "Figure":
    across = 2 if width >= WIDE and len(panels) > 1 else 1
    down = -(-len(panels) // across)
    figure = style.canvas(width, down * (3.6 if width / across >= WIDE else 2.9))
    for position, (title, rows) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, position)
        for index, (name, own) in enumerate(groupby(rows, lambda row: row["prediction"])):
            x, y, errors = zip(*((row["predicted"], row["observed"], row["std_error"]) for row in own), strict=True)
            axes.errorbar(x, y, errors, fmt=style.MARKERS[index], color=style.COLOURS[index], elinewidth=1, label=name)
        ends = [min(*axes.get_xlim(), *axes.get_ylim()), max(*axes.get_xlim(), *axes.get_ylim())]
        axes.plot(ends, ends, color=style.MUTED, linewidth=0.7, zorder=0)
        axes.set(xlim=ends, ylim=ends, xlabel=f"Predicted {outcome}", ylabel=f"Observed {outcome}")
        axes.set_title(style.wrapped(title, 40, lines=1))
        if position == 1:
            axes.legend(loc="lower right")
    return figure
