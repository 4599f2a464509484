"""A frame's feature columns as arrays, and as points whose L1 distance is Gower's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._neighbors.jit import kernel
from fairframe._neighbors.leaves import Points, Rows
from fairframe._tables.table import values_of

# At least 1 away from any value, and a gap counts for at most 1.
MISSING = -2.0


class Features(NamedTuple):
    """Both arrays are (columns, rows)."""

    numbers: NDArray[np.float64]  # NaN where null, NaN or infinite.
    codes: Rows

    @classmethod
    def of(
        cls, frame: pl.DataFrame, numbers: Sequence[str], categories: Sequence[str]
    ) -> "Features":
        values = np.array([values_of(frame, name).cast(pl.Float64).to_numpy() for name in numbers])
        values[np.isinf(values)] = np.nan
        codes = np.array([codes_of(values_of(frame, name)) for name in categories], np.int32)
        n_rows = frame.height
        return cls(values.reshape(len(numbers), n_rows), codes.reshape(len(categories), n_rows))

    def points(self, edges: NDArray[np.int64] | None = None) -> Points:
        """Numbers scaled to their range, then codes. Two codes that differ are at least 1 apart.

        The rows from one of the `edges` to the next have a range of their own.
        """
        halves = self.numbers / 2  # The range of two finite floats can overflow.
        edges = np.array([0, halves.shape[1]]) if edges is None else edges
        lows, highs = (end.reduceat(halves, edges[:-1], axis=1) for end in (np.fmin, np.fmax))
        halves -= np.repeat(lows, np.diff(edges), axis=1)
        halves /= np.repeat(np.where(highs > lows, highs - lows, 1), np.diff(edges), axis=1)
        return np.concatenate([np.fmax(halves, MISSING, out=halves), self.codes], dtype=np.float32)


def codes_of(column: pl.Series) -> Rows:
    """The values, numbered as they first appear. Null is one of them."""
    return factorize(column.to_frame().hash_rows().to_numpy())[0]


def factorize(keys: NDArray[np.uint64]) -> tuple[Rows, Rows]:
    """Number the keys as they first appear. Gives each row's code, and each code's first row."""
    codes, firsts = np.empty((2, len(keys)), dtype=np.int32)
    slots = np.zeros(2 << len(keys).bit_length(), dtype=np.int32)
    keys = keys.view()
    keys.flags.writeable = False  # numba would compile writable arrays separately.
    return codes, firsts[: _factorize(keys, slots, codes, firsts)]


@kernel
def _factorize(keys: NDArray[np.uint64], slots: Rows, codes: Rows, firsts: Rows) -> int:
    n_codes, last_slot = 0, len(slots) - 1
    for row in range(len(keys)):
        key = keys[row]
        mixed = (key ^ key >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(mixed >> np.uint64(32)) & last_slot
        while slots[slot] and keys[firsts[slots[slot] - 1]] != key:
            slot = (slot + 1) & last_slot
        if not slots[slot]:
            firsts[n_codes] = row
            n_codes += 1
            slots[slot] = n_codes
        codes[row] = slots[slot] - 1
    return n_codes
