"""What all formats share: the raw table, and finding the header and the study's columns in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import polars as pl

from cohortium.arrays import Array
from cohortium.errors import DataError
from cohortium.study.columns import Column
from cohortium.tables.spelling import folded_name, listed, quoted

TOP_ROWS = 200
"""The header must be among these."""
MAX_COLUMNS = 50_000
_FOOT_ROWS = 10
"""A row of totals is looked for among these."""

Cells: TypeAlias = Sequence[str]

# Three digits after the mark could be thousands.
_DECIMAL = r"(?m)^ *[+-]?(?![1-9][0-9]{0,2}MARK[0-9]{3} *$)[0-9]*MARK[0-9]+([eE][+-]?[0-9]+)? *$"
_NUMBER = re.compile(r" *-?[0-9]+([.,][0-9]+)? *")
_TOTAL = re.compile(r"\s*(grand total|totals?|sum|mean|average|gesamt|summe|totaal|totale)\s*:?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class RawTable:
    name: str
    frame: pl.DataFrame
    header: Sequence[str] = ()
    """The names of all columns, wanted or not, as the source spells them."""
    first_row: int = 1
    rows: Array | None = None
    """The number of each row, where empty ones were left out."""
    decimal_mark: str | None = "."
    """What the file as a whole suggests; None if it could be a point or a comma."""
    value_labels: Mapping[str, Mapping[object, str]] = field(default_factory=dict)
    """The text that Stata or SPSS shows for each code of a column."""

    def row_number(self, index: int) -> int:
        """The row as the user would count it: in a spreadsheet, the header is row 1."""
        return index + self.first_row if self.rows is None else int(self.rows[index])


def positions(header: Cells, wanted: Sequence[Column], name: str) -> dict[str, int]:
    """Where the header has each wanted column. With none wanted, every column that has a name."""
    if len(header) > MAX_COLUMNS:
        raise DataError(f"{name} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. Keep those of the study.")
    names = dict.fromkeys([column.name for column in wanted] or filter(None, map(str.strip, header)))
    alike = defaultdict(list)
    for index, text in enumerate(header):
        alike[folded_name(text)].append(index)
    found, problems = {}, []
    for each in names:
        candidates = alike[folded_name(each)]
        exact = [index for index in candidates if each in (header[index], header[index].strip())]
        candidates = exact or [index for index in candidates if header[index].strip() not in names]
        if len(candidates) > 1:
            twins = listed([header[index] for index in candidates])
            problems.append(f"{name}: {len(candidates)} columns could be {quoted(each)}: {twins}. Keep one.")
        elif candidates:
            found[each] = candidates[0]
    if problems:
        raise DataError("\n".join(problems))
    return found


def find_header(top: Sequence[Cells], wanted: Sequence[Column]) -> tuple[int, int]:
    """Which of the top rows is the header, and how many wanted columns it names. A title may stand above it."""
    filled = [sum(map(bool, map(str.strip, row))) for row in top]
    usual = most_common([count for count in filled if count])
    names = {folded_name(column.name) for column in wanted}
    best = (0, 0)
    for index, row in enumerate(top):
        named = len(names.intersection(map(folded_name, row))) if names else 0
        if (named, filled[index] >= usual) > (best[1], filled[best[0]] >= usual):
            best = (index, named)
        if filled[index] >= usual and 2 * named >= len(names):
            break
    return best


def most_common(counts: Sequence[int]) -> int:
    """The greater, of two that are equally common."""
    times = Counter(counts)
    return max(times, key=lambda count: (times[count], count), default=0)


def decimal_mark(cells: Iterable[str], usual: str | None) -> str | None:
    """The mark that some cells show; None if they show both."""
    text = "\n".join(cells)
    marks = [mark for mark in ".," if mark in text and re.search(_DECIMAL.replace("MARK", f"[{mark}]"), text)]
    return None if len(marks) > 1 else next(iter(marks), usual)


def is_blank(series: pl.Series) -> pl.Series:
    return (series.str.strip_chars() == "").fill_null(True) if series.dtype == pl.String else series.is_null()


def refuse_patients_above(above: Iterable[Cells], header: Cells, name: str) -> None:
    """Sorting a sheet can move its header down, and the rows above it would pass for a title."""
    width = sum(map(bool, header))
    for number, row in enumerate(above, 1):
        if 2 * sum(map(bool, row)) > width and sum(bool(_NUMBER.fullmatch(cell)) for cell in row) > 1:
            raise DataError(
                f"{name}: row {number} looks like data, but stands above the header. "
                "Move the header to the top, or remove that row."
            )


def refuse_totals(raw: RawTable, first_column: pl.Series) -> RawTable:
    """A row of totals under the table would pass for a patient."""
    for index in range(max(len(first_column) - _FOOT_ROWS, 2), len(first_column)):
        label = first_column[index]
        if isinstance(label, str) and _TOTAL.fullmatch(label) and (first_column == label).sum() == 1:
            row = raw.row_number(index)
            raise DataError(f"{raw.name}: row {row} starts with {quoted(label)}, so it is not a patient. Remove it.")
    return raw
