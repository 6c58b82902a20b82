"""Design matrices equal formulaic's, an independent implementation of R's formulas."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given
from hypothesis import strategies as st

from cohortium.study import Study
from cohortium.tables import load_site

LEVELS = {"sex": ["M", "F"], "stage": ["II", "I", "III"]}
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {name: RANDOM.uniform(1, 9, 400) for name in ("y", "age", "dose", "log", "blood pressure")}
    | {name: pd.Categorical(RANDOM.choice(levels, 400), levels) for name, levels in LEVELS.items()}
)


def design(terms):
    model = {"kind": "linear", "formula": f"y ~ {terms}"}
    return load_site(Study.from_dict({"name": "oracle", "model": model, "levels": LEVELS}), TABLE, "a")


def oracle(terms):
    return model_matrix(terms, TABLE.drop(columns="log"), context={})


def with_intercept(ours):
    return np.column_stack([np.ones(ours.n_rows), ours.uncentred()])


def assert_same_span(ours, theirs):
    ranks = [np.linalg.matrix_rank(matrix) for matrix in (ours, theirs, np.column_stack([ours, theirs]))]
    assert ranks == [ranks[0]] * 3


@pytest.mark.parametrize(
    "terms",
    [
        "age",
        "age + sex + stage",
        "age * sex",
        "sex * stage",
        "age * sex * stage",
        "age + age:stage",
        "age:stage",
        "sex + sex:stage",
        "(age + dose) * (sex + stage)",
        "age:dose + age + age",
        "log(dose) * sex",
        "`blood pressure` * stage",
    ],
)
def test_columns_and_names(terms):
    ours, theirs = design(terms), oracle(terms).drop(columns="Intercept")
    theirs = theirs.rename(columns=lambda name: name.replace("[T.", "[").replace("`", ""))
    assert sorted(ours.terms) == sorted(theirs.columns)
    np.testing.assert_allclose(ours.uncentred(), theirs[list(ours.terms)], rtol=1e-14)


FORMULAS = st.recursive(
    st.sampled_from(["age", "dose", "log(dose)", "sex", "stage"]),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+:*"), inner),
    max_leaves=5,
)


@given(FORMULAS)
def test_any_formula_gives_the_same_model(terms):
    assert_same_span(with_intercept(design(terms)), oracle(terms).to_numpy())


def test_b_splines():
    theirs = oracle("bs(age, knots=[3, 6], lower_bound=0, upper_bound=10)")
    np.testing.assert_allclose(with_intercept(design("bs(age, knots=[3, 6], bounds=[0, 10])")), theirs, atol=1e-12)


def test_natural_splines():
    ours = with_intercept(design("ns(age, knots=[3, 6], bounds=[0, 10])"))
    assert ours.shape[1] == 4
    assert_same_span(ours, oracle("cr(age, knots=[3, 6], lower_bound=0, upper_bound=10) - 1").to_numpy())


def test_a_column_named_log_and_offsets():
    ours = design("log + log(log) + offset(log(dose)) + offset(age)")
    np.testing.assert_allclose(ours.uncentred(), np.column_stack([TABLE["log"], np.log(TABLE["log"])]))
    np.testing.assert_allclose(ours.offset, np.log(TABLE["dose"]) + TABLE["age"])
