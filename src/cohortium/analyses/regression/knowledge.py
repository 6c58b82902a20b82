"""What earlier rounds have taught every party about the network."""

from dataclasses import dataclass, field

import numpy as np

from cohortium.analyses.marks import Census
from cohortium.analyses.regression.time_table import TimeTable
from cohortium.arrays import Array, Vector


@dataclass(frozen=True)
class CauseCounts:
    by_group: Array
    """Patients with an event, in each group of the census."""
    has_few: Array
    """The groups with few events or few non-events, in any total that can be read."""
    bearing: Census | None
    """The patients who bear on their site's own likelihood, where that is summed."""
    allows_tests: bool
    """Whether those patients pass the small-cell rule."""
    followed: Array | None = None
    """Patients who bear on a shared baseline hazard, in each group."""


@dataclass(frozen=True)
class Knowledge:
    census: Census
    n_rows: int
    cases: dict[int, int]
    """Patients with an event, by cause."""
    centre: Vector
    """What sites take off the design columns in this round."""
    means: Vector
    """The centre for the next round."""
    sds: Vector
    outliers: Vector = field(default_factory=lambda: np.zeros(1))
    """For each column, the fourth power of the largest z-score, summed over sites."""
    times: TimeTable | None = None
    floor: int = 0
    """The highest `min_cell` of any site."""
    causes: dict[int, CauseCounts] = field(default_factory=dict)

    @property
    def reach(self) -> Vector:
        """How far a unit of each slope moves the linear predictor of the patients who bear on it."""
        return np.where(self.census.is_indicator, 1.0, self.sds)
