"""Rows that are made only when a LazyFrame runs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import polars as pl
from polars.io.plugins import register_io_source

Batches = Iterator[pl.DataFrame]


def deferred(make_batches: Callable[[], Batches], schema: pl.Schema) -> pl.LazyFrame:
    """Like `pl.defer`, but the batches stream. `make_batches` is called on every run."""

    def narrowed(names: list[str]) -> Batches:
        for batch in make_batches():
            yield pl.DataFrame({name: batch.get_column(name) for name in names})

    return stream(schema, narrowed)


def stream(schema: pl.Schema, make_batches: Callable[[list[str]], Batches]) -> pl.LazyFrame:
    """The same, for a source that is told which columns a query needs, and gives only those."""

    def source(
        names: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, _: int | None
    ) -> Batches:
        # Called as the query starts. Polars 1 wraps only the errors that come later in its own.
        return _limited(make_batches(names or schema.names()), predicate, n_rows)

    return register_io_source(source, schema=schema)


def relayed(
    rows: Callable[[pl.Expr | None], pl.LazyFrame],
    watch: Callable[[], AbstractContextManager[object]],
) -> pl.LazyFrame:
    """Rows that are read inside `watch`, which so sees any error.

    `rows` is shown each query's filter, and may leave out files that cannot meet it.
    """

    def source(
        names: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, _: int | None
    ) -> Batches:
        with watch():
            wanted = rows(predicate) if n_rows is None else rows(None).head(n_rows)
            wanted = wanted if predicate is None else wanted.filter(predicate)
            yield from wanted.select(pl.nth([places[n] for n in names or schema])).collect_batches()

    schema = rows(None).collect_schema()
    places = {name: place for place, name in enumerate(schema)}
    return register_io_source(source, schema=schema)


def _limited(batches: Batches, predicate: pl.Expr | None, n_rows: int | None) -> Batches:
    """Polars hands the limit and the filter to a source, and does not apply them again."""
    for batch in batches:
        if n_rows is not None:
            batch = batch.head(n_rows)
            n_rows -= batch.height
        yield batch if predicate is None else batch.filter(predicate)
        if n_rows == 0:
            return
