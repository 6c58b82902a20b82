"""Commands that work on this computer alone: demo, check, run and report."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import cohortium
from cohortium.cli.network import Settings, StudyFile
from cohortium.demos import DEFAULT_DEMO, DEMOS, load_demo
from cohortium.errors import CohortiumError
from cohortium.progress import progress

if TYPE_CHECKING:
    from cohortium.report.view import Result

ExternalFile = Annotated[Path | None, typer.Option(metavar="FILE", help="The hospital records of a twin study.")]


def demo(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Which demo.")] = DEFAULT_DEMO,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to write.  [default: cohortium-demo/NAME]")
    ] = None,
) -> None:
    """Run a whole study on synthetic data.

    Writes the study file and the data beside the report, to be changed and run again.

    Demos:
    {demos}

    Examples:
      cohortium demo
      cohortium demo crohn --out crohn
    """
    from cohortium.analyses.comparison import comparison

    with progress("Making synthetic patients"):
        chosen = load_demo(name)
        out = _folder(out or Path("cohortium-demo", name))
        study_file, data, external = chosen.write(out)
    study = cohortium.Study.load(study_file)
    variants = {study.model.estimator: study} | {other: study.with_model(estimator=other) for other in chosen.compare}
    with progress("Fitting"):
        results = {estimator: cohortium.fit(each, data, external=external) for estimator, each in variants.items()}
    result = results[study.model.estimator]
    if chosen.compare:
        result = replace(result, tables=result.tables | {"comparison": comparison(results)})
    _finish(result, out)
    print(f"Study file: {study_file}\nSynthetic data: {data}")


demo.__doc__ = (demo.__doc__ or "").format(demos="\n    ".join(f"  {name:12}{what}" for name, what in DEMOS.items()))


def check(
    study: StudyFile,
    data: Annotated[
        list[Path] | None, typer.Argument(metavar="DATA...", help="The table.  [default: data in site.toml]")
    ] = None,
    external: ExternalFile = None,
    settings: Settings = None,
) -> None:
    """Say all that is wrong with a table. Sends nothing.

    If nothing is, shows how each column was understood.

    Examples:
      cohortium check study.toml patients.csv
      cohortium check study.toml boston.xlsx denver.sas7bdat
    """
    from cohortium.network.settings import load_settings, required

    data = data or [Path(required(None, load_settings(settings).data, "DATA", "data"))]
    with progress("Checking"):
        findings = cohortium.check(study, data[0] if len(data) == 1 else data, external=external)
    print(f"{findings}\n\nNothing was sent.")


def run(
    study: StudyFile,
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA...", help='One table with a "site" column, or one file for each site.')
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for result.json and the report.")],
    external: ExternalFile = None,
) -> None:
    """Run a study with every site on this computer.

    The rounds and the small-cell rules are those of the real network.

    Examples:
      cohortium run study.toml patients.csv --out results
      cohortium run study.toml boston.csv denver.csv miami.csv --out results
      cohortium run twin.toml trial.csv --external records.csv --out results
    """
    out = _folder(out)
    with progress("Fitting"):
        result = cohortium.fit(study, data[0] if len(data) == 1 else data, external=external)
    _finish(result, out)


def report(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A result.json, or the folder that holds one.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to write.  [default: that of the result]")
    ] = None,
) -> None:
    """Write the report, figures and tables of a result again.

    Examples:
      cohortium report results/result.json
      cohortium report exchange --out for-the-paper
    """
    if out is None and not result.is_dir():
        # A result under another name gets a folder of its own, or it would replace the result.json beside it.
        out = result.parent if result.name == "result.json" else result.with_name(f"{result.stem}-report")
    _finish(cohortium.Result.load(result), _folder(out or result))


def _folder(path: Path) -> Path:
    """Fail before the work, not after it."""
    for each in (path, *path.parents):
        if each.is_file():
            raise CohortiumError(f"{each} is a file, so nothing can be written in it. Give --out a folder.")
    return path


def _finish(result: "Result", out: Path) -> None:
    with progress("Writing the report"):
        page = result.save(out)
    print(result)
    print(f"\nReport: {page}")


COMMANDS: list[Callable[..., None]] = [demo, check, run, report]
