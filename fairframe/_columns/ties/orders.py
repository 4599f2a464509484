"""Orders, such as start <= end."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from fairframe._columns.amounts import Flags, Floats
from fairframe._columns.ties.sample import DIRT, Sample
from fairframe._columns.ties.tie import Tie
from fairframe._columns.ties.values import Values


@dataclass(frozen=True, eq=False)
class Order(Tie):
    """A new row compares as its donor does: so a column that is the larger of two stays so."""

    sign: str  # "<", "<=", or "often equals" for columns that are otherwise in no order.
    # (2, 2): the least and greatest difference, and ratio. A loan may be at most 0.8 of a value.
    bounds: Floats
    kind: ClassVar[str] = "order"

    def __str__(self) -> str:
        return f" {self.sign} ".join(self.columns)

    @property
    def pinned(self) -> tuple[str, ...]:
        return ()

    def breaks(self, rows: Values) -> Flags:
        return self._signs(rows) >= {"<": 0, "<=": 1}.get(self.sign, 2)

    def keeps(self, new: Values, donors: Values) -> Flags:
        signs = self._signs(new)
        apart, (lows, highs) = _apart(*map(new.comparable, self.columns)), self.bounds[..., None]
        is_wrong = self.breaks(new) | ((apart < lows) | (apart > highs)).any(axis=0)
        return np.isnan(signs) | ((signs == self._signs(donors)) & ~is_wrong)

    def _signs(self, rows: Values) -> Floats:
        first, second = map(rows.comparable, self.columns)
        return np.sign(first / 2 - second / 2)


@dataclass(frozen=True, eq=False)
class Shares(Tie):
    """Parts that together never exceed the last column."""

    kind: ClassVar[str] = "order"

    def __str__(self) -> str:
        return f"{' + '.join(self.columns[:-1])} <= {self.columns[-1]}"

    @property
    def pinned(self) -> tuple[str, ...]:
        return ()

    def breaks(self, rows: Values) -> Flags:
        *parts, whole = map(rows.numbers, self.columns)
        return np.sum(parts, axis=0) > whole + 1e-9 * np.abs(whole)

    def keeps(self, new: Values, donors: Values) -> Flags:
        return ~self.breaks(new)


def find_orders(sample: Sample) -> list[Tie]:
    orders, below = list(_pairs(sample)), defaultdict(list)
    for order in orders:
        if "<" in order.sign and all(sample.values[n].dtype.is_numeric() for n in order.columns):
            below[order.columns[1]].append(order.columns[0])
    shares = (tie for whole, parts in below.items() for tie in _shares(sample, parts, whole))
    return [*orders, *shares]


def _shares(sample: Sample, candidates: list[str], whole: str) -> Iterator[Shares]:
    """As many columns as fit in `whole`, if they sometimes nearly fill it and never do quite."""
    room, parts = sample.values.numbers(whole), list[str]()
    for name in candidates:
        left = room - sample.values.numbers(name)
        if np.count_nonzero(left < -1e-9 * np.abs(room)) <= 0.2 * DIRT * len(room):
            room, parts = left, [*parts, name]
    filled = np.count_nonzero(room < 0.05 * sample.values.numbers(whole)) / len(room)
    if len(parts) > 1 and 0.01 < filled < 0.8:  # If they always fill it, that is a formula.
        yield Shares((*parts, whole))


def _pairs(sample: Sample) -> Iterator[Order]:
    """Pairs that chance would often put out of order, and that hardly ever are."""
    names = [name for name in sample.amounts if name in sample.values.columns]
    values = np.stack([sample.values.comparable(name) for name in names])
    is_free = np.stack([sample.amounts[n].stretch_of(sample.values.numbers(n)) > 0 for n in names])
    kinds = np.array([kind_of(sample.values[name].dtype) for name in names])
    moves = np.array([sample.moves(name) for name in names])
    # Placeholders are in no order. Zeros are, but two columns that are never both filled are not.
    free = np.where(is_free | ~moves[:, None], values, np.nan)
    for at, name in enumerate(names):
        others = np.flatnonzero((kinds == kinds[at]) & (moves | moves[at]))
        others = others[others != at]
        above, equal = (test(free[at, :64], free[others, :64]) for test in (np.greater, np.equal))
        for other in others[(above.sum(axis=1) <= 8) | (equal.sum(axis=1) >= 4)]:
            sign = _sign(free[at], free[other])
            if sign in ("<", "<=") or (sign and at < other and moves[at] and moves[other]):
                is_strict = np.count_nonzero(values[at] == values[other]) <= 0.002 * values.shape[1]
                sign = "<" if sign == "<=" and is_strict else sign
                is_clean = (values[at] <= values[other]) | ("<" not in sign)
                apart = _apart(values[at, is_clean], values[other, is_clean])
                bounds = np.array([np.fmin.reduce(apart, axis=1), np.fmax.reduce(apart, axis=1)])
                # A few rows show no bounds, and two moments have no ratio.
                bounds[:, 1 if kinds[at] == "moment" else 2 :] = np.nan
                bounds[:, : 2 * (values.shape[1] < 100)] = np.nan
                yield Order((name, names[other]), sign, bounds)


def _apart(first: Floats, second: Floats) -> Floats:
    return np.stack([first - second, first / second])


def kind_of(dtype: pl.DataType) -> str:
    """Only columns of one kind can be compared."""
    if dtype in (pl.Date, pl.Datetime):
        return "moment"
    return str(dtype.base_type()) if dtype.is_temporal() else "number"


def _sign(first: Floats, second: Floats) -> str | None:
    both = ~np.isnan(first + second)
    first, second = first[both], second[both]
    n, n_above = len(first), np.count_nonzero(first > second)
    if n < 4 or first.max() <= second.min():
        return None
    ranked = np.sort(second)
    below = np.searchsorted(ranked, np.sort(first))
    by_chance = below.sum() / n
    if by_chance >= min(8, n / 8) and n_above <= min(2 * DIRT * by_chance, 0.6 * DIRT * n):
        return "<="
    n_equal, n_below = np.count_nonzero(first == second), np.count_nonzero(first < second)
    equal_by_chance = (np.searchsorted(ranked, np.sort(first), "right") - below).sum() / n
    is_often = n_equal >= max(n / 10, 5 * equal_by_chance, 4) and n_below > DIRT * n
    return "often equals" if is_often else None
