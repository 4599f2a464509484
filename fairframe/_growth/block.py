"""What a method is given, and what it gives back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.amounts import Counts, Flags
from fairframe._columns.ties import Values
from fairframe._growth.traits import Traits
from fairframe._neighbors.density import Density, min_points
from fairframe._neighbors.jit import lazily
from fairframe._neighbors.leaves import Leaves, Rows, sort_into_leaves
from fairframe._neighbors.search import Neighbors, search

N_NEIGHBORS = 5  # As in SMOTE.
_EXCHANGES = 6  # Rounds of `Parts.at_mean`. Each closes most of what the last one left.


@dataclass(frozen=True)
class Parts:
    """A block's rows in runs, each from one subgroup. Each array has a place for every part."""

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


@dataclass
class Block:
    """Real rows, and how many new ones they owe. What is derived is computed once, on demand."""

    rows: pl.DataFrame
    positions: Counts  # Of those rows in the table.
    parts: Parts
    number: int  # The place of its first part among those of that subgroup.
    traits: Traits
    # How often each row is a parent, where a method has settled that from the whole table.
    draws: Counts | None = None

    def __len__(self) -> int:
        return self.rows.height

    def random(self, seed: int) -> np.random.Generator:
        """A stream that does not depend on threads, or on how the table arrived."""
        return np.random.default_rng([seed, int(self.parts.subgroups[0]), self.number])

    def take(self, rows: NDArray[np.integer], parts: Parts, draws: Counts | None = None) -> "Block":
        taken = self.rows[pl.Series(rows.astype(np.uint32))]
        return replace(self, rows=taken, positions=self.positions[rows], parts=parts, draws=draws)

    def parents(self, random: np.random.Generator) -> Rows:
        """Those of `draws`, or else random rows. None comes twice before all have come once."""
        if self.draws is None:
            return self.parts.first(random.permutation(len(self)))
        return np.repeat(np.arange(len(self), dtype=np.int32), self.draws)

    def weighed(self, parents: Rows, random: np.random.Generator) -> Rows:
        """The parents, with a few exchanged so that they weigh what the plan expects."""
        if self.traits.weight is None:
            return parents
        return self.parts.at_mean(self.values.numbers(self.traits.weight), parents, random)

    @lazily
    def values(self) -> Values:
        return Values(self.rows.get_columns())

    @lazily
    def leaves(self) -> Leaves:
        return sort_into_leaves(self.traits.points(self.rows, self.parts.edges), self.parts.edges)

    @lazily
    def neighbors(self) -> Neighbors:
        """Never of the same person, or what is that person's own could not move."""
        k = max(N_NEIGHBORS, int(min_points(self.parts.sizes).max()) - 1)
        return search(self.leaves, k, people=self.traits.roles.people.numbers(self.rows))

    def density(self, most_noise: float | None = None) -> Density:
        return Density.search(self.leaves, self.neighbors, self.parts.edges, most_noise)


@dataclass(frozen=True)
class Draft:
    """New rows, part by part, before they are checked."""

    rows: Values
    donors: Values  # The real row that each one falls back to.
    changed: dict[str, Flags]  # Where a column may differ from the donor's.
    parents: Rows | None = None
    neighbors: Rows | None = None
    findings: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # By part, for the record.

    @classmethod
    def of_copies(cls, block: Block, parents: Rows) -> "Draft":
        """A copy of a real row is always valid, so that is how every new row starts."""
        copies, roles = block.rows[pl.Series(parents.astype(np.uint32))], block.traits.roles
        blank = {*roles.identifiers, *roles.ignored}
        columns = [nulls_like(c) if c.name in blank else c for c in copies.get_columns()]
        return cls(Values(columns), Values(columns), {}, parents)

    def change(self, name: str, column: pl.Series, where: Flags) -> None:
        """Give some rows these values of a column, and the rest their donors'."""
        if not where.all():
            column = column.zip_with(pl.Series(where), self.donors[name])
        self.rows[name], self.changed[name] = column, where

    def go_back(self, names: Iterable[str], where: Flags) -> Flags:
        """Give some rows their donors' values of these columns. Returns the rows that change."""
        is_undone = np.zeros_like(where)
        for name in self.changed.keys() & names:
            if (own := self.changed[name] & where).any():
                self.change(name, self.rows[name], self.changed[name] ^ own)
                is_undone |= own
        return is_undone

    def differs(self, names: Iterable[str]) -> Flags:
        """The rows in which any of these columns may not be the donor's."""
        masks = [self.changed[name] for name in self.changed.keys() & names]
        return np.logical_or.reduce([np.zeros(self.rows.height, dtype=bool), *masks])


def nulls_like(column: pl.Series, n: int | None = None) -> pl.Series:
    return column.alias("").clear(len(column) if n is None else n).alias(column.name)
