"""Graft failure after a kidney transplant at 201 hospitals: 35,497 patients over four years."""

import numpy as np

from cohortium.demos import Demo
from cohortium.simulate.hospitals import draw_cohort, draw_hospitals

YEARS = (2008, 2009, 2010, 2011)

STUDY = """\
# Synthetic patients, as many as in the US registry study that proposed dGEM. Nothing here is a finding about
# real hospitals: their quality was made to depend on their share of Black patients.
name = "Graft failure and where Black patients are treated (synthetic data)"
by = "year"

[model]
kind = "hospital-effects"
formula = "graft_failure ~ race + age + donor_age + sex + diabetes + living_donor"

[disparity]
column = "race"
group = "Black"
reference = "White"

[levels]
year = [2008, 2009, 2010, 2011]
race = ["White", "Black"]
sex = ["female", "male"]

[privacy]
site_results = true    # name each hospital with its effect; every site must agree
"""


def demo() -> Demo:
    rng = np.random.default_rng(1)
    drawn = draw_cohort(rng, draw_hospitals(rng)).table
    table = {
        "site": drawn["site"],
        "year": rng.choice(YEARS, len(drawn["site"])),
        "graft_failure": drawn["event"],
        "race": np.where(drawn["group"], "Black", "White"),
        "age": np.clip(np.rint(52 + 11 * drawn["x1"]), 18, 90).astype(int),
        "donor_age": np.clip(np.rint(42 + 11 * drawn["x2"]), 5, 80).astype(int),
        "sex": np.where(drawn["x3"], "male", "female"),
        "diabetes": drawn["x4"],
        "living_donor": drawn["x5"],
    }
    return Demo(STUDY, table, compare=("pooled",))
