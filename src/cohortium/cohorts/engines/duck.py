"""DuckDB, on its own database file or on a folder of Parquet or CSV files."""

import glob
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import polars as pl

from cohortium.cohorts.dialects import DUCKDB
from cohortium.cohorts.engines.base import Engine
from cohortium.cohorts.engines.folder import TableFiles, find_table
from cohortium.cohorts.engines.mend import Copied, put_years_first, restore_labels
from cohortium.cohorts.query import Query
from cohortium.cohorts.schema import Location, Schema, Stored
from cohortium.errors import DataError


class DuckDB(Engine):
    dialect = DUCKDB
    # A failure while the rows stream out arrives as an error of polars.
    errors = (duckdb.Error, pl.exceptions.ComputeError)

    def __init__(self, path: Path, location: Location) -> None:
        self.title, self.path, self.location = str(path), path, location
        self.csv_readers: dict[str, tuple[Path, str]] = {}
        # What does not fit in memory goes to a private folder, not beside the hospital's data.
        self.scratch = TemporaryDirectory(prefix="cohortium-")
        self.connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": self.scratch.name}
        )
        self.connection.execute("SET TimeZone = 'UTC'")
        self.connection.execute("SET enable_progress_bar = false")
        if path.is_file():
            self.files = (path,)
            try:
                self.connection.execute(f"ATTACH {DUCKDB.literal(str(path.resolve()))} AS cdm (TYPE duckdb, READ_ONLY)")
            except duckdb.Error as error:
                self.close()
                raise DataError(
                    f"{path} cannot be opened as a DuckDB database: {self.explain(error)}\n"
                    "Close any program that is writing to it. For Parquet or CSV files, give their folder."
                ) from None

    def describe(self, name: str, vocabulary: bool) -> Stored | None:
        within = self.location.of(vocabulary)
        if self.path.is_file():
            table = DUCKDB.identifier("cdm", within or "main", name)
            try:
                return Stored(table, f'The table "{name}"', self._types(table))
            except duckdb.CatalogException:
                return None
        folder = self.path / (within or "")
        files = find_table(folder, name) if folder.is_dir() else None
        return self._describe_files(name, files) if files else None

    def prepare(self, schema: Schema) -> None:
        """Parsing CSV costs more than the query, so the needed columns are read in once."""
        copied: dict[str, list[Copied]] = defaultdict(list)
        for name, (home, reader) in self.csv_readers.items():
            used = schema.tables[name].used if name in schema.tables else {}
            for column, kind in used.items():
                copied[kind].append(Copied(DUCKDB.identifier(name), DUCKDB.identifier(column), str(home)))
            if columns := ", ".join(f"trim({column}) AS {column}" for column in map(DUCKDB.identifier, used)):
                try:
                    self.connection.execute(f"CREATE TABLE {DUCKDB.identifier(name)} AS SELECT {columns} FROM {reader}")
                except duckdb.Error as error:
                    raise self._unreadable(home, self.explain(error)) from None
        put_years_first(self.rows, copied["date"])
        restore_labels(self.rows, copied["label"])

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def run(self, query: Query, types: dict[str, pl.DataType]) -> pl.DataFrame:
        self.connection.execute("SET preserve_insertion_order = false")
        return pl.DataFrame(self.connection.sql(query.sql))

    def close(self) -> None:
        self.connection.close()
        self.scratch.cleanup()

    def _describe_files(self, name: str, files: TableFiles) -> Stored:
        self.files += (files.home,)
        paths = DUCKDB.literals(glob.escape(str(path.resolve())) for path in files.paths)
        try:
            if files.format == "parquet":
                reader = f"read_parquet([{paths}], union_by_name = true)"
                return Stored(reader, str(files.home), self._types(reader))
            # All as text: guessing types would turn the code 290.40 into the number 290.4.
            options = "all_varchar = true, header = true, union_by_name = true, comment = ''"
            # If its first rows hold no quotes, DuckDB takes a file to have none. Only the vocabulary's own file,
            # whose names hold stray quotes, is really like that.
            quoting = "sample_size = -1" if name == "concept" else "quote = '\"', escape = '\"'"
            reader = f"read_csv([{paths}], {options}, {quoting})"
            if len(types := self._types(reader)) < 2:
                raise self._unreadable(files.home, "it is empty, or its rows have different numbers of fields.")
            self.csv_readers[name] = files.home, reader
            line = "r.rowid + 2" if files.home.is_file() else "0"
            return Stored(DUCKDB.identifier(name), str(files.home), types, line)
        except duckdb.Error as error:
            raise self._unreadable(files.home, self.explain(error)) from None

    def _types(self, table: str) -> dict[str, str]:
        return {column: kind for column, kind, *_ in self.rows(f"DESCRIBE SELECT * FROM {table}")}

    def _unreadable(self, path: Path, cause: str) -> DataError:
        if "when sniffing file" in cause:  # DuckDB goes on to list its own options, which nobody can set from here.
            cause = "it mixes two kinds of line end, has a stray quote, or its rows have different numbers of fields."
        return DataError(
            f"{path} cannot be read: {cause}\n"
            "Export it again, as Parquet or as UTF-8 CSV with the column names in its first row."
        )
