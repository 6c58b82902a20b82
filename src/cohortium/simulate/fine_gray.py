"""Synthetic networks with two competing kinds of event, after the study that proposed ODACoRH."""

from functools import cache

import numpy as np

from cohortium.arrays import Array, Vector
from cohortium.simulate.patients import draw_levels, scaled_to_events, site_column

ODACORH_SITES = 10
ODACORH_SITE_SIZE = 1_000
ODACORH_FORMULA = "Surv(time, event) ~ z1 + z2"

# The PEDSnet Crohn's disease cohort, site by site: its Table 2.1, and the event rates of 9.4% and 11.3%.
CROHN_SIZES = (1_128, 343, 613, 860)
CROHN_EVENTS = {"stricturing": 277, "penetrating": 333}
_COUNTS = {
    "nutrition": {
        "mild malnutrition": (211, 79, 119, 156),
        "normal": (767, 196, 387, 554),
        "moderate malnutrition": (88, 31, 70, 98),
        "severe malnutrition": (62, 37, 37, 52),
    },
    "sex": {"female": (472, 141, 263, 388), "male": (656, 202, 350, 472)},
    "race": {"white": (817, 241, 491, 580), "black": (129, 18, 67, 105), "hispanic or other": (182, 84, 55, 175)},
}
_MEANS_AND_SDS = {
    "age": ((13.0, 13.0, 13.6, 13.4), (3.7, 3.5, 3.5, 3.2)),
    "esr": ((28.6, 27.7, 33.5, 28.1), (23.4, 25.1, 25.3, 24.2)),
    "hemoglobin": ((11.4, 12.3, 11.5, 11.6), (1.81, 2.06, 1.87, 1.74)),
    "albumin": ((3.85, 3.88, 3.79, 3.78), (0.603, 0.579, 0.590, 0.647)),
}
_LIMITS = {"age": (2, 19), "esr": (0, 134), "hemoglobin": (3.8, 17.8), "albumin": (1.3, 5.4)}
# Its Table 2.2: the ratios for stricturing and for penetrating disease, by column or by level.
_RATIOS = {
    "age": (1.12, 1.13),
    "esr": (1.00, 1.01),
    "hemoglobin": (1.02, 0.93),
    "albumin": (0.81, 0.81),
    "normal": (0.60, 1.00),
    "moderate malnutrition": (0.94, 0.94),
    "severe malnutrition": (1.15, 1.05),
    "male": (0.76, 1.53),
    "black": (1.25, 1.00),
    "hispanic or other": (1.49, 1.29),
}


def crohn(rng: np.random.Generator) -> dict[str, Array]:
    """Four children's hospitals with the sizes, case mix and event rates of the Crohn's disease study.

    The published ratios act on the cause-specific hazards, so a Fine-Gray fit finds values near them. The length
    of follow-up and the differences between the hospitals' hazards are our own choice.
    """
    n = sum(CROHN_SIZES)
    table, risks = {"site": site_column(CROHN_SIZES)}, np.zeros((2, n))
    for name, (means, sds) in _MEANS_AND_SDS.items():
        low, high = _LIMITS[name]
        # The beta distribution on the printed range that has the site's mean and SD.
        mean = (np.repeat(means, CROHN_SIZES) - low) / (high - low)
        size = mean * (1 - mean) * ((high - low) / np.repeat(sds, CROHN_SIZES)) ** 2 - 1
        table[name] = (low + (high - low) * rng.beta(mean * size, (1 - mean) * size)).round(1)
        risks += np.outer(np.log(_RATIOS[name]), table[name])
    for name, counts in _COUNTS.items():
        by_site = [{level: at[site] for level, at in counts.items()} for site in range(len(CROHN_SIZES))]
        table[name] = np.concatenate([draw_levels(rng, each, sum(each.values())) for each in by_site])
        for level in list(counts)[1:]:
            risks += np.outer(np.log(_RATIOS[level]), table[name] == level)
    risks += np.repeat(rng.normal(0, 0.3, (2, len(CROHN_SIZES))), CROHN_SIZES, axis=1)
    follow_up = rng.uniform(30, 3_650, n)
    onsets = rng.exponential(np.exp(-risks)) * 1e12
    # Each cause ends the follow-up for the other, so their scales are set in turn until both settle.
    for _ in range(10):
        for cause, events in enumerate(CROHN_EVENTS.values()):
            onsets[cause] = scaled_to_events(onsets[cause], np.minimum(follow_up, onsets[1 - cause]), events)
    ends = np.vstack([follow_up, onsets])
    outcomes = np.array(["none", *CROHN_EVENTS])
    return table | {"days": np.ceil(ends.min(axis=0)).astype(int), "complication": outcomes[ends.argmin(axis=0)]}


