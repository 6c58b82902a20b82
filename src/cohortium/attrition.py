"""One site's flowchart, in a form that it can share."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from cohortium.errors import DataError
from cohortium.files import write_atomically

DEFAULT_MIN_CELL = 5


def check_flowchart_path(path: Path) -> None:
    if path.suffix.lower() not in (".svg", ".png"):
        raise DataError(f"{path} cannot hold the flowchart. Give a file name that ends in .svg or .png.")


def save_flowchart(
    steps: Sequence[tuple[str, int]], path: str | PathLike[str], min_cell: int = DEFAULT_MIN_CELL
) -> None:
    """Draw the `steps` of an extraction as SVG or PNG, revealing no group of fewer than `min_cell` patients."""
    from cohortium.analyses.flow import site_flow
    from cohortium.report import render
    from cohortium.report.flowchart import flowchart

    check_flowchart_path(file := Path(path))
    with render.drawing():
        figure = render.figure_of(flowchart(site_flow(steps, min_cell)).draw)
        write_atomically(file, render.svg(figure) if file.suffix.lower() == ".svg" else render.png(figure))
