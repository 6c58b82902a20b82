"""A whole cohort definition, its cross-checks and its hash."""

import difflib
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, Strict, StrictBool, StrictInt, model_validator

from cohortium.cohorts.language.codes import CodeSet, OneOrMore, Text, Texts
from cohortium.cohorts.language.measures import (
    MAX_DAYS,
    Column,
    Criterion,
    Measure,
    Window,
    WindowOrName,
    WrittenWindow,
    unquoted,
)
from cohortium.study.toml import Section, load_model

DEATH = "death"
MAX_COLUMNS = 1_000
MAX_CODE_SETS = 1_000
MAX_CRITERIA = 60
MAX_COMPETING = 20
MAX_COMPARISONS = 50_000

Day = Annotated[date, Strict(), BeforeValidator(unquoted)]
Days = Annotated[StrictInt, Field(ge=0, le=MAX_DAYS)]


class Index(Section):
    """Day 0 of each patient."""

    date: Day | None = None
    first: Texts = ()
    random: Texts = ()
    seed: StrictInt | None = None
    window: WindowOrName = Window(None, None)
    label: Text | None = None

    @model_validator(mode="after")
    def _is_one_rule(self) -> Self:
        if sum(map(bool, (self.date, self.first, self.random))) != 1:
            raise ValueError("needs exactly one of date, first and random.")
        if bool(self.random) != (self.seed is not None):
            raise ValueError('"random" and "seed" go together, so that the draw can be repeated.')
        if self.date and self.model_fields_set & {"window", "label"}:
            raise ValueError("a fixed date takes no window or label.")
        return self


class Observation(Section):
    """When the database would have recorded an event."""

    source: Literal["periods", "visits"] = "periods"
    gap_days: Days = 0
    deaths: StrictBool = True


class FollowUp(Section):
    """The columns `time` and `event`."""

    outcome: Annotated[Texts, Field(min_length=1)]
    competing: Annotated[tuple[Annotated[Texts, Field(min_length=1)], ...], OneOrMore] = Field(
        default=(), max_length=MAX_COMPETING
    )
    censor: Texts = ()
    until: Day
    first_day: Days = 1
    last_day: Days | None = None

    @model_validator(mode="after")
    def _has_a_day_at_risk(self) -> Self:
        if self.last_day is not None and self.last_day < self.first_day:
            raise ValueError("last_day is before first_day.")
        return self

    @property
    def causes(self) -> tuple[tuple[str, ...], ...]:
        return (self.outcome, *self.competing)


class Outcomes(Section):
    """The columns `<name>_pre` and `<name>_post` of each code set."""

    sets: Annotated[Texts, Field(min_length=1)]
    pre: WindowOrName
    post: WindowOrName


