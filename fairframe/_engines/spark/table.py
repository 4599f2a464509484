"""A Spark frame as a table: Polars expressions run on the executors, and counts come back."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, functions

from fairframe._engines.spark import batches
from fairframe._engines.spark.batches import Chunks, collected, fetched, mapped, packed, to_polars
from fairframe._errors import FairframeError, listing
from fairframe._tables.base import AnyTable, Count, Dtypes, Prepare, quantile_ranks

MOST_CELLS = 10_000_000
_SMALL_TABLE = 100_000
# Never falls as the value rises, and takes 1,024 steps for each doubling. So no range is needed.
_BAND = "bigint(coalesce(signum(value) * rint(1024 * least(1100 + log2(abs(value)), 2200)), 0))"


@dataclass(frozen=True)
class SparkTable(AnyTable):
    """`frame` has the columns as c0, c1 and so on: Spark never has to parse a user's name."""

    frame: DataFrame
    schema: pl.Schema
    together: str | None = None  # A column whose values `tally` must not part.

    @classmethod
    def of(cls, data: DataFrame) -> "SparkTable":
        """No job runs."""
        if data.isStreaming:
            raise FairframeError("A stream has no totals. Call fairframe inside foreachBatch.")
        if twice := sorted(name for name, n in Counter(data.columns).items() if n > 1):
            raise FairframeError(f"Two columns are named {listing(twice)}. Drop or rename one.")
        schema = pl.Schema({f.name: batches.polars_dtype(f.dataType) for f in data.schema})
        return cls(data.toDF(*(f"c{position}" for position in range(len(schema)))), schema)

    def alias(self, name: str) -> str:
        return f"c{self.schema.names().index(name)}"

    def column(self, name: str, option: str = "column") -> pl.Expr:
        """By alias, which shows what an expression reads, so that Spark scans nothing else."""
        super().column(name, option)
        return pl.col(self.alias(name))

    def require_free(self, name: str, way_out: str = "Drop or rename it first.") -> None:
        for own in self.schema:
            if own.lower() == name.lower():  # Spark could not tell the two apart.
                super().require_free(own, way_out)

    def require_portable(self, names: Iterable[str]) -> None:
        if unfit := [name for name in names if self.schema[name] == pl.Object]:
            raise FairframeError(f"Arrow cannot carry {listing(unfit)}. Cast to text or numbers.")

    def keeping_together(self, name: str) -> "SparkTable":
        return replace(self, together=name)

    def tally(self, columns: list[pl.Expr], count: Count) -> pl.DataFrame:
        frame, read = self._read_by(columns)
        if (together := self.together) is not None:
            text = functions.col(self.alias(together)).cast("string")
            frame = frame.repartition(functions.regexp_replace(text, r"(?U)\s", ""))
        empty, most = count(pl.LazyFrame(schema=read).select(columns)), MOST_CELLS
        keys = [name for column in columns if (name := column.meta.output_name()) in empty]

        def count_partition(chunks: Chunks) -> Iterator[pl.DataFrame]:
            if together is not None and (held := list(chunks)):
                chunks = iter([pa.concat_tables(held)])
            rows = (to_polars(chunk, read).lazy().select(columns) for chunk in chunks)
            return _merged(map(count, rows), keys, most)

        def merge_partitions(chunks: Chunks) -> Iterator[pl.DataFrame]:
            parcels = (parcel.as_py() for chunk in chunks for parcel in chunk["parcel"])
            return _merged(map(batches.unpacked, parcels), keys, most)

        parts = packed(frame, count_partition).repartition(1)
        cells = fetched(packed(parts, merge_partitions), empty.schema)
        if len(cells) > most:
            raise FairframeError(
                f"The columns to count by have more than {most:,} combinations of values. "
                "Use fewer sensitive columns or wider bins, and pass a probability as score."
            )
        return cells

    def quantiles(self, column: pl.Expr, n: int) -> pl.Series:
        frame, read = self._read_by([column])
        value = column.cast(pl.Float64).drop_nulls().alias("value")

        def values(chunks: Chunks) -> Chunks:
            return (to_polars(chunk, read).select(value).to_arrow() for chunk in chunks)

        return _quantiles(mapped(frame, values, "value double"), n)

    def sample(self, names: Sequence[str], size: int, n_rows: int) -> pl.DataFrame:
        # Spark's draw depends on the partitions, so a small table comes whole and is drawn here.
        share = 1.0 if n_rows <= _SMALL_TABLE else size / n_rows
        return self._shuffled(self.frame.sample(fraction=share, seed=0), names).head(size)

    def where(self, names: Sequence[str], condition: pl.Expr, most: int) -> pl.DataFrame:
        frame, read = self._read_by([*map(self.column, names), condition])

        def meeting(chunks: Chunks) -> Chunks:
            for chunk in chunks:
                is_met = to_polars(chunk, read).select(condition).to_series()
                yield chunk.filter(is_met.to_arrow())

        return self._shuffled(mapped(frame, meeting, frame.schema).limit(most), names)

    def extended(self, reads: Collection[str], added: Dtypes, prepare: Prepare) -> DataFrame:
        self.require_portable(self.schema)
        extend, read = prepare(), {name: self.schema[name] for name in reads}
        aliases, kinds = list(map(self.alias, read)), map(batches.spark_type_name, added.values())
        nulls = [f"CAST(NULL AS {kind}) AS added{at}" for at, kind in enumerate(kinds)]

        def fill_in(chunks: Chunks) -> Chunks:
            for chunk in chunks:
                rows = to_polars(chunk.select(aliases), read)
                more = extend(rows, chunk["place"].to_numpy().view("uint64")).to_arrow()
                # The nulls came in the very Arrow types that this session wants back.
                for at, column in enumerate(more.columns, start=chunk.num_columns - len(nulls)):
                    chunk = chunk.set_column(at, chunk.field(at), column.cast(chunk.field(at).type))
                yield chunk

        frame = self.frame.selectExpr("*", "monotonically_increasing_id() AS place", *nulls)
        return mapped(frame, fill_in, frame.schema).drop("place").toDF(*self.schema, *added)

    def _shuffled(self, few: DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Some rows on the driver, in an order that does not depend on how they arrived."""
        self.require_portable(names)
        read, few = {name: self.schema[name] for name in names}, few.select(*map(self.alias, names))
        rows = fetched(packed(few, lambda chunks: (to_polars(c, read) for c in chunks)), read)
        return rows[rows.hash_rows().arg_sort().shuffle(seed=0)]

    def _read_by(self, columns: list[pl.Expr]) -> tuple[DataFrame, dict[str, pl.DataType]]:
        """The columns that some expressions read, and their dtypes by alias."""
        used = {alias for column in columns for alias in column.meta.root_names()}
        names = {f"c{at}": name for at, name in enumerate(self.schema) if f"c{at}" in used}
        self.require_portable(names.values())
        return self.frame.select(*names), {at: self.schema[name] for at, name in names.items()}


def _merged(parts: Iterable[pl.DataFrame], keys: list[str], most: int) -> Iterator[pl.DataFrame]:
    """Counts added up by their keys, or as many as it takes to show that there are over `most`."""
    held: list[pl.DataFrame] = []
    for part in parts:
        held.append(part)
        if sum(map(len, held)) > 2 * len(held[0]):  # Then merging costs each row a constant.
            held = [_added_up(held, keys)]
        if len(held[0]) > most:
            break
    if held:
        yield _added_up(held, keys).head(most + 1)


def _added_up(parts: list[pl.DataFrame], keys: list[str]) -> pl.DataFrame:
    def merge(name: str) -> pl.Expr:
        if name.endswith(("_lowest", "_highest")):
            return pl.min(name) if name.endswith("_lowest") else pl.max(name)
        return pl.when(pl.col(name).count() > 0).then(pl.sum(name))  # As in SQL, nulls sum to null.

    cells = pl.concat(parts, how="vertical_relaxed")
    sums = [merge(name) for name in cells.columns if name not in keys]
    return (cells.group_by(keys).agg(sums) if keys else cells.select(sums)).select(cells.columns)


def _quantiles(values: DataFrame, n: int) -> pl.Series:
    """`Table.quantiles` of a column `value`. Each band of values is sorted on its own."""
    found = values.groupBy("value").count().selectExpr("*", f"{_BAND} AS band")
    bands = collected(found.groupBy("band").agg({"count": "sum", "value": "count"})).sort("band")
    if bands.height and bands["count(value)"].sum() > n:
        ends = bands["sum(count)"].cum_sum()
        ranks = pl.Series(quantile_ranks(ends[-1], n))
        places = ends.search_sorted(ranks, side="right")
        starts = (ends - bands["sum(count)"])[places]
        wanted = pl.DataFrame({"band": bands["band"][places], "place": ranks - starts})
        found = (
            found.selectExpr("*", "sum(count) OVER (PARTITION BY band ORDER BY value) AS passed")
            .join(batches.broadcast(values, wanted), "band")
            .where("passed - count <= place AND place < passed")
        )
    return collected(found.select("value")).to_series().cast(pl.Float64).sort()
