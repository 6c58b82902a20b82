"""Regressions of one form, with an intercept for each site, that run side by side inside the study's rounds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from cohortium.analyses import regression
from cohortium.analyses.protocol import Request, Setting, Sums, Total
from cohortium.analyses.result import Result, Row
from cohortium.errors import FitError, PrivacyError
from cohortium.study import Study
from cohortium.tables import Design

State: TypeAlias = Request | Result | str | None
"""A fit's next request, its result, why it failed, or None if there is no such fit."""

MOST_ROUNDS = 5
"""Of the whole study. Fits hurry as they near it."""


class Fits:
    def __init__(
        self,
        setting: Setting,
        model: dict[str, Any],
        levels: Mapping[str, Sequence[str]],
        floor: int,
        **stopping: Any,
    ) -> None:
        """`model` is the `[model]` table; `levels` come on top of those of the study's covariates.

        `stopping` is the engine's `tolerance` and `enough`.
        """
        outer = setting.study
        covariates = {name: own for name, own in outer.coded_levels.items() if name in outer.model.parsed.covariates}
        estimator = "pooled" if outer.model.estimator == "pooled" else "auto"
        model = model | {"baseline": "per-site", "estimator": estimator}
        study = Study.from_dict({"name": outer.name, "model": model, "levels": covariates | dict(levels)})
        options = regression.Options(extras=False, forgiving=True, **({} if estimator == "pooled" else stopping))
        self.setting, self.options = Setting(study, setting.sites, floor), options
        self.engine = regression.analysis(self.setting, options)

    def contribute(
        self, states: Sequence[State], design_of: Callable[[int], Design], purpose: str, memo: dict[Any, Any] | None
    ) -> Sums:
        """`purpose` starts the words of the site's review. `memo` keeps each fit's prepared rows between rounds."""
        sums = Sums()
        for index, state in enumerate(states):
            if not isinstance(state, Request):
                continue
            key, kept = (purpose, index, self.setting.min_cell), {} if memo is None else memo
            if key not in kept:
                kept[key] = self.engine.prepare(design_of(index))
            try:
                sums.include(self.engine.contribute(kept[key], state), str(index))
            except PrivacyError:
                if self.setting.masked:
                    raise
                # Without masks, a site with too few patients for this fit sends the sums of nobody.
                unguarded = regression.analysis(replace(self.setting, min_cell=0), self.options)
                sums.include(
                    unguarded.contribute(unguarded.prepare(design_of(index).take(slice(0))), state), str(index)
                )
        return replace(sums, meanings={name: f"{purpose}: {words}" for name, words in sums.meanings.items()})

    def update(self, states: Sequence[State], total: Total) -> list[State]:
        return [self._next(state, total.part(str(index))) for index, state in enumerate(states)]

    def _next(self, state: State, total: Total) -> State:
        try:
            return self.engine.update(state, total) if isinstance(state, Request) else state
        except (FitError, PrivacyError) as error:
            return str(error)


def is_settled(result: Result, row: Row, within: float) -> bool:
    """Whether a coefficient is finite and has stopped moving, to `within` standard errors, even if others have not."""
    return "note" not in row and (result.distance_to_pooled is not None or row["step"] <= within)


def running(states: Sequence[State]) -> bool:
    return any(isinstance(state, Request) for state in states)
