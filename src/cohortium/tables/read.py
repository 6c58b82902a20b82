"""Files and frames as raw tables. Text stays text until the study says what it means."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from cohortium.errors import DataError
from cohortium.study.columns import Column
from cohortium.tables.read_layout import RawTable
from cohortium.tables.read_text import read_text
from cohortium.tables.read_typed import STATISTICAL_READERS, read_frame, read_parquet, read_statistical

__all__ = ["RawTable", "Source", "read_table"]

Source: TypeAlias = Any
"""A path, or a pandas or polars frame."""

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_COMPRESSED = (b"\x1f\x8b", b"\xfd7zX", b"(\xb5/\xfd", b"7z\xbc\xaf")


def read_table(source: Source, wanted: Sequence[str | Column] = (), name: str = "the table") -> RawTable:
    """Those `wanted` columns that a table has, in the study's spelling, or else all. `name` stands for a frame."""
    columns = [Column(each, "label") if isinstance(each, str) else each for each in wanted]
    if not isinstance(source, str | PathLike):
        return read_frame(source, columns, name)
    path = Path(source)
    try:
        return _read_file(path, columns)
    except OSError as error:
        remedy = "Check the path, and close the file if it is open."
        raise DataError(f"{path} cannot be read ({error.strerror or error}). {remedy}") from None


def _read_file(path: Path, wanted: Sequence[Column]) -> RawTable:
    """Goes by content where it can: many a file called .xls is text."""
    if path.exists() and not path.is_file():
        raise DataError(f"{path} is not a file. Give the table itself, or one file for each site.")
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise DataError(f"{path} is empty. Export the table again.")
    if start in _COMPRESSED or start[:2] in _COMPRESSED:
        raise DataError(f"{path} is compressed. Unpack it, or export the table as CSV or Parquet.")
    if start in _WORKBOOK:
        from cohortium.tables.read_excel import read_excel

        return read_excel(path, wanted)
    if start == b"PAR1" or path.suffix.lower() == ".parquet":
        return read_parquet(path, wanted)
    return read_statistical(path, wanted) if path.suffix.lower() in STATISTICAL_READERS else read_text(path, wanted)
