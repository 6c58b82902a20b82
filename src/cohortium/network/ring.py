"""Numbers as wide fixed-point integers that wrap around, on which masks cancel exactly."""

from dataclasses import dataclass

import numpy as np

from cohortium.arrays import Matrix, Vector

_LIMB_BITS = 32
_LIMB = np.dtype("<u4")

# Sums take the widest ring that keeps a message small. The narrowest holds 53 bits from 4e-28 up to 1e43.
_FEWEST_LIMBS = 9
_MOST_LIMBS = 16
_BYTES_AIMED_AT = 190_000


@dataclass(frozen=True)
class Ring:
    """Integers modulo 2^(32 limbs), in units of 2^-fraction_bits.

    A number is a row of limbs, lowest first. They are held in 64 bits, so that rows can be added freely and
    carried once, in `pack`.
    """

    limbs: int
    fraction_bits: int

    @property
    def width(self) -> int:
        """Bytes a number."""
        return self.limbs * _LIMB.itemsize

    @property
    def limit(self) -> float:
        """A total must be smaller than this in size."""
        return 2.0 ** (self.limbs * _LIMB_BITS - 1 - self.fraction_bits)

    def encode(self, values: Vector) -> Matrix:
        if not self.fraction_bits:
            return self.unpack(values.astype("<i8").tobytes())
        rest = np.ldexp(values, self.fraction_bits)
        rows = np.empty((len(values), self.limbs), np.int64)
        for limb in reversed(range(self.limbs)):
            # Scaling by a power of two, truncating, and taking off the leading bits are all exact.
            digits = np.trunc(np.ldexp(rest, -limb * _LIMB_BITS))
            rest -= np.ldexp(digits, limb * _LIMB_BITS)
            rows[:, limb] = digits
        return rows

    def decode(self, rows: Matrix) -> Vector:
        """The nearest double to each number, or the count."""
        packed, unit = self.pack(rows), 1 << self.fraction_bits
        if not self.fraction_bits:
            return np.frombuffer(packed, "<i8").astype(np.int64)
        numbers = (packed[start : start + self.width] for start in range(0, len(packed), self.width))
        return np.array([int.from_bytes(number, "little", signed=True) / unit for number in numbers])

    def pack(self, rows: Matrix) -> bytes:
        rows = rows.copy()
        for limb in range(1, self.limbs):
            rows[:, limb] += rows[:, limb - 1] >> _LIMB_BITS
        return rows.astype(_LIMB).tobytes()

    def unpack(self, packed: bytes) -> Matrix:
        return np.frombuffer(packed, _LIMB).reshape(-1, self.limbs).astype(np.int64)


COUNTS = Ring(2, 0)


def ring_for_sums(n_sums: int, n_counts: int) -> Ring:
    room = (_BYTES_AIMED_AT - n_counts * COUNTS.width) // _LIMB.itemsize
    limbs = min(max(room // max(n_sums, 1), _FEWEST_LIMBS), _MOST_LIMBS)
    return Ring(limbs, limbs * _LIMB_BITS // 2)
