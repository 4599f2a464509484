"""The explaining columns as the terms of a linear fit, and rows of those terms, in chunks.

A category is never spread out into a column for each level. So a row costs the same whether a
column has three levels or three hundred.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from math import isqrt
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._errors import FairframeError
from fairframe._groups.group_set import folded
from fairframe._groups.outcome import subgroup_of
from fairframe._tables.base import AnyTable

Floats: TypeAlias = NDArray[np.float64]

ONE, OUTCOME, LOG = range(3)  # The first terms. The explaining columns' own terms follow.
MOST_TERMS = 2_000
_CHUNK_ROWS = 1 << 16
_MOST_PRODUCTS = 20_000_000


@dataclass(frozen=True)
class Rows:
    """Some rows of one group. Either all of their outcomes are above 0, or none is."""

    group: int
    is_positive: bool
    weights: Floats
    numbers: Floats  # (terms, rows)
    codes: list[NDArray[np.intp]]  # For each category, each row's level.
    blocks: list[slice]  # For each category, its levels' places among the terms.

    def products(self, n_terms: int) -> Floats:
        """The weighted sum of the products of every two terms."""
        sums, dense = np.zeros((n_terms, n_terms)), len(self.numbers)
        weighted = self.numbers * self.weights
        sums[:dense, :dense] = weighted @ self.numbers.T
        categories = list(zip(self.codes, self.blocks, strict=True))
        for codes, block in categories:
            size = block.stop - block.start
            sums[:dense, block] = [np.bincount(codes, term, size) for term in weighted]
            sums[block, block] = np.diag(sums[ONE, block])
        for (codes, block), (other_codes, other) in combinations(categories, 2):
            pairs = sums[block, other]
            counts = np.bincount(codes * pairs.shape[1] + other_codes, self.weights, pairs.size)
            pairs[:] = counts.reshape(pairs.shape)
        return np.triu(sums) + np.triu(sums, 1).T

    def times(self, coefficients: Floats) -> Floats:
        """Each row's value under each set of `coefficients`: (sets, terms) gives (sets, rows)."""
        values = self.numbers.T @ coefficients[:, : len(self.numbers)].T
        for codes, block in zip(self.codes, self.blocks, strict=True):
            values += np.ascontiguousarray(coefficients[:, block].T).take(codes, axis=0)
        return np.ascontiguousarray(values.T)

    def squares(self, form: Floats) -> Floats:
        """Each row's terms, times the symmetric `form`, times its terms again."""
        values = (self.times(form[: len(self.numbers)]) * self.numbers).sum(axis=0)
        places = [codes + block.start for codes, block in zip(self.codes, self.blocks, strict=True)]
        for place in places:
            values += (form[: len(self.numbers), place] * self.numbers).sum(axis=0)
            values += sum(form[place, other] for other in places)
        return values


