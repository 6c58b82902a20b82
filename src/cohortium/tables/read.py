"""Files and frames as raw tables. Text stays text until the study says what it means."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from cohortium.errors import DataError

Source: TypeAlias = Any
"""A path, or a pandas or polars frame."""


@dataclass(frozen=True)
class RawTable:
    name: str
    frame: pl.DataFrame
    first_row: int = 1

    def row_number(self, index: int) -> int:
        """The row as the user would count it: in a spreadsheet, the header is row 1."""
        return index + self.first_row


def read_table(source: Source, wanted: Sequence[str] = (), name: str = "the table") -> RawTable:
    """Read a table, at least its `wanted` columns, which get the study's spelling; `name` stands for a frame."""
    if isinstance(source, str | PathLike):
        path = Path(source)
        try:
            if path.suffix.lower() == ".parquet":
                return RawTable(str(path), pl.read_parquet(path, glob=False))
            return RawTable(str(path), pl.read_csv(path, infer_schema=False, glob=False), 2)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise DataError(f"{path} cannot be read: {error}") from None
    return RawTable(name, source if isinstance(source, pl.DataFrame) else pl.from_pandas(source))
