"""A column as codes: of the levels that the study declares, or of whatever labels it holds."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from cohortium.arrays import Array
from cohortium.tables.spelling import MISSING_MARKS, TRUTH_WORDS, folded, is_missing

MISSING = -1
UNDECLARED = -2

# A column with more spellings than this is not the categorical column that the study means.
_MOST_SPELLINGS = 10_000
# Not 1,000, which could be a thousand.
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+|,[0-9]{1,2})?")


def level_codes(series: pl.Series, levels: Sequence[str], value_labels: Mapping[Any, str]) -> Array:
    """Each row's position among the levels, MISSING or UNDECLARED."""
    distinct, indices = _factorised(series)
    values = distinct.head(_MOST_SPELLINGS).to_list()
    codes = _match(values, levels)
    if value_labels:
        labelled = _match([value_labels.get(value, value) for value in values], levels)
        codes = min(labelled, codes, key=lambda each: each.count(UNDECLARED))
    return _recoded(indices, codes + [UNDECLARED] * (len(distinct) - len(values)))


def label_codes(series: pl.Series, ignore_case: bool, value_labels: Mapping[Any, str]) -> tuple[Array, list[str]]:
    """Each row's code, or MISSING, and the text behind the codes."""
    distinct, indices = _factorised(series)
    texts = distinct.cast(pl.String).str.strip_chars()
    if distinct.dtype.is_float() or distinct.dtype.is_decimal():
        texts = texts.str.strip_suffix(".0")
    if value_labels and len(distinct) <= _MOST_SPELLINGS:
        texts = pl.Series([value_labels.get(*pair) for pair in zip(distinct, texts, strict=True)], dtype=pl.String)
    if ignore_case and len(distinct) <= _MOST_SPELLINGS:
        texts = _usual_spellings(texts.to_list(), indices)
    texts = texts.set(texts.str.to_lowercase().is_in([mark.lower() for mark in MISSING_MARKS]), None)
    labels, codes = _factorised(texts)
    return _recoded(indices, codes), labels.to_list()


def _factorised(series: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct values in order, and each row's index among them, or MISSING."""
    if series.dtype.is_float():
        series = series.fill_nan(None)
    if series.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        distinct = series.unique().drop_nulls().cast(pl.String).sort()
        indices = series.cast(pl.Enum(distinct), strict=False).to_physical()
    else:
        distinct = series.unique().drop_nulls().sort()
        indices = series.replace_strict(distinct, pl.int_range(len(distinct), eager=True), default=None)
    return distinct, indices.cast(pl.Int32).fill_null(MISSING).to_numpy()


def _recoded(indices: Array, codes: Sequence[int] | Array) -> Array:
    if np.array_equal(codes, np.arange(len(codes))):
        return indices
    return np.append(codes, MISSING).astype(np.int32)[indices]


def _usual_spellings(texts: list[str], indices: Array) -> pl.Series:
    keys = [folded(text).removesuffix(".") for text in texts]
    usual = dict(zip(keys, texts, strict=True))
    if len(usual) < len(texts):
        counts = np.bincount(indices + 1, minlength=len(texts) + 1)[1:]
        usual = {keys[index]: texts[index] for index in np.argsort(counts, kind="stable")}
    return pl.Series([usual[key] for key in keys], dtype=pl.String)


def _match(values: Sequence[Any], levels: Sequence[str]) -> list[int]:
    """A value that is not spelled like a level still counts as one if no other could be meant."""
    exact = {level.strip(): code for code, level in enumerate(levels)}
    alike: dict[object, list[int]] = defaultdict(list)
    for code, level in enumerate(levels):
        alike[folded(level)].append(code)
        alike[_number(level)].append(code)
        alike[("truth", TRUTH_WORDS.get(folded(level), _number(level)))].append(code)
    texts = [f"{v:.0f}" if isinstance(v, float) and v.is_integer() else str(v).strip() for v in values]
    spelled_out = {exact[text] for text in texts if text in exact}

    def code_of(text: str) -> int:
        if text in exact:
            return exact[text]
        same_words = alike.get(folded(text), [])
        if is_missing(text):
            # Beside the level "Na", "NA" is a missing value.
            return same_words[0] if len(same_words) == 1 and same_words[0] not in spelled_out else MISSING
        if folded(text) in TRUTH_WORDS:
            same_words = same_words or alike.get(("truth", TRUTH_WORDS[folded(text)]), [])
        if same_words:
            return same_words[0] if len(same_words) == 1 else UNDECLARED
        # A spreadsheet turns "01" into 1. But where "01" occurs too, "1" is another code.
        same_number = alike.get(number, []) if (number := _number(text)) is not None else []
        return same_number[0] if len(same_number) == 1 and same_number[0] not in spelled_out else UNDECLARED

    return [code_of(text) for text in texts]


def _number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(text) else None
