"""`rebalance` for a Spark frame: the plan is made at once, and the rows when Spark asks.

A Spark table has no order that a retry is bound to repeat. So a subgroup's rows are ranked by a
hash of their content, and row r goes to block r mod n. Rows that tie are equal, so it does not
matter which goes where. Blocks differ by at most a row, and the copies of a row spread over them.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from fairframe._engines.spark.batches import Chunks, broadcast, collected, mapped, to_polars
from fairframe._engines.spark.table import SparkTable
from fairframe._errors import FairframeError, listing
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP
from fairframe._growth.block import Block, Parts
from fairframe._growth.cutting import Cut
from fairframe._growth.driver import grow
from fairframe._growth.job import Job
from fairframe._growth.methods import METHODS
from fairframe._growth.picks import Replay
from fairframe._growth.rules import report_breaks
from fairframe._growth.traits import Traits
from fairframe._options import RELABELED
from fairframe._tables.table import open_table, require_unchanged

_BLOCK = ["subgroup", "block", "round"]
_MOST_DRAWS = 1_000  # From one parent, under a replay.
ROUND_ROWS = 1 << 19
_MOST_PILES = 4_096


def rebalance_on_spark(table: SparkTable, job: Job) -> DataFrame:
    """The table's own rows, which no shuffle or Python worker touches, and the new ones."""
    _refuse_whole_table_options(job)
    table.require_portable(table.schema)
    census = job.count(table)
    traits = job.traits(table, census)
    report_breaks(job.rules, table, census.n_rows)
    replay = job.replay(table, census, traits.roles)
    plan = job.plan(census, replay)
    cuts = job.cuts(plan["n"].to_numpy(), None if replay else plan["add"].to_numpy())
    turned = ["false AS _ff_turned"] if job.target.flags_turned_rows else []
    own = table.frame.selectExpr("*", *turned)
    # `is_synthetic` is a constant on each side, so that a filter on it spares Spark the other.
    result = own.selectExpr("*", "false")
    if cuts:
        if not traits.ties.moving and job.method.keeps_ties and not job.method.is_generator:
            job.warn_of_copies(1)  # A smaller share is known only once the rows are made.
        # Identifiers are null in new rows.
        fields = [StructField(f.name, f.dataType, True, f.metadata) for f in own.schema]
        grower = _Grower(job, traits, replay, cuts, table.schema)
        new_rows = mapped(deal(table, census, cuts), grower, StructType(fields))
        result = result.union(new_rows.selectExpr("*", "true"))
    return result.toDF(*table.schema, *job.added_columns)


@dataclass(frozen=True)
class _Grower:
    """Runs on an executor, from a partition of the rows of `deal` to their new rows."""

    job: Job
    traits: Traits
    replay: Replay | None
    cuts: Mapping[int, Cut]
    schema: pl.Schema

    def __call__(self, chunks: Chunks) -> Chunks:
        if (first := next(chunks, None)) is None:
            return
        # New rows go back in the Arrow types that the real ones came in.
        made = pa.schema([field.with_nullable(True) for field in first.schema][: len(self.schema)])
        if self.job.target.flags_turned_rows:
            made = made.append(pa.field(RELABELED, pa.bool_()))
        pieces = groupby(_pieces(chain([first], chunks)), _block_of)
        blocks = (self._block(pa.concat_tables(parts)) for _, parts in pieces)
        owing = (block for block in blocks if block.parts.quotas[0])
        for new_rows, found in grow(self.job, owing, self.replay):
            if keys := self.traits.keys:
                n_before = self._n_before(int(found["subgroup"][0]), int(found["block"][0]))
                new_rows = keys.given(new_rows, n_before)
            yield pa.table(list(map(_to_arrow, new_rows, made.types)), schema=made)

    def _block(self, dealt: pa.Table) -> Block:
        subgroup, number, turn = _block_of(dealt)
        cut, places = self.cuts[subgroup], dealt["place"].to_numpy()
        require_unchanged(places.tolist() == list(range(number, cut.used, cut.n_blocks)))
        rows = to_polars(dealt, self.schema).rechunk()
        quota = len(range(turn, cut.quota_of(number), n_rounds(cut)))
        parts = Parts(*np.array([[subgroup], [len(places)], [quota]]))
        return Block(rows, places, parts, number + turn * cut.n_blocks, self.traits)

    def _n_before(self, subgroup: int, block: int) -> int:
        """The new rows of the blocks before this one. A replay's are not known: leave them room."""
        cut = self.cuts[subgroup]
        turn, number = divmod(block, cut.n_blocks)
        earlier = sum(other.quota for at, other in self.cuts.items() if at < subgroup)
        whole, rest = divmod(cut.quota_of(number), n_rounds(cut))
        before = earlier + number * cut.quota // cut.n_blocks + turn * whole + min(turn, rest)
        return before * (1 if self.replay is None else _MOST_DRAWS)


