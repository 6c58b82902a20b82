"""The patients left after each criterion of the cohort definition, summed over the network in round 1."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cohortium.analyses.cells import is_small
from cohortium.analyses.floors import floor_sums, network_floor
from cohortium.analyses.protocol import Setting, Sums, Total
from cohortium.analyses.result import Listing, Row
from cohortium.arrays import Array
from cohortium.tables import Design
from cohortium.tables.provenance import MAX_STEPS

TITLE = "Patients left after each criterion"

# The coordinator has only the definition's hash, so the steps' names travel as numbers. They are the same at every
# site, and the total divided by the number of sites gives them back.
_NAME_BYTES = 4_096
_NAME_WORD = np.dtype("<u4")

Bounds = tuple[int, int]


def flow_sums(design: Design, setting: Setting) -> Sums:
    if not setting.study.cohort:
        return Sums()
    steps = design.provenance.steps if design.provenance else []
    # Under masks only the total can be read. Without them this message can, so it hides its own small cells.
    bounds = np.zeros((MAX_STEPS, 2), np.int64)
    for position, pair in enumerate(blurred([count for _, count in steps], 0 if setting.masked else setting.min_cell)):
        bounds[position] = pair
    return (
        Sums()
        .add("How many patients are left after each criterion of the cohort", bounds=bounds, complete=design.n_rows)
        .add("The criteria's names, as in the cohort definition", names=_packed(steps), recorded=int(bool(steps)))
        .include(floor_sums(setting))
    )


def flow_table(total: Total, setting: Setting) -> Listing | None:
    n_sites = len(setting.sites)
    if "recorded" not in total or total["recorded"] != n_sites or (total["names"] % n_sites).any():
        return None
    names = (total["names"] // n_sites).astype(_NAME_WORD).tobytes().rstrip(b"\0").decode(errors="ignore").split("\n")
    min_cell = network_floor(total, setting)
    bounds = [(int(fewest), int(most)) for fewest, most in total["bounds"][: len(names)]]
    if setting.masked:
        bounds = blurred([count for count, _ in bounds], min_cell)
    if bounds[-1][0] - (complete := int(total["complete"])) >= max(min_cell, 1) and not is_small(complete, min_cell):
        names.append("With every value that the model needs")
        bounds.append((complete, complete))
    return _listing(names, bounds, min_cell)


def site_flow(steps: Sequence[tuple[str, int]], min_cell: int) -> Listing:
    """One site's counts in a form that it can share."""
    return _listing([name for name, _ in steps], blurred([count for _, count in steps], min_cell), min_cell)


def blurred(counts: Sequence[int], min_cell: int) -> list[Bounds]:
    """Falling counts as ranges, so that neither an exact count nor the difference of two is a small cell.

    It works back from the last, because the size of the cohort is published with the result.
    """
    bounds, exact = [], 0
    for count in reversed(counts):
        if is_small(count - exact, min_cell):
            bounds.append((exact + 1, exact + min_cell - 1))
        else:
            bounds.append((count, count))
            exact = count
    return bounds[::-1]


def _listing(names: Sequence[str], bounds: Sequence[Bounds], min_cell: int) -> Listing:
    def text(fewest: int, most: int) -> int | str:
        if 0 < most < min_cell:
            return f"<{min_cell}"
        return fewest if fewest == most else f"{fewest:,} to {most:,}"

    losses = [text(max(before[0] - after[1], 0), before[1] - after[0]) for before, after in pairwise(bounds)]
    rows: list[Row] = [
        {"step": name, "patients": text(*left), "excluded": lost}
        for name, left, lost in zip(names, bounds, [None, *losses], strict=True)
    ]
    hides = any(isinstance(row["patients"], str) for row in rows)
    note = f"A count is given as a range where its exact value would reveal a group of fewer than {min_cell} patients."
    return Listing(TITLE, rows, note if hides else "")


def _packed(steps: Sequence[tuple[str, int]]) -> Array:
    names = [name.encode() for name, _ in steps]
    if len(joined := b"\n".join(names)) > _NAME_BYTES:
        room = _NAME_BYTES // len(names) - len(" ...\n")
        joined = b"\n".join(name if len(name) <= room else name[:room] + b" ..." for name in names)
    return np.frombuffer(joined.ljust(_NAME_BYTES, b"\0"), _NAME_WORD)
