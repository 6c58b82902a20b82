"""Tables that break or mislead other tools: each gets the right answer, or an error that names the column."""

from dataclasses import replace

import numpy as np
import pytest
from regression import cases
from regression.measures import assert_as_promised, assert_close, column

import cohortium
from cohortium.errors import DataError, FitError, PrivacyError, StudyError

both_estimators = pytest.mark.parametrize("estimator", ["auto", "pooled"])
MODELS = {
    "cox": cases.deaths,
    "cox, shared": cases.deaths.where(baseline="shared"),
    "fine-gray": cases.mgus2.where(cause=2),
    "fine-gray, shared": cases.mgus2.where(cause=2, baseline="shared"),
    "logistic": cases.deaths.where(kind="logistic", formula="event ~ age + sex + mspike"),
    "logistic, per-site": cases.deaths.where(kind="logistic", formula="event ~ age + sex", baseline="per-site"),
    "poisson": cases.deaths.where(kind="poisson", formula="event ~ age + sex + mspike"),
    "firth": cases.deaths.where(kind="logistic", formula="event ~ age + sex + mspike", firth=True),
    "linear": cases.deaths.where(kind="linear", formula="hgb ~ age + sex + mspike"),
}
every_model = pytest.mark.parametrize("case", MODELS.values(), ids=list(MODELS))
can_diverge = pytest.mark.parametrize("case", list(MODELS.values())[:-2], ids=list(MODELS)[:-2])


def with_term(case, **columns):
    return case.assigned(**columns).where(formula=" + ".join([case.model["formula"], *columns]))


def with_value(case, name, value):
    return case.assigned(**{name: lambda table: [value, *table[name][1:]]})


def test_missing_values_are_dropped_and_counted_by_column():
    result = cases.weight_loss.fit()
    assert (result.n_rows, result.n_dropped, result.dropped) == (212, 15, {"weight_loss": 14, "ecog": 1})
    assert any("weight_loss" in line and "14" in line for line in str(result).splitlines())


def test_a_site_that_lacks_a_column_s_values_is_pointed_out():
    result = cases.deaths.assigned(age=lambda table: table.age.where(table.site != table.site[0])).fit()
    assert f"1 of the {result.n_sites} sites had no complete row, and added nothing." in result.warnings


def test_a_missing_value_can_be_a_level():
    def blanked(value):
        return cases.deaths.assigned(sex=lambda table: table.sex.mask(table.index % 9 == 0, value))

    declared = replace(blanked("missing"), levels={"sex": ["F", "M", "missing"]})
    result = blanked(None).fit(missing_as_level=["sex"])
    assert "sex[missing]" in column(result, "term")
    assert_close(result, declared.fit())


@pytest.mark.parametrize("words", [("no", "yes"), ("FALSE", "TRUE"), (False, True)])
@pytest.mark.parametrize("name", ["logistic", "cox"])
def test_an_outcome_in_words(name, words):
    case = MODELS[name]
    assert_close(case.assigned(event=lambda table: np.array(words)[table.event]).fit(), case.fit())


def test_causes_in_words():
    causes = ["none", "progression", "death"]
    worded = replace(cases.mgus2, levels={"sex": ["F", "M"], "event": causes})
    worded = worded.assigned(event=lambda table: np.array(causes)[table.event]).where(cause="death")
    assert_close(worded.fit(), cases.mgus2.where(cause=2).fit())


