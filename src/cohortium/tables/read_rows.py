"""The rows of a CSV file whose layout is known. None is padded, cut or merged unseen."""

import csv
import io
import mmap
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl

from cohortium.arrays import Array
from cohortium.errors import DataError
from cohortium.study.columns import Column
from cohortium.tables.read_layout import Cells, is_blank
from cohortium.tables.spelling import MISSING_MARKS, folded, is_missing, quoted

Bytes: TypeAlias = bytes | mmap.mmap

CHUNK = 1 << 20
_NUMBER = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?")
_POINT_BEFORE_DIGIT = re.compile(rb"\.[0-9]")


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Cells
    first_row: int
    start: int
    """The byte at which the rows start."""
    width: int
    sample: Sequence[Cells]
    above: Sequence[Cells] = ()
    decimal_mark: str | None = "."


def chunks(data: Bytes, start: int, end: int) -> Iterator[bytes]:
    return (data[at : min(at + CHUNK, end)] for at in range(start, end, CHUNK))


def plain_numbers(data: Bytes, layout: Layout, placed: Sequence[tuple[Column, int | None]]) -> list[int]:
    """Columns that can go straight to numbers, which takes far less time and memory than text."""
    if layout.decimal_mark != "." and _POINT_BEFORE_DIGIT.search(data, layout.start):
        return []
    sample = [row for row in layout.sample[:20] if len(row) == layout.width]
    return [
        index
        for column, index in placed
        if index is not None
        and column.is_number
        and all(_NUMBER.fullmatch(row[index]) or is_missing(row[index]) for row in sample)
    ]


def parse_if_regular(
    source: Path | bytes, data: Bytes, layout: Layout, kept: list[int], numbers: list[int], wanted: Sequence[Column]
) -> pl.DataFrame | None:
    """None unless every row has the header's width and some content: polars would pad or cut the others unseen."""
    n_rows = _count_regular_rows(data, layout)
    above = data[: layout.start]
    if not n_rows or above.count(b"\r") != above.count(b"\r\n"):
        return None
    levels = {folded(level) for column in wanted for level in column.levels}
    marks = [mark for mark in MISSING_MARKS if mark and folded(mark) not in levels]
    for typed in ([numbers] if numbers else []) + [[]]:
        rows = pl.scan_csv(
            source.absolute() if isinstance(source, Path) else source,
            has_header=False,
            separator=layout.separator,
            skip_lines=above.count(b"\n"),
            schema={str(index): pl.Float64 if index in typed else pl.String for index in range(layout.width)},
            null_values=marks if typed else None,
            decimal_comma=bool(typed) and layout.decimal_mark == ",",
            glob=False,
        )
        try:
            frame = rows.select(map(str, kept)).collect().head(n_rows)
        except pl.exceptions.PolarsError:
            continue
        return frame if frame.height == n_rows and not _has_blank_row(frame) else None
    return None


def _count_regular_rows(data: Bytes, layout: Layout) -> int | None:
    """Judged on the skeleton of the rows: their separators, quotes and line ends."""
    separator = layout.separator.encode()
    others = bytes(set(range(256)) - set(separator + b'"\r\n'))
    tail = data[max(layout.start, len(data) - CHUNK) :]
    end = len(data) - len(tail) + len(tail.rstrip(b"\r\n"))
    skeleton = b"".join(chunk.translate(None, others) for chunk in chunks(data, layout.start, end))
    if b'"' in skeleton and data.find(separator + b' "', layout.start) >= 0:
        return None  # After a space, polars takes a quotation mark for text.
    skeleton = skeleton.replace(b'""', b"").replace(b"\r\n", b"\n") + b"\n"
    if b'"' in skeleton:
        edges = re.escape(separator) + b'"\r\n'
        if re.search(b'"(?<=[^%s]")(?=[^%s])' % (edges, edges), data):
            return None
        skeleton = b"".join(skeleton.split(b'"')[::2])
    n_rows = len(skeleton) // layout.width
    return n_rows if end > layout.start and skeleton == (separator * (layout.width - 1) + b"\n") * n_rows else None


def _has_blank_row(frame: pl.DataFrame) -> bool:
    for name in sorted(frame.columns, key=lambda name: frame[name].dtype == pl.String):
        blank = is_blank(frame[name])
        if not blank.any():
            return False
        frame = frame.filter(blank)
    return True


def parse_untidy(body: bytes, layout: Layout, kept: list[int], name: str) -> tuple[pl.DataFrame, Array]:
    """Row by row: passes over empty rows and comments, and names a row of the wrong width."""
    lines = io.TextIOWrapper(io.BytesIO(body), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
    numbers: list[int] = []

    def filled_rows() -> Iterator[list[str]]:
        number = layout.first_row - 1
        try:
            for number, row in enumerate(reader, layout.first_row):
                regular = len(row) == layout.width and not any(map(str.strip, row[len(layout.header) :]))
                if not any(map(str.strip, row)) or (not regular and row[0].startswith("# ")):
                    continue
                if not regular:
                    raise DataError(_wrong_width(name, number, row, layout))
                numbers.append(number)
                yield [row[index] for index in kept]
        except csv.Error:
            raise DataError(
                f'{name}: row {number + 1} has a quotation mark (") that is not closed where its cell ends, or a cell '
                f"of over {csv.field_size_limit():,} characters. Mend that cell, or save the table as CSV again."
            ) from None

    rows, schema = filled_rows(), dict.fromkeys(map(str, kept), pl.String)
    batches = iter(lambda: list(islice(rows, 10_000)), [])
    frames = [pl.DataFrame(list(zip(*batch, strict=True)), schema, orient="col") for batch in batches]
    return pl.concat([pl.DataFrame(schema=schema), *frames]), np.array(numbers)


def _wrong_width(name: str, number: int, row: Cells, layout: Layout) -> str:
    remedy = (
        f"Put quotes around a value that holds {quoted(layout.separator)}, or name every column."
        if len(row) > len(layout.header)
        else "Complete the row, or remove it if it is a note. If it is the last, the file may have been cut off."
    )
    start = quoted(layout.separator.join(row))
    cells = f"{len(row):,} cell{'s' * (len(row) > 1)}"
    return f"{name}: row {number} has {cells}, but the header has {len(layout.header):,}: {start}. {remedy}"
