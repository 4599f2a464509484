"""What every engine can do with a table, wherever its rows are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._errors import FairframeError, require_among

Count = Callable[[pl.LazyFrame], pl.DataFrame]
# From some rows and their positions in the table to the columns that they gain.
Extension = Callable[[pl.DataFrame, NDArray[np.uint64]], pl.DataFrame]
Prepare = Callable[[], Extension]
Dtypes = Mapping[str, pl.DataType]


class AnyTable(ABC):
    """Rows on one machine or on a cluster. Only small results come back from it."""

    schema: pl.Schema
    coded: tuple[str, ...] = ()  # Numbers that the container marks as categories.

    def column(self, name: str, option: str = "column") -> pl.Expr:
        """The column of exactly this name. `pl.col` would read `^a$` or `*` as a pattern."""
        require_among(option, name, self.schema)
        return pl.nth(self.schema.names().index(name))

    def require_free(self, name: str, way_out: str = "Drop or rename it first.") -> None:
        """Refuse to overwrite a column with one that fairframe adds."""
        if name in self.schema:
            raise FairframeError(f"The table already has a column named {name!r}. {way_out}")

    def spare_name(self, name: str) -> str:
        """`name`, or the nearest that the table does not use."""
        return self.spare_name(f"{name}_") if name in self.schema else name

    def origin(self, n_rows: int) -> dict[str, Any]:
        """The fields `made_at` and `input` of a stored record, without our own columns."""
        columns = [name for name in self.schema if not name.startswith("_ff_")]
        return {
            "made_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "input": {"files": self.files(), "columns": columns, "rows": n_rows},
        }

    def files(self) -> list[dict[str, Any]]:
        """The `name` and `size` of each file, where the rows are just what `scan` gave."""
        return []

    def keeping_together(self, name: str) -> "AnyTable":
        """The table, such that `tally` counts rows with the same value of a column in one part."""
        return self

    @abstractmethod
    def tally(self, columns: list[pl.Expr], count: Count) -> pl.DataFrame:
        """What `count` makes of `columns`: some of them as keys, beside sums.

        An engine may count the rows in parts. It then adds up the sums, but for those whose names
        end in `_lowest` or `_highest`, of which it takes the extreme.
        """

    @abstractmethod
    def quantiles(self, column: pl.Expr, n: int) -> pl.Series:
        """A column's distinct values, sorted, or n + 1 exact quantiles if it has more than n."""

    @abstractmethod
    def sample(self, names: Sequence[str], size: int, n_rows: int) -> pl.DataFrame:
        """About `size` of the `n_rows` rows, drawn evenly and shuffled, the same in every run."""

    @abstractmethod
    def where(self, names: Sequence[str], condition: pl.Expr, most: int) -> pl.DataFrame:
        """Some columns of the rows that meet a rare condition, up to `most` of them."""

    @abstractmethod
    def extended(self, reads: Collection[str], added: Dtypes, prepare: Prepare) -> Any:
        """The rows with more columns, as the kind of frame that the caller expects back.

        `prepare` is called once for each run, and what it gives is shown the columns in `reads`.
        """


def quantile_ranks(n_values: int, n: int) -> list[int]:
    """The places of n + 1 evenly spaced values among sorted ones, from the first to the last."""
    return [(n_values - 1) * step // n for step in range(n + 1)]


def column_name(table: AnyTable, option: str, name: object, numeric: bool = False) -> str | None:
    """An optional column's name, once the table is known to have it."""
    if name is None:
        return None
    if not isinstance(name, str | int):
        raise FairframeError(
            f"{option} is a {type(name).__name__}, not a column's name. "
            "Add the values to the table as a column, and name that."
        )
    name = str(name)
    table.column(name, option)
    dtype = table.schema[name]
    if numeric and not (dtype.is_numeric() or dtype == pl.Boolean):
        raise FairframeError(f"{option}={name!r} holds {dtype}, not numbers. Cast it first.")
    return name
