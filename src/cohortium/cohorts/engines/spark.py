"""Spark, on the tables of its catalog or on a folder of Parquet files. Spark's own settings choose the cluster."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from cohortium.cohorts.dialects import SPARK
from cohortium.cohorts.engines.base import Engine, import_extra
from cohortium.cohorts.engines.folder import find_table
from cohortium.cohorts.query import Query
from cohortium.cohorts.schema import Location, Stored
from cohortium.errors import DataError

SETTINGS = {
    # Spark would replace ${env:NAME} even inside quotes.
    "spark.sql.variable.substitute": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
}


class Spark(Engine):
    dialect = SPARK

    def __init__(self, folder: Path | None, location: Location) -> None:
        sql = import_extra("pyspark.sql", "spark")
        self.errors = (
            import_extra("pyspark.errors", "spark").PySparkException,
            import_extra("py4j.protocol", "spark").Py4JError,
        )
        self.title, self.folder, self.location = str(folder or "Spark's catalog"), folder, location
        try:
            builder = sql.SparkSession.builder.appName("cohortium").config("spark.log.level", "ERROR")
            # A session of our own keeps these settings and views from the caller's.
            self.session = (sql.SparkSession.getActiveSession() or builder.getOrCreate()).newSession()
        except self.errors as error:
            raise DataError(f"Spark did not start: {self.explain(error)}\nIt needs Java 17 or later.") from None
        for key, value in SETTINGS.items():
            if self.session.conf.get(key) != value:
                self.session.conf.set(key, value)

    def describe(self, name: str, vocabulary: bool) -> Stored | None:
        within = self.location.of(vocabulary)
        if self.folder is None:
            table, title = SPARK.identifier(*(within or "").split("."), name), f'The table "{name}"'
            if not self.session.catalog.tableExists(table):
                return None
        else:
            folder = self.folder / (within or "")
            files = find_table(folder, name) if folder.is_dir() else None
            if not files:
                return None
            if files.format != "parquet":
                raise DataError(f"{files.home}: Spark is given Parquet files only. Leave out spark: to use DuckDB.")
            self.files += (files.home,)
            table, title = SPARK.identifier(name), str(files.home)
            path = re.sub(r"[][{}*?]", r"\\\g<0>", files.home.resolve().as_posix())
            self.session.read.option("mergeSchema", "true").parquet(f"file:///{path.lstrip('/')}").createTempView(name)
        return Stored(table, title, dict(self.session.table(table).dtypes))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in self.session.sql(sql).collect()]

    def run(self, query: Query, types: dict[str, pl.DataType]) -> pl.DataFrame:
        for stage in query.stages:
            frame = self.session.sql(stage.sql)
            # Spark would copy a shared stage into each place that uses it, and plan and scan every copy. A checkpoint
            # keeps the rows as CACHE TABLE does, and also keeps later plans small.
            (frame.localCheckpoint() if stage.shared else frame).createTempView(stage.name)
        return pl.DataFrame(self.session.sql(query.result).toArrow())

    @classmethod
    def script(cls, query: Query) -> str:
        settings = (f"SET {key} = {value}" for key, value in SETTINGS.items())
        verbs = {True: "CACHE TABLE", False: "CREATE TEMPORARY VIEW"}
        stages = (f"-- {stage.purpose}\n{verbs[stage.shared]} {stage.name} AS\n{stage.sql}" for stage in query.stages)
        return ";\n\n".join([";\n".join(settings), *stages, query.result]) + ";"

    def close(self) -> None:
        pass
