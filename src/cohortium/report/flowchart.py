"""The flowchart of a cohort: who is left after each criterion, and how many it excluded."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from cohortium.analyses.result import Listing, Row
from cohortium.report import style
from cohortium.report.plot import Plot
from cohortium.report.text import fit_text, text_width

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Inches.
_LINE, _PADDING, _GAP, _MARGIN = 0.155, 0.07, 0.36, 0.04
_STEPS_ON_A_PAGE = 10


def flowchart(listing: Listing) -> Plot:
    rows = listing.rows
    # Each page starts with the box that ended the one before.
    pieces = [rows[start : start + _STEPS_ON_A_PAGE] for start in range(0, len(rows) - 1, _STEPS_ON_A_PAGE - 1)]
    return Plot(
        name="flowchart",
        title=listing.title,
        caption=f"A patient is counted as excluded at the first criterion that they fail. {listing.note}".strip(),
        alt=f"Flowchart from {_count(rows[0]['patients'])} patients to a cohort of {_count(rows[-1]['patients'])}.",
        draw=partial(_draw, rows),
        section="cohort",
        table="cohort_flow",
        pages=tuple(partial(_draw, piece) for piece in pieces) if len(pieces) > 1 else (),
    )


def _count(count: int | str) -> str:
    return count if isinstance(count, str) else f"{count:,}"


def _draw(rows: Sequence[Row], width: float) -> "Figure":
    """Placed in inches from the top left corner, with no axes to lay out."""
    from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
    from matplotlib.transforms import Affine2D

    size = style.FONT_SIZE
    box_width = min(4.2, width - 2 * _MARGIN)
    labels = [fit_text(str(row["step"]), box_width - 4 * _PADDING, size, lines=4) for row in rows]
    heights = [(label.count("\n") + 2) * _LINE + 2 * _PADDING for label in labels]
    height = sum(heights) + _GAP * (len(rows) - 1) + 2 * _MARGIN
    figure = style.canvas(width, height, layout=None)
    inches = Affine2D().scale(1, -1).translate(0, height) + figure.dpi_scale_trans

    def box(left: float, top: float, wide: float, tall: float, fill: str, edge: str) -> None:
        shape = "round,pad=0,rounding_size=0.04"
        figure.add_artist(FancyBboxPatch((left, top), wide, tall, shape, fc=fill, ec=edge, lw=0.8, transform=inches))

    def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
        line = FancyArrowPatch(start, end, arrowstyle="-|>", mutation_scale=8, shrinkA=0, shrinkB=0, transform=inches)
        line.set(color=style.MUTED, linewidth=0.8)
        figure.add_artist(line)

    def write(x: float, y: float, text: str, weight: str = "normal") -> None:
        figure.text(x, y, text, ha="center", va="center", size=size, weight=weight, transform=inches)

    losses = [f"Excluded: {_count(row['excluded'])}" if row.get("excluded") else "" for row in rows]
    loss_width = max(text_width(loss, size) for loss in losses) + 3 * _PADDING
    left = (width - box_width) / 2
    loss_left = min(width / 2 + 0.7, width - _MARGIN - loss_width)
    stem = min(width / 2, loss_left - 0.25)
    top = _MARGIN
    for position, (row, label, tall, loss) in enumerate(zip(rows, labels, heights, losses, strict=True)):
        if position:
            arrow((stem, top - _GAP), (stem, top))
        if position and loss:
            middle = top - _GAP / 2
            arrow((stem, middle), (loss_left, middle))
            box(loss_left, middle - 0.115, loss_width, 0.23, "white", style.RULE)
            write(loss_left + loss_width / 2, middle, loss)
        box(left, top, box_width, tall, style.BAND, style.BLUE if position == len(rows) - 1 else style.MUTED)
        for number, line in enumerate(label.split("\n")):
            write(width / 2, top + _PADDING + (number + 0.5) * _LINE, line)
        count = _count(row["patients"])
        write(width / 2, top + tall - _PADDING - _LINE / 2, f"n {count}" if "<" in count else f"n = {count}", "bold")
        top += tall + _GAP
    return figure
