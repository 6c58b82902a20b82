"""The study file and its formula: what they mean, and how mistakes are named."""

import time

import pytest

from cohortium.errors import StudyError
from cohortium.study import Study
from cohortium.study.formula import FormulaError, parse_formula

TEXT = """\
name = "lung"

[model]
kind = "cox"
formula = "Surv(time, event) ~ age + sex"

[levels]
sex = ["F", "M"]

[ranges]
age = [0, 110]
"""


def refusal(text):
    with pytest.raises(StudyError) as caught:
        Study.from_toml(text, "study.toml")
    assert str(caught.value).startswith("study.toml")
    return str(caught.value)


def with_terms(terms):
    return TEXT.replace('"Surv(time, event) ~ age + sex"', f"'''Surv(time, event) ~ {terms} '''")


def test_defaults():
    study = Study.from_toml(TEXT)
    assert (study.revision, study.privacy.min_cell) == (1, 5)
    assert (study.model.baseline, study.model.ties, study.model.estimator) == ("per-site", "efron", "auto")
    assert [column.name for column in study.design_columns] == ["age", "sex[M]"]


@pytest.mark.parametrize(
    "saved",
    [TEXT.encode("utf-8-sig"), TEXT.replace("\n", " # a note\r\n").encode(), ("revision = 1\n" + TEXT).encode()],
    ids=["byte order mark", "comments and Windows line ends", "a default spelled out"],
)
def test_the_hash_is_of_the_meaning(tmp_path, saved):
    (tmp_path / "study.toml").write_bytes(saved)
    assert Study.load(tmp_path / "study.toml").hash == Study.from_toml(TEXT).hash


@pytest.mark.parametrize(
    ("old", "new"), [('"F", "M"', '"M", "F"'), ("110", "111"), ("\n[model]", "revision=2\n[model]")]
)
def test_a_change_of_meaning_changes_the_hash(old, new):
    assert Study.from_toml(TEXT.replace(old, new)).hash != Study.from_toml(TEXT).hash


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("formula", "formla", 'Did you mean "formula"?'),
        ("[levels]", "[Levels]", 'Did you mean "levels"?'),
        ("[model]", "[Model]", '"Model"'),
        ("kind", "Kind", '"Kind"'),
        ('"cox"', '"coxph"', "Use one of cox, fine-gray"),
        ('"cox"', "\u201ccox\u201d", "straight double quotes"),
        ('"cox"', '"logistic"', "Surv() needs kind"),
        ("[levels]", "firth = true\n[levels]", "does not apply"),
        ("[levels]", "min_cell = 10\n[levels]", "belongs under [privacy]"),
        ("[levels]", 'by = "sex"\n[levels]', "belongs at the top"),
        ("sex = ", "Sex = ", "letter case"),
        ('"F", "M"', '"F"', "at least two levels"),
        ('"F", "M"', '"F", "F "', "listed twice"),
        ('["F", "M"]', '"F, M"', "a list in square brackets"),
        ("[0, 110]", "[110, 0]", "[lowest, highest]"),
        ("[0, 110]", "[0]", "ranges.age"),
        ("[0, 110]", "[0, nan]", "finite"),
        ("[0, 110]", '[0, "1,100"]', "number"),
        ("[ranges]", "[privacy]\nmin_cell = 0\n[ranges]", "privacy.min_cell"),
        ("[ranges]", "[sites]\n'../up' = 'key'\n[ranges]", "cannot name a site"),
        ('name = "lung"', 'name = "lung"\nformat = 2', "upgrade"),
        ("age + sex", "age + time", "part of the outcome"),
        ("age + sex", "age + log(sex)", "needs numbers"),
        ("age + sex", "ns(age, df=3)", "declared knots and bounds"),
        ("age + sex", "age + site", 'baseline = "per-site"'),
    ],
)
def test_mistake(old, new, expected):
    assert expected in refusal(TEXT.replace(old, new))


def test_mistakes_come_at_once():
    message = refusal(TEXT.replace("name", "title").replace("formula", 'ties = "exact"\nformula').replace("110", "-1"))
    assert len(message.splitlines()) == 4


