"""Round 1: a starting point from the sites that can safely give one.

A site fits its own rows with a light ridge, and sends I and I b + g at that fit. Later rounds cover more sites, so no
sum here may be one that they repeat: the difference would be the sites left out. Hence the scattered row weights.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from cohortium.analyses.cells import fewest_patients
from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.regression.blur import rounded_in_size
from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.site import Site
from cohortium.arrays import Matrix, Vector, reciprocal
from cohortium.inference.newton import Quadratic, generalised_inverse, maximise
from cohortium.likelihoods.base import Likelihood, Point, Rows
from cohortium.likelihoods.families import FAMILIES
from cohortium.likelihoods.glm import Glm
from cohortium.likelihoods.moments import packed, unpacked

_RIDGE = 2.0
_INDICATOR_VARIANCE = 0.2
_FEW_EVENTS = 12
# A mean this many standard deviations from zero would drown the column's spread in a sum of squares.
_FAR = 1e4
_WORDS = (
    "A rough starting fit, as a matrix and a vector summed over patients with scattered weights. "
    "A site or a column with too few patients gives zeros"
)


def centre_sums(site: Site) -> Sums:
    """For a rough mean of each column."""
    layout, census = site.layout, site.members.census
    weights, sums = np.zeros((2, len(layout.columns)))
    if census.n_patients >= max(fewest_patients(len(layout.names), layout.min_cell), 1):
        rows = _scattered(site, next(iter(layout.causes)))
        each = rows.weighted(np.ones(len(rows)))
        weights = each.sum() * ~census.failing_columns(layout.min_cell)
        sums = weights * (each @ rows.x / each.sum() + site.design.origin)
    return Sums().add(_WORDS, centre_weights=weights, centre_sums=sums)


def rough_centre(total: Total) -> Vector:
    return total["centre_sums"] * reciprocal(total["centre_weights"])


def start_sums(site: Site, cause: int) -> Sums:
    layout, rows = site.layout, site.rows(cause)
    size = len(layout.names)
    information, pull, far, rate = np.zeros((size, size)), np.zeros(size), np.zeros(size, bool), np.zeros(2)
    census, floor = site.members.census, max(layout.min_cell, 1)
    bearing = site.bearing(cause) if layout.min_cell and not layout.model.has_intercept else census
    cases = site.members.count(rows.y != 0)
    needs_others = layout.model.kind == "logistic" or cases < census.n_patients
    is_safe = bearing.n_patients >= fewest_patients(size, layout.min_cell) and cases >= floor
    if is_safe := is_safe and (not needs_others or census.n_patients - cases >= floor):
        kept = ~census.failing_columns(layout.min_cell) & ~bearing.failing_columns(layout.min_cell)
        sample = _scattered(site, cause)
        sample = replace(sample, x=(sample.x - site.spread.means) * kept)
        # An indicator's ridge does not shrink with its rarity, or sites where no carrier had an event would not count.
        ridge = (
            _RIDGE * np.where(census.is_indicator, _INDICATOR_VARIANCE, site.spread.variances) * _typical_weight(rows)
        )
        if layout.model.has_intercept:
            information, pull, far[1:] = _with_intercept(site, sample, ridge, kept)
            rate = _events_and_exposure(sample, layout)
        else:
            information, pull = _linearised(site.likelihood_of(sample), np.zeros(size), ridge)
    sums = Sums().add(_WORDS, information=packed(information), pull=pull)
    if layout.model.has_intercept:
        # Every site gives its rate, so it has too few digits to tell of any one patient.
        rate_of_all = rounded_in_size(_events_and_exposure(rows, layout), 0.1 / np.sqrt(max(len(rows), 1)))
        sums.add(_WORDS, starters=int(is_safe), far=far, start_rate=rate)
        sums.add("The rate of the outcome, rounded", rate=rate_of_all)
    return sums


def starting_point(layout: Layout, total: Total, known: Knowledge, cause: int) -> tuple[Vector, Matrix | None]:
    """The coefficients at the known centre, and a rough covariance if the starting sites inform them all."""
    coefficients, covariance = _from_local_fits(layout, total, known)
    slopes = coefficients[layout.first_slope :]
    crude, surer_side = _crude_slopes(layout, known, cause, is_unknown=slopes == 0)
    change = np.where(np.isnan(crude), 0.0, crude - slopes)
    slopes += change
    if layout.first_slope:
        # So that the side of each indicator that the local fits knew best keeps its prediction.
        coefficients[0] += change @ (known.centre - surer_side)
    return coefficients, covariance


def _crude_slopes(layout: Layout, known: Knowledge, cause: int, is_unknown: Vector) -> tuple[Vector, Vector]:
    """From the counts alone, for indicators that no site could fit, or that have too few events for local fits."""
    marks, census, cases = layout.marks, known.census, known.causes[cause].by_group
    shares = (cases + 0.5) / (census.sizes + 1)
    levels = np.log(shares / (1 - shares) if layout.model.kind == "logistic" else -np.log1p(-shares))
    informative = np.minimum(cases, census.sizes - cases if layout.model.kind == "logistic" else cases)
    is_rare = informative < _FEW_EVENTS
    crude, surer_side = np.full(len(layout.columns), np.nan), np.zeros(len(layout.columns))
    interacting = {name for variables in marks.variables if len(variables) > 1 for name in variables}
    for index, groups in census.contrasts().items():
        is_wanted = is_unknown[index] or is_rare[list(groups)].any()
        if is_wanted and census.sizes[list(groups)].all() and not marks.variables[index] & interacting:
            crude[index] = levels[groups[0]] - levels[groups[1]]
            is_surer = 2 * cases[groups[0]] > known.cases[cause] and not is_rare[groups[0]]
            surer_side[index] = round(known.centre[index]) if is_unknown[index] else is_surer
    return crude, surer_side


def _from_local_fits(layout: Layout, total: Total, known: Knowledge) -> tuple[Vector, Matrix | None]:
    size = len(layout.names)
    information, pull = unpacked(total["information"], size), total["pull"]
    if not layout.model.has_intercept:
        return generalised_inverse(information)[0] @ pull, None
    link = FAMILIES[layout.model.kind].link
    events, exposure = total["rate"]
    if not total["starters"] or ((total["far"] > 0) & (total["far"] < total["starters"])).any():
        return np.r_[link(events / exposure), np.zeros(size - 1)], None
    move = _moving_origin(-known.centre * (total["far"][1:] == 0))
    raw_diagonal = np.diag(information)
    information, pull = move @ information @ move.T, move @ pull
    # A column that no starting site saw vary keeps a slope of zero.
    varies = np.diag(information) - information[0] ** 2 / information[0, 0] > 1e-12 * raw_diagonal
    varies[0] = True
    covariance, rank = generalised_inverse(information * np.outer(varies, varies))
    coefficients = covariance @ pull
    # Sites with few events stay out, so those that gave the start have too high a rate.
    coefficients[0] += link(events / exposure) - link(total["start_rate"][0] / total["start_rate"][1])
    return coefficients, covariance * total["start_rate"][0] / events if rank == size else None


def _with_intercept(site: Site, sample: Rows, ridge: Vector, kept: Vector) -> tuple[Matrix, Vector, Vector]:
    """Sites share no centre yet, so the sums are about zero, but for columns that lie far from it."""
    family = FAMILIES[site.layout.model.kind]
    events, exposure = _events_and_exposure(sample, site.layout)
    start = np.r_[family.link(events / exposure), np.zeros(len(ridge))]
    information, pull = _linearised(partial(Glm, sample, family, np.zeros(len(ridge))), start, np.r_[0, ridge])
    means = site.spread.means + site.design.origin
    far = kept & (site.spread.variances > 0) & (means**2 > _FAR**2 * site.spread.variances)
    usual = np.round(means) * site.members.census.is_indicator
    move = _moving_origin(np.where(kept, means * ~far, usual))
    return move @ information @ move.T, move @ pull, far


def _moving_origin(shift: Vector) -> Matrix:
    """Takes (1, x) to (1, x + shift)."""
    move = np.eye(len(shift) + 1)
    move[1:, 0] = shift
    return move


def _linearised(likelihood: Likelihood, start: Vector, ridge: Vector) -> tuple[Matrix, Vector]:
    class Ridged:
        def __init__(self, coefficients: Vector) -> None:
            self.plain: Point = likelihood(coefficients)
            self.value, self.score, self.information = Quadratic(
                self.plain.value - ridge @ coefficients**2 / 2,
                self.plain.score - ridge * coefficients,
                self.plain.information + np.diag(ridge),
            )

    # The coordinator takes one more Newton step, so a loose fit will do.
    coefficients, here, _ = maximise(Ridged, start, tolerance=0.5, max_steps=15)
    return here.plain.information, here.plain.information @ coefficients + here.plain.score


def _scattered(site: Site, cause: int) -> Rows:
    """A large site's sample is scattered enough already."""
    sample = site.sample(cause)
    return (
        sample.reweighted(0.5 + site.scatter(sample)) if site.layout.min_cell and sample is site.rows(cause) else sample
    )


def _typical_weight(rows: Rows) -> float:
    return 1.0 if rows.weights is None else float(rows.weights.mean())


def _events_and_exposure(rows: Rows, layout: Layout) -> Vector:
    """Their ratio is the mean outcome at a zero offset: exactly for Poisson, and roughly for a logistic model."""
    events = rows.weighted(rows.y).sum()
    factors = np.ones(len(rows)) if rows.offset is None else np.exp(np.clip(rows.offset, -50, 50))
    if layout.model.kind == "logistic":
        return np.array([events, events + rows.weighted(factors * (1 - rows.y)).sum()])
    return np.array([events, rows.weighted(factors).sum()])
