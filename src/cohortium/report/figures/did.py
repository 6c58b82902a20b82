"""Difference in differences: forests before and after calibration, the negative controls, and balance."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from cohortium.analyses.result import Result, Row
from cohortium.report import style
from cohortium.report.forest import Entry, forest_plot
from cohortium.report.labels import model_of
from cohortium.report.numbers import count, estimate_text, listed
from cohortium.report.plot import WIDE, Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SECTIONS = {"bias": "answer", "matching": "cohort", "balance": "cohort"}

Comparison: TypeAlias = tuple[str | None, str]
"""A level of `by`, and a group."""

_MOST_PANELS = 12
_MOST_COVARIATES = 40
_BALANCED = 0.1
_Z_95 = 1.96


def headline(result: Result) -> str:
    known = [row for row in result.estimates if row["estimate"] is not None]
    if not known:
        return "No outcome had enough events for a risk ratio."

    def described(row: Row) -> str:
        ratio = estimate_text(row, True, label="95% CI ")
        return f"{ratio} for {_label(row['term'])} ({_name(_comparison(row), result)})"

    if len(known) <= 2:
        return f"After calibration by negative controls, the risk ratio was {listed([described(r) for r in known])}."
    clear = sorted((row for row in known if row["p_adjusted"] < 0.05), key=lambda row: row["p_value"])
    start = f"After calibration by negative controls and adjustment for multiple testing, {len(clear) or 'none'} of "
    start += f"{count(len(known), 'risk ratio')} differed significantly from 1."
    return f"{start} The clearest was {described(clear[0])}." if clear else start


def plots(result: Result) -> list[Plot]:
    comparisons = list(dict.fromkeys(_comparison(row) for row in _table(result, "bias")))
    cut = f" The first {_MOST_PANELS} comparisons are drawn." if len(comparisons) > _MOST_PANELS else ""
    drawn = _forests(result, comparisons)
    drawn.append(
        Plot(
            "negative-controls",
            "Negative controls and the fitted bias",
            "Each point is a negative control, whose true risk ratio is 1. Without bias, 95% would lie between the "
            "dashed lines. The solid line is the fitted bias, and 95% should lie in the shaded area around it. "
            f"Each panel has its own scales. Controls that were set aside are not drawn.{cut}",
            "Funnel plots of the negative controls' risk ratios against their standard errors.",
            partial(_draw_controls, result, comparisons[:_MOST_PANELS]),
            section="diagnostics",
            table="negative_controls",
        )
    )
    if _table(result, "balance"):
        drawn.append(
            Plot(
                "balance",
                "Balance before and after matching",
                "Absolute standardised mean differences (SMD) between each group and the reference. Up to "
                f"{_BALANCED}, the dashed line, is taken as balanced.{cut}",
                "Dot plots of each covariate's standardised mean difference before and after matching.",
                partial(_draw_balance, result, comparisons[:_MOST_PANELS]),
                section="cohort",
                table="balance",
            )
        )
    return drawn


def _forests(result: Result, comparisons: list[Comparison]) -> list[Plot]:
    """One forest if it is short. Otherwise an overview of the first outcomes, and one for each comparison."""
    composites = model_of(result).get("composites", {})
    terms = list(dict.fromkeys(row["term"] for row in result.estimates))
    before = {(_comparison(row), row["term"]): row for row in _table(result, "uncalibrated")}
    after = {(_comparison(row), row["term"]): row for row in result.estimates}
    caption = "The group's change in risk from before the index date to after it, over the reference's change."

    def forest(name: str, title: str, shown: Sequence[Comparison], outcomes: Sequence[str], **placing: Any) -> Plot:
        entries = [
            Entry(_label(term), rows[comparison, term], _name(comparison, result), series)
            for comparison in shown
            for term in outcomes
            for series, rows in (("After calibration", after), ("Before calibration", before))
        ]
        return forest_plot(name, title, caption, entries, result.measure, True, **placing)

    if len(comparisons) == 1 or len(comparisons) * len(terms) <= 20:
        return [forest("forest", "Risk ratios before and after calibration", comparisons, terms)]
    first = [term for term in terms if term in composites][:4] or terms[:3]
    title = "Risk ratios of the composite outcomes" if composites else "Risk ratios of the first outcomes"
    return [forest("forest", title, comparisons, first)] + [
        forest(f"forest-{number}", f"All outcomes: {_name(comparison, result)}", [comparison], terms)
        for number, comparison in enumerate(comparisons[:_MOST_PANELS], 1)
    ]


def _draw_controls(result: Result, comparisons: list[Comparison], width: float) -> "Figure":
    controls = [row for row in _table(result, "negative_controls") if row["estimate"] is not None]
    fitted = {_comparison(row): row for row in _table(result, "bias")}

    def panel(axes: "Axes", comparison: Comparison) -> None:
        own, bias = [row for row in controls if _comparison(row) == comparison], fitted[comparison]
        top = 1.15 * max(row["std_error"] for row in own)
        reach = max(1.15 * max(abs(row["estimate"]) for row in own), _Z_95 * top)
        errors = [top * step / 40 for step in range(41)]
        widths = [_Z_95 * math.hypot(error, bias["spread"], bias["std_error"]) for error in errors]
        low, high = ([bias["estimate"] + side * half for half in widths] for side in (-1, 1))
        axes.fill_betweenx(errors, low, high, color=style.SKY, alpha=0.25, linewidth=0)
        axes.plot([-_Z_95 * top, 0, _Z_95 * top], [top, 0, top], color=style.MUTED, linestyle="--", linewidth=0.8)
        axes.axvline(bias["estimate"], color=style.BLUE, linewidth=1.1)
        axes.plot(
            [row["estimate"] for row in own], [row["std_error"] for row in own], "o", color=style.INK, markersize=2.8
        )
        axes.set_ylim(0, top)
        axes.locator_params(axis="y", nbins=4)
        style.ratio_axis(axes.xaxis, -reach, reach, most_ticks=6)

    def title(comparison: Comparison) -> str:
        return f"Bias {estimate_text(fitted[comparison], True)}"

    figure = _panels(result, comparisons, width, 2.1, panel, title)
    figure.supxlabel("Risk ratio before calibration", size=style.FONT_SIZE)
    figure.supylabel("Standard error of the log ratio", size=style.FONT_SIZE)
    return figure


def _draw_balance(result: Result, comparisons: list[Comparison], width: float) -> "Figure":
    rows = _table(result, "balance")
    names = list(dict.fromkeys(row["covariate"] for row in rows))
    if len(names) > _MOST_COVARIATES:
        worst = dict.fromkeys(row["covariate"] for row in sorted(rows, key=lambda row: -abs(row["smd_after"] or 0)))
        names = list(worst)[:_MOST_COVARIATES]
    places = {name: place for place, name in enumerate(names)}
    widest = max(2 * _BALANCED, *(abs(row[key] or 0) for row in rows for key in ("smd_before", "smd_after")))
    looks: dict[str, dict[str, Any]] = {
        "smd_before": {"label": "Before matching", "color": style.VERMILION, "marker": "o", "fillstyle": "none"},
        "smd_after": {"label": "After matching", "color": style.BLUE, "marker": "s", "markersize": 3.8},
    }

    def panel(axes: "Axes", comparison: Comparison) -> None:
        own = [row for row in rows if _comparison(row) == comparison and row["covariate"] in places]
        for key, look in looks.items():
            known = [row for row in own if row[key] is not None]
            at = [places[row["covariate"]] for row in known]
            axes.plot([abs(row[key]) for row in known], at, linestyle="", clip_on=False, **look)
        axes.axvline(_BALANCED, color=style.MUTED, linestyle="--", linewidth=0.8)
        axes.hlines(range(len(names)), 0, 2 * widest, color=style.BAND, zorder=0)
        axes.set(xlim=(0, 1.08 * widest), ylim=(len(names) - 0.4, -0.6))
        axes.locator_params(axis="x", nbins=4)
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            labels = [style.wrapped(_label(name).replace("[", ": ").rstrip("]"), 32, 1) for name in names]
            axes.set_yticks(range(len(names)), labels, size=style.FONT_SIZE - 1.5)
            axes.tick_params(axis="y", length=0)
        else:
            axes.set_yticks([])

    figure = _panels(result, comparisons, width, 0.7 + 0.14 * len(names), panel)
    figure.supxlabel("Absolute standardised mean difference", size=style.FONT_SIZE)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def _panels(
    result: Result,
    comparisons: list[Comparison],
    width: float,
    height: float,
    draw: Callable[["Axes", Comparison], None],
    subtitle: Callable[[Comparison], str] | None = None,
) -> "Figure":
    """A panel of the given height for each comparison, with a stratum's groups side by side where they fit."""
    n_groups = len({group for _, group in comparisons})
    across = min(3, n_groups if n_groups > 1 else len(comparisons)) if width >= WIDE else 1
    down = math.ceil(len(comparisons) / across)
    figure = style.canvas(width, 0.7 + down * height)
    for place, comparison in enumerate(comparisons, 1):
        axes = figure.add_subplot(down, across, place)
        draw(axes, comparison)
        lines = [style.wrapped(part, 26, 2) for part in _name_parts(comparison, result)]
        axes.set_title("\n".join(lines + ([subtitle(comparison)] if subtitle else [])), size=style.FONT_SIZE - 1)
    return figure


def _table(result: Result, name: str) -> list[Row]:
    return result.tables[name].rows if name in result.tables else []


def _comparison(row: Row) -> Comparison:
    return row.get("by"), row["group"]


def _name(comparison: Comparison, result: Result) -> str:
    return ", ".join(_name_parts(comparison, result))


def _name_parts(comparison: Comparison, result: Result) -> list[str]:
    """The groups, and the stratum if there is one. A bare code gets its column's name."""
    stratum, group = comparison
    reference = next(row["group"] for row in _table(result, "table_one"))
    parts = [f"{'Group ' * group.isdigit()}{group} vs {reference}"]
    if stratum is not None:
        parts.append(stratum if len(stratum) > 3 and not stratum.isdigit() else f"{result.study['by']} {stratum}")
    return parts


def _label(name: str) -> str:
    return name.replace("_", " ")
