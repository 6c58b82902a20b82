"""The leading sentence and the figures of Cox, Fine-Gray, logistic, Poisson and linear regressions."""

import re

from cohortium.analyses.result import Result, Row
from cohortium.report.curves import curve_plots
from cohortium.report.forest import Entry, forest_plot
from cohortium.report.labels import PART_KEYS, in_sentence, model_of, part_name, term_labels
from cohortium.report.numbers import estimate_text, listed
from cohortium.report.plot import Plot

_SPLINE = re.compile(r"(^|:)[nb]s\(")
_MOST_NAMED = 3
_MOST_SERIES = 3


def headline(result: Result) -> str:
    rows = [row for row in _effects(result) if row["estimate"] is not None]
    if not rows:
        return "The table gives the coefficients; none of them is an effect that can be read alone."
    measure, labels = in_sentence(result.measure), term_labels(result)

    def named(chosen: list[Row]) -> str:
        items = []
        for index, row in enumerate(chosen):
            value = estimate_text(row, result.is_ratio, label="" if index else "95% CI ")
            parts = [f"{result.study.get(key, key)} is {row[key]}" for key in PART_KEYS if key in row]
            items.append(f"{value} for {labels[row['term']]}{' where ' * bool(parts)}{listed(parts)}")
        return listed(items)

    if len(rows) <= _MOST_NAMED:
        return f"The {measure} is {named(rows)}."
    null = int(result.is_ratio)
    clear = sorted(filter(_excludes_no_effect, rows), key=_p_value)
    if not clear:
        return f"Each of the {len(rows):,} {measure}s has a 95% confidence interval that includes {null}."
    if len(clear) == 1:
        return f"The {measure} is {named(clear)}. The other {len(rows) - 1:,} confidence intervals include {null}."
    best_of_part = list({part_name(row, result): row for row in reversed(clear)}.values())
    chosen = sorted(best_of_part, key=_p_value) if len(best_of_part) > 1 else clear
    return (
        f"The clearest {measure}s are {named(chosen[:_MOST_NAMED])}. "
        f"In all, {len(clear):,} of the {len(rows):,} confidence intervals exclude {null}."
    )


def plots(result: Result) -> list[Plot]:
    return [_forest(result), *curve_plots(result), *_site_forests(result)]


def _effects(result: Result) -> list[Row]:
    """An intercept, or one coefficient of a spline, means nothing beside the other estimates."""
    return [row for row in result.estimates if row["term"] != "Intercept" and not _SPLINE.search(row["term"])]


def _p_value(row: Row) -> float:
    return row["p_value"] or 0.0


def _excludes_no_effect(row: Row) -> bool:
    return (row["conf_low"] or 0) > 0 or (row["conf_high"] or 0) < 0


def _forest(result: Result) -> Plot:
    """A few causes or strata stand side by side for each term; more stand one after another."""
    rows, labels = _effects(result) or result.estimates, term_labels(result)
    parts = dict.fromkeys(part_name(row, result) for row in rows)
    terms = {term: index for index, term in enumerate(dict.fromkeys(row["term"] for row in rows))}
    if len(parts) <= _MOST_SERIES:
        ordered = sorted(rows, key=lambda row: terms[row["term"]])
        names = {term: ("", label) for term, label in labels.items()} | _factor_levels(result)
        entries = [Entry(names[row["term"]][1], row, names[row["term"]][0], part_name(row, result)) for row in ordered]
    elif len(terms) < len(parts):
        ordered = sorted(rows, key=lambda row: terms[row["term"]])
        entries = [Entry(part_name(row, result), row, heading=labels[row["term"]]) for row in ordered]
    else:
        entries = [Entry(labels[row["term"]], row, heading=part_name(row, result)) for row in rows]
    caption = ["Each estimate is adjusted for the other terms."] * (len(labels.keys() - {"Intercept"}) > 1)
    if any("[" not in term and term != "Intercept" for term in terms):
        caption.append("A numeric column's estimate is per unit.")
    outside_backticks = "".join(model_of(result).get("formula", "").split("`")[::2])
    if "*" in outside_backticks or ":" in outside_backticks:
        caption.append(
            "A column in an interaction has its own estimate where the other is 0 or at its reference level."
        )
    if any(_SPLINE.search(term) for term in labels.keys() - terms):
        caption.append("The coefficients of splines are in the table only.")
    return forest_plot("forest", f"{result.measure}s", " ".join(caption), entries, result.measure, result.is_ratio)


def _factor_levels(result: Result) -> dict[str, tuple[str, str]]:
    """A heading and a label for each term of a factor that has several."""
    return {
        f"{column}[{level}]": (f"{column.replace('_', ' ')} (vs {levels[0]})", level)
        for column, levels in result.study.get("levels", {}).items()
        if len(levels) > 2
        for level in levels[1:]
    }


def _site_forests(result: Result) -> list[Plot]:
    by_term: dict[tuple[str, str], list[Row]] = {}
    for row in result.tables["site_estimates"].rows if "site_estimates" in result.tables else ():
        by_term.setdefault((part_name(row, result), row["term"]), []).append(row)
    labels, entries = term_labels(result), []
    for overall in _effects(result):
        part = part_name(overall, result)
        heading = labels[overall["term"]] + (f" ({part})" if part else "")
        if sites := by_term.get((part, overall["term"])):
            entries += [Entry(row["site"], row, heading) for row in sites]
            entries.append(Entry("All sites", overall, heading, summary=True))
    if not entries:
        return []
    title = f"{result.measure}s by site"
    caption = "Each site's own fit, above that of the network. A dash marks an estimate that a site could not give."
    placing = {"section": "diagnostics", "table": "site_estimates"}
    return [forest_plot("sites", title, caption, entries, result.measure, result.is_ratio, **placing)]
