"""Composites whose sums, less those of the outcomes inside them, would rest on a few patients."""

import numpy as np

from cohortium.analyses.cells import is_small
from cohortium.arrays import Array
from cohortium.study.models.did import Did


def without_revealing_composites(model: Did, carriers: Array, allowed: Array, floor: int) -> Array:
    """Narrow `allowed`, the outcomes whose sums would be sent. `carriers` counts patients, as cells by outcomes."""
    allowed = allowed.copy()
    place = {name: index for index, name in enumerate(model.names)}
    parts = {place[name]: {place[part] for part in names} for name, names in model.composites.items()}
    passed: list[int] = []
    for composite in sorted(parts, key=lambda index: (len(parts[index]), index)):
        if not allowed[composite] or not floor:
            continue
        own = parts[composite]
        singles = {part: {part} for part in own if allowed[part]}
        related = {other: parts[other] for other in reversed(passed) if parts[other] & own}
        inside = {other: members for other, members in related.items() if members <= own}
        count = carriers[:, composite]
        # Between nested outcomes the gap in counts is the number of patients who differ; otherwise it is a bound.
        reveals = any(is_small(count - carriers[:, other], floor).any() for other in singles | inside)
        reveals |= any((abs(count - carriers[:, other]) < floor).any() for other in related.keys() - inside.keys())
        for family in (singles, inside | singles):
            pieces, covered = _disjoint(family)
            gap = abs(count - carriers[:, pieces].sum(axis=1))
            may_cancel = carriers[:, list(own - covered)].any(axis=1)
            reveals |= bool(np.any((gap < floor) & ((gap > 0) | may_cancel)))
        if reveals:
            allowed[composite] = False
        else:
            passed.append(composite)
    return allowed


def _disjoint(family: dict[int, set[int]]) -> tuple[list[int], set[int]]:
    """The members that share no part with an earlier one, and the parts they cover."""
    pieces: list[int] = []
    covered: set[int] = set()
    for index, members in family.items():
        if not members & covered:
            pieces.append(index)
            covered |= members
    return pieces, covered
