"""Rows between Spark and Polars: their types, and their way to the executors and back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from io import BytesIO
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame

from fairframe._engines.spark.tasks import shipped

Chunks = Iterator[pa.Table]  # A partition's rows, in large pieces.

_CHUNK_ROWS = 1 << 17
_PLAIN = {
    "void": pa.null(),
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    **dict.fromkeys(("string", "char", "varchar"), pa.string()),
    "binary": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("ns"),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "daytimeinterval": pa.duration("us"),
    "variant": pa.struct({"value": pa.binary(), "metadata": pa.binary()}),
}


def mapped(
    frame: DataFrame, work: Callable[[Chunks], Iterable[pa.Table]], schema: Any
) -> DataFrame:
    """What `work` makes of each partition's rows."""

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rows in work(_chunks(batches)):
            yield from rows.to_batches()

    return frame.mapInArrow(shipped(run), schema)


def packed(frame: DataFrame, work: Callable[[Chunks], Iterable[pl.DataFrame]]) -> DataFrame:
    """The frames that `work` makes, as parcels of bytes. Spark need not know their dtypes."""

    def pack(chunks: Chunks) -> Chunks:
        for made in work(chunks):
            for part in made.iter_slices(_CHUNK_ROWS):
                yield pa.table({"parcel": [part.write_ipc(None).getvalue()]})

    return mapped(frame, pack, "parcel binary")


def unpacked(parcel: bytes) -> pl.DataFrame:
    return pl.read_ipc(BytesIO(parcel))


def fetched(parcels: DataFrame, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Packed frames, together on the driver."""
    parts = [unpacked(parcel) for (parcel,) in parcels.collect()]
    return pl.concat(parts, how="vertical_relaxed") if parts else pl.DataFrame(schema=schema)


def collected(numbers: DataFrame) -> pl.DataFrame:
    """A small frame of numbers, on the driver."""
    return pl.DataFrame(list(map(tuple, numbers.collect())), numbers.columns, orient="row")


def broadcast(beside: DataFrame, numbers: pl.DataFrame) -> DataFrame:
    """A small frame of whole numbers, to join to a large one."""
    schema = ", ".join(f"{name} long" for name in numbers.columns)
    small = beside.sparkSession.createDataFrame(numbers.cast(pl.Int64).rows(), schema)
    return small.coalesce(1).hint("broadcast")


def to_polars(chunk: pa.Table, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """A chunk's first columns, under a schema's names."""
    # Spark sends moments in the session's time zone, which Polars may not know. They become UTC.
    kinds = pl.DataFrame(schema=schema).to_arrow().schema
    return pl.DataFrame([pl.Series(f.name, chunk[at].cast(f.type)) for at, f in enumerate(kinds)])


def _chunks(batches: Iterable[pa.RecordBatch]) -> Chunks:
    """Spark's batches are so small that the overhead of a query would swamp them."""
    chunk, n_rows = [], 0
    for batch in batches:
        chunk.append(batch)
        n_rows += len(batch)
        if n_rows >= _CHUNK_ROWS:
            yield pa.Table.from_batches(chunk)
            chunk, n_rows = [], 0
    if n_rows:
        yield pa.Table.from_batches(chunk)


def polars_dtype(spark_type: Any) -> pl.DataType:
    """`Object` stands for a type that Arrow or Polars lacks. It matters only if it is read."""
    try:
        return pl.Series(pa.nulls(0, _arrow_type(spark_type))).dtype
    except KeyError:
        return pl.Object()


def spark_type_name(dtype: pl.DataType) -> str:
    """The type that holds a column which fairframe adds."""
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision or 38}, {dtype.scale})"
    names = (name for name, kind in _PLAIN.items() if pl.Series(pa.nulls(0, kind)).dtype == dtype)
    return next(names, "string")


def _arrow_type(spark_type: Any) -> pa.DataType:
    if hasattr(spark_type, "sqlType"):  # A user-defined type, such as an ML vector.
        return _arrow_type(spark_type.sqlType())
    match spark_type.typeName():
        case "decimal":
            return pa.decimal128(spark_type.precision, spark_type.scale)
        case "array":
            return pa.list_(_arrow_type(spark_type.elementType))
        case "map":
            return pa.map_(_arrow_type(spark_type.keyType), _arrow_type(spark_type.valueType))
        case "struct":
            return pa.struct([(field.name, _arrow_type(field.dataType)) for field in spark_type])
        case name:
            return _PLAIN[name]
