"""One site's rows, ready for a regression."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from cohortium.analyses.marks import Census, Members
from cohortium.analyses.regression.blur import scatter
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.thinning import Spread, spread_of, thinned
from cohortium.arrays import Array, Vector
from cohortium.likelihoods.base import Likelihood, Rows
from cohortium.likelihoods.families import FAMILIES
from cohortium.likelihoods.glm import OwnIntercept
from cohortium.likelihoods.partial import Partial
from cohortium.likelihoods.risk_sets import SAME_TIME, risk_sets
from cohortium.tables import Design
from cohortium.tables.design import transformed

_START = " start"  # no table can have this column: names are stripped of spaces
_PATIENT = " patient"


class Site:
    def __init__(self, layout: Layout, design: Design) -> None:
        self.layout, self.name = layout, design.site
        self.given = design
        self.design = _split_at_changes(layout, design) if layout.change_times else design
        self._likelihoods: dict[int, Likelihood] = {}
        self._bearing: dict[int, Census] = {}
        self._samples: dict[tuple[int, bytes], Rows] = {}
        self._rows: dict[int, Rows] = {}
        self._scatters: dict[int, tuple[Rows, Vector]] = {}

    @cached_property
    def patients(self) -> Array | None:
        """Each row's patient, numbered from 0, if a patient can have several rows."""
        labels = self.design.columns.get(self.layout.model.id or _PATIENT)
        return None if labels is None else np.unique(labels, return_inverse=True)[1]

    @cached_property
    def members(self) -> Members:
        return Members(self.layout.marks, self.design, self.patients)

    @cached_property
    def spread(self) -> Spread:
        return spread_of(self.design.x)

    def rows(self, cause: int = 1) -> Rows:
        if cause not in self._rows:
            model, formula, columns = self.layout.model, self.layout.formula, self.design.columns
            outcome = transformed(formula.response, columns[formula.response.column])
            is_competing = (outcome != 0) & (outcome != cause) if model.kind == "fine-gray" else None
            self._rows[cause] = Rows(
                x=self.design.x,
                y=np.asarray(outcome if is_competing is None else outcome == cause, float),
                offset=self.design.offset,
                weights=columns[model.weights] if model.weights else None,
                start=columns.get(_START, columns.get(formula.start or _START)),
                stop=columns[formula.stop] if formula.stop else None,
                competing=is_competing,
            )
        return self._rows[cause]

    def likelihood(self, cause: int = 1) -> Likelihood:
        """The likelihood of the slopes, with a baseline of the site's own."""
        if cause not in self._likelihoods:
            self._likelihoods[cause] = self.likelihood_of(self.rows(cause))
        return self._likelihoods[cause]

    def likelihood_of(self, rows: Rows) -> Likelihood:
        model = self.layout.model
        if model.is_survival:
            return partial(Partial, risk_sets(rows, model.ties == "efron"))
        return partial(OwnIntercept, rows, FAMILIES[model.kind])

    def bearing(self, cause: int) -> Census:
        """The patients who bear on `likelihood`. The others add nothing to its sums, so they hide nobody in them."""
        if cause not in self._bearing:
            self._bearing[cause] = self.members.census_among(self.bears(cause), self.spread.variances == 0)
        return self._bearing[cause]

    def bears(self, cause: int) -> Array:
        rows, kind = self.rows(cause), self.layout.model.kind
        has_outcome = kind == "linear" or (rows.y.any() and (kind != "logistic" or not rows.y.all()))
        if not has_outcome or rows.stop is None:
            return np.full(len(rows), has_outcome)
        if rows.start is None:
            bears = rows.stop >= rows.stop[rows.y.argmax()]
        else:
            times = rows.stop[rows.y != 0]
            bears = np.searchsorted(times, rows.stop, "right") > np.searchsorted(times, rows.start, "right")
        return bears if rows.competing is None else bears | rows.competing

    def sample(self, cause: int, census: Census | None = None) -> Rows:
        """The rows themselves or, at a large site, a weighted sample: enough for whatever needs only a few digits.

        Thinning must not leave a few patients alone in a cell, so it spares the cells that `census` shows to be thin.
        """
        layout = self.layout
        thin = census.small_pairs(100 * layout.min_cell) if census else np.zeros(0, bool)
        if (key := (cause, np.flatnonzero(thin).tobytes())) not in self._samples:

            def spared() -> Array:
                return self.members.in_pairs(thin) if thin.any() else np.empty(0, int)

            n_sites = len(layout.setting.sites)
            self._samples[key] = thinned(self.rows(cause), lambda: self.spread.outlyingness, n_sites, spared)
        return self._samples[key]

    def scatter(self, rows: Rows) -> Vector:
        """The same draws serve every round. The rows are kept too, so that their id is not reused."""
        if id(rows) not in self._scatters:
            self._scatters[id(rows)] = rows, scatter(rows)
        return self._scatters[id(rows)][1]

    def without(self, columns: Array) -> "Site":
        """The same site with some design columns blank."""
        if not columns.any():
            return self
        site = Site(self.layout, self.given)
        site.design = replace(self.design, x=self.design.x * ~columns, origin=self.design.origin * ~columns)
        site.members = self.members
        return site


def _split_at_changes(layout: Layout, design: Design) -> Design:
    """One row for each period that a patient is followed in, still in order of time."""
    formula = layout.formula
    assert formula.stop
    stop = design.columns[formula.stop]
    start = design.columns[formula.start] if formula.start else np.full(len(stop), -1.0)
    spans = list(pairwise((-np.inf, *layout.change_times, np.inf)))
    members = [np.flatnonzero((stop * (1 - SAME_TIME) > low) & (start * (1 + SAME_TIME) < high)) for low, high in spans]
    rows = np.concatenate(members)
    low, high = (np.repeat(bounds, [len(each) for each in members]) for bounds in zip(*spans, strict=True))
    split = design.take(rows)
    x = np.empty((len(layout.periods), len(rows)))
    origin = np.zeros(len(x))
    for index, period in enumerate(layout.periods):
        inside = (low >= period.low) & (high <= period.high)
        origin[index] = design.origin[period.column] * inside.all()
        x[index] = (split.x[:, period.column] + (design.origin[period.column] - origin[index])) * inside
    goes_on = stop[rows] * (1 - SAME_TIME) > high
    columns = split.columns | {
        formula.response.column: split.columns[formula.response.column] * ~goes_on,
        formula.stop: np.minimum(stop[rows], high),
        _START: np.maximum(start[rows], low),
        _PATIENT: rows,
    }
    return replace(split, terms=tuple(layout.slope_names), x=x.T, origin=origin, columns=columns)
