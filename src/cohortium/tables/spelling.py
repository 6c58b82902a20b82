"""When two pieces of text mean the same, and how to quote one in a message."""

import re
import unicodedata
from collections.abc import Sequence

from cohortium.errors import printable

MISSING_MARKS = ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "NULL", "\\N", ".")
"""In any letter case, and unless the study declares the text as a level. "None" is not one: it is often an answer."""

TRUTH_WORDS = {"false": 0, "true": 1, "no": 0, "yes": 1}
TRUTH_LETTERS = {"f": 0, "t": 1, "n": 0, "y": 1}

_FOLDED_MISSING_MARKS = frozenset(mark.casefold() for mark in MISSING_MARKS)
# A word processor's or spreadsheet's corrections of what was typed.
_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----", "\u200b\ufeff")
_LONGEST_QUOTE = 60


def folded(text: str) -> str:
    """Without letter case, stray spaces or a choice among Unicode's forms."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_TYPED).casefold().split())


def folded_name(name: str) -> str:
    """As `folded`, and "Follow-up days" is follow_up_days, as R, SAS and Stata rename it."""
    return re.sub(r"(?<=[^\W_])[ _.-]+(?=[^\W_])", "_", folded(name))


def is_missing(text: str) -> bool:
    return text.strip().casefold() in _FOLDED_MISSING_MARKS


def quoted(value: object) -> str:
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    text = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
    return f'"{printable(text)}"'


def listed(values: Sequence[object], most: int = 12) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + more
