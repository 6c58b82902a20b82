"""CSV and TSV, as spreadsheets, databases and people write them."""

import codecs
import csv
import io
import mmap
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl

from cohortium.arrays import Array
from cohortium.errors import DataError
from cohortium.study.columns import Column
from cohortium.tables.read_layout import (
    TOP_ROWS,
    Cells,
    RawTable,
    decimal_mark,
    find_header,
    is_blank,
    most_common,
    positions,
    refuse_totals,
)
from cohortium.tables.spelling import MISSING_MARKS, folded, folded_name, is_missing, quoted

Bytes: TypeAlias = bytes | mmap.mmap

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1257", "cp932", "gbk", "cp949"]
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be"]
_CHUNK = 1 << 20
_SEPARATOR_LINE = re.compile(rb'"?sep=([,;\t|:^~])"?[,;\t]*[\r\n]', re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?")
_POINT_BEFORE_DIGIT = re.compile(rb"\.[0-9]")


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: Cells
    first_row: int
    start: int
    """The byte at which the rows start."""
    width: int
    sample: Sequence[Cells]
    decimal_mark: str | None = "."


def read_text(path: Path, wanted: Sequence[Column]) -> RawTable:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stored:
        data = _as_utf8(stored, wanted, str(path))
        layout = _layout(data, wanted)
        found = positions(layout.header, wanted, str(path))
        raw = RawTable(str(path), pl.DataFrame(), layout.header, layout.first_row, None, layout.decimal_mark)
        if not found:
            return raw
        kept = sorted({0, *found.values()})
        numbers = _plain_numbers(data, layout, [(c, found.get(c.name)) for c in wanted])
        frame = _parse_if_regular(path if data is stored else bytes(data), data, layout, kept, numbers, wanted)
        if frame is None:
            frame, rows = _parse_untidy(data[layout.start :], layout, kept, str(path))
            raw = replace(raw, rows=rows)
    named = pl.DataFrame([frame[str(index)].alias(name) for name, index in found.items()])
    return refuse_totals(replace(raw, frame=named), frame["0"])


def _chunks(data: Bytes, start: int, end: int) -> Iterator[bytes]:
    return (data[at : min(at + _CHUNK, end)] for at in range(start, end, _CHUNK))


def _as_utf8(data: Bytes, wanted: Sequence[Column], name: str) -> Bytes:
    if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) or b"\0" in data[:2]:
        sample, encodings = data[:_CHUNK], _WIDE_ENCODINGS
    elif all(chunk.isascii() and b"\0" not in chunk for chunk in _chunks(data, 0, len(data))):
        return data
    else:
        lines = (line for line in io.BytesIO(data) if not line.isascii())
        sample, encodings = b"".join(islice(lines, 5_000)), _ENCODINGS
    from charset_normalizer import from_bytes

    readings = from_bytes(sample, cp_isolation=encodings, threshold=100.0, preemptive_behaviour=False)
    texts = {each: str(one) for each in encodings for one in readings if each in one.could_be_from_charset}
    # A few accents among numbers cannot tell code pages apart, but the words that the study expects can.
    words = ["\n", *(word for column in wanted for word in (column.name, *column.levels))]
    encoding = max(texts, key=lambda each: sum(word in texts[each] for word in words), default="utf_8")
    with suppress(UnicodeError):
        text = str(data, encoding)
        if "\0" not in text:
            return text.lstrip("\ufeff").encode()
    raise DataError(
        f"{name} is not text in one encoding, or it holds null bytes. Save the table again as CSV in UTF-8."
    )


def _layout(data: Bytes, wanted: Sequence[Column]) -> _Layout:
    lines = data[:_CHUNK].splitlines(keepends=True)[: 2 * TOP_ROWS]
    text = [line.decode(errors="replace") for line in lines]
    declared = _SEPARATOR_LINE.match(lines[0]) if lines else None
    if declared:
        text[0] = "\n"

    def attempt(separator: str) -> tuple[tuple[int, int], _Layout]:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        top, ends = [], []
        try:
            for row in islice(reader, TOP_ROWS):
                top.append(row)
                ends.append(reader.line_num)
        except csv.Error:
            pass  # The rows so far will do, and reading the whole file reports the fault.
        if not top:
            return (0, 0), _Layout(separator, [], 1, 0, 0, [])
        index, named = find_header(top, wanted)
        header, sample = top[index], [row for row in top[index + 1 :] if any(map(str.strip, row))]
        width = most_common([len(row) for row in sample])
        # A separator at the end of each row, or of the header alone, adds an empty column.
        surplus = [*header[width:], *(cell for row in sample for cell in row[len(header) :])]
        width = len(header) if not sample or any(map(str.strip, surplus)) else width
        agreeing = sum(len(row) == width for row in (header, *sample)) if width > 1 else 0
        # A spreadsheet does not show the line that declares the separator.
        first_row = index + 2 - bool(declared)
        start = sum(map(len, lines[: ends[index]]))
        return (named, agreeing), _Layout(separator, header[:width], first_row, start, width, sample)

    present = [each for each in _SEPARATORS if any(each in line for line in text)]
    separators = declared[1].decode() if declared else present or ","
    best = max(map(attempt, separators), key=lambda scored: scored[0])[1]
    return replace(best, decimal_mark=_decimal_mark(best.separator, best.header, best.sample, wanted))


def _decimal_mark(separator: str, header: Cells, sample: Sequence[Cells], wanted: Sequence[Column]) -> str | None:
    if separator != ",":
        return decimal_mark((cell for row in sample for cell in row), None if separator == ";" else ".")
    # Between commas, "1,2" in a column of no concern is more likely a list than a number.
    names = {folded_name(column.name) for column in wanted if column.is_number}
    places = [index for index, name in enumerate(header) if folded_name(name) in names]
    return decimal_mark((row[index] for row in sample for index in places if index < len(row)), ".")


def _plain_numbers(data: Bytes, layout: _Layout, placed: Sequence[tuple[Column, int | None]]) -> list[int]:
    """Columns that can go straight to numbers, which takes a quarter of the time and memory of text."""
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


def _parse_if_regular(
    source: Path | bytes, data: Bytes, layout: _Layout, kept: list[int], numbers: list[int], wanted: Sequence[Column]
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


def _count_regular_rows(data: Bytes, layout: _Layout) -> int | None:
    """Judged on the skeleton of the rows: their separators, quotes and line ends."""
    separator = layout.separator.encode()
    others = bytes(set(range(256)) - set(separator + b'"\r\n'))
    tail = data[max(layout.start, len(data) - _CHUNK) :]
    end = len(data) - len(tail) + len(tail.rstrip(b"\r\n"))
    skeleton = b"".join(chunk.translate(None, others) for chunk in _chunks(data, layout.start, end))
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


def _parse_untidy(body: bytes, layout: _Layout, kept: list[int], name: str) -> tuple[pl.DataFrame, Array]:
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


def _wrong_width(name: str, number: int, row: Cells, layout: _Layout) -> str:
    remedy = (
        f"Put quotes around a value that holds {quoted(layout.separator)}, or name every column."
        if len(row) > len(layout.header)
        else "Complete the row, or remove it if it is a note. If it is the last, the file may have been cut off."
    )
    start = quoted(layout.separator.join(row))
    cells = f"{len(row):,} cell{'s' * (len(row) > 1)}"
    return f"{name}: row {number} has {cells}, but the header has {len(layout.header):,}: {start}. {remedy}"
