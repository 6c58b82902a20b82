"""Measuring and wrapping text in the figures' font, so that a figure can be laid out without drawing it."""

from functools import cache

_MOST_LETTERS = 400
# The first that is installed sets the text; later ones supply the letters that it lacks.
_FONTS = ("Arial", "Liberation Sans", "DejaVu Sans", "Noto Sans CJK JP", "Microsoft YaHei", "Arial Unicode MS")


@cache
def fonts() -> list[str]:
    from matplotlib.font_manager import fontManager

    installed = {font.name for font in fontManager.ttflist}
    return [name for name in _FONTS if name in installed]


def text_width(text: str, size: float, bold: bool = False) -> float:
    """Inches. Kerning is left out, so this errs on the wide side."""
    return sum(_advance(letter, bold) for letter in text[:_MOST_LETTERS]) * size / 72


def fit_text(text: str, inches: float, size: float, bold: bool = False, lines: int = 3) -> str:
    """Wrap at spaces and at the joints of a term's name. What needs more than `lines` loses its middle."""
    rest = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    done: list[str] = []
    while rest and text_width(rest, size, bold) > inches:
        if len(done) == lines - 1:
            head = _fitting(rest, inches / 2, size, bold)
            tail = _fitting(rest[::-1], inches / 2 - text_width("…", size, bold), size, bold)
            rest = f"{rest[:head]}…{rest[-tail:]}"
            break
        most = _fitting(rest, inches, size, bold)
        joints = [at for at in range(most // 3 + 1, most + 1) if rest[at - 1] in " :_-/," or rest[at : at + 1] in " ["]
        cut = joints[-1] if joints else most
        done.append(rest[:cut].rstrip())
        rest = rest[cut:].lstrip()
    return "\n".join([*done, rest] if rest else done)


def _fitting(text: str, inches: float, size: float, bold: bool) -> int:
    """How many of the first letters fit; at least one."""
    for index, letter in enumerate(text):
        inches -= text_width(letter, size, bold)
        if inches < 0:
            return max(index, 1)
    return len(text)


@cache
def _advance(letter: str, bold: bool) -> float:
    """In ems."""
    from matplotlib.font_manager import FontProperties, findfont, get_font
    from matplotlib.ft2font import LoadFlags

    font = get_font(findfont(FontProperties(family=fonts()[:1], weight="bold" if bold else "normal")))
    if not font.get_char_index(ord(letter)):
        return 1.0
    font.set_size(100, 72)
    return font.load_char(ord(letter), LoadFlags.NO_HINTING).linearHoriAdvance / 65536 / 100
