"""A result as plain text."""

import shutil
import textwrap
from itertools import zip_longest

from cohortium.analyses.result import Listing, Result
from cohortium.report import figures, numbers, prose
from cohortium.report.comparison import largest_gaps
from cohortium.report.labels import study_name
from cohortium.report.table import INDENT, estimates_listing, formatted

_MOST_WIDTH, _LEAST_NAME_WIDTH, _LONGEST_HEADER = 100, 28, 14
_LONGEST_COMPARISON = 25
# Our own signs in ASCII, for consoles that have nothing else. Control characters in a name must not steer the terminal.
_PLAIN = {ord(numbers.MINUS): "-", ord(numbers.UNKNOWN): "-", ord("∞"): "inf", ord(INDENT): "  "}
_PLAIN |= dict.fromkeys([*range(32), *range(127, 160)], " ")


def result_text(result: Result) -> str:
    printed = [name for name in result.tables if figures.section_of(result, name) == "answer"]
    printed += ["comparison"] * ("comparison" in result.tables and len(result.estimates) <= _LONGEST_COMPARISON)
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
    """Long headers and names wrap; numbers never do."""
    from rich.cells import cell_len

    table = formatted(listing, result)
    header = [column.header for column in table.columns]
    contents = [[cell.translate(_PLAIN) for cell in cells] for cells in zip(header, *table.rows, strict=True)]
    widths = [max(map(cell_len, cells)) for cells in contents]
    if sum(widths) + 2 * len(widths) - 2 > _width():
        contents = [[*textwrap.wrap(cells[0], _LONGEST_HEADER), *cells[1:], " "] for cells in contents]
        widths = [max(map(cell_len, cells)) for cells in contents]
        for index in sorted(range(len(widths)), key=lambda index: -widths[index]):
            if not table.columns[index].is_number:
                excess = max(0, sum(widths) + 2 * len(widths) - 2 - _width())
                widths[index] = max(widths[index] - excess, min(widths[index], _LEAST_NAME_WIDTH))

    def lines_of(cells: list[str]) -> list[str]:
        padded = []
        for cell, column, width in zip(cells, table.columns, widths, strict=True):
            pieces = textwrap.wrap(cell.translate(_PLAIN), width)
            spaced = [(piece, " " * (width - cell_len(piece))) for piece in pieces]
            padded.append([space + piece if column.is_number else piece + space for piece, space in spaced])
        return [
            "  ".join(piece or " " * width for piece, width in zip(pieces, widths, strict=True)).rstrip()
            for pieces in zip_longest(*padded)
        ]

    lines = [*lines_of(header), "  ".join("-" * width for width in widths)]
    for index, (heading, rows) in enumerate(table.blocks):
        lines += [""] * (index > 0) + [_filled(heading)] * bool(heading)
        lines += [line for row in rows for line in lines_of(row)]
    return "\n".join(lines + [_filled(table.note)] * bool(table.note))


def _filled(text: str, indent: str = "") -> str:
    return textwrap.fill(text.translate(_PLAIN), _width(), subsequent_indent=indent, break_on_hyphens=False)


def _width() -> int:
    return min(max(shutil.get_terminal_size((_MOST_WIDTH, 0)).columns, 40), _MOST_WIDTH)
