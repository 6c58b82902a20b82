"""A result as a Python user holds it. Each method loads what it needs, so that importing this costs nothing."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cohortium.analyses import result
from cohortium.errors import CohortiumError

if TYPE_CHECKING:
    import pandas
    import polars
    from matplotlib.figure import Figure


class Result(result.Result):
    """What a study found. It prints as a table, shows in a notebook, and can be plotted and saved."""

    @classmethod
    def from_dict(cls, content: Any, source: str = "the result") -> Self:
        from cohortium.report.soundness import check_sound

        loaded = super().from_dict(content, source)
        check_sound(loaded, source)
        return loaded

    def __repr__(self) -> str:
        from cohortium.report.terminal import result_text

        return result_text(self)

    def _repr_html_(self) -> str:
        from cohortium.report.page import notebook_html

        return notebook_html(self)

    def to_pandas(self, table: str = "estimates") -> "pandas.DataFrame":
        """The estimates, or one of `tables`, at full precision. Log ratios gain `ratio`, `ratio_low`, `ratio_high`."""
        try:
            import pandas
        except ImportError:
            raise CohortiumError("pandas is not installed. Install it, or use to_polars().") from None
        return pandas.DataFrame(self._records(table))

    def to_polars(self, table: str = "estimates") -> "polars.DataFrame":
        """As `to_pandas`. A column that holds a hidden count, such as "<5", is text."""
        import polars

        return polars.DataFrame(self._records(table), infer_schema_length=None, strict=False)

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes, the main figure first."""
        from cohortium.report.figures import plots

        return [plot.name for plot in plots(self)]

    def plot(self, name: str | None = None, *, width: float = 7.0) -> "Figure":
        """The main figure, or the named one, `width` inches wide. `matplotlib.pyplot.show()` shows it."""
        from matplotlib import pyplot

        from cohortium.report import figures, render

        plots = {plot.name: plot for plot in figures.plots(self)}
        name = _choice(name or next(iter(plots), "forest"), plots, "figure")
        with render.drawing():
            figure = render.figure_of(plots[name].draw, width)
            figure.draw_without_rendering()  # Ticks take their look when they are first drawn.
        return pyplot.figure(figure)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write result.json, report.html, figures/, tables/ and tables.xlsx. Returns the path of the report."""
        from cohortium.report.folder import PAGE, write_folder

        write_folder(self, Path(folder))
        return Path(folder) / PAGE

    def _records(self, table: str) -> list[result.Row]:
        from cohortium.report.spreadsheets import listings, records

        tables = listings(self)
        return records(tables[_choice(table, tables, "table")], self)


def _choice(name: str, names: Iterable[str], noun: str) -> str:
    if name not in names:
        raise CohortiumError(f'This result has no {noun} called "{name}". It has: {", ".join(names) or "none"}.')
    return name
