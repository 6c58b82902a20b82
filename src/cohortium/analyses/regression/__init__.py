"""Cox, Fine-Gray, logistic, Firth, Poisson and linear regressions, on one solver and the same rounds."""

from typing import Any

from cohortium.analyses.protocol import Analysis, Setting
from cohortium.analyses.regression.causes import EachCause
from cohortium.analyses.regression.layout import Layout, Options
from cohortium.analyses.regression.rounds import RegressionRounds

__all__ = ["Options", "analysis"]


def analysis(setting: Setting, options: Options | None = None) -> Analysis[Any]:
    layout = Layout(setting, options or Options())
    if layout.model.estimator in ("auto", "pooled"):
        return RegressionRounds(layout)
    from cohortium.analyses import published

    return EachCause(layout, lambda cause: published.analysis(setting, cause))
