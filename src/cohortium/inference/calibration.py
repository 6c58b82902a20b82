"""Calibrating estimates with negative controls, wherever the estimates came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cohortium.arrays import Matrix, Vector
from cohortium.errors import DataError, FitError
from cohortium.inference.bias import METHODS, Evidence, by_median, repeats_earlier

MIN_CONTROLS = 5
MAX_CONTROLS = 500
NOT_ESTIMATED = dict.fromkeys(["estimate", "std_error", "conf_low", "conf_high", "p_value"])
# With valid controls the two estimates of the bias differ by about 0.6 of the median's error, so this is rarely passed.
_DISAGREEMENT = 1.645


@dataclass(frozen=True)
class Calibration:
    """Calibrated estimates. Rows hold `estimate`, `std_error`, `conf_low`, `conf_high` and `p_value`."""

    estimates: list[dict[str, Any]]
    """One row for each target, named by `term`. A target without an estimate has None for its numbers."""
    bias: dict[str, Any]
    """The mean systematic bias. Its `p_value` tests that there is none: parallel trends."""
    spread: float
    """The standard deviation of the bias between outcomes."""
    controls: list[Any]
    set_aside: list[Any]
    """Controls whose estimate or error is missing or infinite, whose error is zero, or that repeat an earlier one."""
    method: str
    _evidence: Evidence

    @cached_property
    def leave_one_out(self) -> dict[Any, bool]:
        """For each control, whether its interval covers zero when it is calibrated by the others."""
        evidence, everyone = self._evidence, np.arange(len(self.controls))
        fits = (
            METHODS[self.method](
                Evidence.select(evidence.controls, evidence.control_covariance, [one], np.delete(everyone, one))
            )
            for one in everyone
        )
        return {name: fit.effects[0].p_value() >= 0.05 for name, fit in zip(self.controls, fits, strict=True)}

    @cached_property
    def controls_disagree(self) -> bool:
        """Whether the controls' mean is further from their median than chance explains: some are then invalid."""
        mean = self.bias if self.method == "auto" else METHODS["auto"](self._evidence).bias.row()
        median = by_median(self._evidence).bias.row()
        return bool(abs(mean["estimate"] - median["estimate"]) > _DISAGREEMENT * median["std_error"])

    def __repr__(self) -> str:
        shown = ("estimates", "bias", "spread", "set_aside", "method")
        return f"Calibration({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


def calibrate(
    estimates: Any,
    std_errors: Any,
    control_estimates: Any,
    control_std_errors: Any,
    *,
    method: str = "auto",
    correlation: Any = None,
) -> Calibration:
    """Take out of `estimates` the systematic bias that negative controls reveal, and widen their intervals by it.

    Estimates are on a scale where no effect is 0, such as log risk ratios. Each argument is a number, a sequence,
    or a dict or pandas Series, whose keys name the rows. None or NaN is a missing value. `method` is "auto",
    "median" or "published". `correlation` is that of the sampling errors, over the targets and then the controls;
    left out, they are independent.
    """
    if method not in METHODS:
        raise DataError(f"method is {method!r:.40}. Use one of {', '.join(METHODS)}.")
    targets, target_values, target_errors = _paired(estimates, std_errors, "")
    controls, control_values, control_errors = _paired(control_estimates, control_std_errors, "control_")
    if len(controls) > MAX_CONTROLS:
        raise DataError(f"There are {len(controls):,} negative controls; the limit is {MAX_CONTROLS}.")
    usable = np.flatnonzero(np.isfinite(control_values))
    known = np.flatnonzero(np.isfinite(target_values))
    among, between = np.eye(len(usable)), np.zeros((len(known), len(usable)))
    if correlation is not None:
        matrix = _checked_correlation(
            correlation, len(targets) + len(controls), np.append(known, usable + len(targets))
        )
        among, between = matrix[len(known) :, len(known) :], matrix[: len(known), len(known) :]
        distinct = ~repeats_earlier(among)
        usable, among, between = usable[distinct], among[np.ix_(distinct, distinct)], between[:, distinct]
    errors = control_errors[usable]
    evidence = Evidence(
        target_values[known],
        target_errors[known] ** 2,
        control_values[usable],
        among * np.outer(errors, errors),
        between * np.outer(target_errors[known], errors),
    )
    return _calibration(evidence, method, targets, known, controls, usable)


