"""Excel and OpenDocument workbooks."""

import fnmatch
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from cohortium.errors import DataError
from cohortium.study.columns import Column
from cohortium.tables.read_layout import (
    TOP_ROWS,
    RawTable,
    decimal_mark,
    find_header,
    is_blank,
    positions,
    refuse_patients_above,
    refuse_totals,
)
from cohortium.tables.spelling import listed

MAX_UNPACKED_BYTES = 4_000_000_000
MAX_CELLS = 200_000_000

_DECLARED_CORNER = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})([0-9]{1,7})"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,7})"[^<]*<(?:v|is|f)\b')


def read_excel(path: Path, wanted: Sequence[Column]) -> RawTable:
    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        return _read(fastexcel.read_excel(path.read_bytes()), wanted, str(path))
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        pl.exceptions.PanicException,
    ):
        raise DataError(
            f"{path} cannot be read as a workbook. If it is an archive, unpack it; if it has a password, "
            "save a copy without one."
        ) from None


def _check_size(path: Path) -> None:
    """fastexcel sets aside memory for every cell up to the farthest value, and ends the process if there is none."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise DataError(f"{path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Save the table as CSV.")
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                # The declared range also takes in cells that are only formatted.
                is_suspect = _area(_DECLARED_CORNER.finditer(sheet.read(4096))) > MAX_CELLS
            if is_suspect and _area(_FILLED_CELL.finditer(archive.read(name))) > MAX_CELLS:
                raise DataError(
                    f"{path} has a sheet that spans over {MAX_CELLS:,} cells. Delete stray cells far from the table "
                    "(Ctrl+End goes to the last), or save the table as CSV."
                )


def _area(cells: Iterable[re.Match[bytes]]) -> int:
    letters, height = b"", 0
    for cell in cells:
        letters, height = max(letters, cell[1].rjust(3, b"@")), max(height, int(cell[2]))
    return height * sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))


def _read(book: Any, wanted: Sequence[Column], name: str) -> RawTable:
    sheet, cells, header_index = _choose_sheet(book, wanted, name)
    header = [cell or "" for cell in cells.row(header_index)]
    found = positions(header, wanted, name)
    if found:
        refuse_patients_above(cells.head(header_index).fill_null("").rows(), header, name)
    filled = ~pl.DataFrame([is_blank(series) for series in cells]).select(pl.all_horizontal(pl.all())).to_series()
    rows = np.flatnonzero(filled.to_numpy())
    rows = rows[rows > header_index]
    columns = [cells.to_series(index).alias(each).gather(rows) for each, index in found.items()]
    # As text, fastexcel rounds numbers to nine decimals. As numbers, it reads the code "01" as 1.
    if any(series.str.contains(r"\.|^-?0$").any() for series in columns):
        numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
        for place, index in enumerate(found.values()):
            text, exact = columns[place], numbers.to_series(index).gather(rows)
            rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
            columns[place] = text.zip_with(~rounded, exact.cast(pl.String))
    named = {column.name for column in wanted if column.is_number}
    sample = (cell for series in columns if series.name in named for cell in series.head(TOP_ROWS).drop_nulls())
    raw = RawTable(name, pl.DataFrame(columns), header, rows=rows + 1, decimal_mark=decimal_mark(sample, "."))
    return refuse_totals(raw, cells.to_series(0).gather(rows))


def _choose_sheet(book: Any, wanted: Sequence[Column], name: str) -> tuple[str, pl.DataFrame, int]:
    """The visible sheet that names most of the study's columns; its cells, and the index of its header."""
    sheets, scores = {}, {}
    for title in book.sheet_names:
        sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
        if sheet.visible == "visible" and sheet.height and sheet.width:
            cells = sheet.to_polars()
            index, named = find_header(cells.head(TOP_ROWS).fill_null("").rows(), wanted)
            sheets[title], scores[title] = (title, cells, index), named if wanted else sheet.height
    if not sheets:
        raise DataError(f"{name} has no visible sheet with anything on it. Check that it is the right file.")
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and wanted and scores[best[0]] > 1:
        raise DataError(
            f"{name}: the sheets {listed(best)} all have the study's columns. "
            "Keep one, or save each site's sheet as a file of its own."
        )
    return sheets[best[0]]
