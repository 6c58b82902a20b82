"""The rounds of one cohort.

1. Group sizes, and the start of the propensity models.
2. Table 1, counts of new onsets, and the propensity models again. They may take the one spare round.
3. Matching, and counts of the matched. Repeated once if sites with few matches have enough between them.
4. The outcomes' sums, and balance.

The adjusted Poisson regressions run beside rounds 3 to 5.
"""

from dataclasses import replace

import numpy as np

from cohortium.analyses.cells import fewest_patients, is_small
from cohortium.analyses.did.covariates import Covariates
from cohortium.analyses.did.fits import MOST_ROUNDS, running
from cohortium.analyses.did.matched import Matched
from cohortium.analyses.did.onset import Onset
from cohortium.analyses.did.pairing import pairings
from cohortium.analyses.did.patients import Patients
from cohortium.analyses.did.propensity import Propensity
from cohortium.analyses.did.summary import summarise
from cohortium.analyses.floors import check_floor, floor_sums, network_floor
from cohortium.analyses.protocol import Analysis, Request, Setting, Sums, Total
from cohortium.analyses.result import Result
from cohortium.arrays import Array
from cohortium.errors import FitError
from cohortium.study.models.did import Did
from cohortium.tables import Design

# A site with fewer than this many floors of a group may well end with too few matches to count alone.
_THIN = 3


