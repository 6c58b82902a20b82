"""Measures of a patient at the index date. A column keeps one, and a criterion tests one."""

import math
import re
from datetime import date
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PlainValidator, StrictFloat, model_validator

from cohortium.cohorts.language.codes import Text, Texts
from cohortium.study.toml import Section

MAX_DAYS = 100_000

PERSON_LEVELS = {
    "sex": ("F", "M"),
    "race": ("White", "Black", "Asian", "Pacific Islander", "American Indian"),
    "ethnicity": ("Not Hispanic", "Hispanic"),
    "race_ethnicity": ("NHW", "NHB", "Hispanic", "AAPI", "AIAN"),
}
PersonField = Literal["age", "sex", "race", "ethnicity", "race_ethnicity", "index_year", "index_month"]


class Window(NamedTuple):
    """Both ends count. An end is days from the index date, a calendar date, or None for no limit."""

    first: int | date | None
    last: int | date | None


def unquoted(given: Any) -> Any:
    """A date in quotes is a date all the same."""
    return date.fromisoformat(given) if isinstance(given, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", given) else given


def _window(given: Any) -> Window:
    example = "such as [-365, -1], [-inf, 0] or [2020-03-01, 2022-10-03]"
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise ValueError(f"a window is its first and last day, {example}.")
    ends = [None if end == no_end else unquoted(end) for end, no_end in zip(given, (-math.inf, math.inf), strict=True)]
    for end in ends:
        if not (end is None or type(end) is date or (type(end) is int and abs(end) <= MAX_DAYS)):
            raise ValueError(f"{end!r:.60} cannot end a window. Use whole days from the index, or dates, {example}.")
    first, last = ends
    if first is not None and last is not None and type(first) is type(last) and first > last:
        raise ValueError(f"the window starts at {first}, after its end at {last}. Days before the index are negative.")
    return Window(first, last)


def _window_or_name(given: Any) -> Window | str:
    return given if isinstance(given, str) else _window(given)


def _bands(given: Any) -> list[float] | dict[str, float]:
    edges = list(given.values()) if isinstance(given, dict) else given
    if not isinstance(edges, list) or not edges or any(type(e) not in (int, float) or math.isnan(e) for e in edges):
        raise ValueError("give the number at which each band starts, such as [0, 1, 3] or { none = 0, some = 1 }.")
    if any(low >= high for low, high in pairwise(edges)) or edges[-1] == math.inf:
        raise ValueError("each band must start at a finite number above the one before.")
    if any(not label.strip() or not label.isprintable() for label in (given if isinstance(given, dict) else ())):
        raise ValueError("a band's name is empty or holds a character that cannot be printed.")
    return given


WrittenWindow = Annotated[Window, PlainValidator(_window)]
WindowOrName = Annotated[Window | str, PlainValidator(_window_or_name)]
Bands = Annotated[list[float] | dict[str, float], PlainValidator(_bands)]

RECORD_MEASURES = ("has", "lacks", "count", "latest", "days_since", "first_of", "latest_of")


class Measure(Section):
    person: PersonField | None = None
    has: Texts = ()
    lacks: Texts = ()
    count: Texts = ()
    of: Literal["days", "codes", "sets"] = "days"
    latest: Texts = ()
    days_since: Texts = ()
    first_of: dict[Text, Texts] = Field(default_factory=dict)
    latest_of: dict[Text, Texts] = Field(default_factory=dict)
    window: WindowOrName | None = None

    @classmethod
    def kinds(cls) -> tuple[str, ...]:
        return ("person", *RECORD_MEASURES)

    @property
    def kind(self) -> str:
        return next(kind for kind in self.kinds() if getattr(self, kind))

    @property
    def code_sets(self) -> tuple[str, ...]:
        by_level = (name for names in (self.first_of | self.latest_of).values() for name in names)
        return (*self.has, *self.lacks, *self.count, *self.latest, *self.days_since, *by_level)

    @property
    def is_number(self) -> bool:
        return self.kind in ("has", "lacks", "count", "latest", "days_since") or self.person in ("age", "index_year")

    @property
    def levels(self) -> tuple[str, ...] | None:
        """None for a number or a month."""
        return PERSON_LEVELS.get(self.person or "") or tuple(self.first_of | self.latest_of) or None

    @model_validator(mode="after")
    def _measures_one_thing(self) -> Self:
        given = [kind for kind in self.kinds() if getattr(self, kind)]
        if len(given) != 1:
            found = f"It has {' and '.join(given)}." if given else "It has none."
            raise ValueError(f"needs exactly one of {', '.join(self.kinds())}. {found}")
        if self.kind in RECORD_MEASURES and self.window is None:
            raise ValueError("needs a window, such as window = [-365, -1], or [-inf, -1] for all history.")
        if self.kind not in RECORD_MEASURES and self.window is not None:
            raise ValueError(f"{self.kind} takes no window. Remove it.")
        if "of" in self.model_fields_set and not self.count:
            raise ValueError('"of" belongs with "count". Remove it.')
        if not all((self.first_of | self.latest_of).values()):
            raise ValueError("each level must name a code set.")
        return self


class Column(Measure):
    bands: Bands | None = None
    only: Texts = ()
    """The levels that are kept."""
    otherwise: Text | None = None
    """The level of a patient who would have none."""

    @property
    def band_starts(self) -> dict[str, float]:
        """Each band's name and lowest value. The first band is open below."""
        if isinstance(self.bands, dict):
            names, edges = list(self.bands), list(self.bands.values())
        else:
            edges = list(self.bands or ())
            whole = not self.latest and all(type(edge) is int for edge in edges)
            names = [_band_name(low, high, whole) for low, high in pairwise([*edges, math.inf])]
        starts = dict(zip(names, edges, strict=True))
        never_negative = not self.latest and not self.days_since
        if edges[0] == -math.inf or (never_negative and edges[0] <= 0):
            return starts
        return {f"<{edges[0]}": -math.inf} | starts

    @property
    def is_number(self) -> bool:
        return super().is_number and not self.bands

    @property
    def levels(self) -> tuple[str, ...] | None:
        levels = self.only or (tuple(self.band_starts) if self.bands else super().levels)
        return tuple(dict.fromkeys((*levels, self.otherwise))) if levels and self.otherwise else levels

    @model_validator(mode="after")
    def _options_fit_the_measure(self) -> Self:
        if self.bands and not super().is_number:
            raise ValueError("only a number can be cut into bands.")
        if strays := [level for level in self.only if level not in PERSON_LEVELS.get(self.person or "", ())]:
            levels = ", ".join(PERSON_LEVELS.get(self.person or "", ())) or "those of sex, race or ethnicity"
            raise ValueError(f'"only" cannot keep "{strays[0]}". The levels are {levels}.')
        if self.otherwise and not self.levels:
            raise ValueError('"otherwise" names a level, and this column has none. Add bands, or remove it.')
        return self


def _band_name(low: float, high: float, whole: bool) -> str:
    """Names that a spreadsheet leaves alone: it would read 1-4 as a date."""
    if high == math.inf:
        return f"{low}+"
    if low == -math.inf:
        return f"<{high}"
    if not whole:
        return f"{low} to <{high}"
    return f"{low}" if high == low + 1 else f"{low} to {high - 1}"


class Criterion(Measure):
    label: Text
    """Who is left after it, for the flowchart."""
    column: Text | None = None
    known: Texts = ()
    observed: WindowOrName | None = None

    at_least: StrictFloat | None = None
    at_most: StrictFloat | None = None
    below: StrictFloat | None = None
    one_of: Texts = ()

    @classmethod
    def kinds(cls) -> tuple[str, ...]:
        return (*super().kinds(), "column", "known", "observed")

    @property
    def limits(self) -> list[tuple[str, float]]:
        limits = ((">=", self.at_least), ("<=", self.at_most), ("<", self.below))
        return [(sign, limit) for sign, limit in limits if limit is not None]

    @model_validator(mode="after")
    def _tests_what_it_measures(self) -> Self:
        is_its_own_test = self.kind in ("has", "lacks", "known", "observed")
        if is_its_own_test and (self.limits or self.one_of):
            raise ValueError(f'"{self.kind}" takes no limit or level. To ask for several records, use "count".')
        if not is_its_own_test and not (self.limits or self.one_of):
            raise ValueError("needs a test: at_least, at_most, below or one_of.")
        return self
