"""A result's tables at full precision: as records, CSV files and an Excel workbook."""

import csv
import io
import math
from typing import Any

from cohortium.analyses.result import Listing, Result, Row
from cohortium.report.numbers import exp
from cohortium.report.table import estimates_listing, keys_of

_RATIOS = {"ratio": "estimate", "ratio_low": "conf_low", "ratio_high": "conf_high"}
_FORMULA_STARTS = ("=", "+", "-", "@")
_WIDEST_COLUMN = 60


def listings(result: Result) -> dict[str, Listing]:
    return {"estimates": estimates_listing(result)} | result.tables


def records(listing: Listing, result: Result) -> list[Row]:
    """Rows that all have the same keys. Log ratios gain the ratios themselves."""
    keys = keys_of(listing.rows)
    wanted = result.is_ratio and "estimate" in keys
    ratios = {name: key for name, key in _RATIOS.items() if wanted and key in keys and name not in keys}
    return [
        {key: row.get(key) for key in keys}
        | {name: None if row.get(key) is None else exp(row[key]) for name, key in ratios.items()}
        for row in listing.rows
    ]


def csv_bytes(rows: list[Row]) -> bytes:
    """With the byte order mark by which Excel knows UTF-8."""
    writer = csv.writer(text := io.StringIO())
    writer.writerows(map(_inert, cells) for cells in (keys_of(rows[:1]), *(row.values() for row in rows)))
    return text.getvalue().encode("utf-8-sig")


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. After an apostrophe it stays text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value


def workbook_bytes(sheets: dict[str, list[Row]]) -> bytes:
    from xlsxwriter import Workbook

    with Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        bold = book.add_format({"bold": True, "bottom": 1})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            for column, key in enumerate(keys_of(rows[:1])):
                sheet.write_string(0, column, key, bold)
                letters = max(len(key), 10)
                for line, value in enumerate((row[key] for row in rows), 1):
                    if isinstance(value, int | float) and math.isfinite(value):
                        sheet.write(line, column, value)
                    elif value is not None:
                        sheet.write_string(line, column, str(value))  # `write` would take "=1+1" for a formula.
                        letters = max(letters, len(str(value)))
                sheet.set_column(column, column, min(letters + 2, _WIDEST_COLUMN))
    return buffer.getvalue()
