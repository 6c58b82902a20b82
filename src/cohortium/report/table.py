"""A listing as a journal prints it: rounded, with each interval beside its estimate. For the page and the terminal."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from cohortium.analyses.result import Listing, Result, Row
from cohortium.report import numbers
from cohortium.report.labels import PART_KEYS, column_name, estimator_name, part_name

MOST_ROWS = 2_000
INDENT = "\N{EM SPACE}"
_FRACTIONS = ("rate", "survival", "incidence", "coverage", "share")


@dataclass(frozen=True)
class Column:
    header: str
    cell: Callable[[Row], str]
    is_number: bool = True


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: list[Column]
    blocks: list[tuple[str, list[list[str]]]]
    """Rows of cells, under a heading that may be empty."""

    @property
    def rows(self) -> list[list[str]]:
        return [row for _, rows in self.blocks for row in rows]


def estimates_listing(result: Result) -> Listing:
    has_intercept = result.is_ratio and any(row["term"] == "Intercept" for row in result.estimates)
    note = "The intercept is not a ratio: it is the baseline, with every covariate at 0 or its reference level."
    return Listing("Estimates", result.estimates, note if has_intercept else "")


def keys_of(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def formatted(listing: Listing, result: Result) -> Table:
    rows, note = listing.rows, listing.note
    keys = [key for key in keys_of(rows) if any(row.get(key) not in (None, "") for row in rows)]
    if {"estimator", "term", "estimate"} <= set(keys):
        rows, columns = _side_by_side(rows, result)
        note = f"{result.measure} (95% CI). {note}".strip()
    elif {"variable", "level", "patients"} <= set(keys_of(rows)):
        rows, columns = _characteristics(keys, rows, result)
    else:
        columns = _columns(keys, rows, result)
    if len(rows) > MOST_ROWS:
        note = f"The first {MOST_ROWS:,} of {len(rows):,} rows; the spreadsheets have them all. {note}".strip()
        rows = rows[:MOST_ROWS]
    blocks = [(name, list(block)) for name, block in groupby(rows, lambda row: part_name(row, result))]
    if len(blocks) > len(rows) / 2 or not columns:  # Headings over single rows read worse than a column.
        columns = [_text_column(key, result) for key in PART_KEYS if key in keys] + columns
        blocks = [("", rows)]
    cells = [(name, [[column.cell(row) for column in columns] for row in block]) for name, block in blocks]
    if len(columns) > 1 and not columns[0].is_number and not columns[1].is_number:
        for _, block in cells:
            _blank_repeats(block)
    return Table(listing.title, note, columns, cells)


def _blank_repeats(block: list[list[str]]) -> None:
    for row, above in reversed(list(zip(block[1:], block, strict=False))):
        if row[0] == above[0]:
            row[0] = ""


def _side_by_side(rows: list[Row], result: Result) -> tuple[list[Row], list[Column]]:
    """A row for each term and a column for each estimator."""
    merged: dict[tuple[str, str], Row] = {}
    for row in rows:
        merged.setdefault((part_name(row, result), row["term"]), row | {"fits": {}})["fits"][row["estimator"]] = row

    def column(estimator: str) -> Column:
        return Column(
            estimator_name(estimator),
            lambda row: numbers.estimate_text(row["fits"].get(estimator, {}), result.is_ratio),
        )

    estimators = dict.fromkeys(row["estimator"] for row in rows)
    return list(merged.values()), [_text_column("term", result), *map(column, estimators)]


def _characteristics(keys: list[str], rows: list[Row], result: Result) -> tuple[list[Row], list[Column]]:
    """A paper's first table: a line for a number or a 0/1 column, and a factor's levels indented under its name."""
    shown: list[Row] = []
    for (_, variable), group in groupby(rows, lambda row: (part_name(row, result), row["variable"])):
        own = list(group)
        levels = [_text(row.get("level")) for row in own]
        if levels == [""] or (levels == ["0", "1"] and variable not in result.study.get("levels", {})):
            shown.append(own[-1])
        else:
            shown.append({key: own[0][key] for key in (*PART_KEYS, "variable") if key in own[0]})
            shown += [row | {"variable": INDENT + level} for row, level in zip(own, levels, strict=True)]
    counted = _pair(_cell("patients", rows), lambda row: "" if row.get("percent") is None else f"{row['percent']:.1f}%")
    averaged = _pair(_cell("mean", rows), _cell("sd", rows))
    others = [key for key in keys if key not in ("variable", "level", "patients", "percent", "mean", "sd")]
    return shown, [
        Column("Characteristic", lambda row: row["variable"], is_number=False),
        Column("Patients (%) or mean (SD)", lambda row: averaged(row) or counted(row)),
        *_columns(others, rows, result),
    ]


def _columns(keys: list[str], rows: list[Row], result: Result) -> list[Column]:
    """An interval joins the column before it, and takes the place of the standard error."""
    has_interval = "conf_low" in keys or "conf_high" in keys
    shown = [key for key in keys if key not in PART_KEYS and not (has_interval and key == "std_error")]
    columns: list[Column] = []
    for key, following in zip(shown, [*shown[1:], ""], strict=False):
        header = column_name(key, result)
        if key in ("conf_low", "conf_high") and columns:
            continue
        if key == "estimate" or following in ("conf_low", "conf_high"):
            columns.append(_estimate_column(key, result, rows, has_interval and following.startswith("conf_")))
        elif any(_is_number(row.get(key)) for row in rows):
            columns.append(Column(header, _cell(key, rows)))
        else:
            columns.append(_text_column(key, result))
    return columns


def _estimate_column(key: str, result: Result, rows: list[Row], has_interval: bool) -> Column:
    point = _cell(key, rows)
    low, high = (_cell(end, rows, like=key) for end in ("conf_low", "conf_high"))

    def cell(row: Row) -> str:
        if isinstance(row.get(key), str) or _is_fraction(key):
            return f"{point(row)} ({low(row)} to {high(row)})" if low(row) and high(row) else point(row)
        return numbers.estimate_text(row, result.is_ratio and key == "estimate", key)

    header = result.measure if key == "estimate" else column_name(key, result)
    return Column(f"{header} (95% CI)" if has_interval else header, cell)


def _text_column(key: str, result: Result) -> Column:
    return Column(column_name(key, result), lambda row: _text(row.get(key)), is_number=False)


def _pair(first: Callable[[Row], str], second: Callable[[Row], str]) -> Callable[[Row], str]:
    return lambda row: f"{first(row)} ({second(row)})" if second(row) else first(row)


def _cell(key: str, rows: list[Row], like: str = "") -> Callable[[Row], str]:
    write = _writer(like or key, [row[like or key] for row in rows if _is_number(row.get(like or key))])
    return lambda row: write(value) if _is_number(value := row.get(key)) else _text(value)


def _writer(key: str, values: list[float]) -> Callable[[Any], str]:
    if key.endswith(("p_value", "p_adjusted")):
        return numbers.p_value
    if _is_fraction(key):
        decimals = 1 if max(map(abs, values), default=1) >= 0.1 else 2
        return lambda value: numbers.percent(value, decimals)
    if (
        key in ("mean", "sd", "coefficient", "std_error") or key.endswith("_mean") or key.startswith("log_")
    ):  # Each row has a unit of its own.
        return numbers.number
    return numbers.aligned(values)


def _is_fraction(key: str) -> bool:
    return key.rsplit("_", 1)[-1] in _FRACTIONS


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)
