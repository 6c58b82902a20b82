"""Studies and tables that have no answer say why."""

import numpy as np
import polars as pl
import pytest
from hospital_effects.studies import DISPARITY, patients, study

from cohortium import fit
from cohortium.errors import DataError, FitError, StudyError

RACE = {"race": ["White", "Black"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "Surv(t, event) ~ x1"}, "yes-or-no outcome"),
        ({"levels": {"event": ["a", "b", "c"]}}, "yes-or-no outcome"),
        ({"disparity": DISPARITY | {"group": 0}}, 'both "0"'),
        ({"disparity": DISPARITY | {"column": "event"}}, "is the outcome"),
        ({"disparity": {"column": "race", "group": "Black", "reference": "White"}}, r"under \[levels\]"),
        ({"disparity": {"column": "race", "group": "black", "reference": "White"}, "levels": RACE}, "are White, Black"),
        ({"formula": "event ~ x1", "by": "group", "levels": {"group": [0, 1]}}, "splits the analysis"),
        ({"formula": "event ~ x1 * beds", "model": {"hospital_covariates": ["beds"]}}, "x1:beds crosses"),
        ({"model": {"hospital_covariates": ["event"]}}, "is the outcome"),
        ({"model": {"hospital_covariates": ["group"]}}, "is a hospital's"),
        ({"model": {"estimator": "meta"}}, "estimator"),
        ({"model": {"reassignments": 10**9}}, "reassignments"),
    ],
)
def test_a_mistake_in_the_study(options, message):
    with pytest.raises(StudyError, match=message):
        study(**options)


def test_two_hospitals_are_too_few():
    with pytest.raises(StudyError, match="at least 3 sites"):
        fit(study(), patients(0, 2))


def test_a_hospital_covariate_must_be_constant():
    with pytest.raises(DataError, match=r'Site "site01": column "x3" .* both "0" and "1"'):
        fit(study(model={"hospital_covariates": ["x3"]}), patients())


def test_more_hospital_terms_than_hospitals():
    table = patients(0, 3).with_columns(beds=pl.col("site").rank("dense") * 100)
    with pytest.raises(FitError, match="3 hospitals are too few"):
        fit(study(model={"hospital_covariates": ["beds"]}), table)


@pytest.mark.parametrize("estimator", ["auto", "pooled"])
@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        ({"event": 0}, "x1", 'No patient has the outcome "event"'),
        ({"event": 1}, "x1", "Every patient has"),
        ({"event": pl.col("event") * pl.col("x3")}, "x1 + x3", 'No patient where "x3" is not 1 has an event'),
        ({"event": (pl.col("x1") > 0.5).cast(int)}, "x1 + x3", "x1.* grow without limit"),
        ({"event": pl.col("event") * (pl.col("x3") | pl.col("group"))}, "x3 * group", "grow without limit"),
        ({"event": pl.col("site").rank("dense") % 2}, "x1", "spread between hospitals grows"),
    ],
)
def test_no_finite_answer(estimator, change, formula, message):
    with pytest.raises(FitError, match=message):
        fit(study(f"event ~ {formula}", None, {"estimator": estimator}), patients().with_columns(**change))


def test_an_undeclared_hospital_covariate_cannot_interact_either():
    with pytest.raises(FitError, match='"beds" varies within no hospital, so x1:beds'):
        fit(study("event ~ x1 * beds"), patients().with_columns(beds=pl.col("site").rank("dense") + 10))


def test_nobody_in_the_group():
    with pytest.raises(FitError, match="no group = 1 patients"):
        fit(study(), patients().with_columns(group=0))


def test_one_wild_value_does_not_derail_the_fit():
    table = patients().with_columns(x1=pl.when(pl.int_range(pl.len()) == 7).then(999.0).otherwise("x1"))
    auto, pooled = (fit(study(model={"estimator": name}), table).estimates for name in ("auto", "pooled"))
    assert np.array([a["estimate"] - b["estimate"] for a, b in zip(auto, pooled, strict=True)]) == pytest.approx(
        0, abs=0.005
    )
