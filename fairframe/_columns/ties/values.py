"""A frame's columns as arrays, the quantities that derive from them, and what every tie can do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.amounts import (
    FEW_LEVELS,
    Amount,
    Flags,
    Floats,
    Numbers,
    Places,
    as_floats,
    ticks_per_day,
)
from fairframe._columns.identifiers import first_of_each, leaves
from fairframe._neighbors.jit import kernel

Ranks = NDArray[np.int16]

DIRT = 0.05  # An exact tie holds in all but this share of the rows.
_FIXED = ("null", "is", "gap", "exception")  # The parts that no move changes.


class Quantity(NamedTuple):
    """Something that a row has a value of.

    | part              | value                                        | detail                   |
    | ""                | the column's own, but NaN for a spike        | the spikes               |
    | "null", "is"      | whether it is null, or is a spike            | that spike               |
    | "first item"      | that of a list of text                       |                          |
    | "weekday", ...    | that part of a date, or "time" of day        |                          |
    | "remainder"       | what a number of steps leaves when divided   | the step and the divisor |
    | "sum", "product"  | that of several columns                      | a weight or power each   |
    | "gap"             | the sum for two moments that move together   | a weight each            |
    | "inner"           | a number inside text, or a nested value      | whether it is text       |
    | "exception"       | whether the column breaks an exact tie       |                          |
    """

    columns: tuple[str, ...]
    part: str = ""
    detail: tuple[float, ...] = ()

    def __str__(self) -> str:
        name = self.columns[0]
        if self.part in ("sum", "product"):
            return written(self.columns, self.detail, self.part == "product")
        if self.part in ("null", "is"):
            return f"whether {name} is {f'{self.detail[0]:g}' if self.detail else 'null'}"
        if self.part in ("", "inner"):
            return name
        return f"the {self.part} of {name}"


def written(names: Sequence[str], weights: Sequence[float], is_product: bool) -> str:
    """
    >>> written("abc", [-1, 0.5, 1], False), written("ab", [1, -2], True)
    ('0.5 * b + c - a', 'a / b^2')
    """
    text = ""
    for name, weight in sorted(zip(names, weights, strict=True), key=lambda t: (t[1] < 0, t[0])):
        if abs(weight) != 1:
            name = f"{name}^{abs(weight):g}" if is_product else f"{abs(weight):g} * {name}"
        if is_product:
            text += f" * {name}" if weight > 0 else f" / {name}"
        else:
            text += f" + {name}" if weight > 0 else f" - {name}"
    text = text.removeprefix(" + ").removeprefix(" * ")
    return f"1{text}" if text.startswith(" /") else text.strip()


def combined(terms: Iterable[Floats], weights: Sequence[float], is_product: bool) -> Floats:
    """What `written` spells, worked out in the order given. NaN in place of infinity."""
    total = np.array(float(is_product))
    for values, weight in zip(terms, weights, strict=True):
        if not is_product:
            total = total + weight * values
        else:
            total = total * values**weight if weight > 0 else total / values**-weight
    return np.where(np.isinf(total), np.nan, total)


class Values:
    """Each column is converted once, when it is first asked for."""

    def __init__(self, columns: Iterable[pl.Series]) -> None:
        self.columns = {column.name: column for column in columns}
        self.height = len(next(iter(self.columns.values()), ()))
        self._numbers: dict[str, Floats] = {}

    def __getitem__(self, name: str) -> pl.Series:
        """Without its name, which many Series methods would read as a pattern."""
        return self.columns[name].alias("")

    def __setitem__(self, name: str, column: pl.Series) -> None:
        self.columns[name] = column.alias(name)
        self._numbers.pop(name, None)

    def frame(self, names: Iterable[str] | None = None) -> pl.DataFrame:
        """From a dict: in a list, a column whose name is "" would be given another."""
        return pl.DataFrame(self.columns if names is None else {n: self.columns[n] for n in names})

    def is_number(self, name: str) -> bool:
        return _is_number(self.columns[name].dtype)

    def numbers(self, name: str) -> Floats:
        """NaN for null. Text gives hashes, which are the same in every frame and process."""
        if name not in self._numbers:
            self._numbers[name] = _numbers(self.columns[name])
        return self._numbers[name]

    def comparable(self, name: str) -> Floats:
        """The same, but with every date and time in days."""
        return self.numbers(name) / ticks_per_day(self.columns[name].dtype)

    def measure(self, quantity: Quantity) -> Floats:
        names, part, detail = quantity
        if part == "first item":
            return _numbers(self[names[0]].list.first())
        values = self.numbers(names[0])
        if part == "":
            return np.where(np.isin(values, detail), np.nan, values) if detail else values
        if part in ("null", "is"):
            return (values == detail[0] if detail else np.isnan(values)).astype(np.float64)
        if part == "remainder":
            steps = np.rint(values / detail[0])
            return steps - detail[1] * np.floor(steps / detail[1])  # Far quicker than %.
        if part in ("sum", "gap", "product"):
            return combined(map(self.comparable, names), detail, part == "product")
        return as_floats(getattr(self[names[0]].dt, part)())


@dataclass(frozen=True, eq=False)
class Tie:
    """Columns that depend on each other. `str` says how.

    This class itself stands for a tie whose form is not known, so that no change to it is safe.
    """

    columns: tuple[str, ...]  # The last follows from the others.
    kind: ClassVar[str] = "link"

    def __str__(self) -> str:
        return f"{self.columns[-1]} is bound to {', '.join(sorted(self.columns[:-1]))}"

    @property
    def pinned(self) -> tuple[str, ...]:
        """The columns that it would be no use to move."""
        return self.columns

    def breaks(self, rows: Values) -> Flags:
        """The rows that surely break the tie."""
        return np.zeros(rows.height, dtype=bool)

    def keeps(self, new: Values, donors: Values) -> Flags:
        """The new rows that surely keep it, though they differ from their donors."""
        return np.zeros(new.height, dtype=bool)


def with_inputs(names: Iterable[str], ties: Sequence[Tie]) -> set[str]:
    """Some columns, those that they follow from in some ties, and so on."""
    found, waiting = set[str](), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += [one for tie in ties if tie.columns[-1] == name for one in tie.columns[:-1]]
    return found


class Sample:
    """The rows that ties are sought in, each quantity ranked. Arrays are (quantities, rows)."""

    def __init__(
        self,
        values: Values,
        amounts: Mapping[str, Amount],
        keys: Sequence[str],
        more: Iterable[tuple[Quantity, Floats | Flags]] = (),
        people: Numbers | None = None,
    ) -> None:
        """`keys` are the label and the sensitive columns. `more` is beside each column's parts."""
        self.values, self.amounts, self.keys = values, amounts, keys
        self.movers = {name for name, amount in amounts.items() if amount.moves}
        measured = [*(pair for name in values.columns for pair in self._parts(name)), *more]
        self.quantities = [quantity for quantity, _ in measured]
        self.measures = np.array([measures for _, measures in measured], dtype=np.float64)
        self.orders, self.codes, self.below, self.above = ranked(self.measures)
        self.n_levels = self.codes.max(axis=1) + 1
        self.n_filled = (self.codes >= 0).sum(axis=1)
        self.changes = np.array([self._changes(quantity) for quantity in self.quantities])
        self.is_text = np.array([self._is_text(quantity) for quantity in self.quantities])
        self.is_plain = np.array([q.part in ("", "null", "is") for q in self.quantities])
        self.is_discrete = ~self.changes & self.is_plain & (self.n_levels > 1)
        # As evidence, a person's date of birth counts once, however many rows they have.
        self.evidence = self.codes.copy()
        if people is not None:
            for at in np.flatnonzero(self.changes):
                self.evidence[at, ~first_of_each(people, pl.Series(self.codes[at]))] = -1

    def _changes(self, quantity: Quantity) -> bool:
        """Whether a move could change it."""
        return quantity.part not in _FIXED and not self.movers.isdisjoint(quantity.columns)

    def _is_text(self, quantity: Quantity) -> bool:
        """Whether its values are in no order."""
        (name, *_), part, detail = quantity
        if part == "inner":
            return bool(detail[0])
        return part in ("", "first item") and not self.values.is_number(name)

    def _parts(self, name: str) -> Iterator[tuple[Quantity, Floats]]:
        column, own = self.values[name], (name,)
        if column.dtype.is_nested() or _holds_numbers(column):
            yield from ((Quantity(own, "inner", (kind,)), inner) for kind, inner in _inner(column))
        parts = [Quantity(own, "first item")] if column.dtype == pl.List(pl.String) else []
        if not column.dtype.is_nested():
            spikes = tuple(self.amounts[name].spikes) if name in self.movers else ()
            if len(spikes) > 3:  # Then those in between are round numbers, as good as any others.
                spikes = spikes[0], spikes[-1]
            parts += [Quantity(own, "", spikes), *(Quantity(own, "is", (one,)) for one in spikes)]
            if np.isnan(self.values.numbers(name)).any():
                parts.append(Quantity(own, "null"))
        if name in self.movers:
            amount = self.amounts[name]
            parts += [Quantity(own, "remainder", (amount.step, n)) for n in amount.divisors]
            if column.dtype in (pl.Date, pl.Datetime):
                parts += [Quantity(own, part) for part in ("weekday", "day", "week", "month")]
                if amount.step < ticks_per_day(column.dtype):
                    parts.append(Quantity(own, "time"))
        yield from ((quantity, self.values.measure(quantity)) for quantity in parts)


