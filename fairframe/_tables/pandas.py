"""What a pandas frame holds that Arrow does not carry over."""

import sys
from typing import Any

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError
from fairframe._tables.arrow import from_arrow


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)


def from_pandas(data: Any) -> pl.DataFrame:
    # A named index holds data, such as a key; an unnamed one only counts rows.
    named = [name for name in data.index.names if name is not None and name not in data]
    data = data.reset_index(named) if named else data
    return pl.DataFrame([_column(str(name), column) for name, column in data.items()])


def _column(name: str, column: Any) -> pl.Series:
    if holds_spans(column.dtype):
        spans = column.astype("category").cat
        names = [str(span) for span in spans.categories]
        codes = pl.Series(spans.codes.to_numpy()).replace(-1, None)
        return pl.Series(name, names, dtype=pl.Enum(names))[codes]
    if column.dtype.name.startswith("Sparse"):
        column = column.sparse.to_dense()
    try:
        values = from_arrow({name: pa.array(column, from_pandas=True)}).to_series()
    except (pa.ArrowException, OverflowError) as error:
        raise FairframeError(
            f"Column {name!r} cannot be read as Arrow: {str(error).partition('.')[0]}. "
            "Give it values of one plain type, such as text, or drop it."
        ) from error
    return values.cast(pl.String) if values.dtype == pl.Null else values


def holds_spans(dtype: Any) -> bool:
    """Intervals, as `pandas.cut` gives, or periods. Polars has neither, so they become text."""
    values = dtype.categories.dtype if dtype == "category" else dtype
    return values.name.startswith(("interval", "period"))


def coded_columns(data: Any) -> tuple[str, ...]:
    """pandas' categories of numbers, which Polars would take for amounts."""
    dtypes = data.dtypes.items() if is_pandas(data) and data.ndim == 2 else ()
    coded = {name: dtype.categories for name, dtype in dtypes if dtype == "category"}
    return tuple(str(name) for name, values in coded.items() if values.inferred_type != "string")
