"""Files and other libraries' tables as Polars frames."""

import os
from collections.abc import Collection
from typing import Any

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError
from fairframe._tables.arrow import from_arrow
from fairframe._tables.pandas import from_pandas, is_pandas


def open_file(
    path: str | os.PathLike[str], text: Collection[str], keys: Collection[str]
) -> pl.LazyFrame:
    from fairframe._tables.files.reading import Reading  # A frame needs none of the readers.
    from fairframe._tables.files.scan import open_source

    rows = open_source(path, Reading(keys=tuple(keys))).rows
    if spelled := [name for name in text if name in rows.collect_schema()]:
        rows = open_source(path, Reading(text=spelled, keys=tuple(keys))).rows
    return rows


def convert(data: Any) -> pl.DataFrame:
    if any(kind.__module__.startswith("pyspark.") for kind in type(data).__mro__):
        raise FairframeError(
            "This would bring a whole Spark table to the driver. docs/spark.md lists what runs on "
            "Spark. For anything else, pass rows that fit on one machine, as in "
            "frame.sample(0.01).toPandas()."
        )
    try:
        if is_pandas(data) and data.ndim == 2:
            return from_pandas(data)
        if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
            return from_arrow(data)
        if hasattr(data, "to_table") and hasattr(data, "scanner"):  # A PyArrow dataset.
            return from_arrow(data.to_table())
    except FairframeError:
        raise
    except (pa.ArrowException, pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise FairframeError(
            f"The table cannot be read as Arrow: {str(error).partition('.')[0]}. "
            "Give each column a name of its own and values of one plain type."
        ) from error
    raise FairframeError(
        f"data is a {type(data).__name__}, not a table. Pass a Polars or pandas frame, "
        "an Arrow table, a DuckDB relation or a path."
    )
