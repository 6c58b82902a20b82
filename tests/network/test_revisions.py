"""Dropping a site, and what the difference of two revisions may show."""

import json

import polars as pl
import pytest
from network.federation import Federation, patients

import cohortium
from cohortium import CohortiumError


def without(network, site):
    return {name: key for name, key in network.content["sites"].items() if name != site}


@pytest.mark.parametrize("sites", [3, 4])
def test_dropping_a_site_that_never_answers(tmp_path, sites, capsys):
    network = Federation(tmp_path, sites)
    network.respond_all(but=["miami"])
    network.revise("miami")
    assert not list(network.exchange.glob("*.answer"))
    with pytest.raises(CohortiumError, match="has closed revision 1"):
        network.respond("miami")
    capsys.readouterr()
    with pytest.raises(CohortiumError, match="sent nothing"):
        network.respond("boston", yes=False)
    review = " ".join(capsys.readouterr().out.split())
    assert "without miami" in review and "differ by somebody's data" in review
    assert ("no masks" in review) == (sites == 3)
    assert network.finish().n_sites == sites - 1


def test_the_coordinator_never_adds_a_closed_revision(network, tmp_path):
    old = network.study().read_text()
    network.respond_all(exchange=tmp_path / "by-hand")
    network.revise("miami")
    network.study().write_text(old)
    with pytest.raises(CohortiumError, match="has closed revision 1"):
        network.combine(exchange=tmp_path / "by-hand")


def test_a_revision_made_by_hand_also_stops_a_late_site(tmp_path):
    network = Federation(tmp_path, 4)
    network.respond_all(but=["miami"])
    network.share(revision=2, sites=without(network, "miami"))
    network.respond_all()
    with pytest.raises(CohortiumError, match="have moved on from revision 1"):
        network.respond("miami")
    network.finish()
    with pytest.raises(CohortiumError, match="has closed revision 1"):
        network.respond("miami")


def test_a_closure_that_went_to_the_wrong_exchange_is_made_good(tmp_path):
    network = Federation(tmp_path, 4)
    network.respond_all(but=["miami"])
    unread = network.answer("boston")
    cohortium.revise(network.study(), drop="miami", exchange=tmp_path / "slip", key=network.key("coordinator"))
    network.share(revision=2, sites=without(network, "miami"))
    network.finish()
    assert not unread.exists()
    with pytest.raises(CohortiumError, match="has closed revision 1"):
        network.respond("miami")


def test_a_changed_roster_needs_a_new_revision(tmp_path):
    network = Federation(tmp_path, 4)
    network.respond_all(but=["miami"])
    network.share(sites=without(network, "miami"))
    with pytest.raises(CohortiumError, match=r"\(without miami\).*needs a new revision"):
        network.respond("boston")


def test_a_revision_closed_during_the_review_gets_no_answer(network, monkeypatch):
    def approve_late(question):
        network.revise("miami")
        return "yes"

    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", approve_late)
    with pytest.raises(CohortiumError, match="has closed"):
        network.respond("miami", yes=False)
    assert not list(network.exchange.glob("*.answer"))


def test_new_data_in_a_new_revision_keeps_the_earlier_result(network):
    first = network.finish()
    pl.concat([patients(0), patients(50, 40)]).write_csv(network.data("boston"))
    network.revise()
    assert network.finish().n_rows == first.n_rows + 40
    (kept,) = network.exchange.glob("result-earlier-*.json")
    assert json.loads(kept.read_text()) == first.to_dict()


def test_an_earlier_revisions_answers_are_not_faults(network):
    network.finish()
    network.revise()
    assert ".answer" not in network.status().text
    network.respond_all()
    for _ in range(2):
        assert ".answer" not in network.combine().text


def test_an_earlier_report_never_passes_for_the_current_one(network, tmp_path):
    first = network.finish()
    (old := tmp_path / "old.toml").write_text(network.study().read_text())
    forest, own = (network.exchange / "figures" / name for name in ("forest.svg", "own.svg"))
    own.write_text("the coordinator's own")
    network.revise("miami")
    network.respond_all()
    assert forest.exists()
    network.combine()
    assert own.exists() and not forest.exists()
    network.finish()
    state = cohortium.combine(old, exchange=network.exchange, key=network.key("coordinator"))
    assert state.result == first and "since been closed" in state.text
    assert cohortium.Result.load(network.exchange).n_rows == 240
    assert [cohortium.Result.load(path).n_rows for path in network.exchange.glob("result-earlier-*")] == [360]


def test_a_few_changed_patients_need_a_consent_by_name(network):
    network.finish()
    pl.concat([patients(0), patients(50, 1)]).write_csv(network.data("boston"))
    network.revise()
    with pytest.raises(CohortiumError, match=r"fewer than 9 rows.*--consent small-difference"):
        network.respond("boston")
    network.finish(consent="small-difference")


@pytest.mark.parametrize(
    "table", [patients(9, 3), patients(9).with_columns(sex=pl.Series(["M"] + ["F"] * 119))], ids=["tiny", "one man"]
)
def test_a_site_that_relied_on_the_masks_is_not_subtracted(tmp_path, table):
    network = Federation(tmp_path, tables={f"s{seed}": patients(seed) for seed in range(3)} | {"small": table})
    network.finish()
    network.revise("small")
    network.respond_all()
    with pytest.raises(CohortiumError, match=r"without small.*--consent small-difference"):
        network.combine()
    assert network.status().round == 1
    network.combine(consent=["small-difference"])
    network.finish()


def test_a_site_that_could_stand_alone_may_leave_later(tmp_path):
    network = Federation(tmp_path, tables={f"s{seed}": patients(seed) for seed in range(3)} | {"small": patients(9, 3)})
    network.finish()
    network.revise("s0")
    assert network.finish().n_sites == 3


def test_revise_keeps_comments_overwrites_nothing_and_can_be_repeated(network):
    network.study().write_text("# agreed in May\n" + network.study().read_text())
    options = {"exchange": network.exchange, "key": network.key("coordinator")}
    with pytest.raises(CohortiumError, match='does not list "miama"'):
        cohortium.revise(network.study(), drop=["miama"], **options)
    assert not network.exchange.exists()
    path = cohortium.revise(network.study(), drop="miami", **options)
    assert path == cohortium.revise(network.study(), drop="miami", **options)
    assert path.name == "study-revision-2.toml" and path.read_text().startswith("# agreed in May")
    with pytest.raises(CohortiumError, match="not overwritten"):
        cohortium.revise(network.study(), drop="boston", **options)
    assert cohortium.revise(path, **options).name == "study-revision-3.toml"


def test_a_new_covariate_that_one_patient_lacks_needs_a_consent_by_name(network):
    """The two means of age would differ by that patient's."""
    patients(0).with_columns(score=pl.Series([None, *patients(0)["score"][1:]])).write_csv(network.data("boston"))
    network.finish()
    network.revise()
    network.share(model={"kind": "logistic", "formula": "event ~ age + sex + score"})
    with pytest.raises(CohortiumError, match=r"fewer than 12 rows.*--consent small-difference"):
        network.respond("boston")
    assert "has answered round 1" in network.respond("denver").text