class Stages(Analysis[Patients]):
    """Lists in the request have one entry for each group, the reference's being None."""

    def __init__(self, setting: Setting, model: Did) -> None:
        super().__init__(setting)
        self.model, self.groups = model, model.groups(setting.study)
        self.n_parameters = len(setting.study.design_columns) + len(self.groups) - 1
        self.covariates = Covariates(setting.study, model)
        self.propensity = Propensity(setting, model)
        self.onset = Onset(setting, model)

    def first_request(self) -> Request:
        return Request("sizes", {"round": 1, "propensity": self.propensity.first_states()})

    def prepare(self, design: Design) -> Patients:
        group = design.columns[self.model.group].astype(np.intp)
        small = self._too_small(np.bincount(group, minlength=len(self.groups)), self.setting.min_cell)
        if self.setting.masked or not small.any():
            return Patients.of(design, self.model)
        return replace(Patients.of(design.take(~small[group]), self.model), left_out=small)

    def contribute(self, data: Patients, request: Request) -> Sums:
        sums = Sums().include(self.propensity.contribute(data, request), "propensity")
        if request.stage == "sizes":
            sizes = np.bincount(data.group, minlength=len(self.groups))
            return sums.include(floor_sums(self.setting)).add(
                "How many patients each group has, in all and at sites that have few of them",
                sizes=sizes,
                with_reference=(sizes > 0) & (sizes[0] > 0),
                thin=sizes * is_small(sizes, _THIN * self.setting.min_cell),
                left_out=np.zeros_like(sizes) if data.left_out is None else data.left_out,
            )
        check_floor(request["floor"], self.setting)
        if request.stage == "describe":
            sums.include(self.covariates.sums(data, request["sizes"] > 0))
            return sums.include(self.onset.counts(data, request))
        if request.stage in ("match", "sums"):
            matched = self._matched(request)
            for group, pairing in pairings(data, self.model, request).items():
                if request.stage == "match" and (asked := request["asked"][group]):
                    sums.include(matched.counts(data, group, pairing, asked == "everyone"), str(group))
                elif request.stage == "sums" and request["failures"][group] is None:
                    sums.include(matched.sums(data, pairing, request["plans"][group]), str(group))
        return sums.include(self.onset.contribute(data, request), "onset")

    def update(self, request: Request, total: Total) -> Request | Result:
        if request.stage == "sizes":
            request = self._after_sizes(request, total)
        following = request.then(
            request.stage,
            round=request["round"] + 1,
            propensity=self.propensity.update(request, total.part("propensity")),
            regressions=self.onset.update(request, total.part("onset")),
        )
        if request.stage == "sizes":
            return self._with_failures(following.then("describe"), self.propensity.failures(following))
        if request.stage == "describe":
            description = self.covariates.description(total, request["sizes"])
            following = following.then("describe", description=description, **self.onset.after_counts(total, request))
        if request.stage in ("describe", "propensity"):
            return self._after_propensity(following)
        if request.stage == "match":
            return self._after_matching(following, total)
        if request.stage == "sums":
            result = summarise(self._matched(request), self.propensity, following, total)
            following = following.then("regressions", result=result)
        has_time = request["round"] < MOST_ROUNDS or self.model.estimator == "pooled"
        if has_time and running(following["regressions"]):
            return following
        return self.onset.added_to(following["result"], following)

    def _matched(self, request: Request) -> Matched:
        return Matched(self.setting, self.model, self.covariates, request["floor"])

    def _too_small(self, sizes: Array, floor: int) -> Array:
        """The groups that have patients, but too few to describe, or to compare with the reference."""
        compared = (sizes > 0) & (np.arange(len(sizes)) > 0)
        return is_small(sizes, floor) | (compared & (sizes + sizes[0] < fewest_patients(self.n_parameters, floor)))

    def _after_sizes(self, request: Request, total: Total) -> Request:
        floor, sizes = network_floor(total, self.setting), total["sizes"]
        usable = (sizes > 0) & ~self._too_small(sizes, floor)

        def lack(group: int) -> str:
            patients = f'patients whose {self.model.group} is "{self.groups[group]}"'
            if not sizes[group] and not total["left_out"][group]:
                return f"There are no {patients}."
            return (
                f"There are too few {patients}: a group needs {floor}, and a comparison "
                f"{fewest_patients(self.n_parameters, floor)} for its terms."
            )

        if not usable[0]:
            raise FitError(f"{lack(0)} That is the reference: check the levels, or choose another.")
        request = request.then(
            "sizes",
            floor=floor,
            n_rows=int(sizes[usable].sum()),
            sizes=sizes * usable,
            thin=total["thin"],
            left_out=total["left_out"],
            failures=[None] * len(sizes),
            regressions=[],
        )
        lacking = {at: f"{lack(at)} Merge or remove that level." for at in np.flatnonzero(~usable).tolist()}
        for group in np.flatnonzero(usable & (total["with_reference"] == 0)):
            lacking[int(group)] = (
                f'The groups do not overlap: no site has both "{self.groups[group]}" and "{self.groups[0]}" '
                "patients, and matching is within sites."
            )
        states = [None if group in lacking else state for group, state in enumerate(request["propensity"])]
        return self._with_failures(request.then("sizes", propensity=states), lacking)

    def _after_propensity(self, request: Request) -> Request:
        request = self._with_failures(request, self.propensity.failures(request))
        if running(request["propensity"]):
            return request.then("propensity")
        scores = self.propensity.scores(request)
        asked = [None if each is None else "large sites" for each in scores]
        return request.then("match", scores=scores, asked=asked, plans=[None] * len(scores))

    def _after_matching(self, request: Request, total: Total) -> Request:
        floor, plans = request["floor"], list(request["plans"])
        again: list[str | None] = [None] * len(self.groups)
        failures = {}
        for group in (group for group, who in enumerate(request["asked"]) if who):
            part, everyone = total.part(str(group)), request["asked"][group] == "everyone"
            plans[group] = self._matched(request).plan(part, request["sizes"][[0, group]], everyone)
            n_matched, waiting = plans[group]["matched"][1], int(part["waiting"])
            worth_a_round = request["round"] < MOST_ROUNDS or waiting > n_matched
            if self.setting.masked and waiting >= max(floor, 1) and worth_a_round:
                again[group] = "everyone"
            elif n_matched == 0:
                failures[group] = (
                    f"The groups do not overlap: {f'fewer than {floor}' if part['found'][0] else 'no'} patients "
                    f'whose {self.model.group} is "{self.groups[group]}" have a match within the caliper at their '
                    "site. Check the covariates, widen the caliper, or match exactly on fewer columns."
                )
        return self._with_failures(request.then("match" if any(again) else "sums", plans=plans, asked=again), failures)

    def _with_failures(self, request: Request, found: dict[int, str]) -> Request:
        """A comparison that fails costs the others nothing."""
        failures = [known or found.get(group) for group, known in enumerate(request["failures"])]
        if all(failures[1:]):
            raise FitError("\n".join(dict.fromkeys(map(str, failures[1:]))))
        return request.then(request.stage, failures=failures)
