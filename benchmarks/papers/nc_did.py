"""NC-DiD, chapter 4 of Dazheng Zhang's dissertation: type I error, power, bias, coverage and invalid controls."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import markdown_table, mean_with_error

import cohortium
from cohortium.inference.calibration import calibrate_jointly
from cohortium.inference.intervals import wald
from cohortium.inference.matching import match
from cohortium.inference.newton import maximise
from cohortium.inference.risk_ratios import arm_sums, risk_ratios
from cohortium.likelihoods.base import Rows
from cohortium.likelihoods.families import Logistic
from cohortium.likelihoods.glm import Glm
from cohortium.report import style
from cohortium.simulate.did import MATCHED_EFFECT, PAPER_COVARIATES, PAPER_EFFECT, Arm, matched_cohort, paper_cohort

SIZES = (1_000, 2_000, 3_000)
BIASES = (0.05, 0.1, 0.15)
METHODS = ("uncalibrated", "published", "median", "auto")
NAMES = ["y", *(f"w{number}" for number in range(1, 41))]
MATCHED_SETTINGS = {
    "31 controls": {},
    "62 controls": {"n_controls": 62},
    "31 correlated controls": {"correlated": True},
    "62 correlated controls": {"n_controls": 62, "correlated": True},
    "31 rare controls": {"rare": True},
    "10 controls": {"n_controls": 10},
    "10 controls, 5,000 treated": {"n_controls": 10, "n_treated": 5_000},
    "5 controls": {"n_controls": 5},
}


def analysed(arms: Iterable[Arm], effect: float, null_bias: float) -> list[dict]:
    """One run by each method. `rejects` is the test that the mean bias is `null_bias`."""
    sums, rows = [arm_sums(arm.weights, arm.outcomes) for arm in arms], []
    corrected, plain = risk_ratios(*sums), risk_ratios(*sums, continuity=False)
    size = len(plain.estimates)
    for method in METHODS:
        ratios = plain if method in ("uncalibrated", "published") else corrected
        estimates, row, rejects = ratios.usable(ratios.obstacles(1)), None, None
        if method == "uncalibrated" and np.isfinite(estimates[0]):
            row = wald(estimates[0], np.sqrt(ratios.covariance[0, 0]))
        elif np.isfinite(estimates[0]) and np.isfinite(estimates[1:]).sum() >= 5:
            fit = calibrate_jointly(range(size), estimates, ratios.covariance, np.arange(1), np.arange(1, size), method)
            row, rejects = fit.estimates[0], not fit.bias["conf_low"] <= null_bias <= fit.bias["conf_high"]
        rows.append({"method": method} | scored(row, effect) | {"rejects": None if rejects is None else 100 * rejects})
    return rows


def scored(row: dict | None, effect: float) -> dict:
    if row is None or row["estimate"] is None:
        return dict.fromkeys(["bias", "squared", "covers"])
    error = row["estimate"] - effect
    return {"bias": 100 * error, "squared": error**2, "covers": 100 * (row["conf_low"] <= effect <= row["conf_high"])}


def matched_arms(table: dict) -> list[Arm]:
    """1:1 matching of one pooled table, as the product does it, without the cost of reading a study each run."""
    x = np.column_stack([*(table[name] for name in PAPER_COVARIATES), table["x3"] == 2]).astype(float)
    treated = table["treated"]
    likelihood = partial(Glm, Rows(x, treated.astype(float)), Logistic, x.mean(axis=0))
    score = x @ maximise(likelihood, np.zeros(1 + x.shape[1]))[0][1:]
    matches = match(score, treated, 1, 0.2 * score.std(ddof=1))
    outcomes = np.array([[table[f"{name}_{period}"] for name in NAMES] for period in ("pre", "post")])
    return [Arm(np.ones(len(rows)), outcomes[:, :, rows]) for rows in (matches.controls[:, 0], matches.treated)]


def paper_runs(runs: int) -> pl.DataFrame:
    settings = [(n, bias, invalid) for n in SIZES for bias, invalid in ((0.0, 0), (0.5, 0), (0.5, 4))]
    rows = []
    for seed, (n, bias, invalid) in enumerate(settings + [(SIZES[0], bias, 0) for bias in BIASES]):
        rng = np.random.default_rng([4, seed])
        for _ in range(runs):
            arms = matched_arms(paper_cohort(rng, n, bias, n_invalid=invalid))
            rows += [{"n": n, "b": bias, "invalid": invalid} | row for row in analysed(arms, PAPER_EFFECT, 0)]
    return pl.DataFrame(rows, infer_schema_length=None)


def matched_runs(runs: int) -> pl.DataFrame:
    rows = []
    for seed, (name, setting) in enumerate(MATCHED_SETTINGS.items()):
        rng = np.random.default_rng([6, seed])
        for _ in range(runs):
            rows += [{"setting": name} | row for row in analysed(matched_cohort(rng, **setting), MATCHED_EFFECT, 0.3)]
    return pl.DataFrame(rows, infer_schema_length=None)


def network_runs(runs: int) -> pl.DataFrame:
    """The whole product: `auto` over three sites, and `pooled` on the same rows as one table."""
    formula = f"treated ~ {' + '.join(PAPER_COVARIATES)}"
    model = {"kind": "did", "formula": formula, "outcomes": NAMES[:1], "negative_controls": NAMES[1:]}
    study = cohortium.Study.from_dict({"name": "NC-DiD", "model": model, "levels": {"x3": [0, 1, 2]}})
    rng, rows = np.random.default_rng(5), []
    for _ in range(runs):
        table = pl.DataFrame(paper_cohort(rng, SIZES[-1], 0.5))
        results = {
            "auto": cohortium.fit(study, table.with_columns(site=pl.int_range(pl.len()) % 3)),
            "pooled": cohortium.fit(study.with_model(estimator="pooled"), table),
        }
        rows += [{"method": name} | scored(result.estimates[0], PAPER_EFFECT) for name, result in results.items()]
    return pl.DataFrame(rows, infer_schema_length=None)


def cell(runs: pl.DataFrame, column: str, **where: object) -> str:
    values = runs.filter(**where)[column].drop_nulls()
    if values.is_empty():
        return ""
    return mean_with_error(values, 4) if column == "squared" else mean_with_error(values, 1, "%")


def paper_table(runs: pl.DataFrame) -> str:
    lines = [
        *(
            (f"Type I error, n = {n:,}", said, "rejects", n, 0.0, 0)
            for n, said in zip(SIZES, ("5.5%", "5.9%", "5.7%"), strict=True)
        ),
        *((f"Power, b = {b}, n = 1,000", "84.8%" if b == 0.1 else "", "rejects", 1_000, b, 0) for b in BIASES),
        ("Relative bias, n = 1,000", "", "bias", 1_000, 0.5, 0),
        ("Relative bias, n = 3,000", "2.6% (53.0%)", "bias", 3_000, 0.5, 0),
        ("Coverage, n = 1,000", "", "covers", 1_000, 0.5, 0),
        ("Coverage, n = 3,000", "95.6% (21.2%)", "covers", 3_000, 0.5, 0),
        *(
            (f"Mean squared error, n = {n:,}", said, "squared", n, 0.5, 0)
            for n, said in zip(SIZES, ("0.149 (0.425)", "0.065 (0.352)", "0.039 (0.331)"), strict=True)
        ),
        ("Bias, 4 of 40 controls invalid, n = 1,000", "mean -19.8%, median -3.5% (about 50%)", "bias", 1_000, 0.5, 4),
        ("Bias, 4 of 40 controls invalid, n = 3,000", "", "bias", 3_000, 0.5, 4),
    ]
    return markdown_table(
        ["", "paper: calibrated (uncalibrated)", "uncalibrated", "`published`", "`median`", "`auto`"],
        [
            [label, said, *(cell(runs, column, n=n, b=b, invalid=invalid, method=method) for method in METHODS)]
            for label, said, column, n, b, invalid in lines
        ],
    )


def draw(runs: pl.DataFrame, path: Path) -> None:
    panels = {
        "Parallel trends rejected, %": ("b", "rejects", {"n": SIZES[0], "invalid": 0}, (0.0, *BIASES), 5),
        "Relative bias, %": ("n", "bias", {"b": 0.5, "invalid": 0}, SIZES, 0),
        "Coverage, %": ("n", "covers", {"b": 0.5, "invalid": 0}, SIZES, 95),
        "Relative bias with invalid controls, %": ("n", "bias", {"b": 0.5, "invalid": 4}, SIZES, 0),
    }
    with style.styled():
        figure = style.canvas(7, 5)
        for axes, (title, panel) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
            across, column, where, ticks, ideal = panel
            for method, marker, dash in zip(METHODS, style.MARKERS, style.DASHES, strict=False):
                means = [runs.filter(method=method, **where, **{across: tick})[column].mean() for tick in ticks]
                axes.plot(ticks, means, marker=marker, linestyle=dash, label=method)
            axes.axhline(ideal, color=style.RULE, linewidth=0.8, zorder=0)
            axes.set(title=title, xticks=ticks, xlabel="Patients" if across == "n" else "Mean bias b (1,000 patients)")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
        figure.savefig(path, dpi=110)


def reproduce(out: Path, runs: int | None = None) -> str:
    return section(out, paper_runs(runs or 1_000), matched_runs(runs or 2_000), network_runs(min(runs or 100, 100)))


def section(out: Path, paper: pl.DataFrame, matched: pl.DataFrame, network: pl.DataFrame) -> str:
    n_paper = len(paper.filter(method="auto", n=SIZES[0], b=0))
    n_matched, n_network = len(matched.filter(method="auto")) // len(MATCHED_SETTINGS), len(network) // 2
    draw(paper, out / "nc_did.png")
    network_table = markdown_table(
        ["", "relative bias", "coverage", "mean squared error"],
        [
            [label, *(cell(network, column, method=method) for column in ("bias", "covers", "squared"))]
            for method, label in (("auto", "`auto`, three sites"), ("pooled", "`pooled`, one table"))
        ],
    )
    columns = [("covers", method) for method in METHODS[1:]] + [("rejects", "published"), ("rejects", "auto")]
    matched_table = markdown_table(
        ["", "coverage: `published`", "`median`", "`auto`", "true bias rejected: `published`", "`auto`"],
        [
            [name, *(cell(matched, column, setting=name, method=method) for column, method in columns)]
            for name in MATCHED_SETTINGS
        ],
    )
    return f"""## Difference in differences with negative controls

