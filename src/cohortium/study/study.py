"""The study file: what every site agrees to."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializeAsAny,
    StrictBool,
    StrictInt,
    create_model,
    field_validator,
    model_validator,
)

from cohortium.errors import StudyError
from cohortium.study.coding import DesignColumn, design_columns
from cohortium.study.columns import MISSING_LEVEL, Column
from cohortium.study.models import KINDS, model_class
from cohortium.study.models.base import Model
from cohortium.study.toml import Section, parse_toml, read_toml, validate

SITE = "site"
MAX_SITES = 1_000
MAX_LEVELS = 500
MAX_BY_LEVELS = 100
_YES_FIRST = {("1", "0"), ("yes", "no"), ("y", "n"), ("true", "false"), ("t", "f")}
_SITE_NAME = re.compile(r"[^\W_](?:[\w .&'-]{0,62}[^\W_])?")


def _level_text(level: Any) -> Any:
    return str(level).lower() if isinstance(level, int | float) else level


def _check_levels(levels: tuple[str, ...]) -> tuple[str, ...]:
    if len(levels) < 2:
        raise ValueError("list at least two levels; the first is the reference.")
    if len({level.strip() for level in levels} - {""}) < len(levels):
        raise ValueError("a level is empty or listed twice.")
    return levels


def _check_range(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("write a range as [lowest, highest].")
    return bounds


Level = Annotated[str, BeforeValidator(_level_text)]
Levels = Annotated[tuple[Level, ...], Field(max_length=MAX_LEVELS), AfterValidator(_check_levels)]


class Privacy(Section):
    min_cell: StrictInt = Field(default=5, ge=1, le=1_000_000)
    site_results: StrictBool = False
    """Ask each site to let the coordinator see its own estimates."""


class Disparity(Section):
    column: str
    group: Level
    reference: Level


class Study(Section):
    """A study file, checked. Make one with `load`, `from_toml` or `from_dict`."""

    format: Literal[1] = 1
    name: str = Field(min_length=1, max_length=200)
    revision: StrictInt = Field(default=1, ge=1, le=1_000_000)
    coordinator: str | None = None
    by: str | None = None
    cohort: str | None = None
    """The hash of the cohort definition that every site's table must come from."""
    missing_as_level: tuple[str, ...] = ()
    model: SerializeAsAny[Model]
    levels: dict[str, Levels] = Field(default_factory=dict)
    ranges: dict[str, Annotated[tuple[float, float], AfterValidator(_check_range)]] = Field(default_factory=dict)
    privacy: Privacy = Field(default_factory=Privacy)
    disparity: Disparity | None = None
    sites: dict[str, str] = Field(default_factory=dict, max_length=MAX_SITES)

    @classmethod
    def of(cls, study: "Study | str | PathLike[str]") -> "Study":
        """What a user gave as the study: the thing itself, or its file."""
        if not isinstance(study, Study | str | PathLike):
            raise StudyError(f"The study must be a path or a Study, not {type(study).__name__}. See Study.from_dict.")
        return study if isinstance(study, Study) else cls.load(study)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Study":
        return cls.from_dict(read_toml(Path(path)), str(path))

    @classmethod
    def from_toml(cls, text: str, source: str = "the study") -> "Study":
        return cls.from_dict(parse_toml(text, source), source)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any], source: str = "the study") -> "Study":
        if content.get("format", 1) != 1:
            raise StudyError(f"{source} is not in format 1. If it was written for a newer Cohortium, upgrade.")
        model = content.get("model")
        kind = model.get("kind") if isinstance(model, dict) else None
        if not isinstance(kind, str) or kind not in KINDS:
            found = "is missing" if kind is None else f"is {kind!r:.40}"
            for key in (*content, *(model if isinstance(model, dict) else ())):
                if kind is None and key not in ("model", "kind") and str(key).lower() in ("model", "kind"):
                    found += f' (write "{key}" in lower case)'
            raise StudyError(f"{source}: kind, in the [model] table, {found}. Use one of {', '.join(KINDS)}.")
        return validate(_study_with(model_class(kind)), content, source)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def with_model(self, **changes: Any) -> "Study":
        """A copy with some keys of `[model]` changed, such as `estimator="pooled"`."""
        content = self.to_dict()
        return Study.from_dict(content | {"model": content["model"] | changes})

    @property
    def hash(self) -> str:
        """Covers the meaning of the file, not its comments, key order or line ends."""
        content = self.model_dump(mode="json", exclude_defaults=True)
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    @property
    def coded_levels(self) -> dict[str, tuple[str, ...]]:
        """The declared levels, with the level for missing values where the study asks for one."""
        return {
            name: (*levels, MISSING_LEVEL) if name in self.missing_as_level and MISSING_LEVEL not in levels else levels
            for name, levels in self.levels.items()
        }

    @property
    def cautions(self) -> list[str]:
        """What is allowed, as for `censored = [1, 0]`, but is more often a slip that inverts every estimate."""
        outcome = self.model.parsed.response.column
        match self.levels.get(outcome):
            case (first, second) if (first.casefold(), second.casefold()) in _YES_FIRST:
                return [
                    f'[levels] lists "{first}" first for "{outcome}", so the model is of "{outcome}" being "{second}". '
                    "If you meant the opposite, swap the two."
                ]
        return []

    @property
    def design_columns(self) -> tuple[DesignColumn, ...]:
        return design_columns(self.model.parsed, self.coded_levels)

    @property
    def columns(self) -> list[Column]:
        """Everything that a site's table must hold."""
        formula = self.model.parsed
        variables = [*formula.variables, *formula.offsets]
        wanted = {variable.column: Column(variable.column) for variable in variables}
        wanted |= {column.name: column for column in self.model.columns(self)}
        if self.by:
            wanted.setdefault(self.by, Column(self.by))
        for variable in variables:
            if variable.transform == "log":
                wanted[variable.column] = replace(wanted[variable.column], kind="positive")
            elif variable.is_spline:
                low, high = variable.bounds
                wanted[variable.column] = replace(wanted[variable.column], bounds=(low, high))
        levels = self.coded_levels
        return [self._declared(column, levels) for column in wanted.values()]

    def _declared(self, column: Column, levels: Mapping[str, tuple[str, ...]]) -> Column:
        if column.name in levels:
            missing = "level" if column.name in self.missing_as_level else column.missing
            return replace(column, kind="category", levels=levels[column.name], bounds=None, missing=missing)
        if column.name in self.ranges:
            low, high = self.ranges[column.name]
            own = column.bounds or (low, high)
            return replace(column, bounds=(max(low, own[0]), min(high, own[1])))
        return column

    @field_validator("sites")
    @classmethod
    def _check_site_names(cls, sites: dict[str, str]) -> dict[str, str]:
        for name in sites:
            if not _SITE_NAME.fullmatch(name):
                raise ValueError(
                    f'"{name:.80}" cannot name a site. Use up to 64 letters, digits, spaces, dots or hyphens, '
                    "with a letter or digit at each end."
                )
        if len({name.casefold() for name in sites}) < len(sites):
            raise ValueError("two site names differ only in letter case. Rename one.")
        return sites

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        formula = self.model.parsed
        for name in filter(None, (self.by, *self.missing_as_level)):
            if name not in self.levels:
                raise ValueError(f'"{name}" must be a categorical column. List its levels under [levels].')
        if self.by in (*formula.covariates, *formula.outcome_columns):
            raise ValueError(f'"{self.by}" splits the analysis, so it cannot also be in the formula. Remove one use.')
        if self.by and len(self.levels[self.by]) > MAX_BY_LEVELS:
            raise ValueError(f'"{self.by}" splits the analysis, so it may have at most {MAX_BY_LEVELS} levels.')
        if formula.response.column in self.missing_as_level:
            raise ValueError(f'the outcome "{formula.response.column}" cannot be in missing_as_level.')
        for name in (*self.ranges, *(offset.column for offset in formula.offsets)):
            if name in self.levels:
                raise ValueError(f'"{name}" is used as a number but is listed under [levels]. Remove one use.')
        if self.disparity and self.model.kind != "hospital-effects":
            raise ValueError('[disparity] needs kind = "hospital-effects".')
        self.model.check(self)
        self._check_columns()
        self._check_stray_keys()
        design_columns(formula, self.coded_levels)
        return self

    def _check_columns(self) -> None:
        columns = self.columns
        for column in columns:
            if column.name.casefold() == SITE:
                raise ValueError(
                    f'"{column.name}" names the hospital, so a model cannot use it. For an effect of each hospital, '
                    'use baseline = "per-site"; if the column means something else, rename it.'
                )
            if column.bounds and column.bounds[0] > column.bounds[1]:
                raise ValueError(f"ranges.{column.name} leaves no value that the model allows. Correct the range.")
        # A `[levels]` entry that misses its column by letter case would leave coded levels read as numbers.
        used = {column.name for column in columns}
        folded = {name.casefold(): name for name in sorted(used)}
        for name in (*self.levels, *self.ranges):
            if name not in used and name.casefold() in folded:
                raise ValueError(f'"{name}" and "{folded[name.casefold()]}" differ in letter case. Spell them alike.')

    def _check_stray_keys(self) -> None:
        """A key typed at the end of the file lands in the last table, where it would pass for a column or a site."""
        unused = {*self.levels, *self.ranges} - {column.name for column in self.columns}
        for section, home in ((self, "at the top of the file, above the first [table]"), (self.model, "under [model]")):
            for key, field in type(section).model_fields.items():
                as_column = key in unused and "tuple" in str(field.annotation)
                as_site = key in self.sites and not self.sites[key].startswith("cohortium")  # as a public key does
                if as_column or as_site:
                    raise ValueError(f'"{key}" stands in the wrong table. It belongs {home}.')


@cache
def _study_with(model: type[Model]) -> type[Study]:
    """One class for each kind of model, so that a single pass reports the mistakes in both."""
    return create_model("Study", __base__=Study, model=(model, ...))
