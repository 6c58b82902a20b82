"""What every likelihood takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

from cohortium.arrays import Array, Matrix, Tensor, Vector, rows_of

# exp() of this, squared and summed over any table, is still finite.
LARGEST_EXPONENT = 300.0


@dataclass(frozen=True)
class Rows:
    """Patients as arrays. With `stop`, they are sorted by it."""

    x: Matrix
    """Rows by terms, without an intercept. Fastest when each column is contiguous."""
    y: Vector
    """The outcome, or 1 for an event."""
    offset: Vector | None = None
    weights: Vector | None = None
    start: Vector | None = None
    stop: Vector | None = None
    competing: Array | None = None
    """True where follow-up ended in an event of another cause."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: Array) -> "Rows":
        vectors = {name: values[index] for name, values in vars(self).items() if name != "x" and values is not None}
        return Rows(rows_of(self.x, index), **vectors)

    def reweighted(self, factors: Vector) -> "Rows":
        return replace(self, weights=self.weighted(factors))

    def weighted(self, values: Vector) -> Vector:
        return values if self.weights is None else values * self.weights

    def predictor(self, slopes: Vector) -> Vector:
        return self.x @ slopes if self.offset is None else self.x @ slopes + self.offset


class Point(ABC):
    """A log-likelihood at one value of its coefficients. Each derivative is worked out when first read."""

    @property
    @abstractmethod
    def value(self) -> float: ...

    @property
    @abstractmethod
    def score(self) -> Vector: ...

    @property
    @abstractmethod
    def information(self) -> Matrix: ...

    @property
    @abstractmethod
    def slope(self) -> Tensor:
        """The derivative of the information: symmetric, p x p x p."""

    @property
    @abstractmethod
    def contributions(self) -> Matrix:
        """Each row's share of the score, terms by rows. Their outer products are the middle of the sandwich."""

    @property
    @abstractmethod
    def compensators(self) -> Matrix:
        """Each row's curvature times its covariates, centred as the model centres them: terms by rows."""

    @property
    @abstractmethod
    def curvature(self) -> Vector:
        """Each row's weight in the information."""


Likelihood: TypeAlias = Callable[[Vector], Point]
