"""Whether a site's table has changed, and by how many patients, whatever the order of its rows."""

import base64
import hashlib
import json
from dataclasses import dataclass

import numpy as np

from cohortium.arrays import Vector
from cohortium.network.keys import PrivateKey
from cohortium.study import Study
from cohortium.tables import Design

_BUCKET_BITS = 12
_BLOCK_ROWS = 32_768  # Stays in the processor's cache.
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@dataclass(frozen=True)
class Fingerprint:
    tag: str
    """Equal for equal tables within one revision. It is keyed, so it may leave the site."""
    columns: str
    """Sketches can be compared if this is equal."""
    sketch: str
    """Rows fall in buckets by their hash, and each bucket has a checksum. It stays in the ledger."""
    n_rows: int

    @classmethod
    def of(cls, design: Design, study: Study, key: PrivateKey) -> "Fingerprint":
        labels = sorted({column.name for column in study.columns if column.kind == "label"} & design.columns.keys())
        names = sorted(design.columns.keys() - labels)
        seed = np.frombuffer(key.tag(b"rows"), np.uint64)[0]
        rows = _row_hashes(design, names, seed)
        buckets = _sums_by(rows >> np.uint64(64 - _BUCKET_BITS), rows, 1 << _BUCKET_BITS)
        # A label's codes are arbitrary: only which rows share one counts.
        groups = [int(_mixed(_sums_by(design.columns[name] + 1, rows)).sum()) for name in labels]
        rest = [study.hash, groups, design.n_dropped, sorted(design.dropped.items()), repr(design.provenance)]
        return cls(
            key.tag(buckets.tobytes() + json.dumps(rest).encode()).hex()[:32],
            hashlib.sha256(json.dumps([sorted(design.terms), names, design.offset is None]).encode()).hexdigest()[:16],
            base64.b64encode(buckets.astype("<u2").tobytes()).decode(),
            design.n_rows,
        )

    def rows_changed(self, other: "Fingerprint") -> int | None:
        """At least this many rows were added or removed; an edit does both. None if that cannot be told."""
        if self.columns != other.columns:
            # A new covariate that one patient lacks takes that patient out of the sums of all the others.
            return abs(self.n_rows - other.n_rows) or None
        ours, theirs = (np.frombuffer(base64.b64decode(each.sketch), "<u2") for each in (self, other))
        return int(np.count_nonzero(ours != theirs))


def _row_hashes(design: Design, names: list[str], seed: np.uint64) -> Vector:
    """These detect change. They protect nothing: what leaves the site is an HMAC."""
    columns = [(design.x[:, index], design.origin[index]) for index in np.argsort(design.terms)]
    columns += [(design.columns[name], 0.0) for name in names]
    columns += [] if design.offset is None else [(design.offset, 0.0)]
    hashes = np.full(design.n_rows, seed)
    for start in range(0, design.n_rows, _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        block = hashes[rows]
        for values, origin in columns:
            block ^= np.add(values[rows], origin, dtype=np.float64).view(np.uint64)
            _mixed(block)
    return _mixed(hashes)


def _mixed(hashes: Vector) -> Vector:
    """In place. A whole number's bits are all in the upper half of a double, hence the shift on both sides."""
    hashes ^= hashes >> _HALF
    hashes *= _ODD
    hashes ^= hashes >> _HALF
    return hashes


def _sums_by(groups: Vector, hashes: Vector, size: int = 0) -> Vector:
    groups = groups.astype(np.intp)
    sums = np.zeros(size or groups.max(initial=0) + 1, np.uint64)
    np.add.at(sums, groups, hashes)
    return sums
