"""Whole studies on synthetic data. Each module here offers `demo() -> Demo`."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from cohortium.errors import CohortiumError, StudyError
from cohortium.files import replacing, write_atomically

DEFAULT_DEMO = "dementia"
DEMOS = {
    "dementia": "Cox regression at three hospitals",
    "crohn": "Fine-Gray regression at four hospitals",
    "egpa": "Firth regression for a rare outcome at eight hospitals",
    "disparity": "hospital effects and a disparity at 201 hospitals",
    "long-covid": "difference in differences with negative controls at 13 hospitals",
    "twin": "a trial made more precise with hospital records",
}
_FIRST_LINE = b"# `cohortium demo` wrote this file and will replace it. Remove this line to keep your changes."


@dataclass(frozen=True)
class Demo:
    study: str
    """The study file's text."""
    table: dict[str, Any]
    """Columns by name, with `site` where the study has sites."""
    external: dict[str, Any] | None = None
    compare: tuple[str, ...] = ()
    """Other estimators to show beside the study's own."""

    def write(self, folder: Path) -> tuple[Path, Path, Path | None]:
        """Returns the study file, the table and the external records."""
        import polars as pl

        study, data, external = (folder / name for name in ("study.toml", "data.csv", "external.csv"))
        if not (study.is_file() and study.read_bytes().startswith(_FIRST_LINE)):
            for path in filter(Path.exists, (study, data, external)):
                raise CohortiumError(f"{path} is not a demo's, and would be replaced. Give --out another folder.")
        write_atomically(study, _FIRST_LINE + b"\n" + self.study.encode())
        for path, table in ((data, self.table), (external, self.external)):
            if table is not None:
                with replacing(path) as scratch:
                    pl.DataFrame(table, nan_to_null=True).write_csv(scratch)
        return study, data, None if self.external is None else external


def load_demo(name: str) -> Demo:
    if name not in DEMOS:
        raise StudyError(f'There is no demo called "{name}". Choose from {", ".join(DEMOS)}.')
    return import_module(f"{__name__}.{name.replace('-', '_')}").demo()
