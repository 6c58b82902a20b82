"""dGEM-disparity (Tong and colleagues): the disparity that comes from where patients are treated.

The paper has no simulation study and its registry data are not public, so this uses synthetic data of the same size.
"""

from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from common import markdown_table, mean_with_error

from cohortium import Study, fit
from cohortium.demos import load_demo
from cohortium.report import render, style
from cohortium.simulate.hospitals import COVARIATES, draw_cohort, draw_hospitals

RUNS = 500
# `published` is far enough off, and `pooled` near enough to `auto`, that fewer runs show it.
EVERY = 5
PER = 10_000
ESTIMATORS = ("published", "auto", "pooled")
CORRELATIONS = {"related to the group's share": 0.4, "unrelated": 0.0}
STUDY = {
    "name": "dGEM",
    "model": {"kind": "hospital-effects", "formula": f"event ~ {' + '.join(COVARIATES)}"},
    "disparity": {"column": "group", "group": 1, "reference": 0},
}


def one_run(seed: int, correlation: float, estimators: tuple[str, ...]) -> list[dict]:
    """Fresh hospitals and patients. The truth is the disparity of those patients at those hospitals."""
    rng = np.random.default_rng([seed, round(10 * correlation)])
    cohort = draw_cohort(rng, draw_hospitals(rng, correlation=correlation))
    table, rows = pl.DataFrame(cohort.table), []
    for estimator in estimators:
        result = fit(Study.from_dict(STUDY).with_model(estimator=estimator), table)
        disparity = result.details["disparity"]
        row = disparity["difference"]
        found = {estimator: row["estimate"]}
        if estimator == "published":
            found["published, from the fitted rate"] = disparity["fitted_rate"] - disparity["counterfactual_rate"]
        half_width = 1.96 * disparity.get("simulation_sd", row["std_error"])
        rows += [
            {
                "seed": seed,
                "estimator": name,
                "truth": PER * cohort.disparity,
                "error": PER * (estimate - cohort.disparity),
                "width": PER * 2 * half_width,
                "rounds": result.rounds,
            }
            for name, estimate in found.items()
        ]
    return rows


def summary(quality: str, runs: pl.DataFrame) -> list[list[str]]:
    lines = []
    for (estimator,), rows in runs.group_by("estimator", maintain_order=True):
        rounds = sorted(Counter(rows["rounds"]).items())
        lines.append(
            [
                f"{quality} (true {runs.filter(estimator='auto')['truth'].mean():z.0f})" if not lines else "",
                estimator,
                str(len(rows)),
                mean_with_error(rows["error"], 1),
                mean_with_error(100.0 * (rows["error"].abs() <= rows["width"] / 2), 1, "%"),
                f"{rows['width'].mean():.0f}",
                ", ".join(f"{count} in {times / len(rows):.0%}" for count, times in rounds if count),
            ]
        )
    return lines


def draw(path: Path, related: pl.DataFrame) -> None:
    demo = load_demo("disparity")
    study, table = Study.from_toml(demo.study), pl.DataFrame(demo.table)
    years = {name: fit(study.with_model(estimator=name), table).details["disparity"] for name in ESTIMATORS[:2]}
    with render.drawing():
        figure = style.canvas(8, 3.2)
        by_year, errors = figure.subplots(1, 2)
        labels = [row["by"] for row in years["auto"]]
        by_year.plot(labels, [100 * row["observed_rate"] for row in years["auto"]], "o", color=style.VERMILION)
        for name, colour, marker in (("published", style.GREEN, "v"), ("auto", style.BLUE, "^")):
            by_year.plot(labels, [100 * row["counterfactual_rate"] for row in years[name]], marker, color=colour)
            errors.hist(related.filter(estimator=name)["error"], bins=25, color=colour, alpha=0.7, density=True)
        by_year.set(title="The group's rate by year, synthetic data", ylabel="Graft failure (%)")
        by_year.margins(0.12)
        errors.axvline(0, color=style.INK, linewidth=0.7)
        errors.set(title="Error of the disparity", xlabel="Estimate less truth, per 10,000", yticks=[])
        names = ["observed", "counterfactual: published", "counterfactual: auto"]
        figure.legend(by_year.lines, names, loc="outside lower center", ncols=3)
        figure.savefig(path, dpi=110)


def reproduce(out: Path, runs: int | None = None) -> str:
    runs = runs or RUNS
    found = {
        quality: pl.DataFrame(
            [
                row
                for seed in range(runs)
                for row in one_run(seed, correlation, ("auto",) if seed % EVERY else ESTIMATORS)
            ]
        )
        for quality, correlation in CORRELATIONS.items()
    }
    draw(out / "dgem.png", next(iter(found.values())))
    table = markdown_table(
        ["hospital quality", "estimator", "runs", "bias", "coverage", "width", "rounds"],
        [line for quality, rows in found.items() for line in summary(quality, rows)],
    )
    pairs = pl.concat(
        rows.filter(estimator="auto").join(rows.filter(estimator="pooled"), "seed") for rows in found.values()
    )
    gap = (pairs["error"] - pairs["error_right"]).abs().max()
    return f"""\
## dGEM-disparity

Tong and colleagues do not measure their estimator's bias or coverage, and their transplant registry is not public, so
their figure cannot be reproduced. It shows a counterfactual rate below the observed one in each of four years. The left
panel draws the same figure for `cohortium demo disparity`, which was generated to have such a gap. `auto` finds it.
`published` gives it the wrong sign, as a hospital there has only about three events a year. The right panel has the
errors of the table's first setting.

![Rates by year, and each estimator's errors](dgem.png)

The table is a simulation of our own at the paper's size: 201 hospitals, 35,497 patients
(`cohortium.simulate.hospitals`). Figures are per 10,000 patients, with Monte Carlo errors in brackets.

{table}

In the runs that have both, `auto` and `pooled` differ by at most {gap:.2f} per 10,000.

`published` subtracts the counterfactual rate from the observed one, as the paper does; the next row subtracts it from
the model's fitted rate. Its "interval" here is 1.96 standard deviations of the random reassignments either side, which
is all the uncertainty that the paper describes. Its bias has two parts:

- Its fitted rates are too high. Weighting intercepts by their precision favours the hospitals that happened to have
  more events. Subtracting from the fitted rate removes this part.
- It shrinks hospitals towards one mean, which hides some of any link between quality and share.

The paper does not say how it treats separated local fits, hospitals without events, or which hospital covariates it
uses: we use a ridge, the meta-regression's prediction, and none. The size of the bias depends on these choices, so it
says little about the paper's own estimates.
"""
