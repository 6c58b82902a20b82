"""Whole studies through `fit`."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from did.cases import BIAS, CONTROLS, EFFECT, network, row, rows, study
from network.federation import Federation, assert_same
from statsmodels.stats.proportion import proportions_ztest

import cohortium
from cohortium.demos import load_demo
from cohortium.errors import FitError, StudyError
from cohortium.inference.matching import match
from cohortium.inference.risk_ratios import arm_sums, risk_ratios

TABLE = network()


def numbers(result, table=None, **where):
    return [[each[key] for key in ("estimate", "conf_low", "conf_high")] for each in rows(result, table, **where)]


def test_calibration_removes_the_bias():
    result = cohortium.fit(study(ratio=2), network(n=60_000))
    assert result.rounds == 4 and result.n_rows == 60_000 and not result.warnings
    for name, truth in (("y", EFFECT), ("z", 0)):
        found = row(result, term=name, group="g1")
        assert abs(found["estimate"] - truth) < 3 * found["std_error"] < 0.15
        assert row(result, "uncalibrated", term=name)["estimate"] == pytest.approx(truth + BIAS, abs=0.1)
    assert row(result, term="y")["p_adjusted"] == 2 * row(result, term="y")["p_value"]
    assert row(result, "bias")["estimate"] == pytest.approx(BIAS, abs=0.04) and row(result, "bias")["p_value"] < 0.001


def test_the_sums_give_the_analysis_of_the_matched_rows_in_one_place():
    frame = TABLE.to_pandas().assign(treated=lambda table: (table.group == "g1") * 1)
    logit = smf.logit("treated ~ age + sex + site", frame).fit(disp=0).fittedvalues.to_numpy()
    treated, weights = frame.treated.to_numpy() == 1, np.zeros(len(frame))
    for members in frame.groupby("site").indices.values():
        caliper = 0.1 * logit[members].std(ddof=1)
        weights[members] = match(logit[members], treated[members], 3, caliper).weights(len(members))
    y = np.array([[frame[f"{name}_{when}"] for name in ("y", "z", *CONTROLS)] for when in ("pre", "post")])
    ratios = risk_ratios(*(arm_sums(weights[arm], y[..., arm]) for arm in (~treated, treated)))
    errors = np.sqrt(np.diag(ratios.covariance))
    correlation = ratios.covariance / np.outer(errors, errors)
    expected = cohortium.calibrate(
        ratios.estimates[:2], errors[:2], ratios.estimates[2:], errors[2:], correlation=correlation
    )

    result = cohortium.fit(study(ratio=3, caliper=0.1, estimator="pooled"), TABLE)
    assert np.allclose(numbers(result), numbers(expected), atol=1e-9)
    age = frame.age.to_numpy()
    gap = np.average(age[treated], weights=weights[treated]) - np.average(age[~treated], weights=weights[~treated])
    assert row(result, "balance", covariate="age")["smd_after"] == pytest.approx(gap / age[treated].std(ddof=1))
    described = row(result, "table_one", group="g1", variable="age")
    assert (described["mean"], described["sd"]) == pytest.approx((age[treated].mean(), age[treated].std(ddof=1)))
    assert row(result, "table_one", group="g0", level="M")["patients"] == ((frame.sex == "M") & ~treated).sum()


@pytest.mark.parametrize("n_sites", [1, 2, 4])
@pytest.mark.parametrize("estimator", ["auto", "median", "published"])
def test_any_number_of_sites_in_five_rounds(n_sites, estimator):
    table = network(n_sites=n_sites)
    result = cohortium.fit(study(estimator=estimator), table.drop("site") if n_sites == 1 else table)
    assert result.rounds <= 5 and abs(row(result, term="y")["estimate"] - EFFECT) < 0.4


@pytest.mark.parametrize("formula", ["group ~ sex", "group ~ 1"])
def test_ties_are_not_settled_by_the_order_of_rows(formula):
    by_outcome = cohortium.fit(study(formula=formula), TABLE.sort("y_post", descending=True))
    assert np.allclose(numbers(by_outcome), numbers(cohortium.fit(study(formula=formula), TABLE)))
    assert abs(row(by_outcome, term="y")["estimate"] - EFFECT) < 0.4


def test_exact_columns_balance_exactly():
    table = TABLE.with_columns(year=2020 + pl.col("c0_pre") + (pl.col("group") == "g1") * pl.col("c1_pre"))
    result = cohortium.fit(study(exact=["sex", "year", "y_pre"], ratio=3), table)
    for name in ("sex[M]", "year", "y_pre"):
        assert row(result, "balance", covariate=name)["smd_after"] == pytest.approx(0, abs=1e-9)
    assert row(result, "balance", covariate="year")["smd_before"] > 0.2


def test_groups_and_strata_are_each_as_if_alone():
    table = network(n=12_000, shares=(0.6, 0.2, 0.2)).with_columns(ward=pl.int_range(pl.len()) % 2)
    result = cohortium.fit(study(3, top={"by": "ward"}, levels={"ward": [0, 1]}), table)
    alone = table.filter(pl.col("group") != "g1", ward=1).with_columns(pl.col("group").replace("g2", "g1"))
    assert len(result.estimates) == 8 and result.rounds == 4
    assert np.allclose(numbers(result, by="1", group="g2"), numbers(cohortium.fit(study(), alone)))


def test_a_composite_is_any_of_its_parts():
    table = TABLE.with_columns(y_pre=pl.col("y_pre") * 300, y_post=pl.col("y_post") * 300)
    made = {f"any_{when}": (pl.col(f"y_{when}") + pl.col(f"z_{when}")) > 0 for when in ("pre", "post")}
    composite = cohortium.fit(study(composites={"any": ["y", "z"]}), table)
    column = cohortium.fit(study(outcomes=["any"]), table.with_columns(**made))
    assert np.allclose(numbers(composite, term="any"), numbers(column))


def test_a_control_set_is_a_study_with_those_controls():
    result = cohortium.fit(study(control_sets={"some": CONTROLS[:5]}), TABLE)
    alone = cohortium.fit(study(negative_controls=CONTROLS[:5]), TABLE)
    assert np.allclose(numbers(result, "control_sets", control_set="some"), numbers(alone))


@pytest.mark.parametrize("estimator", ["auto", "pooled"])
def test_sensitivity_analyses_equal_statsmodels(estimator):
    exposed, negative = network(n=6_000, shares=(0.6, 0.2, 0.2)), network(1, shares=(0.6, 0.2, 0.2))
    table = pl.concat([exposed.with_columns(infected=True), negative.with_columns(infected=False)])
    options = {"new_onset": True, "estimator": estimator}
    result = cohortium.fit(study(3, test_negative={"column": "infected", "level": False}, **options), table)
    assert result.rounds <= 5 and result.n_rows == 6_000

    frames = [each.to_pandas().eval("onset = y_post * (1 - y_pre)") for each in (exposed, negative)]
    fit = smf.glm("onset ~ group + age + sex + site", frames[0], family=sm.families.Poisson()).fit(cov_type="HC0")
    found, error = row(result, "new_onset", term="y", group="g2"), fit.bse["group[T.g2]"]
    assert found["estimate"] == pytest.approx(fit.params["group[T.g2]"], abs=0.05 * error)
    assert found["std_error"] == pytest.approx(error, rel=0.015)
    crude = row(result, "crude_incidence", term="y")
    assert (crude["exposed_rate"], crude["negative_rate"]) == tuple(frame.onset.mean() for frame in frames)
    assert crude["p_value"] == pytest.approx(proportions_ztest([f.onset.sum() for f in frames], [6_000, 4_000])[1])
    assert np.allclose(numbers(result, "test_negative"), numbers(cohortium.fit(study(3, **options), negative)))


@pytest.mark.parametrize("estimator", ["auto", "published", "pooled"])
def test_empty_cells_get_no_number(estimator):
    in_reference = pl.col("group") == "g0"
    table = TABLE.with_columns(y_pre=0, y_post=0, z_post=pl.col("z_post") * in_reference, c0_pre=0, c1_pre="c1_post")
    result = cohortium.fit(study(estimator=estimator, new_onset=True), table)
    for each in [*result.estimates, *rows(result, "new_onset")]:
        assert [each[key] for key in ("estimate", "conf_low", "p_value", "p_adjusted")] == [None] * 4
        assert each["note"].startswith("Not estimable")
    assert "Negative controls set aside: c0, c1." in result.notes and row(result, "bias")["controls"] == 6


def test_a_control_under_three_names_counts_once():
    copies = {f"{name}_{period}": pl.col(f"c0_{period}") for name in ("c6", "c7") for period in ("pre", "post")}
    copies["c7_post"] = pl.when(pl.int_range(pl.len()) < 20).then(1).otherwise("c0_post")
    result = cohortium.fit(study(), TABLE.with_columns(**copies))
    once = cohortium.fit(study(negative_controls=CONTROLS[:6]), TABLE)
    for key in ("estimate", "std_error"):
        assert row(result, term="y")[key] == pytest.approx(row(once, term="y")[key])
    assert "Negative controls set aside: c6, c7." in result.notes


def test_too_few_usable_controls():
    with pytest.raises(FitError, match=r"Only 4 of the 8 negative controls.*c0, c1, c2, c3"):
        cohortium.fit(study(), TABLE.with_columns(**{f"c{number}_post": 0 for number in range(4)}))


@pytest.mark.parametrize("estimator", ["auto", "pooled"])
@pytest.mark.parametrize(
    "apart",
    [
        {"age": pl.col("age") + 100 * (pl.col("group") == "g1")},
        {"sex": pl.col("group").replace({"g0": "F", "g1": "M"})},
        {"site": pl.col("site") + pl.col("group")},
    ],
)
def test_no_overlap(apart, estimator):
    with pytest.raises(FitError, match="do not overlap"):
        cohortium.fit(study(estimator=estimator), TABLE.with_columns(**apart))


def test_a_level_in_one_group_only_is_left_unmatched():
    apart = (pl.int_range(pl.len()) % 20 == 0) & (pl.col("group") == "g0")
    table = TABLE.with_columns(sex=pl.when(apart).then(pl.lit("X")).otherwise("sex"), constant=1)
    result = cohortium.fit(study(formula="group ~ age + sex + constant", levels={"sex": ["F", "M", "X", "U"]}), table)
    assert result.rounds <= 5 and row(result, "balance", covariate="sex[X]")["smd_after"] == 0
    assert all(abs(each["smd_after"]) < 0.1 for each in rows(result, "balance"))


def test_a_group_without_patients_costs_the_others_nothing():
    result = cohortium.fit(study(3, new_onset=True), TABLE)
    assert 'no patients whose group is "g2"' in result.warnings[0] and row(result, term="y", group="g2")["note"]
    assert np.allclose(numbers(result, group="g1"), numbers(cohortium.fit(study(new_onset=True), TABLE)))


@pytest.mark.parametrize("n_sites", [1, 2, 4])
def test_a_tiny_stratum_or_one_missing_at_a_site_costs_the_others_nothing(n_sites):
    number = pl.int_range(pl.len())
    ward = pl.when(number < 8).then(2).when(pl.col("site") == f"s{max(n_sites - 1, 1)}").then(0).otherwise(number % 2)
    the_study = study(top={"by": "ward"}, levels={"ward": [0, 1, 2, 3]}, new_onset=True)
    result = cohortium.fit(the_study, network(n_sites=n_sites).with_columns(ward=ward))
    assert {each["by"] for each in result.estimates} == {"0", "1"} and result.rounds <= 5
    assert all(each["estimate"] for each in [*result.estimates, *rows(result, "new_onset")])
    assert "ward is 2: There are too few" in result.warnings[0] and "ward is 3: There are no" in result.warnings[1]


def test_invalid_controls_are_warned_of():
    table = network(n=20_000).with_columns(c0_post=pl.col("c0_post") * (1 + 9 * (pl.col("group") == "g1")))
    result = cohortium.fit(study(), table)
    assert any("median disagree" in text for text in result.warnings)
    assert row(result, "negative_controls", term="c0")["covers_null"] == "no"
    assert row(result, "median", term="y")["estimate"] == pytest.approx(EFFECT, abs=0.15)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"negative_controls": CONTROLS[:4]}, "at least 5 negative controls"),
        ({"outcomes": ["y", "c0"]}, '"c0" stands more than once'),
        ({"composites": {"any": ["y", "c0"]}}, "not among the study's outcomes"),
        ({"control_sets": {"few": CONTROLS[:3]}}, "needs at least 5"),
        ({"new_onset": ["w"]}, 'new_onset names "w"'),
        ({"formula": "group ~ y_post"}, "measured after the exposure"),
        ({"formula": "Surv(t, group) ~ age"}, "propensity model"),
        ({"exact": ["group"]}, "defines the groups"),
        ({"test_negative": {"column": "test", "level": "negative"}}, "List it among the levels"),
        ({"ratio": 0}, "ratio"),
        ({"caliper": True}, "caliper"),
    ],
)
def test_mistakes_in_the_study_are_named(model, words):
    with pytest.raises(StudyError, match=words):
        study(**model)


@pytest.mark.parametrize("n_sites", [2, 3])
def test_the_network_gives_the_result_of_a_rehearsal(tmp_path, n_sites):
    table = network(n=6_000, n_sites=n_sites, shares=(0.6, 0.2, 0.2)).with_columns(test=pl.int_range(pl.len()) % 2)
    sensitivity = {"new_onset": True, "test_negative": {"column": "test", "level": 0}}
    content = study(3, ratio=2, exact=["sex"], composites={"any": ["y", "z"]}, **sensitivity).to_dict()
    tables = {site: own for (site,), own in table.group_by("site")}
    federation = Federation(tmp_path, model=content["model"], tables=tables, levels=content["levels"])
    result = federation.finish()
    assert_same(result, federation.rehearsed())
    assert {"new_onset", "crude_incidence", "test_negative"} <= result.tables.keys()
    page = (federation.exchange / "report.html").read_text("utf-8")
    for title in ("before and after calibration", "Negative controls and the fitted bias", "Balance before and after"):
        assert title in page


def test_the_demo_has_the_papers_size():
    demo = load_demo("long-covid")
    model = cohortium.Study.from_toml(demo.study).model
    assert (len(demo.table["site"]), len(set(demo.table["site"]))) == (225_723, 13)
    assert [len(names) for names in (model.outcomes, model.composites, model.negative_controls)] == [24, 3, 31]
