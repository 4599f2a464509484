"""Groups that are known only as probabilities, and the least squares that tells them apart.

A group's mean is what a fit of the outcome on the probabilities gives for a row that is certainly
in the group (Elzayn et al. 2023). A rate is the mean of an outcome of 0 or 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.people import PERSON, People
from fairframe._errors import FairframeError, listing, require
from fairframe._groups.tally import as_score
from fairframe._tables.base import AnyTable, column_name

Floats = NDArray[np.float64]

_MOST_GROUPS = 50  # A read adds up the product of every two of their probabilities.
_ROUNDED = 0.02  # Probabilities that were rounded to two decimals may miss 1 by this much.
_NOISE = 1e-10  # A direction with less than this share of the spread is rounding error.


@dataclass(frozen=True)
class Chances:
    columns: Mapping[str, str]  # From each group's name to the column of its probability.
    people: People = field(default_factory=People)
    # The rows of the average row's person. Variances grow by so much, as if those rows all agreed.
    rows_each: float = 1

    @classmethod
    def of(cls, table: AnyTable, given: Sequence[Mapping[Any, str]]) -> "Chances | None":
        """From the dicts among the sensitive columns, of which there may be one."""
        if not given:
            return None
        expected = f"one dict from the names of 2 to {_MOST_GROUPS} groups to their probabilities"
        is_one = len(given) == 1 and 2 <= len(given[0]) <= _MOST_GROUPS
        require(is_one, "sensitive", given[-1], expected)
        columns = {str(group): str(column) for group, column in given[0].items()}
        for name in columns.values():  # A column of a file that is empty has no dtype.
            column_name(table, "sensitive", name, numeric=table.schema.get(name) != pl.Null)
        return cls(columns)

    def with_people(self, table: AnyTable, people: People) -> "Chances":
        if people.column is None:
            return replace(self, people=people)

        def count(rows: pl.LazyFrame) -> pl.DataFrame:
            each = pl.len().over(PERSON) * pl.col(PERSON).is_not_null()
            return rows.select(rows=pl.len(), mates=each.clip(1).cast(pl.Float64).sum()).collect()

        sums = table.keeping_together(people.column).tally([people.key(table)], count)
        n_rows, n_mates = sums.sum().row(0)
        return replace(self, people=people, rows_each=n_mates / n_rows if n_rows else 1)

    def read(self, table: AnyTable) -> list[pl.Expr]:
        """The probabilities as `p0`, `p1` and so on, which add up to 1 or are all 0.

        Then `_ff_placed`: true for the former, null for a row with none, false for a faulty one.
        """
        given = [as_score(table.column(name)) for name in self.columns.values()]
        total = pl.sum_horizontal(given)
        is_whole = pl.all_horizontal(p.fill_null(0).is_between(0, 1) for p in given)
        is_whole &= (total - 1).abs() <= _ROUNDED + 1e-6
        is_placed = pl.when(pl.any_horizontal(p.is_not_null() for p in given)).then(is_whole)
        shares = (pl.when(is_whole).then(p / total).fill_null(0) for p in given)
        return [*(p.alias(f"p{i}") for i, p in enumerate(shares)), is_placed.alias("_ff_placed")]

    def require_whole(self, cells: pl.DataFrame) -> None:
        """Refuse faulty rows, from counts, `_ff_n`, by `_ff_placed`."""
        if n_faulty := cells.filter(~pl.col("_ff_placed"))["_ff_n"].sum():
            raise FairframeError(
                f"In {n_faulty:,.0f} of {cells['_ff_n'].sum():,.0f} rows, "
                f"{listing(self.columns.values())} are not probabilities from 0 to 1 that add up "
                "to 1. Name a column for every group, with one for everyone else if need be, and "
                "divide percentages by 100."
            )

    def products(self, name: str, weight: pl.Expr) -> dict[str, pl.Expr]:
        """The weighted sum of the product of every two of the probabilities that `read` gives."""
        pairs = combinations_with_replacement(range(len(self.columns)), 2)
        return {
            f"_ff_{name}_{i}_{j}": (weight * pl.col(f"p{i}") * pl.col(f"p{j}")).sum()
            for i, j in pairs
        }

    def matrices(self, cells: pl.DataFrame, name: str) -> Floats:
        """Those sums as one symmetric matrix for each cell."""
        groups = range(len(self.columns))
        names = [f"_ff_{name}_{min(i, j)}_{max(i, j)}" for i in groups for j in groups]
        sums = np.column_stack([cells[name].to_numpy() for name in names])
        return sums.reshape(-1, len(groups), len(groups))

    def spread(self, cells: pl.DataFrame, alias: str, outcomes: list[str]) -> pl.DataFrame:
        """Counts as if each row's group were known, with that group's name in `alias`.

        `cells` has the `products` of the weights, `pp`, and of their squares, `qq`. One fit is made
        for each combination of its keys other than the `outcomes`. `_ff_blur` says how many rows
        are worth as much as one whose group is known. A group that the probabilities cannot tell
        from the others gets rows with no outcome.
        """
        keys = cells.select(pl.exclude("_ff_n", "_ff_w", "_ff_w2", "^_ff_(pp|qq)_.*$"))
        part = keys.drop(outcomes).hash_rows().rank("dense").to_numpy() - 1

        def over_part(values: Floats) -> Floats:
            sums = np.zeros((part.max() + 1, *values.shape[1:]))
            np.add.at(sums, part, values)
            return sums[part]

        products = self.matrices(cells, "pp")
        inverse, is_told = invert(over_part(products))
        own = products.sum(axis=2)  # Each row's probabilities add up to 1.
        totals, n, w = over_part(own), cells["_ff_n"].to_numpy(), cells["_ff_w"].to_numpy()
        weights = np.where(is_told, totals * np.einsum("cgh,ch->cg", inverse, own), own)
        mean_weight = (over_part(w) / over_part(n)).clip(min=1e-300)[:, None]
        # What one group gains in a fit, another loses. Adding the covariances to each variance
        # allows for that in a test that takes the groups for independent.
        covariances = inverse @ over_part(self.matrices(cells, "qq")) @ inverse
        blur = np.abs(covariances).sum(axis=2) * totals / mean_weight

        cell, group = np.nonzero(totals > 0)
        spread = keys[cell].with_columns(
            pl.when(pl.Series(is_told[cell, group])).then(pl.col(outcomes)).name.keep(),
            pl.Series(alias, list(self.columns)).gather(group),
            _ff_n=(weights / mean_weight)[cell, group],
            _ff_w=weights[cell, group],
            _ff_w2=(weights * mean_weight)[cell, group],
            _ff_blur=blur[cell, group].clip(min=1),
        )
        unplaced = cells.filter(pl.col("_ff_placed").is_null()).select(
            pl.exclude("^_ff_(pp|qq)_.*$")
        )
        return pl.concat([spread, unplaced], how="diagonal_relaxed").drop("_ff_placed")


def invert(products: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The inverse of each matrix of products, and which groups' means it can tell.

    Probabilities that never vary, or only together, say nothing of their groups.
    """
    inverse = np.linalg.pinv(products, rcond=_NOISE, hermitian=True).astype(np.float64)
    return inverse, np.abs(np.einsum("cgh,chg->cg", inverse, products) - 1) < 1e-6
