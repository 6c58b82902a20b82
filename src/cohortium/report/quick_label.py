"""Text for figures that hold hundreds of labels. Importing this loads matplotlib."""

from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text

from cohortium.report.text import text_width

_SHARE_TO_THE_LEFT = {"left": 0.0, "center": 0.5, "right": 1.0}


class Label(Text):
    """One level line on its baseline. It skips the general text layout, which is half the cost of a forest plot."""

    def draw(self, renderer: RendererBase) -> None:
        if not self.get_visible():
            return
        font = self.get_fontproperties()
        x, y = self.get_transform().transform(self.get_position())
        inches = text_width(self.get_text(), font.get_size(), font.get_weight() == "bold")
        x -= _SHARE_TO_THE_LEFT[self.get_horizontalalignment()] * 72 * inches * renderer.points_to_pixels(1.0)  # type: ignore[operator]
        pen = renderer.new_gc()
        pen.set_foreground(self.get_color())
        y = renderer.get_canvas_width_height()[1] - y if renderer.flipy() else y
        renderer.draw_text(pen, x, y, self.get_text(), font, 0, mtext=self)
        pen.restore()