def calibrate_jointly(
    names: Sequence[str], estimates: Vector, covariance: Matrix, targets: Vector, controls: Vector, method: str
) -> Calibration:
    """The same for estimates that share a covariance matrix. `targets` and `controls` are positions in it."""
    known, usable = (np.flatnonzero(np.isfinite(estimates[positions])) for positions in (targets, controls))
    evidence = Evidence.select(estimates, covariance, targets[known], controls[usable])
    return _calibration(evidence, method, [names[at] for at in targets], known, [names[at] for at in controls], usable)


def _calibration(
    evidence: Evidence, method: str, targets: list[Any], known: Vector, controls: list[Any], usable: Vector
) -> Calibration:
    set_aside = [name for position, name in enumerate(controls) if position not in usable]
    if len(usable) < MIN_CONTROLS:
        listed = ", ".join(map(str, set_aside[:10])) + (", ..." if len(set_aside) > 10 else "")
        how_many = f"Only {len(usable)}" if len(usable) else "None"
        raise FitError(
            f"{how_many} of the {len(controls)} negative controls can be used, and calibration needs at "
            f"least {MIN_CONTROLS}. {f'Set aside: {listed}. ' if set_aside else ''}Add controls with more events."
        )
    fit = METHODS[method](evidence)
    rows = [{"term": name} | NOT_ESTIMATED for name in targets]
    for position, effect in zip(known, fit.effects, strict=True):
        rows[position] |= effect.row()
    return Calibration(rows, fit.bias.row(), fit.spread, [controls[at] for at in usable], set_aside, method, evidence)


def _paired(estimates: Any, errors: Any, prefix: str) -> tuple[list[Any], Vector, Vector]:
    """Names, estimates and errors. An estimate that cannot be used becomes NaN."""
    names, values = _named(estimates, f"{prefix}estimates")
    error_names, spread = _named(errors, f"{prefix}std_errors")
    if len(values) != len(spread):
        raise DataError(f"There are {len(values)} {prefix}estimates but {len(spread)} {prefix}std_errors.")
    if names is not None and error_names is not None and names != error_names:
        places = {name: place for place, name in enumerate(error_names)}
        if len(places) < len(names) or places.keys() != set(names):
            raise DataError(f"{prefix}estimates and {prefix}std_errors have different names. Name them alike.")
        spread = spread[[places[name] for name in names]]
    if (spread < 0).any():
        raise DataError(f"{prefix}std_errors has a negative value. Are the arguments in the right order?")
    usable = np.isfinite(values) & np.isfinite(spread) & (spread > 0)
    names = names or error_names
    if names is None or len(set(names)) < len(names):
        names = list(range(len(values)))
    return names, np.where(usable, values, np.nan), spread


def _named(given: Any, argument: str) -> tuple[list[Any] | None, Vector]:
    names = list(given.keys()) if hasattr(given, "keys") else None
    try:
        values = np.atleast_1d(np.array(given if names is None else [item for _, item in given.items()], dtype=float))
    except (TypeError, ValueError):
        raise DataError(f"{argument} must hold numbers, with None or NaN for a missing one.") from None
    if values.ndim != 1:
        raise DataError(f"{argument} must be a number or a flat sequence of numbers.")
    return names, values


def _checked_correlation(given: Any, size: int, used: Vector) -> Matrix:
    try:
        matrix = np.array(given, dtype=float).reshape(size, size)[np.ix_(used, used)]
    except (TypeError, ValueError):
        raise DataError(f"correlation must be {size} by {size} numbers: the targets, then the controls.") from None
    is_symmetric = np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)
    if not is_symmetric or np.linalg.eigvalsh(matrix).min(initial=0) < -1e-8:
        raise DataError("correlation must be symmetric and positive semi-definite, with ones on its diagonal.")
    return matrix
