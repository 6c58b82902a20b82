"""Whole studies on synthetic data. Each module here offers `demo() -> Demo`."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from cohortium.errors import StudyError

DEMOS = {
    "dementia": "Cox regression at three hospitals",
    "crohn": "Fine-Gray regression at four hospitals",
    "egpa": "Firth regression for a rare outcome at eight hospitals",
    "disparity": "hospital effects and a disparity at 201 hospitals",
    "long-covid": "difference in differences with negative controls at 13 hospitals",
    "twin": "a trial made more precise with hospital records",
}


@dataclass(frozen=True)
class Demo:
    study: str
    """The study file's text."""
    table: dict[str, Any]
    """Columns by name, with `site` where the study has sites."""
    external: dict[str, Any] | None = None
    compare: tuple[str, ...] = ()
    """Other estimators to show beside the study's own."""


def load_demo(name: str) -> Demo:
    if name not in DEMOS:
        raise StudyError(f'There is no demo called "{name}". Choose from {", ".join(DEMOS)}.')
    return import_module(f"{__name__}.{name.replace('-', '_')}").demo()
