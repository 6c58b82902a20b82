"""A rare vasculitis, EGPA, at eight hospitals: 129 cases among 44,643 patients."""

import numpy as np

from cohortium.demos import Demo
from cohortium.simulate.firth import egpa

STUDY = """\
# Synthetic patients, with the sizes, case count and risk factors of the OneFlorida+ study that proposed
# distributed Firth regression. EGPA is eosinophilic granulomatosis with polyangiitis.
name = "Risk factors for EGPA (synthetic data)"

[model]
kind = "logistic"
firth = true
formula = "egpa ~ age + sex + race + asthma + glomerulonephritis + sinusitis + alveolar_hemorrhage"

[levels]
sex = ["female", "male"]
race = ["white", "black", "hispanic", "other"]

[ranges]
age = [18, 110]
"""


def demo() -> Demo:
    return Demo(STUDY, egpa(np.random.default_rng(1)), compare=("pooled",))
