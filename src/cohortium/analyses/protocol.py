"""What every analysis is: a site's `contribute` and the coordinator's `update`, with sums between them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cohortium.analyses.result import Result
from cohortium.arrays import Array
from cohortium.study import Study
from cohortium.tables import Design

MIN_SITES_FOR_MASKS = 3


@dataclass
class Sums:
    """What leaves a site in one round."""

    summed: dict[str, Array] = field(default_factory=dict)
    """Masked, and added over sites. Names and shapes depend on the study and the request alone.

    Integer arrays are counts, and stay integers. All others are float64.
    """
    own: dict[str, Array] = field(default_factory=dict)
    """The site's own numbers, which the coordinator reads. Only under one of the study's `consents`."""
    meanings: dict[str, str] = field(default_factory=dict)
    """Each array in words, for the site's review and the report. Arrays may share their words."""

    def add(self, meaning: str, **arrays: ArrayLike) -> Self:
        return self._put(self.summed, meaning, arrays)

    def add_own(self, meaning: str, **arrays: ArrayLike) -> Self:
        return self._put(self.own, meaning, arrays)

    def include(self, other: "Sums", part: str | None = None) -> Self:
        """Take in the sums of an analysis that runs inside this one. `Total.part` takes them out again."""
        prefix = "" if part is None else f"{part}/"
        self.summed |= {prefix + name: values for name, values in other.summed.items()}
        self.own |= {prefix + name: values for name, values in other.own.items()}
        self.meanings |= {prefix + name: words for name, words in other.meanings.items()}
        return self

    def _put(self, target: dict[str, Array], meaning: str, arrays: Mapping[str, ArrayLike]) -> Self:
        for name, given in arrays.items():
            values = np.asarray(given)
            target[name] = values.astype(np.int64 if values.dtype.kind in "biu" else np.float64, copy=False)
            self.meanings[name] = meaning
        return self


@dataclass(frozen=True)
class Total:
    """What the coordinator can read of one round."""

    summed: dict[str, Array]
    own: dict[str, dict[str, Array]] = field(default_factory=dict)
    """By site."""

    def __getitem__(self, name: str) -> Array:
        return self.summed[name]

    def __contains__(self, name: str) -> bool:
        return name in self.summed

    def part(self, part: str) -> "Total":
        def within(arrays: dict[str, Array]) -> dict[str, Array]:
            prefix = f"{part}/"
            return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}

        return Total(within(self.summed), {site: within(arrays) for site, arrays in self.own.items()})

    @classmethod
    def of(cls, answers: Mapping[str, Sums]) -> "Total":
        """Add the sites' sums without masks."""
        sums = list(answers.values())
        summed = {name: np.sum([each.summed[name] for each in sums], axis=0) for name in sums[0].summed}
        return cls(summed, {site: each.own for site, each in answers.items()})


@dataclass(frozen=True)
class Request:
    """What the coordinator asks next. It is also the coordinator's whole memory, and every site reads it."""

    stage: str
    values: dict[str, Any] = field(default_factory=dict)
    """Arrays, finite numbers, text, None, Requests, Results, and lists or text-keyed dicts of these."""

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.values.get(name, default)

    def then(self, stage: str, **values: Any) -> "Request":
        """The next request, which remembers this one's values."""
        return Request(stage, self.values | values)


@dataclass(frozen=True)
class Setting:
    study: Study
    sites: Sequence[str]
    min_cell: int
    """The study's floor, or a site's own if that is higher; 0 for a pooled fit, where nothing leaves."""

    @property
    def masked(self) -> bool:
        """Without masks each site's message can be read, so the small-cell rules apply to each site."""
        return len(self.sites) >= MIN_SITES_FOR_MASKS


SiteData = TypeVar("SiteData")


class Analysis(ABC, Generic[SiteData]):
    """Pure functions of their arguments and the setting: each round may run in a new process."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.study = setting.study

    def first_request(self) -> Request:
        """Every party derives this from the study, so round 1 needs no message from the coordinator."""
        return Request("start")

    @abstractmethod
    def prepare(self, design: Design) -> SiteData:
        """A site's work that is the same in every round."""

    @abstractmethod
    def contribute(self, data: SiteData, request: Request) -> Sums:
        """Raises PrivacyError if the answer would break the site's floor."""

    @abstractmethod
    def update(self, request: Request, total: Total) -> Request | Result: ...

    def own_view(self, data: SiteData, result: Result) -> list[dict[str, Any]]:
        """Table rows that a site works out for itself from the finished result. They go nowhere."""
        return []
