"""What the study alone fixes about a regression: its coefficients, its causes and how near is near enough."""

from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import cast

from cohortium.analyses.marks import Marks
from cohortium.analyses.protocol import Setting
from cohortium.study.coding import DesignColumn, Part
from cohortium.study.formula import Variable, term_name
from cohortium.study.models.regression import MAX_CAUSES, Regression

INTERCEPT = "Intercept"
# Third derivatives grow with the cube of this. Past it, more rounds cost less than the larger messages would.
MOST_TERMS_WITH_SLOPE = 48


@dataclass(frozen=True)
class Options:
    """For an analysis that runs a regression inside itself."""

    extras: bool = True
    """Table 1, curves, tests and profile limits."""
    tolerance: float = 0.05
    """The distance to the pooled fit at which the rounds end, in standard errors."""
    forgiving: bool = False
    """For covariates that only adjust. One that is constant, aliased or too rare is left out, with a note, and one
    that separates the outcome keeps a large coefficient, with a note.
    Each row has its last `step`, in standard errors."""
    enough: float = 0.0
    """With `forgiving`, also finish once the Newton decrement is under this. The distance is then not known."""


@dataclass(frozen=True)
class Period:
    """A coefficient is that of design column `column`, at times in (low, high]."""

    column: int
    low: float = -inf
    high: float = inf


class Layout:
    def __init__(self, setting: Setting, options: Options | None = None) -> None:
        self.setting, self.study, self.min_cell = setting, setting.study, setting.min_cell
        self.options = options or Options()
        self.model = model = cast(Regression, setting.study.model)
        self.formula = model.parsed
        self.is_pooled = model.estimator == "pooled"
        self.tolerance = 2e-7 if self.is_pooled else self.options.tolerance
        # With every row in one place, a shared baseline hazard is that place's own, and needs no intervals.
        self.shares_hazard = model.shares_hazard and not self.is_pooled and len(setting.sites) > 1
        self.change_times = sorted({time for times in model.changes.values() for time in times})
        self.periods: list[Period] = []
        self.columns: list[DesignColumn] = []
        for index, column in enumerate(self.study.design_columns):
            self._add(index, column)
        self.slope_names = [column.name for column in self.columns]
        self.first_slope = int(model.has_intercept)
        self.names = [INTERCEPT] * self.first_slope + self.slope_names
        self.has_slope = model.kind != "linear" and len(self.names) <= MOST_TERMS_WITH_SLOPE
        self.marks = Marks(self.columns, self.study.coded_levels)
        self.causes = self._causes()

    def _add(self, index: int, column: DesignColumn) -> None:
        times = self.model.changes.get(term_name(column.term))
        if not times:
            self.periods.append(Period(index))
            self.columns.append(column)
            return
        time = str(self.formula.stop)
        for low, high in pairwise((-inf, *times, inf)):
            span = f"{max(low, 0):.10g}" + ("+" if high == inf else f"-{high:.10g}")
            self.periods.append(Period(index, low, high))
            self.columns.append(
                DesignColumn(column.term, (*column.parts, Part(Variable(time), None, f"{time}[{span}]")))
            )

    def _causes(self) -> dict[int, int | str]:
        """Event codes, and what the result calls them."""
        if self.model.kind != "fine-gray":
            return {1: 1}
        labels: list[int | str] = [*self.study.levels.get(self.formula.response.column, range(MAX_CAUSES + 1))]
        chosen = self.model.cause_code(self.study)
        return {code: labels[code] for code in ([chosen] if chosen else range(1, len(labels)))}

    @property
    def terms(self) -> dict[str, list[int]]:
        """The positions among the slopes of each term's coefficients."""
        terms: dict[str, list[int]] = {}
        for index, column in enumerate(self.columns):
            terms.setdefault(term_name(column.term), []).append(index)
        return terms
