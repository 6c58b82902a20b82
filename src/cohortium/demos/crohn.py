"""Two competing complications of Crohn's disease at four children's hospitals."""

import numpy as np

from cohortium.demos import Demo
from cohortium.simulate.fine_gray import crohn

STUDY = """\
# Synthetic patients, with the sizes, case mix and event rates of the PEDSnet study that proposed ODACoRH.
name = "Complications of Crohn's disease in children (synthetic data)"

[model]
kind = "fine-gray"
formula = "Surv(days, complication) ~ age + sex + race + nutrition + albumin + hemoglobin + esr"

[levels]
complication = ["none", "stricturing", "penetrating"]
sex = ["female", "male"]
race = ["white", "black", "hispanic or other"]
nutrition = ["mild malnutrition", "normal", "moderate malnutrition", "severe malnutrition"]

[ranges]
age = [0, 19]
days = [0, 3650]
"""


def demo() -> Demo:
    return Demo(STUDY, crohn(np.random.default_rng(1)), compare=("meta", "pooled"))
