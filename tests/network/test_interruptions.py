"""A command can be killed at any moment, repeated, raced, or left to watch."""

import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from network.federation import Federation, assert_same, patients

import cohortium
from cohortium.network.exchange import Folder
from cohortium.network.ledger import Ledger


class Killed(BaseException):
    pass


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_kill_before_or_after_any_write_loses_nothing(tmp_path, monkeypatch):
    moments = {"left": 0}

    def mortal(write):
        def moment():
            moments["left"] -= 1
            if moments["left"] == 0:
                raise Killed

        def wrapped(*given):
            moment()
            outcome = write(*given)
            moment()
            return outcome

        return wrapped

    for owner, name in ((Folder, "_write"), (Ledger, "record")):
        monkeypatch.setattr(owner, name, mortal(getattr(owner, name)))
    for moment in itertools.count(1):
        network = Federation(tmp_path / str(moment), 2)
        moments["left"] = moment
        try:
            network.finish()
            break
        except Killed:
            before = contents(network.exchange)
            network.finish()
            assert before.items() <= contents(network.exchange).items()
            assert (network.exchange / "figures" / "forest.svg").exists()
    assert moment > 24


def test_repeating_any_step_changes_nothing(network):
    while not network.status().result:
        for step in (network.respond_all, network.combine):
            step()
            before = contents(network.exchange)
            step()
            assert contents(network.exchange) == before
    (network.exchange / "result.json").unlink()
    network.combine()
    assert contents(network.exchange) == before


def test_scratch_files_and_litter_are_ignored(network):
    network.respond_all()
    for name in (".0a1b.partial.answer", f"._{network.answer('miami').name}", "Thumbs.db", "notes.txt"):
        (network.exchange / name).write_bytes(b"\0")
    assert "Not used" not in network.combine().text


def test_of_two_racing_commands_with_different_data_one_wins(network, monkeypatch):
    def other_command_goes_first(question):
        patients(99).write_csv(network.data("boston"))
        network.respond("boston")
        sent.append(network.answer("boston").read_bytes())
        return "yes"

    sent = []
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", other_command_goes_first)
    with pytest.raises(cohortium.CohortiumError, match="data have changed"):
        network.respond("boston", yes=False)
    assert [network.answer("boston").read_bytes()] == sent


def test_watching_asks_once_and_outlasts_a_damaged_file(network, monkeypatch):
    def pause(seconds):
        assert time.monotonic() < deadline
        time.sleep(seconds)

    questions, deadline = [], time.monotonic() + 120
    monkeypatch.setattr("cohortium.network.watch.sleep", pause)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda question: questions.append(question) or "yes")
    network.respond("miami")
    network.answer("miami").write_bytes(b"half")
    with ThreadPoolExecutor(4) as pool:
        coordinator = pool.submit(network.combine, watch=True)
        sites = [pool.submit(network.respond, site, watch=True, yes=False) for site in network.sites]
        for watcher in (coordinator, *sites):
            assert_same(watcher.result().result, network.rehearsed())
    assert len(questions) == 3


def test_a_watching_process_is_killed_and_started_again(network):
    def start():
        line = [sys.executable, "-m", "cohortium", *map(str, network.respond_line("boston")), "--yes", "--watch"]
        return subprocess.Popen(line, stdout=subprocess.PIPE, text=True)

    def wait_for_boston():
        deadline = time.monotonic() + 120
        while "boston" not in network.status().answered:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    with start() as first:
        try:
            wait_for_boston()
        finally:
            first.kill()
    with start() as second:
        try:
            while not network.status().result:
                network.respond_all(but=["boston"])
                wait_for_boston()
                network.combine()
            assert "finished" in second.communicate(timeout=120)[0]
        finally:
            second.kill()
    assert_same(network.status().result, network.rehearsed())
