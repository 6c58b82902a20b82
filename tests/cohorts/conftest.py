import os
import shutil
import subprocess
import sys
import uuid

import duckdb
import polars as pl
import pytest
from cohorts.charts import MODELS, definition, write_folder

import cohortium

POSTGRES_TYPES = {pl.Int64: "integer", pl.Float64: "numeric", pl.Date: "date", pl.String: "varchar(80)"}


@pytest.fixture(scope="session")
def postgres():
    """The address of a server in which the tests may make schemas, and a connection to it."""
    psycopg = pytest.importorskip("psycopg", reason='PostgreSQL needs the extra "postgres"')
    if not (address := os.environ.get("COHORTIUM_TEST_POSTGRES")):
        pytest.skip("COHORTIUM_TEST_POSTGRES does not give the address of a PostgreSQL server")
    with psycopg.connect(address, autocommit=True) as connection:
        yield address, connection


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql", reason='Spark needs the extra "spark"')
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    for_small_tables = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = sql.SparkSession.builder.master("local[1]").config(map=for_small_tables).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def store(request, tmp_path_factory):
    """Put tables in an engine, and get the arguments with which `extract` finds them."""

    def in_postgres(tables):
        address, connection = request.getfixturevalue("postgres")
        schema = f"test_{uuid.uuid4().hex}"
        connection.execute(f"CREATE SCHEMA {schema}")
        request.addfinalizer(lambda: connection.execute(f"DROP SCHEMA {schema} CASCADE"))
        for name, frame in tables.items():
            columns = ", ".join(f'"{column}" {POSTGRES_TYPES[kind]}' for column, kind in frame.schema.items())
            connection.execute(f'CREATE TABLE {schema}."{name}" ({columns})')
            with connection.cursor().copy(f'COPY {schema}."{name}" FROM STDIN (FORMAT CSV, HEADER)') as copy:
                copy.write(frame.write_csv())
        return {"database": address, "schema": schema}

    def store(tables, engine="parquet"):
        if engine == "postgres":
            return in_postgres(tables)
        folder = write_folder(tables, tmp_path_factory.mktemp("cdm"), "csv" if engine == "csv" else "parquet")
        if engine == "spark":
            request.getfixturevalue("spark")
            return {"database": f"spark:{folder}"}
        if engine == "duckdb":
            with duckdb.connect(folder / "cdm.duckdb") as connection:
                for name in tables:
                    connection.execute(f"CREATE TABLE {name} AS FROM '{folder / name}.parquet'")
            return {"database": folder / "cdm.duckdb"}
        return {"database": folder}

    return store


@pytest.fixture(params=[("omop", "parquet"), ("pcornet", "parquet"), ("omop", "postgres")], ids="-".join)
def extract(request, store):
    """Run a definition on some patients, in each data model."""
    model, engine = request.param
    return lambda text, *patients: cohortium.extract(definition(text), **store(MODELS[model](patients), engine))


@pytest.fixture
def command(tmp_path):
    def command(*arguments):
        line = [sys.executable, "-m", "cohortium", *map(str, arguments)]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)

    return command
