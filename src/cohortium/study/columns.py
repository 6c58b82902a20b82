"""What a study asks of one column of a site's table."""

from dataclasses import dataclass
from typing import Literal

ColumnKind = Literal[
    "number",  # any finite number; true/false and yes/no count as 1/0
    "positive",  # a number above 0, as log() needs
    "non-negative",  # a time or a weight
    "count",  # a whole number from 0 up
    "binary",  # 0/1, true/false or yes/no
    "category",  # one of `levels`, held as its position among them
    "label",  # any text, such as a patient's identifier, held as an arbitrary code
]

MISSING_LEVEL = "missing"


@dataclass(frozen=True)
class Column:
    name: str
    kind: ColumnKind = "number"
    levels: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None
    missing: Literal["drop", "keep", "level"] = "drop"
    """Drop the row; keep it, with NaN or code -1; or give it the level `MISSING_LEVEL`."""
    after: str | None = None
    """A column whose value in the same row must be smaller."""
    ignore_case: bool = False
    """Whether labels that differ only in letter case are one label."""

    @property
    def is_number(self) -> bool:
        return self.kind not in ("category", "label")
