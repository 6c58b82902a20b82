"""From the sites' own estimates to one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cohortium.analyses.published.local import REASONS, Estimate, LocalFit, Status
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.result import Listing
from cohortium.arrays import Array, Matrix, Vector
from cohortium.errors import FitError
from cohortium.inference.intervals import chi_square_test, wald
from cohortium.inference.newton import generalised_inverse


@dataclass(frozen=True)
class Pooled:
    centre: Vector
    coefficients: Vector
    covariance: Matrix
    kept: Array
    """False for a level that none of the fitted sites has."""
    left_out: dict[str, str]
    """Why, by site."""
    tables: dict[str, Listing]


def inverse_variance(estimates: Sequence[Estimate]) -> Estimate:
    """The fixed-effect meta-analysis of whole coefficient vectors."""
    precision = np.sum([each.precision for each in estimates], axis=0)
    pull = np.sum([each.precision @ each.coefficients for each in estimates], axis=0)
    return Estimate(generalised_inverse(precision)[0] @ pull, precision)


def pool(layout: Layout, fits: Mapping[str, LocalFit]) -> Pooled:
    """By inverse variance, or by size for the simple average and for distributed Firth regression."""
    fitted = {site: fit for site, fit in fits.items() if fit.status == Status.FITTED}
    left_out = {site: REASONS[fit.status] for site, fit in fits.items() if site not in fitted}
    first = next(iter(fitted.values())).centre
    # Averaging the differences keeps a column that is the same everywhere exactly so.
    sizes = {site: fit.n_rows for site, fit in fitted.items()}
    centre = first + np.average([fit.centre - first for fit in fitted.values()], axis=0, weights=[*sizes.values()])
    estimates = {site: fit.about(centre) for site, fit in fitted.items()}
    meta = inverse_variance(list(estimates.values()))
    kept = _kept(layout, meta)
    tables = {"site_estimates": _site_estimates(layout, fitted, left_out)}
    model = layout.model
    if model.estimator == "meta" or (model.estimator == "published" and not model.firth):
        tables |= _heterogeneity(layout, list(estimates.values()), meta)
        return Pooled(centre, meta.coefficients, meta.covariance, kept, left_out, tables)
    whole = {site: each for site, each in estimates.items() if fitted[site].estimate.determined[kept].all()}
    if not whole:
        raise FitError('No site can estimate every coefficient, so there is no average. Use estimator = "auto".')
    left_out |= {site: "no estimate of some coefficient" for site in estimates if site not in whole}
    shares = np.array([sizes[site] for site in whole]) / sum(sizes[site] for site in whole)
    coefficients = shares @ np.array([each.coefficients for each in whole.values()])
    covariance = np.tensordot(shares**2, np.array([each.covariance for each in whole.values()]), 1)
    return Pooled(centre, coefficients, covariance, kept, left_out, tables)


def _kept(layout: Layout, meta: Estimate) -> Array:
    has_level = [any(part.variable.column in layout.study.levels for part in each.parts) for each in layout.columns]
    is_absent = (np.diag(meta.precision) == 0) & np.r_[[False] * layout.first_slope, has_level].astype(bool)
    is_lost = ~meta.determined & (~is_absent | is_absent[layout.first_slope :].all())
    if names := [f'"{name}"' for name in np.array(layout.slope_names)[is_lost[layout.first_slope :]]]:
        raise FitError(
            f"The sites' own fits do not determine {', '.join(names[:10])}: constant, or collinear, at every site that "
            'has an estimate. Remove a term from the formula, or use estimator = "auto".'
        )
    return ~is_absent


def _site_estimates(layout: Layout, fitted: Mapping[str, LocalFit], left_out: Mapping[str, str]) -> Listing:
    rows = []
    for site, fit in fitted.items():
        covariance, rank = generalised_inverse(fit.estimate.precision)
        df = fit.n_rows - rank - (not layout.first_slope) if layout.model.kind == "linear" else None
        reported = np.eye(len(layout.names))
        if layout.first_slope:
            reported[0, 1:] = -fit.centre
        is_unknown = ~fit.estimate.determined
        for name, mix in zip(layout.names, reported, strict=True):
            if not mix[is_unknown].any():
                row = wald(float(mix @ fit.estimate.coefficients), float(mix @ covariance @ mix) ** 0.5, df)
                rows.append({"site": site, "term": name} | row)
    return Listing("Each site's own estimates", rows, " ".join(by_reason("No estimate from", left_out)))


def by_reason(opening: str, reasons: Mapping[str, str]) -> list[str]:
    """A sentence for each reason, naming its sites."""
    return [
        f"{opening} {', '.join(site for site, why in reasons.items() if why == reason)}: {reason}."
        for reason in dict.fromkeys(reasons.values())
    ]


def _heterogeneity(layout: Layout, estimates: Sequence[Estimate], meta: Estimate) -> dict[str, Listing]:
    gaps = [each.coefficients - meta.coefficients for each in estimates]
    q = sum(gap @ each.precision @ gap for gap, each in zip(gaps, estimates, strict=True))
    df = sum(generalised_inverse(each.precision)[1] for each in estimates) - generalised_inverse(meta.precision)[1]
    if df < 1:
        return {}
    test = "Effects or the intercept differ between sites" if layout.first_slope else "Effects differ between sites"
    note = "Cochran's Q, over the sites that have estimates of their own."
    return {"heterogeneity": Listing("Differences between sites", [{"test": test} | chi_square_test(q, df)], note)}
