"""The prediction models. A learner takes covariates, their outcomes and new covariates, and predicts for the new."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from threadpoolctl import ThreadpoolController

from cohortium.analyses.twin.linear import LinearTrends
from cohortium.arrays import Matrix, Vector
from cohortium.errors import FitError, StudyError
from cohortium.parallel import in_parallel
from cohortium.study.models.twin import Twin

Learner: TypeAlias = Callable[[Matrix, Vector, Matrix], Vector]
Job: TypeAlias = Callable[[], Vector]

# With fewer records than this for each covariate, a linear start adds more noise than it removes.
_RECORDS_PER_SLOPE = 10
# Passes over its data that a fit makes, to tell `in_parallel` the size of the work. Boosting a small table is mostly
# Python, which threads would only slow.
_BOOSTING_PASSES = 10
_FOREST_PASSES = 1_000


@dataclass(frozen=True)
class Learners:
    described: str
    for_outcome: Learner
    for_controls: Learner
    passes: int = 0
    """0 keeps the fits in turn, for a regressor that may use all cores by itself."""

    def run(self, jobs: Sequence[Job], size: int) -> list[Vector]:
        return in_parallel(lambda job: job(), jobs, self.passes * size)


def choose_learners(model: Twin, regressor: Any) -> Learners:
    if regressor is not None:
        learner = partial(_predict_with, _seeded(regressor, model.seed))
        return Learners(f"a regression model ({type(regressor).__name__})", learner, learner)
    if model.estimator == "published":
        learner = partial(_predict_with, forest(model.seed))
        return Learners("random forests", learner, learner, _FOREST_PASSES)
    boost = partial(_boost, model.seed)
    return Learners("gradient-boosted trees", partial(_after_linear_start, boost), boost, _BOOSTING_PASSES)


def forest(seed: int) -> Any:
    """The paper gives no settings. These are the usual ones for regression: a third of the covariates, leaves of 5."""
    return RandomForestRegressor(n_estimators=100, max_features=1 / 3, min_samples_leaf=5, random_state=seed)


def _boost(seed: int, x: Matrix, y: Vector, new: Matrix) -> Vector:
    # More patients support more detail: 30 trees for a trial of 400, and 150 from 10,000 records on.
    trees = int(np.clip(1.5 * np.sqrt(len(y)), 30, 150))
    booster = HistGradientBoostingRegressor(
        max_iter=trees,
        learning_rate=0.15,
        max_depth=4,
        min_samples_leaf=10,
        max_bins=63,
        early_stopping=False,
        random_state=seed,
    )
    # The booster works in single precision, so it gets an outcome of unit size.
    centre, scale = y.mean(), y.std() or 1.0
    # One thread adds in one order, so the answer does not depend on the number of cores.
    with _open_mp().limit(limits=1):
        return centre + scale * booster.fit(x, (y - centre) / scale).predict(new)


@cache
def _open_mp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def _after_linear_start(learner: Learner, x: Matrix, y: Vector, new: Matrix) -> Vector:
    """Trees follow a straight line in steps, and stop where the records do. So they only get what a line leaves."""
    if len(y) < _RECORDS_PER_SLOPE * x.shape[1]:
        return learner(x, y, new)
    line = LinearTrends(x, y[:, None])
    return line.predict(new)[:, 0] + learner(x, y - line.predict(x)[:, 0], new)


def _seeded(regressor: Any, seed: int) -> Any:
    """A copy in which every random state that was left open takes the study's seed."""
    if isinstance(regressor, type) or not all(hasattr(regressor, name) for name in ("fit", "predict", "get_params")):
        raise StudyError(f"regressor must be a scikit-learn regressor, such as Ridge(), not {regressor!r:.80}.")
    if hasattr(regressor, "__sklearn_tags__") and is_classifier(regressor):
        raise StudyError(f"{type(regressor).__name__} is a classifier. Give a regressor, for a binary outcome too.")
    states = [name for name, value in regressor.get_params().items() if name.endswith("random_state") and value is None]
    copy = clone(regressor)
    copy.set_params(**dict.fromkeys(states, seed))
    return copy


def _predict_with(regressor: Any, x: Matrix, y: Vector, new: Matrix) -> Vector:
    name, copy = type(regressor).__name__, clone(regressor)
    try:
        # Copies, because a regressor may be set to work in place.
        copy.fit(x.copy(), y.copy())
        predictions = np.asarray(copy.predict(new.copy()), float).reshape(len(new))
    except ValueError as error:
        raise FitError(f"{name} failed on {len(y):,} rows of {x.shape[1]} numeric columns: {error}") from error
    if not np.isfinite(predictions).all():
        raise FitError(f"{name} predicted values that are not finite. Choose another regressor.")
    return predictions
