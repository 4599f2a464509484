"""A Spark frame as a table: Polars expressions run on the executors, and counts come back."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa

from fairframe._engines.spark.quantiles import quantiles
from fairframe._engines.spark.tasks import Task
from fairframe._errors import FairframeError, listing
from fairframe._tables.base import AnyTable, Count, Extension

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

MOST_CELLS = 10_000_000
_SMALL_TABLE = 100_000
_CHUNK_ROWS = 1 << 17


@dataclass(frozen=True)
class SparkTable(AnyTable):
    """`frame` has the columns as c0, c1 and so on: Spark never has to parse a user's name."""

    frame: "DataFrame"
    schema: pl.Schema

    @classmethod
    def of(cls, data: "DataFrame") -> "SparkTable":
        """No job runs."""
        if data.isStreaming:
            raise FairframeError("A stream has no totals. Call fairframe inside foreachBatch.")
        names = data.columns
        if len(set(names)) < len(names):
            twice = sorted({name for name in names if names.count(name) > 1})
            raise FairframeError(f"Two columns are named {listing(twice)}. Drop or rename one.")
        schema = pl.Schema({field.name: _dtype(field.dataType) for field in data.schema})
        frame = data.toDF(*(f"c{position}" for position in range(len(names))))
        return cls(frame, schema)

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

    def tally(self, columns: list[pl.Expr], count: Count) -> pl.DataFrame:
        from pyspark.sql import functions

        parts, schema = self._map(columns, count)
        given = {column.meta.output_name() for column in columns}
        keys = [name for name in schema if name in given]
        extremes = {"lowest": functions.min, "highest": functions.max}
        merged = (
            extremes.get(n.rpartition("_")[2], functions.sum)(n) for n in schema if n not in given
        )
        sums = parts.groupBy(*keys).agg(*merged)
        cells = sums.limit(MOST_CELLS + 1).toArrow()
        if len(cells) > MOST_CELLS:
            raise FairframeError(
                f"The columns to count by have more than {MOST_CELLS:,} combinations of values. "
                "Use fewer sensitive columns or wider bins, and pass a probability as score."
            )
        return to_polars(cells.columns, schema)

    def quantiles(self, column: pl.Expr, n: int) -> pl.Series:
        values, _ = self._map([column.alias("value").drop_nulls()], pl.LazyFrame.collect)
        return quantiles(values, n)

    def sample(self, names: Sequence[str], size: int, n_rows: int) -> pl.DataFrame:
        # Spark's draw depends on the partitions, so a small table comes whole and is drawn here.
        share = 1.0 if n_rows <= _SMALL_TABLE else size / n_rows
        drawn = self.frame.select(*map(self.alias, names)).sample(fraction=share, seed=0)
        return self._shuffled(drawn, names).head(size)

    def where(self, names: Sequence[str], condition: pl.Expr, most: int) -> pl.DataFrame:
        rows, _ = self._map(
            [*map(self.column, names), condition.alias("is_met")],
            lambda rows: rows.filter("is_met").drop("is_met").collect(),
        )
        return self._shuffled(rows.limit(most), names)

    def extended(
        self,
        reads: Collection[str],
        added: Mapping[str, pl.DataType],
        prepare: Callable[[], Extension],
    ) -> "DataFrame":
        more = self.beside(reads, added, prepare())
        fields = (more[f"added{place}"] for place in range(len(added)))
        return self.frame.select("*", *fields).toDF(*self.schema, *added)

    def beside(
        self, reads: Collection[str], added: Mapping[str, pl.DataType], extend: Extension
    ) -> "Column":
        """A struct of the columns that `extend` makes. Only those that it reads leave the JVM."""
        from pyspark.sql import functions
        from pyspark.sql.pandas.types import from_arrow_schema

        schema = {name: self.schema[name] for name in reads}
        aliased = {f"added{place}": dtype for place, dtype in enumerate(added.values())}
        made = from_arrow_schema(pl.DataFrame(schema=aliased).to_arrow().schema)
        expected = arrow_schema(made)

        def run(positions: pa.Array, *columns: pa.Array) -> pa.Array:
            more = extend(to_polars(columns, schema), positions.to_numpy().view("uint64"))
            cast = more.to_arrow().rename_columns(expected.names).cast(expected)
            return cast.to_struct_array().combine_chunks()

        task = Task(run)

        def fairframe_by_row(*columns: pa.Array) -> pa.Array:  # Spark reads these annotations.
            return task(*columns)

        by_row = functions.arrow_udf(fairframe_by_row, made)  # type: ignore[attr-defined, unused-ignore]
        return by_row(functions.monotonically_increasing_id(), *map(self.alias, schema))

    def _shuffled(self, frame: "DataFrame", names: Sequence[str]) -> pl.DataFrame:
        """On the driver, in an order that does not depend on the one in which they arrived."""
        rows = self.collected(frame, names)
        return rows[rows.hash_rows().arg_sort().shuffle(seed=0)]

    def collected(self, frame: "DataFrame", names: Sequence[str]) -> pl.DataFrame:
        """Some of the table's columns, on the driver. `toArrow` fails on a null variant."""
        schema = {name: self.schema[name] for name in names}

        def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for chunk in _chunks(batches):
                packed = to_polars(chunk.columns, schema).write_ipc(None).getvalue()
                yield pa.record_batch({"rows": [packed]})

        task = Task(pack)
        parts = frame.mapInArrow(lambda rows: task(rows), "rows binary").collect()
        return pl.concat([pl.DataFrame(schema=schema), *(pl.read_ipc(bytes(p[0])) for p in parts)])

    def _map(
        self, columns: list[pl.Expr], work: Callable[[pl.LazyFrame], pl.DataFrame]
    ) -> tuple["DataFrame", pl.Schema]:
        """What `work` makes of `columns`, a chunk of rows at a time."""
        from pyspark.sql.pandas.types import from_arrow_schema

        used = {alias for column in columns for alias in column.meta.root_names()}
        named = zip(self.frame.columns, self.schema.dtypes(), strict=True)
        read = {alias: dtype for alias, dtype in named if alias in used}
        empty = work(pl.LazyFrame(schema=read).select(columns))
        made = from_arrow_schema(empty.to_arrow().schema)
        expected = arrow_schema(made)

        def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for chunk in _chunks(batches):
                result = work(to_polars(chunk.columns, read).lazy().select(columns))
                yield from result.to_arrow().cast(expected).to_batches()

        task = Task(run)
        return self.frame.select(*read).mapInArrow(lambda rows: task(rows), made), empty.schema


