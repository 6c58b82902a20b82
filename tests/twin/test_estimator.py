import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cohortium.simulate.twin import CONTROLS, COVARIATES, EFFECT, trial_and_records

TREATED = pl.col("arm") == "treated"


def by_method(result):
    return {row["method"]: row for row in result.tables["answers"].rows}


def saved(result, against):
    return next(row["variance_saved_share"] for row in result.tables["gain"].rows if row["against"] == against)


def numbers(result):
    return [result.estimates[0]["estimate"], result.estimates[0]["std_error"]]


def blanked(name, rows):
    return pl.when(rows).then(None).otherwise(name).alias(name)


def test_each_method_gains_on_the_one_before(result):
    rows = by_method(result)
    assert list(rows) == ["Unadjusted", "ANCOVA", "PROCOVA", "Calibrated twin"]
    errors = [row["std_error"] for row in rows.values()]
    assert errors == sorted(errors, reverse=True)
    own = rows["Calibrated twin"]
    assert result.estimates[0].items() <= own.items()
    assert own["term"] == "arm[treated]" and own["conf_low"] < EFFECT < own["conf_high"]
    assert own["relative_variance"] == pytest.approx(errors[3] ** 2 / errors[0] ** 2)
    for row, other in zip(result.tables["gain"].rows, errors[:3], strict=True):
        share = 1 - errors[3] ** 2 / other**2
        assert (row["variance_saved_share"], row["patients_saved"]) == pytest.approx((share, int(445 * share)))
    assert (result.n_rows, result.details["n_external"], result.measure) == (445, 1905, "Mean difference")
    assert not result.warnings


@pytest.mark.parametrize(("scenario", "other", "most"), [("shared", "ANCOVA", 0.6), ("useless", "PROCOVA", 1.03)])
def test_variance(fit, scenario, other, most):
    runs = [by_method(fit(*map(pl.DataFrame, trial_and_records(seed, scenario)))) for seed in range(5)]
    assert np.mean([(run["Calibrated twin"]["std_error"] / run[other]["std_error"]) ** 2 for run in runs]) < most


def test_the_seed_and_not_the_order_of_rows_decides(fit, trial, records):
    # Coarse values tie, which is where an order could hide.
    trial, records = (table.with_columns(pl.col(COVARIATES).sign()) for table in (trial, records))
    first = fit(trial, records)
    shuffled = [table.sample(fraction=1, shuffle=True, seed=1) for table in (trial, records)]
    assert fit(*shuffled).to_json() == first.to_json()
    assert fit([shuffled[0][:100], shuffled[0][100:]], {"a": records[900:], "b": records[:900]}) == first
    assert numbers(fit(trial, records, seed=1)) != numbers(first)


def test_units_and_directions_of_controls_do_not_matter(fit, trial, records, result):
    changes = [pl.col(name) * (-10.0) ** (index - 4) + 7 for index, name in enumerate(CONTROLS)]
    assert numbers(fit(trial.with_columns(changes), records.with_columns(changes))) == pytest.approx(numbers(result))


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_of_the_outcome_only_scales_the_answer(fit, trial, records, result, unit):
    change = pl.col("outcome") * unit
    scaled = numbers(fit(trial.with_columns(change), records.with_columns(change)))
    assert np.array(scaled) / unit == pytest.approx(numbers(result))


def test_no_model_sees_the_treatment(fit, trial, records, result):
    """Adding to the treated patients' outcomes adds to the estimate and changes nothing else."""
    raised = fit(trial.with_columns(pl.col("outcome") + 3 * TREATED), records)
    assert numbers(raised) == pytest.approx(np.add(numbers(result), [3, 0]))


def test_controls_that_treatment_moves_bias_only_the_published_estimator(fit, trial, records):
    moved = trial.with_columns(pl.col(CONTROLS) + 2 * TREATED)
    memoriser = KNeighborsRegressor(3)
    auto, published = (fit(moved, records, memoriser, estimator=name) for name in ("auto", "published"))
    assert auto.estimates[0]["conf_low"] < EFFECT < auto.estimates[0]["conf_high"]
    assert published.estimates[0]["conf_high"] < EFFECT
    assert "stays valid" in auto.warnings[0] and "biases this estimate" in published.warnings[0]