def odacorh(rng: np.random.Generator, event_rate: float, common_censoring: bool = False) -> dict[str, Array]:
    """The ODACoRH simulation: ten sites of 1,000, where each cause takes half of `event_rate`. True effects are 1.

    The paper does not give the covariates' range (0 to 1 here), nor say whether censoring is set site by site
    (the default) or is common to all. Its Weibull scales alone make the second cause far rarer than the first,
    yet it reports equal rates: here the second cause's times are shrunk until the rates are equal.
    """
    z, times, cause = _uncensored(rng, ODACORH_SITE_SIZE)
    bounds = _censoring_bounds(event_rate / 2, common_censoring)
    times = np.where(cause == 1, times, times * bounds[0] / bounds[1])
    censoring = rng.uniform(0, bounds[0], times.shape)
    return {
        "site": site_column([ODACORH_SITE_SIZE] * ODACORH_SITES),
        "time": np.minimum(times, censoring).ravel(),
        "event": np.where(times <= censoring, cause, 0).ravel(),
        "z1": z[0].ravel(),
        "z2": z[1].ravel(),
    }


def _uncensored(rng: np.random.Generator, size: int) -> tuple[Array, Array, Array]:
    """Covariates, times and causes, a row for each site, by Fine and Gray's construction.

    Cause 1 has the cumulative incidence 1 - (1 - W(t) / 2)^r, where W is Weibull and r = exp(z1 + z2).
    Patients who never get it get cause 2, with a Weibull hazard times r.
    """
    z = rng.random((2, ODACORH_SITES, size))
    ratio = np.exp(z.sum(axis=0))
    weibull = 2 * (1 - rng.random(ratio.shape) ** (1 / ratio))
    cause = np.where(weibull < 1, 1, 2)
    scale = np.linspace(100, 200, ODACORH_SITES)[:, None]
    first = scale * (-np.log1p(-np.where(cause == 1, weibull, 0))) ** (1 / 10)
    second = (scale + 20) * rng.exponential(1 / ratio) ** (1 / 8)
    return z, np.where(cause == 1, first, second), cause


@cache
def _censoring_bounds(share: float, common: bool) -> Array:
    """For each cause and site, the c at which censoring uniform on (0, c) leaves `share` of patients with the event."""
    _, times, cause = _uncensored(np.random.default_rng(0), 50_000)
    onsets = np.array([np.where(cause == code, times, np.inf) for code in (1, 2)])
    groups = onsets.reshape(2, 1, -1) if common else onsets
    return np.array([[[_bound(group, share)] for group in of_cause] for of_cause in groups])


def _bound(onsets: Vector, share: float) -> float:
    """Solve mean(max(1 - onset / c, 0)) = share, by interpolation between the onsets."""
    ordered = np.append(np.sort(onsets[np.isfinite(onsets)]), 1e9)
    seen = np.arange(1, len(ordered) + 1) - np.cumsum(ordered) / ordered
    return -1 / float(np.interp(share * len(onsets), seen, -1 / ordered))
