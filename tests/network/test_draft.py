import numpy as np
import polars as pl
import pytest
from network.federation import command, patients

import cohortium
from cohortium import CohortiumError, Study

TABLE = patients(0, 400).drop("score")


def drafted(table, **options):
    return Study.from_toml(cohortium.init(table, **options))


def test_a_draft_runs_as_it_stands(tmp_path):
    table = TABLE.with_columns(
        site=pl.Series(["a", "b", "c", "d"] * 100),
        patient_id=pl.int_range(400),
        admitted=pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(400)),
        note=pl.format("seen {} times", pl.int_range(400)),
    )
    table.write_csv(tmp_path / "lung.csv")
    done = command("init", tmp_path / "lung.csv", "--out", tmp_path / "study.toml")
    assert done.returncode == 0, done.stderr
    study = Study.load(tmp_path / "study.toml")
    assert (study.name, study.model.kind, study.model.formula) == ("lung", "cox", "Surv(time, event) ~ age + sex")
    assert cohortium.fit(study, tmp_path / "lung.csv").n_sites == 4
    assert "seen" not in (tmp_path / "study.toml").read_text()


@pytest.mark.parametrize(
    ("table", "options", "kind", "response", "levels"),
    [
        (TABLE.drop("time"), {}, "logistic", "event", None),
        (TABLE.rename({"time": "time_to_event"}), {}, "cox", "Surv(time_to_event, event)", None),
        (TABLE.with_columns(pl.col("event") + 1), {}, "cox", "Surv(time, event)", ("1", "2")),
        (TABLE.with_columns(event=pl.int_range(400) % 3), {}, "fine-gray", "Surv(time, event)", None),
        (
            TABLE.with_columns(pl.col("event").replace_strict({0: "alive", 1: "dead"})),
            {},
            "cox",
            "Surv(time, event)",
            ("alive", "dead"),
        ),
        (TABLE, {"outcome": "AGE"}, "linear", "age", None),
        (TABLE.with_columns(visits=np.arange(400) % 9), {"outcome": "visits"}, "poisson", "visits", None),
        (TABLE.rename({"time": "t 1", "event": "e"}), {"time": "t 1", "outcome": "e"}, "cox", "Surv(`t 1`, e)", None),
    ],
)
def test_the_model_follows_the_outcome(table, options, kind, response, levels):
    study = drafted(table, **options)
    assert (study.model.kind, study.model.formula.split(" ~ ")[0]) == (kind, response)
    assert study.levels.get("event") == levels


def test_levels_are_kept_as_text_with_one_spelling_each():
    table = TABLE.with_columns(
        ward=pl.Series(["01", "02", "02", "10"] * 100),
        **{'a "b"\\ c': pl.Series(["None", "none ", 'x"\n[sites]', "NA"] * 100)},
    )
    levels = drafted(table).levels
    assert levels["ward"] == ("02", "01", "10")
    assert levels['a "b"\\ c'] == ("None", 'x" [sites]')


def test_a_column_that_is_left_out_is_named_with_the_reason():
    table = TABLE.with_columns(TABLE["age"].cast(pl.String).scatter(6, "about 60"))
    assert '# Left out: "age", as row 7 is not a plain number' in cohortium.init(table)


def test_mistakes(tmp_path):
    with pytest.raises(CohortiumError, match=r'no column "dead". It has "time"'):
        drafted(TABLE, outcome="dead")
    with pytest.raises(CohortiumError, match="two columns"):
        drafted(TABLE.select("age"))
    (tmp_path / "study.toml").write_text("mine")
    with pytest.raises(CohortiumError, match="not overwritten"):
        cohortium.init(TABLE, out=tmp_path / "study.toml")
