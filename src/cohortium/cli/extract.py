"""The command that builds a site's table from its database."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from cohortium.errors import CohortiumError
from cohortium.progress import progress


def extract(
    arguments: Annotated[list[str], typer.Argument(metavar="COHORT", help="The cohort definition.")],
    database: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="COHORTIUM_DATABASE",
            help="A DuckDB file, a folder of Parquet or CSV files, postgresql://user@host/name, spark:FOLDER, or "
            "spark: for Spark's catalog.",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The table to write: .parquet or .csv.")] = None,
    flowchart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the flowchart: .svg or .png.")
    ] = None,
    min_cell: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The smallest group that the flowchart shows.  [default: 5]"),
    ] = None,
    schema: Annotated[str | None, typer.Option(metavar="NAME", help="The schema or subfolder of the tables.")] = None,
    vocabulary_schema: Annotated[
        str | None, typer.Option(metavar="NAME", help="That of OMOP's vocabulary, if it is another.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="omop or pcornet.  [default: the one found]")
    ] = None,
    sql: Annotated[bool, typer.Option("--sql", help="Print the query instead of running it.")] = False,
    engine: Annotated[
        str, typer.Option(metavar="NAME", help="For --sql without a database: duckdb, postgres or spark.")
    ] = "duckdb",
    pin: Annotated[bool, typer.Option("--hash", help="Print the line that pins the definition in a study.")] = False,
    settings_file: Annotated[
        Path | None, typer.Option("--settings", metavar="FILE", help="The site's settings.  [default: site.toml]")
    ] = None,
) -> None:
    """Build the analysis table from a database.

    Reads an OMOP or PCORnet database, and writes one row for each patient who meets the cohort definition. The
    database is not changed, and nothing is sent anywhere.

    Examples:
      cohortium extract cohort.toml --database cdm.duckdb --out table.parquet
      cohortium extract cohort.toml --database postgresql://me@db/cdm --schema omop --out table.parquet
      cohortium extract cohort.toml --sql --model pcornet --engine postgres
      cohortium extract cohort.toml --hash
    """
    from cohortium.attrition import DEFAULT_MIN_CELL, check_flowchart_path, save_flowchart
    from cohortium.cohorts import extraction
    from cohortium.cohorts.language import Definition
    from cohortium.network.settings import load_settings, required
    from cohortium.tables.provenance import check_table_path

    # The usual complaints would repeat the argument, which may be an address with a password.
    cohort, *strays = arguments
    if strays or "://" in cohort:
        raise CohortiumError("Give one cohort definition, and the database after --database.")
    definition = Definition.load(cohort)
    if pin:
        print(definition.pin)
        return
    settings = load_settings(settings_file)
    database = database or settings.database
    place = {
        "schema": schema or settings.database_schema,
        "vocabulary_schema": vocabulary_schema or settings.vocabulary_schema,
        "model": model,
    }
    if sql:
        print(extraction.review(definition, database, engine=engine, **place))
        return

    database = required(database, None, "--database URL", "database")
    out = Path(required(out, settings.data, "--out FILE", "data"))
    check_table_path(out)
    if flowchart:
        check_flowchart_path(flowchart)
    with progress("Running the query"):
        found = extraction.extract(definition, database, **place)
    found.save(out)
    print(f"{found}\n\nTable: {out}")
    if out.suffix.lower() == ".csv":
        print("CSV has no place for the definition's hash. A study that pins it needs a .parquet file.")
    if flowchart:
        save_flowchart(found.steps, flowchart, min_cell or max(settings.min_cell, DEFAULT_MIN_CELL))
        print(f"Flowchart: {flowchart}")


COMMANDS: list[Callable[..., None]] = [extract]
