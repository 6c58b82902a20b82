"""What leaves a site about one matched comparison: counts first, and then the sums that those counts allow."""

from typing import Any

import numpy as np

from cohortium.analyses.cells import fewest_patients, is_small
from cohortium.analyses.did.covariates import Covariates
from cohortium.analyses.did.overlap import without_revealing_composites
from cohortium.analyses.did.pairing import Pairing
from cohortium.analyses.did.patients import Patients
from cohortium.analyses.protocol import Setting, Sums, Total
from cohortium.arrays import Array, Tensor, Vector
from cohortium.inference.matching import NO_MATCH, Matches
from cohortium.inference.risk_ratios import ArmSums, arm_sums
from cohortium.study.models.did import Did

_REFUSALS = ("withheld", "unlinked", "no_balance")


class Matched:
    """Arms are the reference, then the group. A `plan` is what the counts allow, as the next request carries it."""

    def __init__(self, setting: Setting, model: Did, covariates: Covariates, floor: int) -> None:
        self.setting, self.model, self.covariates, self.floor = setting, model, covariates, floor
        self.controls = slice(len(model.targets), None)

    def counts(self, patients: Patients, group: int, pairing: Pairing, everyone: bool) -> Sums:
        """A site with few matches waits, unless `everyone` is asked: its counts might be the network's whole total."""
        matches = self._taking_part(pairing, everyone)
        has = [outcomes > 0 for outcomes in self._outcomes(patients, matches)]
        counts = {
            "sets": np.bincount((matches.controls != NO_MATCH).sum(axis=1), minlength=self.model.ratio + 1)[1:],
            "carriers": np.array([np.count_nonzero(arm, axis=2) for arm in has]),
            "ever": sum(np.count_nonzero(arm[0] | arm[1], axis=1) for arm in has),
            "always": sum(np.count_nonzero(arm[0] & arm[1], axis=1) for arm in has),
        }
        sums = Sums().add(
            "How many patients were matched, by the size of their matched set",
            sets=counts["sets"],
            found=[len(pairing.found.treated), np.sum(pairing.found.controls != NO_MATCH)],
            waiting=len(pairing.kept.treated) - len(matches.treated),
        )
        if not self.setting.masked:
            sizes = np.array([np.sum(patients.group == 0), np.sum(patients.group == group)])
            refusals = self._refusals(counts, sizes)
            counts = {name: np.where(refusals["withheld"], 0, counts[name]) for name in ("carriers", "ever", "always")}
            sums.add("Which sums this site must hold back for resting on too few patients", **refusals)
        return sums.add(
            "How many matched patients had each outcome, by group and period",
            **{name: counts[name] for name in ("carriers", "ever", "always")},
        )

    def plan(self, total: Total, sizes: Array, everyone: bool) -> dict[str, Any]:
        if self.setting.masked:
            refusals = self._refusals(total.summed, sizes)
        else:
            refusals = {name: total[name] > 0 for name in _REFUSALS}
        return {name: np.asarray(flags, dtype=np.int64) for name, flags in refusals.items()} | {
            "everyone": int(everyone),
            "sizes": sizes,
            "found": total["found"][::-1].copy(),
            "matched": matched_sizes(total["sets"]),
            "carriers": total["carriers"],
        }

    def sums(self, patients: Patients, pairing: Pairing, plan: dict[str, Any]) -> Sums:
        matches = self._taking_part(pairing, plan["everyone"])
        weights = matches.weights(len(patients.group))
        sums, sent = Sums(), plan["withheld"] == 0
        for arm, (rows, outcomes) in enumerate(zip(_arms(matches), self._outcomes(patients, matches), strict=True)):
            own, linked = arm_sums(weights[rows], outcomes), plan["unlinked"][arm] == 0
            part = Sums().add(
                "Weighted totals of each outcome and its square over the matched patients, by group and period",
                weights=[own.w, own.w2],
                wy=own.wy * sent,
                w2y=own.w2y * sent,
                within=np.einsum("tjuj->tuj", own.w2yy) * sent,
            )
            part.add(
                "Weighted totals of each outcome times each negative control, where both have enough patients",
                between=own.w2yy[..., self.controls] * linked[:, None, None] * linked[self.controls],
            )
            sums.include(part, str(arm))
        signed = np.where(patients.group == 0, -weights, weights) * (not plan["no_balance"])
        return sums.add(
            "For each covariate, the difference between the matched groups' totals",
            imbalance=self.covariates.weighted(patients, signed),
        )

    def arm(self, total: Total, plan: dict[str, Any], arm: int) -> ArmSums:
        part, size = total.part(str(arm)), len(self.model.names)
        linked = plan["unlinked"][arm] == 0
        between = np.where(linked[:, None, None] & linked[self.controls], part["between"], np.nan)
        products = np.full((2, size, 2, size), np.nan)
        products[:, self.controls] = between.transpose(2, 3, 0, 1)
        products[..., self.controls] = between
        np.einsum("tjuj->tuj", products)[...] = part["within"]
        return ArmSums(part["weights"][0], part["weights"][1], part["wy"], part["w2y"], products)

    def _taking_part(self, pairing: Pairing, everyone: bool) -> Matches:
        return pairing.kept if everyone or len(pairing.kept.treated) >= self.floor else pairing.kept.take(slice(0))

    def _outcomes(self, patients: Patients, matches: Matches) -> list[Tensor]:
        return [np.take(patients.outcomes, rows, axis=2) for rows in _arms(matches)]

    def _refusals(self, counts: dict[str, Any], sizes: Array) -> dict[str, Any]:
        matched, carriers = matched_sizes(counts["sets"]), counts["carriers"]
        withheld = is_small(counts["ever"], self.floor) | is_small(matched.sum() - counts["always"], self.floor)
        # Products with an outcome that few in an arm have, or lack, would spell out those patients' other outcomes.
        rare = is_small(carriers, self.floor) | is_small(matched[:, None, None] - carriers, self.floor)
        linked = [
            without_revealing_composites(self.model, cells, ~(withheld | few.any(axis=0)), self.floor)
            for cells, few in zip(carriers, rare, strict=True)
        ]
        # Table 1 less the matched totals leaves the unmatched, and the controls whose weight is not the usual one.
        by_weight = counts["sets"] * np.arange(1, self.model.ratio + 1)
        leftover = sizes.sum() - matched[1] - by_weight.max()
        too_few = is_small(matched.sum(), fewest_patients(len(self.setting.study.design_columns), self.floor))
        return {
            "withheld": withheld,
            "unlinked": ~np.array(linked),
            "no_balance": is_small(leftover, self.floor) | too_few,
        }


def matched_sizes(sets: Vector) -> Array:
    """The patients in each arm, from the numbers of sets with 1, 2, ... controls."""
    return np.array([sets @ np.arange(1, len(sets) + 1), sets.sum()])


def _arms(matches: Matches) -> tuple[Array, Array]:
    return np.sort(matches.controls[matches.controls != NO_MATCH]), np.sort(matches.treated)
