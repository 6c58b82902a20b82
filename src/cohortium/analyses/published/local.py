"""Round 1 of every estimator here: each site fits its own rows, if the small-cell rules let it say what it found."""

from copy import copy
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from cohortium.analyses.cells import check_groups
from cohortium.analyses.marks import Census
from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.published.objectives import finite_maximum, least_squares, own_objective
from cohortium.analyses.regression.baselines import Baseline, OwnBaselines, SharedIntercept
from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.site import Site
from cohortium.arrays import Array, Matrix, Vector
from cohortium.errors import FitError, NoEventsError, PrivacyError
from cohortium.inference.newton import generalised_inverse
from cohortium.likelihoods.families import FAMILIES
from cohortium.likelihoods.moments import packed, unpacked


class Status(IntEnum):
    FITTED = 0
    SMALL_CELL = 1
    NO_EVENTS = 2
    NO_MAXIMUM = 3


REASONS = {
    Status.SMALL_CELL: "too few patients, events, or patients with some level, for its own numbers to be read",
    Status.NO_EVENTS: "no events",
    Status.NO_MAXIMUM: "no finite estimate on its own",
}


@dataclass(frozen=True)
class Estimate:
    coefficients: Vector
    precision: Matrix
    """The inverse of the covariance. It is singular where, say, a level is absent at the site."""

    @property
    def covariance(self) -> Matrix:
        return generalised_inverse(self.precision)[0]

    @property
    def determined(self) -> Array:
        """The coefficients that are the same in every solution."""
        return np.diag(self.covariance @ self.precision) > 1 - 1e-6

    @classmethod
    def none(cls, size: int) -> "Estimate":
        """What a site without an estimate sends."""
        return cls(np.zeros(size), np.zeros((size, size)))

    def arrays(self) -> dict[str, Array]:
        return {"coefficients": self.coefficients, "precision": packed(self.precision)}

    @classmethod
    def read(cls, arrays: dict[str, Array]) -> "Estimate":
        return cls(arrays["coefficients"], unpacked(arrays["precision"], len(arrays["coefficients"])))


@dataclass(frozen=True)
class LocalFit:
    """One site's answer in round 1."""

    status: Status
    n_rows: int
    n_patients: int
    cases: int
    centre: Vector
    estimate: Estimate

    def about(self, centre: Vector) -> Estimate:
        """With the intercept, if there is one, taken at another centre."""
        shift = np.zeros_like(self.estimate.precision)
        if len(shift) > len(centre):
            shift[0, 1:] = centre - self.centre
        forward, back = np.eye(len(shift)) + shift, np.eye(len(shift)) - shift
        return Estimate(forward @ self.estimate.coefficients, back.T @ self.estimate.precision @ back)


def knowledge(census: Census, n_rows: int, cases: dict[int, int], centre: Vector) -> Knowledge:
    return Knowledge(census, n_rows, cases, centre=centre, means=centre, sds=np.zeros(len(centre)))


def baseline_of(layout: Layout, cause: int, known: Knowledge, with_slope: bool = False) -> Baseline:
    layout = copy(layout)
    layout.has_slope &= with_slope
    return (SharedIntercept if layout.model.has_intercept else OwnBaselines)(layout, cause, known)


def count_cases(site: Site, cause: int) -> int:
    return 0 if site.layout.model.kind == "linear" else site.members.count(site.rows(cause).y != 0)


def check_cells(layout: Layout, census: Census, cases: int, where: str) -> None:
    census.check(len(layout.names), max(layout.min_cell, 1), where)
    check_groups({"with an event": cases, "without an event": census.n_patients - cases}, layout.min_cell, where)


def stands_alone(site: Site, cause: int) -> bool:
    """Whether sums over this site's patients alone may be read."""
    layout, cases = site.layout, count_cases(site, cause)
    try:
        check_cells(layout, site.members.census, cases, "The site")
        if cases and layout.model.is_survival:
            site.bearing(cause).check(len(layout.names), layout.min_cell, "The site")
    except PrivacyError:
        return False
    return True