def ranked(measures: Floats) -> tuple[Places, Ranks, Ranks, Ranks]:
    """The order of the rows in each measure, with nulls last. Then three numbers for each value,
    which are -1 for null: its place among the distinct ones, the rows below it, and those above.
    """
    filled = np.fmin(measures, np.inf)  # NumPy sorts more slowly around NaN.
    orders, (codes, below, above) = np.argsort(filled), np.full((3, *filled.shape), -1, np.int16)
    _rank(filled, orders, codes, below, above)
    return orders, codes, below, above


@kernel
def _rank(filled: Floats, orders: Places, codes: Ranks, below: Ranks, above: Ranks) -> None:
    for at in range(len(filled)):
        values, order, n_filled = filled[at], orders[at], filled.shape[1]
        while n_filled and values[order[n_filled - 1]] == np.inf:
            n_filled -= 1
        start, code = 0, 0
        for end in range(1, n_filled + 1):
            if end == n_filled or values[order[end]] != values[order[start]]:
                for place in range(start, end):
                    row = order[place]
                    codes[at, row], below[at, row], above[at, row] = code, start, n_filled - end
                start, code = end, code + 1


def kind_of(dtype: pl.DataType) -> str:
    """Only columns of one kind can be compared."""
    if dtype in (pl.Date, pl.Datetime):
        return "moment"
    return str(dtype.base_type()) if dtype.is_temporal() else "number"


