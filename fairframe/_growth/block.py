"""What a method is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.roles import Roles
from fairframe._growth.density import Density, min_points
from fairframe._growth.distance import points
from fairframe._neighbors.features import Features
from fairframe._neighbors.leaves import Leaves, Rows, sort_into_leaves
from fairframe._neighbors.search import Neighbors, search

N_NEIGHBORS = 5


@dataclass
class Block:
    """Rows of one subgroup. What is derived from them is computed once, on demand."""

    subgroup: int
    number: int  # Its place among the subgroup's blocks.
    rows: pl.DataFrame
    positions: NDArray[np.int64]  # Of those rows in the table.
    roles: Roles
    # How often each row is a parent, where a method has settled that from the whole table.
    draws: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return self.rows.height

    def random(self, seed: int) -> np.random.Generator:
        """A stream that does not depend on threads, or on how the table arrived."""
        return np.random.default_rng([seed, self.subgroup, self.number])

    @cached_property
    def features(self) -> Features:
        return Features.of(self.rows, self.roles.numbers, self.roles.categories)

    @cached_property
    def leaves(self) -> Leaves:
        return sort_into_leaves(points(self.rows, self.features, self.roles))

    @cached_property
    def neighbors(self) -> Neighbors:
        return search(self.leaves, max(N_NEIGHBORS, min_points(len(self)) - 1))

    @cached_property
    def density(self) -> Density:
        return Density.search(self.leaves, self.neighbors)


@dataclass(frozen=True)
class Recipe:
    """New rows, in terms of a block's own. The last axis of every array is the new row.

    A number lies `shares` of the way from the parent's value to that of row `towards`. Both
    broadcast to (numbers, new rows). A category is that of row `donors`: (categories, new rows).
    """

    parents: Rows
    neighbors: Rows
    towards: Rows
    shares: NDArray[np.float64]
    donors: Rows
    findings: Mapping[str, float] = field(default_factory=dict)  # For the record.


@dataclass(frozen=True)
class ReadyRows:
    """New rows that need no assembling: copies, or a generator's."""

    rows: pl.DataFrame
    parents: Rows | None = None


Order = tuple[Block, int]  # A block and its quota.
Grow = Callable[[Block, int, np.random.Generator], Recipe | ReadyRows]
