"""The network gives the result of `run`, to 1e-9."""

import json

import numpy as np
import polars as pl
import pytest
from network.federation import COX, LOGISTIC, Federation, assert_same, command, patients

import cohortium

SHARED = {"model": COX | {"baseline": "shared"}, "ranges": {"time": [0, 600]}}


@pytest.mark.parametrize("sites", [2, 3])
def test_separate_processes(tmp_path, sites):
    network = Federation(tmp_path, sites, COX)
    for _ in range(network.rehearsed().rounds):
        for line in (*([*network.respond_line(site), "--yes"] for site in network.sites), network.combine_line()):
            done = command(*line)
            assert done.returncode == 0, done.stderr
    assert_same(cohortium.Result.load(network.exchange), network.rehearsed())
    assert "age" in (network.exchange / "report.html").read_text("utf-8")
    assert "sex[M]" in done.stdout


@pytest.mark.parametrize("sites", [1, 18, 200])
def test_many_sites(tmp_path, sites):
    assert Federation(tmp_path, sites).finish().n_sites == sites


@pytest.mark.parametrize("sites", [2, 3])
@pytest.mark.parametrize(
    "study",
    [
        SHARED,
        {"model": COX | {"kind": "fine-gray", "cause": 1}},
        {"model": COX | {"estimator": "meta"}},
        {"model": LOGISTIC | {"firth": True, "intervals": "profile"}},
        {"model": {"kind": "linear", "formula": "score ~ age * sex", "robust": True}},
        {"model": {"kind": "poisson", "formula": "event ~ age + offset(log(time))"}, "by": "sex"},
    ],
    ids=["shared cox", "fine-gray", "meta", "firth", "linear", "poisson by sex"],
)
def test_kinds_of_study(tmp_path, sites, study):
    network = Federation(tmp_path, sites, **study)
    result = network.finish()
    assert json.loads((network.exchange / "result.json").read_text()) == result.to_dict()
    assert result.tables.keys() == network.rehearsed().tables.keys()


def test_a_site_sees_its_own_hospital_effect_and_nobody_else_does(tmp_path):
    network = Federation(tmp_path, 12, {"kind": "hospital-effects", "formula": "event ~ age + sex"})
    network.finish()
    files = {path: path.read_bytes() for path in network.exchange.iterdir() if path.is_file()}
    views = [network.respond(site, yes=False).own for site in network.sites[:2]]
    assert views[0] and views[1] and views[0] != views[1]
    assert files == {path: path.read_bytes() for path in network.exchange.iterdir() if path.is_file()}


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("model", [COX, {"kind": "linear", "formula": "score ~ age + sex"}], ids=["cox", "linear"])
def test_units(tmp_path, model, unit):
    tables = {
        f"s{seed}": patients(seed).with_columns(pl.col("age") * unit, pl.col("score") / unit) for seed in range(3)
    }
    assert Federation(tmp_path, model=model, tables=tables).finish().estimates


@pytest.mark.parametrize(("unit", "message"), [(1e-50, '"age" are below .* too small'), (1e45, "too large to send")])
def test_absurd_units_are_refused_not_rounded(tmp_path, unit, message):
    tables = {f"s{seed}": patients(seed).with_columns(pl.col("age") * unit) for seed in range(3)}
    with pytest.raises(cohortium.CohortiumError, match=message):
        Federation(tmp_path, tables=tables).finish()


@pytest.mark.parametrize("study", [{"model": LOGISTIC}, {"model": COX}, SHARED], ids=["logistic", "cox", "shared"])
def test_tiny_and_empty_sites_and_odd_names(tmp_path, study):
    tables = {
        "St. Mary's & Co": patients(1),
        "Zürich": patients(2).with_columns(pl.when(pl.col("age") < 75).then("age")),
        "tiny": patients(3, 2),
        "empty": patients(4, 3).with_columns(age=None),
    }
    assert Federation(tmp_path, tables=tables, **study).finish().n_dropped > 3


@pytest.mark.parametrize("study", [{"model": COX}, SHARED], ids=["per-site", "shared"])
def test_a_message_for_20_covariates_is_under_200_kb(tmp_path, study):
    rng, names = np.random.default_rng(0), [f"x{index}" for index in range(20)]
    tables = {
        f"s{seed}": patients(seed, 1500).with_columns(**{name: rng.normal(size=1500) for name in names})
        for seed in range(3)
    }
    model = study["model"] | {"formula": f"Surv(time, event) ~ {' + '.join(names)}"}
    network = Federation(tmp_path, tables=tables, **(study | {"model": model}))
    network.finish()
    assert 50_000 < max(path.stat().st_size for path in network.exchange.glob("round-*")) < 200_000


def test_a_frame_and_a_study_object_do_as_well_as_files(network):
    study = cohortium.Study.load(network.study())
    for site, table in network.tables.items():
        cohortium.respond(study, table, exchange=network.exchange, site=site, key=network.key(site), yes=True)
    assert network.status().waiting == []
    network.finish()


def test_files_carried_by_hand(network, tmp_path):
    """Each party has its own folder, and mail renames what it carries."""
    for _ in range(network.rehearsed().rounds):
        network.exchange.mkdir(exist_ok=True)
        for site in network.sites:
            own = tmp_path / site / "outbox"
            own.mkdir(exist_ok=True)
            for request in network.exchange.glob("*.request"):
                (own / request.name.replace(".request", " (1).request")).write_bytes(request.read_bytes())
            network.respond(site, exchange=own)
            for answer in own.glob("*.answer"):
                answer.rename(network.exchange / f"FW {answer.name.upper()}")
        state = network.combine()
    assert_same(state.result, network.rehearsed())
