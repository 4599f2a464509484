"""Counts an outcome in narrow steps, so that exact medians need no sort of the rows.

The first read gives every mean, and shows which steps hold a median or the edge of a quarter. The
second takes the exact values in those steps alone. sql/gaps.sql describes the cells.
"""

from dataclasses import dataclass

import polars as pl

from fairframe._errors import FairframeError
from fairframe._tables.base import AnyTable, Count

_SPLITTER = 2.0**43 + 1  # Leaves 10 of a float's 53 bits: 512 steps for each doubling.


@dataclass(frozen=True)
class Steps:
    """Reads an `amount`, which is null where it is missing, by some `keys`."""

    table: AnyTable
    keys: list[pl.Expr]
    amount: pl.Expr
    weight: pl.Expr | None

    @property
    def names(self) -> list[str]:
        return [key.meta.output_name() for key in self.keys]

    def count(self) -> pl.DataFrame:
        """One cell for each step and combination of the keys."""
        by = [*self.names, "y"]
        return self._read(lambda rows: _sums(rows, by))

    def refine(self, cells: pl.DataFrame, wanted: pl.DataFrame) -> pl.DataFrame:
        """The cells, with those `wanted` replaced by one for each of their exact values."""
        by = [*self.names, "y"]
        coarse = cells.join(wanted, by, how="semi", nulls_equal=True).filter(pl.col("_ff_wd2") > 0)
        if coarse.is_empty():
            return cells
        places = coarse.select(by)

        def count(rows: pl.LazyFrame) -> pl.DataFrame:
            near = rows.filter(pl.col("y").is_in(places["y"].unique().implode()))
            inside = near.join(places.lazy(), by, how="semi", nulls_equal=True)
            return _sums(inside.with_columns(y="exact"), by)

        exact = self._read(count)
        if exact["_ff_n"].sum() != coarse["_ff_n"].sum():
            raise FairframeError(
                "The table changed between two reads. Give an input that repeats exactly, or "
                "collect it first."
            )
        return pl.concat([cells.join(places, by, how="anti", nulls_equal=True), exact])

    def _read(self, count: Count) -> pl.DataFrame:
        def rounded(rows: pl.LazyFrame) -> pl.DataFrame:
            large = pl.col("y") * _SPLITTER  # Veltkamp's split, which needs no range.
            return count(rows.with_columns(exact="y", y=large - (large - pl.col("y"))))

        weights = [] if self.weight is None else [self.weight.alias("weight")]
        return self.table.tally([*self.keys, self.amount.alias("y"), *weights], rounded)


def _sums(rows: pl.LazyFrame, by: list[str]) -> pl.DataFrame:
    d, n = pl.col("exact") - pl.col("y"), pl.len().cast(pl.Int64)
    if "weight" in rows.collect_schema():
        w = pl.col("weight")
        terms = {"w": w, "wd": w * d, "wd2": w * d * d}
        terms |= {"w2": w * w, "w2d": w * w * d, "w2d2": w * w * d * d}
        sums = {f"_ff_{name}": term.sum() for name, term in terms.items()}
        cells = rows.filter(w != 0).group_by(by).agg(_ff_n=n, **sums)
    else:
        cells = rows.group_by(by).agg(_ff_n=n, _ff_wd=d.sum(), _ff_wd2=(d * d).sum())
        w = pl.col("_ff_n").cast(pl.Float64)
        cells = cells.with_columns(_ff_w=w, _ff_w2=w, _ff_w2d="_ff_wd", _ff_w2d2="_ff_wd2")
    return cells.collect(engine="streaming")
