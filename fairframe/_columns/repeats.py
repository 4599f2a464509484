"""How a column's values repeat, and whether the rows that share one could be one person."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

Numbers = NDArray[np.int64]

_MOST_SPIKES = 3
_LEAST_CLASHES = 7  # Chance must predict this many before their absence means anything.
_SLIPS = 0.1  # Of those that chance predicts. A person's group is sometimes recorded in two ways.


@dataclass(frozen=True)
class Repeats:
    """A column without its nulls, in a sample that is `share` of the table."""

    column: pl.Series
    counts: Numbers  # Of each value.
    rows: Numbers  # The column's rows, value by value.
    groups: Numbers  # Of those rows.
    share: float

    @classmethod
    def of(cls, column: pl.Series, groups: Numbers, share: float) -> "Repeats":
        hashes = column.to_frame().hash_rows().to_numpy()  # `Series.hash` costs a whole query.
        rows = np.argsort(hashes)
        if column.has_nulls():
            rows = rows[column.is_not_null().to_numpy()[rows]]
        hashes, is_edge = hashes[rows], np.ones(len(rows) + 1, dtype=bool)
        is_edge[1:-1] = hashes[1:] != hashes[:-1]
        edges = is_edge.nonzero()[0]
        return cls(column, edges[1:] - edges[:-1], rows, groups[rows], share)

    def without(self, is_dropped: NDArray[np.bool_]) -> "Repeats":
        """`is_dropped` has a flag for each value."""
        if not is_dropped.any():
            return self
        is_kept = np.repeat(~is_dropped, self.counts)
        rows, groups = self.rows[is_kept], self.groups[is_kept]
        return Repeats(self.column, self.counts[~is_dropped], rows, groups, self.share)

    @property
    def is_spike(self) -> NDArray[np.bool_]:
        """Marks a few values that are far commoner than the rest, as -1 and "unknown" are."""
        if self.n_values <= _MOST_SPIKES:
            return np.zeros(self.n_values, dtype=bool)
        return self.counts > 3 * np.partition(self.counts, -_MOST_SPIKES - 1)[-_MOST_SPIKES - 1] + 2

    @cached_property
    def firsts(self) -> Numbers:
        """One row for each value."""
        return self.rows[self.starts]

    @cached_property
    def values(self) -> pl.Series:
        return self.column[self.firsts]

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def n_values(self) -> int:
        return len(self.counts)

    @cached_property
    def starts(self) -> Numbers:
        """Where each value's rows start."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def rows_each(self) -> float:
        """How many rows of the whole table hold the value of an average row."""
        return 1 + float(self.counts @ (self.counts - 1)) / self.n_rows / self.share

    @cached_property
    def is_shared(self) -> NDArray[np.bool_]:
        """For each value, whether rows of two groups hold it."""
        lowest = np.minimum.reduceat(self.groups, self.starts)
        return lowest != np.maximum.reduceat(self.groups, self.starts)

    @cached_property
    def follows_people(self) -> bool | None:
        """Whether the rows of a value are of one group, far beyond chance.

        None where too few values repeat to tell, or nearly all rows are of one group.
        """
        shares = np.bincount(self.groups) / self.n_rows
        by_chance = (1 - shares @ shares) * (self.n_rows - self.n_values)
        if by_chance < _LEAST_CLASHES:
            return None
        changes = self.groups[1:] != self.groups[:-1]
        clashes = changes.sum() - changes[self.starts[1:] - 1].sum()
        return bool(clashes <= _SLIPS * (by_chance - _LEAST_CLASHES))
