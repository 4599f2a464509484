"""Rows between Spark and Polars: to a function on the executors, and back to the driver."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from io import BytesIO
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa

from fairframe._engines.spark.tasks import Task

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Work = Callable[[Iterator[pa.Table]], Iterable[pa.Table]]
_CHUNK_ROWS = 1 << 17


def mapped(frame: "DataFrame", work: Work, schema: Any) -> "DataFrame":
    """What `work` makes of each partition's rows, which come to it in large chunks."""

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rows in work(_chunks(batches)):
            yield from rows.to_batches()

    task = Task(run)
    return frame.mapInArrow(lambda batches: task(batches), schema)


def packed(
    frame: "DataFrame", work: Callable[[Iterator[pa.Table]], Iterable[pl.DataFrame]]
) -> "DataFrame":
    """The frames that `work` makes, as parcels of bytes. Spark need not know their dtypes."""

    def pack(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
        for made in work(chunks):
            for part in made.iter_slices(_CHUNK_ROWS):
                yield pa.table({"parcel": [part.write_ipc(None).getvalue()]})

    return mapped(frame, pack, "parcel binary")


def unpacked(parcel: bytes) -> pl.DataFrame:
    return pl.read_ipc(BytesIO(parcel))


def fetched(parcels: "DataFrame", schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Packed frames, together on the driver."""
    parts = [unpacked(parcel) for (parcel,) in parcels.collect()]
    return pl.concat(parts, how="vertical_relaxed") if parts else pl.DataFrame(schema=schema)


def broadcast(beside: "DataFrame", numbers: pl.DataFrame) -> "DataFrame":
    """A small frame of whole numbers, to join to a large one."""
    schema = ", ".join(f"{name} long" for name in numbers.columns)
    small = beside.sparkSession.createDataFrame(numbers.cast(pl.Int64).rows(), schema)
    return small.coalesce(1).hint("broadcast")


def to_polars(columns: Iterable[pa.Array], schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Arrow columns from Spark, under a schema's names. Moments are in UTC on every machine."""
    series = []
    for column, (name, dtype) in zip(columns, schema.items(), strict=True):
        # Spark sends moments in the session's time zone, which Polars may not know.
        series.append(pl.Series(name, column.cast(pl.Series(dtype=dtype).to_arrow().type)))
    return pl.DataFrame(series)


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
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
