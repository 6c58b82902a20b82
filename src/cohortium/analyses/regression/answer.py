"""A finished fit as a result, with the words that go with it."""

import numpy as np

from cohortium.analyses.cells import shown
from cohortium.analyses.regression.diagnostics import joint_tests
from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.wording import MEASURES, citations, methods, notes
from cohortium.analyses.result import Result
from cohortium.arrays import Matrix, Vector
from cohortium.inference.intervals import wald

_NO_ESTIMATE = dict.fromkeys(("estimate", "std_error", "conf_low", "conf_high", "p_value"))


def uncentring(layout: Layout, known: Knowledge) -> Matrix:
    """Takes the coefficients about the centre to those that are reported."""
    move = np.eye(len(layout.names))
    if layout.first_slope:
        move[0, 1:] = -known.centre
    return move


def answer(
    layout: Layout,
    known: Knowledge,
    cause: int,
    coefficients: Vector,
    covariance: Matrix,
    left_out: list[str | None],
    df: int | None,
) -> Result:
    move = uncentring(layout, known)
    coefficients, covariance = move @ coefficients, move @ covariance @ move.T
    rows = [
        {"term": name} | (_NO_ESTIMATE | {"note": f"It {reason}."} if reason else wald(value, np.sqrt(variance), df))
        for name, reason, value, variance in zip(layout.names, left_out, coefficients, np.diag(covariance), strict=True)
    ]
    details = {"covariance": covariance.tolist()}
    if layout.model.kind != "linear":
        details["n_events"] = shown(known.cases[cause], layout.min_cell)
    if layout.model.id:
        details["n_patients"] = known.census.n_patients
    omissions = [
        f'"{name}" {why}, so it has no estimate.' for name, why in zip(layout.names, left_out, strict=True) if why
    ]
    return Result(
        estimates=rows,
        measure=MEASURES[layout.model.kind],
        is_ratio=layout.model.kind != "linear",
        n_rows=known.n_rows,
        details=details,
        tables=joint_tests(layout, coefficients, covariance) if layout.options.extras else {},
        warnings=omissions,
        notes=notes(layout),
        methods=methods(layout),
        citations=citations(layout),
    )
