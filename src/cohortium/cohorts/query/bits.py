"""Each code set is one bit, so that a record is read once however many sets it belongs to."""

from collections import defaultdict
from collections.abc import Iterable

BITS_IN_A_WORD = 62  # well inside a signed 64-bit integer


class Bits:
    def __init__(self, names: Iterable[str]) -> None:
        self.places = {name: divmod(position, BITS_IN_A_WORD) for position, name in enumerate(names)}
        self.words = range(1 + max((word for word, _ in self.places.values()), default=0))

    def masks(self, names: Iterable[str]) -> dict[int, int]:
        """By word."""
        masks: dict[int, int] = defaultdict(int)
        for name in names:
            word, bit = self.places[name]
            masks[word] |= 1 << bit
        return masks

    def test(self, names: Iterable[str]) -> str:
        """SQL that is true of a record in any of the sets."""
        return any_of(f"(sets{word} & {mask}) <> 0" for word, mask in self.masks(names).items())


def any_of(conditions: Iterable[str]) -> str:
    listed = list(conditions)
    return listed[0] if len(listed) == 1 else f"({' OR '.join(listed)})"
