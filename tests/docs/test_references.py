"""The reference pages name everything that there is."""

import re
from dataclasses import fields
from pathlib import Path

import cohortium
from cohortium.cli import COMMANDS
from cohortium.demos import DEMOS
from cohortium.study.models import KINDS, model_class
from cohortium.study.study import Disparity, Privacy


def unnamed(page, names):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    return [name for name in names if not re.search(rf"`\[?{name}\b", text)]


def test_every_key_of_the_study_file():
    sections = [cohortium.Study, Privacy, Disparity, *map(model_class, KINDS)]
    assert not unnamed("study-file.md", [*KINDS, *(key for section in sections for key in section.model_fields)])


def test_every_command_and_demo():
    assert not unnamed("commands.md", [*COMMANDS, *DEMOS])


def test_every_public_name():
    assert not unnamed("python.md", [*cohortium.__all__, *(field.name for field in fields(cohortium.Result))])
