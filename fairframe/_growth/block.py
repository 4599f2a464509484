"""What a method is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.roles import Roles
from fairframe._columns.ties import Ties, Values
from fairframe._growth.density import Density, min_points
from fairframe._growth.distance import points
from fairframe._growth.keys import FreshKeys
from fairframe._growth.parts import Counts, Parts
from fairframe._neighbors.features import Features
from fairframe._neighbors.jit import lazily
from fairframe._neighbors.leaves import Leaves, Rows, sort_into_leaves
from fairframe._neighbors.search import Neighbors, search

N_NEIGHBORS = 5

Findings = Mapping[str, NDArray[Any]]  # For the record. Each array has a place for every part.


@dataclass(frozen=True)
class Traits:
    """What is learned about a table's columns once, and travels with each of its blocks."""

    roles: Roles
    ties: Ties
    keys: FreshKeys | None = None
    weight: str | None = None


@dataclass
class Block:
    """Real rows, and how many new ones they owe. What is derived is computed once, on demand."""

    rows: pl.DataFrame
    positions: Counts  # Of those rows in the table.
    parts: Parts
    number: int  # Its place among the blocks of its first subgroup.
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

    def parents(self, candidates: NDArray[np.integer], random: np.random.Generator) -> Rows:
        return self.weighed(self.parts.in_turn(candidates, random), random)

    def weighed(self, parents: Rows, random: np.random.Generator) -> Rows:
        """The parents, with a few exchanged so that they weigh what the plan expects."""
        if self.traits.weight is None:
            return parents
        return self.parts.at_mean(self.values.numbers(self.traits.weight), parents, random)

    @lazily
    def values(self) -> Values:
        return Values(self.rows.get_columns())

    @lazily
    def features(self) -> Features:
        return Features.of(self.rows, self.traits.roles.numbers, self.traits.roles.categories)

    @lazily
    def leaves(self) -> Leaves:
        edges = self.parts.edges
        return sort_into_leaves(points(self.rows, self.features, self.traits.roles, edges), edges)

    @lazily
    def neighbors(self) -> Neighbors:
        """Never of the same person, or what is that person's own could not move."""
        k = max(N_NEIGHBORS, int(min_points(self.parts.sizes).max()) - 1)
        return search(self.leaves, k, people=self.traits.roles.people.numbers(self.rows))

    def density(self, most_noise: float | None = None) -> Density:
        return Density.search(self.leaves, self.neighbors, self.parts, most_noise)


@dataclass(frozen=True)
class Draft:
    """New rows, part by part, before they are checked."""

    rows: Values
    donors: Values  # The real row that each one falls back to.
    changed: dict[str, NDArray[np.bool_]]  # Where a column may differ from the donor's.
    parents: Rows | None = None
    neighbors: Rows | None = None
    findings: Findings = field(default_factory=dict)

    @classmethod
    def of_copies(cls, block: Block, parents: Rows) -> "Draft":
        """A copy of a real row is always valid, so that is how every new row starts."""
        copies, roles = block.rows[pl.Series(parents.astype(np.uint32))], block.traits.roles
        blank = {*roles.identifiers, *roles.ignored}
        columns = [nulls_like(c) if c.name in blank else c for c in copies.get_columns()]
        return cls(Values(columns), Values(columns), {}, parents)

    def change(self, name: str, column: pl.Series, where: NDArray[np.bool_]) -> None:
        """Give some rows these values of a column, and the rest their donors'."""
        if not where.all():
            column = column.zip_with(pl.Series(where), self.donors[name])
        self.rows[name], self.changed[name] = column, where

    def go_back(self, names: Iterable[str], where: NDArray[np.bool_]) -> set[str]:
        """Give some rows their donors' values of these columns. Returns those that this changes."""
        undone = {n for n in names if n in self.changed and (self.changed[n] & where).any()}
        for name in undone:
            self.change(name, self.rows[name], self.changed[name] & ~where)
        return undone


def nulls_like(column: pl.Series, n: int | None = None) -> pl.Series:
    return column.alias("").clear(len(column) if n is None else n).alias(column.name)


Grow = Callable[[Block, np.random.Generator], Draft]
