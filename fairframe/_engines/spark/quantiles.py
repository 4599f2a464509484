"""Exact quantiles of a column that fits on no one machine."""

from typing import TYPE_CHECKING

import polars as pl

from fairframe._engines.spark.batches import broadcast
from fairframe._tables.base import quantile_ranks

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Never falls as the value rises, and takes 1,024 steps for each doubling. So no range is needed.
_BAND = (
    "bigint(coalesce(signum(value) * rint(1024 * least(1100 + log2(abs(value)), 2200)), 0)) AS band"
)


def quantiles(values: "DataFrame", n: int) -> pl.Series:
    """`Table.quantiles` of a column `value`. Each band of values is sorted on its own."""
    distinct = values.groupBy("value").count().selectExpr("*", _BAND)
    totals = distinct.groupBy("band").agg({"count": "sum", "value": "count"})
    bands = pl.DataFrame(list(map(tuple, totals.collect())), totals.columns, orient="row").sort(
        "band"
    )
    if bands.is_empty() or bands["count(value)"].sum() <= n:
        return _values(distinct)

    ends = bands["sum(count)"].cum_sum()
    ranks = pl.Series(quantile_ranks(ends[-1], n))
    places = ends.search_sorted(ranks, side="right")
    starts = (ends - bands["sum(count)"])[places]
    wanted = pl.DataFrame({"band": bands["band"][places], "place": ranks - starts})
    found = (
        distinct.selectExpr("*", "sum(count) OVER (PARTITION BY band ORDER BY value) AS passed")
        .join(broadcast(values, wanted), "band")
        .where("passed - count <= place AND place < passed")
    )
    return _values(found)


def _values(few: "DataFrame") -> pl.Series:
    return pl.Series(
        "value", [row.value for row in few.select("value").collect()], pl.Float64
    ).sort()
