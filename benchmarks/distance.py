"""Can `distance_to_pooled` be trusted? Fits varied synthetic networks with `auto` and with `pooled`, and compares.

python benchmarks/distance.py [NETWORKS] [MODEL ...]
"""

import sys
from collections import Counter

import numpy as np
import polars as pl
from common import markdown_table

import cohortium

MODELS = {
    "cox": {"kind": "cox"},
    "fine-gray": {"kind": "fine-gray", "cause": 1},
    "logistic": {"kind": "logistic"},
    "logistic-per-site": {"kind": "logistic", "baseline": "per-site"},
    "poisson": {"kind": "poisson"},
    "firth": {"kind": "logistic", "firth": True},
    "cox-shared": {"kind": "cox", "baseline": "shared"},
    "fine-gray-shared": {"kind": "fine-gray", "cause": 1, "baseline": "shared"},
}


def covariate(rng, sites):
    """Normal, skewed, heavy-tailed or binary, with a case mix that differs between sites."""
    n, mix = len(sites), rng.normal(0, rng.choice([0.1, 0.5]), sites.max() + 1)[sites]
    shape = rng.choice(["normal", "skewed", "heavy", "binary", "rare"], p=[0.25, 0.15, 0.1, 0.3, 0.2])
    if shape in ("binary", "rare"):
        share = rng.uniform(0.15, 0.5) if shape == "binary" else max(rng.uniform(0.01, 0.08), 25 / n)
        return (rng.random(n) < share * np.exp(mix)).astype(float)
    values = {"normal": rng.normal(size=n), "skewed": rng.lognormal(0, 0.7, n), "heavy": rng.standard_t(4, n)}[shape]
    return values / values.std() + mix


def network(model, seed):
    """3 to 40 sites, 150 to 12,000 patients, 1 to 12 covariates, and events in 1% to 80% of patients."""
    rng = np.random.default_rng(seed)
    n_sites, n = (int(np.exp(rng.uniform(*np.log(bounds)))) for bounds in ((3, 41), (150, 12_000)))
    sites = np.r_[np.arange(n_sites), rng.choice(n_sites, n - n_sites, p=rng.dirichlet(np.full(n_sites, 1.5)))]
    rate = max(np.exp(rng.uniform(np.log(0.01), np.log(0.8))), 30 / n)
    p = rng.integers(1, min(12, n * rate // 6) + 1)
    x = np.column_stack([covariate(rng, sites) for _ in range(p)])
    effects = rng.normal(0, rng.choice([0.2, 0.5, 1.0]), p) / np.where(np.isin(x, (0, 1)).all(axis=0), 1, 2)
    eta = x @ effects + rng.normal(0, 0.4, n_sites)[sites]
    table = {"site": sites} | {f"x{index}": column for index, column in enumerate(x.T)}
    if model["kind"] in ("cox", "fine-gray"):
        onset, lost = rng.exponential(np.exp(-eta)) ** rng.uniform(0.5, 1.5), rng.uniform(0.2, 1, n)
        lost *= np.quantile(onset / lost, rate)
        other = rng.exponential(2 * lost.mean(), n) if model["kind"] == "fine-gray" else np.full(n, np.inf)
        ends = np.array([lost, onset, other])
        time = ends.min(axis=0)
        table |= {"time": np.ceil(time / time.max() * 30) if rng.random() < 0.3 else time, "y": ends.argmin(axis=0)}
    elif model["kind"] == "poisson":
        table["y"] = rng.poisson(np.exp(eta) / np.exp(eta).mean() * rate)
    else:
        liability = eta + rng.logistic(size=n)
        table["y"] = (liability > np.quantile(liability, 1 - rate)).astype(int)
    outcome = "Surv(time, y)" if "time" in table else "y"
    formula = f"{outcome} ~ " + " + ".join(f"x{index}" for index in range(p))
    return cohortium.Study.from_dict({"name": "synthetic", "model": model | {"formula": formula}}), pl.DataFrame(table)


def worst(result, pooled, *keys):
    pairs = zip(result.estimates, pooled.estimates, strict=True)
    return max(abs(ours[key] - theirs[key]) / theirs["std_error"] for ours, theirs in pairs for key in keys)


def measure(name, n_networks):
    found, rounds, failed, seed = [], Counter(), 0, 0
    while len(found) + failed < n_networks:
        study, table = network(MODELS[name], seed := seed + 1)
        try:
            pooled = cohortium.fit(study.with_model(estimator="pooled"), table)
        except cohortium.CohortiumError:
            continue  # the pooled estimate does not exist
        try:
            result = cohortium.fit(study, table)
        except cohortium.errors.PrivacyError:
            continue
        except cohortium.CohortiumError:
            failed += 1
            continue
        rounds[min(result.rounds, 4)] += 1
        keys = [("estimate",), ("std_error",), ("conf_low", "conf_high")]
        found.append([*(worst(result, pooled, *each) for each in keys), result.distance_to_pooled])
    distance, error, limits, reported = np.transpose(found)
    allowed = 0.1 if "shared" in name else 0.05
    shares = [distance > allowed, distance > reported, error > 0.02, limits > 0.1]
    return [
        name,
        *(f"{share.mean():.1%}" for share in shares),
        f"{np.median(distance):.1g}",
        f"{distance.max():.2g}",
        " / ".join(f"{rounds[count] / len(found):.0%}" for count in (2, 3, 4)),
        failed,
    ]


if __name__ == "__main__":
    header = ["model", "too far", "farther than reported", "SE off by 2%", "limit off by 0.1 SE", "median distance"]
    header += ["largest", "2 / 3 / more rounds", "no fit"]
    n_networks = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000
    print(markdown_table(header, [measure(name, n_networks) for name in sys.argv[2:] or MODELS]))
