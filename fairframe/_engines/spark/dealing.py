"""Deals each growing subgroup into blocks, like cards.

A Spark table has no order that a retry is bound to repeat. So a subgroup's rows are ranked by a
hash of their content, and row r goes to block r mod n. Rows that tie are equal, so it does not
matter which goes where. Blocks differ by at most a row, and the copies of a row spread over them.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import polars as pl
import pyarrow as pa

from fairframe._engines.spark.batches import broadcast, mapped, to_polars
from fairframe._engines.spark.table import SparkTable
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP
from fairframe._growth.cutting import Cut
from fairframe._tables.table import open_table, require_unchanged

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ROUND_ROWS = 1 << 19
_MOST_PILES = 4_096


def n_rounds(cut: Cut) -> int:
    """A block that owes a vast quota is sent out several times, each for a share of it."""
    return -(-cut.quota // (cut.n_blocks * ROUND_ROWS))


def deal(table: SparkTable, census: Census, cuts: Mapping[int, Cut]) -> "DataFrame":
    """The rows of the subgroups in `cuts`, then `subgroup`, `block`, `round` and `place`."""
    shapes = pl.DataFrame(
        [
            (subgroup, cut.size, cut.used, cut.n_blocks, n_rounds(cut))
            for subgroup, cut in cuts.items()
        ],
        ["subgroup", "size", "used", "n_blocks", "n_rounds"],
        orient="row",
    )
    keys = [*census.groups.names, census.outcome.name]
    read, aliases = {name: table.schema[name] for name in keys}, list(map(table.alias, keys))

    def number(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
        for chunk in chunks:
            rows = open_table(to_polars(chunk.select(aliases).columns, read))
            found = census.by_row(rows, SUBGROUP.fill_null(-1)).collect().to_series()
            require_unchanged(not found.has_nulls())
            numbered = chunk.set_column(0, chunk.field(0), found.cast(pl.Int64).to_arrow())
            yield numbered.filter(found.is_in(list(cuts)).to_arrow())

    def in_piles(*columns: str) -> "DataFrame":
        # The hash comes last. Spark 3's optimizer doubles its work for each column after it.
        rows = table.frame.selectExpr("0L AS subgroup", *columns, f"{fingerprint(table)} AS hash")
        return (
            mapped(rows, number, rows.schema)
            .join(broadcast(rows, shapes), "subgroup")
            .selectExpr("*", f"pmod(hash, least(n_blocks, {_MOST_PILES})) AS pile")
        )

    rows, starts = in_piles(*table.frame.columns), _starts(in_piles(*aliases), shapes)
    # No task ranks a whole subgroup: each ranks a pile, and adds the rows of the piles before it.
    place = "start + row_number() OVER (PARTITION BY subgroup, pile ORDER BY hash) - 1 AS place"
    return (
        rows.join(broadcast(rows, starts), ["subgroup", "pile"])
        .selectExpr("*", place)
        .where("place < used OR place >= size")  # A row too many shows that the table changed.
        .selectExpr(
            *table.frame.columns,
            "subgroup",
            "place % n_blocks AS block",
            "explode(sequence(0, n_rounds - 1)) AS round",
            "place",
        )
    )


def fingerprint(table: SparkTable) -> str:
    """SQL for a hash of a whole row.

    Spark's hash skips nulls, refuses maps and follows collations, hence the flags and the casts.
    """
    parts = [
        f"{alias} IS NULL, "
        + (f"CAST({alias} AS STRING)" if dtype.is_nested() or dtype == pl.String else alias)
        for alias, dtype in zip(table.frame.columns, table.schema.dtypes(), strict=True)
    ]
    return f"xxhash64({', '.join(parts)})"


def _starts(rows: "DataFrame", shapes: pl.DataFrame) -> pl.DataFrame:
    """For each pile, how many of its subgroup's rows lie in earlier piles."""
    if shapes["n_blocks"].max() == 1:
        return shapes.select("subgroup", pile=0, start=0)
    counts = rows.groupBy("subgroup", "pile").count()
    piles = pl.DataFrame(list(map(tuple, counts.collect())), counts.columns, orient="row")
    sizes = piles.group_by("subgroup").agg(pl.col("count").sum())
    require_unchanged(dict(sizes.rows()) == dict(shapes.select("subgroup", "size").rows()))
    start = (pl.col("count").cum_sum() - pl.col("count")).over("subgroup")
    return piles.sort("pile").select("subgroup", "pile", start=start.cast(pl.Int64))
