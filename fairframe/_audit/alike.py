"""Finds the people who are most like some others, in time that follows the table's length."""

from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.features import RealRows
from fairframe._errors import FairframeError
from fairframe._neighbors.features import Features
from fairframe._neighbors.jit import in_parallel
from fairframe._neighbors.leaves import Points, sort_into_leaves
from fairframe._neighbors.search import Neighbors, search

_NEIGHBORS = 5  # As in AIF360's consistency.
_BLOCK_ROWS = 1 << 18  # A tree of more rows outgrows the processor's cache, and slows down.
_ROWS_PER_ASKED = 16  # Every block is searched for all who are asked, so many need large ones.
_RUN = 16  # This many values of a column share a line of that cache.


@dataclass(frozen=True)
class Alike:
    """The people who have a decision, as `rows` of `RealRows`, and as points in the same order."""

    rows: pl.DataFrame
    points: Points
    seed: int

    @classmethod
    def of(cls, real: RealRows, seed: int, *more: str) -> "Alike":
        """`rows` keeps `selected` and any `more` columns. The numbers' points come first."""
        numbers = [real.aliases[name] for name in real.roles.numbers]
        categories = [real.aliases[name] for name in real.roles.categories]
        roles = [*(([alias], []) for alias in numbers), *(([], [alias]) for alias in categories)]
        rows = real.rows.select("selected", *more, *numbers, *categories).collect()
        rows = rows.drop_nulls("selected")
        if not roles or rows.height < 2:
            raise FairframeError(
                "Finding people who are alike needs two rows or more, and a column to compare "
                "them by that is not sensitive, an outcome or an identifier."
            )
        points = np.empty((len(roles), rows.height), dtype=np.float32)
        found = in_parallel(lambda role: Features.of(rows, *role).points()[0], roles)
        for column, values in zip(points, found, strict=True):  # A few at a time, to spare memory.
            column[:] = values
        return cls(rows.select("selected", *more), points, seed)

    def nearest(
        self, asked: NDArray[np.integer], k: int, among: NDArray[np.bool_] | None = None
    ) -> Neighbors:
        """The `k` nearest other rows of each of `asked`, from the rows marked in `among`, or all.

        Of equally near rows the search prefers the earliest, and a table may be sorted by outcome.
        So the rows are dealt into blocks at random, and `asked` should be in random order too.
        """
        n_runs = -(-self.rows.height // _RUN)
        is_other = np.zeros(n_runs * _RUN, dtype=bool)
        is_other[: self.rows.height] = True if among is None else among
        is_offered = is_other[asked]
        is_other[asked] = False
        n_blocks = 1 + int(is_other.sum()) // max(_BLOCK_ROWS, _ROWS_PER_ASKED * len(asked))
        blocks = np.array_split(np.random.default_rng(self.seed).permutation(n_runs), n_blocks)

        def search_block(block: int) -> Neighbors:
            others = (blocks[block][:, None] * _RUN + np.arange(_RUN)).ravel()
            others = np.random.default_rng([self.seed, block]).permutation(others[is_other[others]])
            rows = np.concatenate([asked, others], dtype=np.int32)
            offered = np.concatenate([is_offered & (block == 0), np.ones(len(others), dtype=bool)])
            leaves = sort_into_leaves(self.points.take(rows, axis=1))
            found = search(leaves, k, np.arange(len(asked)), offered)
            return Neighbors(rows[found.rows], found.distances)

        found = in_parallel(search_block, range(n_blocks))
        rows, distances = map(np.hstack, zip(*found, strict=True))
        best = distances.argsort(axis=1, kind="stable")[:, :k]
        return Neighbors(*(np.take_along_axis(side, best, axis=1) for side in (rows, distances)))


def consistency(real: RealRows, sample: int | None, seed: int) -> pl.DataFrame:
    """Whether people who are alike get the same decision.

    A sampled row still finds its neighbours among all the rows, so sampling adds no bias.
    """
    alike = Alike.of(real, seed)
    selected = alike.rows["selected"].to_numpy()
    n_rows = len(selected)
    asked = np.random.default_rng(seed).choice(n_rows, min(sample or n_rows, n_rows), replace=False)
    nearby = selected[alike.nearest(asked, _NEIGHBORS).rows].mean(axis=1)
    agreement = 1 - np.abs(selected[asked] - nearby)
    mean, unseen = float(agreement.mean()), 1 - len(asked) / n_rows
    margin = NormalDist().inv_cdf(0.975) * sqrt(agreement.var(ddof=1) / len(asked) * unseen)
    return pl.DataFrame(
        {
            "consistency": mean,
            "consistency_low": max(0.0, mean - margin),
            "consistency_high": min(1.0, mean + margin),
            "n": n_rows,
            "n_sampled": len(asked),
        }
    )
