"""Synthetic children after COVID-19, with the sizes and margins that chapter 5 of Zhang's dissertation prints.

The effects and biases are ours, and say nothing about real children.
"""

import numpy as np

from cohortium.arrays import Array

RACES = ("White", "AAPI", "Hispanic", "Black")
SEVERITIES = ("severe", "non-severe")
_N_TEST_NEGATIVE = 677_448

# In every table, the columns are the four races among the severe, then among the non-severe.
_HOSPITALS = {
    "A": (1459, 37, 154, 389, 14323, 530, 1226, 6069),
    "B": (1113, 95, 317, 646, 24713, 1960, 4289, 9949),
    "C": (1031, 57, 801, 163, 4415, 242, 3880, 848),
    "D": (390, 29, 159, 257, 4647, 471, 2245, 4443),
    "E": (420, 13, 60, 48, 7581, 322, 1094, 1047),
    "F": (712, 71, 595, 250, 1907, 239, 1833, 661),
    "G": (754, 28, 92, 153, 7547, 742, 768, 1314),
    "H": (232, 1, 16, 35, 4529, 109, 283, 710),
    "I": (1156, 85, 183, 517, 8530, 1098, 1801, 5844),
    "J": (882, 33, 643, 501, 8173, 526, 5824, 3404),
    "K": (105, 25, 273, 64, 6783, 2568, 28574, 5440),
    "L": (182, 88, 320, 100, 1942, 1151, 3170, 1057),
    "M": (704, 28, 173, 223, 4792, 318, 1239, 1691),
}
# Percent of each column.
COVARIATES = {
    "age": {
        "under 1": (17, 21, 20, 22, 10, 9, 11, 11),
        "1 to 4": (31, 33, 31, 27, 22, 27, 21, 22),
        "5 to 11": (21, 23, 20, 17, 28, 31, 31, 31),
        "12 to 15": (14, 10, 13, 14, 18, 14, 19, 18),
        "16 to 20": (17, 13, 15, 20, 22, 18, 19, 19),
    },
    "sex": {"female": (46, 43, 46, 47, 51, 48, 51, 50), "male": (54, 57, 54, 53, 49, 52, 49, 50)},
    "obesity": {"no": (66, 72, 59, 58, 63, 60, 38, 51), "yes": (34, 28, 41, 42, 37, 40, 62, 49)},
    "chronic_condition": {
        "none": (47, 53, 51, 46, 68, 74, 73, 66),
        "non-complex": (16, 13, 14, 16, 19, 15, 16, 21),
        "complex": (37, 34, 35, 38, 14, 11, 11, 14),
    },
    "negative_tests": {
        "0": (66, 69, 71, 69, 73, 77, 82, 77),
        "1": (16, 16, 14, 15, 16, 14, 12, 15),
        "2": (7, 5, 6, 7, 6, 5, 4, 5),
        "3 or more": (11, 9, 10, 9, 5, 4, 3, 4),
    },
    "vaccine_doses": {
        "0": (86, 80, 88, 90, 82, 71, 83, 88),
        "1": (3, 4, 2, 2, 3, 5, 3, 3),
        "2 or more": (11, 17, 10, 8, 15, 25, 14, 10),
    },
}
# Percent with each outcome after infection: among the severe, and the non-severe.
SYSTEMIC = {
    "acute_kidney_injury": (1.32, 0.13),
    "respiratory_distress": (0.24, 0.01),
    "arrhythmias": (4.41, 1.21),
    "fluid_and_electrolyte": (3.33, 0.36),
    "heart_disease": (1.67, 0.27),
    "myocarditis": (0.17, 0.02),
    "myositis": (0.08, 0.02),
    "dysautonomia": (1.34, 1.01),
    "thromboembolism": (1.02, 0.06),
}
SYNDROMIC = {
    "abdominal_pain": (3.66, 2.99),
    "abnormal_liver_enzyme": (1.17, 0.25),
    "cardiovascular_signs": (1.69, 1.12),
    "taste_and_smell": (0.08, 0.17),
    "chest_pain": (1.69, 1.37),
    "cognitive_function": (1.00, 0.66),
    "fatigue": (3.22, 1.63),
    "fever_and_chills": (9.15, 5.41),
    "generalized_pain": (1.78, 1.22),
    "hair_loss": (0.48, 0.22),
    "headache": (2.33, 2.19),
    "mental_health": (8.04, 6.19),
    "musculoskeletal_pain": (4.03, 3.50),
    "respiratory_signs": (15.02, 9.31),
    "skin_symptoms": (4.99, 3.51),
}
INJURIES = (
    *("radius_fracture", "closed_head_injury", "concussion", "bone_displacement", "falls", "finger_injury"),
    *("lower_limb_injury", "head_injury", "left_leg_injury", "right_foot_injury", "right_hand_injury"),
    *("right_leg_injury", "arm_injury", "ankle_sprain"),
)
NEGATIVE_CONTROLS = (
    *INJURIES,
    *("acne", "contact_dermatitis", "diaper_rash", "foreign_body_in_ear", "impetigo", "inguinal_hernia"),
    *("insect_bite", "plagiocephaly", "scoliosis", "sleep_apnea", "speech_delay", "speech_dysfunction"),
    *("tinea_capitis", "tinea_corporis", "tongue_tie", "umbilical_hernia", "ear_wax"),
)
# Log risk ratios by race: a change in how often any diagnosis is recorded, and a true effect on syndromic outcomes.
BIAS = (0.0, -0.25, 0.02, -0.13)
SYNDROMIC_EFFECT = (0.0, 0.45, 0.0, 0.0)
_BIAS_SPREAD = 0.04