def _is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean


def _numbers(column: pl.Series) -> Floats:
    dtype = column.dtype
    if _is_number(dtype):
        return as_floats(column)
    column = column.alias("")
    text = column.cast(pl.String) if dtype in (pl.Categorical, pl.Enum) else column
    hashes = (text.to_frame().hash_rows().to_numpy() >> np.uint64(11)).astype(np.float64)
    return np.where(column.is_null().to_numpy(), np.nan, hashes) if column.has_nulls() else hashes


def _holds_numbers(column: pl.Series) -> bool:
    """Text such as "$12.50" or "05/03/2014". With few values, each is a category instead."""
    if column.dtype not in (pl.String, pl.Categorical):
        return False
    specimens = set(column.slice(0, 8 * FEW_LEVELS).to_list()) - {None}
    return sum(any(map(str.isdigit, text)) for text in specimens) > min(FEW_LEVELS, len(column) / 4)


def _inner(column: pl.Series) -> Iterator[tuple[bool, Floats]]:
    """What lies inside text or a nested value, each with whether it is text.

    Of several items: the first six, the extremes, the sum and the count.
    """
    for _, leaf, rows in leaves("", column, np.arange(len(column))):
        if _holds_numbers(leaf):
            text = leaf.cast(pl.String).str.head(1_000).str.replace_all(r"(\d),(\d{3})", "$1$2")
            numbers = text.str.extract_all(r"\d+(\.\d+)?").cast(pl.List(pl.Float64), strict=False)
            [(_, leaf, rows)] = leaves("", numbers, rows)
        is_text, places = not _is_number(leaf.dtype), np.arange(len(rows)) - rows.searchsorted(rows)
        items = np.full((places.max(initial=0) + 1, len(column)), np.nan)
        items[places, rows] = _numbers(leaf)
        found = list(items[:6])
        if len(items) > 1:
            found += [np.fmin.reduce(items), np.fmax.reduce(items), np.nansum(items, axis=0)]
            yield False, np.isfinite(items).sum(axis=0, dtype=np.float64)
        yield from ((is_text, values) for values in found)
