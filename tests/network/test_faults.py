"""Each fault gets a message that names the site and the remedy, and the study goes on to the right result."""

import shutil
from dataclasses import replace

import polars as pl
import pytest
import tomlkit
from network.federation import COX, LOGISTIC, Federation, command, patients

import cohortium
from cohortium import CohortiumError
from cohortium.network import codec, messages
from cohortium.network.keys import load_key


def flipped(content, position):
    edited = bytearray(content)
    edited[position] ^= 1
    return bytes(edited)


DAMAGE = {
    "empty": (lambda content: b"", "cut short"),
    "truncated": (lambda content: content[: len(content) // 2], "cut short"),
    "edited body": (lambda content: flipped(content, -200), "edited"),
    "edited header": (lambda content: content.replace(b'"revision": 1', b'"revision": 2'), "edited"),
    "line ends": (lambda content: content.replace(b"\n", b"\r\n"), "damaged"),
    "newer format": (lambda content: content.replace(b"message 1", b"message 2"), "format 2.*same version"),
}


def test_a_missing_answer(network):
    network.respond_all(but=["denver"])
    with pytest.raises(CohortiumError, match=r"(?s)Waiting for: denver.*respond.*--drop"):
        network.combine()
    assert (network.status().answered, network.status().waiting) == (["boston", "miami"], ["denver"])
    network.finish()


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_answer_is_sent_again_unchanged(network, damage):
    change, words = DAMAGE[damage]
    network.respond_all()
    path = network.answer("denver")
    content = path.read_bytes()
    path.write_bytes(change(content))
    with pytest.raises(CohortiumError, match=f'Site "denver": .*{words}.*`respond` again'):
        network.combine()
    assert network.status().waiting == ["denver"]
    network.finish()
    assert path.read_bytes() == content


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_request_is_written_again_unchanged(in_round_two, damage):
    network, path = in_round_two, in_round_two.request()
    content = path.read_bytes()
    path.write_bytes(DAMAGE[damage][0](content))
    with pytest.raises(CohortiumError, match=r'(?s)Site "boston" sent nothing.*`combine` again'):
        network.respond("boston")
    network.combine()
    assert path.read_bytes() == content
    network.finish()


def test_a_damaged_copy_of_a_request_does_not_hold_up_the_sound_one(in_round_two):
    path = in_round_two.request()
    path.with_name(f"{path.stem} (1).request").write_bytes(path.read_bytes()[:99])
    assert in_round_two.respond("boston").round == 2


def test_a_lost_request_and_lost_old_answers(in_round_two):
    network = in_round_two
    network.respond("boston")
    for path in (network.request(), *network.exchange.glob("round-1.*")):
        path.unlink()
    with pytest.raises(CohortiumError, match="round 2: 1 of 3"):
        network.combine()
    network.finish()


def test_a_duplicate_counts_once(network):
    network.respond_all()
    shutil.copy(network.answer("boston"), network.exchange / "copy of boston.answer")
    assert 'duplicate of the answer of site "boston", which counts once' in network.combine().text
    network.finish()


def test_a_duplicate_in_place_of_another_sites_answer(network):
    network.respond_all()
    shutil.copy(network.answer("boston"), network.answer("miami"))
    with pytest.raises(CohortiumError, match=r'Site "miami": .*duplicate of the answer of site "boston"'):
        network.combine()
    network.finish()


def test_two_different_answers_from_one_site_are_never_added(network, tmp_path):
    network.respond_all()
    (tmp_path / "miami" / "private.key.ledger").unlink()
    patients(99).write_csv(network.data("miami"))
    network.respond("miami", exchange=tmp_path / "elsewhere")
    shutil.copy(next((tmp_path / "elsewhere").iterdir()), network.exchange / "second.answer")
    with pytest.raises(CohortiumError, match=r'Site "miami": .*different data.*revise'):
        network.combine()
    network.revise()
    network.finish()


def test_an_answer_from_another_round(in_round_two):
    network = in_round_two
    network.respond_all()
    shutil.copy(network.answer("miami", 1), network.answer("miami", 2))
    with pytest.raises(CohortiumError, match=r'Site "miami": .*answers round 1, not round 2.*`respond` again'):
        network.combine()
    network.finish()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"name": "other"}, 'another study, "other"'),
        ({"revision": 2}, "revision 2 of the study, not revision 1"),
        ({"model": LOGISTIC | {"formula": "event ~ age"}}, 'differs from .* in "model"'),
        ({"levels": {"sex": ["M", "F"]}}, 'in "levels"'),
        ({"privacy": {"min_cell": 3}}, 'in "privacy"'),
    ],
)
def test_a_study_file_that_differs_at_one_site(network, change, words):
    network.edit("boston", **change)
    network.respond_all()
    with pytest.raises(CohortiumError, match=f'Site "boston": .*{words}.*coordinator\'s study file'):
        network.combine()
    network.share()
    network.finish()


