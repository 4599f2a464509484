"""The rows that ties are sought in, with each column's values numbered."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairframe._columns.amounts import FEW_LEVELS, Amount, Floats
from fairframe._columns.ties.values import Quantity, Values

Codes = NDArray[np.int16]

# A tie holds in all but this share of the rows.
DIRT = 0.05
WINDOW = 256


@dataclass
class Sample:
    values: Values  # In random order.
    amounts: Mapping[str, Amount]
    keys: tuple[str, ...]  # The label and the sensitive columns.

    def moves(self, name: str) -> bool:
        return name in self.amounts and self.amounts[name].moves

    @cached_property
    def movers(self) -> list[str]:
        return [name for name in self.values.columns if self.moves(name)]

    @cached_property
    def quantities(self) -> list[Quantity]:
        """Each column, then whether it is null, for those that sometimes are."""
        columns = [Quantity(name) for name in self.values.columns]
        holed = [name for name, column in self.values.columns.items() if column.has_nulls()]
        return columns + [Quantity(name, "null") for name in holed]

    @cached_property
    def is_mover(self) -> NDArray[np.bool_]:
        return np.array([not part and self.moves(name) for name, part, _ in self.quantities])

    @cached_property
    def is_amount(self) -> NDArray[np.bool_]:
        """Whether each quantity has many values in an order, though it may be too rare to move."""
        many = {name for name, amount in self.amounts.items() if len(amount.levels) > FEW_LEVELS}
        return self.is_mover | [not part and name in many for name, part, _ in self.quantities]

    @cached_property
    def codes(self) -> Codes:
        """(quantities, rows)."""
        return np.stack([self.coded(quantity) for quantity in self.quantities])

    @cached_property
    def orders(self) -> NDArray[np.intp]:
        """The rows as each quantity sorts them, nulls first."""
        return np.argsort(self.codes, axis=1, kind="stable")

    @cached_property
    def impurity(self) -> Floats:
        return np.array([impurity(codes[codes >= 0]) for codes in self.codes])

    def coded(self, quantity: Quantity) -> Codes:
        """From 0, in the order of the values where they have one. Null is -1."""
        is_number = quantity.part or self.values.is_number(quantity.name)
        keys = self.values.measure(quantity) if is_number else self.values.hashes(quantity)
        order = np.argsort(keys)
        ranked, codes = keys[order], np.zeros(len(keys), dtype=np.int16)
        codes[order[1:]] = np.cumsum(ranked[1:] != ranked[:-1], dtype=np.int16)
        codes[self.values.is_null(quantity)] = -1
        return codes

    def usual(self, name: str) -> Floats:
        """A column's numbers, with NaN for a placeholder such as -999."""
        values = self.values.numbers(name)
        if not self.moves(name):
            return values
        low, high = self.amounts[name].stretches[[0, 1], [0, -1]]
        return np.where(((low <= values) & (values <= high)) | (values == 0), values, np.nan)


def impurity(codes: Codes) -> float:
    """The chance that two of some rows differ."""
    counts = np.bincount(codes)
    return 1 - float(counts @ (counts - 1)) / max(len(codes) * (len(codes) - 1), 1)


def windows(names: Sequence[str], width: int = WINDOW) -> Iterator[Sequence[str]]:
    """Overlapping runs of columns. Looking within each keeps time linear in a table's width."""
    for start in range(0, max(len(names) - width // 2, 1), width // 2):
        yield names[start : start + width]
