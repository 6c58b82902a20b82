"""What must not change an answer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from regression import cases
from regression.measures import assert_as_promised, assert_close, column

import cohortium

SHARED = {
    "cox, shared": cases.deaths.where(baseline="shared"),
    "fine-gray, shared": cases.mgus2.where(baseline="shared"),
    "logistic": cases.deaths.where(kind="logistic", formula="event ~ age + sex + mspike"),
    "firth": cases.deaths.where(kind="logistic", formula="event ~ age + sex + mspike", firth=True),
    "poisson": cases.deaths.where(kind="poisson", formula="event ~ age + sex + mspike + offset(log(time))"),
    "linear": cases.deaths.where(kind="linear", formula="hgb ~ age + sex + mspike"),
}
MODELS = SHARED | {
    "cox": cases.deaths,
    "fine-gray": cases.mgus2,
    **{f"{kind}, per-site": SHARED[kind].where(baseline="per-site") for kind in ("logistic", "poisson", "linear")},
}
every_model = pytest.mark.parametrize("case", MODELS.values(), ids=list(MODELS))
both_estimators = pytest.mark.parametrize("estimator", ["auto", "pooled"])


@every_model
@both_estimators
def test_the_order_of_rows_and_sites(case, estimator):
    shuffled = case.table().sample(frac=1, random_state=1)
    renamed = {f"hospital {9 - int(site[1])}": rows.drop(columns="site") for site, rows in shuffled.groupby("site")}
    study, answer = case.where(estimator=estimator).study(), case.fit(estimator)
    assert_close(cohortium.fit(study, shuffled), answer)
    assert_close(cohortium.fit(study, renamed), answer)


def test_sites_listed_in_another_order_than_their_rows():
    listed = cases.mgus2.fit(sites=dict.fromkeys(("s4", "s2", "s1", "s3"), "key"))
    assert_close(listed, cases.mgus2.fit())


@every_model
@both_estimators
@pytest.mark.parametrize("unit", [1e-7, 1e5])
def test_the_unit_of_a_column(case, estimator, unit):
    """Such as income in dollars beside a 0/1 column."""
    result, answer = case.assigned(age=lambda table: table.age * unit).fit(estimator), case.fit(estimator)
    terms = column(answer, "term")
    scale = np.where(terms == "age", unit, 1)
    assert_close(result, {"term": terms} | {key: column(answer, key) / scale for key in ("estimate", "std_error")})


@every_model
@both_estimators
def test_a_covariate_near_1e9_with_a_small_spread(case, estimator):
    result, answer = case.assigned(age=lambda table: table.age + 1e9).fit(estimator), case.fit("pooled")
    slopes = slice(-3, None)
    assert_as_promised(
        replace(result, estimates=result.estimates[slopes]), replace(answer, estimates=answer.estimates[slopes])
    )
    if answer.estimates[0]["term"] == "Intercept":
        intercept, age = column(result, "estimate")[:2]
        assert intercept == pytest.approx(column(answer, "estimate")[0] - 1e9 * age, rel=1e-6)


@pytest.mark.parametrize("case", SHARED.values(), ids=list(SHARED))
@both_estimators
@pytest.mark.parametrize("n_sites", [1, 2, 7, 60])
def test_how_a_shared_model_s_patients_are_split(case, estimator, n_sites):
    """By age, so that the sites are unlike."""
    split = case.assigned(site=lambda t: "s" + ((t.age.rank(method="first") - 1) * n_sites // len(t)).astype(str))
    assert_as_promised(split.fit(estimator), case.fit("pooled"))


@pytest.mark.parametrize("name", ["cox", "cox, shared", "fine-gray", "fine-gray, shared"])
@both_estimators
@pytest.mark.parametrize("unit", [1e-6, 86_400 * 30])
def test_the_unit_of_time(name, estimator, unit):
    case = MODELS[name]
    assert_as_promised(case.assigned(time=lambda table: table.time * unit).fit(estimator), case.fit("pooled"))


@pytest.mark.parametrize("name", ["cox", "cox, shared", "logistic", "poisson", "linear"])
def test_whole_weights_equal_repeated_rows(name):
    case = MODELS[name].where(ties="breslow") if "cox" in name else MODELS[name]
    case = case.assigned(w=lambda table: 1 + np.arange(len(table)) % 3, patient=lambda table: table.index)
    repeated = case.edited(lambda table: table.loc[table.index.repeat(table.w)]).where(id="patient", robust=True)
    assert_close(case.where(weights="w").fit("pooled"), repeated.fit("pooled"))


@pytest.mark.parametrize("baseline", ["per-site", "shared"])
@both_estimators
def test_follow_up_cut_into_rows(baseline, estimator):
    def cut(table):
        early = table.assign(start=0, time=table.time.clip(upper=50), event=table.event * (table.time <= 50))
        return pd.concat([early, table[table.time > 50].assign(start=50)])

    whole = cases.deaths.where(baseline=baseline)
    in_rows = whole.edited(cut).where(formula="Surv(start, time, event) ~ age + sex + mspike")
    assert_as_promised(in_rows.fit(estimator), whole.fit("pooled"))


def test_fine_gray_without_competing_events_has_cox_s_estimates():
    fine_gray = cases.deaths.where(kind="fine-gray", cause=1).fit("pooled")
    assert_close(fine_gray, cases.deaths.where(ties="breslow", robust=True).fit("pooled"))


@both_estimators
def test_by_equals_a_fit_to_each_level(estimator):
    case = cases.deaths.where(formula="Surv(time, event) ~ age + mspike")
    result = case.fit(estimator, by="sex")
    for level in ("F", "M"):
        own = replace(result, estimates=[row for row in result.estimates if row["by"] == level])
        assert_as_promised(own, case.edited(lambda table, level=level: table[table.sex == level]).fit("pooled"))


def test_pandas_polars_and_files(tmp_path):
    table, study = cases.lung.table(), cases.lung.study()
    table.to_csv(tmp_path / "lung.csv", index=False)
    table.to_parquet(tmp_path / "lung.parquet")
    for data in (pl.from_pandas(table), tmp_path / "lung.csv", tmp_path / "lung.parquet"):
        assert_close(cohortium.fit(study, data), cases.lung.fit(), 1e-10, 1e-10)
