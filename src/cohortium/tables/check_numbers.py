"""A column as numbers, however they were written, and whether they are of the kind that the study needs."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from cohortium.arrays import Array, Vector
from cohortium.study.columns import Column, ColumnKind
from cohortium.tables.spelling import MISSING_MARKS, TRUTH_LETTERS, TRUTH_WORDS

LARGEST = 1e60
"""Third derivatives sum the cubes of a column, and a sandwich its fourth powers."""

_SIGN = r"^[+-]?"
_LEADING_GROUP = _SIGN + r"[1-9][0-9]{0,2}"
_SPACES = " '\u2019\u00a0\u2009\u202f"
_LOOKALIKES = {"\u2212": "-"} | {chr(0xFEE0 + ord(plain)): plain for plain in "0123456789.,+-"}
_MISSING = [mark.lower() for mark in MISSING_MARKS]
_PLAINLY = "Write numbers with a decimal point and no mark between thousands"


@dataclass(frozen=True)
class Fault:
    rows: Array
    """A mask."""
    what: str
    """Completes "3 values that ..."; a | parts singular from plural, as in "is|are"."""
    remedy: str


@dataclass(frozen=True)
class Numbers:
    values: Vector
    """NaN where missing, or where a fault keeps the value from being read."""
    faults: list[Fault] = field(default_factory=list)


def parse_numbers(series: pl.Series, decimal_mark: str | None = ".", kind: ColumnKind = "number") -> Numbers:
    if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
        return Numbers(series.cast(pl.Float64).to_numpy())
    text = series.cast(pl.String)
    plain = text.cast(pl.Float64, strict=False)
    if decimal_mark == "." and text.filter(plain.is_null()).drop_nulls().is_in(MISSING_MARKS).all():
        return Numbers(plain.to_numpy())
    text = text.str.strip_chars()
    if _matches(text, "[^0-9.,-]").any():
        text = text.str.to_lowercase().str.replace_many(_LOOKALIKES)
    text = text.set(text.is_in(_MISSING).fill_null(False), None)
    if truths := _truths(text, kind):
        return Numbers(text.replace_strict(truths, default=None, return_dtype=pl.Float64).to_numpy())
    spaced = _matches(text, rf"{_LEADING_GROUP}([{_SPACES}][0-9]{{3}})+([.,][0-9]+)?$")
    if spaced.any():
        text = text.str.replace_all(f"[{_SPACES}]", "").zip_with(pl.Series(spaced), text)
    values, faults = _with_decimal_mark(text, decimal_mark)
    words = values.is_null().to_numpy() & text.is_not_null().to_numpy()
    for fault in faults:
        words &= ~fault.rows
    faults = [fault for fault in (*faults, _text_fault(text, words, kind)) if fault.rows.any()]
    return Numbers(values.to_numpy(), faults)


def _matches(text: pl.Series, pattern: str) -> Array:
    return text.str.contains(pattern).fill_null(False).to_numpy()


def _truths(text: pl.Series, kind: ColumnKind) -> dict[str, int] | None:
    """The meaning of each value, if all are yes or no. A lone "F" or "N" could be female or normal."""
    spellings = TRUTH_WORDS | TRUTH_LETTERS | {"0": 0, "1": 1, "0.0": 0, "1.0": 1}
    if not text.drop_nulls().is_in(list(spellings)).all():
        return None
    letters = set(text.unique()) & set(TRUTH_LETTERS)
    return spellings if kind in ("binary", "count") or letters in (set(), {"f", "t"}, {"n", "y"}) else None


def _with_decimal_mark(text: pl.Series, usual: str | None) -> tuple[pl.Series, list[Fault]]:
    """1,234 is read only where the column's other values, or else the file's, leave it one meaning."""
    other = {".": ",", ",": "."}
    either, grouped, proof = {}, {}, {}
    for mark, thousands in other.items():
        group = f"[{thousands}][0-9]{{3}}"
        either[mark] = _matches(text, rf"{_LEADING_GROUP}[{mark}][0-9]{{3}}$")
        grouped[mark] = _matches(text, rf"{_LEADING_GROUP}({group})+([{mark}][0-9]+|{group})$")
        proof[mark] = grouped[mark] | (_matches(text, rf"{_SIGN}[0-9]*[{mark}][0-9]+(e[+-]?[0-9]+)?$") & ~either[mark])
    shown = max(other, key=lambda mark: proof[mark].sum())
    chosen = shown if proof[shown].any() else usual
    mark = chosen or "."
    unclear = either[other[mark]] & ~grouped[mark].any() | (either[mark] & (chosen is None))
    mixed = proof[other[mark]]
    ungrouped = text.str.replace_all(other[mark], "", literal=True)
    text = ungrouped.zip_with(pl.Series(grouped[mark] | either[other[mark]]), text).str.replace(mark, ".", literal=True)
    return text.set(pl.Series(unclear | mixed), None).cast(pl.Float64, strict=False), [
        Fault(unclear, "is|are ambiguous, as the mark could stand for decimals or thousands", f"{_PLAINLY}."),
        Fault(mixed, "has|have another decimal mark than the rest", f"{_PLAINLY}."),
    ]


def _text_fault(text: pl.Series, rows: Array, kind: ColumnKind) -> Fault:
    words = text.filter(pl.Series(rows))
    if kind == "binary":
        remedy = "Write 1 for yes and 0 for no, or ask the coordinator to list the two levels under [levels]."
    elif words.str.contains("^[<>\u2264\u2265]").any():
        remedy = "A limit is not a measurement: agree with the coordinator on a number for it, or leave the cell empty."
    elif words.str.contains(r"^[0-9]{1,4}[-/.][0-9a-z]+[-/.][0-9]{2,4}").any():
        remedy = "In place of a date, give a number, such as the days since entry."
    elif words.len() == text.count() and not words.str.contains("[0-9]").any():
        remedy = "If the column holds categories, the study must list them under [levels]."
    else:
        remedy = "Write a plain number, without a unit, or leave the cell empty if it is missing."
    return Fault(rows, "is|are text where a number is needed", remedy)


def check_numbers(values: Vector, column: Column) -> tuple[Array | None, list[Fault]]:
    """The mask of missing values, if there are any, and the faults. A sound column costs two passes and no copy."""
    low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    missing = np.isnan(values) if np.isnan(low) else None
    if missing is not None:
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    faults = []
    if low < -LARGEST or high > LARGEST:
        wild = np.abs(values) > LARGEST
        what = "is|are infinite" if np.isinf(values[wild]).all() else f"is|are beyond {LARGEST:g} in size"
        faults.append(Fault(wild, what, "Look for a division by zero, and leave the cell empty if it is unknown."))
        values = np.where(wild, np.nan, values)
    if fault := _wrong_kind(values, column, low, high):
        faults.append(fault)
        values = np.where(fault.rows, np.nan, values)
    if column.bounds and (low < column.bounds[0] or high > column.bounds[1]):
        lowest, highest = column.bounds
        what = f"is|are outside the study's range, {lowest:.15g} to {highest:.15g}"
        remedy = "Check the unit, empty the cell if this is a code for missing, or ask the coordinator for more range."
        faults.append(Fault((values < lowest) | (values > highest), what, remedy))
    return missing, [fault for fault in faults if fault.rows.any()]


def _wrong_kind(values: Vector, column: Column, low: float, high: float) -> Fault | None:
    if column.kind == "positive" and low <= 0:
        return Fault(values <= 0, "is|are not above 0", "The model needs it positive. Correct it, or empty the cell.")
    if column.kind == "non-negative" and low < 0:
        remedy = "A time cannot be. Check the dates behind it, or empty the cell if this is a code for missing."
        return Fault(values < 0, "is|are negative", remedy)
    if column.kind == "count" and (rows := (values < 0) | (values > np.floor(values))).any():
        return Fault(rows, "is|are negative or not whole", "Give a count or a code.")
    if column.kind == "binary" and (rows := (values < 0) | (values > 1) | ((values > 0) & (values < 1))).any():
        remedy = "Write 1 for an event (or yes) and 0 for none."
        if high == 2 and (values[rows] == 2).all():
            remedy = (
                f"It seems to be coded 1/2. {remedy} Or ask the coordinator to add "
                f'"{column.name}" = [1, 2] under [levels], with the code for no event first.'
                if low >= 1
                else f"{remedy} If 2 is a competing event, write 0 for it, or use a Fine-Gray model."
            )
        return Fault(rows, "is|are neither 0 nor 1", remedy)
    return None
