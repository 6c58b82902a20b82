"""Tests that come from the fit's own rounds: of each factor, of differences between sites, of proportional hazards.

The last two are score tests at the point that the sites evaluated, with the step from there to the estimate
projected out.
"""

from typing import Any

import numpy as np

from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.result import Listing
from cohortium.arrays import Array, Matrix, Vector
from cohortium.inference.intervals import chi_square_test
from cohortium.inference.newton import Derivatives, generalised_inverse
from cohortium.likelihoods.moments import packed, unpacked
from cohortium.likelihoods.partial import Partial

# With fewer events than this for each degree of freedom, the chi-square is no guide.
_EVENTS_PER_DF = 2


def diagnostic_sums(layout: Layout, here: Derivatives, rough: Derivatives | None, middle: Matrix | None) -> Sums:
    """`rough` is the same likelihood on the site's sample."""
    sums = Sums()
    is_robust = layout.model.uses_sandwich and layout.model.kind != "fine-gray"
    if _tests_heterogeneity(layout) and (middle is not None or not is_robust):
        precision, rank = generalised_inverse(middle if is_robust and middle is not None else here.information)
        words = "How far this site's score is from zero, for a test of whether sites differ"
        sums.add(words, misfit=here.score @ precision @ here.score, rank=rank)
        if is_robust or layout.shares_hazard:
            gain = here.information @ precision
            sums.add(words, common_score=gain @ here.score, common_information=packed(gain @ here.information))
    if _tests_proportionality(layout) and isinstance(here, Partial) and isinstance(rough, Partial):
        clock = _clock(rough)
        sums.add(
            "The score and the information weighted by time, for a test of proportional hazards",
            timed_score=here.score_over_time(_clock(here)),
            timed_information=[packed(rough.information_over_time(clock**power)) for power in (1, 2)],
        )
    return sums


def _tests_heterogeneity(layout: Layout) -> bool:
    model = layout.model
    lacks_variance = model.shares_hazard and (layout.is_pooled or model.weights or model.robust)
    return len(layout.setting.sites) > 1 and not lacks_variance


def _tests_proportionality(layout: Layout) -> bool:
    return layout.model.kind == "cox" and not layout.model.weights


def _clock(point: Partial) -> Vector:
    """For each risk set, one minus the site's Kaplan-Meier curve just before it, less its mean over the events."""
    sets = point.sets
    if not len(sets.events):
        return np.empty(0)
    at_risk = sets.totals(point.rows.weighted(np.ones(len(point.rows))))[sets.tie_starts]
    hazards = np.add.reduceat(sets.weights, sets.tie_starts) / at_risk
    clock = np.repeat(1 - np.r_[1, np.cumprod(1 - hazards[:-1])], sets.tie_sizes)
    return clock - np.average(clock, weights=sets.weights)


def diagnostic_tables(layout: Layout, total: Total, kept: Array, cases: int, dispersion: float) -> dict[str, Listing]:
    prefix = "common_" if "common_score" in total else ""
    if prefix + "score" not in total:
        return {}
    size = len(layout.names)
    score = total[prefix + "score"] * kept
    covariance, rank = generalised_inverse(unpacked(total[prefix + "information"], size) * np.outer(kept, kept))
    tables = {}
    if "misfit" in total and (df := int(total["rank"]) - rank) > 0:
        statistic = (total["misfit"] - score @ covariance @ score) / (1.0 if prefix else dispersion)
        tables["heterogeneity"] = _heterogeneity(layout, statistic, df, cases)
    if "timed_score" in total:
        timed, twice_timed = (unpacked(entries, size) for entries in total["timed_information"])
        timed_score = total["timed_score"] - timed @ covariance @ score
        variance = (twice_timed - timed @ covariance @ timed) * np.outer(kept, kept)
        terms = layout.terms | ({"all terms": list(range(size))} if len(layout.terms) > 1 else {})
        rows = [row for term, index in terms.items() if (row := _test(term, timed_score, variance, index))]
        note = "A score test of whether each effect drifts with time, on the scale of each site's Kaplan-Meier curve."
        tables["proportional_hazards"] = Listing("Proportional hazards", rows, note)
    return tables


def _heterogeneity(layout: Layout, statistic: float, df: int, cases: int) -> Listing:
    test = "Effects or the intercept differ between sites" if layout.first_slope else "Effects differ between sites"
    row = {"test": test} | chi_square_test(statistic, df)
    note = "A score test against a model in which every site has coefficients of its own."
    if cases < _EVENTS_PER_DF * df:
        row |= {"chi_square": None, "p_value": None}
        note = "The sites are too small for this test."
    return Listing("Differences between sites", [row], note)


def joint_tests(layout: Layout, coefficients: Vector, covariance: Matrix) -> dict[str, Listing]:
    first = layout.first_slope
    terms = {term: index for term, index in layout.terms.items() if len(index) > 1}
    rows = [_test(term, coefficients[first:], covariance[first:, first:], index) for term, index in terms.items()]
    note = "A Wald test that all of a term's coefficients are zero."
    return {"joint_tests": Listing("Joint tests", list(filter(None, rows)), note)} if any(rows) else {}


def _test(term: str, values: Vector, variance: Matrix, index: list[int]) -> dict[str, Any]:
    precision, rank = generalised_inverse(variance[np.ix_(index, index)])
    return {"term": term} | chi_square_test(values[index] @ precision @ values[index], rank) if rank else {}
