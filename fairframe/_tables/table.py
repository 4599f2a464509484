"""One view of whatever container the caller brought."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError, suggestion
from fairframe._tables.pandas import coded_columns, from_pandas, is_pandas


@dataclass(frozen=True)
class Table:
    """Rows that can be read more than once, always in the same order."""

    rows: pl.LazyFrame
    schema: pl.Schema
    is_lazy: bool  # Whether the caller expects a LazyFrame back.
    coded: tuple[str, ...] = field(default=(), kw_only=True)  # Numbers marked as categories.
    is_local: ClassVar[bool] = True  # A `SparkTable` is not: it has `tally`, but no `rows`.

    def column(self, name: str, option: str = "column") -> pl.Expr:
        """The column of exactly this name. `pl.col` would read `^a$` or `*` as a pattern."""
        if name not in self.schema:
            raise FairframeError(
                f"{option}={name!r} is not a column of this table. {suggestion(name, self.schema)}"
            )
        return pl.nth(self.schema.names().index(name))

    def require_free(self, name: str, way_out: str = "Drop or rename it first.") -> None:
        """Refuse to overwrite a column with one that fairframe adds."""
        if name in self.schema:
            raise FairframeError(f"The table already has a column named {name!r}. {way_out}")

    def filter(self, keep: pl.LazyFrame) -> pl.LazyFrame:
        """The rows where `keep`, one Boolean column as long as the table, is true."""
        name = "_" * (1 + max(map(len, self.schema)))  # Longer than any name in the table.
        marked = pl.concat([self.rows, keep.select(pl.first().alias(name))], how="horizontal")
        return marked.filter(name).drop(name)

    def tally(
        self, columns: list[pl.Expr], count: Callable[[pl.LazyFrame], pl.DataFrame]
    ) -> pl.DataFrame:
        """What `count` makes of `columns`: some of them as keys, beside sums.

        Another engine may count the rows in parts, and add up the sums.
        """
        return count(self.rows.select(columns))

    def quantiles(self, column: pl.Expr, n: int) -> pl.Series:
        """A column's distinct values, sorted, or n + 1 exact quantiles if it has more than n."""
        values = self.rows.select(column).collect().to_series().drop_nulls().sort()
        is_few = values.n_unique() <= n
        return values.unique().sort() if is_few else values.gather(quantile_ranks(len(values), n))


def quantile_ranks(n_values: int, n: int) -> list[int]:
    """The places of n + 1 evenly spaced values among sorted ones, from the first to the last."""
    return [(n_values - 1) * step // n for step in range(n + 1)]


def column_name(table: Table, option: str, name: object, numeric: bool = False) -> str | None:
    """An optional column's name, once the table is known to have it."""
    if name is None:
        return None
    if not isinstance(name, str | int):
        raise FairframeError(
            f"{option} is a {type(name).__name__}, not a column's name. "
            "Add the values to the table as a column, and name that."
        )
    name = str(name)
    table.column(name, option)
    dtype = table.schema[name]
    if numeric and not (dtype.is_numeric() or dtype == pl.Boolean):
        raise FairframeError(f"{option}={name!r} holds {dtype}, not numbers. Cast it first.")
    return name


def values_of(frame: pl.DataFrame, name: str) -> pl.Series:
    """A column without its name. Many Series methods would read `^a$` or `*` as a pattern."""
    return frame.get_column(name).alias("")


def open_anywhere(data: Any) -> Table:
    """`open_table` for the functions that take a Spark frame too."""
    spark = sys.modules.get("pyspark.sql")
    if spark and isinstance(data, spark.DataFrame):
        from fairframe._spark.table import SparkTable

        return SparkTable.of(data)
    return open_table(data)


def refuse_spark() -> NoReturn:
    raise FairframeError(
        "This would bring a whole Spark table to the driver. Only plan, audit, reweigh and "
        "rebalance run on Spark, with a pyspark.sql.DataFrame as data. For anything else, pass "
        "rows that fit on one machine, as in frame.sample(0.01).toArrow()."
    )


def open_table(data: Any) -> Table:
    """Wrap a Polars, pandas, Arrow or DuckDB table, or a path. No LazyFrame or file is loaded."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        from fairframe._tables.files.scan import scan  # A frame needs none of the readers.

        rows = scan(data)
        return Table(rows, rows.collect_schema(), is_lazy=False)
    if isinstance(data, pl.LazyFrame):
        return Table(data, data.collect_schema(), is_lazy=True)
    frame = data if isinstance(data, pl.DataFrame) else _convert(data)
    return Table(frame.lazy(), frame.schema, is_lazy=False, coded=coded_columns(data))


def _convert(data: Any) -> pl.DataFrame:
    if any(kind.__module__.startswith("pyspark.") for kind in type(data).__mro__):
        refuse_spark()
    try:
        if is_pandas(data) and data.ndim == 2:
            return from_pandas(data)
        if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
            return pl.DataFrame(data)
        if hasattr(data, "to_table") and hasattr(data, "scanner"):  # A PyArrow dataset.
            return pl.DataFrame(data.to_table())
    except (pa.ArrowException, pl.exceptions.PolarsError, ValueError) as error:
        raise FairframeError(
            f"The table cannot be read as Arrow: {str(error).partition('.')[0]}. "
            "Give each column a name of its own and values of one plain type."
        ) from error
    raise FairframeError(
        f"data is a {type(data).__name__}, not a table. Pass a Polars or pandas frame, "
        "an Arrow table, a DuckDB relation or a path."
    )
