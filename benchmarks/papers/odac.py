"""ODAC beside meta-analysis, on synthetic networks shaped like the OneFlorida dementia study."""

from pathlib import Path

import numpy as np
from common import markdown_table, mean_with_error
from papers._estimators import POOLED, SUMMARY, draw_boxes, simulate

from cohortium import Study
from cohortium.demos.dementia import STUDY
from cohortium.simulate.cox import FIVE_YEARS, dementia, network

META, ODAC = "`meta`", "`published`"
RIVALS = {META: {"estimator": "meta"}, ODAC: {"estimator": "published"}}

TEXT = """\
## ODAC: Cox regression

The evaluation of ODAC (doi:10.1101/2020.08.03.20167619) is one analysis of patient records that are not public, and
has no simulation. Its figures can therefore be matched in kind only. The first setting is the `dementia` demo's
generator, with the paper's site sizes, event counts and 13 risk factors, and ODAC's shared baseline. The other two
are ours: rarer events at more sites, with 8 covariates and per-site baselines. Each has {runs} runs.

{against_paper}

A relative bias is large whenever a pooled coefficient is near 0, so the table gives its median over runs, with the
quartiles. Distances in standard errors are steadier:

{distances}

![Each estimator's distance from the pooled fit](odac.png)
"""


def reproduce(out: Path, runs: int | None = None) -> str:
    runs = runs or 100
    formula = "Surv(time, event) ~ " + " + ".join(f"x{number}" for number in range(1, 9))
    model = {"kind": "cox", "formula": formula}
    rare = Study.from_dict({"name": "rare", "model": model, "ranges": {"time": [0, FIVE_YEARS]}})
    settings = {
        "The paper's 3 sites": (dementia, Study.from_toml(STUDY).with_model(baseline="shared")),
        "8 sites of 2,000, 1% events": (lambda rng: network(rng, [2_000] * 8, 0.01), rare),
        "30 sites of 400, 2% events": (lambda rng: network(rng, [400] * 30, 0.02), rare),
    }
    found = {name: simulate(*setting, RIVALS, runs, seed) for seed, (name, setting) in enumerate(settings.items())}
    pooled = {setting: fits.pop(POOLED) for setting, fits in found.items()}
    gaps = {
        setting: {
            name: ((fit.estimates - pooled[setting].estimates) / pooled[setting].errors) for name, fit in fits.items()
        }
        for setting, fits in found.items()
    }
    draw_boxes(out / "odac.png", gaps, "Estimate less the pooled estimate, in standard errors (all coefficients)")
    rows = [[setting, name, *fit.summary(pooled[setting])] for setting in found for name, fit in found[setting].items()]
    first = next(iter(settings))
    bias = {name: np.abs(fit.relative_bias(pooled[first])) for name, fit in found[first].items()}
    return TEXT.format(
        runs=runs,
        against_paper=_against_paper(bias),
        distances=markdown_table(["Setting", "Estimator", *SUMMARY], rows),
    )


def _against_paper(bias: dict[str, np.ndarray]) -> str:
    def closer(name: str) -> str:
        counts = (bias[name] < bias[META]).sum(axis=1)
        return "" if name == META else mean_with_error(counts[~np.isnan(bias[name] + bias[META]).any(axis=1)], 1)

    def largest(name: str) -> str:
        low, median, high = np.nanpercentile(bias[name].max(axis=1), [25, 50, 75])
        return f"{median:.3g}% ({low:.3g} to {high:.3g})"

    return markdown_table(
        ["", "Paper: meta-analysis", "Paper: ODAC", *bias],
        [
            ["Coefficients, of 13, nearer to pooled than meta-analysis", "", "11", *map(closer, bias)],
            ["Largest relative bias", "185%", "under 6% for the other 2", *map(largest, bias)],
        ],
    )
