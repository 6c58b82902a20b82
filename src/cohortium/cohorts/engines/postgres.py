"""PostgreSQL, in one read-only transaction."""

import io
from typing import Any

import polars as pl

from cohortium.cohorts.dialects import POSTGRES
from cohortium.cohorts.engines.base import Engine, import_extra
from cohortium.cohorts.query import Query
from cohortium.cohorts.schema import Location, Stored
from cohortium.errors import DataError

SETTINGS = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "SET LOCAL standard_conforming_strings = on",
    "SET LOCAL DateStyle = 'ISO'",
    "SET LOCAL extra_float_digits = 3",
    # The planner cannot know the size of a stage, and a nested loop over two large ones never ends.
    "SET LOCAL enable_nestloop = off",
    "SET LOCAL jit = off",
)
# Unlike information_schema, the catalog lists materialized views too.
COLUMNS = """
SELECT n.nspname, c.relname, a.attname, format_type(a.atttypid, NULL)
FROM pg_catalog.pg_class AS c
JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_attribute AS a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE lower(c.relname) = %(name)s AND c.relkind IN ('r', 'v', 'm', 'f', 'p')
  AND (lower(n.nspname) = lower(%(schema)s::text) OR (%(schema)s::text IS NULL AND pg_table_is_visible(c.oid)))
ORDER BY n.nspname = %(schema)s::text DESC, c.relname = %(name)s DESC, c.oid
"""
BAD_ADDRESS = (
    "The database address is not valid. Write it as postgresql://user@host:5432/database, and put the password in "
    "PGPASSWORD or ~/.pgpass. Inside an address, a password's special characters need encoding, such as %40 for @."
)


class Postgres(Engine):
    dialect = POSTGRES

    def __init__(self, url: str, location: Location) -> None:
        psycopg = import_extra("psycopg", "postgres")
        self.location, self.errors = location, (psycopg.Error,)
        # Given a stray @ or /, libpq takes part of the password for the host, looks it up and prints it.
        credentials = url.partition("://")[2].rpartition("@")[0]
        if ":" in credentials and any(mark in credentials for mark in "@/"):
            raise DataError(BAD_ADDRESS)
        try:
            address = psycopg.conninfo.conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            raise DataError(BAD_ADDRESS) from None
        if not str(address.get("port", "")).replace(",", "").isdigit() and address.get("port"):
            raise DataError(BAD_ADDRESS)
        self.secrets = [value for key, value in address.items() if "password" in key and value]
        self.title = f'PostgreSQL database "{address["dbname"]}"' if address.get("dbname") else "PostgreSQL"
        try:
            options = {"connect_timeout": 30, "application_name": "cohortium"} | address | {"client_encoding": "UTF8"}
            self.connection = psycopg.connect(**options)
        except psycopg.Error as error:
            raise DataError(f"Cannot connect to {self.title}: {self.explain(error)}") from None
        for setting in SETTINGS:
            self.connection.execute(setting)

    def describe(self, name: str, vocabulary: bool) -> Stored | None:
        found = self.connection.execute(COLUMNS, {"name": name, "schema": self.location.of(vocabulary)}).fetchall()
        if not found:
            return None
        table = found[0][:2]
        types = {column: kind for *home, column, kind in found if tuple(home) == table}
        return Stored(POSTGRES.identifier(*table), f'The table "{".".join(table)}"', types)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def run(self, query: Query, types: dict[str, pl.DataType]) -> pl.DataFrame:
        received = io.BytesIO()
        with self.connection.cursor().copy(f"COPY ({query.sql}) TO STDOUT (FORMAT CSV)") as rows:
            received.writelines(rows)
        return pl.read_csv(received.getvalue(), has_header=False, schema=types)

    @classmethod
    def script(cls, query: Query) -> str:
        return ";\n".join(["BEGIN", *SETTINGS, f"\n{query.sql}", "\nROLLBACK;"])

    def explain(self, error: Exception) -> str:
        message = str(error)
        for secret in self.secrets:
            message = message.replace(secret, "***")
        return super().explain(Exception(message))

    def close(self) -> None:
        self.connection.close()
