"""Difference in differences, matched within sites and calibrated with negative controls."""

from typing import Any

from cohortium.analyses.did.cohorts import Cohorts
from cohortium.analyses.protocol import Analysis, Setting


def analysis(setting: Setting) -> Analysis[Any]:
    return Cohorts(setting)
