"""The 201-hospital study through `fit`, against lme4's `glmer` with 9 quadrature points on the pooled data."""

import numpy as np
import polars as pl
from common import Timing, at_most, compare, run_r, timed

from cohortium import Study, fit
from cohortium.simulate.hospitals import COVARIATES, draw_cohort, draw_hospitals

FORMULA = f"event ~ {' + '.join(COVARIATES)}"
STUDY = Study.from_dict(
    {
        "name": "speed",
        "model": {"kind": "hospital-effects", "formula": FORMULA},
        "disparity": {"column": "group", "group": 1, "reference": 0},
    }
)
GLMER = f"""
patients$share <- ave(patients$group, patients$site)
loadNamespace("lme4")
timing <- timed(function() lme4::glmer({FORMULA} + share + (1 | site), patients, binomial(), nAGQ = 9), repeats = 1)
c(timing, list(value = unname(lme4::fixef(value))))
"""


def patients(n_patients: int) -> pl.DataFrame:
    rng = np.random.default_rng(5)
    return pl.DataFrame(draw_cohort(rng, draw_hospitals(rng, n_patients=n_patients)).table)


def main() -> None:
    table = patients(35_497)
    ours, peer = timed(lambda: fit(STUDY, table)), Timing(**run_r(GLMER, patients=table))
    compare("Hospital effects and a disparity, 201 hospitals", ours, "glmer", peer, target=20)
    rows = zip(ours.value.estimates, peer.value, strict=True)
    distance = max(abs(row["estimate"] - theirs) / row["std_error"] for row, theirs in rows)
    print(f"Distance to glmer: {distance:.4f} standard errors, after {ours.value.rounds} rounds")
    small, large = (timed(lambda table=table: fit(STUDY, table), 2) for table in map(patients, (200_000, 2_000_000)))
    print(f"2,000,000 patients: {large.seconds:.3g} s")
    at_most("Time for ten times the patients", large.seconds / small.seconds, 12)


if __name__ == "__main__":
    main()
