"""The counts of round 1, and what they must show before any sum over all hospitals is sent."""

from dataclasses import dataclass

import numpy as np

from cohortium.analyses.cells import check_groups, fewest_patients, is_small, shown
from cohortium.analyses.hospital_effects.curves import FEWEST_PATIENTS
from cohortium.analyses.hospital_effects.hospital import Hospital, Terms
from cohortium.analyses.marks import Census, Marks, Members
from cohortium.analyses.protocol import MIN_SITES_FOR_MASKS, Setting, Sums, Total
from cohortium.arrays import Array
from cohortium.errors import FitError, PrivacyError, StudyError
from cohortium.likelihoods.moments import packed

_NETWORK = "The network"
# Between hospitals each counts about alike, so one with a patient or two stands out unless many others hide it.
_LONE = 2
_HOSPITALS_TO_HIDE_AMONG = 10
_SQUARED_SHARES_TO_HIDE_AMONG = 0.2


@dataclass(frozen=True)
class Headcount:
    """`Headcount(**vars(headcount))` makes it again, so it can travel in a request."""

    n_patients: int
    events: int
    n_hospitals: int
    """With any patients."""
    n_group: int
    group_events: int
    n_reference: int
    is_hospitals: Array
    """1 for each term that varies within no hospital."""
    counts: dict[str, Array]
    """Of the `Census`."""
    minorities: Array
    """For each of its groups, the carriers or the rest, whichever are fewer at each hospital."""
    n_exposed: int
    """The patients of hospitals with one or two, if the other hospitals do not hide them."""

    @property
    def group_rate(self) -> float:
        return self.group_events / self.n_group


