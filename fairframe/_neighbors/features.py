"""A frame's feature columns as arrays, and as points whose L1 distance is Gower's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._neighbors.jit import kernel
from fairframe._neighbors.leaves import Points, Rows
from fairframe._tables.table import values_of

# At least 1 away from any value, and a gap counts for at most 1.
MISSING = -2.0


@dataclass(frozen=True)
class Features:
    """Both arrays are (columns, rows)."""

    numbers: NDArray[np.float64]  # NaN where null, NaN or infinite.
    codes: Rows  # Categories, numbered as they first appear. Null is one of them.

    @classmethod
    def of(
        cls, frame: pl.DataFrame, numbers: Sequence[str], categories: Sequence[str]
    ) -> "Features":
        """From the columns that `Roles` names."""
        values = np.empty((len(numbers), frame.height))
        for row, name in zip(values, numbers, strict=True):
            row[:] = _as_floats(values_of(frame, name))
        values[np.isinf(values)] = np.nan
        codes = np.empty((len(categories), frame.height), dtype=np.int32)
        for column, name in zip(codes, categories, strict=True):
            column[:], _ = factorize(values_of(frame, name).to_frame().hash_rows().to_numpy())
        return cls(values, codes)

    def points(self, edges: NDArray[np.int64] | None = None) -> Points:
        """Numbers scaled to their range, then codes. Two codes that differ are at least 1 apart.

        The rows from one of the `edges` to the next have a range of their own.
        """
        halves = self.numbers / 2  # The range of two finite floats can overflow.
        edges = np.array([0, halves.shape[1]]) if edges is None else edges

        def extremes(find: np.ufunc) -> NDArray[np.float64]:
            found = find.reduceat(halves, edges[:-1], axis=1)
            return found if len(edges) == 2 else np.repeat(found, np.diff(edges), axis=1)

        halves -= extremes(np.fmin)
        ranges = extremes(np.fmax)
        halves /= np.where(ranges > 0, ranges, 1)
        return np.concatenate([np.fmax(halves, MISSING), self.codes], dtype=np.float32)


def _as_floats(column: pl.Series) -> NDArray[np.floating]:
    """A column's values or, where floats are too coarse for those, their rise above the least."""
    is_plain = column.dtype.is_integer() or column.dtype.is_float()
    physical = column if is_plain else column.to_physical()  # That call costs a whole query.
    values = physical.cast(pl.Float64).to_numpy()
    if column.dtype.is_float() or not (np.abs(values) >= 2**53).any():
        return values
    return rise(pl.select(pl.lit(physical).min()).to_series(), physical).to_numpy()


def rise(low: pl.Series, high: pl.Series) -> pl.Series:
    """`high - low` as floats, for integers of any width. Halving first cannot overflow."""
    two = pl.Series([2], dtype=low.dtype)  # 128-bit Series do not take Python integers.
    halves = (high // two - low // two).cast(pl.Float64)
    return 2 * halves + ((high % two).cast(pl.Float64) - (low % two).cast(pl.Float64))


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
