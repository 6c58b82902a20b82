"""The estimators that Cohortium's own is compared with: meta-analysis, the simple average, and the papers' surrogates.

They need single sites' numbers, so the study must ask for them and each site must consent.
"""

from typing import Any

from cohortium.analyses.protocol import Analysis, Setting
from cohortium.analyses.published.one_round import OneRound
from cohortium.analyses.published.surrogate import Surrogate
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.rounds import RegressionRounds
from cohortium.errors import StudyError


def analysis(setting: Setting, cause: int = 1) -> Analysis[Any]:
    layout = Layout(setting)
    model = layout.model
    if model.intervals == "profile":
        raise StudyError(f'estimator = "{model.estimator}" has Wald intervals only. Remove model.intervals.')
    if model.lead and model.lead not in setting.sites:
        raise StudyError(f'model.lead is "{model.lead}", but the sites are {", ".join(setting.sites[:20])}.')
    if model.estimator != "published" or model.rounds == 1:
        return OneRound(layout, cause)
    if model.kind == "linear":
        # The surrogate of a quadratic is that quadratic, so the published estimator is the exact one.
        return RegressionRounds(layout)
    if model.shares_hazard and model.uses_sandwich:
        raise StudyError(
            'With baseline = "shared", estimator = "published" is ODAC: a Cox model without weights or robust errors. '
            'Use baseline = "per-site", or estimator = "auto".'
        )
    return Surrogate(layout, cause)
