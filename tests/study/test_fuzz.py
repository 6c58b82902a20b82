"""Whatever a formula or study file holds, it is understood or refused with a message."""

import copy
import datetime
import tomllib
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from cohortium.errors import StudyError
from cohortium.study import Study
from cohortium.study.formula import FormulaError, parse_formula, term_name
from cohortium.study.models import KINDS, model_class

DECLARED = """
[levels]
sex = ["F", "M"]
stage = [1, 2, 3]
[ranges]
age = [0, 110]
[privacy]
min_cell = 7
"""
MODELS = [
    'kind = "cox"\nformula = "Surv(start, time, y) ~ age * sex + log(dose)"\nchanges = {age = [5]}',
    'kind = "fine-gray"\nformula = "Surv(time, stage) ~ ns(age, knots=[50], bounds=[0, 99])"\ncause = 2',
    'kind = "poisson"\nformula = "y ~ age + stage + offset(log(time))"\nweights = "w"',
    'kind = "hospital-effects"\nformula = "y ~ age"\n[disparity]\ncolumn = "sex"\ngroup = "F"\nreference = "M"',
    'kind = "did"\nformula = "stage ~ age"\noutcomes = ["y"]\nnegative_controls = ["a", "b", "c", "d", "e"]',
    'kind = "twin"\nformula = "y ~ age + stage"\ntreatment = "sex"\nnegative_controls = ["dose"]',
]
TEXTS = [f'name = "fuzz"\n[model]\n{model}{DECLARED}' for model in MODELS]
NAMES = ["age", "sex", "stage", "y", "time", "dose", "site", "log", "F", ""]
TOKENS = [
    *NAMES,
    *"~+:*(),=[]`-1. ",
    "Surv(",
    "log(",
    "offset(",
    "ns(",
    "bs(",
    "knots=[5]",
    "bounds=[0,9]",
    "1e999",
    "é",
]
KEYS = sorted({*Study.model_fields, *NAMES, *(key for kind in KINDS for key in model_class(kind).model_fields)})
SCALARS = (
    st.sampled_from([*NAMES, *KINDS, "pooled", "published", "shared", datetime.date(2020, 1, 1), 10**400, True, False])
    | st.integers(-1, 3)
    | st.floats()
    | st.text(max_size=3)
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner), max_leaves=4
)
EDITS = st.lists(
    st.tuples(st.integers(0, 300), st.integers(0, 6), st.sampled_from([*TOKENS, *"\"'\n#{}\\\0"])), max_size=3
)


def edited(text, edits):
    for at, removed, added in edits:
        at %= len(text) + 1
        text = text[:at] + added + text[at + removed :]
    return text


def assert_usable(study):
    names = [column.name for column in study.design_columns]
    assert len(set(names)) == len(names)
    assert set(study.model.parsed.covariates) <= {column.name for column in study.columns}
    assert all(column.bounds[0] <= column.bounds[1] for column in study.columns if column.bounds)
    assert Study.from_dict(study.to_dict()).hash == study.hash


def test_the_starting_points_are_valid():
    for text in TEXTS:
        assert_usable(Study.from_toml(text))


@settings(max_examples=600)
@given(
    st.sampled_from(["", "y ~ ", "y ~ a + "]), st.lists(st.sampled_from(TOKENS), max_size=9).map("".join) | st.text()
)
def test_formulas(start, rest):
    with suppress(FormulaError):
        formula = parse_formula(start + rest)
        assert len({frozenset(term) for term in formula.terms}) == len(formula.terms)
        assert all(name in start + rest for name in formula.covariates)
        assert all(map(term_name, formula.terms))


@settings(max_examples=600)
@given(st.sampled_from(TEXTS), EDITS)
def test_edited_text(text, edits):
    try:
        study = Study.from_toml(edited(text, edits))
    except StudyError as error:
        assert str(error).startswith("the study")
    else:
        assert_usable(study)


@settings(max_examples=800)
@given(
    st.sampled_from([tomllib.loads(text) for text in TEXTS]),
    st.lists(
        st.tuples(st.sampled_from(["", "model", "model", "levels", "ranges"]), st.integers(0, 99), VALUES), max_size=2
    ),
)
def test_any_value_under_any_key(content, changes):
    content = copy.deepcopy(content)
    keys = {"": list(Study.model_fields), "model": list(model_class(content["model"]["kind"]).model_fields)}
    for section, index, value in changes:
        names = keys.get(section, NAMES)
        if isinstance(table := content[section] if section else content, dict):
            table[names[index % len(names)]] = value
    try:
        study = Study.from_dict(content)
    except StudyError as error:
        assert str(error).startswith("the study")
    else:
        assert_usable(study)
