"""One hospital's likelihood, with its random intercept integrated out.

logit p = eta + sd * u, where u is standard normal. Adaptive Gauss-Hermite quadrature puts the nodes where the
hospital's own outcomes say that u lies.
"""

import math
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from cohortium.arrays import Matrix, Vector
from cohortium.likelihoods.moments import blocks

# So that a rows-by-nodes matrix stays in the processor's cache.
row_blocks = partial(blocks, width=20, fewest=4_096)
# A product of two such odds is still finite.
_LARGEST_LOGIT = 300.0
_MAX_MODE_STEPS = 200


def odds_of(logits: Vector) -> Vector:
    return np.exp(np.minimum(np.maximum(logits, -_LARGEST_LOGIT), _LARGEST_LOGIT))


def risks(odds: Vector, ratios: Vector) -> tuple[Matrix, Matrix]:
    """p and 1 - p of each patient (columns) under each odds ratio (rows). Neither loses digits near 0."""
    shifted = ratios[:, None] * odds
    spared = 1 / (1 + shifted)
    shifted *= spared
    return shifted, spared


@cache
def normal_rule(n_nodes: int) -> tuple[Vector, Vector]:
    """Nodes and weights for a mean over the standard normal distribution."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    return nodes, weights / weights.sum()


def best_shift(odds: Vector, events: int, sd: float, tolerance: float) -> tuple[float, float]:
    """The likeliest addition to every logit under a N(0, sd^2) prior, and the patients' information on it.

    `tolerance` is in standard errors. With an infinite `sd` the hospital needs an event and a non-event.
    """
    precision = sd**-2
    shift, low, high = 0.0, -_LARGEST_LOGIT, _LARGEST_LOGIT
    for _ in range(_MAX_MODE_STEPS):
        spared = 1 / (1 + odds * math.exp(shift))
        risk = 1 - spared
        information = float(risk @ spared)
        score = events - float(risk.sum()) - precision * shift
        step = score / max(information + precision, 1e-300)
        if step * score <= tolerance**2:
            return shift + step, information
        low, high = (shift, high) if score > 0 else (low, shift)
        shift += max(-3.0, min(step, 3.0))
        if not low < shift < high:
            shift = (low + high) / 2
    return shift, information


@dataclass(frozen=True)
class Posterior:
    """What a hospital's outcomes say of its u: `weights` on the nodes `u`."""

    u: Vector
    weights: Vector
    ratios: Vector
    """exp(sd * u)."""
    log_likelihood: float


def posterior_of(odds: Vector, outcome: Vector, events: int, sd: float) -> Posterior:
    shift, information = best_shift(odds, events, sd, tolerance=0.05) if sd else (0.0, 0.0)
    width = 1 / math.sqrt(1 + sd**2 * information)
    nodes, weights = normal_rule(_node_count(sd * width))
    u = (shift / sd if sd else 0.0) + width * nodes
    ratios = odds_of(sd * u)
    logs = (events * sd - u / 2) * u + nodes**2 / 2
    for rows in row_blocks(len(odds)):
        logs -= np.log(1 + ratios[:, None] * odds[rows]).sum(axis=1)
    peak = logs.max()
    weights = weights * np.exp(logs - peak)
    mass = weights.sum()
    return Posterior(u, weights / mass, ratios, float(outcome @ np.log(odds)) + peak + math.log(mass * width))


def _node_count(spread: float) -> int:
    """The posterior is lopsided only where it is wide on the logit scale: few events, and a weak prior."""
    return 9 if spread < 0.35 else 21 if spread < 0.7 else 61


@dataclass(frozen=True)
class Derivatives:
    """Of the log likelihood, in the coefficients and then the standard deviation."""

    score: Vector
    information: Matrix
    deviations: Matrix
    """For each node, its own score less `score`, times its weight. Cov(f(u), score) is f @ deviations."""
    squares: Vector
    cubes: Vector
    """Sums of p(1 - p) z^2 and p(1 - p) |z|^3. Their ratio bounds how fast the information can change."""


def derivatives_of(z: Matrix, odds: Vector, outcome: Vector, posterior: Posterior) -> Derivatives:
    """With psi = sum (z, u)(y - p): the score E[psi], and the information E[sum p(1 - p)(z, u)(z, u)'] - Var(psi).

    `z` is terms by patients, and its first row is the intercept's.
    """
    u, weights, size = posterior.u, posterior.weights, len(z)
    moments = np.array([weights, weights * u, weights * u * u])
    psi = np.zeros((len(u), size + 1))
    complete = np.zeros((size + 1, size + 1))
    cubes = np.zeros(size)
    for rows in row_blocks(len(odds)):
        part = z[:, rows]
        risk, spared = risks(odds[rows], posterior.ratios)
        spared *= risk
        variance, by_u, by_square = moments @ spared
        weighted = part * variance
        psi[:, :size] += (outcome[rows] - risk) @ part.T
        complete[:size, :size] += weighted @ part.T
        complete[size, :size] += part @ by_u
        complete[size, size] += by_square.sum()
        cubes += np.einsum("ij,ij,ij->i", weighted, part, np.abs(part))
    psi[:, size] = psi[:, 0] * u
    complete[:size, size] = complete[size, :size]
    score = weights @ psi
    psi -= score
    deviations = weights[:, None] * psi
    return Derivatives(score, complete - psi.T @ deviations, deviations, complete.diagonal()[:size], cubes)
