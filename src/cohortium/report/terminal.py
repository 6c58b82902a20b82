"""A result as plain text."""

import shutil
import textwrap

from cohortium.analyses.result import Listing, Result
from cohortium.report import figures, numbers, prose
from cohortium.report.comparison import largest_gaps
from cohortium.report.labels import study_name
from cohortium.report.table import estimates_listing, formatted

_MOST_WIDTH = 100
# Our own signs in ASCII, for consoles that have nothing else. Control characters in a name must not steer the terminal.
_PLAIN = {ord(numbers.MINUS): "-", ord(numbers.UNKNOWN): "-", ord("∞"): "inf"}
_PLAIN |= dict.fromkeys([*range(32), *range(127, 160)], " ")


def result_text(result: Result) -> str:
    printed = [name for name in result.tables if figures.section_of(result, name) == "answer" or name == "comparison"]
    paragraphs = [
        f"{_filled(study_name(result))}\n{_filled(prose.overview(result))}",
        _filled(figures.headline(result)),
        _grid(estimates_listing(result), result),
        *(table_text(result.tables[name], result) for name in printed),
        "\n".join(map(_filled, filter(None, (prose.dropped(result), prose.distance(result), largest_gaps(result))))),
        "\n".join(_filled(f"Warning: {warning}", "  ") for warning in result.warnings),
    ]
    return "\n\n".join(filter(None, paragraphs))


def table_text(listing: Listing, result: Result) -> str:
    return f"{_filled(listing.title)}\n{_grid(listing, result)}"


def _grid(listing: Listing, result: Result) -> str:
    from rich.cells import cell_len

    table = formatted(listing, result)
    header = [column.header for column in table.columns]
    widths = [
        max(cell_len(cell.translate(_PLAIN)) for cell in cells) for cells in zip(header, *table.rows, strict=True)
    ]

    def line(cells: list[str]) -> str:
        padded = []
        for cell, column, width in zip(cells, table.columns, widths, strict=True):
            text = cell.translate(_PLAIN)
            space = " " * (width - cell_len(text))
            padded.append(space + text if column.is_number else text + space)
        return "  ".join(padded).rstrip()

    lines = [line(header), line(["-" * width for width in widths])]
    for index, (heading, rows) in enumerate(table.blocks):
        lines += [""] * (index > 0) + [heading.translate(_PLAIN)] * bool(heading) + [line(row) for row in rows]
    return "\n".join(filter(None, ("\n".join(lines), _filled(table.note))))


def _filled(text: str, indent: str = "") -> str:
    width = min(max(shutil.get_terminal_size((_MOST_WIDTH, 0)).columns, 40), _MOST_WIDTH)
    return textwrap.fill(text.translate(_PLAIN), width, subsequent_indent=indent, break_on_hyphens=False)
