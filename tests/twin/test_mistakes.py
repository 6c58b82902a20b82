import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from cohortium.errors import DataError, FitError, StudyError

TREATED = pl.col("arm") == "treated"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"formula": "outcome ~ x1 + arm"}, 'treatment "arm" is listed as a covariate'),
        ({"formula": "outcome ~ x1 + x1:arm"}, 'treatment "arm" is listed as a covariate'),
        ({"formula": "outcome ~ x1 + outcome"}, '"outcome" is part of the outcome'),
        ({"formula": "outcome ~ x1 + control1"}, "both a covariate and a negative control"),
        ({"formula": "outcome ~ 1"}, "needs a baseline covariate"),
        ({"formula": "Surv(time, outcome) ~ x1"}, "without Surv"),
        ({"negative_controls": ["outcome"]}, "both the outcome and a negative control"),
        ({"negative_controls": ["arm"]}, "both the treatment and a negative control"),
        ({"negative_controls": ["a", "a"]}, "listed twice"),
        ({"negative_controls": [], "estimator": "published"}, "List at least one"),
        ({"treatment": "outcome"}, "both the outcome and the treatment"),
        ({"adjust_for": ["x9"]}, '"x9", which is not a covariate'),
        ({"top": {"by": "arm"}}, "both the treatment and the column under"),
        ({"top": {"missing_as_level": ["arm"]}}, "cannot be in missing_as_level"),
        ({"levels": {"outcome": ["a", "b", "c"]}}, "over two levels"),
    ],
)
def test_study(make_study, changes, words):
    with pytest.raises(StudyError, match=words):
        make_study(**changes)


def test_columns_missing_from_both_files_are_reported_at_once(fit, trial, records, tmp_path):
    trial.drop("x2").write_csv(tmp_path / "trial.csv")
    records.drop("control7").write_csv(tmp_path / "records.csv")
    with pytest.raises(DataError, match=r'(?s)trial\.csv.*"x2".*records\.csv.*"control7"'):
        fit(tmp_path / "trial.csv", tmp_path / "records.csv")


def test_a_file_given_twice(fit, records, tmp_path):
    with pytest.raises(DataError, match="given twice"):
        fit([tmp_path / "trial.csv"] * 2, records)


def test_a_trial_without_any_arm(fit, trial, records):
    with pytest.raises(DataError, match='no patient with an arm in column "arm"'):
        fit(trial.with_columns(arm=None), records)


def test_no_records(fit, trial):
    with pytest.raises(StudyError, match="--external"):
        fit(trial, None)


def test_named_arms_without_levels(fit, trial, records):
    with pytest.raises(DataError, match=r"under \[levels\], arm ="):
        fit(trial, records, levels={})


@pytest.mark.parametrize("size", [0, 1, 4])
def test_an_arm_too_small(fit, trial, records, size):
    with pytest.raises(FitError, match=f'Arm "treated" of "arm" is too small to fit: it has {size} '):
        fit(pl.concat([trial.filter(~TREATED), trial.filter(TREATED)[:size]]), records)


def test_too_few_patients_for_the_covariates(fit, trial, records):
    small = trial.group_by("arm").head(8)
    with pytest.raises(FitError, match=r"16 patients cannot support 10 coefficients.*adjust_for"):
        fit(small, records)
    assert fit(small, records, adjust_for=["x1"]).n_rows == 16
    with pytest.raises(FitError, match=r'Arm "control" is too small.*interactions'):
        fit(trial.group_by("arm").head(15), records, interactions=True)


def test_too_few_records(fit, trial, records):
    with pytest.raises(FitError, match="records have 4 untreated patients"):
        fit(trial, records[:4])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x1": 120 + 20 * TREATED}, 'Covariate "x1" follows from the arm'),
        ({"x1": pl.when(TREATED).then("x1")}, 'Whether "x1" is missing follows from the arm'),
        ({"x1": pl.col("x2") + TREATED}, "together determine the arm"),
        ({"x1": 2 * pl.col("outcome")}, "copy of the outcome"),
        ({"outcome": 0}, "single value within each arm"),
    ],
)
def test_trial_that_cannot_give_an_answer(fit, trial, records, change, words):
    with pytest.raises(FitError, match=words):
        fit(trial.with_columns(**change), records)


def test_two_arms_without_events_have_no_estimate_but_a_third_does(fit, trial, records):
    high = TREATED & (pl.col("x1") > 0)
    table = trial.with_columns(
        arm=pl.when(high).then(pl.lit("high")).otherwise("arm"), outcome=high & (pl.col("x2") > 0)
    )
    found = fit(table, records, levels={"arm": ["control", "treated", "high"]})
    assert [row["estimate"] is None for row in found.estimates] == [True, False]
    assert 'Arm "control" has fewer than 5' in found.warnings[0]


@pytest.mark.parametrize(
    ("regressor", "error", "words"),
    [
        (Ridge, StudyError, "such as Ridge"),
        ("forest", StudyError, "such as Ridge"),
        (LogisticRegression(), StudyError, "is a classifier"),
        (KNeighborsRegressor(5000), FitError, "KNeighborsRegressor failed on 1,905 rows"),
    ],
)
def test_regressor(fit, trial, records, regressor, error, words):
    with pytest.raises(error, match=words):
        fit(trial, records, regressor)
