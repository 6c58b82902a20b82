"""A baseline hazard that all sites share, without any covariate sums by event time.

The pooled counts give the Nelson-Aalen jumps. A patient's exposure in an interval of time is the sum of the jumps at
which they are at risk, and the model is Poisson with one intercept for each interval. Profiling those intercepts out
gives a partial likelihood in which each interval acts as one risk set.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.regression.baselines import Baseline, Reading, Where
from cohortium.analyses.regression.blur import rounded, scatter
from cohortium.analyses.regression.diagnostics import diagnostic_sums
from cohortium.analyses.regression.intervals import Exposures, Intervals
from cohortium.analyses.regression.site import Site
from cohortium.arrays import Matrix, Tensor, Vector
from cohortium.inference.newton import Quadratic
from cohortium.likelihoods.moments import cube, gram, packed, symmetrised, unpacked

# Neighbouring intervals can differ by one patient with a rare indicator, so every linear predictor is rounded.
_STEP = 0.03
_LARGEST_PREDICTOR = 30.0


class SharedHazard(Baseline):
    @cached_property
    def intervals(self) -> Intervals:
        assert self.known.times
        return Intervals(self.layout, self.known.times, self.cause)

    @cached_property
    def _powers(self) -> Matrix:
        """The covariance of x is taken to be quadratic in time, which spares a matrix for each interval."""
        events = self.intervals.events
        position = (np.cumsum(events) - events / 2) / events.sum() - 0.5
        return position ** np.arange(np.clip(len(events) // 3, 1, 3))[:, None]

    def first_point(self, coefficients: Vector, covariance: Matrix | None) -> Where:
        return {"coefficients": coefficients, "hazards": np.ones(len(self.intervals.events)), "means": None}

    def next_point(self, point: Where, total: Total, step: Vector, covariance: Matrix) -> Where:
        events, means = total["events"], total["risk_sums"] / total["risks"]
        drift = self.read(total, point).here.information @ step / events.sum()
        coefficients, recentring = point["coefficients"] + step, self.known.means - self.known.centre
        growth = step @ (means + drift[:, None] / 2) - recentring @ coefficients
        hazards = events / total["risks"] * np.exp(-np.clip(growth, -_LARGEST_PREDICTOR, _LARGEST_PREDICTOR))
        return {"coefficients": coefficients, "hazards": hazards, "means": means + (drift - recentring)[:, None]}

    def sums(self, site: Site, point: Where, with_diagnostics: bool) -> Sums:
        rows, hazards = site.rows(self.cause), point["hazards"]
        exposures = Exposures(self.intervals, rows, site.name)
        x = rows.x.T - (self.known.centre - site.design.origin)[:, None]
        eta = np.clip(replace(rows, x=x.T).predictor(point["coefficients"]), -_LARGEST_PREDICTOR, _LARGEST_PREDICTOR)
        eta = rounded(eta, _STEP, scatter(rows))
        risks, observed = rows.weighted(np.exp(eta)), rows.weighted(rows.y)
        curvatures = risks * exposures.by_row(hazards * self._powers)
        sums = Sums().add(
            f"For each of {len(hazards)} intervals of time, the events, and the risks and risk-weighted covariates "
            "summed over the patients at risk",
            events=np.bincount(exposures.interval_of_exit, observed, len(hazards)).astype(float),
            risks=exposures.by_interval(risks),
            risk_sums=np.array([exposures.by_interval(risks * column) for column in x]),
        )
        sums.add(
            "The covariates summed over patients with an event, and their products summed over all patients",
            value=observed @ eta,
            event_sums=x @ observed,
            products=[packed(gram(x.T, curvature)) for curvature in curvatures],
        )
        if self.layout.has_slope:
            sums.include(self._slope_sums(site, cube(x.T, (x * curvatures[0]).T), len(rows)))
        if self.model.uses_sandwich and (means := point["means"]) is not None:
            contributions = (observed - curvatures[0]) * x + risks * exposures.by_row(hazards * means)
            contributions -= observed * means[:, exposures.interval_of_exit]
            sums.include(self._middle_sums(site, contributions, curvatures[0]))
        if with_diagnostics:
            own = site.likelihood(self.cause)(point["coefficients"])
            sums.include(diagnostic_sums(self.layout, own, own, None))
        return sums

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

        slope, roughness = self._read_slope(total)
        scale = events.sum() / expected.sum()
        if slope is not None:
            slope = scale * self._central(slope, means, expected, regression, moments)
        reading = Reading(here, slope, roughness + 0.1 + mismatch(scale * expected), noise=_STEP / np.sqrt(12))
        # The covariance of x differs between intervals by far less than its own size.
        misfit = 0.2 * mismatch(mix @ powers * expected)
        if "middle" not in total:
            return replace(reading, misfit=misfit)
        middle, misfit = unpacked(total["middle"], self.size), misfit + 0.2 * mismatch(expected)
        sensitivity = float(total["curvatures"][1] / total["curvatures"][0])
        return replace(reading, middle=middle, middle_sensitivity=sensitivity, misfit=misfit)

    @staticmethod
    def _central(third: Tensor, means: Matrix, expected: Vector, regression: Matrix, moments: Tensor) -> Tensor:
        """From third moments about the centre to those about each interval's mean."""
        mean_by_covariance = np.einsum("ij,jkl->ikl", means * expected @ regression.T, moments)
        return third - 3 * symmetrised(mean_by_covariance) - cube(means.T, (means * expected).T)

    def _read_slope(self, total: Total) -> tuple[Tensor | None, float]:
        is_off_centre = (np.abs(total["risk_sums"].sum(axis=1) / total["risks"].sum()) > 2 * self.known.reach).any()
        return (None, 0.0) if "slope" in total and total["withheld"] and is_off_centre else super()._read_slope(total)
