"""Orders, such as start <= end."""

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
        return np.isnan(signs) | ((signs == self._signs(donors)) & ~self.breaks(new))

    def _signs(self, rows: Values) -> Floats:
        first, second = map(rows.comparable, self.columns)
        return np.sign(first / 2 - second / 2)


def find_orders(sample: Sample) -> Iterator[Tie]:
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
                yield Order((name, names[other]), "<" if sign == "<=" and is_strict else sign)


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