def local_sums(site: Site, cause: int) -> Sums:
    layout, cases = site.layout, count_cases(site, cause)
    status, counts, centre, estimate = Status.SMALL_CELL, [0, 0, 0], np.zeros(len(layout.columns)), None
    needs_centre = layout.model.has_intercept or (layout.model.shares_hazard and layout.model.estimator == "published")
    if stands_alone(site, cause):
        counts = [site.given.n_rows, site.members.census.n_patients, cases]
        centre = (site.spread.means + site.design.origin) * needs_centre
        if not (cases or layout.model.kind == "linear" or is_penalised(layout)):
            status = Status.NO_EVENTS
        else:
            estimate = _own_estimate(site, cause, centre)
            status = Status.FITTED if estimate else Status.NO_MAXIMUM
    unless = ", unless a small cell keeps the site out"
    sums = Sums().add("Whether the site has any events", sites_with_events=cases > 0)
    sums.add_own(f"The numbers of patients and of events{unless}", status=int(status), counts=counts)
    if needs_centre:
        sums.add_own(f"The mean of each covariate{unless}", centre=centre)
    estimate = estimate or Estimate.none(len(layout.names))
    return sums.add_own(f"The site's own coefficients and their covariance{unless}", **estimate.arrays())


def is_penalised(layout: Layout) -> bool:
    """The simple average is of plain fits: it is what distributed Firth regression is compared with."""
    return layout.model.firth and layout.model.estimator != "average"


def _own_estimate(site: Site, cause: int, centre: Vector) -> Estimate | None:
    layout, rows = site.layout, site.rows(cause)
    is_linear = layout.model.kind == "linear"
    start = np.zeros(len(layout.names))
    if layout.model.has_intercept:
        mean = (rows.y.sum() + 0.5) / (len(rows) + 1)
        start[0] = FAMILIES[layout.model.kind].link(mean) - (0 if rows.offset is None else rows.offset.mean())
    objective = own_objective(site, cause, centre, is_penalised(layout))
    coefficients = least_squares(objective, start) if is_linear else finite_maximum(objective, start, rows)
    if coefficients is None:
        return None
    # The network's way of summing, on this site alone, blurs what its small cells add to a matrix.
    baseline = baseline_of(layout, cause, knowledge(site.members.census, len(rows), {}, centre))
    point = baseline.first_point(coefficients, None)
    reading = baseline.read(Total(baseline.sums(site, point, False).summed), point)
    precision = reading.here.information
    rank = generalised_inverse(precision)[1]
    df = len(rows) - rank - (not layout.model.has_intercept)
    if not rank or (is_linear and (df < 1 or -2 * reading.here.value <= 1e-24 * (rows.y @ rows.weighted(rows.y)))):
        return None
    if reading.middle is not None:
        inverse, middle_rank = generalised_inverse(reading.middle.matrix)
        return Estimate(coefficients, precision @ inverse @ precision) if middle_rank == rank else None
    return Estimate(coefficients, precision * df / (-2 * reading.here.value) if is_linear else precision)


def read_local_fits(layout: Layout, total: Total) -> dict[str, LocalFit]:
    """By site. Raises unless some site has an estimate."""
    if layout.model.kind != "linear" and not total["sites_with_events"]:
        outcome = layout.formula.response.column
        raise NoEventsError(f'Column "{outcome}" has no events, so there is nothing to fit. Check its coding.')
    fits = {}
    for site, own in sorted(total.own.items()):
        n_rows, n_patients, cases = map(int, own["counts"])
        centre = own.get("centre", np.zeros(len(layout.columns)))
        fits[site] = LocalFit(Status(int(own["status"])), n_rows, n_patients, cases, centre, Estimate.read(own))
    statuses = [fit.status for fit in fits.values()]
    if Status.FITTED not in statuses:
        causes = "; ".join(
            f"{statuses.count(status)} with {why}" for status, why in REASONS.items() if status in statuses
        )
        error = PrivacyError if Status.SMALL_CELL in statuses else FitError
        raise error(f'No site has an estimate of its own ({causes}). Use estimator = "auto", which needs none.')
    return fits
