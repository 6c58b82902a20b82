"""ODACoRH beside meta-analysis, as events grow rare."""

from functools import partial
from pathlib import Path

from common import markdown_table, mean_with_error
from papers._estimators import POOLED, SUMMARY, draw_boxes, simulate

from cohortium import Study
from cohortium.simulate.fine_gray import ODACORH_FORMULA, odacorh

RIVALS = {"`meta`": {"estimator": "meta"}, "`published`": {"estimator": "published"}}
RATES = (0.2, 0.02, 0.01, 0.005)
PAPER = {(0.005, "`meta`"): "-11.4%", (0.005, "`published`"): "-0.2%"}

TEXT = """\
## ODACoRH: Fine-Gray regression

Ten sites of 1,000 patients with their own baselines, two causes of equal frequency, and two uniform covariates whose
true effects are 1; {runs} runs for each total event rate. As in the paper, the bias is that of the first coefficient
for the first cause, relative to the pooled fit. With rare events the pooled estimate is at times near 0, which makes
that ratio erratic, so the next column divides the same difference by the true effect. The paper prints figures only for
its rare setting, which its results give as 0.5%.

{table}

![Relative bias against the pooled fit, by event rate](odacorh.png)

The paper leaves out the covariates' range (0 to 1 here) and how censoring is set (site by site here, so that each site
has the stated rate). Its methods name rates of 20, 2 and 1%, and its results 20, 2 and 0.5%, so all four are run.

The paper's finding holds: meta-analysis is biased towards zero as events grow rare, and ODACoRH is not. Its figure of
-11.4% is not reproduced at 0.5%, where meta-analysis does worse here and the ratio is too erratic to average.
"""


def reproduce(out: Path, runs: int | None = None) -> str:
    runs = runs or 250
    study = Study.from_dict({"name": "ODACoRH", "model": {"kind": "fine-gray", "formula": ODACORH_FORMULA, "cause": 1}})
    rows, panels = [], {}
    for seed, rate in enumerate(RATES):
        fits = simulate(partial(odacorh, event_rate=rate), study, RIVALS, runs, seed)
        pooled, label = fits.pop(POOLED), f"{100 * rate:g}%"
        panels[f"{label} events"] = bias = {name: fit.relative_bias(pooled)[:, 0] for name, fit in fits.items()}
        for name, fit in fits.items():
            against_truth = 100 * (fit.estimates - pooled.estimates)[:, 0]
            ours = [mean_with_error(bias[name], 2, "%"), mean_with_error(against_truth, 2, "%")]
            ours.append(mean_with_error(fit.estimates[:, 0]))
            rows.append([label, name, PAPER.get((rate, name), ""), *ours, *fit.summary(pooled)])
        rows.append(
            [label, POOLED, "", "", "", mean_with_error(pooled.estimates[:, 0]), "", "", pooled.summary(pooled)[-1]]
        )
    draw_boxes(out / "odacorh.png", panels, "Bias relative to the pooled estimate, %")
    header = ["Events", "Estimator", "Paper's bias", "Relative bias", "Bias over the true effect", "Estimate", *SUMMARY]
    return TEXT.format(runs=runs, table=markdown_table(header, rows))