def children(rng: np.random.Generator, scale: float = 1.0, test_negative: bool = False) -> dict[str, Array]:
    """225,723 children times `scale`. `test_negative` adds three times as many uninfected, and a column `test`."""
    sizes = np.rint(scale * np.array(list(_HOSPITALS.values()))).astype(int)
    cohorts = [sizes, np.rint(sizes * _N_TEST_NEGATIVE / 225_723).astype(int)] if test_negative else [sizes]
    cells = np.repeat(np.arange(np.size(cohorts)), np.ravel(cohorts))
    negative, site, column = np.unravel_index(rng.permutation(cells), np.shape(cohorts))
    severity, race = np.divmod(column, len(RACES))
    table = {
        "site": np.array(list(_HOSPITALS))[site],
        "severity": np.array(SEVERITIES)[severity],
        "race": np.array(RACES)[race],
    }
    if test_negative:
        table["test"] = np.array(["positive", "negative"])[negative]
    # How often a child sees a doctor raises every outcome, and goes with some covariates.
    visits = rng.gamma(2, 0.5, len(site))
    for name, levels in COVARIATES.items():
        shares = np.cumsum(list(levels.values()), axis=0)
        codes = (rng.random(len(site)) * shares[-1, column] > shares[:, column]).sum(axis=0)
        table[name] = np.array(list(levels))[codes]
        visits *= 1.25**codes if name in ("obesity", "chronic_condition") else 1
    visits /= visits.mean()

    control_rates = {name: (rate := np.exp(rng.uniform(np.log(0.3), np.log(3))), rate) for name in NEGATIVE_CONTROLS}
    for name, percents in (SYSTEMIC | SYNDROMIC | control_rates).items():
        rise = 0 if name in control_rates else 0.3
        before = visits * (np.array(percents) / 100 / np.exp(rise))[severity]
        infection = rise + np.array(SYNDROMIC_EFFECT) * (name in SYNDROMIC)
        after = before * np.exp(rng.normal(BIAS, _BIAS_SPREAD) + np.outer([1, 0], infection))[negative, race]
        draw = rng.random(len(site))
        table[f"{name}_pre"] = (draw < before).astype(np.int8)
        table[f"{name}_post"] = (np.where(rng.random(len(site)) < 0.3, draw, rng.random(len(site))) < after).astype(
            np.int8
        )
    return table
