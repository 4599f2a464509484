"""The rows from which columns are judged."""

from collections.abc import Collection, Iterable
from math import isqrt

import polars as pl

from fairframe._tables.base import AnyTable

_LEAST_ROWS, _MOST_ROWS = 4_096, 200_000
_OURS = "_ff_"  # Columns that fairframe adds for a while, which new rows copy.
_RARE = 20  # A sample with fewer of a column's real values says too little of them.


def draw_sample(
    table: AnyTable, n_rows: int, size: int | None = None, without: Collection[str] = ()
) -> pl.DataFrame:
    """Rows from all over a table of `n_rows`, in random order. No option changes the draw.

    By the birthday problem, 20 √n of n rows hold 200 pairs from one person if each person has two
    rows, however large the table.
    """
    size = size or min(max(_LEAST_ROWS, 20 * isqrt(n_rows)), _MOST_ROWS)
    names = [
        name
        for name, dtype in table.schema.items()
        if not (name in without or name.startswith(_OURS) or dtype == pl.Object)
    ]
    return table.sample(names, min(size, n_rows), n_rows)


def rare_rows(
    table: AnyTable, columns: Iterable[pl.Series], beside: Collection[str]
) -> pl.DataFrame | None:
    """The rows that a sample misses in those of its columns that are nearly all null or "unknown".

    The frame has those columns, and the ones in `beside`.
    """
    conditions = {}
    for column in columns:
        if column.dtype.is_temporal() or column.dtype in (pl.Boolean, pl.Null):
            continue
        present = column.alias("").drop_nulls() if column.has_nulls() else column
        if len(present) < _RARE:
            conditions[column.name] = table.column(column.name).is_not_null()
        elif (filler := _filler(present)) is not None:
            conditions[column.name] = table.column(column.name) != pl.lit(filler).first()
    if not conditions:
        return None
    return table.where([*conditions, *beside], pl.any_horizontal(conditions.values()), _MOST_ROWS)


def _filler(present: pl.Series) -> pl.Series | None:
    """The value that a column holds in nearly every row, if there is one."""
    first = present.slice(0, _RARE).to_list()
    usual = max(range(3), key=lambda place: first.count(first[place]))
    if first.count(first[usual]) < _RARE - 3:
        return None
    filler = present.slice(usual, 1).alias("")
    others = present.filter(present.alias("") != filler)
    # Rare values that repeat even in a sample are flags or categories.
    return filler if len(others) < _RARE and 2 * others.n_unique() >= len(others) else None
