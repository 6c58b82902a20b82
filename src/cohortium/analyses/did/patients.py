"""One cohort's patients at a site, as every stage reads them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cohortium.arrays import Array, Tensor
from cohortium.study.models.did import PERIODS, Did
from cohortium.tables import Design


@dataclass
class Patients:
    design: Design
    """Without the outcome columns."""
    group: Array
    """0 for the reference."""
    outcomes: Tensor
    """Periods by the model's `names` by patients, in the smallest type that holds them."""
    exact: list[Array]
    left_out: Array | None = None
    """The groups that were taken out for being small, where there are no masks to hide them."""
    memo: dict[Any, Any] = field(default_factory=dict)
    """Work that a later round in the same process would repeat."""

    @classmethod
    def of(cls, design: Design, model: Did) -> "Patients":
        stored = {
            f"{name}_{period}": (at, index)
            for index, name in enumerate(model.names)
            for at, period in enumerate(PERIODS)
            if name not in model.composites
        }
        largest = max(design.columns[column].max(initial=0) for column in stored)
        outcomes = np.zeros((2, len(model.names), design.n_rows), np.uint8 if largest < 256 else np.float64)
        for column, place in stored.items():
            outcomes[place] = design.columns[column]
        for name, parts in model.composites.items():
            outcomes[:, model.names.index(name)] = outcomes[:, [model.names.index(part) for part in parts]].any(axis=1)
        adjusted = {*model.parsed.covariates, *model.exact}
        others = {name: values for name, values in design.columns.items() if name in adjusted or name not in stored}
        group = design.columns[model.group].astype(np.int16)
        return cls(replace(design, columns=others), group, outcomes, [design.columns[name] for name in model.exact])

    def new_onset(self, outcomes: Any) -> Array:
        """Who has each of the `outcomes`, given by position, after the exposure but not before it."""
        return (self.outcomes[1, outcomes] > 0) & (self.outcomes[0, outcomes] == 0)

    @cached_property
    def lottery(self) -> Array:
        """The rows in a pseudo-random order that settles ties, and that the order of the table cannot change.

        A table may be sorted by outcome or by date, so taking the first of tied patients would bias the result.
        Rows are ranked by a hash of their content, which leaves only identical rows to swap places, and the ranks
        are then shuffled.
        """
        key = np.zeros(len(self.group), np.uint64)
        for column in (self.group, *self.design.x.T, *self.exact):
            key = _scrambled(key + (column + 0.0).astype(np.float64).view(np.uint64))
        for column in self.outcomes.reshape(2 * self.outcomes.shape[1], len(key)):
            key *= np.uint64(1_000_003)
            key += column.astype(np.uint64)
        ranked = np.argsort(key)
        return ranked[np.argsort(_scrambled(np.arange(len(key), dtype=np.uint64) + np.uint64(len(key) ** 2)))]


def _scrambled(values: Array) -> Array:
    """SplitMix64's mixing step. NumPy's generators may change between versions; a site's matches must not."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)
