"""One view of whatever container the caller brought, on one machine."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fairframe._errors import FairframeError
from fairframe._tables.base import AnyTable, Count, Dtypes, Prepare, quantile_ranks
from fairframe._tables.containers import coded_columns, libraries_of, to_polars
from fairframe._tables.deferred import deferred

_BATCH_ROWS = 1 << 18
_MOST_CELLS_READ = 10_000_000  # To sample a table whole, which costs nothing if it is in memory.


@dataclass(frozen=True)
class Table(AnyTable):
    """Rows that can be read more than once."""

    rows: pl.LazyFrame
    schema: pl.Schema
    is_lazy: bool  # Whether the caller expects a LazyFrame back.
    coded: tuple[str, ...] = field(default=(), kw_only=True)

    def filter(self, keep: pl.LazyFrame) -> pl.LazyFrame:
        """The rows where `keep`, one Boolean column as long as the table, is true."""
        name = self.spare_name("keep")
        marked = pl.concat([self.rows, keep.select(pl.first().alias(name))], how="horizontal")
        return marked.filter(name).drop(name)

    def files(self) -> list[dict[str, Any]]:
        return getattr(self.rows, "_fairframe_files", [])

    def tally(self, columns: list[pl.Expr], count: Count) -> pl.DataFrame:
        return count(self.rows.select(columns))

    def quantiles(self, column: pl.Expr, n: int) -> pl.Series:
        values = self.rows.select(column).collect().to_series().drop_nulls().sort()
        is_few = values.n_unique() <= n
        return values.unique().sort() if is_few else values.gather(quantile_ranks(len(values), n))

    def sample(self, names: Sequence[str], size: int, n_rows: int) -> pl.DataFrame:
        random, place = np.random.default_rng(0), self.spare_name("place")
        rows = self.rows.select(self._exactly(names))
        if size >= n_rows:
            whole = rows.collect()
            return whole[random.permutation(whole.height)]
        drawn = np.sort(random.choice(n_rows, size, replace=False))
        if self.is_lazy or n_rows * len(names) > _MOST_CELLS_READ:
            # Unlike `gather`, a filter streams, and takes time linear in the columns.
            is_drawn = pl.first().is_in(pl.Series(drawn, dtype=pl.get_index_type()).implode())
            rows = rows.with_row_index(place).filter(is_drawn).drop(place)
            drawn = np.arange(size)
        found = rows.collect()
        require_unchanged(found.height > drawn[-1])
        return found[drawn[random.permutation(size)]]

    def where(self, names: Sequence[str], condition: pl.Expr, most: int) -> pl.DataFrame:
        return self.rows.filter(condition).select(self._exactly(names)).head(most).collect()

    def _exactly(self, names: Sequence[str]) -> pl.Expr:
        places = {name: place for place, name in enumerate(self.schema)}
        return pl.nth([places[name] for name in names])

    def extended(self, reads: Collection[str], added: Dtypes, prepare: Prepare) -> Any:
        def batches() -> Iterator[pl.DataFrame]:
            extend, start = prepare(), 0
            # Each batch is extended as it comes, since a second read might come in another order.
            read = partial(self.rows.collect_batches, chunk_size=_BATCH_ROWS)
            for batch in read() if self.is_lazy else [self.rows.collect()]:
                positions = np.arange(start, start := start + batch.height, dtype=np.uint64)
                yield batch.hstack(extend(batch, positions))

        schema = pl.Schema({**self.schema, **added})
        return deferred(batches, schema) if self.is_lazy else next(batches())


def values_of(frame: pl.DataFrame, name: str) -> pl.Series:
    """A column without its name. Many Series methods would read `^a$` or `*` as a pattern."""
    return frame.get_column(name).alias("")


def require_unchanged(holds: bool) -> None:
    if not holds:
        raise FairframeError(
            "The table changed between two reads. Give an input that repeats exactly (seed any "
            "sampling, and do not write to its files), or collect or checkpoint it first."
        )


def open_table(data: Any, text: Collection[str] = (), keys: Collection[str] = ()) -> Table:
    """Wrap a table of any library, or a path. `text` and `keys` are as in a file's `Reading`."""
    if isinstance(data, Table):
        return data
    if isinstance(data, pl.LazyFrame):
        return Table(data, data.collect_schema(), is_lazy=True)
    if isinstance(data, pl.DataFrame):
        return Table(data.lazy(), data.schema, is_lazy=False)
    libraries = libraries_of(data)
    if "pyspark" in libraries:
        raise FairframeError(
            "This would bring a whole Spark table to the driver. docs/spark.md lists what runs on "
            "Spark. For anything else, pass rows that fit on one machine, as in "
            "frame.sample(0.01).toPandas()."
        )
    if isinstance(data, str | os.PathLike) or libraries & {"deltalake", "pyiceberg"}:
        from fairframe._tables.files.reading import Reading
        from fairframe._tables.files.scan import open_source  # A frame needs no reader.

        source = open_source(data, Reading(keys=tuple(keys)))
        if spelled := [name for name in text if name in source.schema]:
            source = open_source(data, Reading(text=spelled, keys=tuple(keys)))
        return Table(source.rows, source.schema, is_lazy=False)
    rows = to_polars(data)
    return Table(rows.lazy(), rows.schema, is_lazy=False, coded=coded_columns(data))
