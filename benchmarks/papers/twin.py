"""The calibrated digital twin (Zhang's dissertation, chapter 6): bias, variance and coverage in four scenarios."""

from pathlib import Path

import numpy as np
import polars as pl
from common import markdown_table, mean_with_error

import cohortium
from cohortium.analyses.twin.diagnostics import ANCOVA, CALIBRATED, PROCOVA, UNADJUSTED
from cohortium.simulate.twin import EFFECT, SCENARIOS, STUDY, Scenario, trial_and_records
from cohortium.study import Study

RUNS = 1000
# `published` grows 21 forests in each run.
AUTO_RUNS_PER_PUBLISHED = 25
METHODS = [UNADJUSTED, ANCOVA, PROCOVA, "published", "auto"]


def one_run(seed: int, scenario: Scenario, estimator: str) -> list[dict]:
    trial, records = map(pl.DataFrame, trial_and_records(seed, scenario))
    study = Study.from_dict(STUDY).with_model(estimator=estimator, seed=seed)
    rows = {row["method"]: row for row in cohortium.fit(study, trial, external=records).tables["answers"].rows}
    rows[estimator] = rows.pop(CALIBRATED)
    return [
        {
            "seed": seed,
            "scenario": scenario,
            "method": method,
            "error": row["estimate"] - EFFECT,
            "std_error": row["std_error"],
            "covers": row["conf_low"] <= EFFECT <= row["conf_high"],
        }
        for method, row in rows.items()
        if estimator == "auto" or method == estimator
    ]


def variance_ratio(runs: pl.DataFrame, method: str, other: str, measure: str = "std_error") -> tuple[float, float]:
    """A ratio of mean squares on the same trials, with its Monte Carlo error by the delta method."""
    pairs = runs.filter(method=method).join(runs.filter(method=other), on="seed")
    top, bottom = pairs[measure].to_numpy() ** 2, pairs[f"{measure}_right"].to_numpy() ** 2
    ratio = top.mean() / bottom.mean()
    return ratio, np.std(top - ratio * bottom, ddof=1) / bottom.mean() / np.sqrt(len(top))


def ratio_text(runs: pl.DataFrame, method: str, other: str, measure: str = "std_error") -> str:
    return "{:.3f} ({:.3f})".format(*variance_ratio(runs, method, other, measure))


def saving_text(runs: pl.DataFrame, method: str) -> str:
    ratio, error = variance_ratio(runs, method, ANCOVA)
    return f"{100 * (1 - ratio):.1f}% ({100 * error:.1f})"


def bias_text(runs: pl.DataFrame, method: str) -> str:
    return mean_with_error(100 * runs.filter(method=method)["error"] / EFFECT, 1, "%")


def label(method: str) -> str:
    return f"`{method}`" if method.islower() else method


def scenario_table(results: pl.DataFrame) -> str:
    rows = []
    for scenario, title in SCENARIOS.items():
        runs = results.filter(scenario=scenario)
        # The first three never read the controls, so they are the same in every scenario.
        for method in METHODS if scenario == "shared" else METHODS[3:]:
            rows.append(
                [
                    "Any" if method in METHODS[:3] else title,
                    label(method),
                    bias_text(runs, method),
                    ratio_text(runs, method, UNADJUSTED),
                    ratio_text(runs, method, UNADJUSTED, "error"),
                    mean_with_error(100.0 * runs.filter(method=method)["covers"], 1, "%"),
                ]
            )
    return markdown_table(["Scenario", "Method", "Bias", "Reported variance", "Mean squared error", "Coverage"], rows)


def draw(results: pl.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5), layout="constrained")
    panels = figure.subplots(2, len(SCENARIOS), sharex=True, sharey="row")
    for (bias, spread), (scenario, title) in zip(panels.T, SCENARIOS.items(), strict=True):
        runs = [results.filter(scenario=scenario, method=method) for method in METHODS[1:]]
        bias.axhline(0, color="0.7", linewidth=1)
        bias.boxplot([100 * each["error"] / EFFECT for each in runs], showfliers=False)
        spread.boxplot([each["std_error"] for each in runs], showfliers=False)
        spread.set_xticks(range(1, len(runs) + 1), METHODS[1:], fontsize=9, rotation=25)
        bias.set_title(title, fontsize=10)
    panels[0, 0].set_ylabel("Error, % of the true effect")
    panels[1, 0].set_ylabel("Standard error")
    figure.savefig(path, dpi=90)


def reproduce(out: Path, runs: int | None = None) -> str:
    runs = runs or RUNS
    counts = {"auto": runs, "published": max(2, runs // AUTO_RUNS_PER_PUBLISHED)}
    results = pl.DataFrame(
        row
        for estimator, count in counts.items()
        for seed in range(count)
        for scenario in SCENARIOS
        for row in one_run(seed, scenario, estimator)
    )
    draw(results, out / "twin.png")
    shared, useless = results.filter(scenario="shared"), results.filter(scenario="useless")
    ours = ["published", "auto", PROCOVA]
    beside_paper = markdown_table(
        ["", "Paper: its method", "Paper: PROCOVA", *map(label, ours), ANCOVA],
        [
            ["Gain over ANCOVA", "39.9%", "minimal", *(saving_text(shared, method) for method in ours), "0"],
            ["Relative bias", "10.2%", "0.2%", *(bias_text(shared, method) for method in [*ours, ANCOVA])],
        ],
    )
    return f"""## Calibrated digital twin

Chapter 6 of Zhang's dissertation names a linear and a non-linear scenario, but gives no equations, sample sizes or
forest settings for them, and does not define its gain. So its figures cannot be reproduced, only set beside ours.
Ours come from `cohortium.simulate.twin`: a trial of 445 and 1,905 records, the sizes of the chapter's application, with
ten negative controls. Gain here is variance saved. There are {counts["auto"]:,} runs, and {counts["published"]:,} for
`published`; Monte Carlo errors are in brackets. All the data are in one place, so there is no pooled fit: ANCOVA is the
yardstick.

When the controls share the trial's shift:

{beside_paper}

The paper's 10.2% bias does not reproduce: under randomisation, adjusting for a function of baseline covariates leaves
the estimate unbiased. Nor does PROCOVA's minimal gain, which depends on how much of the outcome a line can predict.

In all four scenarios, with variance and mean squared error relative to the unadjusted answer:

{scenario_table(results)}

With useless controls, the variance of `auto` is {ratio_text(useless, "auto", PROCOVA)} times PROCOVA's.

`published` fits its forests to the very patients it predicts, so each patient's own controls leak into their twin. That
gives its extra gain in the first scenario and its bias in the last. With so few runs, its coverage and mean squared
error are rough: a coverage of 100% means only that none of them missed.

![Errors and standard errors of four methods in four scenarios](twin.png)
"""
