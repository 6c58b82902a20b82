"""The `[model]` table of a study of hospital effects."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field, StrictInt

from cohortium.study.columns import Column
from cohortium.study.formula import term_name
from cohortium.study.models.base import Model

if TYPE_CHECKING:
    from cohortium.study.study import Disparity, Study

MAX_REASSIGNMENTS = 10_000
BINARY_LEVELS = ("0", "1")
NAMED_EFFECTS = {
    "site-results": "The report will name this hospital with its effect and standardised rate, which also reflect its "
    "hospital-level covariates. The coordinator, the other hospitals and every reader of the report will see them."
}
OWN_INTERCEPT = {
    "hospital-intercepts": "This hospital's intercept with its variance, its hospital-level covariates and its number "
    "of reference patients will be readable. The variance shows about how many events it had, even if very few."
}


class HospitalEffects(Model):
    kind: Literal["hospital-effects"]
    estimator: Literal["auto", "published", "pooled"] = "auto"
    hospital_covariates: tuple[str, ...] = Field(default=(), max_length=100)
    """Columns that describe the hospital, and so hold one value in all of a site's rows."""
    reassignments: StrictInt = Field(default=200, ge=2, le=MAX_REASSIGNMENTS)
    seed: StrictInt = Field(default=1, ge=0)

    def columns(self, study: "Study") -> list[Column]:
        columns = [Column(self.parsed.response.column, "binary"), *map(Column, self.hospital_covariates)]
        return [*columns, Column(study.disparity.column, "binary")] if study.disparity else columns

    def consents(self, study: "Study") -> dict[str, str]:
        if self.estimator == "published":
            return NAMED_EFFECTS | OWN_INTERCEPT
        return NAMED_EFFECTS if study.privacy.site_results or self.estimator == "pooled" else {}

    def check(self, study: "Study") -> None:
        formula = self.parsed
        outcome = formula.response.column
        if formula.stop or formula.response.transform or len(study.levels.get(outcome, ())) > 2:
            raise ValueError('kind "hospital-effects" needs a yes-or-no outcome, as in failure ~ age + sex.')
        taken = {outcome: "is the outcome", study.by: "splits the analysis"}
        for name in self.hospital_covariates:
            if name in taken:
                raise ValueError(f'"{name}" {taken[name]}, so it cannot be in model.hospital_covariates. Remove it.')
        for term in formula.terms:
            if len({variable.column in self.hospital_covariates for variable in term}) > 1:
                raise ValueError(
                    f"{term_name(term)} crosses a hospital covariate with a patient's, but the model gives each "
                    "hospital one effect for all its patients. Remove the term."
                )
        if study.disparity:
            _check_disparity(study.disparity, study, taken | dict.fromkeys(self.hospital_covariates, "is a hospital's"))


def _check_disparity(disparity: "Disparity", study: "Study", taken: dict[str | None, str]) -> None:
    name = disparity.column
    if name in taken:
        raise ValueError(f'disparity.column: "{name}" {taken[name]}. Name the column that holds a patient\'s group.')
    if disparity.group == disparity.reference:
        raise ValueError(f'disparity.group and disparity.reference are both "{disparity.group}". Name two levels.')
    if name not in study.levels and {disparity.group, disparity.reference} != set(BINARY_LEVELS):
        raise ValueError(f'disparity.column: "{name}" must be a categorical column. List its levels under [levels].')
    levels = study.coded_levels.get(name, BINARY_LEVELS)
    for key, level in (("group", disparity.group), ("reference", disparity.reference)):
        if level not in levels:
            raise ValueError(f'disparity.{key} is "{level}", but the levels of "{name}" are {", ".join(levels)}.')
