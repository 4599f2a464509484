"""A frame's columns as arrays, with the quantities that ties derive from them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.amounts import Flags, Floats, as_floats, ticks_per_day

Hashes = NDArray[np.uint64]

CALENDAR = ("weekday", "day", "week", "month", "hour")


class Quantity(NamedTuple):
    """A column, a part of it ("null" or one of CALENDAR), or its "-" or "/" with another."""

    name: str
    part: str = ""
    other: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,) if self.other is None else (self.name, self.other)

    def __str__(self) -> str:
        if self.other is not None:
            return f"{self.name} {self.part} {self.other}"
        if self.part == "null":
            return f"whether {self.name} is null"
        return f"the {self.part} of {self.name}" if self.part else self.name


class Values:
    """Each column is converted once, when it is first asked for."""

    def __init__(self, columns: Iterable[pl.Series]) -> None:
        self.columns = {column.name: column for column in columns}
        self.height = len(next(iter(self.columns.values()), ()))
        self._numbers: dict[str, Floats] = {}
        self._hashes: dict[str, Hashes] = {}

    def __getitem__(self, name: str) -> pl.Series:
        """Without its name, which many Series methods would read as a pattern."""
        return self.columns[name].alias("")

    def __setitem__(self, name: str, column: pl.Series) -> None:
        self.columns[name] = column.alias(name)
        self._numbers.pop(name, None)
        self._hashes.pop(name, None)

    def frame(self, names: Iterable[str] | None = None) -> pl.DataFrame:
        """From a dict: in a list, a column whose name is "" would be given another."""
        return pl.DataFrame(self.columns if names is None else {n: self.columns[n] for n in names})

    def is_number(self, name: str) -> bool:
        dtype = self.columns[name].dtype
        return dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean

    def numbers(self, name: str) -> Floats:
        if name not in self._numbers:
            self._numbers[name] = as_floats(self[name])
        return self._numbers[name]

    def comparable(self, name: str) -> Floats:
        """The same, but with every date and time in days."""
        return self.numbers(name) / ticks_per_day(self.columns[name].dtype)

    def measure(self, quantity: Quantity) -> Floats:
        name, part, other = quantity
        if other is not None:
            with np.errstate(all="ignore"):
                join = np.subtract if part == "-" else np.divide
                joined = join(self.comparable(name), self.comparable(other))
            return np.where(np.isinf(joined), np.nan, joined)
        if part == "null":
            return self.is_null(Quantity(name)).astype(np.float64)
        return as_floats(getattr(self[name].dt, part)()) if part else self.numbers(name)

    def is_null(self, quantity: Quantity) -> Flags:
        if quantity.part or self.is_number(quantity.name):
            return np.isnan(self.measure(quantity))
        column = self[quantity.name]
        return column.is_null().to_numpy() if column.has_nulls() else np.zeros(len(column), bool)

    def hashes(self, quantity: Quantity) -> Hashes:
        """Equal for equal values, in every frame and process."""
        name = quantity.name
        if quantity.part or self.is_number(name):
            numbers = self.measure(quantity)
            return np.where(np.isnan(numbers), np.nan, numbers + 0.0).view(np.uint64)
        if name not in self._hashes:
            column = self[name]
            text = column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
            self._hashes[name] = text.to_frame().hash_rows().to_numpy()
        return self._hashes[name]

    def differ(self, other: "Values", names: Iterable[str]) -> Flags:
        """The rows in which any of some columns differs from that of another frame."""
        differs = np.zeros(self.height, dtype=bool)
        for name in names:
            if self.columns[name] is not other.columns[name]:
                differs |= self[name].ne_missing(other[name]).to_numpy()
        return differs
