"""Hands rows to a user's model in the kind of frame that the user brought."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from fairframe._tables.pandas import is_pandas

Container = Callable[[pl.DataFrame], Any]


def as_polars(rows: pl.DataFrame) -> pl.DataFrame:
    return rows


def container_of(data: Any) -> Container:
    """For pandas, that is with the names, dtypes and kind of null that the caller's frame has."""
    return partial(_as_pandas, data) if is_pandas(data) else as_polars


def _as_pandas(original: Any, rows: pl.DataFrame) -> Any:
    frame, names = rows.to_pandas(), {str(name): name for name in original.columns}
    for text in set(names) & set(rows.columns):
        source = original[names[text]]
        frame[text] = column = frame[text].astype(source.dtype)
        # scikit-learn's encoders take None and NaN for different categories.
        if source.dtype == object and len(nulls := source[source.isna()]):
            frame[text] = column.where(column.notna(), nulls.iloc[0])
    return frame.rename(columns=names)
