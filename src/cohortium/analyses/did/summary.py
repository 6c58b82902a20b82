"""A cohort's result: every comparison's findings, with the tables and words around them."""

from typing import Any

import numpy as np

from cohortium.analyses.did.covariates import BALANCED
from cohortium.analyses.did.findings import Estimation, Findings
from cohortium.analyses.did.matched import Matched
from cohortium.analyses.did.printing import shown_parts
from cohortium.analyses.did.propensity import Propensity
from cohortium.analyses.did.words import CITATIONS, DISTANCE, listing, methods
from cohortium.analyses.protocol import Request, Total
from cohortium.analyses.result import Result, Row
from cohortium.errors import FitError
from cohortium.inference.calibration import NOT_ESTIMATED
from cohortium.inference.risk_ratios import risk_ratios

_MOSTLY_MATCHED = 0.8


def summarise(matched: Matched, propensity: Propensity, request: Request, total: Total) -> Result:
    model, groups = matched.model, matched.covariates.groups
    whole, failures = Findings(), []
    whole.rows["table_one"] = matched.covariates.table_one(request["description"], matched.floor)
    for group in range(1, len(groups)):
        findings, failure = Findings(), request["failures"][group]
        if failure is None:
            try:
                _compare(findings, matched, request, total.part(str(group)), group)
            except FitError as error:
                failure = str(error)
            findings.rows["propensity"] = propensity.rows(request, group)
        compared = f'{model.group} "{groups[group]}" against "{groups[0]}"'
        if failure is not None:
            failures.append(f"No estimates for {compared}. {failure}")
            blank = NOT_ESTIMATED | {"p_adjusted": None, "note": "Not estimable: see the warning."}
            findings.rows["estimates"] = [{"term": name} | blank for name in model.targets]
        for name, rows in findings.rows.items():
            whole.rows[name] += [{"group": groups[group]} | row for row in rows]
        start = f"{groups[group]} vs {groups[0]}: " if len(groups) > 2 else ""
        whole.warnings += [start + text for text in findings.warnings]
        whole.notes += [start + text for text in findings.notes]
    if len(failures) == len(groups) - 1:
        raise FitError("\n".join(failures))
    whole.warnings += [
        f'Without masks, a site had to leave out its few patients whose {model.group} is "{groups[group]}".'
        for group in np.flatnonzero(request["left_out"] * request["sizes"])
    ]
    return Result(
        estimates=whole.rows.pop("estimates"),
        measure="Risk ratio",
        is_ratio=True,
        n_rows=request["n_rows"],
        distance_to_pooled=propensity.distance(request),
        tables={name: listing(name, rows) for name, rows in whole.rows.items() if rows},
        warnings=failures + whole.warnings,
        notes=[*whole.notes, DISTANCE],
        methods=methods(model, groups[0]),
        citations=list(CITATIONS),
    )


def _compare(findings: Findings, matched: Matched, request: Request, total: Total, group: int) -> None:
    plan = request["plans"][group]
    _add_matching(findings, plan, (matched.covariates.groups[0], matched.covariates.groups[group]), matched.floor)
    after = None if plan["no_balance"] else total["imbalance"] / plan["matched"][1]
    findings.rows["balance"] = matched.covariates.balance(request["description"], group, after, matched.floor)
    _remark_on_balance(findings)
    arms = matched.arm(total, plan, 0), matched.arm(total, plan, 1)
    ratios = risk_ratios(*arms, continuity=matched.model.estimator != "published")
    Estimation(matched.model, ratios, plan, matched.floor).add_to(findings)


def _add_matching(findings: Findings, plan: dict[str, Any], names: tuple[str, str], floor: int) -> None:
    for arm in (1, 0):
        size, found, kept = (int(plan[key][arm]) for key in ("sizes", "found", "matched"))
        parts = shown_parts([size - found, found - kept, kept], floor)
        steps = dict(zip(("without_match", "left_out_for_privacy", "matched"), parts, strict=True))
        findings.rows["matching"].append({"arm": names[arm], "patients": size} | steps)
    if (share := plan["matched"][1] / plan["sizes"][1]) < _MOSTLY_MATCHED:
        findings.warnings.append(
            f"Less than {5 * (int(20 * share) + 1)}% of the group was matched. The estimates describe those patients, "
            "who may differ from the rest."
        )


def _remark_on_balance(findings: Findings) -> None:
    rows: list[Row] = findings.rows["balance"]
    if any(row["smd_after"] is None for row in rows):
        findings.warnings.append("Balance after matching is not known: its sums would have revealed a few patients.")
    elif over := sorted((row for row in rows if abs(row["smd_after"]) > BALANCED), key=lambda r: -abs(r["smd_after"])):
        listed = ", ".join(f"{row['covariate']} ({row['smd_after']:.2f})" for row in over[:8])
        findings.warnings.append(
            f"Imbalance remains after matching: the standardised mean difference (SMD) is over {BALANCED} for "
            f"{listed}{f' and {len(over) - 8} more' if len(over) > 8 else ''}. "
            "Narrow the caliper, match exactly on them, or add terms to the propensity model."
        )
