"""`rebalance` for a Spark frame: the plan is made at once, and the rows when Spark asks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl
import pyarrow as pa

from fairframe._columns.roles import Roles
from fairframe._engines.spark.dealing import deal, n_rounds
from fairframe._engines.spark.table import SparkTable, arrow_schema, to_polars
from fairframe._engines.spark.tasks import Task
from fairframe._errors import FairframeError, listing
from fairframe._groups.census import Census
from fairframe._growth.block import Block
from fairframe._growth.cutting import Cut, cut_subgroups
from fairframe._growth.driver import grow
from fairframe._growth.job import Job
from fairframe._growth.methods import METHODS
from fairframe._options import FLAG
from fairframe._tables.table import require_unchanged

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def rebalance_on_spark(table: SparkTable, job: Job) -> "DataFrame":
    """The table's own rows, which no shuffle or Python worker touches, and the new ones."""
    _refuse_whole_table_options(job)
    if unfit := [name for name, dtype in table.schema.items() if dtype == pl.Object]:
        raise FairframeError(f"Arrow cannot carry {listing(unfit)}. Cast to text or numbers first.")
    census = Census.take(table, job.spec)
    cuts = cut_subgroups(job.plan(census), job.block_rows)
    result = table.frame.selectExpr("*", "false")
    if cuts:
        roles = job.roles(table, census)
        made = table.frame.schema.toNullable()  # Identifiers are null in new rows.
        task = Task(_Grower(job, roles, cuts, table.schema, arrow_schema(made)))
        blocks = deal(table, census, cuts).groupBy("subgroup", "block", "round")
        new_rows = blocks.applyInArrow(lambda rows: task(rows), made)
        result = result.union(new_rows.selectExpr("*", "true"))
    return result.toDF(*table.schema, FLAG)


@dataclass(frozen=True)
class _Grower:
    """Runs on an executor, from one group of the rows of `deal` to its new rows."""

    job: Job
    roles: Roles
    cuts: Mapping[int, Cut]
    schema: pl.Schema
    made: pa.Schema

    def __call__(self, dealt: pa.Table) -> pa.Table:
        subgroup, number, turn = (dealt[key][0].as_py() for key in ("subgroup", "block", "round"))
        cut, dealt = self.cuts[subgroup], dealt.sort_by("place")
        places = dealt["place"].to_numpy()
        require_unchanged(places.tolist() == list(range(number, cut.size, cut.n_blocks)))
        quota = len(range(turn, cut.quota_of(number), n_rounds(cut)))
        if not quota:
            return self.made.empty_table()
        rows = to_polars(dealt.columns[: len(self.schema)], self.schema)
        block = Block(subgroup, number + turn * cut.n_blocks, rows, places, self.roles)
        ((new_rows, _),) = grow(self.job, [(block, quota)])
        return pa.table(list(map(_to_arrow, new_rows, self.made.types)), schema=self.made)


def _to_arrow(column: pl.Series, wanted: pa.DataType) -> pa.Array:
    """Arrow cannot cast a null vector or variant, since their fields are declared not null."""
    if not pa.types.is_struct(wanted):
        return column.to_arrow().cast(wanted)
    is_valid = column.alias("").is_not_null()
    places = (is_valid.cum_sum().cast(pl.Int64) - 1).set(~is_valid, None)
    return column.to_arrow().drop_null().cast(wanted).take(places.to_arrow())


def _refuse_whole_table_options(job: Job) -> None:
    blockwise = [name for name, method in METHODS.items() if method.is_blockwise]
    whole = "needs the whole table in one place"
    refusals = {
        "method": (
            not job.method.is_blockwise,
            f"{whole}. Choose from {listing(blockwise)}, or your own function",
        ),
        "distance": (job.distance != "gower", f"{whole}. Use 'gower'"),
        "block_rows": (job.block_rows is None, "puts a whole subgroup in one task. Give a number"),
        "provenance": (job.provenance, "needs row numbers, and its rows have none. Leave it out"),
    }
    for option, (is_refused, reason) in refusals.items():
        if is_refused:
            raise FairframeError(f"On a Spark frame, {option}={job.options()[option]!r} {reason}.")
    if job.record is not None or job.progress:
        raise FairframeError(
            "On a Spark frame, rows are made after rebalance returns, so record and progress "
            "have nothing to report. Leave them out: plan gives the counts, and Spark's UI the "
            "progress."
        )