@pytest.mark.parametrize(
    "terms",
    ["open('MARK', 'w')", "{open('MARK', 'w')}", "I(age**2)", "log(open('MARK', 'w'))", "age; import os", "age - 1"],
)
def test_a_formula_is_never_run(tmp_path, terms):
    assert "A formula may hold column names" in refusal(with_terms(terms.replace("MARK", (tmp_path / "x").as_posix())))
    assert not list(tmp_path.iterdir())


def test_two_terms_cannot_share_a_name():
    assert '"sex[M]"' in refusal(with_terms("sex + `sex[M]`"))
    assert '"Intercept"' in refusal(with_terms("Intercept").replace("Surv(time, event)", "y").replace("cox", "linear"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (with_terms("(" * 5_000 + "age" + ")" * 5_000), "nest more than 20"),
        (with_terms("*".join(f"x{n}" for n in range(60))), "limit of 500"),
        (with_terms("+".join(f"x{n}" for n in range(501))), "limit of 500"),
        (with_terms("age+" * 100_000), "limit is 20,000"),
        (
            with_terms("a:b").replace("sex = ", f"a = {list(range(400))}\nb = {list(range(400))}\nsex = "),
            "limit of 500",
        ),
        (TEXT + "x = " + "[" * 100_000, "too deeply"),
        (TEXT + "x." * 100_000 + "x = 1", "too deeply"),
        (TEXT + "[" + "x." * 100_000 + "x]", "too deeply"),
        (TEXT + "x = " + "9" * 100_000, "not valid TOML"),
        (TEXT + "[sites]\n" + "".join(f"s{n} = 'key'\n" for n in range(1_001)), "at most 1000"),
        (TEXT + "#" * 2_000_000, "limit of 1,000,000"),
        ("".join(f"key{n} = 1\n" for n in range(20_000)) + TEXT, "more mistakes"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_limits_are_refused_quickly(tmp_path, text, expected):
    (tmp_path / "study.toml").write_text(text)
    started = time.process_time()
    with pytest.raises(StudyError, match=expected):
        Study.load(tmp_path / "study.toml")
    assert time.process_time() - started < 2


@pytest.mark.parametrize(
    "terms",
    [
        "a" + " " * 19_000 + "$",
        "1" * 19_000 + "a",
        "`" * 19_000,
        "(" + "+".join(f"x{n}" for n in range(499)) + ")" + ":a" * 8_000,
    ],
    ids=["spaces", "digits", "backticks", "crossings"],
)
def test_a_long_formula_is_quick(terms):
    started = time.process_time()
    with pytest.raises(FormulaError):
        parse_formula(f"y ~ {terms} +")
    assert time.process_time() - started < 2


def test_files_that_are_not_study_files(tmp_path):
    with pytest.raises(StudyError, match="Check the path"):
        Study.load(tmp_path / "absent.toml")
    (tmp_path / "study.toml").write_bytes(TEXT.encode("utf-16"))
    with pytest.raises(StudyError, match="Save it as UTF-8"):
        Study.load(tmp_path / "study.toml")


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ('[sites]\nby = "stage"', '"by" stands in the wrong table. It belongs at the top'),
        ('[sites]\nties = "breslow"', '"ties" stands in the wrong table. It belongs under [model]'),
        ("curve_times = [365, 730]", '"curve_times" stands in the wrong table. It belongs under [model]'),
    ],
)
def test_a_key_typed_at_the_end_is_not_taken_for_a_site_or_a_column(ending, expected):
    assert expected in refusal(TEXT + ending)


def test_a_column_or_a_site_may_have_the_name_of_a_key():
    assert "wrong table" in refusal(TEXT.replace("[ranges]", 'missing_as_level = ["sex", "race"]\n[ranges]'))
    assert "cause" in Study.from_toml(TEXT.replace("[ranges]", 'cause = ["none", "relapse"]\n[ranges]')).levels
    assert "lead" in Study.from_toml(TEXT + '[sites]\nlead = "cohortium1abc"').sites
