"""The `[model]` table of a difference-in-differences study with negative controls."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, StrictBool, StrictInt

from cohortium.study.columns import Column
from cohortium.study.models.base import Model
from cohortium.study.toml import Section

if TYPE_CHECKING:
    from cohortium.study.study import Study

PERIODS = ("pre", "post")
MIN_CONTROLS = 5
MAX_NAMES = 300
MAX_GROUPS = 20
MAX_COUNT = 1_000_000_000

Names = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Field(max_length=MAX_NAMES)]


class TestNegative(Section):
    """The rows where `column` is `level` form a second cohort, which was not exposed."""

    column: str
    level: str | StrictInt | StrictBool


class Did(Model):
    kind: Literal["did"]
    estimator: Literal["auto", "median", "published", "pooled"] = "auto"
    outcomes: Names = Field(min_length=1)
    negative_controls: Names
    composites: dict[str, Names] = Field(default_factory=dict, max_length=50)
    ratio: StrictInt = Field(default=1, ge=1, le=100)
    caliper: float = Field(default=0.2, gt=0, strict=True)
    exact: Names = ()
    multiplicity: Literal["holm", "fdr"] = "holm"
    control_sets: dict[str, Names] = Field(default_factory=dict, max_length=20)
    new_onset: StrictBool | Names = False
    test_negative: TestNegative | None = None

    @property
    def group(self) -> str:
        return self.parsed.response.column

    @property
    def targets(self) -> tuple[str, ...]:
        return (*sorted(self.composites), *self.outcomes)  # The study's hash ignores the order of keys.

    @property
    def names(self) -> tuple[str, ...]:
        """Every outcome, in the order of all arrays."""
        return (*self.targets, *self.negative_controls)

    @property
    def regressed(self) -> tuple[str, ...]:
        """The outcomes whose new onset gets an adjusted Poisson regression."""
        if isinstance(self.new_onset, bool):
            return self.targets if self.new_onset else ()
        return self.new_onset

    @property
    def sums_whole_groups(self) -> bool:
        """Whether outcomes are summed over all patients, as well as over the matched."""
        described = {*self.parsed.covariates, *self.exact}
        return bool(self.regressed or self.test_negative or described.intersection(self._outcome_columns))

    def groups(self, study: "Study") -> tuple[str, ...]:
        """The reference, then the groups compared with it."""
        return study.levels.get(self.group, ("0", "1"))

    def negative_code(self, study: "Study") -> int | None:
        if self.test_negative is None:
            return None
        level, levels = self.test_negative.level, study.levels.get(self.test_negative.column, ("0", "1"))
        spellings = [level] if isinstance(level, str) else [str(level).lower(), str(int(level))]
        return next((levels.index(text) for text in spellings if text in levels), None)

    def columns(self, study: "Study") -> list[Column]:
        columns = [Column(self.group, "binary")]
        columns += [Column(name) for name in self.exact]
        if self.test_negative:
            columns.append(Column(self.test_negative.column, "binary"))
        return columns + [Column(name, "count", bounds=(0, MAX_COUNT)) for name in self._outcome_columns]

    @property
    def _outcome_columns(self) -> list[str]:
        return [f"{name}_{period}" for name in (*self.outcomes, *self.negative_controls) for period in PERIODS]

    def check(self, study: "Study") -> None:
        formula = self.parsed
        if formula.stop or formula.offsets or formula.response.transform:
            raise ValueError('kind "did" needs the propensity model as its formula, like group ~ age + sex.')
        if len(self.groups(study)) > MAX_GROUPS:
            raise ValueError(f'"{self.group}" may have at most {MAX_GROUPS} levels. Merge some.')
        self._check_names()
        self._check_columns(study)

    def _check_names(self) -> None:
        if len(self.negative_controls) < MIN_CONTROLS:
            raise ValueError(
                f"model.negative_controls lists {len(self.negative_controls)}, but calibration needs at least "
                f"{MIN_CONTROLS} negative controls. Add some; 30 or more give the narrowest intervals."
            )
        _check_once(self.names, "model.outcomes, composites and negative_controls")
        _check_once(self.exact, "model.exact")
        _check_among(self.regressed, self.targets, "model.new_onset", "outcomes and composites", 0)
        for name, parts in self.composites.items():
            _check_among(parts, self.outcomes, f"model.composites.{name}", "outcomes", 2)
        for name, controls in self.control_sets.items():
            _check_among(controls, self.negative_controls, f"model.control_sets.{name}", "controls", MIN_CONTROLS)

    def _check_columns(self, study: "Study") -> None:
        outcomes, adjusted = self._outcome_columns, {*self.parsed.covariates, *self.exact}
        for name in outcomes:
            if name in study.levels:
                raise ValueError(f'"{name}" holds 0/1, yes/no or a count. Remove it from [levels].')
            if name in adjusted and name.endswith("_post"):
                raise ValueError(f'"{name}" is measured after the exposure, so it cannot be matched on. Remove it.')
            if name in (self.group, study.by):
                raise ValueError(f'"{name}" is an outcome, so it cannot define groups or strata.')
        if self.group in self.exact:
            raise ValueError(f'"{self.group}" defines the groups, so it cannot be in model.exact.')
        if self.test_negative:
            column = self.test_negative.column
            if column in (*adjusted, *outcomes, self.group, study.by):
                raise ValueError(f'"{column}" marks the test-negative cohort, so it cannot have another use.')
            if column in study.missing_as_level:
                raise ValueError(f'"{column}" must say which cohort a patient is in. Remove it from missing_as_level.')
            if self.negative_code(study) is None:
                raise ValueError(
                    f'model.test_negative.level is "{self.test_negative.level}". List it among the levels of '
                    f'"{column}" under [levels].'
                )


def _check_once(names: tuple[str, ...], where: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f'"{name}" stands more than once in {where}. Keep one.')


def _check_among(names: tuple[str, ...], allowed: tuple[str, ...], where: str, what: str, fewest: int) -> None:
    _check_once(names, where)
    for name in names:
        if name not in allowed:
            raise ValueError(f'{where} names "{name}", which is not among the study\'s {what}.')
    if len(names) < fewest:
        raise ValueError(f"{where} needs at least {fewest} names.")
