"""A baseline hazard that all sites share, without any covariate sums by event time.

The pooled counts give the Nelson-Aalen jumps. A patient's exposure in an interval of time is the sum of the jumps at
which they are at risk, and the model is Poisson with one intercept for each interval. Profiling those intercepts out
gives a partial likelihood in which each interval acts as one risk set.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.regression.baselines import Baseline, Reading, Where
from cohortium.analyses.regression.blur import rounded, rounded_in_size
from cohortium.analyses.regression.diagnostics import diagnostic_sums
from cohortium.analyses.regression.intervals import Exposures, Intervals, Jumps
from cohortium.analyses.regression.site import Site
from cohortium.arrays import Matrix, Tensor, Vector, reciprocal
from cohortium.inference.newton import Quadratic
from cohortium.likelihoods.base import Rows
from cohortium.likelihoods.moments import blocks, cube, gram, packed, symmetrised, unpacked
from cohortium.likelihoods.risk_sets import pick

# Neighbouring intervals can differ by one patient with a rare indicator, so every linear predictor is rounded.
_STEP = 0.03
# Relative to the mean of those at risk.
_ORDINARY_RISK = 4.0
_ERROR_PER_DOMINANCE = 0.3
_DOMINANCE = "How far single patients outweigh the others at risk, summed, to one digit"
_LARGEST_PREDICTOR = 30.0


class _Fitted(NamedTuple):
    exposures: Exposures
    x: Matrix
    """Terms by rows, less the network's centre."""
    eta: Vector
    risks: Vector
    curvatures: Matrix
    """Each row's expected events, and the same weighted by each power of time."""


