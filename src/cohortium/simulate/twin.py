"""A synthetic trial with external records, of the size of SPRINT MIND and iSTAGING.

With D = 1 in the trial and 0 in the records, A the treatment, and U and all noise standard normal:

    x ~ N(0.25 D, I)
    f = x1 + 0.5 x2 + 0.5 (x3^2 - 1) + 0.5 x1 x2 + sin(2 x4)
    h = 1 + 0.5 x5 + 1.5 (|x6| - 0.8) + 0.7 sign(x2) x5
    outcome   = f + D h + 0.7 U + 0.5 A + noise
    control m = x'L_m + D h + 0.7 U + noise,    L ~ N(0, 0.5^2)
"""

from typing import Any, Literal

import numpy as np

from cohortium.arrays import Array

Scenario = Literal["shared", "useless", "scaled", "moved"]
SCENARIOS: dict[Scenario, str] = {
    "shared": "The controls share the trial's shift",
    "useless": "The controls are useless",
    "scaled": "The controls are on other scales",
    "moved": "Treatment moves the controls",
}
EFFECT = 0.5
COVARIATES = [f"x{number}" for number in range(1, 7)]
CONTROLS = [f"control{number}" for number in range(1, 11)]
STUDY: dict[str, Any] = {
    "name": "synthetic-twin",
    "model": {
        "kind": "twin",
        "formula": f"outcome ~ {' + '.join(COVARIATES)}",
        "treatment": "arm",
        "negative_controls": CONTROLS,
    },
    "levels": {"arm": ["control", "treated"]},
}


def trial_and_records(
    seed: int, scenario: Scenario = "shared", n_records: int = 1905, n_control: int = 200, n_treated: int = 245
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Two tables, as columns by name. For one seed, the scenarios differ in their negative controls alone."""
    rng = np.random.default_rng(seed)
    n_trial = n_control + n_treated
    n = n_trial + n_records
    in_trial = np.arange(n) < n_trial
    treated = np.concatenate([rng.permutation(n_trial) < n_treated, np.zeros(n_records, bool)])
    x = rng.normal(size=(len(COVARIATES), n)) + 0.25 * in_trial
    x1, x2, x3, x4, x5, x6 = x
    prognosis = x1 + 0.5 * x2 + 0.5 * (x3**2 - 1) + 0.5 * x1 * x2 + np.sin(2 * x4)
    shift = 1 + 0.5 * x5 + 1.5 * (np.abs(x6) - 0.8) + 0.7 * np.sign(x2) * x5
    unmeasured = in_trial * shift + 0.7 * rng.normal(size=n)
    outcome = prognosis + unmeasured + EFFECT * treated + rng.normal(size=n)

    controls = rng.normal(0, 0.5, (len(CONTROLS), len(x))) @ x + rng.normal(size=(len(CONTROLS), n))
    controls += in_trial * (1 + 1.5 * np.sin(2 * x1)) if scenario == "useless" else unmeasured
    if scenario == "scaled":
        controls *= 10 ** rng.uniform(-1, 2, (len(CONTROLS), 1))
    if scenario == "moved":
        controls += 0.5 * treated

    columns = dict(zip(["outcome", *COVARIATES, *CONTROLS], [outcome, *x, *controls], strict=True))
    trial = {name: values[:n_trial] for name, values in columns.items()}
    records = {name: values[n_trial:] for name, values in columns.items()}
    return {"arm": np.where(treated[:n_trial], "treated", "control")} | trial, records