class Screen:
    def __init__(self, terms: Terms, setting: Setting) -> None:
        if len(setting.sites) < MIN_SITES_FOR_MASKS:
            raise StudyError(
                f"Hospital effects need at least {MIN_SITES_FOR_MASKS} sites, but there are {len(setting.sites)}. "
                'Add sites, or give the table a "site" column. With fewer, use kind "logistic".'
            )
        self.terms, self.study, self.min_cell = terms, setting.study, setting.min_cell
        self.marks = Marks(terms.columns, terms.levels)
        self.n_parameters = len(terms) + 1
        self.everything = np.arange(len(terms)) <= len(terms.columns)
        """The terms that a hospital's own fit may use once the totals have passed. Its share is never one."""

    def count(self, hospital: Hospital) -> tuple[Sums, Array]:
        """A site's counts, and the terms that pass the small-cell rule at this site alone."""
        members, events, size = Members(self.marks, hospital.design), hospital.events, hospital.n_patients
        census = members.census
        # Only an interaction singles out a pair of indicators, since no third derivatives are sent.
        sums = census.sums(masked=bool(self.marks.joined.any())).add(
            "The number of events, in all and with each level or indicator; which levels occur or are in the minority",
            events=events,
            lone=size * (size <= _LONE),
            events_by_level=members.count_by_group(hospital.design.columns[self.terms.outcome] > 0),
            hospitals=np.append(size, census.sizes) > 0,
            minorities=np.minimum(census.sizes, size - census.sizes),
            varying=hospital.varies,
        )
        if self.study.disparity:
            percent = round(100 * hospital.n_group / max(size, 1))
            sums.add(
                "The number of patients in the disparity's group and reference, the group's events, and its share",
                percents=np.array([1, percent, percent**2]) * (size > _LONE),
                compared=[hospital.n_group, int(hospital.outcome[: hospital.n_group].sum()), hospital.n_reference],
                compared_hospitals=[hospital.n_group > 0, hospital.n_reference > 0],
            )
        safe = np.zeros(len(self.terms), bool)
        if size >= fewest_patients(self.n_parameters, self.min_cell) and min(events, size - events) >= self.min_cell:
            safe[self.everything] = np.append(True, ~census.failing_columns(self.min_cell))
        return sums, safe

    def headcount(self, total: Total) -> Headcount:
        """Raises unless the network can answer, and safely."""
        census = Census.of(self.marks, total)
        n_group, group_events, n_reference = total["compared"].tolist() if self.study.disparity else (0, 0, 0)
        headcount = Headcount(
            n_patients=census.n_patients,
            events=int(total["events"]),
            n_hospitals=int(total["hospitals"][0]),
            n_group=n_group,
            group_events=group_events,
            n_reference=n_reference,
            is_hospitals=(total["varying"] == 0).astype(int),
            counts=census.counts,
            minorities=total["minorities"],
            n_exposed=0 if self._hides_lone_patients(total) else int(total["lone"]),
        )
        if headcount.n_hospitals < MIN_SITES_FOR_MASKS:
            raise FitError(
                f"Only {headcount.n_hospitals} of the hospitals have usable patients; {MIN_SITES_FOR_MASKS} are needed."
            )
        if headcount.events in (0, headcount.n_patients):
            who = "Every" if headcount.events else "No"
            raise FitError(f'{who} patient has the outcome "{self.terms.outcome}". Check how it is coded.')
        if self.study.disparity and not (n_group and n_reference):
            name = self.terms.reference_name if n_group else self.terms.group_name
            raise FitError(f"The network has no {name} patients, so there is no disparity to estimate.")
        self._check_cells(headcount)
        if self.min_cell and not self.study.model.consents(self.study):
            self._check_nobody_stands_out(total, census, headcount)
        self._check_separation(census, total["events_by_level"])
        if self.study.disparity:
            self._check_crossings(headcount)
        return headcount

    def check(self, headcount: Headcount) -> None:
        """At a site. The coordinator has applied the study's floor, but the site's own may be higher."""
        if self.min_cell > self.study.privacy.min_cell:
            self._check_cells(headcount)

    def allows_standard_rates(self, headcount: Headcount) -> bool:
        """Less the group's curve, that of all patients is the curve of the rest."""
        return not self.min_cell or headcount.n_patients - headcount.n_group >= FEWEST_PATIENTS

    def check_enough_hospitals(self, headcount: Headcount, is_hospitals: Array) -> None:
        if headcount.n_hospitals <= is_hospitals.sum():
            names = ", ".join(np.array(self.terms.names)[is_hospitals > 0])
            raise FitError(
                f"{headcount.n_hospitals} hospitals are too few for their spread and the terms that describe them: "
                f"{names}. Use fewer hospital covariates, or add hospitals."
            )

    def _hides_lone_patients(self, total: Total) -> bool:
        if self.terms.model.estimator == "published":  # Its sums compare patients within hospitals.
            return True
        if self.study.disparity:
            count, percents, squares = total["percents"]
            if (squares - percents**2 / max(count, 1)) / 100**2 < _SQUARED_SHARES_TO_HIDE_AMONG:
                return False
        return bool(total["hospitals"][0] >= _HOSPITALS_TO_HIDE_AMONG)

    def _check_cells(self, headcount: Headcount) -> None:
        floor, events = self.min_cell, headcount.events
        census = Census(self.marks, headcount.counts)
        census.check(self.n_parameters, floor, _NETWORK)
        # A comparison within hospitals gets nothing from one whose patients are all alike.
        for index in np.flatnonzero(is_small(headcount.minorities, floor)):
            group = self.marks.groups[index]
            if isinstance(group.source, str) or census.is_indicator[group.source]:
                raise PrivacyError(
                    f"Nearly every hospital has only patients {group.label}, or none. Fewer than {floor} are the "
                    "exception, and sums would reveal them. Drop the term, or merge its levels."
                )
        check_groups({"with an event": events, "without an event": headcount.n_patients - events}, floor, _NETWORK)
        if is_small(headcount.n_exposed, floor):
            raise PrivacyError(
                "A hospital has only one or two usable patients, and the others are too few, or too alike, to hide "
                "them in sums that compare hospitals. Leave that hospital out, or add hospitals."
            )
        if not (self.study.disparity and floor):
            return
        name, size = self.terms.group_name, headcount.n_group
        if size < (fewest := max(FEWEST_PATIENTS, fewest_patients(self.n_parameters, floor))):
            raise PrivacyError(
                f"The network has {shown(size, floor)} {name} patients, but a disparity needs at least {fewest}: sums "
                "over fewer could reveal them. Widen the group, add hospitals or years, or remove [disparity]."
            )
        if is_small(headcount.group_events, floor) or is_small(size - headcount.group_events, floor):
            raise PrivacyError(
                f"Fewer than {floor} {name} patients have an event, or are without one, and their observed rate would "
                "show how many. Widen the group, add hospitals or years, or remove [disparity]."
            )

    def _check_nobody_stands_out(self, total: Total, census: Census, headcount: Headcount) -> None:
        """A sum weighted by what only one or two hospitals have is those hospitals' own, whatever the masks."""
        by_hospital = Census(self.marks, census.counts | {"pairs": packed(np.diag(total["hospitals"][1:]))})
        of_patients = self.marks.within[:, headcount.is_hospitals[self.everything][1:] == 0].any(axis=1)
        rare = np.flatnonzero(by_hospital.small_groups(MIN_SITES_FOR_MASKS) & ~of_patients)
        labels = [self.marks.groups[index].label for index in rare]
        if self.study.disparity:
            names = zip((self.terms.group_name, self.terms.reference_name), total["compared_hospitals"], strict=True)
            labels += [f"with {name} patients" for name, count in names if count < MIN_SITES_FOR_MASKS]
        if labels:
            raise PrivacyError(
                f"The network has fewer than {MIN_SITES_FOR_MASKS} hospitals {labels[0]}, so totals would show their "
                "own numbers. Merge levels or drop the term, or ask for each site's consent with site_results = true "
                "under [privacy]."
            )

    def _check_separation(self, census: Census, events: Array) -> None:
        """Newton's method would take a dozen rounds to find out."""
        main_effects = {column.term[0].column for column in self.terms.columns if len(column.term) == 1}
        for index in np.flatnonzero((census.sizes > 0) & ((events == 0) | (events == census.sizes))):
            group = self.marks.groups[index]
            if group.source in main_effects or (isinstance(group.source, int) and census.is_indicator[group.source]):
                raise FitError(
                    f"{'Every' if events[index] else 'No'} patient {group.label} has an event, so a coefficient is "
                    "infinite. Merge that level with another, or remove the term."
                )

    def _check_crossings(self, headcount: Headcount) -> None:
        """A moved patient would carry along the old hospital's part of such a term."""
        flags = list(zip(self.terms.columns, headcount.is_hospitals[self.everything][1:], strict=True))
        alone = [(column.term[0], flag) for column, flag in flags if len(column.term) == 1]
        of_hospitals = {variable for variable, _ in alone} - {variable for variable, flag in alone if not flag}
        for column, flag in flags:
            if not flag and (crossed := of_hospitals.intersection(column.term)):
                raise FitError(
                    f'"{crossed.pop().column}" varies within no hospital, so {column.name} crosses a hospital '
                    "covariate with a patient's. A disparity needs one effect for each hospital. Remove the term."
                )
