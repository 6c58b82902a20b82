"""Which cohort definition a table came from, kept inside the Parquet file."""

import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cohortium.errors import DataError
from cohortium.files import replacing

FORMAT = 1
KEY = "cohortium.cohort"
MAX_STEPS = 64
# A spreadsheet runs text that starts like a formula. The name of a band of negative numbers is harmless.
_FORMULA = r"^[=+@]|^-.*[^-+\d.<to ]"


@dataclass(frozen=True)
class Provenance:
    definition_hash: str
    steps: list[tuple[str, int]]
    """The patients left after each step, exactly."""


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in (".parquet", ".csv") or path.is_dir():
        raise DataError(f"{path} cannot hold the table. Give a file name that ends in .parquet or .csv.")


def write_table(frame: pl.DataFrame, path: Path, provenance: Provenance) -> None:
    """CSV has no place for the provenance."""
    check_table_path(path)
    is_csv = path.suffix.lower() == ".csv"
    if is_csv:
        _refuse_formulas(frame, path)
    try:
        with replacing(path) as scratch, scratch.open("wb") as file:
            if is_csv:
                frame.write_csv(file)
            else:
                frame.write_parquet(file, metadata={KEY: json.dumps({"format": FORMAT} | vars(provenance))})
    except OSError as error:
        raise DataError(f"{path} cannot be written ({error.strerror or error}). Choose another place.") from None


def read_provenance(path: Path) -> Provenance | None:
    """None for a table that `extract` did not write, or that has gained or lost rows since."""
    try:
        with path.open("rb") as file:
            if file.read(4) != b"PAR1":
                return None
            file.seek(0)
            content = json.loads(pl.read_parquet_metadata(file)[KEY])
        steps = [(str(label), int(count)) for label, count in content["steps"]]
        provenance = Provenance(str(content["definition_hash"]), steps)
        n_rows = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
    except (OSError, KeyError, TypeError, ValueError, pl.exceptions.PolarsError):
        return None
    is_sound = content.get("format") == FORMAT and 0 < len(steps) <= MAX_STEPS and steps[-1][1] == n_rows
    return provenance if is_sound else None


def check_provenance(provenance: Provenance | None, pinned: str | None, table_name: str) -> None:
    """Raise DataError if the study pins a definition and the table came from another."""
    if pinned is None:
        return
    if provenance is None:
        raise DataError(
            f"{table_name} does not say which cohort definition it came from, and the study pins one. Give the "
            ".parquet file just as `cohortium extract` wrote it: a CSV file, a frame or an edited copy will not do."
        )
    if provenance.definition_hash != pinned.strip().lower():
        raise DataError(
            f"{table_name} came from the cohort definition {provenance.definition_hash:.64}, but the study pins "
            f"{pinned:.80}. Get the coordinator's definition, and run `cohortium extract` again."
        )


def _refuse_formulas(frame: pl.DataFrame, path: Path) -> None:
    for texts in (pl.Series(frame.columns), *frame.select(pl.col(pl.String))):
        if len(formulas := texts.filter(texts.str.contains(_FORMULA))):
            raise DataError(f'A spreadsheet would run "{formulas[0]:.60}" in {path} as a formula. Write .parquet.')
