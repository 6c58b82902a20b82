"""The study file and the formula grammar."""

from cohortium.study.columns import Column
from cohortium.study.study import Study

__all__ = ["Column", "Study"]
