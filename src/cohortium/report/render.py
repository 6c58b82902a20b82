"""From a plot to a matplotlib figure, and from that to SVG and PNG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cohortium.report.plot import WIDE, Draw
from cohortium.report.style import styled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PNG_DPI = 300
_MOST_PIXELS = 12_000_000
_NOT_XML = bytes(code for code in range(32) if code not in b"\t\n\r")


@contextmanager
def drawing() -> Iterator[None]:
    with styled(), warnings.catch_warnings():
        # A letter that no installed font has is a box in the PNG; the SVG and the page still hold the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def figure_of(draw: Draw, width: float = WIDE) -> "Figure":
    """Laid out once, rather than again for each format. Call it, and the two below, inside `drawing`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure = draw(width)
    FigureCanvasAgg(figure)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    return figure


def svg(figure: "Figure") -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return buffer.getvalue().translate(None, _NOT_XML)


def png(figure: "Figure") -> bytes:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    width, height = figure.get_size_inches()
    dpi = min(PNG_DPI, int((_MOST_PIXELS / (width * height)) ** 0.5))
    figure.set_dpi(dpi)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    # Without its unused alpha channel and with light compression, the file is written in half the time.
    image = Image.frombytes("RGB", size, pixels, "raw", "RGBX")
    image.save(buffer := io.BytesIO(), "png", dpi=(dpi, dpi), compress_level=2)
    return buffer.getvalue()
