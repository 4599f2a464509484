"""Rows that are made only when a LazyFrame runs."""

from collections.abc import Callable, Iterator

import polars as pl
from polars.io.plugins import register_io_source


def deferred(make_batches: Callable[[], Iterator[pl.DataFrame]], schema: pl.Schema) -> pl.LazyFrame:
    """Like `pl.defer`, but the batches stream. `make_batches` is called on every run."""

    def source(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        # Polars trusts a source to apply whatever it pushed down, in this order.
        for batch in make_batches():
            if columns is not None:
                batch = pl.DataFrame([batch.get_column(name) for name in columns])
            if limit is not None:
                batch = batch.head(limit)
                limit -= batch.height
            yield batch if predicate is None else batch.filter(predicate)
            if limit == 0:
                return

    return register_io_source(source, schema=schema)