def test_a_roster_that_differs_at_one_site(network):
    network.edit("boston", sites={site: network.content["sites"][site] for site in ("boston", "miami")})
    network.respond_all()
    with pytest.raises(CohortiumError, match=r'Site "boston": .* in "sites"'):
        network.combine()
    network.share()
    network.finish()


def test_comments_key_order_line_ends_and_defaults_do_not_count(network):
    def reverse(content):
        return {key: reverse(value) if isinstance(value, dict) else value for key, value in reversed(content.items())}

    text = "# ours\n" + tomlkit.dumps(reverse(network.content | {"revision": 1, "privacy": {"min_cell": 5}}))
    network.study("miami").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert network.finish().n_sites == 3


def test_the_order_of_time_varying_terms_does_not_count(tmp_path):
    network = Federation(tmp_path, model=COX | {"changes": {"age": [100], "sex": [150]}})
    network.edit("miami", model=COX | {"changes": {"sex": [150], "age": [100]}})
    assert len(network.finish().estimates) == 4


def test_a_wrong_key(network):
    with pytest.raises(CohortiumError, match=r'wrong key for site "boston".*belongs to site "miami"'):
        network.respond("boston", key=network.key("miami"))
    with pytest.raises(CohortiumError, match="wrong key for the coordinator"):
        network.combine(key=network.key("miami"))
    assert not network.exchange.exists()
    network.finish()


def test_an_answer_signed_with_an_unlisted_key(network, tmp_path):
    network.edit("boston", sites=network.content["sites"] | {"boston": cohortium.keygen(tmp_path / "new.key")})
    network.respond("boston", key=tmp_path / "new.key")
    network.respond_all(but=["boston"])
    with pytest.raises(CohortiumError, match=r'Site "boston": .*wrong key'):
        network.combine()
    network.share()
    network.finish()


