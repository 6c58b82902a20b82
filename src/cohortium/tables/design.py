"""The design matrix: one site's rows as the analyses see them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce

import numpy as np

from cohortium.arrays import Array, Matrix, Vector, rows_of
from cohortium.parallel import in_parallel
from cohortium.study.coding import DesignColumn, Part
from cohortium.study.formula import Variable
from cohortium.tables.provenance import Provenance
from cohortium.tables.splines import spline_basis

# Cubes of a column that lies this many of its ranges from zero would lose too many digits.
_FAR_FROM_ZERO = 20


@dataclass(frozen=True)
class Design:
    """One site's usable rows. Under `Surv()` they are sorted by time; otherwise they keep the table's order."""

    site: str
    terms: tuple[str, ...]
    x: Matrix
    """Rows by terms, without an intercept, less `origin`. Each column is contiguous."""
    origin: Vector
    """Zero, but for a column that is constant here or lies far from zero."""
    columns: dict[str, Array]
    """The study's columns, as in `Table`, but for numbers that are only covariates: read those with `column`."""
    offset: Vector | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    """Rows with a missing value, by column. A row may count under several."""
    n_dropped: int = 0
    provenance: Provenance | None = None

    @property
    def n_rows(self) -> int:
        return len(self.x)

    def column(self, name: str) -> Array:
        if name in self.columns:
            return self.columns[name]
        index = self.terms.index(name)
        return self.x[:, index] + self.origin[index]

    def uncentred(self) -> Matrix:
        return self.x + self.origin if self.origin.any() else self.x

    def take(self, rows: Array | slice) -> "Design":
        """Some rows, by index, mask or slice."""
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return replace(
            self,
            x=self.x[rows] if isinstance(rows, slice) else rows_of(self.x, rows),
            columns={name: values[rows] for name, values in self.columns.items()},
            offset=None if self.offset is None else self.offset[rows],
        )


def transformed(variable: Variable, values: Vector) -> Vector:
    return np.log(values) if variable.transform == "log" else values


def design_matrix(columns: Mapping[str, Array], wanted: Sequence[DesignColumn], places: Array) -> Matrix:
    """The design matrix of a checked table, with each row moved to its place. A missing value gives NaN."""

    @cache
    def basis(spline: Variable) -> Matrix:
        return spline_basis(columns[spline.column], spline)

    def values_of(part: Part) -> Vector:
        if part.variable.is_spline:
            return basis(part.variable)[:, part.index]
        values = columns[part.variable.column]
        if part.index is None:
            return transformed(part.variable, values)
        carries = values == part.index
        return carries if values.min(initial=0) >= 0 else np.where(values < 0, np.nan, carries)

    def fill(index: int) -> None:
        # Scattered writes take a third less time than scattered reads.
        matrix[index][places] = reduce(np.multiply, map(values_of, wanted[index].parts))

    matrix = np.empty((len(wanted), len(places)))
    in_parallel(fill, range(len(wanted)), matrix.size)
    return matrix.T


def move_to_origin(x: Matrix) -> Vector:
    """Shift, in place, the columns whose size would swamp their spread. Returns the shifts."""
    origin = np.zeros(x.shape[1])
    for index, values in enumerate(x.T if len(x) else ()):
        # Most columns show in their first rows that they are near zero.
        if _is_far(values[:256]) and _is_far(values):
            origin[index] = values.min()
            values -= origin[index]
    return origin


def _is_far(values: Vector) -> bool:
    low, high = values.min(), values.max()
    return bool(min(abs(low), abs(high)) > _FAR_FROM_ZERO * (high - low))
