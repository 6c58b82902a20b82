"""A surrogate's standard errors are the pooled fit's, from Cohortium's own estimator run beside it.

ODACoRH's printed variance uses the lead site's rows alone, and a first-order surrogate has none. The same rounds
also measure how far the published estimate is from the pooled one.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from cohortium.analyses import regression
from cohortium.analyses.protocol import Analysis
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.result import Result

USE_AUTO = 'Use estimator = "auto".'
_WORTH_A_WARNING = 0.1


def pooled_analysis(layout: Layout, cause: int) -> Analysis[Any]:
    one_cause = {"cause": layout.causes[cause]} if layout.model.kind == "fine-gray" else {}
    study = layout.study.with_model(estimator="auto", lead=None, rounds=None, **one_cause)
    return regression.analysis(replace(layout.setting, study=study), regression.Options(extras=False))


def with_distance(result: Result, pooled: Result) -> Result:
    pairs = zip(result.estimates, pooled.estimates, strict=True)
    gaps = [(own["estimate"] - other["estimate"]) / other["std_error"] for own, other in pairs if own["std_error"]]
    distance = float(np.abs(gaps).max() + (pooled.distance_to_pooled or 0.0))
    warning = f"The published estimate is about {distance:.2f} standard errors from the pooled fit. {USE_AUTO}"
    return replace(
        result, distance_to_pooled=distance, warnings=[warning] * (distance > _WORTH_A_WARNING) + result.warnings
    )
