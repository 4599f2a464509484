"""The rows from which columns are judged."""

from collections.abc import Collection, Iterable
from math import isqrt

import polars as pl

from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table

LEAST_ROWS = 4_096  # What a tie may miss in so many is under one row in a thousand.
_MOST_ROWS = 200_000  # They come to the driver of a cluster.
_OURS = "_ff_"  # Columns that fairframe adds for a while, which new rows copy.
_RARE = 20  # A sample with fewer of a column's real values says too little of them.


def draw_sample(
    table: AnyTable, n_rows: int, size: int | None = None, without: Collection[str] = ()
) -> pl.DataFrame:
    """Rows from all over a table of `n_rows`, in random order. No option changes the draw.

    By the birthday problem, 20 √n of n rows hold 200 pairs from one person if each person has two
    rows, however large the table.
    """
    size = size or min(max(LEAST_ROWS, 20 * isqrt(n_rows)), _MOST_ROWS)
    names = _readable(table, (name for name in table.schema if name not in without))
    return without_objects(table.sample(names, min(size, n_rows), n_rows))


def first_rows(table: AnyTable, names: Iterable[str], size: int) -> pl.DataFrame:
    """Some columns of the rows that are quickest to read."""
    names = _readable(table, names)
    if isinstance(table, Table):
        return without_objects(table.rows.head(size).select(map(table.column, names)).collect())
    return table.where(names, pl.repeat(True, pl.len()), size)


def objects_as_text(column: pl.Series) -> pl.Series:
    """Python objects, such as the UUIDs that a database driver gives."""
    return pl.Series(column.name, [v if v is None else str(v) for v in column.to_list()], pl.String)


def _readable(table: AnyTable, names: Iterable[str]) -> list[str]:
    """On a cluster, Object stands for a type that cannot be fetched."""
    unread = set() if isinstance(table, Table) else {pl.Object}
    own = (name for name in names if not name.startswith(_OURS))
    return [name for name in own if table.schema[name].base_type() not in unread]


def without_objects(rows: pl.DataFrame) -> pl.DataFrame:
    """With text in their place."""
    if pl.Object not in rows.dtypes:
        return rows
    return pl.DataFrame({c.name: objects_as_text(c) if c.dtype == pl.Object else c for c in rows})


def rare_rows(
    table: AnyTable, columns: Iterable[pl.Series], beside: Collection[str]
) -> pl.DataFrame:
    """The rows that a sample misses in those of its columns that are nearly all null or "unknown".

    The frame has those columns, and the ones in `beside`.
    """
    conditions = {}
    for column in columns:
        dtype = table.schema[column.name]
        if dtype.is_temporal() or dtype in (pl.Boolean, pl.Null, pl.Object):
            continue
        present = column.alias("").drop_nulls() if column.has_nulls() else column
        if len(present) < _RARE:
            conditions[column.name] = table.column(column.name).is_not_null()
        elif (filler := _filler(present)) is not None:
            conditions[column.name] = table.column(column.name) != pl.lit(filler).first()
    if not conditions:
        return pl.DataFrame()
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
