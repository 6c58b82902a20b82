"""Profile-likelihood limits and p-values, which stay honest under separation where Wald's do not.

They come from the fit's own extrapolation where that can be trusted. The rest take further rounds, all at once. A goal
is one search: for a term's lower limit (side -1), its upper limit (1), or its best fit at zero (0).
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cohortium.analyses.protocol import Request, Sums, Total
from cohortium.analyses.regression.answer import uncentring
from cohortium.analyses.regression.baselines import Baseline, Where, among_all
from cohortium.analyses.regression.judge import Judge
from cohortium.analyses.regression.site import Site
from cohortium.analyses.result import Result, Row
from cohortium.arrays import Array
from cohortium.inference.extrapolation import Move
from cohortium.inference.intervals import Z_95

_MOST_ROUNDS = 12
_MOST_POOLED_ROUNDS = 80
# Past this Wald statistic any test gives p < 1e-6, and zero lies too far off to be worth a search.
_CLEARLY_NOT_ZERO = 5.0


class Profile:
    def __init__(self, baseline: Baseline) -> None:
        self.baseline, self.layout, self.known = baseline, baseline.layout, baseline.known

    def begin(
        self, result: Result, point: Where, total: Total, judge: Judge, top: Move, kept: Array
    ) -> Request | Result:
        rows, goals = [dict(row) for row in result.estimates], []
        tolerance = 1e-4 if self.layout.is_pooled else 0.04
        for index in map(int, np.flatnonzero(kept)):
            row = rows[index]
            sides = [-1, 1] + [0] * (abs(row["estimate"]) < _CLEARLY_NOT_ZERO * row["std_error"])
            moves = {side: self._search(judge, point, kept, index, side, top.value) for side in sides}
            error = max(judge.error_of_limit(moves[side]) for side in (-1, 1))
            is_asked = self.layout.model.intervals == "profile" and not self.layout.is_pooled
            for side, move in moves.items():
                if error <= tolerance and not is_asked:
                    row |= self._found(point, kept, index, side, move, top.value)
                else:
                    there = self.baseline.after(point, total, kept, move, judge.verdict(move).trusted_share)
                    back = self.baseline.after(point, total, kept, top)["coefficients"]
                    goals.append({"index": index, "side": side, "point": there, "back": back})
        result = replace(result, estimates=rows)
        if not goals:
            return result
        summit = self.baseline.after(point, total, kept, top)
        return Request("profile", {"result": result, "kept": kept, "goals": goals, "summit": summit, "rounds": 1})

    def contribute(self, site: Site, request: Request) -> Sums:
        sums = Sums()
        for number, goal in enumerate(request["goals"]):
            sums.include(self.baseline.sums(site, goal["point"], with_diagnostics=False), str(number))
        if request["summit"]:
            sums.include(self.baseline.sums(site, request["summit"], with_diagnostics=False), "summit")
        return sums

    def update(self, request: Request, total: Total) -> Request | Result:
        result, kept, top = request["result"], request["kept"], request.get("top")
        if request["summit"]:
            top = self._judge(total.part("summit"), request["summit"], kept).expansion.maximum().value
        rows, goals = [dict(row) for row in result.estimates], []
        errors = np.array([row["std_error"] for row in rows if row["std_error"] is not None])
        for number, goal in enumerate(request["goals"]):
            index, side, point, part = goal["index"], goal["side"], goal["point"], total.part(str(number))
            judge = self._judge(part, point, kept)
            if judge.is_singular or judge.expansion.value < top - 50:
                goals.append(goal | {"point": point | {"coefficients": (goal["back"] + point["coefficients"]) / 2}})
                continue
            move = self._search(judge, point, kept, index, side, top)
            length = np.abs((uncentring(self.layout, self.known) @ among_all(move.step, kept))[kept] / errors).max()
            if move.arrived and length <= (1e-5 if self.layout.is_pooled else 0.25):
                rows[index] |= self._found(point, kept, index, side, move, top)
            else:
                # Searches that have gone on for long are circling, which shorter steps cure.
                share = judge.verdict(move).trusted_share * (1.0 if request["rounds"] < 6 else 0.5)
                there = self.baseline.after(point, part, kept, move, share)
                goals.append(goal | {"point": there, "back": point["coefficients"]})
        result = replace(result, estimates=rows, interval_rounds=request["rounds"])
        if goals and request["rounds"] < (_MOST_POOLED_ROUNDS if self.layout.is_pooled else _MOST_ROUNDS):
            return request.then(
                "profile", result=result, goals=goals, summit=None, top=top, rounds=request["rounds"] + 1
            )
        return self._without(result, goals)

    def _judge(self, total: Total, point: Where, kept: Array) -> Judge:
        return Judge(self.layout, self.known, self.baseline.read(total, point), point, kept)

    def _search(self, judge: Judge, point: Where, kept: Array, index: int, side: int, top: float) -> Move:
        contrast = uncentring(self.layout, self.known)[index]
        if side:
            return judge.expansion.limit(contrast[kept], side, top - Z_95**2 / 2)
        return judge.expansion.maximum_with(contrast[kept], -contrast @ point["coefficients"])

    def _found(self, point: Where, kept: Array, index: int, side: int, move: Move, top: float) -> Row:
        if not side:
            return {"p_value": math.erfc(math.sqrt(max(top - move.value, 0)))} if move.arrived else {}
        limit = uncentring(self.layout, self.known)[index] @ (point["coefficients"] + among_all(move.step, kept))
        return {"conf_low" if side < 0 else "conf_high": float(limit)}

    def _without(self, result: Result, unreached: list[dict[str, Any]]) -> Result:
        """A search that did not converge leaves a gap, not Wald's number."""
        for goal in unreached:
            result.estimates[goal["index"]][("p_value", "conf_high", "conf_low")[goal["side"]]] = None
        names = dict.fromkeys(self.layout.names[goal["index"]] for goal in unreached)
        warnings = [
            f'The profile of "{name}" did not converge, so a limit or its p-value is missing.' for name in names
        ]
        return replace(result, warnings=result.warnings + warnings)
