"""One view of whatever container the caller brought, on one machine."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError
from fairframe._tables.arrow import from_arrow
from fairframe._tables.base import AnyTable, Count, Extension, quantile_ranks
from fairframe._tables.deferred import deferred
from fairframe._tables.pandas import coded_columns, from_pandas, is_pandas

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

    def extended(
        self,
        reads: Collection[str],
        added: Mapping[str, pl.DataType],
        prepare: Callable[[], Extension],
    ) -> pl.DataFrame | pl.LazyFrame:
        def batches() -> Iterator[pl.DataFrame]:
            extend, start = prepare(), 0
            # Each batch is extended as it comes, since a second read might come in another order.
            for batch in self._batches():
                positions = np.arange(start, start := start + batch.height, dtype=np.uint64)
                yield batch.hstack(extend(batch, positions))

        schema = pl.Schema({**self.schema, **added})
        return deferred(batches, schema) if self.is_lazy else next(batches())

    def _batches(self) -> Iterable[pl.DataFrame]:
        if self.is_lazy:
            return self.rows.collect_batches(chunk_size=_BATCH_ROWS)
        return [self.rows.collect()]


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
    coded = coded_columns(data)
    libraries = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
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
        rows = source.rows
    elif "datasets" in libraries:
        rows, coded = _from_hugging_face(data)
    else:
        rows = _convert(data).lazy()
    return Table(rows, rows.collect_schema(), is_lazy=False, coded=coded)


def _from_hugging_face(data: Any) -> tuple[pl.LazyFrame, tuple[str, ...]]:
    """A dataset's rows as they are after any filter or shuffle, and its columns of classes."""
    if isinstance(data, Mapping) or not hasattr(data, "num_rows"):
        raise FairframeError(
            f"data is a {type(data).__name__}. Pass one split that is not streamed, "
            "as in dataset['train']."
        )
    classes = [name for name, feature in data.features.items() if hasattr(feature, "num_classes")]
    return _convert(data.with_format("arrow")[:]).lazy(), tuple(classes)


def _convert(data: Any) -> pl.DataFrame:
    try:
        if is_pandas(data) and data.ndim == 2:
            return from_pandas(data)
        if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
            return from_arrow(data)
        if hasattr(data, "to_table") and hasattr(data, "scanner"):  # A PyArrow dataset.
            return from_arrow(data.to_table())
    except FairframeError:
        raise
    except (pa.ArrowException, pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise FairframeError(
            f"The table cannot be read as Arrow: {str(error).partition('.')[0]}. "
            "Give each column a name of its own and values of one plain type."
        ) from error
    raise FairframeError(
        f"data is a {type(data).__name__}, not a table. Pass a Polars or pandas frame, "
        "an Arrow table, a DuckDB relation or a path."
    )