def _pieces(chunks: Iterable[pa.Table]) -> Chunks:
    """Sorted rows, cut wherever another block starts."""
    for chunk in chunks:
        runs = pl.DataFrame(chunk.select(_BLOCK)).to_struct().rle().struct.field("len")
        yield from map(chunk.slice, runs.cum_sum() - runs, runs)


def _block_of(dealt: pa.Table) -> tuple[int, ...]:
    return tuple(dealt[key][0].as_py() for key in _BLOCK)


def _to_arrow(column: pl.Series, wanted: pa.DataType) -> pa.Array:
    """Arrow cannot cast a null vector or variant, since their fields are declared not null."""
    if not pa.types.is_struct(wanted):
        return _cast(column.to_arrow(), wanted)
    is_valid = column.alias("").is_not_null()
    places = (is_valid.cum_sum().cast(pl.Int64) - 1).set(~is_valid, None)
    return _cast(column.to_arrow().drop_null(), wanted).take(places.to_arrow())


def _cast(values: pa.Array, wanted: pa.DataType) -> pa.Array:
    """Polars 1 holds a map as a list of pairs. Arrow cannot cast that back, but can view it so."""
    values = values.cast(_with_lists(wanted))
    return values.view(wanted) if wanted.num_fields else values


def _with_lists(kind: pa.DataType) -> pa.DataType:
    inner = map(kind.field, range(kind.num_fields))
    fields = [pa.field(field.name, _with_lists(field.type)) for field in inner]
    return pa.struct(fields) if pa.types.is_struct(kind) else pa.list_(*fields) if fields else kind


def _refuse_whole_table_options(job: Job) -> None:
    blockwise = listing([name for name, method in METHODS.items() if method.is_blockwise])
    whole = "needs the whole table in one place"
    late = "has nothing to report, as rows are made after rebalance returns"
    refusals = {
        "method": (not job.method.is_blockwise, f"{whole}. Choose from {blockwise}, or a function"),
        "distance": (job.distance != "gower", f"{whole}. Use 'gower'"),
        "block_rows": (job.block_rows is None, "puts a whole subgroup in one task. Give a number"),
        "provenance": (job.provenance, "needs row numbers, and its rows have none. Leave it out"),
        "record": (job.record is not None, f"{late}. plan gives the counts"),
        "progress": (job.progress, f"{late}. Spark's UI shows it"),
    }
    for option, (is_refused, reason) in refusals.items():
        if is_refused:
            value = (vars(job) | job.options())[option]
            raise FairframeError(f"On a Spark frame, {option}={value!r} {reason}.")


def n_rounds(cut: Cut) -> int:
    """A block that owes a vast quota is sent out several times, each for a share of it."""
    return -(-cut.quota // (cut.n_blocks * ROUND_ROWS))


def deal(table: SparkTable, census: Census, cuts: Mapping[int, Cut]) -> DataFrame:
    """The rows of the subgroups in `cuts`, sorted by `subgroup`, `block`, `round` and `place`."""
    sizes = [(at, cut.size, cut.used, cut.n_blocks, n_rounds(cut)) for at, cut in cuts.items()]
    shapes = pl.DataFrame(sizes, ["subgroup", "size", "used", "n_blocks", "n_rounds"], orient="row")
    keys = [*census.groups.names, census.outcome.name]
    read, aliases = {name: table.schema[name] for name in keys}, list(map(table.alias, keys))

    def number(chunks: Chunks) -> Chunks:
        for chunk in chunks:
            rows = open_table(to_polars(chunk.select(aliases), read))
            found = census.by_row(rows, SUBGROUP.fill_null(-1)).collect().to_series()
            require_unchanged(not found.has_nulls())
            numbered = chunk.set_column(0, chunk.field(0), found.cast(pl.Int64).to_arrow())
            yield numbered.filter(found.is_in(list(cuts)).to_arrow())

    def in_piles(*columns: str) -> DataFrame:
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
    turn = "explode(sequence(0, n_rounds - 1)) AS round"
    return (
        rows.join(broadcast(rows, starts), ["subgroup", "pile"])
        .selectExpr("*", place)
        .where("place < used OR place >= size")  # A row too many shows that the table changed.
        .selectExpr(*table.frame.columns, "subgroup", "place % n_blocks AS block", turn, "place")
        .repartition(*_BLOCK)
        .sortWithinPartitions(*_BLOCK, "place")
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


def _starts(rows: DataFrame, shapes: pl.DataFrame) -> pl.DataFrame:
    """For each pile, how many of its subgroup's rows lie in earlier piles."""
    if shapes["n_blocks"].max() == 1:
        return shapes.select("subgroup", pile=0, start=0)
    piles = collected(rows.groupBy("subgroup", "pile").count())
    sizes = piles.group_by("subgroup").agg(pl.col("count").sum())
    require_unchanged(dict(sizes.rows()) == dict(shapes.select("subgroup", "size").rows()))
    start = (pl.col("count").cum_sum() - pl.col("count")).over("subgroup")
    return piles.sort("pile").select("subgroup", "pile", start=start.cast(pl.Int64))
