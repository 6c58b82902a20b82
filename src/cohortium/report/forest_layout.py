"""Where the parts of a forest plot go. Measuring the text is several times quicker than a layout engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from cohortium.report.numbers import UNKNOWN, aligned, estimate_and_interval, estimate_text, p_value
from cohortium.report.style import SMALL_SIZE
from cohortium.report.text import fit_text, text_width

# Inches.
_LINE, _CLOSE_LINE, _WRAPPED_LINE = 0.205, 0.16, 0.14
_GAP, _EDGE, _INDENT, _P_COLUMN = 0.16, 0.06, 0.12, 0.6
_ROOMY_WIDTH, _LEAST_PLOT = 5.5, 1.1
_BASELINE = 0.35  # Ems below the middle of a line of digits.


@dataclass(frozen=True)
class Entry:
    """One interval."""

    label: str
    row: Mapping[str, Any]
    """`estimate`, `conf_low`, `conf_high` and perhaps `p_value`, on the linear scale; None where unknown."""
    heading: str = ""
    """Neighbours with the same heading stand together under it."""
    series: str = ""
    """Gives the colour and marker, and is named in a legend. Neighbours with one label share a band."""
    summary: bool = False
    """Drawn as a diamond, with a bold label."""


def bands(entries: Sequence[Entry]) -> list[list[Entry]]:
    return [list(band) for _, band in groupby(entries, lambda entry: (entry.heading, entry.label, entry.summary))]


def has_intervals(entries: Sequence[Entry]) -> bool:
    return any(entry.row.get(end) is not None for entry in entries for end in ("conf_low", "conf_high"))


class Layout:
    """In inches from the top left. Columns are measured on the `whole`, so that its pieces line up."""

    def __init__(
        self, whole: Sequence[Entry], entries: Sequence[Entry], measure: str, is_ratio: bool, width: float
    ) -> None:
        roomy = width >= _ROOMY_WIDTH
        self.width = width
        self.size = SMALL_SIZE if roomy else SMALL_SIZE - 0.5
        self.series = list(dict.fromkeys(entry.series for entry in whole if entry.series))
        self.keys: list[tuple[float, float]] = []
        self.rows: list[float] = []
        self.texts: list[tuple[float, float, str, dict[str, Any]]] = []
        self.stripes: list[tuple[float, float, bool]] = []
        self.blanks: list[tuple[float, float, bool]] = []

        has_p = roomy and any(entry.row.get("p_value") is not None for entry in whole)
        gap = _GAP if roomy else _GAP / 2
        numbers_right = width - _EDGE - _P_COLUMN * has_p
        for numbers in _number_writers(whole, is_ratio):
            self.right = numbers_right - _GAP - max((text_width(numbers(e), self.size) for e in whole), default=0)
            if self.right >= width / 3:
                break
        widest = max((text_width(e.label, self.size, e.summary) + _INDENT * bool(e.heading) for e in whole), default=0)
        # Where they would leave no room for the intervals, labels go above them.
        self.stacked = not roomy and self.right - widest - gap - _EDGE < _LEAST_PLOT
        self.label_width = (
            width - 2 * _EDGE if self.stacked else min(widest + 0.01, (0.48 if roomy else 1) * self.right)
        )
        self.left = _GAP if self.stacked else _EDGE + self.label_width + gap

        title = f"{measure} (95% CI)" if has_intervals(whole) else measure
        header = fit_text(title, numbers_right - _EDGE, self.size, bold=True)
        self.top = self._legend() + _height(header)
        for x, text in ((numbers_right, header), (width - _EDGE, "P" * has_p)):
            self._write(x, self.top - _height(text) / 2 - 0.01, text, ha="right", weight="bold")
        y, is_shaded = self.top, False
        for heading, section in groupby(entries, lambda entry: entry.heading):
            if heading:
                y, is_shaded = self._heading(heading, y), False
            for band in bands(list(section)):
                y = self._band(band, y, is_shaded := not is_shaded)
        for entry, row in zip(entries, self.rows, strict=True):
            self._write(numbers_right, row, numbers(entry), ha="right")
            self._write(width - _EDGE, row, p_value(entry.row.get("p_value")) * has_p, ha="right")
        self.bottom = y + 0.04
        middle = (self.left + self.right) / 2
        label = fit_text(measure, 2 * (min(middle, width - middle) - _EDGE), self.size)
        self._write(middle, self.bottom + 0.22 + _height(label) / 2, label, ha="center")
        self.height = self.bottom + 0.25 + _height(label)

    def _write(self, x: float, y: float, text: str, **look: Any) -> None:
        """`y` is the middle of the text."""
        lines = text.splitlines()
        first = y - _WRAPPED_LINE * (len(lines) - 1) / 2 + _BASELINE * self.size / 72
        self.texts += [(x, first + _WRAPPED_LINE * index, line, look) for index, line in enumerate(lines)]

    def _legend(self) -> float:
        x, y = _EDGE, 0.12
        for series in self.series:
            text = fit_text(series, self.width - 0.4, self.size, lines=1)
            length = 0.2 + text_width(text, self.size)
            if x > _EDGE and x + length > self.width - _EDGE:
                x, y = _EDGE, y + 0.18
            self.keys.append((x + 0.05, y))
            self._write(x + 0.16, y, text)
            x += length + _GAP
        return y + 0.1 if self.series else 0.04

    def _heading(self, heading: str, top: float) -> float:
        text = fit_text(heading, self.width - 2 * _EDGE, self.size, bold=True, lines=2)
        bottom = top + _height(text) + 0.05
        self._write(_EDGE, (top + bottom) / 2 + 0.02, text, weight="bold")
        if _EDGE + text_width(heading, self.size, bold=True) > self.left:
            self.blanks.append((top, bottom, False))
        return bottom

    def _band(self, band: list[Entry], top: float, is_shaded: bool) -> float:
        first, indent = band[0], _INDENT * bool(band[0].heading)
        label = fit_text(first.label, self.label_width - indent, self.size, bold=first.summary)
        intervals = _CLOSE_LINE * len(band)
        if self.stacked:
            middle, start = top + _height(label) / 2, top + _height(label) - 0.03
            bottom = start + intervals + 0.03
            self.blanks.append((top, start, is_shaded))
        else:
            bottom = top + max(_height(label), intervals + _LINE - _CLOSE_LINE)
            middle = (top + bottom) / 2
            start = middle - intervals / 2
        self._write(_EDGE + indent, middle, label, weight="bold" if first.summary else "normal")
        self.rows += [start + _CLOSE_LINE * (index + 0.5) for index in range(len(band))]
        self.stripes += [(top, bottom, True)] * is_shaded
        return bottom


def _height(text: str) -> float:
    return _LINE + _WRAPPED_LINE * text.count("\n")


def _number_writers(entries: Sequence[Entry], is_ratio: bool) -> Iterator[Callable[[Entry], str]]:
    """In full and then, for a figure too narrow for that, without the interval."""
    if is_ratio or has_intervals(entries):
        yield lambda entry: estimate_text(entry.row, is_ratio)
        yield lambda entry: estimate_and_interval(entry.row, is_ratio)[0]
    else:
        write = aligned([entry.row.get("estimate") or 0 for entry in entries])
        yield lambda entry: UNKNOWN if entry.row.get("estimate") is None else write(entry.row["estimate"])
