"""Several estimators on the same simulated networks, each measured against the pooled fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from common import mean_with_error

import cohortium
from cohortium.arrays import Array
from cohortium.errors import FitError, PrivacyError
from cohortium.report import style

POOLED = "`pooled`"
AUTO = "`auto`"


@dataclass(frozen=True)
class Runs:
    """One estimator's answers, by run and coefficient. NaN marks a run without an answer."""

    estimates: Array
    errors: Array
    rounds: Array

    def relative_bias(self, pooled: "Runs") -> Array:
        return 100 * (self.estimates - pooled.estimates) / pooled.estimates

    def distance(self, pooled: "Runs") -> Array:
        """Of each run's worst coefficient, in the pooled fit's standard errors."""
        return np.max(np.abs(self.estimates - pooled.estimates) / pooled.errors, axis=1)

    def summary(self, pooled: "Runs") -> list[str]:
        """The cells under `SUMMARY`."""
        answered = ~np.isnan(self.rounds)
        rounds = f"{self.rounds[answered].mean():.2f}" if answered.any() else ""
        return [mean_with_error(self.distance(pooled), 4), rounds, f"{answered.sum()}"]


SUMMARY = ["Distance to pooled, SE", "Rounds", "Runs answered"]


def simulate(
    generate: Callable[[np.random.Generator], Mapping[str, Array]],
    study: cohortium.Study,
    rivals: Mapping[str, dict[str, Any]],
    runs: int,
    seed: int,
) -> dict[str, Runs]:
    """`rivals` are changes to `[model]`. As in the papers they keep no small cells back; `auto` keeps its defaults."""
    unprotected = cohortium.Study.from_dict(study.to_dict() | {"privacy": {"min_cell": 1}})
    studies = {name: unprotected.with_model(**changes) for name, changes in rivals.items()}
    studies |= {AUTO: study, POOLED: study.with_model(estimator="pooled")}
    shape = (runs, len(study.design_columns) + study.model.has_intercept)
    found = {name: Runs(np.full(shape, np.nan), np.full(shape, np.nan), np.full(runs, np.nan)) for name in studies}
    for run in range(runs):
        table = pl.DataFrame(generate(np.random.default_rng([seed, run])))
        for name, each in studies.items():
            try:
                result = cohortium.fit(each, table)
            except (FitError, PrivacyError):
                continue
            found[name].estimates[run] = [row["estimate"] for row in result.estimates]
            found[name].errors[run] = [row["std_error"] for row in result.estimates]
            found[name].rounds[run] = result.rounds
    return found


def draw_boxes(path: Path, panels: Mapping[str, Mapping[str, Array]], label: str) -> None:
    """A panel for each setting and a box for each estimator, with whiskers at the 2.5th and 97.5th percentiles."""
    with style.styled():
        columns = min(len(panels), 2) if len(panels) % 2 == 0 else 1
        figure = style.canvas(7, 0.4 + 1.6 * len(panels) / columns)
        grid = figure.subplots(len(panels) // columns, columns, sharey=True, squeeze=False)
        for axes, (title, boxes) in zip(grid.flat, panels.items(), strict=True):
            axes.axvline(0, color=style.RULE, linewidth=0.8)
            for place, values in enumerate(boxes.values()):
                if np.isnan(values).all():
                    axes.text(0.5, place, "no answer", transform=axes.get_yaxis_transform(), color=style.MUTED)
                    continue
                line = {"color": style.COLOURS[place], "linewidth": 1.2}
                lines = dict.fromkeys(("boxprops", "whiskerprops", "capprops", "medianprops"), line)
                shape = {"orientation": "horizontal", "widths": 0.6, "whis": (2.5, 97.5), "showfliers": False}
                axes.boxplot(values[~np.isnan(values)], positions=[place], manage_ticks=False, **shape, **lines)
            axes.set_yticks(range(len(boxes)), [name.replace("`", "") for name in boxes])
            axes.set(title=title, ylim=(len(boxes) - 0.5, -0.5))
        figure.supxlabel(label, fontsize=style.FONT_SIZE)
        figure.savefig(path, dpi=130)
