"""A Spark frame as a `Table`: Polars expressions run on the executors, and counts come back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError, listing
from fairframe._groups.census import Census
from fairframe._spark.quantiles import quantiles
from fairframe._spark.tasks import Task
from fairframe._tables.table import Table, open_table, refuse_spark

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

MOST_CELLS = 10_000_000
_CHUNK_ROWS = 1 << 17


@dataclass(frozen=True)
class SparkTable(Table):
    """`frame` has the columns as c0, c1 and so on: Spark never has to parse a user's name."""

    frame: "DataFrame"
    is_local: ClassVar[bool] = False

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
        return cls(pl.defer(refuse_spark, schema=schema), schema, True, frame)

    def alias(self, name: str) -> str:
        return f"c{self.schema.names().index(name)}"

    def column(self, name: str, option: str = "column") -> pl.Expr:
        """By alias, which shows what an expression reads, so that Spark scans nothing else."""
        super().column(name, option)
        return pl.col(self.alias(name))

    def require_free(self, name: str, way_out: str = "Drop or rename it first.") -> None:
        for own in self.schema:
            if own.lower() == name:  # Spark could not tell the two apart.
                super().require_free(own, way_out)

    def tally(
        self, columns: list[pl.Expr], count: Callable[[pl.LazyFrame], pl.DataFrame]
    ) -> pl.DataFrame:
        parts, schema = self._map(columns, count)
        given = {column.meta.output_name() for column in columns}
        keys = [name for name in schema if name in given]
        sums = parts.groupBy(*keys).sum(*(name for name in schema if name not in given))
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

    def by_row(self, census: Census, value: pl.Expr, spark_type: str) -> "Column":
        """`Census.by_row` for a value that is never null. Only the keys leave the JVM."""
        from pyspark.sql.functions import arrow_udf  # type: ignore[attr-defined, unused-ignore]

        grouping = census.grouping
        schema = {key.name: key.dtype for key in (*grouping.keys, grouping.label)}

        def look_up(*keys: pa.Array) -> pa.Array:
            rows = open_table(to_polars(keys, schema))
            found = census.by_row(rows, value.alias("value")).collect().to_series()
            require_unchanged(not found.has_nulls())
            return found.to_arrow()

        task = Task(look_up)

        def fairframe_by_row(*keys: pa.Array) -> pa.Array:  # Spark reads these annotations.
            return task(*keys)

        return arrow_udf(fairframe_by_row, spark_type)(*map(self.alias, schema))

    def beside(self, name: str, column: "Column") -> "DataFrame":
        """The rows under their own names, and one column more."""
        return self.frame.withColumn("added", column).toDF(*self.schema, name)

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


def require_unchanged(holds: bool) -> None:
    if not holds:
        raise FairframeError(
            "The table changed between two reads. Give an input that repeats exactly (no "
            "unseeded rand or limit, and no writes to its files), or checkpoint() it first."
        )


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
