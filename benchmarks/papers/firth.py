"""Distributed Firth regression beside the simple average, in the paper's four scenarios."""

from functools import partial
from pathlib import Path

from common import markdown_table, mean_with_error
from papers._estimators import POOLED, SUMMARY, draw_boxes, simulate

from cohortium import Study
from cohortium.simulate.firth import SCENARIO_FORMULA, SCENARIOS, scenario

RIVALS = {
    "`average`": {"estimator": "average"},
    "`published`, one round": {"estimator": "published", "rounds": 1},
    "`published`, two rounds": {"estimator": "published", "rounds": 2},
}
EXPOSURE = 1

TEXT = """\
## Distributed Firth regression

Ten sites of 1,000 patients with a binary exposure and confounder, in the paper's four scenarios; {runs} runs each.
The bias is that of the exposure's coefficient, relative to the pooled Firth fit. The paper shows box plots and prints
no figures. It finds the simple average biased throughout, one round enough unless the exposure is rare, and two
rounds close to pooled in all four.

{table}

![Relative bias against the pooled Firth fit, by scenario](firth.png)

The order of the estimators is the paper's. With a rare outcome, though, one round falls short even when the exposure is
common, and two rounds stay about half a standard error from pooled. The paper does not say what it does when a site's
own fit or the surrogate has no maximum. We give no answer then, which "Runs answered" counts.
"""


def reproduce(out: Path, runs: int | None = None) -> str:
    runs = runs or 200
    study = Study.from_dict(
        {"name": "Firth", "model": {"kind": "logistic", "formula": SCENARIO_FORMULA, "firth": True}}
    )
    rows, panels = [], {}
    for seed, setting in enumerate(SCENARIOS):
        fits = simulate(partial(scenario, name=setting), study, RIVALS, runs, seed)
        pooled, label = fits.pop(POOLED), setting.capitalize()
        panels[label] = bias = {name: fit.relative_bias(pooled)[:, EXPOSURE] for name, fit in fits.items()}
        for name, fit in fits.items():
            ours = [mean_with_error(bias[name], 2, "%"), mean_with_error(fit.estimates[:, EXPOSURE])]
            rows.append([label, name, *ours, *fit.summary(pooled)])
        rows.append(
            [label, POOLED, "", mean_with_error(pooled.estimates[:, EXPOSURE]), "", "", pooled.summary(pooled)[-1]]
        )
    draw_boxes(out / "firth.png", panels, "Bias relative to the pooled Firth estimate, %")
    header = ["Scenario", "Estimator", "Relative bias", "Estimate", *SUMMARY]
    return TEXT.format(runs=runs, table=markdown_table(header, rows))