class Definition(Section):
    format: Literal[1] = 1
    name: Text
    index: Index
    observation: Observation = Observation()
    windows: dict[Text, WrittenWindow] = Field(default_factory=dict)
    codes: dict[Text, CodeSet] = Field(default_factory=dict, max_length=MAX_CODE_SETS)
    criteria: Annotated[tuple[Criterion, ...], Field(max_length=MAX_CRITERIA)] = ()
    columns: dict[Text, Column] = Field(default_factory=dict)
    follow_up: FollowUp | None = None
    outcomes: Outcomes | None = None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return load_model(Path(path), cls)

    @property
    def hash(self) -> str:
        """SHA-256 of what the definition says. Comments, spacing and line endings do not enter it."""
        return hashlib.sha256(json.dumps([self.format, _canonical(self)]).encode()).hexdigest()

    @property
    def pin(self) -> str:
        """The line of a study file that admits only tables from this definition."""
        return f'cohort = "{self.hash}"'

    def span(self, window: Window | str | None) -> Window:
        assert window is not None
        return self.windows[window] if isinstance(window, str) else window

    def all_columns(self) -> list[tuple[str, Column]]:
        """The declared columns, then the flags of `outcomes`."""
        outcomes = self.outcomes
        flags = [
            (f"{name}_{period}", Column.model_construct(has=(name,), window=getattr(outcomes, period)))
            for name in (outcomes.sets if outcomes else ())
            for period in ("pre", "post")
        ]
        return [*self.columns.items(), *flags]

    def used_sets(self) -> dict[str, CodeSet]:
        used = {name for _, names in self._references() for name in names}
        return {name: codes for name, codes in self.codes.items() if name in used}

    def measures(self) -> Iterator[tuple[str, Measure]]:
        yield from ((f'criterion "{criterion.label}"', criterion) for criterion in self.criteria)
        yield from ((f'column "{name}"', column) for name, column in self.all_columns())

    def _references(self) -> Iterator[tuple[str, Iterable[str]]]:
        yield "index", (*self.index.first, *self.index.random)
        yield from ((place, measure.code_sets) for place, measure in self.measures())
        if self.follow_up:
            yield "follow_up", [name for cause in self.follow_up.causes for name in cause if name != DEATH]
            yield "follow_up.censor (death always ends follow-up)", self.follow_up.censor

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        mistakes = [*self._unknown_names(), *self._clashes()] or [*self._excess()] or [*self._misfits()]
        if mistakes:
            raise ValueError("\n".join(mistakes))
        return self

    def _unknown_names(self) -> Iterator[str]:
        for place, names in self._references():
            yield from _unknown(place, names, self.codes, "codes")
        windows = [("index", self.index.window), *((place, measure.window) for place, measure in self.measures())]
        for criterion in self.criteria:
            place = f'criterion "{criterion.label}"'
            windows.append((place, criterion.observed))
            columns = [criterion.column] if criterion.column else criterion.known
            yield from _unknown(place, columns, self.columns, "columns")
        for place, window in windows:
            yield from _unknown(place, [window] if isinstance(window, str) else [], self.windows, "windows")

    def _clashes(self) -> Iterator[str]:
        names = ["person_id", "index_date", *(("time", "event") if self.follow_up else ())]
        names += [name for name, _ in self.all_columns()]
        yield from (f'two columns would be named "{name}". Rename one.' for name, n in Counter(names).items() if n > 1)
        if len(names) > MAX_COLUMNS:
            yield f"the table would have {len(names):,} columns, over the limit of {MAX_COLUMNS:,}."
        if DEATH in self.codes:
            yield f'"{DEATH}" stands for the table of deaths. Give [codes.{DEATH}] another name.'

    def _excess(self) -> Iterator[str]:
        """The query repeats a measure for each of its bands, and a column for each criterion that tests it."""
        size = {name: max(len(c.code_sets), 1) * len(c.bands or [1]) for name, c in self.all_columns()}
        tested = (name for each in self.criteria for name in ([each.column] if each.column else each.known))
        if (total := sum(size.values()) + sum(size[name] for name in tested)) > MAX_COMPARISONS:
            yield f"the columns need {total:,} comparisons, over the limit of {MAX_COMPARISONS:,}. Use fewer bands."

    def _misfits(self) -> Iterator[str]:
        if any(type(end) is int for end in self.span(self.index.window)):
            yield "index: its window must be calendar dates, since days are counted from the index."
        causes = self.follow_up.causes if self.follow_up else ()
        if not self.observation.deaths and any(DEATH in cause for cause in causes):
            yield "follow_up counts deaths, but [observation] has deaths = false."
        for place, measure in self.measures():
            for name in measure.latest:
                if not self.codes[name].units:
                    yield f'{place} reads numbers, so [codes.{name}] must name their unit, such as units = ["kg/m2"].'
        for criterion in self.criteria:
            place = f'criterion "{criterion.label}"'
            tested = self.columns[criterion.column] if criterion.column else criterion
            if criterion.observed and None in self.span(criterion.observed):
                yield f"{place}: nobody is observed without limit. Give the window two ends."
            if criterion.limits and not tested.is_number:
                yield f"{place} compares a level with a number. Use one_of."
            if criterion.one_of and tested.is_number:
                yield f"{place} compares a number with levels. Use at_least, at_most or below."
            if tested.levels and (strays := [level for level in criterion.one_of if level not in tested.levels]):
                yield f'{place}: "{strays[0]}" is not one of the levels, which are {", ".join(tested.levels)}.'


def _unknown(place: str, names: Iterable[str], known: dict[str, Any], section: str) -> Iterator[str]:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            remedy = f'Did you mean "{close[0]}"?' if close else "Add it there."
            yield f'{place} names "{name}", which is not in [{section}]. {remedy}'


def _canonical(value: Any) -> Any:
    """Defaults are left out, so that a new option changes no old hash. The order of levels matters, and stays."""
    if isinstance(value, BaseModel):
        defaults = {
            key: field.get_default(call_default_factory=True) for key, field in type(value).model_fields.items()
        }
        return [[key, _canonical(item)] for key, item in sorted(value) if item != defaults[key]]
    if isinstance(value, dict):
        return [[key, _canonical(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return value.isoformat() if isinstance(value, date) else value
