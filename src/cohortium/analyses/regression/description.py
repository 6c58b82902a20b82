"""The network's means and spreads, and its Table 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cohortium.analyses.cells import is_small, shown
from cohortium.analyses.marks import Census
from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.site import Site
from cohortium.analyses.result import Listing, Row
from cohortium.arrays import Array, Vector

# A centre this many standard deviations off leaves too few digits in sums of squares and cubes.
_TOO_FAR = 1e3


def described(layout: Layout) -> list[str]:
    """What has a mean: the design columns, then the numbers that enter the model only in another form."""
    numbers = [name for name in layout.formula.covariates if name not in layout.study.levels] * layout.options.extras
    return list(dict.fromkeys([*layout.slope_names, *numbers]))


def moment_sums(site: Site, centre: Vector) -> Sums:
    size = len(site.layout.columns)
    others = [site.given.column(name) for name in described(site.layout)[size:]]
    others = [values if len(values) else np.zeros(1) for values in others]
    counts = np.r_[np.full(size, site.design.n_rows), np.full(len(others), site.given.n_rows)]
    offsets = np.r_[site.spread.means, [values.mean() for values in others]]
    offsets += np.pad(site.design.origin, (0, len(others))) - centre
    variances = np.r_[site.spread.variances, [values.var() for values in others]]
    words = "The sum of each covariate, and of its square"
    return Sums().add(words, counts=counts, sums=counts * offsets, squares=counts * (variances + offsets**2))


def moments(total: Total, centre: Vector) -> tuple[Vector, Vector, Array]:
    """The means, the standard deviations, and which of those drowned in rounding."""
    offsets = total["sums"] / total["counts"]
    means, sds = centre + offsets, np.sqrt(np.maximum(total["squares"] / total["counts"] - offsets**2, 0))
    resolution = 1e-14 * np.abs(means)
    is_lost = (np.abs(offsets) > _TOO_FAR * sds) & (np.abs(offsets) > resolution)
    return means, np.where(sds > resolution, sds, 0.0), is_lost


def table_one(layout: Layout, census: Census, events: Array | None, means: Vector, sds: Vector, n_rows: int) -> Listing:
    """`events` counts the patients with an event in each of the census's groups."""
    rows: list[Row] = []
    names, contrasts = described(layout), census.contrasts()
    for name in layout.formula.covariates:
        if name in layout.marks.levels:
            levels, groups = list(layout.marks.levels[name]), layout.marks.level_groups(name)
        else:
            index = names.index(name)
            if index not in contrasts:
                sd = sds[index] * np.sqrt(n_rows / max(n_rows - 1, 1))
                rows.append({"variable": name, "level": None, "mean": float(means[index]), "sd": float(sd)})
                continue
            levels, groups = ["0", "1"], list(contrasts[index][::-1])
        sizes = census.sizes[groups]
        cases = [None] * len(sizes) if events is None else shown_within(events[groups], sizes, layout.min_cell)
        for level, size, n_cases in zip(levels, sizes, cases, strict=True):
            row = {"variable": name, "level": level, "patients": shown(size, layout.min_cell)}
            percent = None if is_small(size, layout.min_cell) else 100 * size / census.n_patients
            rows.append(row | {"percent": percent} | ({} if events is None else {"events": n_cases}))
    keys = dict.fromkeys(key for key in _COLUMNS if any(key in row for row in rows))
    note = "Counts that would reveal a small cell are hidden." * any("hidden" in row.values() for row in rows)
    return Listing("Patients", [keys | row for row in rows], note)


_COLUMNS = ("variable", "level", "patients", "percent", "events", "mean", "sd")


def shown_within(counts: Sequence[int] | Array, sizes: Sequence[int] | Array, min_cell: int) -> list[Any]:
    """Counts within the levels of one variable. Their total is known, so a lone hidden count takes another with it."""
    counts, sizes = np.asarray(counts), np.asarray(sizes)
    is_hidden = is_small(counts, min_cell) | is_small(sizes - counts, min_cell)
    others = np.flatnonzero(~is_hidden & (sizes > 0))
    if is_hidden.sum() == 1 and len(others):
        is_hidden[others[np.argmin(np.where(counts[others] > 0, counts[others], np.inf))]] = True
    return [
        "hidden" if hidden and not is_small(count, min_cell) else shown(count, min_cell)
        for count, hidden in zip(counts, is_hidden, strict=True)
    ]
