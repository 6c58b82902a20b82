"""Checking a raw table against the study, and turning its columns into arrays."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cohortium.arrays import Array
from cohortium.errors import DataError
from cohortium.parallel import in_parallel
from cohortium.study.columns import MISSING_LEVEL, Column
from cohortium.tables.check_levels import MISSING, UNDECLARED, label_codes, level_codes
from cohortium.tables.check_numbers import Fault, check_numbers, parse_numbers
from cohortium.tables.read_layout import RawTable
from cohortium.tables.spelling import folded_name, listed, quoted

_EXAMPLES = 3


@dataclass(frozen=True)
class Table:
    """Every row of a checked table. Numbers are float64, NaN if missing; levels and labels are codes, -1 if missing.

    The arrays may be the user's own memory, and are not to be written to.
    """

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
    present = {series.name: series for series in raw.frame}
    problems = _absent(raw, [column.name for column in columns if column.name not in present])

    def problems_of(column: Column) -> list[str]:
        if wrong := _wrong_type(present[column.name].dtype, column):
            return [f"column {quoted(column.name)} {wrong}"]
        read = _read_numbers if column.is_number else _read_codes
        return [_describe(raw, column, fault) for fault in read(raw, column, table)]

    found = [column for column in columns if column.name in present]
    # The last column, the sites, is the slowest, so it goes first.
    for each in in_parallel(problems_of, found[::-1], table.n_rows * len(found))[::-1]:
        problems += each
    for column in columns:
        if column.after in table.columns and column.name in table.columns:
            problems += [_describe(raw, column, fault) for fault in _out_of_order(table, column.name, column.after)]
    if problems:
        raise DataError("\n".join(f"{raw.name}: {problem}" for problem in problems))
    return table


def _read_numbers(raw: RawTable, column: Column, table: Table) -> list[Fault]:
    numbers = parse_numbers(raw.frame[column.name], raw.decimal_mark, column.kind)
    missing, faults = check_numbers(numbers.values, column)
    table.columns[column.name] = numbers.values
    if missing is not None:
        table.missing[column.name] = missing
    return numbers.faults + faults


def _read_codes(raw: RawTable, column: Column, table: Table) -> list[Fault]:
    series, value_labels = raw.frame[column.name], raw.value_labels.get(column.name, {})
    if column.kind == "label":
        codes, table.labels[column.name] = label_codes(series, column.ignore_case, value_labels)
    else:
        codes = level_codes(series, column.levels, value_labels)
    table.columns[column.name] = codes
    lowest = codes.min(initial=0)
    if lowest == UNDECLARED:
        remedy = f"The study allows {listed(column.levels)}. Recode them, or ask the coordinator to add the level."
        return [Fault(codes == UNDECLARED, "the study does not declare", remedy)]
    if lowest == MISSING and column.missing == "level":
        table.columns[column.name] = np.where(codes == MISSING, column.levels.index(MISSING_LEVEL), codes)
    elif lowest == MISSING:
        table.missing[column.name] = codes == MISSING
    return []


def _out_of_order(table: Table, stop: str, start: str) -> list[Fault]:
    rows = table.columns[stop] <= table.columns[start]
    remedy = "Each row must end after it starts. Correct the times, or remove rows without follow-up."
    return [Fault(rows, f"is|are not after {quoted(start)}", remedy)] if rows.any() else []


def _wrong_type(dtype: pl.DataType, column: Column) -> str | None:
    if dtype.is_temporal() and column.is_number:
        return "holds dates or durations. Give a number instead, such as the days since entry."
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object, pl.Duration):
        return f"holds values of type {dtype.base_type()}. Give one number or one piece of text in each cell."
    return None


def _absent(raw: RawTable, names: Sequence[str]) -> list[str]:
    if not names:
        return []
    header = [name for name in raw.header if name.strip()]
    if not raw.frame.width:
        found = f"Its header seems to be {listed(header)}." if header else "It has no header."
        return [f"none of the study's columns is there: {listed(names)}. {found} Check the file and its first row."]
    taken = set(map(folded_name, raw.frame.columns))
    spare = {key: name for name in header if (key := folded_name(name)) not in taken}
    problems = []
    for name in names:
        key = folded_name(name)
        close = [other for other in spare if other.startswith(f"{key}_") or other.startswith(f"{key} ")]
        close = close or difflib.get_close_matches(key, list(spare)[:1000], 1)
        remedy = f"If it is {quoted(spare[close[0]])}, rename that." if close else "Add it, or rename its column."
        problems.append(f"column {quoted(name)} is missing. {remedy}")
    return problems


def _describe(raw: RawTable, column: Column, fault: Fault) -> str:
    rows = np.flatnonzero(fault.rows)
    values = raw.frame[column.name].gather(rows)
    firsts = values.is_first_distinct().arg_true()
    where = "first in row" if len(rows) > len(firsts) else "in row"
    examples = ", ".join(f"{quoted(values[at])} ({where} {raw.row_number(int(rows[at]))})" for at in firsts[:_EXAMPLES])
    more = f" and {len(firsts) - _EXAMPLES:,} more" if len(firsts) > _EXAMPLES else ""
    what = re.sub(r"(\w+)\|(\w+)", r"\1" if len(rows) == 1 else r"\2", fault.what, count=1)
    count = f"{len(rows):,} value{'s' * (len(rows) > 1)}"
    return f"column {quoted(column.name)} has {count} that {what}: {examples}{more}.\n  {fault.remedy}"
