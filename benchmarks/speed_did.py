"""Difference in differences against MatchIt and statsmodels.

Needs `Rscript` with MatchIt 4.7 or later first on the PATH (conda-forge: r-matchit, r-jsonlite).
"""

import numpy as np
import polars as pl
import statsmodels.api as sm
from common import Timing, compare, hardware, run_r, timed

import cohortium
from cohortium.demos import load_demo

N_ROWS = 1_000_000
COVARIATES = [f"x{index}" for index in range(10)]
CONTROLS = [f"control{index}" for index in range(5)]


def matching() -> bool:
    """Our side is a whole study from a frame, with six outcomes, balance and calibration; MatchIt only matches."""
    rng = np.random.default_rng(1)
    x = np.vstack([rng.normal(size=(5, N_ROWS)), rng.random((5, N_ROWS)) < 0.3])
    # A tenth are treated, so controls seldom run out. Where they do, MatchIt takes minutes.
    treated = rng.random(N_ROWS) < 1 / (1 + np.exp(2.8 - np.linspace(-0.4, 0.5, 10) @ x))
    table = {"treated": treated.astype(np.int8)} | dict(zip(COVARIATES, x, strict=True))
    outcomes = {
        f"{name}_{period}": (rng.random(N_ROWS) < 0.05).astype(np.int8)
        for name in ("y", *CONTROLS)
        for period in ("pre", "post")
    }
    formula = f"treated ~ {' + '.join(COVARIATES)}"
    model = {"kind": "did", "formula": formula, "outcomes": ["y"], "negative_controls": CONTROLS, "ratio": 3}
    study, frame = cohortium.Study.from_dict({"name": "speed", "model": model}), pl.DataFrame(table | outcomes)
    ours = timed(lambda: cohortium.fit(study, frame))
    peer = run_r(
        f"""
        stopifnot(packageVersion("MatchIt") >= "4.7")
        time <- timed(function() suppressWarnings(MatchIt::matchit({formula}, patients, method = "nearest",
            link = "linear.logit", ratio = 3, caliper = 0.2, m.order = "largest")), repeats = 1)
        c(time, list(value = rev(as.vector(table(value$treat[value$weights > 0])))))
        """,
        patients=table,
    )
    matched = [row["matched"] for row in ours.value.tables["matching"].rows]
    print(f"Treated and controls matched: Cohortium {matched}, MatchIt {peer['value']}")
    return compare("Propensity model and 1:3 matching, 1,000,000 rows", ours, "MatchIt", Timing(**peer), 5)


def outcomes() -> bool:
    """Our side reads the frame, matches, and gives all 348 ratios with their calibrations and diagnostics."""
    demo = load_demo("long-covid")
    study, frame = cohortium.Study.from_toml(demo.study).with_model(new_onset=False), pl.DataFrame(demo.table)
    without_covariates = study.with_model(formula="race ~ 1", exact=[])
    ours, whole = timed(lambda: cohortium.fit(without_covariates, frame)), timed(lambda: cohortium.fit(study, frame))

    # About as many patients as our largest comparison matches, in the long layout that a Poisson model needs.
    sizes = {"Black": 40_000, "White": 80_000}
    patients = pl.concat(frame.filter(severity="non-severe", race=race).head(size) for race, size in sizes.items())
    group, period = np.tile(patients["race"] == "Black", 2), np.repeat([0, 1], len(patients))
    x = np.column_stack([np.ones(len(group)), group, period, group * period])
    ys = [np.concatenate([patients[f"{name}_pre"], patients[f"{name}_post"]]) for name in study.model.outcomes[-10:]]
    peer = timed(lambda: [sm.GLM(y, x, sm.families.Poisson()).fit(cov_type="HC0").params for y in ys], repeats=2)
    name = "ten statsmodels fits of one comparison"
    compare("The demo with its six propensity models", whole, name, peer)
    return compare("All outcomes and comparisons of the demo", ours, name, peer, 1)


if __name__ == "__main__":
    print(hardware())
    raise SystemExit(0 if all([outcomes(), matching()]) else 1)
