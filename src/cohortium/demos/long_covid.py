"""Racial and ethnic differences in long COVID, among 225,723 children at 13 hospitals."""

import json
import textwrap
from collections.abc import Iterable

import numpy as np

from cohortium.demos import Demo
from cohortium.simulate import long_covid
from cohortium.simulate.long_covid import COVARIATES, INJURIES, NEGATIVE_CONTROLS, SYNDROMIC, SYSTEMIC


def _listed(names: Iterable[str]) -> str:
    lines = textwrap.wrap(", ".join(map(json.dumps, names)), 110, initial_indent="  ", subsequent_indent="  ")
    return "\n".join(["[", *lines, "]"])


_LEVELS = {"race": long_covid.RACES, "severity": long_covid.SEVERITIES} | COVARIATES

STUDY = f"""\
# Synthetic children, with the sizes, outcomes and negative controls of the RECOVER study in chapter 5 of
# Dazheng Zhang's dissertation. The effects are invented. AAPI is Asian American or Pacific Islander.
name = "Differences in long COVID by race and ethnicity (synthetic data)"
by = "severity"

[model]
kind = "did"
formula = "race ~ {" + ".join(COVARIATES)}"
ratio = 3
caliper = 0.05
exact = ["age", "sex"]
outcomes = {_listed(SYSTEMIC | SYNDROMIC)}
negative_controls = {_listed(NEGATIVE_CONTROLS)}
new_onset = ["any_condition", "any_systemic", "any_syndromic"]

[model.composites]
any_condition = {_listed(SYSTEMIC | SYNDROMIC)}
any_systemic = {_listed(SYSTEMIC)}
any_syndromic = {_listed(SYNDROMIC)}

[model.control_sets]
injuries = {_listed(INJURIES)}

[levels]
""" + "".join(f"{name} = {json.dumps(list(levels))}\n" for name, levels in _LEVELS.items())


def demo() -> Demo:
    return Demo(STUDY, long_covid.children(np.random.default_rng(1)))
