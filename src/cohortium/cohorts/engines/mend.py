"""Undoing what spreadsheets and data frames do to a CSV export, in DuckDB's private copy of it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cohortium.errors import DataError

Run = Callable[[str], list[tuple[Any, ...]]]

_YEAR_LAST = r"'^(\d\d?)[-/.](\d\d?)[-/.](\d{4})( .*)?$'"
_WITH_POINT = r"'^(\d+)\.0+$'"
_WITH_EXPONENT = r"'^\d\.\d+[eE][-+]?\d+$'"
# A program writes a whole column in one way, so its first values show how.
_SAMPLE = 1_000


class Copied(NamedTuple):
    """A column of text, as SQL."""

    table: str
    column: str
    file: str

    def example(self, run: Run, pattern: str) -> str | None:
        first = f"SELECT {self.column} AS text FROM {self.table} WHERE text <> '' LIMIT {_SAMPLE}"
        return next((text for (text,) in run(f"FROM ({first}) WHERE text ~ {pattern} LIMIT 1")), None)

    def rewrite(self, run: Run, pattern: str, replacement: str) -> None:
        run(f"UPDATE {self.table} SET {self.column} = regexp_replace({self.column}, {pattern}, '{replacement}')")


def put_years_first(run: Run, dates: Sequence[Copied]) -> None:
    """Rewrite dates such as 3/25/2021, if some day above 12 settles their order. Otherwise they are refused later."""
    year_last = [each for each in dates if each.example(run, _YEAR_LAST)]
    day_places = {
        place
        for table, column, _ in year_last
        for place in (1, 2)
        if run(f"FROM {table} WHERE TRY_CAST(regexp_extract({column}, {_YEAR_LAST}, {place}) AS INTEGER) > 12 LIMIT 1")
    }
    if len(day_places) == 1:
        for each in year_last:
            each.rewrite(run, _YEAR_LAST, r"\3-\2-\1" if 1 in day_places else r"\3-\1-\2")


def restore_labels(run: Run, labels: Sequence[Copied]) -> None:
    """Patient 12.0 is patient 12, and drug 123.0 is not drug 1230."""
    for each in labels:
        if rounded := each.example(run, _WITH_EXPONENT):
            raise DataError(f'{each.file}: column {each.column} has "{rounded}". Export it again with all its digits.')
        if each.example(run, _WITH_POINT):
            each.rewrite(run, _WITH_POINT, r"\1")
