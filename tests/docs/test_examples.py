"""Runs the examples of README.md and docs/, each page from top to bottom in a folder of its own.

```toml title="study.toml"   writes that file, in any language
```toml                      must parse, and be a valid study if it has a name and a model
```sh, ```python             run; Python blocks of a page share their variables
```sh fails                  must fail, without a traceback
```sh norun                  is not run, but its commands and options must exist
```text output               each line occurs in the output of the block before; ... stands for anything
<!-- setup: COMMAND -->      runs without being shown
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
import typer

from cohortium import Study
from cohortium.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"^ *```(?P<language>\w*)(?P<flags>[^\n]*)\n(?P<code>.*?)^ *```$|^<!-- setup: (?P<setup>.*?) -->$",
    re.MULTILINE | re.DOTALL,
)
COMMANDS = typer.main.get_command(app).commands

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def options_of(command):
    return {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}


def run_shell(code, must_fail=False):
    bash = shutil.which("bash") or pytest.skip("the examples need bash")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [bash, "-e", "-o", "pipefail", "-c", code],
        env=os.environ | {"PATH": path, "PYTHONUTF8": "1", "COLUMNS": "120"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=900,
    )
    assert (done.returncode != 0) == must_fail, f"{code}\n{done.stdout}"
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def run_python(code, variables, name):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile(code, name, "exec"), variables)
    return output.getvalue()


def assert_shown(expected, output):
    flat = " ".join(output.split())
    for line in expected.splitlines():
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
        assert re.search(pattern, flat), f"{line!r} is not in:\n{output}"


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    variables, output = {}, ""
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        language, flags, code = block["language"], block["flags"] or "", textwrap.dedent(block["code"] or "")
        if block["setup"]:
            run_shell(block["setup"])
        elif title := re.search(r'title="(.+?)"', flags):
            Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(title[1]).write_text(code, encoding="utf-8")
        elif "norun" in flags:
            compile(code if language == "python" else "", page.name, "exec")
        elif language == "toml":
            if {"name", "model"} <= set(content := tomllib.loads(code)):
                Study.from_dict(content, page.name)
        elif language in ("sh", "bash"):
            output = run_shell(code, must_fail="fails" in flags)
        elif language == "python":
            output = run_python(code, variables, page.name)
        elif "output" in flags:
            assert_shown(code, output)


@each_page
def test_commands_and_options_exist(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    for name, rest in re.findall(r"(?:^ *|`|\$\(|bin/)cohortium ([a-z]+)([^\n`|;&)#]*)", text, re.MULTILINE):
        assert name in COMMANDS
        assert set(re.findall(r"--[a-z-]+", rest)) <= options_of(COMMANDS[name]) | {"--help"}, name + rest


@each_page
def test_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
