"""What the `[model]` table of every kind of analysis has."""

from typing import TYPE_CHECKING

from pydantic import field_validator

from cohortium.study.columns import Column
from cohortium.study.formula import Formula, parse_formula
from cohortium.study.toml import Section

if TYPE_CHECKING:
    from cohortium.study.study import Study


class Model(Section):
    kind: str
    formula: str
    estimator: str = "auto"

    @field_validator("formula")
    @classmethod
    def _parses(cls, text: str) -> str:
        parse_formula(text)
        return text

    @property
    def parsed(self) -> Formula:
        return parse_formula(self.formula)

    @property
    def shared_time(self) -> str | None:
        """The time column, if risk sets span sites. All sites must then agree on its range."""
        return None

    def columns(self, study: "Study") -> list[Column]:
        """The columns needed besides the formula's covariates; one named like a covariate replaces it.

        The study fills in declared levels and ranges.
        """
        raise NotImplementedError

    def check(self, study: "Study") -> None:
        """Raise ValueError if the model does not fit the rest of the study."""

    def consents(self, study: "Study") -> dict[str, str]:
        """Disclosures beyond network totals, to which each site must agree: a short name, and the risk in words."""
        return {}


SITE_RESULTS = {"site-results": "The coordinator will see this hospital's own estimates, not only network totals."}
