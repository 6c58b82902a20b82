"""Counts as the tables print them."""

from collections.abc import Sequence
from typing import Any

from cohortium.analyses.cells import is_small, shown


def shown_parts(counts: Sequence[Any] | Any, floor: int) -> list[Any]:
    """The parts of a printed total. If any is hidden, the largest becomes a range, or it would give that one away."""
    counts = [int(count) for count in counts]
    parts: list[Any] = [shown(count, floor) for count in counts]
    hidden = [count for count in counts if is_small(count, floor)]
    largest = counts.index(max(counts))
    if hidden and not is_small(counts[largest], floor):
        together = counts[largest] + sum(hidden)
        parts[largest] = f"{together - len(hidden) * (floor - 1):,} to {together - len(hidden):,}"
    return parts