def to_polars(columns: Iterable[pa.Array], schema: dict[str, pl.DataType]) -> pl.DataFrame:
    """Arrow columns from Spark, under a schema's names. Moments are in UTC on every machine."""
    series = []
    for column, (name, dtype) in zip(columns, schema.items(), strict=True):
        # Spark sends moments in the session's time zone, which Polars may not know.
        series.append(pl.Series(name, column.cast(pl.Series(dtype=dtype).to_arrow().type)))
    return pl.DataFrame(series)


def arrow_schema(spark_schema: Any) -> pa.Schema:
    from pyspark.sql.pandas.types import to_arrow_schema

    return to_arrow_schema(spark_schema, timezone="UTC")


def _dtype(spark_type: Any) -> pl.DataType:
    """`Object` stands for a type that Arrow or Polars lacks. It matters only if it is read."""
    from pyspark.errors import PySparkTypeError
    from pyspark.sql.pandas.types import to_arrow_type

    try:
        return pl.Series(pa.nulls(0, to_arrow_type(spark_type, timezone="UTC"))).dtype
    except PySparkTypeError:
        return pl.Object()


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Spark's batches are so small that the overhead of a query would swamp them."""
    chunk, n_rows = [], 0
    for batch in batches:
        chunk.append(batch)
        n_rows += len(batch)
        if n_rows >= _CHUNK_ROWS:
            yield pa.Table.from_batches(chunk)
            chunk, n_rows = [], 0
    if chunk:
        yield pa.Table.from_batches(chunk)
