"""Cubic spline bases on declared knots, equal to R's `bs` and `ns`."""

import numpy as np

from cohortium.arrays import Matrix, Vector
from cohortium.study.formula import Variable


def spline_basis(values: Vector, spline: Variable) -> Matrix:
    from scipy.interpolate import BSpline

    low, high = spline.bounds
    knots = np.r_[[low] * 4, spline.knots, [high] * 4]
    combination = np.eye(len(knots) - 4)[:, 1:]
    if spline.transform == "ns":
        curvature_at_bounds = BSpline(knots, combination, 3)([low, high], nu=2)
        combination = combination @ np.linalg.qr(curvature_at_bounds.T, mode="complete").Q[:, 2:]
    return BSpline(knots, combination, 3)(values)
