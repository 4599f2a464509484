"""What a pandas frame holds that Arrow does not carry over."""

import sys
from typing import Any

import polars as pl


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)


def from_pandas(data: Any) -> pl.DataFrame:
    # A named index holds data, such as a key; an unnamed one only counts rows.
    named = [name for name in data.index.names if name is not None and name not in data]
    data = data.reset_index(named) if named else data
    frame = pl.from_pandas(data)
    for position, dtype in enumerate(data.dtypes):
        if holds_spans(dtype):
            spans = data.iloc[:, position].astype("category").cat
            names = [str(span) for span in spans.categories]
            codes = pl.Series(spans.codes.to_numpy()).replace(-1, None)
            text = pl.Series(frame.columns[position], names, dtype=pl.Enum(names))[codes]
            frame.replace_column(position, text)
    return frame


def holds_spans(dtype: Any) -> bool:
    """Intervals, as `pandas.cut` gives, or periods. Polars has neither, so they become text."""
    values = dtype.categories.dtype if dtype == "category" else dtype
    return values.name.startswith(("interval", "period"))


def coded_columns(data: Any) -> tuple[str, ...]:
    """pandas' categories of numbers, which Polars would take for amounts."""
    dtypes = data.dtypes.items() if is_pandas(data) and data.ndim == 2 else ()
    coded = {name: dtype.categories for name, dtype in dtypes if dtype == "category"}
    return tuple(str(name) for name, values in coded.items() if values.inferred_type != "string")