class SharedHazard(Baseline):
    @cached_property
    def intervals(self) -> Intervals:
        assert self.known.times
        return Intervals(self.layout, self.known.times, self.cause, self.known.floor)

    @cached_property
    def _powers(self) -> Matrix:
        """The covariance of x is taken to be quadratic in time, which spares a matrix for each interval."""
        events = self.intervals.events
        position = (np.cumsum(events) - events / 2) / events.sum() - 0.5
        return position ** np.arange(np.clip(len(events) // 3, 1, 3))[:, None]

    def first_point(self, coefficients: Vector, covariance: Matrix | None) -> Where:
        ones = np.ones(len(self.intervals.events))
        own = {"hazards": ones, "jumps": list(self.intervals.jumps(ones)), "with_middle": False}
        return super().first_point(coefficients, None) | own

    def _next_jumps(self, point: Where, total: Total) -> Jumps:
        return self.intervals.jumps(
            self.intervals.severities(Jumps(*point["jumps"]), total["risks"], total["failing_risks"])
        )

    def next_point(self, point: Where, total: Total, step: Vector, covariance: Matrix) -> Where:
        events, means = total["events"], total["risk_sums"] / total["risks"]
        drift = self.read(total, point).here.information @ step / events.sum()
        coefficients, recentring = point["coefficients"] + step, self.known.means - self.known.centre
        growth = step @ (means + drift[:, None] / 2) - recentring @ coefficients
        hazards = events / total["risks"] * np.exp(-np.clip(growth, -_LARGEST_PREDICTOR, _LARGEST_PREDICTOR))
        means = means + (drift - recentring)[:, None]
        outlasting = self.intervals.tilted(hazards)
        jumps = [outlasting, outlasting * _failing_share(self._next_jumps(point, total))]
        return super().next_point(point, total, step, covariance) | {"hazards": hazards, "means": means, "jumps": jumps}

    def _fitted(self, site: Site, rows: Rows, point: Where) -> _Fitted:
        exposures = Exposures(self.intervals, Jumps(*point["jumps"]), rows)
        x = rows.x.T - (self.known.centre - site.design.origin)[:, None]
        eta = np.clip(replace(rows, x=x.T).predictor(point["coefficients"]), -_LARGEST_PREDICTOR, _LARGEST_PREDICTOR)
        eta = rounded(eta, _STEP, site.scatter(rows))
        risks = rows.weighted(np.exp(eta))
        return _Fitted(exposures, x, eta, risks, risks * exposures.by_row(point["hazards"] * self._powers))

    def sums(self, site: Site, point: Where, with_diagnostics: bool) -> Sums:
        rows, sample, hazards = site.rows(self.cause), site.sample(self.cause, self._census(site)), point["hazards"]
        exposures, x, eta, risks, curvatures = here = self._fitted(site, rows, point)
        self.intervals.check_site(np.bincount(exposures.interval_of_exit), site.name)
        observed, curvature = rows.weighted(rows.y), curvatures[0]
        sums = Sums().add(
            f"For each of {len(hazards)} intervals of time, the events, and the risks and risk-weighted covariates "
            "summed over the patients at risk",
            events=np.bincount(exposures.interval_of_exit, observed, len(hazards)).astype(float),
            failing_risks=np.bincount(exposures.interval_of_exit, risks * rows.y, len(hazards)).astype(float),
            risks=exposures.by_interval(risks),
            risk_sums=np.array([exposures.by_interval(risks * column) for column in x]),
        )
        sums.add(
            "The covariates summed over patients with an event, and their products summed over all patients",
            value=observed @ eta,
            event_sums=x @ observed,
            products=[packed(gram(x.T, each)) for each in curvatures],
        )
        sums.add(_DOMINANCE, dominance=self._dominance(site, exposures, eta, hazards))
        rough = here if sample is rows else self._fitted(site, sample, point)
        weights = rough.curvatures[0]
        sums.include(self._slope_sums(site, sample, weights, lambda: cube(rough.x.T, (rough.x * weights).T)))
        if self._wants_middle(point):

            def compensators(terms: slice = slice(None)) -> Matrix:
                return curvature * x[terms] - risks * exposures.by_row(hazards * point["means"][terms])

            shares = np.empty_like(x)
            for terms in blocks(*x.shape):
                shares[terms] = observed * (x[terms] - pick(point["means"][terms], exposures.interval_of_exit))
                shares[terms] -= compensators(terms)
            sums.include(self._middle_sums(site, point, shares, curvature, compensators, sample is not rows))
        elif self.model.uses_sandwich:
            return sums  # another round must follow, and the tests can wait for it
        # The tests compare patients within sites, where a rare level may rest on too few.
        if with_diagnostics and self.known.causes[self.cause].allows_tests:
            own = site.likelihood(self.cause)(point["coefficients"])
            own_rough = own if sample is rows else site.likelihood_of(sample)(point["coefficients"])
            sums.include(diagnostic_sums(self.layout, own, own_rough, None))
        return sums

    def _dominance(self, site: Site, exposures: Exposures, eta: Vector, hazards: Vector) -> Vector:
        """An interval cannot follow a risk set that changes much when one patient leaves it. This sizes the error."""
        interval = exposures.interval_of_exit
        excess = np.maximum(np.exp(eta) * hazards[interval] - _ORDINARY_RISK, 0)
        shares = np.minimum(excess / np.maximum(self.intervals.at_risk[exposures.step_of_exit], 1), 1)
        errors = (
            shares**2 * (self.intervals.distinct_times[interval] - 1) * np.sqrt(site.spread.outlyingness * self.size)
        )
        return rounded_in_size(errors.sum() / np.sqrt(self.intervals.events.sum()), 0.2)

    def read(self, total: Total, point: Where) -> Reading:
        events, risks = total["events"], total["risks"]
        means, expected, powers = total["risk_sums"] / risks, point["hazards"] * risks, self._powers
        # Row j is the sum over intervals of expected events x time^j x the covariance of x.
        moments = np.array(
            [
                unpacked(products, self.size) - gram(means.T, expected * power)
                for products, power in zip(total["products"], powers, strict=True)
            ]
        )
        regression = np.linalg.solve(powers * expected @ powers.T, powers)
        mix = regression @ events
        if (mix @ powers).min() <= 0:
            mix = np.eye(len(powers))[0] * events.sum() / expected.sum()
        here = Quadratic(
            float(total["value"] - events @ np.log(risks)),
            total["event_sums"] - means @ events,
            np.tensordot(mix, moments, 1),
        )

        def mismatch(fitted: Vector) -> float:
            return float(np.sqrt(events @ (fitted / events - 1) ** 2 / events.sum()))

        scale, slope = events.sum() / expected.sum(), None
        if "slope" in total:
            slope = scale * self._central(unpacked(total["slope"], self.size, 3), means, expected, regression, moments)
        reading = self._reading(total, point, here, slope)
        # The covariance of x differs between intervals by far less than its own size.
        misfit = 0.2 * (mismatch(mix @ powers * expected) + (mismatch(expected) if reading.middle else 0))
        roughness = reading.roughness + 0.1 + mismatch(scale * expected)
        old = Jumps(*point["jumps"])
        change = self.intervals.mean_over_events(
            old.outlasting * _failing_share(self._next_jumps(point, total)) - old.failing
        )
        bias = float(np.abs(change) @ (total["failing_risks"] / risks * events) / events.sum())
        return replace(
            reading,
            roughness=roughness,
            misfit=misfit,
            bias=bias,
            approximation=_ERROR_PER_DOMINANCE * float(total["dominance"]),
            noise=_STEP / np.sqrt(12),
        )

    @staticmethod
    def _central(third: Tensor, means: Matrix, expected: Vector, regression: Matrix, moments: Tensor) -> Tensor:
        """From third moments about the centre to those about each interval's mean."""
        mean_by_covariance = np.einsum("ij,jkl->ikl", means * expected @ regression.T, moments)
        return third - 3 * symmetrised(mean_by_covariance) - cube(means.T, (means * expected).T)


def _failing_share(jumps: Jumps) -> Vector:
    return jumps.failing * reciprocal(jumps.outlasting)
