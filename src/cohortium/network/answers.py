"""From a site's sums to its masked, encrypted answer, and from all answers to their total."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortium.analyses.protocol import MIN_SITES_FOR_MASKS, Sums, Total
from cohortium.arrays import Array, Matrix, Vector
from cohortium.errors import DataError, ExchangeError, StudyError
from cohortium.network import codec
from cohortium.network.exchange import MAX_FILE_BYTES
from cohortium.network.keys import PrivateKey
from cohortium.network.masks import add_masks
from cohortium.network.messages import Header, Message, sign
from cohortium.network.ring import COUNTS, Ring, ring_for_sums
from cohortium.network.roster import Roster

# Two counts precede the analysis's own: a 1, whose total shows that the masks have cancelled, and the site's token.
_N_OWN_COUNTS = 2


@dataclass(frozen=True)
class Layout:
    """The names and shapes of the arrays in an answer, which are the same at every site."""

    counts: dict[str, list[int]]
    sums: dict[str, list[int]]

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> "Layout":
        def shapes(kind: str) -> dict[str, list[int]]:
            return {name: list(arrays[name].shape) for name in sorted(arrays) if arrays[name].dtype.kind == kind}

        return cls(shapes("i"), shapes("f"))

    @property
    def n_counts(self) -> int:
        return _N_OWN_COUNTS + sum(map(math.prod, self.counts.values()))

    @property
    def n_sums(self) -> int:
        return sum(map(math.prod, self.sums.values()))

    @property
    def ring(self) -> Ring:
        return ring_for_sums(self.n_sums, self.n_counts)


@dataclass(frozen=True)
class Opened:
    """One answer as the coordinator sees it: from three sites on, `counts` and `sums` are random bytes."""

    layout: Layout
    counts: bytes
    sums: bytes
    own: dict[str, Array]
    words: list[str]


@dataclass(frozen=True)
class Added:
    total: Total
    tokens: int
    words: list[str]


def seal(sums: Sums, token: int, header: Header, key: PrivateKey, roster: Roster) -> Message:
    """`token` is added over sites like a count; see `differences.token`."""
    layout = Layout.of(sums.summed)
    ring = layout.ring
    if (size := layout.n_counts * COUNTS.width + layout.n_sums * ring.width) > MAX_FILE_BYTES:
        raise StudyError(
            f'Site "{header.site}" sent nothing: its answer would have {size:,} bytes, and the limit is '
            f"{MAX_FILE_BYTES:,}. Ask the coordinator for fewer terms, or fewer levels of `by`."
        )
    for name in layout.sums:
        if not (np.abs(sums.summed[name]) < ring.limit / len(roster.sites)).all():
            raise DataError(
                f'Site "{header.site}" has a sum that is too large to send: {sums.meanings[name]}. Look for a wild '
                "value in the table, or give the column with the largest values a larger unit at every site."
            )
    counts = np.concatenate([[1, token], *(sums.summed[name].ravel() for name in layout.counts)])
    numbers = np.concatenate([[], *(sums.summed[name].ravel() for name in layout.sums)])
    blocks = [(COUNTS, COUNTS.encode(counts)), (ring, ring.encode(numbers))]
    if len(roster.sites) >= MIN_SITES_FOR_MASKS:
        add_masks(blocks, header.site, key, roster.sites, _occasion(header))
    words = list(dict.fromkeys(sums.meanings.values()))
    body = codec.encode([layout.counts, layout.sums, *(ring.pack(rows) for ring, rows in blocks), sums.own, words])
    return sign(header, roster.coordinator.encrypt(body, _context(header)), key)


def open_answer(answer: Message, key: PrivateKey) -> Opened:
    try:
        content = codec.decode(key.decrypt(answer.body, _context(answer.header)))
    except ValueError:
        content = None
    match content:
        case [dict(count_shapes), dict(sum_shapes), bytes(counts), bytes(sums), dict(own), list(words)] if (
            all(isinstance(text, str) for text in (*count_shapes, *sum_shapes, *own, *words))
            and all(map(codec.is_shape, (*count_shapes.values(), *sum_shapes.values())))
            and all(isinstance(values, np.ndarray) for values in own.values())
        ):
            layout = Layout(count_shapes, sum_shapes)
            if (len(counts), len(sums)) == (layout.n_counts * COUNTS.width, layout.n_sums * layout.ring.width):
                return Opened(layout, counts, sums, own, words)
    raise _other_version([answer.header.site])


def add_up(answers: Mapping[str, Message], key: PrivateKey) -> Added:
    opened = {site: open_answer(answer, key) for site, answer in sorted(answers.items())}
    layouts = {site: json.dumps(vars(answer.layout)) for site, answer in opened.items()}
    usual = Counter(layouts.values()).most_common(1)[0][0]
    if odd := [site for site, layout in layouts.items() if layout != usual]:
        raise _other_version(odd)
    layout = next(iter(opened.values())).layout
    counts = COUNTS.decode(_sum(COUNTS, [answer.counts for answer in opened.values()]))
    if counts[0] != len(opened):
        raise ExchangeError(
            "The sites' masks do not cancel, so the total means nothing. Check that all sites run the same version "
            "of Cohortium, then start again with `cohortium revise`."
        )
    sums = layout.ring.decode(_sum(layout.ring, [answer.sums for answer in opened.values()]))
    arrays = _split(counts[_N_OWN_COUNTS:], layout.counts) | _split(sums, layout.sums)
    words = dict.fromkeys(text for answer in opened.values() for text in answer.words)
    return Added(Total(arrays, {site: answer.own for site, answer in opened.items()}), int(counts[1]), list(words))


def _occasion(header: Header) -> str:
    return f"{header.study} {header.round} {header.request}"


def _context(header: Header) -> bytes:
    """Binds the encrypted body to its sender, so that nobody can sign another's body as their own."""
    return f"cohortium answer {_occasion(header)} {header.signer}".encode(errors="replace")


def _sum(ring: Ring, packed: list[bytes]) -> Matrix:
    return sum(map(ring.unpack, packed[1:]), ring.unpack(packed[0]))


def _split(values: Vector, shapes: dict[str, list[int]]) -> dict[str, Any]:
    """As in `Total.of`, a single number is a scalar."""
    pieces = np.split(values, np.cumsum([math.prod(shape) for shape in shapes.values()], dtype=int))
    return {name: piece.reshape(shape)[()] for (name, shape), piece in zip(shapes.items(), pieces, strict=False)}


def _other_version(sites: list[str]) -> ExchangeError:
    names = ", ".join(f'"{site}"' for site in sites)
    return ExchangeError(
        f"The answer of site {names} does not hold the sums that the study calls for. Check that everybody runs "
        "the same version of Cohortium, then start again with `cohortium revise`."
    )
