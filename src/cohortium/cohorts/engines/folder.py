"""A database kept as a folder, with a file or a folder of files for each table."""

from pathlib import Path
from typing import Literal, NamedTuple

from cohortium.errors import DataError

Format = Literal["parquet", "csv"]
ENDINGS: dict[str, Format] = {
    ".parquet": "parquet",
    ".csv": "csv",
    ".csv.gz": "csv",
    ".tsv": "csv",
    ".tsv.gz": "csv",
    ".txt": "csv",
}


class TableFiles(NamedTuple):
    home: Path
    format: Format
    paths: list[Path]


def find_table(folder: Path, name: str) -> TableFiles | None:
    names = {name, *(name + ending for ending in ENDINGS)}
    homes = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if not homes:
        return None
    if len(homes) > 1:
        raise DataError(f'{folder} holds the table "{name}" twice: {homes[0].name} and {homes[1].name}. Remove one.')
    home = homes[0]
    if (home / "_delta_log").exists():
        raise DataError(f"{home} is a Delta table, whose files include deleted rows. Read it through Spark's catalog.")
    # Writers keep their logs and unfinished parts under names that start with _ or a dot.
    inside = (path for path in home.rglob("*") if not any(p[0] in "_." for p in path.relative_to(home).parts))
    paths = sorted(path for path in (inside if home.is_dir() else [home]) if path.is_file())
    formats = {_format(path) for path in paths}
    if len(formats) != 1 or (only := formats.pop()) is None:
        raise DataError(f"{home} must hold .parquet files or .csv files, and nothing else.")
    return TableFiles(home, only, paths)


def _format(path: Path) -> Format | None:
    return next((kind for ending, kind in ENDINGS.items() if path.name.lower().endswith(ending)), None)
