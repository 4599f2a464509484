"""A block's rows in runs, each from one subgroup. Parts share a block's costs, and no row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairframe._neighbors.jit import lazily
from fairframe._neighbors.leaves import Rows

Counts = NDArray[np.int64]

_EXCHANGES = 6  # Rounds. Each closes most of what the last one left.


@dataclass(frozen=True)
class Parts:
    """Each array has a place for every part. No part is empty."""

    subgroups: Counts
    sizes: Counts
    quotas: Counts

    def __len__(self) -> int:
        return len(self.sizes)

    @lazily
    def edges(self) -> Counts:
        """Where each part starts, and where the last one ends."""
        return np.append(0, np.cumsum(self.sizes))

    @lazily
    def of_rows(self) -> Rows:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    @lazily
    def of_new_rows(self) -> Rows:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.quotas)

    def total(self, by_row: NDArray[Any]) -> Counts:
        """The sum over each part."""
        return np.add.reduceat(by_row, self.edges[:-1], dtype=np.int64)

    def grouped(self, rows: NDArray[np.integer]) -> Rows:
        """Some rows part by part, and otherwise in the order given."""
        narrow = self.of_rows[rows].astype(np.min_scalar_type(len(self)))  # For a radix sort.
        return rows[np.argsort(narrow, kind="stable")].astype(np.int32)

    def first(self, rows: NDArray[np.integer]) -> Rows:
        """The first of some rows in each part, up to its quota. If too few, they go round again."""
        held, own = np.bincount(self.of_rows[rows], minlength=len(self)), self.of_new_rows
        turns = np.arange(len(own)) - (np.cumsum(self.quotas) - self.quotas)[own]
        if (self.quotas > held).any():
            turns %= held[own]
        return self.grouped(rows)[(np.cumsum(held) - held)[own] + turns]

    def at_mean(self, weights: NDArray[Any], parents: Rows, random: np.random.Generator) -> Rows:
        """Exchange parents for other rows, until their mean weight is about that of their part."""
        own, n = self.of_rows[parents], len(self)
        wanted = np.bincount(self.of_rows, weights) / self.sizes * self.quotas
        firsts = (np.cumsum(self.quotas) - self.quotas)[own]
        for _ in range(_EXCHANGES):
            lacking = (wanted - np.bincount(own, weights[parents], n))[own]
            others = (self.edges[own] + random.integers(self.sizes[own])).astype(np.int32)
            gains = (weights[others] - weights[parents]) * np.sign(lacking)
            gains[(gains < 0) | (gains > 2 * np.abs(lacking))] = 0
            before = np.cumsum(gains) - gains
            helps = (gains > 0) & (before - before[firsts] + gains / 2 < np.abs(lacking))
            parents = np.where(helps, others, parents)
        return parents
