"""Which cohort definition a table came from, kept inside the Parquet file."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl


@dataclass(frozen=True)
class Provenance:
    definition_hash: str
    steps: list[tuple[str, int]]


def read_provenance(path: Path) -> Provenance | None:
    return None


def write_table(frame: pl.DataFrame, path: Path, provenance: Provenance) -> None:
    raise NotImplementedError


def check_provenance(provenance: Provenance | None, pinned: str | None, table_name: str) -> None:
    """Raise DataError if the study pins a definition and the table came from another."""
