"""A table with every dtype that Polars and Spark share, and its way into Spark."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pyarrow as pa

from fairframe._engines.spark.batches import spark_type_name
from fairframe._tables.containers import from_arrow

MOMENT = datetime(2024, 3, 31, 0, 59, 59, 999_999)
EVERY_TYPE = pl.DataFrame(
    [
        pl.Series("group", [*"aaaaaaaabbbbbb", None, None, None, None, None, "b"]),
        pl.Series("label", [1, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 0, 0, 0, None]),
        *(
            pl.Series(f"f{at}", [None if (row + at) % 6 == 0 else of(row) for row in range(20)], to)
            for at, (to, of) in enumerate(
                [
                    (pl.Float64, lambda row: row / 7 if row != 9 else float("nan")),
                    (pl.Float32, lambda row: row / 3),
                    (pl.Int8, lambda row: row % 3),
                    (pl.Int64, lambda row: 2**62 + 3 * row),
                    (pl.Decimal(6, 2), lambda row: Decimal(row) / 4),
                    (pl.Decimal(38, 20), lambda row: Decimal(f"{10**17 + row}.{row:020}")),
                    (pl.Date, lambda row: date(1900 + 9 * row, 2, 28)),
                    (pl.Datetime("us"), lambda row: MOMENT + timedelta(minutes=7 * row)),
                    (pl.Datetime("us", "UTC"), lambda row: MOMENT.replace(2000 + row, tzinfo=UTC)),
                    (pl.Duration("us"), lambda row: timedelta(row, microseconds=1)),
                    (pl.String, lambda row: ["red", "", "é"][row % 3]),
                    (pl.Boolean, lambda row: row % 2 == 0),
                    (pl.List(pl.Int64), lambda row: [row, None]),
                    (pl.Struct({"x": pl.Int64}), lambda row: {"x": row}),
                    (pl.Binary, lambda row: bytes([row])),
                ]
            )
        ),
    ]
)


def to_spark(spark, rows):
    """Without a schema, Spark would read a naive datetime in the session's time zone."""
    from pyspark.sql.types import StructField, StructType

    rows = rows.with_columns(pl.col(pl.UInt32).cast(pl.Int64))
    nulls = spark.range(0).selectExpr(*(f"CAST(NULL AS {type_of(dtype)})" for dtype in rows.dtypes))
    fields = zip(rows.columns, nulls.schema, strict=True)
    schema = StructType([StructField(name, field.dataType) for name, field in fields])
    return spark.createDataFrame(rows.to_arrow() if is_recent(spark) else rows.rows(), schema)


def type_of(dtype):
    if isinstance(dtype, pl.List):
        return f"array<{type_of(dtype.inner)}>"
    if isinstance(dtype, pl.Struct):
        fields = ", ".join(f"{field.name}: {type_of(field.dtype)}" for field in dtype.fields)
        return f"struct<{fields}>"
    return "interval day to second" if dtype == pl.Duration else spark_type_name(dtype)


def local(frame):
    if is_recent(frame.sparkSession):
        return pl.DataFrame(frame.toArrow())
    return from_arrow(pa.Table.from_batches(frame._collect_as_arrow()))


def is_recent(spark):
    """Whether it has variants, and takes and gives Arrow tables."""
    return spark.version >= "4"
