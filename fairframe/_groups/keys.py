"""The columns that decide a row's group and label, in a form that DuckDB can count."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, printable, require

# More values than this in a numeric column make it a measurement rather than a set of codes.
_MOST_LEVELS = 20
# Ages count up from 0 just as codes do, so only a word of the name can tell the two apart.
_MEASUREMENT = re.compile(r"(age|income|salary|year|score).?", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def encode(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A column in a dtype that comes back from DuckDB with its values intact."""
    if dtype.is_float():
        return column.cast(pl.Float32 if dtype == pl.Float16 else dtype).fill_nan(None)
    if dtype in (pl.Datetime, pl.Duration, pl.Time):
        return column.to_physical()
    if dtype in (pl.Int128, pl.UInt128, pl.Null, pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    return column


@dataclass(frozen=True)
class Key:
    """One column to count by, and the edges that cut it into bands, if any."""

    name: str
    dtype: pl.DataType = pl.Null()  # Until it is put on a table.
    edges: tuple[Any, ...] | None = None
    is_code: bool = False  # Whether the caller has said that each of its numbers is a group.

    def on(self, dtype: pl.DataType) -> "Key":
        """The key for a table's column of this dtype, which must suit it."""
        key, edges = replace(self, dtype=dtype), self.edges
        if dtype == pl.Object:
            raise FairframeError(f"{self.name!r} holds Python objects. Cast it to text first.")
        if edges is None:
            return key
        if not (dtype.is_numeric() or dtype.is_temporal()):
            raise FairframeError(
                f"bins cannot cut {self.name!r}: it holds {dtype}, not numbers or dates. "
                "Cast it first, or leave it out of bins."
            )
        try:
            pl.DataFrame(schema={"key": dtype}).select(key.encode(pl.col("key")))
            is_rising = all(a < b for a, b in pairwise(edges)) and edges[0] == edges[0]  # Not NaN.
        except (TypeError, IndexError, pl.exceptions.PolarsError):
            is_rising = False
        expected = f"a rising list of values that compare with {dtype}"
        require(is_rising, f"bins[{self.name!r}]", list(edges), expected)
        return key

    @property
    def is_text(self) -> bool:
        return self.dtype in (pl.String, pl.Categorical, pl.Enum)

    def encode(self, column: pl.Expr, unknown: Sequence[Any] = ()) -> pl.Expr:
        """The value that rows of one group share: a band's number, or the column's own value.

        A placeholder in `unknown`, such as an age of -1, lies in no band.
        """
        if self.edges is None:
            return encode(column, self.dtype)
        if self.dtype.is_float():
            column = column.fill_nan(None)
        if unknown and self.dtype.is_numeric():
            placeholders = pl.Series(list(map(str, unknown))).cast(pl.Float64, strict=False)
            column = pl.when(~column.cast(pl.Float64).is_in(placeholders.implode())).then(column)
        passed = [(column >= pl.lit(edge)).cast(pl.Int32) for edge in self.edges]
        return pl.sum_horizontal(passed, ignore_nulls=False)

    def decode(self, values: pl.Series) -> pl.Series:
        """Encoded values as the user knows them."""
        if self.edges is None:
            return values.cast(self.dtype)
        inner = [f"{low} to <{high}" for low, high in pairwise(self.edges)]
        bands = [f"<{self.edges[0]}", *inner, f">={self.edges[-1]}"]
        return pl.Series(bands, dtype=pl.Enum(bands)).gather(values)

    def describe(self, value: object) -> str:
        """A decoded value, with the column's name unless it is text that speaks for itself."""
        if value is None:
            return printable(f"{self.name} missing")
        return printable(value if self.is_text else f"{self.name} {value}")

    def refuse_continuous(self, values: pl.Series, option: str) -> None:
        """Refuse a measurement, such as an age: each of its values would be a tiny group."""
        if self.edges or self.is_code or not (self.dtype.is_numeric() or self.dtype.is_temporal()):
            return
        levels = self.decode(values.drop_nulls().unique()).sort()
        if len(levels) <= _MOST_LEVELS or self._holds_codes(levels, option):
            return
        raise FairframeError(
            f"{option}={self.name!r} is continuous, with {len(levels):,} values. Cut it into "
            f"bands, as in bins={{{self.name!r}: [{levels[len(levels) // 2]!r}]}}, or make each "
            f"value a group with categorical=[{self.name!r}]."
        )

    def _holds_codes(self, levels: pl.Series, option: str) -> bool:
        """Whether the sorted values count up from 0 or 1, as codes for regions or schools do."""
        if not self.dtype.is_numeric() or (levels.cast(pl.Float64) % 1 != 0).any():
            return False
        is_named_amount = any(map(_MEASUREMENT.fullmatch, _WORD.findall(self.name)))
        counts_up = levels[0] in (0, 1) and levels[-1] <= 2 * len(levels)
        # Strata are pooled, so thin ones do no harm, and are often numbered.
        return option == "strata" or (counts_up and not is_named_amount)
