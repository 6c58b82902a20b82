"""Numbers as a journal prints them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

MINUS = "\N{MINUS SIGN}"
UNKNOWN = "\N{EM DASH}"
_LARGEST_EXPONENT = 700  # Beyond it exp() overflows.
_MOST_DECIMALS, _WIDEST_IN_FULL = 6, 1e6


def number(value: float, digits: int = 3) -> str:
    """At least `digits` significant digits, and every digit of a count."""
    if isinstance(value, int) or (float(value).is_integer() and abs(value) < 1e12):
        return f"{int(value):,}".replace("-", MINUS)
    if not 1e-4 <= abs(value) < 1e12:
        return _scientific(value, digits)
    return _fixed(value, max(0, digits - 1 - math.floor(math.log10(abs(value)))))


def aligned(values: Sequence[float]) -> Callable[[float], str]:
    """A writer that gives a column's numbers the same decimals: three digits for its largest, or two for its middle."""
    sizes = sorted(abs(value) for value in values if value)
    if all(float(size).is_integer() for size in sizes) or not 1e-3 <= sizes[-1] < 1e12:
        return number
    decimals = max(_decimals_for(sizes[-1] / 10), min(_decimals_for(sizes[len(sizes) // 2]), 3))
    return lambda value: _fixed(value, decimals)


def percent(fraction: float, decimals: int = 1) -> str:
    return _fixed(100 * fraction, decimals) + "%"


def p_value(value: float | None) -> str:
    if value is None:
        return ""
    if value < 0.001:
        return "<0.001"
    if value > 0.99:
        return ">0.99"
    return f"{value:.3f}" if value < 0.1 else f"{value:.2f}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def exp(value: float) -> float:
    return math.exp(value) if value < _LARGEST_EXPONENT else math.inf


def estimate_and_interval(row: Mapping[str, Any], is_ratio: bool, key: str = "estimate") -> tuple[str, str]:
    """ "1.52" and "1.20 to 1.93", from a row on the linear scale. A wide interval gets few decimals."""
    if row.get(key) is None:
        return UNKNOWN, ""
    values: list[Any] = [row.get(name) for name in (key, "conf_low", "conf_high")]
    values = [exp(value) if is_ratio and value is not None else value for value in values]
    point, low, high = values
    if low is None and high is None:
        return (_ratio(point, 2) if is_ratio else number(point)), ""
    width = high - low if low is not None and high is not None else abs(point)
    decimals, ratio_decimals = _decimals_for(width), max(2, _decimals_for(4 * width))

    def text(value: float | None, unbounded: str) -> str:
        if value is None:
            return unbounded
        if is_ratio:
            return _ratio(value, ratio_decimals)
        if decimals > _MOST_DECIMALS or width >= _WIDEST_IN_FULL:
            return _scientific(value, 3 + max(0, math.floor(math.log10(abs(value) / width or 1))))
        return _fixed(value, decimals)

    return text(point, ""), f"{text(low, '0' if is_ratio else f'{MINUS}∞')} to {text(high, '∞')}"


def estimate_text(row: Mapping[str, Any], is_ratio: bool, key: str = "estimate", label: str = "") -> str:
    """ "1.52 (1.20 to 1.93)", or with `label="95% CI "`, "1.52 (95% CI 1.20 to 1.93)"."""
    point, interval = estimate_and_interval(row, is_ratio, key)
    return f"{point} ({label}{interval})" if interval else point


def _decimals_for(width: float) -> int:
    """Enough to show an interval's width to two digits."""
    return max(0, 1 - math.floor(math.log10(width))) if 0 < width < math.inf else 2


def _ratio(value: float, decimals: int) -> str:
    if not 1e-4 <= value < 1e6:
        return _scientific(value, 2)
    if value >= 10 and decimals <= 2:
        return _fixed(value, 1 if value < 100 else 0)
    return _fixed(value, min(12, max(decimals, _decimals_for(value))))


def _fixed(value: float, decimals: int) -> str:
    return f"{value:z,.{decimals}f}".replace("-", MINUS)


def _scientific(value: float, digits: int) -> str:
    if value == 0 or math.isinf(value):
        return {0: "0", math.inf: "∞", -math.inf: f"{MINUS}∞"}[value]
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{mantissa}e{int(exponent)}".replace("-", MINUS)
