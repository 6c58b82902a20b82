"""A first study file from a table: a guess at the model, for the coordinator to correct."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl
import tomlkit

from cohortium.arrays import Vector
from cohortium.errors import DataError, StudyError
from cohortium.files import write_atomically
from cohortium.study import Study
from cohortium.study.study import Privacy
from cohortium.tables.check_numbers import parse_numbers
from cohortium.tables.load import SITE
from cohortium.tables.read import RawTable, Source, read_table
from cohortium.tables.spelling import folded, folded_name, is_missing, listed, quoted

_MOST_LEVELS = 20
_MOST_COVARIATES = 20
_MOST_EVENT_CODES = 4
_MOST_MISSING = 0.5
# In order of preference.
_TIME_WORDS = ("time", "futime", "stop", "follow", "followup", "survival", "days", "months", "years")
_OUTCOME_WORDS = ("outcome", "event", "status", "fustat", "died", "death", "dead", "y")
_IDENTIFIER_WORDS = ("id", "patid", "mrn", "rownames", "name", "nhs", "ssn")
_NO_EVENT = ("censored", "censor", "alive", "none", "no", "control", "negative")


@dataclass(frozen=True)
class _Found:
    """What one column seems to be."""

    name: str
    numbers: Vector | None = None
    """Its distinct values."""
    levels: dict[str, int] = field(default_factory=dict)
    """With their counts, commonest first."""
    unusable: str = ""

    @property
    def words(self) -> list[str]:
        return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).casefold())

    @property
    def n_values(self) -> int:
        return len(self.levels if self.numbers is None else self.numbers)

    @property
    def are_counts(self) -> bool:
        return self.numbers is not None and bool(((self.numbers >= 0) & (self.numbers % 1 == 0)).all())


def init(
    data: Source, *, out: str | PathLike[str] | None = None, outcome: str | None = None, time: str | None = None
) -> str:
    """Draft a study file from a table, and return its text. An existing `out` is never overwritten.

    The outcome and the follow-up time are guessed from the columns' names unless they are given.
    """
    raw = read_table(data)
    found = [_examine(series, raw) for series in raw.frame if folded_name(series.name) != SITE]
    usable = [column for column in found if not column.unusable]
    if len(usable) < 2:
        raise DataError(f"{raw.name} needs two columns of numbers or categories: an outcome and a covariate.")
    stop = _named(time, found, raw.name) if time else None
    event = _named(outcome, found, raw.name) if outcome else _likely(_OUTCOME_WORDS, usable, but=stop)
    if stop is None and event and event.n_values <= _MOST_EVENT_CODES:
        times = [each for each in usable if each.numbers is not None and each.numbers[0] >= 0 and each.n_values > 2]
        stop = _likely(_TIME_WORDS, [each for each in times if "age" not in each.words], but=event)
    others = [column for column in usable if column is not stop]
    event = event or next((column for column in reversed(others) if column.n_values == 2), others[-1])
    name = Path(data).stem if isinstance(data, str | PathLike) else "study"
    text = _text(
        name, event, stop, [column for column in found if column is not event and column is not stop], raw.name
    )
    Study.from_toml(text, f"The draft from {raw.name}")
    if out is not None:
        if Path(out).exists() and Path(out).read_bytes() != text.encode():
            raise StudyError(f"{out} exists and is not overwritten. Name another file.")
        write_atomically(Path(out), text.encode())
    return text


def _examine(series: pl.Series, raw: RawTable) -> _Found:
    name = series.name
    if not name or not name.isprintable() or "`" in name:
        return _Found(name, unusable="a formula cannot name it")
    if (words := _Found(name).words) and words[-1] in _IDENTIFIER_WORDS:
        return _Found(name, unusable="it seems to be an identifier")
    if series.dtype.is_temporal() or series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
        return _Found(name, unusable="it holds dates, or other values that are not numbers or categories")
    parsed = parse_numbers(series, raw.decimal_mark)
    is_coded = series.dtype == pl.String and series.str.contains(r"^\s*0[0-9]+\s*$").any()
    if not parsed.faults and not is_coded:
        known = parsed.values[np.isfinite(parsed.values)]
        found, n_known = _Found(name, np.unique(known)), len(known)
    elif series.n_unique() > 50 * _MOST_LEVELS or len(levels := _levels(series)) > _MOST_LEVELS:
        if parsed.faults and np.isfinite(parsed.values).any():
            row = raw.row_number(int(parsed.faults[0].rows.argmax()))
            return _Found(name, unusable=f"row {row} is not a plain number, unlike others")
        return _Found(name, unusable=f"it holds dates, or over {_MOST_LEVELS} different texts")
    else:
        found, n_known = _Found(name, levels=levels), sum(levels.values())
    if found.n_values < 2:
        return _Found(name, unusable="it does not vary")
    if found.levels and max(found.levels.values()) == 1:
        return _Found(name, unusable="it seems to be an identifier")
    return found if n_known >= _MOST_MISSING * len(series) else _Found(name, unusable="most of it is missing")


def _levels(series: pl.Series) -> dict[str, int]:
    """Spellings of one level count together, under the commonest."""
    counts: Counter[str] = Counter()
    spelling: dict[str, str] = {}
    rows = series.cast(pl.String).drop_nulls().rename("text").value_counts().rows()
    for text, count in sorted(rows, key=lambda row: (-row[1], row[0])):
        if not is_missing(text):
            counts[spelling.setdefault(folded(text), " ".join(text.split()))] += count
    return dict(counts.most_common())


def _named(name: str, found: list[_Found], table: str) -> _Found:
    for column in found:
        if folded_name(column.name) == folded_name(name):
            if column.unusable:
                raise DataError(f"{table}: column {quoted(name)} cannot be used, as {column.unusable}.")
            return column
    raise DataError(f"{table} has no column {quoted(name)}. It has {listed([column.name for column in found], 30)}.")


def _likely(words: tuple[str, ...], columns: list[_Found], but: _Found | None) -> _Found | None:
    """A name that is the word beats one that only holds it: `event` before `time_to_event`."""
    matches = [
        ((len(column.words) > 1, words is _OUTCOME_WORDS and column.n_values > _MOST_EVENT_CODES, rank), column)
        for rank, word in enumerate(words)
        for column in columns
        if word in column.words and column is not but
    ]
    return min(matches, key=lambda match: match[0])[1] if matches else None


def _kind(event: _Found, stop: _Found | None, table: str) -> str:
    if event.n_values == 2:
        return "cox" if stop else "logistic"
    if stop and event.n_values <= _MOST_EVENT_CODES and (event.levels or event.are_counts):
        return "fine-gray"
    if stop or event.levels:
        raise DataError(
            f"{table}: column {quoted(event.name)} has {event.n_values} different values, too many for an event. "
            "Name the outcome with --outcome."
        )
    return "poisson" if event.are_counts and event.numbers is not None and event.numbers[0] == 0 else "linear"


def _event_levels(event: _Found, kind: str) -> list[str]:
    """Empty where the codes speak for themselves."""
    if event.numbers is None:
        return sorted(event.levels, key=lambda level: folded(level) not in _NO_EVENT)
    is_plain = list(event.numbers) == list(range(event.n_values))
    return [] if is_plain or kind in ("linear", "poisson") else [f"{value:.15g}" for value in event.numbers]


def _text(name: str, event: _Found, stop: _Found | None, rest: list[_Found], table: str) -> str:
    kind = _kind(event, stop, table)
    usable = [column for column in rest if not column.unusable]
    covariates, floor = usable[:_MOST_COVARIATES], Privacy().min_cell
    if not covariates:
        raise DataError(f"{table} has no column besides the outcome that could be a covariate. Add one.")
    response = f"Surv({_in_formula(stop.name)}, {_in_formula(event.name)})" if stop else _in_formula(event.name)
    formula = f"{response} ~ {' + '.join(_in_formula(column.name) for column in covariates)}"
    lines = [
        "# A draft: check the outcome, and keep only the covariates that the question needs.",
        _line("name", name[:200]),
        '# coordinator = "..."  # the public key from `cohortium keygen`; `run` does not need it',
        "",
        "[model]",
        _line("kind", kind),
        _line("formula", formula),
        *(f"# Left out: {quoted(column.name)}, as {column.unusable}." for column in rest if column.unusable),
        *(
            [f"# Also usable: {listed([c.name for c in usable[_MOST_COVARIATES:]], 50)}"]
            * (len(usable) > len(covariates))
        ),
        "",
        "[levels]  # categorical columns; the first level is the reference",
    ]
    if levels := _event_levels(event, kind):
        lines.append(f"{_line(event.name, levels)}  # check that the first level means no event")
    for column in covariates:
        if column.levels:
            rare = f"  # a level has under {floor} patients here: merge it" * (min(column.levels.values()) < floor)
            lines.append(_line(column.name, list(column.levels)) + rare)
        elif column.numbers is not None and column.are_counts and 2 < column.n_values <= 6:
            lines.append(f"# {_line(column.name, [int(value) for value in column.numbers])}  # if these are codes")
    if stop and stop.numbers is not None:
        # Rounded far up: the longest time itself is one patient's value.
        longest = float(f"{1.5 * max(stop.numbers[-1], 1):.1g}")
        lines += ["", "# [ranges]  # a shared baseline needs this", f"# {_line(stop.name, [0, math.ceil(longest)])}"]
    lines += ["", "[privacy]", _line("min_cell", floor), "", "# [sites]  # `run` does not need this"]
    return "\n".join([*lines, '# boston = "..."  # each site\'s public key', ""])


def _in_formula(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) else f"`{name}`"


def _line(key: str, value: object) -> str:
    return tomlkit.dumps({key: value}).strip()
