"""What earlier rounds have taught every party about the network."""

from dataclasses import dataclass

import numpy as np

from cohortium.analyses.marks import Census
from cohortium.analyses.regression.time_table import TimeTable
from cohortium.arrays import Vector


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
    times: TimeTable | None = None

    @property
    def reach(self) -> Vector:
        """How far a unit of each slope moves the linear predictor of the patients who bear on it."""
        return np.where(self.census.is_indicator, 1.0, self.sds)
