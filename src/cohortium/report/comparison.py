"""How far other estimators land from the pooled fit, in a result that holds their answers too."""

from cohortium.analyses.result import Result, Row
from cohortium.report.forest import Entry, forest_plot
from cohortium.report.labels import estimator_name, part_name, term_labels
from cohortium.report.plot import Plot
from cohortium.report.prose import standard_errors


def gaps(result: Result) -> list[Row]:
    """The other estimators' rows in the pooled fit's order, each with its `gap` in that fit's standard errors."""
    rows = result.tables["comparison"].rows if "comparison" in result.tables else []
    by_term: dict[tuple[str, str], dict[str, Row]] = {}
    for row in rows:
        by_term.setdefault((part_name(row, result), row["term"]), {})[row["estimator"]] = row
    return [
        row | {"gap": (row["estimate"] - pooled["estimate"]) / pooled["std_error"]}
        for fits in by_term.values()
        if (pooled := fits.get("pooled", {})).get("std_error")
        for row in fits.values()
        if row is not pooled and row["estimate"] is not None
    ]


def largest_gaps(result: Result) -> str:
    worst: dict[str, float] = {}
    for row in gaps(result):
        worst[row["estimator"]] = max(worst.get(row["estimator"], 0.0), abs(row["gap"]))
    each = "; ".join(f"{estimator_name(name)}, {standard_errors(gap)}" for name, gap in worst.items())
    return f"Largest measured distance to the pooled fit: {each}." if worst else ""


def comparison_plots(result: Result) -> list[Plot]:
    labels = term_labels(result)
    entries = [
        Entry(
            labels.get(row["term"]) or row["term"],
            {"estimate": row["gap"]},
            part_name(row, result),
            estimator_name(row["estimator"]),
        )
        for row in gaps(result)
    ]
    title = "Distance from the pooled fit"
    caption = "Each estimate minus the pooled one, in standard errors of the pooled fit. Zero is a perfect match."
    return [forest_plot("comparison", title, caption, entries, "Distance (SE)", False, section="accuracy")] * bool(
        entries
    )
