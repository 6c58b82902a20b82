"""The cohort definition: a TOML file that holds no SQL."""

from cohortium.cohorts.language.codes import CodeSet
from cohortium.cohorts.language.definition import DEATH, Definition, FollowUp
from cohortium.cohorts.language.measures import Column, Criterion, Measure, Window

__all__ = ["DEATH", "CodeSet", "Column", "Criterion", "Definition", "FollowUp", "Measure", "Window"]
