"""Everything that a finished study writes."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from cohortium.analyses.result import RESULT_FILE, Result
from cohortium.errors import CohortiumError, DataError
from cohortium.files import replacing, write_atomically
from cohortium.report import figures, render, spreadsheets
from cohortium.report.page import page

PAGE = "report.html"
_WORKBOOK = "tables.xlsx"


def write_folder(result: Result, folder: Path) -> None:
    """`result.json` goes first, so that nothing that follows can lose the answer; the rest is made from it alone."""
    text = result.to_json()
    stored = Result.from_dict(json.loads(text))
    path = folder / RESULT_FILE
    try:
        earlier = files_made_from(path.read_bytes()) if path.is_file() else set()
        write_atomically(path, text.encode())
        for name, content in _files(stored):
            with replacing(path := folder / name) as scratch:
                scratch.write_bytes(content)
            earlier.discard(name)
        for name in earlier:
            (path := folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise CohortiumError(
            f"{path} cannot be written ({error.strerror}). Close it if it is open elsewhere, or choose another folder."
        ) from None


def _files(result: Result) -> Iterator[tuple[str, bytes]]:
    plots = figures.plots(result)
    svgs, pngs = {}, {}
    with render.drawing():
        for plot in plots:
            figure = render.figure_of(plot.draw)
            svgs[plot.name], pngs[plot.name] = render.svg(figure), render.png(figure)
        html = page(result, plots, svgs)
    yield PAGE, html.encode()
    for plot in plots:
        yield f"figures/{plot.name}.svg", svgs[plot.name]
        yield f"figures/{plot.name}.png", pngs[plot.name]
    sheets = {_stem(name): spreadsheets.records(table, result) for name, table in spreadsheets.listings(result).items()}
    for name, rows in sheets.items():
        yield f"tables/{name}.csv", spreadsheets.csv_bytes(rows)
    yield _WORKBOOK, spreadsheets.workbook_bytes(sheets)


def files_made_from(result_json: bytes) -> set[str]:
    """What an earlier result wrote, which must not pass for a new one's. The user's own files are left alone."""
    try:
        earlier = Result.from_dict(json.loads(result_json))
        drawn = {f"figures/{plot.name}.{kind}" for plot in figures.plots(earlier) for kind in ("svg", "png")}
        return {PAGE, _WORKBOOK, *drawn, *(f"tables/{_stem(name)}.csv" for name in spreadsheets.listings(earlier))}
    except (DataError, LookupError, TypeError, AttributeError, ValueError, RecursionError):  # It is damaged.
        return set()


def _stem(name: str) -> str:
    """Safe as the name of a file and of a sheet, even if the result came from elsewhere."""
    return re.sub(r"[^a-z0-9_-]", "_", name.lower())[:31] or "table"
