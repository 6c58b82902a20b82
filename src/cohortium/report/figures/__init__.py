"""What is particular to each kind of study in its report. Each module here offers

- `headline(result) -> str`: the answer in a sentence or two;
- `plots(result) -> list[Plot]`: its figures, the main one first;
- optionally `SECTIONS`: for each of its tables, "answer", "cohort", "diagnostics" (the default) or "accuracy".
  The terminal prints the tables of the answer too.

A module loads matplotlib only inside its drawing functions.
"""

from importlib import import_module
from types import ModuleType

from cohortium.analyses.result import Result
from cohortium.report.comparison import comparison_plots
from cohortium.report.labels import model_of
from cohortium.report.plot import SECTIONS, Plot

_MODULES = {"hospital-effects": "hospital_effects", "did": "did", "twin": "twin"}
_COMMON_SECTIONS = {"cohort_flow": "cohort", "table_one": "cohort", "comparison": "accuracy"}


def headline(result: Result) -> str:
    return _module(result).headline(result)


def plots(result: Result) -> list[Plot]:
    """In the order of the page."""
    drawn = [*_module(result).plots(result), *comparison_plots(result)]
    if "cohort_flow" in result.tables:
        from cohortium.report.flowchart import flowchart

        drawn.insert(0, flowchart(result.tables["cohort_flow"]))
    return sorted(drawn, key=lambda plot: SECTIONS.index(plot.section))


def section_of(result: Result, table: str) -> str:
    return (_COMMON_SECTIONS | getattr(_module(result), "SECTIONS", {})).get(table, "diagnostics")


def _module(result: Result) -> ModuleType:
    kind = model_of(result).get("kind", "")
    return import_module(f"{__name__}.{_MODULES.get(kind, 'regression')}")
