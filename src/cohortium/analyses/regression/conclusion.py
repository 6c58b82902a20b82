"""From a fit's last step to its result."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cohortium.analyses.protocol import Request, Total
from cohortium.analyses.regression.answer import answer
from cohortium.analyses.regression.baselines import Baseline, among_all
from cohortium.analyses.regression.diagnostics import diagnostic_tables
from cohortium.analyses.regression.judge import Judge, Verdict
from cohortium.analyses.regression.profile import Profile
from cohortium.analyses.result import Result
from cohortium.arrays import Array, Matrix
from cohortium.errors import FitError
from cohortium.inference.extrapolation import Move

_TOLERATED_APPROXIMATION = 0.15


@dataclass(frozen=True)
class Conclusion:
    baseline: Baseline
    request: Request
    total: Total
    judge: Judge
    kept: Array

    def converged(self, move: Move, verdict: Verdict) -> Request | Result:
        layout, approximation = self.baseline.layout, self.judge.reading.approximation
        if approximation > _TOLERATED_APPROXIMATION:
            raise FitError(
                "A few patients have risks so far above the rest that a shared baseline hazard cannot be approximated "
                'closely enough. Use baseline = "per-site", which is exact, or take the log of a skewed covariate.'
            )
        result = self._linear(move) if layout.model.kind == "linear" else self._result(move, verdict.covariance)
        result = replace(result, distance_to_pooled=verdict.distance + approximation)
        if layout.options.extras and (layout.model.firth or layout.model.intervals == "profile"):
            return Profile(self.baseline).begin(result, self.request["point"], self.total, self.judge, move, self.kept)
        return result

    def unsettled(self, move: Move) -> Result:
        """For a forgiving fit, in which some coefficient may still be running off."""
        result, first = self._result(move, self._covariance_here()), self.baseline.layout.first_slope
        shifts = among_all(move.step, self.kept)[first:] * self.baseline.known.reach
        for row in np.array(result.estimates[first:])[np.abs(shifts) > 0.3]:
            row["note"] = "It may run to infinity."
        return result

    def _covariance_here(self, dispersion: float = 1.0) -> Matrix:
        bread, middle = self.judge.covariance, self.judge.reading.middle
        return bread * dispersion if middle is None else bread @ middle.matrix @ bread

    def _linear(self, move: Move) -> Result:
        df = int(self.baseline.known.n_rows - self.kept.sum() - self.total.summed.get("intercepts", 0))
        if df < 1 or move.value >= 1e-24 * self.request.get("best", {"value": 0.0})["value"]:
            raise FitError("The model fits every row exactly, so it has no standard errors. Use fewer terms.")
        dispersion = -2 * move.value / df
        result = self._result(move, self._covariance_here(dispersion), df, dispersion)
        return replace(result, details=result.details | {"residual_sd": math.sqrt(dispersion), "residual_df": df})

    def _result(self, move: Move, covariance: Matrix, df: int | None = None, dispersion: float = 1.0) -> Result:
        layout, known, cause, kept = self.baseline.layout, self.baseline.known, self.baseline.cause, self.kept
        coefficients = (self.request["point"]["coefficients"] + among_all(move.step, kept)) * kept
        result = answer(layout, known, cause, coefficients, among_all(covariance, kept), self.request["left_out"], df)
        if layout.options.forgiving:
            for row, step in zip(np.array(result.estimates)[kept], move.step, strict=True):
                row["step"] = abs(float(step)) / row["std_error"]
        cases = known.census.n_patients if df else known.cases[cause]
        tests = diagnostic_tables(layout, self.total, kept, cases, dispersion) if layout.options.extras else {}
        return replace(result, tables=result.tables | tests)
