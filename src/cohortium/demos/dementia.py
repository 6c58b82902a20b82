"""Risk factors for dementia at three hospitals, one of which has only ten cases."""

import numpy as np

from cohortium.demos import Demo
from cohortium.simulate.cox import dementia

STUDY = '''\
# Synthetic patients, with the sizes, event counts and risk factors of the study that evaluated ODAC
# (doi:10.1101/2020.08.03.20167619).
name = "Risk factors for dementia (synthetic data)"

[model]
kind = "cox"
formula = """
Surv(days, dementia) ~ age + bmi + sex + race + insurance + smoking
  + depression + anxiety + sleep_disorder + hypertension + diabetes + heart_disease + statin"""

[levels]
sex = ["female", "male"]
race = ["non-hispanic white", "other"]
insurance = ["other", "medicare"]
smoking = ["never", "ever"]

[ranges]
age = [65, 110]
days = [0, 1826]
'''


def demo() -> Demo:
    return Demo(STUDY, dementia(np.random.default_rng(1)), compare=("meta", "pooled"))
