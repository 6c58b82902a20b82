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
from cohortium.report.plot import Plot

_MODULES = {"hospital-effects": "hospital_effects", "did": "did", "twin": "twin"}
_SECTIONS = {"cohort_flow": "cohort", "table_one": "cohort", "comparison": "accuracy"}


def headline(result: Result) -> str:
    return _module(result).headline(result)


def plots(result: Result) -> list[Plot]:
    return _module(result).plots(result)


def section_of(result: Result, table: str) -> str:
    return (_SECTIONS | getattr(_module(result), "SECTIONS", {})).get(table, "diagnostics")


def _module(result: Result) -> ModuleType:
    kind = result.study.get("model", {}).get("kind")
    return import_module(f"{__name__}.{_MODULES.get(kind, 'regression')}")
