import pytest
from network.federation import Federation

import cohortium


@pytest.fixture(autouse=True)
def quick_report(request, monkeypatch, tmp_path):
    """Drawing takes longer than a whole study. Commands that run in their own process still do it."""
    monkeypatch.chdir(tmp_path)

    def save(result, folder):
        (figures := tmp_path.joinpath(folder, "figures")).mkdir()
        (figures / "forest.svg").write_text("<svg/>")

    monkeypatch.setattr(cohortium.Result, "save", save)


@pytest.fixture
def network(tmp_path):
    return Federation(tmp_path)


@pytest.fixture
def in_round_two(network):
    network.respond_all()
    assert network.combine().round == 2
    return network
