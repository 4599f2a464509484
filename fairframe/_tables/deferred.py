"""Rows that are made only when a LazyFrame runs."""

from collections.abc import Callable, Iterator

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


def relayed(rows: pl.LazyFrame, run: Callable[[pl.LazyFrame], Batches]) -> pl.LazyFrame:
    """The same rows, but `run` collects the part that a query needs, and so sees any error."""

    def source(
        names: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, _: int | None
    ) -> Batches:
        wanted = rows if n_rows is None else rows.head(n_rows)
        wanted = wanted if predicate is None else wanted.filter(predicate)
        return run(wanted.select(pl.nth([places[name] for name in names or schema])))

    schema = rows.collect_schema()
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