def test_published_is_the_papers_formula(fit, trial, records):
    def predicted(table, name):
        return (
            KNeighborsRegressor().fit(table[COVARIATES].to_numpy(), table[name]).predict(trial[COVARIATES].to_numpy())
        )

    shift = np.mean([predicted(trial, name) - predicted(records, name) for name in CONTROLS], axis=0)
    design = sm.add_constant(np.column_stack([trial["arm"] == "treated", predicted(records, "outcome") + shift]))
    peer = sm.OLS(trial["outcome"].to_numpy(), design).fit(cov_type="HC3")
    found = fit(trial, records, KNeighborsRegressor(), estimator="published")
    assert numbers(found) == pytest.approx([peer.params[1], peer.bse[1]])


def test_published_forests_gain_and_repeat(fit, trial, records):
    first, second = (
        fit(order(trial), order(records[:500]), estimator="published", negative_controls=CONTROLS[:1])
        for order in (pl.DataFrame.clone, pl.DataFrame.reverse)
    )
    assert first == second and "random forests" in first.methods
    assert saved(first, "Unadjusted") > 0.3


def test_a_users_pipeline_is_seeded_and_left_unfitted(fit, trial, records, result):
    pipeline = make_pipeline(StandardScaler(copy=False), ExtraTreesRegressor(5))
    first, second = fit(trial, records, pipeline), fit(trial.reverse(), records, pipeline)
    assert numbers(first) == numbers(second) != numbers(result)
    assert pipeline[-1].random_state is None and not hasattr(pipeline[-1], "estimators_")


def test_a_linear_twin_adds_nothing_to_ancova(fit, trial, records):
    found = fit(trial, records, LinearRegression(), negative_controls=[])
    assert found.estimates[0].items() <= by_method(found)["ANCOVA"].items()


def test_the_folds_own_controls_do_not_come_back_when_the_covariates_span_the_shift(fit, trial, records):
    moved = trial.with_columns(pl.col(CONTROLS) + 2 * TREATED)
    for seed in range(5):
        found = fit(moved, records, LinearRegression(), seed=seed)
        assert found.estimates[0].items() <= by_method(found)["ANCOVA"].items()
        assert "the estimate is PROCOVA's" in found.notes[-1]


def test_binary_outcome_is_a_risk_difference(fit, trial, records):
    coded = [table.with_columns(pl.col("outcome") > 1) for table in (trial, records)]
    words = pl.when("outcome").then(pl.lit("worse")).otherwise(pl.lit("stable")).alias("outcome")
    levels = {"arm": ["control", "treated"], "outcome": ["stable", "worse"]}
    found, named = fit(*coded), fit(*(table.with_columns(words) for table in coded), levels=levels)
    assert found.measure == named.measure == "Risk difference" and numbers(found) == numbers(named)
    risks = [coded[0].filter(rows)["outcome"].mean() for rows in (TREATED, ~TREATED)]
    assert by_method(found)["Unadjusted"]["estimate"] == pytest.approx(risks[0] - risks[1])
    assert saved(found, "ANCOVA") > 0.1


def test_log_outcome_is_a_ratio(fit, trial, records, result):
    formula = f"log(outcome) ~ {' + '.join(COVARIATES)}"
    found = fit(*(table.with_columns(pl.col("outcome").exp()) for table in (trial, records)), formula=formula)
    assert found.is_ratio and numbers(found) == pytest.approx(numbers(result))


def test_three_arms(fit, trial, records):
    high = TREATED & (pl.int_range(pl.len()) % 2 == 0)
    arm = pl.when(high).then(pl.lit("high")).otherwise("arm")
    table = trial.with_columns(pl.col("outcome") + 2 * high, arm=arm)
    found = fit(table, records, levels={"arm": ["control", "treated", "high"]})
    assert [row["term"] for row in found.estimates] == ["arm[treated]", "arm[high]"]
    for row, truth in zip(found.estimates, (EFFECT, EFFECT + 2), strict=True):
        assert abs(row["estimate"] - truth) < 3 * row["std_error"] < 0.6


def test_a_treatment_coded_0_and_1_needs_no_levels(fit, trial, records, result):
    found = fit(trial.with_columns(arm=TREATED.cast(int)), records, levels={})
    assert found.estimates == [result.estimates[0] | {"term": "arm"}]


