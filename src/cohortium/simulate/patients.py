"""What the generators of the regression studies share."""

from collections.abc import Mapping, Sequence

import numpy as np

from cohortium.arrays import Array, Vector


def site_column(sizes: Sequence[int]) -> Array:
    """`site1`, `site2`, ..., padded with zeros so that the names sort in this order."""
    width = len(str(len(sizes)))
    return np.repeat([f"site{number:0{width}}" for number in range(1, len(sizes) + 1)], sizes)


def draw_levels(rng: np.random.Generator, counts: Mapping[str, float], n: int) -> Array:
    """`n` draws from the levels, in proportion to their counts."""
    shares = np.array(list(counts.values()), dtype=float)
    return rng.choice(list(counts), size=n, p=shares / shares.sum())


def scaled_to_events(times: Vector, follow_up: Vector, events: int) -> Vector:
    """Event times stretched by one factor, so that exactly `events` of them fall within follow-up.

    For exponential or Weibull times that changes the baseline hazard and leaves the hazard ratios as they are.
    """
    last, following = np.partition(times / follow_up, [events - 1, events])[[events - 1, events]]
    return times / ((last + following) / 2)
