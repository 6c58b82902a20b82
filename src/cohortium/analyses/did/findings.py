"""From one comparison's totals to its calibrated risk ratios and diagnostics."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cohortium.analyses.did.printing import shown_parts
from cohortium.analyses.result import Row
from cohortium.errors import FitError
from cohortium.inference.calibration import NOT_ESTIMATED, Calibration, calibrate_jointly
from cohortium.inference.intervals import wald
from cohortium.inference.multiplicity import adjusted
from cohortium.inference.risk_ratios import RiskRatios
from cohortium.study.models.did import Did

_CELLS = {"group_before": (1, 0), "group_after": (1, 1), "reference_before": (0, 0), "reference_after": (0, 1)}


@dataclass
class Findings:
    """Of one comparison. Rows are kept by table, and `estimates` is one of them."""

    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def with_adjusted_p(rows: list[Row], method: str) -> list[Row]:
    """The family is the rows that have an estimate."""
    known = np.array([row["p_value"] for row in rows if row["p_value"] is not None])
    values = iter(adjusted(known, method).tolist())
    return [row | {"p_adjusted": None if row["p_value"] is None else next(values)} for row in rows]


class Estimation:
    def __init__(self, model: Did, ratios: RiskRatios, plan: dict[str, Any], floor: int) -> None:
        self.model, self.ratios, self.plan, self.floor = model, ratios, plan, floor
        self.method = "auto" if model.estimator == "pooled" else model.estimator
        self.reasons = [
            f"fewer than {floor} matched patients with it, or without it" if withheld else reason
            for reason, withheld in zip(ratios.obstacles(len(model.targets)), plan["withheld"], strict=True)
        ]

    def add_to(self, findings: Findings) -> None:
        """Raises FitError if too few controls can be used; the uncalibrated tables are there by then."""
        rows, n_targets = findings.rows, len(self.model.targets)
        uncalibrated = [self._uncalibrated(at) for at in range(len(self.model.names))]
        rows["uncalibrated"], rows["negative_controls"] = uncalibrated[:n_targets], uncalibrated[n_targets:]
        calibration = self._calibrate(self.model.negative_controls, self.method)
        rows["estimates"] = self._estimates(calibration)
        if self.method != "median":
            rows["median"] = self._estimates(self._calibrate(self.model.negative_controls, "median"))
        for row in rows["negative_controls"]:
            row["covers_null"] = {True: "yes", False: "no", None: None}[calibration.leave_one_out.get(row["term"])]
        covered = sum(calibration.leave_one_out.values())
        rows["bias"] = [_bias(calibration) | {"coverage_rate": covered / len(calibration.controls)}]
        for name, controls in self.model.control_sets.items():
            try:
                subset = self._calibrate(controls, self.method)
            except FitError as error:
                findings.notes.append(f'No estimates for the control set "{name}". {error}')
                continue
            rows["control_sets"] += [{"control_set": name} | row for row in self._estimates(subset)]
            rows["control_set_bias"].append({"control_set": name} | _bias(subset))
        self._remark(findings, calibration, covered)

    def _calibrate(self, controls: tuple[str, ...], method: str) -> Calibration:
        names = self.model.names
        targets, positions = np.arange(len(self.model.targets)), np.array([names.index(name) for name in controls])
        estimates = self.ratios.usable(self.reasons)
        return calibrate_jointly(names, estimates, self.ratios.covariance, targets, positions, method)

    def _estimates(self, calibration: Calibration) -> list[Row]:
        rows = with_adjusted_p(calibration.estimates, self.model.multiplicity)
        return [row | self._note(at) for at, row in enumerate(rows)]

    def _uncalibrated(self, at: int) -> Row:
        row: Row = {"term": self.model.names[at]} | NOT_ESTIMATED
        if self.reasons[at] is None:
            row |= wald(self.ratios.estimates[at], np.sqrt(self.ratios.covariance[at, at]))
        for name, (arm, period) in _CELLS.items():
            count = self.plan["carriers"][arm, period, at]
            printed = shown_parts([count, self.plan["matched"][arm] - count], self.floor)[0]
            row[name] = None if self.plan["withheld"][at] else printed
        return row | self._note(at)

    def _note(self, at: int) -> Row:
        verdict = "Not estimable" if at < len(self.model.targets) else "Set aside"
        return {"note": f"{verdict}: {self.reasons[at]}."} if self.reasons[at] else {}

    def _remark(self, findings: Findings, calibration: Calibration, covered: int) -> None:
        from scipy.special import bdtr

        used = len(calibration.controls)
        if calibration.set_aside:
            findings.notes.append(f"Negative controls set aside: {', '.join(calibration.set_aside)}.")
        if calibration.controls_disagree and self.method != "median":
            findings.warnings.append(
                "Calibration by the controls' mean and by their median disagree, so some negative controls may "
                'be affected by the exposure. Review them, or use estimator = "median".'
            )
        if bdtr(covered, used, 0.95) < 0.02:
            findings.warnings.append(
                f"Calibrated intervals cover the known null of only {covered} of {used} negative controls, "
                "so the outcomes' intervals may be too narrow."
            )


def _bias(calibration: Calibration) -> Row:
    return calibration.bias | {"spread": calibration.spread, "controls": len(calibration.controls)}
