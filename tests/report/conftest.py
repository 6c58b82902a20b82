import os
import shutil
from functools import cache

import pytest
from report import made_up
from typer.testing import CliRunner

from cohortium.cli import app

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """The saved folder of a made-up result or of a demo, made once."""

    @cache
    def saved(name):
        folder = tmp_path_factory.mktemp(name)
        if name in made_up.ALL:
            made_up.ALL[name]().save(folder)
        else:
            CliRunner().invoke(app, ["demo", name, "--out", str(folder)], catch_exceptions=False)
        return folder

    return saved


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)
