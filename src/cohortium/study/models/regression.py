"""The `[model]` table of Cox, Fine-Gray, logistic, Poisson and linear regressions."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, StrictBool, StrictInt, model_validator

from cohortium.study.columns import Column, ColumnKind
from cohortium.study.formula import term_name
from cohortium.study.models.base import SITE_RESULTS, Model

if TYPE_CHECKING:
    from cohortium.study.study import Study

MAX_CAUSES = 9
MAX_CHANGE_TIMES = 10
SURVIVAL_KINDS = ("cox", "fine-gray")
_OUTCOMES: dict[str, ColumnKind] = {
    "cox": "binary",
    "fine-gray": "count",
    "logistic": "binary",
    "poisson": "count",
    "linear": "number",
}
_ONLY_FOR = {
    "ties": SURVIVAL_KINDS,
    "curve_times": SURVIVAL_KINDS,
    "cause": ("fine-gray",),
    "changes": ("cox",),
    "firth": ("logistic",),
    "intervals": ("logistic",),
    "weights": ("cox", "logistic", "poisson", "linear"),
    "id": ("cox", "logistic", "poisson", "linear"),
}
PER_TIME_SUMS = {
    "per-time-sums": "This hospital's event times, and its covariate sums at every event time, will be readable. "
    "Subtracting neighbouring sums reveals the full covariates of many single patients."
}


class Regression(Model):
    kind: Literal["cox", "fine-gray", "logistic", "poisson", "linear"]
    estimator: Literal["auto", "meta", "published", "average", "pooled"] = "auto"
    baseline: Literal["per-site", "shared"]
    ties: Literal["efron", "breslow"] = "efron"
    cause: StrictInt | str | None = None
    firth: StrictBool = False
    intervals: Literal["auto", "profile"] = "auto"
    robust: StrictBool = False
    weights: str | None = None
    id: str | None = None
    changes: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    curve_times: tuple[float, ...] = Field(default=(), max_length=100)
    lead: str | None = None
    rounds: Literal[1, 2] | None = None

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_kind(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        baseline = "per-site" if content.get("kind") in SURVIVAL_KINDS else "shared"
        return {"baseline": baseline, "ties": "breslow" if content.get("kind") == "fine-gray" else "efron"} | content

    @property
    def is_survival(self) -> bool:
        return self.kind in SURVIVAL_KINDS

    @property
    def has_intercept(self) -> bool:
        return self.baseline == "shared" and not self.is_survival

    @property
    def shares_hazard(self) -> bool:
        return self.baseline == "shared" and self.is_survival

    @property
    def shared_time(self) -> str | None:
        return self.parsed.stop if self.shares_hazard else None

    @property
    def uses_sandwich(self) -> bool:
        return self.robust or self.weights is not None or self.kind == "fine-gray"

    def columns(self, study: "Study") -> list[Column]:
        formula = self.parsed
        outcome = Column(formula.response.column, "positive" if formula.response.transform else _OUTCOMES[self.kind])
        if self.kind == "fine-gray":
            outcome = Column(outcome.name, outcome.kind, bounds=(0, MAX_CAUSES))
        columns = [outcome]
        if formula.start:
            columns.append(Column(formula.start, "non-negative"))
        if formula.stop:
            columns.append(Column(formula.stop, "non-negative", after=formula.start))
        if self.weights:
            columns.append(Column(self.weights, "positive"))
        if self.id:
            columns.append(Column(self.id, "label"))
        return columns

    def consents(self, study: "Study") -> dict[str, str]:
        if self.estimator == "published" and self.shares_hazard:
            return SITE_RESULTS | PER_TIME_SUMS
        return SITE_RESULTS if self.estimator != "auto" or study.privacy.site_results else {}

    def check(self, study: "Study") -> None:
        for key, kinds in _ONLY_FOR.items():
            default = type(self).model_fields[key].get_default(call_default_factory=True)
            if self.kind not in kinds and getattr(self, key) != default:
                raise ValueError(f'model.{key} does not apply to kind "{self.kind}". Remove it.')
        self._check_formula(study)
        self._check_estimator(study)
        self._check_changes()
        if self.firth and (self.uses_sandwich or self.baseline == "per-site"):
            raise ValueError("firth = true cannot go with robust errors, weights or a per-site baseline. Remove one.")
        if self.intervals == "profile" and self.uses_sandwich:
            raise ValueError('intervals = "profile" cannot go with robust errors or weights. Remove one.')
        if self.cause is not None and self.cause_code(study) is None:
            raise ValueError(
                f"model.cause must be an event code from 1 to {MAX_CAUSES}, or a declared level of the event "
                f"other than the first, not {self.cause!r}."
            )

    def cause_code(self, study: "Study") -> int | None:
        levels = study.levels.get(self.parsed.response.column) or [str(code) for code in range(MAX_CAUSES + 1)]
        return levels.index(str(self.cause)) if str(self.cause) in levels[1:] else None

    def _check_formula(self, study: "Study") -> None:
        formula = self.parsed
        if self.is_survival and not formula.stop:
            raise ValueError(f'kind "{self.kind}" needs a formula like Surv(time, event) ~ age + sex.')
        if formula.stop and not self.is_survival:
            raise ValueError(f'Surv() needs kind "cox" or "fine-gray", not "{self.kind}".')
        if formula.start and self.kind == "fine-gray":
            raise ValueError('kind "fine-gray" takes Surv(time, event), without a start time.')
        if formula.response.transform and self.kind != "linear":
            raise ValueError('only kind "linear" can take the log of its outcome.')
        if not formula.terms and not self.has_intercept:
            raise ValueError("the formula has no covariate, so there is nothing to estimate. Add one.")
        outcome = formula.response.column
        most = {"cox": 2, "logistic": 2, "fine-gray": MAX_CAUSES + 1}.get(self.kind, 0)
        if len(study.levels.get(outcome, ())) > most:
            raise ValueError(f'kind "{self.kind}" allows at most {most} levels for its outcome "{outcome}".')
        for name in (formula.start, formula.stop, self.weights, self.id):
            if name in study.levels:
                raise ValueError(f'"{name}" is not a categorical column. Remove it from [levels].')
        if self.id in (*formula.covariates, *formula.outcome_columns):
            raise ValueError(f'"{self.id}" identifies patients, so it cannot be in the formula.')

    def _check_estimator(self, study: "Study") -> None:
        if self.estimator != "published" and (self.lead or self.rounds):
            raise ValueError('model.lead and model.rounds apply only to estimator = "published". Remove them.')
        if self.lead and study.sites and self.lead not in study.sites:
            raise ValueError(f'model.lead is "{self.lead}", which is not listed under [sites].')

    def _check_changes(self) -> None:
        terms = [term_name(term) for term in self.parsed.terms]
        for term, times in self.changes.items():
            if term not in terms:
                raise ValueError(f'model.changes names "{term}", which is not among the terms: {", ".join(terms)}.')
            if not times or any(early >= late for early, late in pairwise((0, *times))):
                raise ValueError(f'model.changes: the times for "{term}" must be positive and increasing.')
        if len({time for times in self.changes.values() for time in times}) > MAX_CHANGE_TIMES:
            raise ValueError(f"model.changes may name at most {MAX_CHANGE_TIMES} different times.")