CHANGES = {
    "one value": lambda table: table.with_columns(table["age"].scatter(5, 61.0)),
    "one outcome": lambda table: table.with_columns(table["event"].scatter(5, 1 - table["event"][5])),
    "one row fewer": lambda table: table[1:],
    "one row twice": lambda table: pl.concat([table, table[:1]]),
    "values swapped": lambda table: table.with_columns(table["age"].reverse()),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("ledger", ["kept", "lost"])
def test_data_changed_between_rounds(in_round_two, change, ledger):
    network = in_round_two
    if ledger == "lost":
        network.key("denver").with_suffix(".key.ledger").unlink()
    CHANGES[change](patients(1)).write_csv(network.data("denver"))
    with pytest.raises(CohortiumError, match=r'Site "denver" sent nothing: its data have changed.*new revision'):
        network.respond("denver")
    patients(1).write_csv(network.data("denver"))
    network.finish()


@pytest.mark.parametrize("memory", ["ledger", "exchange"])
def test_one_request_is_never_answered_in_two_ways(network, memory):
    network.respond("denver")
    (network.answer("denver") if memory == "ledger" else network.key("denver").with_suffix(".key.ledger")).unlink()
    patients(99).write_csv(network.data("denver"))
    with pytest.raises(CohortiumError, match="data have changed"):
        network.respond("denver")


def test_another_export_of_the_same_patients_is_no_change(in_round_two):
    network = in_round_two
    table = network.tables["denver"].reverse().select(pl.all(), unused=1)
    table.select(reversed(table.columns)).write_csv(network.data("denver"), separator=";")
    assert network.finish().n_rows == 360


@pytest.mark.parametrize("name", ["../boston", "a/b", "a\\b", "/etc/x", "C:x", "..", ".hidden", ""])
def test_a_site_name_that_looks_like_a_path(network, name):
    with pytest.raises(CohortiumError, match=r"is not listed under \[sites\]"):
        cohortium.respond(
            network.study(), network.data("boston"), exchange=network.exchange, site=name, key=network.key("boston")
        )
    network.edit("boston", sites={name: network.content["sites"]["boston"]})
    with pytest.raises(CohortiumError, match="cannot name a site"):
        network.respond("boston")
    assert not network.exchange.exists()


@pytest.mark.parametrize("renamed", [False, True])
def test_a_request_from_another_study(in_round_two, tmp_path, renamed):
    network, other = in_round_two, Federation(tmp_path / "other", model=COX)
    other.respond_all()
    other.combine()
    ours = network.request()
    ours.unlink()
    stray = shutil.copy(other.request(), ours if renamed else network.exchange / other.request().name)
    with pytest.raises(CohortiumError, match=r'(?s)Site "miami" sent nothing.*does not belong to the approved study'):
        network.respond("miami")
    assert stray.name in network.status().text
    network.combine()
    network.finish()


def test_a_request_signed_by_somebody_else(in_round_two):
    network = in_round_two
    real, key = messages.parse(network.request().read_bytes()), load_key(network.key("boston"))
    network.request().write_bytes(messages.sign(replace(real.header, signer=str(key.public)), real.body, key).content)
    with pytest.raises(CohortiumError, match="not signed with the coordinator's key"):
        network.respond("miami")
    network.combine()
    network.finish()


def test_a_second_request_for_an_answered_round(in_round_two):
    network = in_round_two
    network.respond("miami")
    real = messages.parse(network.request().read_bytes())
    request, sent, tags = codec.decode(real.body)
    body = codec.encode([request.then(request.stage, extra=1), sent, tags])
    network.request().write_bytes(messages.sign(real.header, body, load_key(network.key("coordinator"))).content)
    with pytest.raises(CohortiumError, match="never answers a round in two ways"):
        network.respond("miami")


def test_a_study_that_cannot_be_fitted_stops_for_everybody(tmp_path):
    tables = {f"s{seed}": patients(seed).with_columns(sex=pl.lit("F")) for seed in range(3)}
    tables["s0"][0, "sex"] = "M"
    network = Federation(tmp_path, tables=tables)
    network.respond_all()
    for step in (network.combine, network.combine, lambda: network.respond("s1", watch=True)):
        with pytest.raises(CohortiumError, match=r"(?s)stopped at round 1.*fewer than 5.*revise"):
            step()
    assert "stopped" in network.status().text
    assert not (network.exchange / "result.json").exists()
    network.revise()
    network.share(model=LOGISTIC | {"formula": "event ~ age"})
    network.finish()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": LOGISTIC | {"estimator": "pooled"}}, "only `run`"),
        ({"model": COX | {"baseline": "shared"}}, r"time = \[0, longest\] under \[ranges\]"),
        ({"model": {"kind": "twin", "formula": "y ~ x", "treatment": "t", "negative_controls": ["c"]}}, "one place"),
        ({"coordinator": "cohortium1abc"}, "key of the coordinator is mistyped"),
        ({"sites": {}}, r"add \[sites\]"),
    ],
)
def test_studies_that_cannot_run_between_machines(network, change, words):
    network.edit("coordinator", **change)
    with pytest.raises(CohortiumError, match=words):
        network.combine()


def test_two_sites_cannot_share_a_key(network):
    network.share(sites=network.content["sites"] | {"miami": network.content["sites"]["boston"]})
    with pytest.raises(CohortiumError, match='"boston" and "miami" have the same key'):
        network.respond("boston")


def test_a_fault_ends_the_command_without_a_traceback(network):
    network.respond("boston")
    network.answer("boston").write_bytes(b"\x1b[2J")
    done = command(*network.combine_line())
    assert done.returncode == 1 and 'Site "boston"' in done.stderr and "Traceback" not in done.stderr


def test_an_answer_too_large_to_be_read_is_not_sent(network, monkeypatch):
    monkeypatch.setattr("cohortium.network.answers.MAX_FILE_BYTES", 100)
    with pytest.raises(CohortiumError, match=r'Site "boston" sent nothing.*fewer terms'):
        network.respond("boston")
    assert not network.exchange.exists()