@pytest.mark.parametrize("name", ["cox", "cox, shared", "fine-gray", "logistic", "firth"])
def test_half_a_million_rows(name):
    """Each patient 360 times over. With Breslow's ties that leaves the estimates and shrinks the errors."""
    case = MODELS[name].where(ties="breslow") if "cox" in name else MODELS[name]
    result = case.edited(lambda table: table.loc[table.index.repeat(360)]).fit()
    answer = case.where(firth=False).fit("pooled")
    scaled = {key: column(answer, key) for key in ("term", "estimate")}
    assert_as_promised(result, scaled | {"std_error": column(answer, "std_error") / np.sqrt(360)})


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (with_value(cases.deaths, "sex", "Unknown"), r'"sex".*"Unknown"'),
        (with_value(cases.deaths.assigned(age=lambda table: table.age.astype(str)), "age", "old"), r'"age".*"old"'),
        (with_value(cases.deaths, "mspike", np.inf), r'"mspike"'),
        (with_value(cases.deaths, "time", -1), r'"time"'),
        (with_value(cases.late_entry, "stop", 12 * 88), r'"stop".*"start"'),
        (cases.deaths.assigned(event=lambda table: table.event + 1), r'"event"'),
        (with_value(cases.infections, "infections", 1.5), r'"infections"'),
        (with_value(cases.infections, "exposure", 0), r'"exposure"'),
    ],
    ids=["level", "text", "infinite", "negative time", "stop at start", "event 1/2", "half a count", "log of 0"],
)
def test_a_bad_value_is_named(case, message):
    with pytest.raises(DataError, match=message):
        case.fit()


@every_model
@both_estimators
def test_collinear_columns_are_named(case, estimator):
    with pytest.raises(FitError, match="months") as error:
        with_term(case, months=lambda table: 12 * table.age + 6).fit(estimator)
    assert "age" in str(error.value)
    assert "mspike" not in str(error.value)


@every_model
@both_estimators
@pytest.mark.parametrize("value", [0, 1, 0.1])
def test_a_constant_column_is_named(case, estimator, value):
    with pytest.raises(FitError, match="dose"):
        with_term(case, dose=value).fit(estimator)


@pytest.mark.parametrize("name", ["cox", "fine-gray", "logistic, per-site"])
@both_estimators
def test_a_column_constant_within_each_site_is_named(name, estimator):
    with pytest.raises(FitError, match="beds"):
        with_term(MODELS[name], beds=lambda table: 100.1 * table.site.str[1].astype(int)).fit(estimator)


@every_model
@both_estimators
def test_a_declared_level_that_nobody_has_gets_no_estimate(case, estimator):
    result = replace(case, levels={"sex": ["F", "X", "M"]}).fit(estimator)
    assert [row["term"] for row in result.estimates if row["estimate"] is None] == ["sex[X]"]
    assert any("sex[X]" in warning for warning in result.warnings)
    others = [row for row in result.estimates if row["estimate"] is not None]
    assert_as_promised(replace(result, estimates=others), case.fit("pooled"))


@every_model
@both_estimators
def test_a_reference_level_that_nobody_has_is_named(case, estimator):
    with pytest.raises(FitError, match="sex"):
        replace(case, levels={"sex": ["X", "F", "M"]}).fit(estimator)


@can_diverge
@both_estimators
def test_a_coefficient_that_runs_to_infinity_is_named(case, estimator):
    spared = with_term(case, spared=lambda table: ((table.event == 0) & (table.index % 4 == 0)).astype(int))
    with pytest.raises(FitError, match="spared"):
        spared.fit(estimator)


@both_estimators
def test_separation_points_to_firth(estimator):
    with pytest.raises(FitError, match=r"(?s)neovasculation\[yes\].*firth = true"):
        cases.endometrial.where(firth=False).fit(estimator)
    with pytest.raises(FitError, match="firth = true"):
        with_term(MODELS["logistic"], marker=lambda table: table.event + table.age / 200).fit(estimator)
    with pytest.raises(FitError, match="firth = true"):
        cases.separable.where(firth=False).fit(estimator)


@can_diverge
@both_estimators
def test_no_events_at_all(case, estimator):
    with pytest.raises(FitError, match='"event"'):
        case.assigned(event=0).fit(estimator)


@every_model
def test_a_level_with_few_patients_is_refused(case):
    with pytest.raises(PrivacyError, match="rare"):
        with_term(case, rare=lambda table: (table.index < 3).astype(int)).fit()


@pytest.mark.parametrize("term", ["__import__('os').getcwd()", "I(age ** 2)", "age; print(1)", "{age}"])
def test_a_formula_that_holds_code(term):
    with pytest.raises(StudyError, match="formula"):
        cohortium.fit(cases.lung.where(formula=f"Surv(time, event) ~ {term}").study(), cases.lung.table())
