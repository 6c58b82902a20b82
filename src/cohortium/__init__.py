"""Multi-hospital studies from masked sums, with the answer that the pooled data would have given."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cohortium.api import fit as fit
    from cohortium.attrition import save_flowchart as save_flowchart
    from cohortium.cohorts.extraction import extract as extract
    from cohortium.errors import CohortiumError as CohortiumError
    from cohortium.inference.calibration import calibrate as calibrate
    from cohortium.preflight import check as check
    from cohortium.report.view import Result as Result
    from cohortium.steps import combine as combine
    from cohortium.steps import keygen as keygen
    from cohortium.steps import ledger as ledger
    from cohortium.steps import respond as respond
    from cohortium.steps import revise as revise
    from cohortium.steps import status as status
    from cohortium.study import Study as Study
    from cohortium.tables.draft import init as init

# Loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "CohortiumError": "errors",
    "Result": "report.view",
    "Study": "study",
    "calibrate": "inference.calibration",
    "check": "preflight",
    "combine": "steps",
    "extract": "cohorts.extraction",
    "fit": "api",
    "init": "tables.draft",
    "keygen": "steps",
    "ledger": "steps",
    "respond": "steps",
    "revise": "steps",
    "save_flowchart": "attrition",
    "status": "steps",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
