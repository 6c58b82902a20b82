"""The highest privacy floor in the network. Every site then leaves out the same sums, and none has to refuse."""

import numpy as np

from cohortium.analyses.protocol import Setting, Sums, Total
from cohortium.errors import PrivacyError

# A maximum cannot be masked, but the number of sites above each rung of a ladder can.
_RUNGS = np.append(np.arange(100), np.ceil(100 * 1.25 ** np.arange(43))).astype(int)


def floor_sums(setting: Setting) -> Sums:
    own = setting.min_cell if setting.min_cell > setting.study.privacy.min_cell else 0
    return Sums().add("This site's privacy floor, if it is above the study's", floors=own > _RUNGS)


def network_floor(total: Total, setting: Setting) -> int:
    return max(setting.min_cell, int(_RUNGS[min(int(np.count_nonzero(total["floors"])), len(_RUNGS) - 1)]))


def check_floor(floor: int, setting: Setting) -> None:
    if floor < setting.min_cell:
        raise PrivacyError(
            f"This site's floor is now {setting.min_cell}, but the study began under a floor of {floor}. "
            "Restore the floor, or ask the coordinator for a new revision."
        )
