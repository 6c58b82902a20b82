"""Which coefficients the data determine, and what to say of the rest."""

import numpy as np

from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.arrays import Array, Matrix
from cohortium.errors import FitError

# A column whose share of variance beyond the earlier ones is less than this cannot be told from them.
_ALIASED = 1e-9


def undetermined(layout: Layout, known: Knowledge, information: Matrix) -> list[str | None]:
    """For each coefficient, None, or why it is left out. Raises FitError where leaving it out would mislead."""
    first, names = layout.first_slope, layout.slope_names
    reasons = _empty_levels(layout, known)
    centred = about_means(information) if first else information
    variances = np.diag(centred)
    scales = np.divide(variances, known.sds**2, out=np.zeros(len(names)), where=known.sds > 0)
    problems = []
    for index in np.flatnonzero(scales <= 1e-10 * max(scales.max(initial=0), 1e-3)).tolist():
        if not reasons[index]:
            where = (
                "among the patients who bear on the fit" if first or layout.model.shares_hazard else "within any site"
            )
            reasons[index] = "is constant" if known.sds[index] == 0 else f"does not vary {where}"
            problems.append(f'"{names[index]}" {reasons[index]}, so it has no estimate. Remove it from the formula.')
    kept = np.flatnonzero([reason is None for reason in reasons])
    correlations = centred[np.ix_(kept, kept)] / np.sqrt(np.outer(variances[kept], variances[kept]))
    for index, others in _aliases(correlations).items():
        reasons[kept[index]] = "is collinear with " + ", ".join(f'"{names[kept[other]]}"' for other in others)
        problems.append(f'"{names[kept[index]]}" {reasons[kept[index]]}. Remove one of them from the formula.')
    if problems and (not layout.options.forgiving or (all(reasons) and not first)):
        raise FitError("\n".join(problems[:20]))
    return [None] * first + reasons


def about_means(information: Matrix) -> Matrix:
    """The information about the slopes, with the intercept free."""
    return information[1:, 1:] - np.outer(information[0, 1:], information[0, 1:]) / information[0, 0]


def _empty_levels(layout: Layout, known: Knowledge) -> list[str | None]:
    """A level that nobody has is passed over, so long as its column still compares two levels."""
    reasons: list[str | None] = [None] * len(layout.columns)
    for name, levels in layout.marks.levels.items():
        sizes = known.census.sizes[layout.marks.level_groups(name)]
        if not layout.options.forgiving and np.count_nonzero(sizes) < 2:
            absent = ", ".join(f"{name}[{level}]" for level, size in zip(levels, sizes, strict=True) if not size)
            raise FitError(f'"{name}" is constant: nobody has {absent}. Remove it from the formula.')
        if not layout.options.forgiving and not sizes[0]:
            raise FitError(f'Nobody has "{levels[0]}", the reference level of "{name}". List another level first.')
        for code in np.flatnonzero(sizes == 0):
            for index in np.flatnonzero(layout.marks.columns_with_level(name, int(code))):
                reasons[index] = "is a level that nobody has"
    return reasons


def _aliases(correlations: Matrix) -> dict[int, Array]:
    """Each column that the earlier ones explain, with those that do, found by sweeping them out in turn."""
    swept, kept, aliases = correlations.copy(), [], {}
    for index in range(len(swept)):
        if swept[index, index] > _ALIASED:
            kept.append(index)
            swept[index:, index:] -= np.outer(swept[index:, index], swept[index, index:]) / swept[index, index]
        else:
            weights = np.linalg.solve(correlations[np.ix_(kept, kept)], correlations[kept, index])
            aliases[index] = np.array(kept)[np.abs(weights) > 1e-4]
    return aliases


def infinite(layout: Layout, names: list[str]) -> FitError:
    listed = ", ".join(f'"{name}"' for name in names[:10])
    remedy = "Merge levels, or remove the term."
    if layout.model.kind == "logistic":
        shared = "" if layout.model.has_intercept else ' and baseline = "shared"'
        remedy = f"Set firth = true{shared} in [model] for finite Firth estimates, or merge levels."
    return FitError(
        f"The coefficient of {listed} runs to infinity: the data are separated, as when a level has no events, or "
        f"nothing but events. {remedy}"
    )
