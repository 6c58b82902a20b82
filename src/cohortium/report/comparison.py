"""How far other estimators land from the pooled fit, in a result that holds their answers too."""

from functools import partial
from typing import TYPE_CHECKING

from cohortium.analyses.result import Result, Row
from cohortium.report import style
from cohortium.report.labels import estimator_name, part_name
from cohortium.report.plot import Plot
from cohortium.report.prose import standard_errors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NEGLIGIBLE = 0.05


def gaps(result: Result) -> dict[str, list[float]]:
    """For each estimator, its estimates less the pooled ones, in the pooled fit's standard errors."""
    rows = result.tables["comparison"].rows if "comparison" in result.tables else []
    pooled: dict[tuple[str, str], Row] = {
        (part_name(row, result), row["term"]): row for row in rows if row["estimator"] == "pooled" and row["std_error"]
    }
    found: dict[str, list[float]] = {}
    for row in rows:
        truth = pooled.get((part_name(row, result), row["term"]))
        if truth and row["estimator"] != "pooled" and row["estimate"] is not None:
            gap = (row["estimate"] - truth["estimate"]) / truth["std_error"]
            found.setdefault(estimator_name(row["estimator"]), []).append(gap)
    return found


def largest_gaps(result: Result) -> str:
    each = "; ".join(f"{name}, {standard_errors(max(map(abs, values)))}" for name, values in gaps(result).items())
    return f"Largest measured distance to the pooled fit: {each}." if each else ""


def comparison_plots(result: Result) -> list[Plot]:
    """With one estimator, the sentence says it all."""
    if len(found := gaps(result)) < 2:
        return []
    caption = (
        "Each mark is one estimate less the pooled one, in standard errors of the pooled fit. "
        f"The band is {_NEGLIGIBLE} standard errors on either side of a perfect match."
    )
    title = "Distance from the pooled fit"
    return [Plot("comparison", title, caption, largest_gaps(result), partial(_draw, found), section="accuracy")]


def _draw(found: dict[str, list[float]], width: float) -> "Figure":
    """A strip for each estimator, with its estimates from top to bottom in the table's order."""
    height = 0.55 + 0.75 * len(found)
    figure = style.canvas(width, height, layout=None)
    axes = figure.add_axes((0.2 / width, 0.5 / height, 1 - 0.4 / width, 1 - 0.55 / height))
    reach = 1.1 * max(2 * _NEGLIGIBLE, *(abs(gap) for values in found.values() for gap in values))
    axes.set(xlim=(-reach, reach), ylim=(len(found), 0), yticks=[], xlabel="Standard errors from the pooled fit")
    axes.locator_params(axis="x", nbins=int(width * 1.5), steps=[1, 2, 5, 10])
    axes.spines["left"].set_visible(False)
    axes.axvspan(-_NEGLIGIBLE, _NEGLIGIBLE, color=style.BAND, linewidth=0)
    for index, (name, values) in enumerate(found.items()):
        heights = [index + 0.3 + 0.6 * (place + 0.5) / len(values) for place in range(len(values))]
        colour, marker = style.COLOURS[index], style.MARKERS[index]
        axes.plot(values, heights, linestyle="", color=colour, marker=marker, markersize=3.5)
        axes.axhline(index, color=style.RULE, linewidth=0.6, clip_on=False)
        axes.text(-reach, index + 0.07, name, va="top", weight="bold", size=style.SMALL_SIZE)
    return figure
