"""The `[model]` table of a randomised trial that borrows precision from external records."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field, StrictBool, StrictInt

from cohortium.study.columns import Column
from cohortium.study.models.base import Model

if TYPE_CHECKING:
    from cohortium.study.study import Study

MAX_CONTROLS = 500
MAX_ARMS = 50


class Twin(Model):
    kind: Literal["twin"]
    estimator: Literal["auto", "published"] = "auto"
    treatment: str = Field(min_length=1)
    negative_controls: tuple[str, ...] = Field(default=(), max_length=MAX_CONTROLS)
    adjust_for: tuple[str, ...] | None = None
    """The covariates that enter the final regression themselves, not only through the twin. Left out, all do."""
    interactions: StrictBool = False
    """Give each arm its own slopes."""
    seed: StrictInt = Field(default=0, ge=0, lt=2**32)

    @property
    def outcome(self) -> str:
        return self.parsed.response.column

    @property
    def adjusted_covariates(self) -> list[str]:
        return self.parsed.covariates if self.adjust_for is None else list(self.adjust_for)

    def columns(self, study: "Study") -> list[Column]:
        return [
            Column(self.outcome, "positive" if self.parsed.response.transform else "number"),
            Column(self.treatment, "binary"),
            *(Column(name, missing="keep") for name in (*self.parsed.covariates, *self.negative_controls)),
        ]

    def check(self, study: "Study") -> None:
        self._check_formula()
        self._check_roles(study)
        self._check_levels(study)

    def _check_formula(self) -> None:
        formula = self.parsed
        if formula.stop or formula.offsets:
            raise ValueError('kind "twin" takes a continuous or binary outcome, without Surv() or offset().')
        if not formula.terms:
            raise ValueError("the twin needs a baseline covariate to predict from. Add one to the formula.")
        for name in self.adjusted_covariates:
            if name not in formula.covariates:
                raise ValueError(f'model.adjust_for names "{name}", which is not a covariate in the formula.')

    def _check_roles(self, study: "Study") -> None:
        if self.treatment in self.parsed.covariates:
            raise ValueError(
                f'the treatment "{self.treatment}" is listed as a covariate. Remove it from the formula: '
                "the twin must not see it, and the final regression adds it by itself."
            )
        roles = dict.fromkeys(self.parsed.covariates, "a covariate") | {self.outcome: "the outcome"}
        others = [(self.treatment, "the treatment"), *((name, "a negative control") for name in self.negative_controls)]
        for name, role in [*others, *([(study.by, "the column under `by`")] if study.by else [])]:
            if roles.get(name) == role:
                raise ValueError(f'"{name}" is listed twice as {role}. Keep one.')
            if name in roles:
                raise ValueError(f'"{name}" is both {roles[name]} and {role}. Remove one use.')
            roles[name] = role
        if self.estimator == "published" and not self.negative_controls:
            raise ValueError('estimator = "published" calibrates with negative_controls. List at least one.')

    def _check_levels(self, study: "Study") -> None:
        for name in (self.outcome, *self.negative_controls):
            if len(study.levels.get(name, ())) > 2:
                raise ValueError(f'"{name}" has over two levels. An outcome or negative control is a number or binary.')
        for name in (self.treatment, *self.negative_controls):
            if name in study.missing_as_level:
                raise ValueError(f'"{name}" is not a baseline covariate, so it cannot be in missing_as_level.')
        if self.parsed.response.transform and self.outcome in study.levels:
            raise ValueError(f'log({self.outcome}) needs numbers, but "{self.outcome}" is listed under [levels].')
        if len(study.levels.get(self.treatment, ())) > MAX_ARMS:
            raise ValueError(f'the treatment "{self.treatment}" may have at most {MAX_ARMS} arms.')
