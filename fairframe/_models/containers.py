"""Hands rows to a user's model in the kind of frame that the user brought."""

from collections.abc import Callable
from typing import Any

import polars as pl

from fairframe._tables.pandas import is_pandas

Container = Callable[[pl.DataFrame], Any]


def as_polars(rows: pl.DataFrame) -> pl.DataFrame:
    return rows


def container_of(data: Any) -> Container:
    """For pandas, that is with the names, dtypes and kind of null that the caller's frame has."""
    if not is_pandas(data):
        return as_polars
    names = {str(name): name for name in data.columns}

    def as_pandas(rows: pl.DataFrame) -> Any:
        frame = rows.to_pandas()
        for text in set(names) & set(rows.columns):
            source = data[names[text]]
            frame[text] = column = frame[text].astype(source.dtype)
            # scikit-learn's encoders take None and NaN for different categories.
            if source.dtype == object and len(nulls := source[source.isna()]):
                frame[text] = column.where(column.notna(), nulls.iloc[0])
        return frame.rename(columns=names)

    return as_pandas
