"""Exact quantiles of a column that fits on no one machine."""

from typing import TYPE_CHECKING

import polars as pl

from fairframe._tables.base import quantile_ranks

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Never falls as the value rises, and takes 1,024 steps for each doubling. So no range is needed.
_BAND = "coalesce(signum(value) * rint(1024 * (1100 + log2(abs(value)))), 0) AS band"


def quantiles(values: "DataFrame", n: int) -> pl.Series:
    """`Table.quantiles` of a column `value`. Each band of values is sorted on its own."""
    distinct = values.groupBy("value").count().selectExpr("*", _BAND)
    totals = distinct.groupBy("band").agg({"count": "sum", "value": "count"})
    bands = pl.DataFrame(totals.toArrow()).sort("band")
    if bands["count(value)"].sum() <= n:
        return pl.DataFrame(distinct.toArrow())["value"].sort()

    ends = bands["sum(count)"].cum_sum()
    ranks = pl.Series(quantile_ranks(ends[-1], n))
    places = ends.search_sorted(ranks, side="right")
    starts = (ends - bands["sum(count)"])[places]
    wanted = pl.DataFrame({"band": bands["band"][places], "place": ranks - starts})
    found = (
        distinct.selectExpr("*", "sum(count) OVER (PARTITION BY band ORDER BY value) AS passed")
        .join(values.sparkSession.createDataFrame(wanted.to_arrow()).hint("broadcast"), "band")
        .where("passed - count <= place AND place < passed")
    )
    return pl.DataFrame(found.select("value").toArrow())["value"].sort()
