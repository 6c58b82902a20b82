"""CSV and TSV, as spreadsheets, databases and people write them."""

import codecs
import csv
import io
import mmap
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import polars as pl

from cohortium.errors import DataError
from cohortium.study.columns import Column
from cohortium.tables.read_layout import (
    TOP_ROWS,
    Cells,
    RawTable,
    decimal_mark,
    find_header,
    most_common,
    positions,
    refuse_patients_above,
    refuse_totals,
)
from cohortium.tables.read_rows import CHUNK, Bytes, Layout, chunks, parse_if_regular, parse_untidy, plain_numbers
from cohortium.tables.spelling import folded_name

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1257", "cp932", "gbk", "cp949"]
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be"]
_SEPARATOR_LINE = re.compile(rb'"?sep=([,;\t|:^~])"?[,;\t]*[\r\n]', re.IGNORECASE)


def read_text(path: Path, wanted: Sequence[Column]) -> RawTable:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stored:
        data = _as_utf8(stored, wanted, str(path))
        layout = _layout(data, wanted)
        found = positions(layout.header, wanted, str(path))
        raw = RawTable(str(path), pl.DataFrame(), layout.header, layout.first_row, None, layout.decimal_mark)
        if not found:
            return raw
        refuse_patients_above(layout.above, layout.header, str(path))
        kept = sorted({0, *found.values()})
        numbers = plain_numbers(data, layout, [(c, found.get(c.name)) for c in wanted])
        frame = parse_if_regular(path if data is stored else bytes(data), data, layout, kept, numbers, wanted)
        if frame is None:
            frame, rows = parse_untidy(data[layout.start :], layout, kept, str(path))
            raw = replace(raw, rows=rows)
    named = pl.DataFrame([frame[str(index)].alias(name) for name, index in found.items()])
    return refuse_totals(replace(raw, frame=named), frame["0"])


def _as_utf8(data: Bytes, wanted: Sequence[Column], name: str) -> Bytes:
    if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) or b"\0" in data[:2]:
        sample, encodings = data[:CHUNK], _WIDE_ENCODINGS
    elif all(chunk.isascii() and b"\0" not in chunk for chunk in chunks(data, 0, len(data))):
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


def _layout(data: Bytes, wanted: Sequence[Column]) -> Layout:
    lines = data[:CHUNK].splitlines(keepends=True)[: 2 * TOP_ROWS]
    text = [line.decode(errors="replace") for line in lines]
    declared = _SEPARATOR_LINE.match(lines[0]) if lines else None
    if declared:
        text[0] = "\n"

    def attempt(separator: str) -> tuple[tuple[int, int], Layout]:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        top, ends = [], []
        try:
            for row in islice(reader, TOP_ROWS):
                top.append(row)
                ends.append(reader.line_num)
        except csv.Error:
            pass  # The rows so far will do, and reading the whole file reports the fault.
        if not top:
            return (0, 0), Layout(separator, [], 1, 0, 0, [])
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
        return (named, agreeing), Layout(
            separator, header[:width], first_row, start, width, sample, top[bool(declared) : index]
        )

    present = [each for each in _SEPARATORS if any(each in line for line in text)]
    separators = declared[1].decode() if declared else present or ","
    best = max(map(attempt, separators), key=lambda scored: scored[0])[1]
    return replace(best, decimal_mark=_decimal_mark(best.separator, best.header, best.sample, wanted))


def _decimal_mark(separator: str, header: Cells, sample: Sequence[Cells], wanted: Sequence[Column]) -> str | None:
    """A column of no concern may hold a list, "1,2", or a code, "401.9". It cannot overrule the separator's custom."""
    usual = None if separator == ";" else "."
    names = {folded_name(column.name) for column in wanted if column.is_number}
    places = [index for index, name in enumerate(header) if folded_name(name) in names]
    own = decimal_mark((row[index] for row in sample for index in places if index < len(row)), usual)
    whole = own if separator == "," else decimal_mark((cell for row in sample for cell in row), usual)
    return whole if whole == own or (separator, whole) == (";", ",") else None
