"""The report as one HTML file that needs no other file, no network and no script."""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import cohortium
from cohortium.analyses.result import Listing, Result
from cohortium.report import figures, labels, prose, render
from cohortium.report.comparison import largest_gaps
from cohortium.report.plot import NARROW, SECTIONS, Plot
from cohortium.report.table import INDENT, Table, estimates_listing, formatted

_LONGEST_OPEN_TABLE = {"answer": 200, "cohort": 100, "diagnostics": 40, "accuracy": 40}


@dataclass
class Exhibit:
    """A numbered figure, perhaps with its numbers folded beneath it, or a numbered table."""

    number: int
    table: Table | None = None
    plot: Plot | None = None
    images: list[tuple[str, str]] = field(default_factory=list)
    """Wide and narrow, for each page of the figure."""
    folded: bool = False


def page(result: Result, plots: Sequence[Plot], wide_svgs: Mapping[str, bytes]) -> str:
    """`wide_svgs` are the figures as already drawn for their own files. Call it inside `render.drawing`."""
    exhibits, has_sites = _exhibits(result, plots, wide_svgs), prose.has_sites(result)
    sections = {
        "answer": "The answer",
        "cohort": "The cohort",
        "diagnostics": "Diagnostics" * bool(exhibits["diagnostics"] or result.notes),
        "accuracy": "How close this is to the pooled fit"
        if prose.distance(result)
        else "Other estimators" * bool(exhibits["accuracy"]),
        "sent": "What left each site" * has_sites,
        "methods": "Methods",
    }
    return _template("report.html").render(
        result=result,
        name=labels.study_name(result),
        analysis=labels.analysis_name(result),
        headline=figures.headline(result),
        prose=prose,
        largest_gaps=largest_gaps(result),
        sections={name: title for name, title in sections.items() if title},
        exhibits=exhibits,
        indent=INDENT,
        settings=_settings(result),
        version=cohortium.__version__,
    )


def notebook_html(result: Result) -> str:
    """Plain elements, which take the notebook's own look."""
    answers = [table for name, table in result.tables.items() if figures.section_of(result, name) == "answer"]
    return _template("notebook.html").render(
        result=result,
        name=labels.study_name(result),
        headline=figures.headline(result),
        prose=prose,
        tables=[formatted(listing, result) for listing in (estimates_listing(result), *answers)],
    )


def _exhibits(result: Result, plots: Sequence[Plot], wide_svgs: Mapping[str, bytes]) -> dict[str, list[Exhibit]]:
    figure_numbers, table_numbers = count(1), count(1)
    plotted = {plot.table for plot in plots}
    unplotted = {name: listing for name, listing in result.tables.items() if listing.rows and name not in plotted}

    def figure(plot: Plot) -> Exhibit:
        wide = [render.svg(render.figure_of(draw)) for draw in plot.pages] or [wide_svgs[plot.name]]
        narrow = [render.svg(render.figure_of(draw, NARROW)) for draw in plot.pages or [plot.draw]]
        listing = result.tables.get(plot.table or "")
        images = list(zip(map(_address, wide), map(_address, narrow), strict=True))
        return Exhibit(next(figure_numbers), formatted(listing, result) if listing else None, plot, images)

    def table(listing: Listing, section: str) -> Exhibit:
        shown = formatted(listing, result)
        return Exhibit(next(table_numbers), shown, folded=len(shown.rows) > _LONGEST_OPEN_TABLE[section])

    exhibits = {}
    for section in SECTIONS:
        tables = [
            table(each, section) for name, each in unplotted.items() if figures.section_of(result, name) == section
        ]
        drawn = [figure(plot) for plot in plots if plot.section == section]
        # The cohort opens with its flowchart or its characteristics, the others with their first figure.
        lead = int(section != "cohort" or "cohort_flow" in result.tables)
        exhibits[section] = [*drawn[:lead], *tables, *drawn[lead:]]
        if section == "answer":
            exhibits[section].append(table(estimates_listing(result), section))
    return exhibits


def _address(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"


def _settings(result: Result) -> list[tuple[str, str]]:
    """The study file in brief, without its keys."""

    def text(value: Any) -> str:
        if isinstance(value, dict):
            return "; ".join(f"{key}: {text(item)}" for key, item in value.items())
        if isinstance(value, list):
            return ", ".join(map(text, value))
        return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")

    study = {key: value for key, value in result.study.items() if key not in ("format", "name", "coordinator", "model")}
    settings = labels.model_of(result) | study | {"sites": list(study.get("sites", ()))}
    return [(key, text(value)) for key, value in settings.items() if value]


def _layout(table: Table) -> str:
    """A table that needs more letters across than a phone has, or than paper has, is set as a list there."""
    letters = 0
    for column, *cells in zip(table.columns, *table.rows, strict=True):
        pieces = [piece for cell in cells for piece in cell.split(" (")] if column.is_number else cells
        longest = max(map(len, pieces), default=0)
        letters += 2 + max(longest if column.is_number else min(longest, 14), *map(len, column.header.split() or [""]))
    return "list-always" if letters > 110 else "list-on-phone" if letters > 44 else ""


@cache
def _template(name: str) -> Any:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["layout"] = _layout
    return environment.get_template(name)
