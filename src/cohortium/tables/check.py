"""Checking a raw table against the study, and turning its columns into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cohortium.arrays import Array
from cohortium.errors import DataError
from cohortium.study.columns import MISSING_LEVEL, Column
from cohortium.tables.read import RawTable

_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


@dataclass(frozen=True)
class Table:
    """Every row of a checked table. Numbers are float64, NaN if missing; levels and labels are codes, -1 if missing."""

    name: str
    n_rows: int
    columns: dict[str, Array]
    missing: dict[str, Array]
    """Which rows are missing, for the columns that have any."""
    labels: dict[str, list[str]]
    """The text behind the codes of each column of kind `label`."""


def check_table(raw: RawTable, columns: Sequence[Column]) -> Table:
    """Raise one DataError that lists everything wrong with the table."""
    table = Table(raw.name, raw.frame.height, {}, {}, {})
    problems = []

    def complain(column: Column, bad: Array, what: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            problems.append(
                f'{raw.name}: column "{column.name}" has {bad.sum()} values {what}: '
                f'"{raw.frame[column.name][row]}" (first in row {raw.row_number(row)}).'
            )

    for column in columns:
        if column.name not in raw.frame.columns:
            problems.append(f'{raw.name}: column "{column.name}" is missing.')
            continue
        series = raw.frame[column.name]
        if column.kind in ("category", "label"):
            text = series.cast(pl.String)
            levels = list(column.levels) or sorted(text.drop_nulls().unique())
            if column.missing == "level":
                text = text.fill_null(MISSING_LEVEL)
            values = text.cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
            missing = text.is_null().to_numpy()
            complain(column, (values < 0) & ~missing, "that the study does not declare")
            table.labels[column.name] = levels
        else:
            if series.dtype == pl.String:
                series = series.str.to_lowercase().replace(_WORDS)
                complain(
                    column,
                    (series.cast(pl.Float64, strict=False).is_null() & series.is_not_null()).to_numpy(),
                    "of text",
                )
            values = series.cast(pl.Float64, strict=False).to_numpy()
            missing = np.isnan(values)
            complain(column, np.isinf(values), "that are infinite")
            if column.kind == "binary":
                complain(column, (values != 0) & (values != 1) & ~missing, "other than 0 and 1")
        table.columns[column.name] = values
        if missing.any():
            table.missing[column.name] = missing
    if problems:
        raise DataError("\n".join(problems))
    return table