Chapter 4 of Dazheng Zhang's dissertation: 40 negative controls, Poisson counts, a true log risk ratio of -1, and a
mean bias b of 0.5 unless stated. {n_paper:,} runs for each setting, on pooled data as in the paper. Brackets in our
columns are Monte Carlo errors.

{paper_table(paper)}

![Type I error, power, bias and coverage of each calibration](nc_did.png)

Type I error, power and the removal of bias are close to the paper's. These are not:

- **Calibrated mean squared errors** are several times smaller, and the uncalibrated interval covers less often.
  The paper gives only the types of its covariates, and no treatment model or matching ratio. Ours are in
  `simulate/did.py`, with 1:1 matching, and were not adjusted to match. They set the number of events, so the agreement
  in power may be luck.
- **Coverage** of `published` is two or three points below the paper's. The target's bias is b exactly, as that interval
  assumes. `auto` and `median` allow it to vary like a control's, so here they are wider than they need be.
- **With invalid controls,** calibration by the mean is less biased than in the paper. Its text calls the -19.8%
  "uncalibrated", beside an uncalibrated 50%; we read it as the mean's. Its appendix gives an invalid control four times
  a draw around 4b. We use the draw itself, which is nearer to what its results imply.

The same setting at n = 3,000 through `cohortium.fit`, {n_network:,} runs:

{network_table}

The last table is a simulation of our own, in which the target's bias is drawn like the controls', as the method
assumes. It has binary outcomes, 1,000 treated patients with 1 to 4 matches each, every bias N(0.3, 0.2²), and
{n_matched:,} runs for each row (`matched_cohort` in `simulate/did.py`):

{matched_table}

The published interval leaves out the spread of the bias between outcomes, and is too narrow in every row. Its test also
rejects too often when the controls are correlated. `median` takes the spread as known, and mostly falls short.
`auto` keeps its coverage, and is cautious with few or rare controls.
"""
