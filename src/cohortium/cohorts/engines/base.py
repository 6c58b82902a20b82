"""What extraction needs of a database engine."""

from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import polars as pl

from cohortium.cohorts.dialects import Dialect
from cohortium.cohorts.query import Query
from cohortium.cohorts.schema import Schema, Stored
from cohortium.errors import DataError


class Engine(ABC):
    dialect: ClassVar[Dialect]
    title: str
    """Names the database in messages, and never holds a password."""
    errors: tuple[type[Exception], ...]
    files: tuple[Path, ...] = ()
    """The files and folders that hold the tables described so far."""

    @abstractmethod
    def describe(self, name: str, vocabulary: bool) -> Stored | None:
        """The table of that name, in whatever case it is written."""

    @abstractmethod
    def rows(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def run(self, query: Query, types: dict[str, pl.DataType]) -> pl.DataFrame:
        """The result, whose columns are in the order of `types`."""

    @abstractmethod
    def close(self) -> None: ...

    def prepare(self, schema: Schema) -> None:  # noqa: B027
        """Called once the needed columns are known, before any is read."""

    @classmethod
    def script(cls, query: Query) -> str:
        """What `run` sends."""
        return f"{query.sql};"

    def explain(self, error: Exception) -> str:
        return str(error).strip().split("\n\n")[0][:600]


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise DataError(
            f'This database needs the package "{module.split(".")[0]}". '
            f'In the folder that Cohortium was installed from, run: pip install ".[{extra}]"'
        ) from None