@pytest.mark.parametrize("regressor", [None, KNeighborsRegressor()])
def test_missing_covariates_and_controls_drop_nobody(fit, trial, records, regressor):
    row = pl.int_range(pl.len())
    sex = pl.when(row % 9 > 0).then(pl.when(row % 2 == 0).then(pl.lit("F")).otherwise(pl.lit("M")))
    gaps = [blanked("x1", row % 5 == 0), blanked("x2", row == 1), blanked("control1", row % 2 == 0)]
    tables = [
        table.with_columns(*gaps, sex=sex).with_columns(blanked(name, row % 11 == 0) for name in CONTROLS)
        for table in (trial, records)
    ]
    levels = {"arm": ["control", "treated"], "sex": ["F", "M"]}
    found = fit(*tables, regressor, levels=levels, formula=f"outcome ~ sex + {' + '.join(COVARIATES)}")
    assert (found.n_rows, found.n_dropped, found.details["n_external"]) == (445, 0, 1905)
    terms = [row["term"] for row in found.tables["final_regression"].rows]
    assert {"missing(x1)", "missing(sex)"} < set(terms) and "missing(x2)" not in terms
    assert saved(found, "ANCOVA") > 0.1


def test_missing_outcomes_are_counted_by_arm(fit, trial, records):
    place = pl.int_range(pl.len()).over("arm")
    table = trial.with_columns(blanked("outcome", place < pl.when(TREATED).then(20).otherwise(3)))
    found = fit(table, records.with_columns(blanked("outcome", pl.int_range(pl.len()) < 5)))
    counts = [[row[key] for key in ("randomised", "missing_outcome", "analysed")] for row in found.tables["arms"].rows]
    assert counts == [[200, 3, 197], [245, 20, 225]]
    assert (found.n_rows, found.n_dropped, found.dropped) == (422, 23, {"outcome": 23})
    assert found.details["n_external"] == 1900
    assert "3 of 200 in control, 20 of 245 in treated" in found.warnings[0]


def test_rows_without_an_arm_are_left_out_and_named(fit, trial, records, result):
    found = fit(pl.concat([trial, trial[:2].with_columns(blanked("arm", pl.lit(True)))]), records)
    assert found.estimates == result.estimates and found.dropped == {"arm": 2}
    assert '"arm" is empty: 2' in found.warnings[0]


def test_treated_records_are_left_out(fit, trial, records, result):
    treated = records[:50].with_columns(pl.col("outcome") + 9, arm=pl.lit("Treated"))
    found = fit(trial, pl.concat([records.with_columns(arm=pl.lit("usual care")), treated]))
    assert found.estimates == result.estimates and found.notes[-1].endswith("treatments: 50.")


def test_a_patient_who_is_also_in_the_records_does_not_teach_their_own_twin(fit, trial, records):
    found = fit(trial, pl.concat([records, trial.drop("arm")]), KNeighborsRegressor(1))
    assert found.estimates[0]["std_error"] > 0.12
    assert "repeat a trial patient in every value: 445" in found.warnings[0]


def test_coarse_values_that_repeat_by_chance_are_not_taken_for_the_same_patient(fit, trial, records):
    coarse = [table.with_columns(pl.col("outcome", *COVARIATES).round()) for table in (trial, records)]
    assert len(coarse[0].join(coarse[1], on=["outcome", *COVARIATES[:3]], how="semi")) > 200
    assert not fit(*coarse, formula="outcome ~ x1 + x2 + x3", negative_controls=[]).warnings


def test_adjust_for_narrows_the_final_regression(fit, trial, records):
    rows = fit(trial, records, adjust_for=["x2"]).tables["final_regression"].rows
    assert [row["term"] for row in rows] == ["Intercept", "arm[treated]", "x2", "(twin)", "(shift)"]


def test_by_is_the_whole_analysis_in_each_level(fit, trial, records):
    centre = pl.when(pl.col("x1") > 0).then(pl.lit("north")).otherwise(pl.lit("south"))
    tables = [table.with_columns(centre=centre) for table in (trial, records)]
    levels = {"arm": ["control", "treated"], "centre": ["north", "south", "east"]}
    found = fit(*tables, levels=levels, top={"by": "centre"})
    alone = fit(*(table.filter(centre="south") for table in tables))
    assert found.estimates[1] == {"by": "south"} | alone.estimates[0]
    assert found.n_rows == 445 and "No estimate. Where centre is east" in found.warnings[0]
