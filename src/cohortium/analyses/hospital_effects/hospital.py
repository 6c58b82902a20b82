"""The model's terms, and one hospital's patients laid out for them."""

from dataclasses import dataclass, replace

import numpy as np

from cohortium.analyses.hospital_effects.quadrature import odds_of
from cohortium.arrays import Array, Matrix, Vector
from cohortium.errors import DataError
from cohortium.study import Study
from cohortium.study.coding import design_columns
from cohortium.study.formula import Variable
from cohortium.study.models.hospital_effects import BINARY_LEVELS, HospitalEffects
from cohortium.study.study import Disparity
from cohortium.tables.design import Design, design_matrix


@dataclass(frozen=True)
class Hospital:
    """With a disparity, the patients of its group come first."""

    site: str
    design: Design
    z: Matrix
    """Terms by patients, less `origin`."""
    origin: Vector
    varies: Array
    """Which terms differ between this hospital's patients."""
    outcome: Vector
    offset: Vector | None
    events: int
    n_group: int
    n_reference: int

    @property
    def n_patients(self) -> int:
        return len(self.outcome)

    def centred(self, centre: Vector) -> Matrix:
        return self.z + (self.origin - centre)[:, None]

    def odds(self, z: Matrix, coefficients: Vector) -> Vector:
        return odds_of(coefficients @ z if self.offset is None else coefficients @ z + self.offset)


class Terms:
    """The intercept, the formula's columns and, for a disparity in the mixed model, the hospital's share of the group.

    A disparity's column and the hospital covariates join the formula if it does not name them.
    """

    def __init__(self, study: Study) -> None:
        assert isinstance(study.model, HospitalEffects)
        self.study, self.model, self.levels = study, study.model, study.coded_levels
        formula, declared = self.model.parsed, self.model.hospital_covariates
        self.outcome = formula.response.column
        needed = [name for name in dict.fromkeys(declared) if name not in formula.covariates]
        if study.disparity and (Variable(study.disparity.column),) not in formula.terms:
            needed.insert(0, study.disparity.column)
        missing = tuple((Variable(name),) for name in needed)
        self.added = design_columns(replace(formula, terms=missing), self.levels)
        self.columns = (*study.design_columns, *self.added)
        self.names = ["Intercept", *(column.name for column in self.columns)]
        is_hospitals = [True, *(column.term[0].column in declared for column in self.columns)]
        self.group_name, self.reference_name = _group_names(study.disparity) if study.disparity else ("", "")
        self.counterfactual = f"had they gone to hospitals in the same proportions as {self.reference_name} patients"
        self.has_share = study.disparity is not None and self.model.estimator != "published"
        if self.has_share:
            self.names.append(f"hospital_share[{self.group_name}]")
            is_hospitals.append(True)
        self.declared_hospitals = np.array(is_hospitals)
        """Which terms describe the hospital, as far as the study says."""

    def __len__(self) -> int:
        return len(self.names)

    def group_coding(self) -> dict[int, float]:
        """The values that the disparity's group has in the terms of its column, by position; none if it interacts."""
        disparity = self.study.disparity
        assert disparity
        if any(len(column.term) > 1 and Variable(disparity.column) in column.term for column in self.columns):
            return {}
        code = self.levels.get(disparity.column, BINARY_LEVELS).index(disparity.group)
        return {
            position: code if (level := column.parts[0].index) is None else float(level == code)
            for position, column in enumerate(self.columns, 1)
            if column.term == (Variable(disparity.column),)
        }

    def hospital(self, design: Design) -> Hospital:
        self._check_constant(design)
        if self.added:
            design = replace(
                design,
                terms=tuple(column.name for column in self.columns),
                x=np.vstack([design.x.T, design_matrix(design.columns, self.added, np.arange(design.n_rows)).T]).T,
                origin=np.append(design.origin, np.zeros(len(self.added))),
            )
        order, n_group, n_reference = self._group_first(design)
        formulas = slice(1, 1 + len(self.columns))
        z, origin = np.ones((len(self), design.n_rows)), np.zeros(len(self))
        z[formulas], origin[formulas] = design.x.T[:, order], design.origin
        if self.has_share:
            z[-1] = n_group / max(design.n_rows, 1)
        outcome = design.columns[self.outcome][order].astype(float)
        offset = None if design.offset is None else design.offset[order]
        varies, events = (z != z[:, :1]).any(axis=1), int(outcome.sum())
        return Hospital(design.site, design, z, origin, varies, outcome, offset, events, n_group, n_reference)

    def _group_first(self, design: Design) -> tuple[Array | slice, int, int]:
        if not (disparity := self.study.disparity):
            return slice(None), 0, 0
        codes, levels = design.columns[disparity.column], self.levels.get(disparity.column, BINARY_LEVELS)
        outside = codes != levels.index(disparity.group)
        n_reference = np.count_nonzero(codes == levels.index(disparity.reference))
        return outside.argsort(kind="stable"), len(codes) - int(np.count_nonzero(outside)), int(n_reference)

    def _check_constant(self, design: Design) -> None:
        for name in self.model.hospital_covariates if design.n_rows else ():
            values = design.columns[name]
            if (low := values.min()) != (high := values.max()):
                levels = self.levels.get(name)
                low, high = (levels[value] if levels else f"{value:.15g}" for value in (low, high))
                raise DataError(
                    f'Site "{design.site}": column "{name}" is a hospital covariate, so every row must hold the same '
                    f'value, but it has both "{low}" and "{high}". Give all rows the hospital\'s value, or ask the '
                    "coordinator to remove it from hospital_covariates."
                )


def _group_names(disparity: Disparity) -> tuple[str, str]:
    """How text names the group and its reference. A bare code, such as 1, needs its column's name."""
    if disparity.group.isdigit() or disparity.group.casefold() in ("yes", "no", "true", "false"):
        return f"{disparity.column} = {disparity.group}", f"{disparity.column} = {disparity.reference}"
    return disparity.group, disparity.reference
