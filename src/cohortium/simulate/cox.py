"""Synthetic networks with a time to one kind of event."""

from collections.abc import Sequence

import numpy as np

from cohortium.arrays import Array
from cohortium.simulate.patients import scaled_to_events, site_column

# The OneFlorida dementia study that evaluated ODAC (doi:10.1101/2020.08.03.20167619), Tables 1 and 2.
DEMENTIA_SIZES = (3_292, 983, 12_181)
DEMENTIA_EVENTS = (128, 10, 711)
FIVE_YEARS = 1_826
# Each factor's two levels, and how many of the patients without dementia, and with it, had the second.
_FACTORS: dict[str, tuple[tuple[str, str] | tuple[int, int], int, int]] = {
    "sex": (("female", "male"), 6_626, 375),
    "race": (("non-hispanic white", "other"), 3_019, 182),
    "insurance": (("other", "medicare"), 11_568, 694),
    "smoking": (("never", "ever"), 7_301, 383),
    "depression": ((0, 1), 1_837, 175),
    "anxiety": ((0, 1), 1_859, 145),
    "sleep_disorder": ((0, 1), 1_578, 123),
    "hypertension": ((0, 1), 10_208, 600),
    "diabetes": ((0, 1), 4_081, 254),
    "heart_disease": ((0, 1), 1_701, 136),
    "statin": ((0, 1), 4_646, 333),
}


def dementia(rng: np.random.Generator) -> dict[str, Array]:
    """Three hospitals with the sizes, event counts and 13 risk factors of the ODAC dementia study.

    The paper draws its hazard ratios but does not print them, so the true effects here are the crude ones that
    its Table 2 implies. The risk factors are independent, and loss to follow-up is our own choice.
    """
    n, cases = sum(DEMENTIA_SIZES), sum(DEMENTIA_EVENTS)
    age = np.floor(65.5 + rng.gamma(2.25, 4.0, n)).clip(max=105).astype(int)  # mean 74, SD 6
    bmi = rng.lognormal(np.log(28.2), 0.21, n).round(1)  # mean 28.9, SD 6.2
    # Between two normal groups, the log odds ratio for one unit is their difference in means over the variance.
    risk = (76.5 - 73.9) / 5.94**2 * age + (27.9 - 28.9) / 6.18**2 * bmi
    table = {"site": site_column(DEMENTIA_SIZES), "age": age, "bmi": bmi}
    for name, (levels, well, ill) in _FACTORS.items():
        present = rng.random(n) < (well + ill) / n
        risk += np.log(ill / (cases - ill) * (n - cases - well) / well) * present
        table[name] = np.where(present, levels[1], levels[0])
    days, event = _follow(rng, risk, DEMENTIA_SIZES, DEMENTIA_EVENTS)
    return table | {"days": np.ceil(days).astype(int), "dementia": event}


def network(rng: np.random.Generator, sizes: Sequence[int], event_rate: float, n_terms: int = 8) -> dict[str, Array]:
    """Sites that differ in case mix and event rate: columns `time`, `event` and `x1`, `x2`, ...

    Odd columns are normal and even ones binary, with prevalences from 40% down to 5%.
    """
    n = sum(sizes)
    table, risk = {"site": site_column(sizes)}, np.zeros(n)
    prevalences = np.geomspace(0.4, 0.05, max(n_terms // 2, 1))
    effects = np.resize([0.4, 0.6, -0.3, -0.5], n_terms) * min(1, np.sqrt(8 / n_terms))
    for index, effect in enumerate(effects):
        shift = np.repeat(rng.normal(0, 0.25, len(sizes)), sizes)
        if index % 2:
            values = (rng.random(n) < prevalences[index // 2] * np.exp(shift)).astype(float)
        else:
            values = rng.normal(shift)
        table[f"x{index + 1}"] = values
        risk += effect * values
    rates = event_rate * rng.lognormal(-(0.3**2) / 2, 0.3, len(sizes))
    events = rng.binomial(sizes, rates.clip(max=0.95)).clip(1, np.subtract(sizes, 1))
    time, event = _follow(rng, risk, sizes, events.tolist())
    return table | {"time": time, "event": event}


def _follow(rng: np.random.Generator, risk: Array, sizes: Sequence[int], events: Sequence[int]) -> tuple[Array, Array]:
    """Five years of follow-up, in which a third of the patients are lost, and each site has its number of events."""
    follow_up = np.minimum(rng.uniform(0, 3 * FIVE_YEARS, len(risk)), FIVE_YEARS)
    onsets, borders = rng.exponential(np.exp(-risk)), np.cumsum(sizes)[:-1]
    by_site = zip(np.split(onsets, borders), np.split(follow_up, borders), events, strict=True)
    onsets = np.concatenate([scaled_to_events(*site) for site in by_site])
    return np.minimum(onsets, follow_up), (onsets <= follow_up).astype(int)
