"""Opening a database, for reading only."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from os import PathLike, fspath
from pathlib import Path

from cohortium.cohorts.engines.base import Engine
from cohortium.cohorts.engines.duck import DuckDB
from cohortium.cohorts.engines.postgres import Postgres
from cohortium.cohorts.engines.spark import Spark
from cohortium.cohorts.schema import Location
from cohortium.errors import DataError

ENGINES: dict[str, type[Engine]] = {"duckdb": DuckDB, "postgres": Postgres, "spark": Spark}
CHOICES = (
    "Give a DuckDB file, a folder of Parquet or CSV files, postgresql://user@host/database, "
    "spark:FOLDER, or spark: for Spark's catalog."
)

__all__ = ["ENGINES", "Engine", "connect"]


@contextmanager
def connect(database: str | PathLike[str], location: Location) -> Iterator[Engine]:
    with closing(_open(fspath(database).strip(), location)) as engine:
        try:
            yield engine
        except engine.errors as error:
            raise DataError(f"{engine.title} could not be queried: {engine.explain(error)}") from None


def _open(address: str, location: Location) -> Engine:
    if server := re.match(r"(?i)(jdbc:)?postgres(ql)?(\+\w+)?://", address):
        return Postgres("postgresql://" + address[server.end() :], location)
    if address.startswith("spark:") and not address.startswith("spark://"):
        folder = address.removeprefix("spark:")
        return Spark(_existing(folder) if folder else None, location)
    return DuckDB(_existing(re.sub(r"^duckdb:(///)?", "", address)), location)


def _existing(address: str) -> Path:
    path = Path(address).expanduser()
    if address and len(address) < 4096 and path.exists():
        return path
    # What is not a file may be a mistyped address, with a password anywhere in it.
    could_hold_a_password = re.search(r"[@=;]|.{2}:", address)
    raise DataError(f"{'The database' if could_hold_a_password else f'The database {path}'} was not found. {CHOICES}")
