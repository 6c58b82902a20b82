"""A synthetic blood pressure trial of 445 patients with 1,905 external records, the sizes in Zhang's chapter 6."""

import numpy as np

from cohortium.arrays import Array
from cohortium.demos import Demo
from cohortium.simulate.twin import COVARIATES, trial_and_records

STUDY = """\
name = "Blood pressure control and white matter lesions (synthetic)"

[model]
kind = "twin"
formula = "lesion_growth ~ age + systolic + bmi + glucose + cholesterol + sleep_hours + sex"
treatment = "arm"
negative_controls = [
    "frontal_operculum", "medial_frontal", "posterior_cingulate", "cuneus", "lingual_gyrus",
    "precuneus", "postcentral_gyrus", "fusiform_gyrus", "planum_polare", "occipital_pole",
]

[levels]
arm = ["standard", "intensive"]
sex = ["F", "M"]
"""
# The generator's standard normal covariates, as a mean and a standard deviation in clinical units.
_BASELINE = {
    "age": (65, 7.8),
    "systolic": (136, 15),
    "bmi": (28, 4),
    "glucose": (100, 13),
    "cholesterol": (190, 35),
    "sleep_hours": (7, 1),
}
_SHIFTED_REGIONS = (
    "frontal_operculum",
    "medial_frontal",
    "posterior_cingulate",
    "cuneus",
    "lingual_gyrus",
    "precuneus",
    "postcentral_gyrus",
    "fusiform_gyrus",
)
_STEADY_REGIONS = ("planum_polare", "occipital_pole")


def demo() -> Demo:
    """The true effect of intensive control is -0.5."""
    rng = np.random.default_rng(1)
    trial, records = trial_and_records(seed=1)
    arm = np.where(trial["arm"] == "treated", "intensive", "standard")
    return Demo(STUDY, {"arm": arm} | _clinical(trial, rng), _clinical(records, rng))


def _clinical(table: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
    n = len(table["outcome"])
    treated = table["arm"] == "treated" if "arm" in table else 0
    columns = {"lesion_growth": 3 + table["outcome"] - treated}
    for (name, (mean, deviation)), source in zip(_BASELINE.items(), COVARIATES, strict=True):
        columns[name] = mean + deviation * table[source]
    columns |= {name: 10 + table[f"control{number}"] for number, name in enumerate(_SHIFTED_REGIONS, 1)}
    columns |= {name: rng.normal(10, 1.5, n) for name in _STEADY_REGIONS}
    columns["glucose"][rng.random(n) < 0.04] = np.nan
    return {name: values.round(2) for name, values in columns.items()} | {"sex": rng.choice(["F", "M"], n)}
