"""Synthetic patients for difference in differences: matched cohorts with a known bias, and the paper's design."""

from dataclasses import dataclass

import numpy as np

from cohortium.arrays import Array, Tensor, Vector

MATCHED_EFFECT = -0.3
PAPER_EFFECT = -1.0
PAPER_COVARIATES = ("x1", "x2", "x3", "x4", "x5", "x6", "x7")
_BIAS_SPREAD = 0.2


@dataclass(frozen=True)
class Arm:
    weights: Vector
    outcomes: Tensor
    """Periods by outcomes by patients. The target comes first, then the negative controls."""


def matched_cohort(
    rng: np.random.Generator,
    n_controls: int = 31,
    n_treated: int = 1_000,
    mean_bias: float = 0.3,
    rare: bool = False,
    correlated: bool = False,
) -> tuple[Arm, Arm]:
    """The control and treated arms, with 1 to 4 controls to a treated patient. The target's bias is like the others'.

    Risks are p exp(0.1 A + 0.1 T + A T e), where e is the outcome's bias plus, for the target, MATCHED_EFFECT.
    """
    low, high = (0.0005, 0.02) if rare else (0.01, 0.08)
    risks = np.append(0.08, np.exp(rng.uniform(np.log(low), np.log(high), n_controls)))
    interactions = rng.normal(mean_bias, _BIAS_SPREAD, 1 + n_controls)
    interactions[0] += MATCHED_EFFECT
    sizes = rng.integers(1, 5, n_treated)

    def arm(treated: int, weights: Vector) -> Arm:
        risk = (risks * np.exp(0.1 * treated + np.outer([0, 1], 0.1 + treated * interactions)))[:, :, None]
        if correlated:
            risk = risk * np.where(rng.random((2, 1, len(weights))) < 0.2, 4, 0.25)
        draws = rng.random((2, len(risks), len(weights)), dtype=np.float32)
        np.copyto(draws[1], draws[0], where=rng.random(draws[0].shape, dtype=np.float32) < 0.3)
        return Arm(weights, draws < risk)

    return arm(0, np.repeat(1 / sizes, sizes)), arm(1, np.ones(n_treated))


def paper_cohort(
    rng: np.random.Generator, n: int, mean_bias: float, n_controls: int = 40, n_invalid: int = 0
) -> dict[str, Array]:
    """A table of Poisson counts after appendix C.4 of the dissertation: outcome `y` and controls `w1`, `w2`, ...

    The coefficients are the paper's. It does not give the covariates' distributions or the treatment model: those
    are ours. The target's bias is `mean_bias` exactly; an invalid control's is drawn around four times that.
    """
    normal = rng.normal(size=(2, n))
    category = rng.integers(0, 3, n)
    binary = rng.random((4, n)) < np.array([[0.5], [0.4], [0.3], [0.2]])
    x = np.vstack([np.ones(n), normal, category == 1, category == 2, binary]).T
    unmeasured = np.column_stack([np.ones(n), rng.random(n) < 0.5, rng.random(n) < 0.3, rng.normal(0, 2, n)])
    treated = rng.random(n) < 1 / (1 + np.exp(-x @ [-0.3, 0.2, -0.2, 0.1, 0.2, 0.2, -0.2, 0.1, 0.1]))
    measured = np.where(
        treated, x @ [-2, 1, 0.6, 1.2, 0.8, -0.6, -1, 0.4, 1], x @ [-1, 0.5, 0.3, 0.6, 0.5, -0.1, -0.5, 0.1, 0.5]
    )
    rates = np.exp(measured + unmeasured @ [-2, 0.5, 0.3, -1])
    biases = rng.normal(np.where(np.arange(n_controls) < n_invalid, 4, 1) * mean_bias, _BIAS_SPREAD)
    interactions = {"y": PAPER_EFFECT + mean_bias} | {f"w{index + 1}": bias for index, bias in enumerate(biases)}
    table = {"treated": treated} | dict(zip(PAPER_COVARIATES, [*normal, category, *binary], strict=True))
    for name, interaction in interactions.items():
        table[f"{name}_pre"] = rng.poisson(rates)
        table[f"{name}_post"] = rng.poisson(rates * np.exp(treated * interaction))
    return table
