"""The answer of a study, as `result.json` holds it."""

import json
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from cohortium.errors import DataError

FORMAT = 1
RESULT_FILE = "result.json"

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Listing:
    """A table beside the estimates. A count that privacy hides is text, such as "<5"; an unknown number is None."""

    title: str
    rows: list[Row]
    note: str = ""


@dataclass(frozen=True)
class Result:
    """What a study found. `cohortium.fit` returns a subclass that also prints, plots and saves."""

    estimates: list[Row]
    """`term`, `estimate`, `std_error`, `conf_low`, `conf_high`, `p_value`, with `cause`, `group` or `by`.

    On the linear scale. A row that could not be estimated has None for its numbers, and a `note`.
    """
    measure: str
    """What a reader sees: "Hazard ratio", "Mean difference"."""
    is_ratio: bool
    """Whether the measure is the exponential of the estimate."""
    n_rows: int
    distance_to_pooled: float | None = None
    """A cautious estimate for the worst coefficient, in standard errors; None where it is not known."""
    details: dict[str, Any] = field(default_factory=dict)
    """Further top-level keys of `result.json`, such as `n_events` or `disparity`."""
    tables: dict[str, Listing] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """What a reader must see next to the answer."""
    notes: list[str] = field(default_factory=list)
    methods: str = ""
    """A paragraph for a manuscript."""
    citations: list[str] = field(default_factory=list)
    # The rest is filled in for the study as a whole.
    study: dict[str, Any] = field(default_factory=dict)
    n_sites: int = 1
    rounds: int = 0
    interval_rounds: int = 0
    """Rounds after the estimates were final, spent on their limits alone; not part of `rounds`."""
    n_dropped: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    sent: list[list[str]] = field(default_factory=list)
    """For each round, what left each site, in words."""

    def to_dict(self) -> dict[str, Any]:
        content = {each.name: getattr(self, each.name) for each in fields(Result) if each.name != "details"}
        return _plain({"format": FORMAT, "study": self.study} | content | self.details)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n"

    @classmethod
    def from_dict(cls, content: Any, source: str = "the result") -> Any:
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise DataError(f"{source} is not a result in format {FORMAT}. If a newer Cohortium wrote it, upgrade.")
        names = {each.name for each in fields(Result)}
        known = {name: value for name, value in content.items() if name in names}
        known["details"] = {name: value for name, value in content.items() if name not in names | {"format"}}
        try:
            known["tables"] = {name: Listing(**table) for name, table in content["tables"].items()}
            return cls(**known)
        except (TypeError, KeyError, AttributeError):
            raise DataError(f"{source} is damaged or incomplete. Run the study's last step again.") from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Any:
        """Read a `result.json`, or the folder that holds one."""
        file = Path(path) / RESULT_FILE if Path(path).is_dir() else Path(path)
        try:
            return cls.from_dict(json.loads(file.read_bytes()), str(file))
        except OSError as error:
            raise DataError(f"{file} cannot be read ({error.strerror}). Check the path.") from None
        except (ValueError, RecursionError):
            raise DataError(f"{file} is not a result.json, or it is damaged.") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Listing):
        value = vars(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
