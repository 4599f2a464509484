"""Rows that are made only when a LazyFrame runs."""

from collections.abc import Callable, Iterator
from typing import IO

import polars as pl
from polars.io.plugins import register_io_source

Batches = Iterator[pl.DataFrame]
# Is told the columns that a query needs and its filter, and may leave out whatever else it has.
Read = Callable[[list[str], pl.Expr | None], Batches]


def deferred(make_batches: Callable[[], Batches], schema: pl.Schema) -> pl.LazyFrame:
    """Like `pl.defer`, but the batches stream. `make_batches` is called on every run."""
    return stream(lambda *_: make_batches(), schema)


def stream(read: Read, schema: pl.Schema) -> pl.LazyFrame:
    def source(
        names: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, _: int | None
    ) -> Batches:
        # Called as the query starts. Polars 1 wraps only the errors that come later in its own.
        names = names or schema.names()
        batches = read(names, predicate if n_rows is None else None)
        return _limited(batches, names, predicate, n_rows)

    return register_io_source(source, schema=schema)


def read_lazy(rows: pl.LazyFrame, names: list[str], predicate: pl.Expr | None) -> Batches:
    """A LazyFrame's `Read`."""
    places = {name: place for place, name in enumerate(rows.collect_schema())}
    rows = rows if predicate is None else rows.filter(predicate)
    yield from rows.select(pl.nth([places[name] for name in names])).collect_batches()


def spilled(rows: pl.LazyFrame, scratch: IO[bytes]) -> pl.LazyFrame:
    """Rows that are made once, into a temporary file, and read from there."""
    rows.sink_parquet(scratch, compression="lz4", statistics=False)
    scratch.seek(0)
    return pl.scan_parquet(scratch)


def _limited(
    batches: Batches, names: list[str], predicate: pl.Expr | None, n_rows: int | None
) -> Batches:
    """Polars hands the columns, limit and filter to a source, and does not apply them again."""
    for batch in batches:
        if batch.columns != names:
            batch = pl.DataFrame({name: batch.get_column(name) for name in names})
        if n_rows is not None:
            batch = batch.head(n_rows)
            n_rows -= batch.height
        yield batch if predicate is None else batch.filter(predicate)
        if n_rows == 0:
            return