@dataclass(frozen=True)
class Design:
    """How the columns `x0`, `x1` and so on, with `y`, become terms."""

    sources: list[pl.Expr]  # Those columns, from the table's own.
    numbers: list[pl.Expr]
    codes: list[pl.Expr]
    blocks: list[slice]
    owners: NDArray[np.intp]  # The explaining column that each term comes from, or -1.

    @classmethod
    def of(
        cls, table: AnyTable, outcome: pl.Expr, columns: Mapping[str, pl.Expr], n_groups: int
    ) -> "Design":
        """Read the table once, for each number's centre and each category's levels.

        `columns` hold floats or text. Centring keeps a large number's products from rounding.
        """
        named = [outcome.alias("y"), *(x.alias(f"x{i}") for i, x in enumerate(columns.values()))]
        keys = [pl.lit("").alias("column"), pl.lit("").alias("level")]
        seen = table.tally([*named, *keys], _survey).partition_by("column", as_dict=True)
        y = pl.col("y")
        numbers = [pl.repeat(1.0, pl.len()), y - _centre(seen["y",])]
        numbers.append(pl.when(y > 0).then(y.log()).otherwise(0.0))
        owners, categories = [-1] * len(numbers), dict[int, pl.Series | None]()
        for place in range(len(columns)):
            x, found = pl.col(f"x{place}"), seen[f"x{place}",]
            if found["total"].has_nulls():
                categories[place] = found["level"]
            elif "false" not in found["level"]:
                categories[place] = None
            else:
                numbers.append((x - _centre(found)).fill_null(0))
                if found["level"].has_nulls():  # Rows without a value get a level of their own.
                    numbers.append(x.is_null().cast(pl.Float64))
                owners += [place] * (len(numbers) - len(owners))
        sizes = {name: seen[f"x{place}",].height for place, name in enumerate(columns)}
        _refuse_many_terms(sizes, n_groups)
        codes, blocks = [], []
        for place, levels in categories.items():
            code, n_levels = _coded(pl.col(f"x{place}"), levels)
            codes.append(code)
            blocks.append(slice(len(owners), len(owners) + n_levels))
            owners += [place] * n_levels
        return cls(named, numbers, codes, blocks, np.array(owners))

    def chunks(self, rows: pl.LazyFrame, groups: pl.DataFrame) -> Iterator[Rows]:
        """From rows of the keys, `weight` and the `sources`. `groups` has the keys, then `group`.

        The stream only cuts the rows up: whatever it computed would wait in its buffers.
        """
        keys, y = groups.columns[:-1], pl.col("y")
        terms = [term.alias(f"t{i}") for i, term in enumerate([*self.numbers, *self.codes])]
        kind = pl.when(pl.col("weight") > 0).then(subgroup_of(pl.col("group"), y > 0)).fill_null(-1)
        for chunk in rows.collect_batches(chunk_size=_CHUNK_ROWS):
            group = chunk[keys].join(groups, keys, "left", nulls_equal=True, maintain_order="left")
            coded = chunk.with_columns(group["group"]).select(*terms, "weight", kind=kind)
            for (key,), part in coded.partition_by("kind", as_dict=True).items():
                if key >= 0:
                    *values, weights, _ = (column.to_numpy() for column in part)
                    numbers = np.array(values[: len(self.numbers)])
                    codes = [code.astype(np.intp) for code in values[len(self.numbers) :]]
                    yield Rows(key // 2, key % 2 == 1, weights, numbers, codes, self.blocks)


def _survey(rows: pl.LazyFrame) -> pl.DataFrame:
    """One row for each level of each column. A number's level says whether it is just 0 or 1."""
    counts = []
    for name, dtype in rows.drop("column", "level").collect_schema().items():
        x, is_text = pl.col(name), dtype == pl.String
        total = pl.lit(None, pl.Float64) if is_text else x.sum()
        levels = rows.group_by(level=x if is_text else (x == 0) | (x == 1))
        found = levels.agg(n=pl.len().cast(pl.Int64), total=total)
        counts.append(found.with_columns(pl.col("level").cast(pl.String), column=pl.lit(name)))
    return pl.concat(counts).collect(engine="streaming")


def _centre(found: pl.DataFrame) -> float:
    present = found.drop_nulls("level")
    return float(present["total"].sum()) / max(int(present["n"].sum()), 1)


def _coded(column: pl.Expr, levels: pl.Series | None) -> tuple[pl.Expr, int]:
    """A category's level as a number, and how many there are. No `levels` means 0, 1 and null."""
    if levels is None:
        return column.fill_null(2).cast(pl.UInt8), 3
    levels = levels.sort(nulls_last=True)
    codes = folded(levels).rank("dense").fill_null(0)  # Spellings merge as a group's do.
    place = column.cast(pl.Enum(levels.drop_nulls())).to_physical().cast(pl.UInt32)
    return pl.lit(codes).gather(place.fill_null(len(levels) - 1)), int(codes.to_numpy().max()) + 1


def _refuse_many_terms(sizes: dict[str, int], n_groups: int) -> None:
    """Each group holds the products of every two terms."""
    most = min(MOST_TERMS, isqrt(_MOST_PRODUCTS // n_groups))
    if sum(sizes.values()) > most:
        widest = max(sizes, key=sizes.__getitem__)
        raise FairframeError(
            f"{widest!r} has {sizes[widest]:,} values, and with {n_groups:,} groups the columns of "
            f"a fit may have {most:,} in all. Merge rare values, or leave the column out."
        )
