"""Exponential families with their canonical links: the log-likelihood of a row is y eta - b(eta)."""

import math
from abc import ABC, abstractmethod

import numpy as np

from cohortium.arrays import Vector
from cohortium.likelihoods.base import LARGEST_EXPONENT


class Family(ABC):
    """A family at the rows' linear predictors. `mean`, `variance` and `skew` are b', b'' and b'''."""

    mean: Vector
    variance: Vector
    possible_means: tuple[float, float]

    def __init__(self, eta: Vector) -> None:
        self.eta = eta

    @staticmethod
    @abstractmethod
    def link(mean: float) -> float: ...

    @abstractmethod
    def log_density(self, y: Vector) -> Vector:
        """Up to a term without eta."""

    @property
    @abstractmethod
    def skew(self) -> Vector: ...


class Logistic(Family):
    possible_means = (0.0, 1.0)

    def __init__(self, eta: Vector) -> None:
        super().__init__(np.clip(eta, -LARGEST_EXPONENT, LARGEST_EXPONENT))
        self.mean = np.exp(self.eta)
        self._one_plus_odds = self.mean + 1
        self.mean /= self._one_plus_odds
        self.variance = self.mean / self._one_plus_odds

    @staticmethod
    def link(mean: float) -> float:
        mean = min(mean, 1 - 1e-15)
        return math.log(mean / (1 - mean))

    def log_density(self, y: Vector) -> Vector:
        return y * self.eta - np.log(self._one_plus_odds)

    @property
    def skew(self) -> Vector:
        return self.variance * (1 - 2 * self.mean)


class Poisson(Family):
    possible_means = (0.0, math.inf)
    # A wild trial step must still give sums that a message can hold.
    _LARGEST_LOG_MEAN = 30.0

    def __init__(self, eta: Vector) -> None:
        super().__init__(np.clip(eta, -LARGEST_EXPONENT, self._LARGEST_LOG_MEAN))
        self.mean = self.variance = np.exp(self.eta)

    @staticmethod
    def link(mean: float) -> float:
        return math.log(mean)

    def log_density(self, y: Vector) -> Vector:
        return y * self.eta - self.mean

    @property
    def skew(self) -> Vector:
        return self.mean


class Normal(Family):
    """With unit variance, so that the value is minus half the residual sum of squares."""

    possible_means = (-math.inf, math.inf)

    def __init__(self, eta: Vector) -> None:
        super().__init__(eta)
        self.mean, self.variance = eta, np.ones(len(eta))

    @staticmethod
    def link(mean: float) -> float:
        return mean

    def log_density(self, y: Vector) -> Vector:
        return -0.5 * (y - self.eta) ** 2

    @property
    def skew(self) -> Vector:
        return np.zeros(len(self.eta))


FAMILIES: dict[str, type[Family]] = {"logistic": Logistic, "poisson": Poisson, "linear": Normal}
