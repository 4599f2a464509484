"""Sums and products: one column as a formula of others."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fairframe._columns.amounts import Flags, Floats
from fairframe._columns.ties.tie import Tie
from fairframe._columns.ties.values import Values


@dataclass(frozen=True, eq=False)
class Formula(Tie):
    """The last of `columns` is the result, and the others are its inputs."""

    weights: tuple[float, ...]  # In a product, the powers.
    constant: float
    is_product: bool
    fills_nulls: bool  # Whether a null input counts as 0.
    tolerance: float
    spikes: Floats  # Placeholders among the results, which no formula gives.
    # Whether it gives the real results to the last digit, so that new ones can be computed.
    is_exact: bool = False
    decimals: int | None = None  # What results are rounded to.
    knows_halves: bool = True  # Whether a half is rounded as NumPy would.
    kind: ClassVar[str] = "formula"

    def __str__(self) -> str:
        terms = list(zip(self.columns, self.weights, strict=False))
        if not self.is_exact and any(round(weight, 4) != weight for weight in self.weights):
            return f"{self.result} follows from {', '.join(self.columns[:-1])}"
        if self.is_product:
            parts = [f"* {self.constant:g}"] * (self.constant != 1)
            for name, power in sorted(terms, key=lambda term: term[1] < 0):
                parts.append(f"{'*/'[power < 0]} {name}" + f"^{abs(power):g}" * (abs(power) != 1))
            text = " ".join(parts).removeprefix("* ")
            return f"{self.result} = {'1 ' * text.startswith('/')}{text}"
        parts = [
            f"{'+-'[weight < 0]} " + f"{abs(weight):g} * " * (abs(weight) != 1) + name
            for name, weight in sorted(terms, key=lambda term: term[1] < 0)
        ]
        parts += [f"{'+-'[self.constant < 0]} {abs(self.constant):g}"] * (self.constant != 0)
        return f"{self.result} = {' '.join(parts).removeprefix('+ ')}"

    @property
    def result(self) -> str:
        return self.columns[-1]

    @property
    def pinned(self) -> tuple[str, ...]:
        return (self.result,) if self.is_exact else self.columns

    def breaks(self, rows: Values) -> Flags:
        results = rows.numbers(self.result)
        is_off = np.abs(self.unrounded(rows) - results) > self.tolerance + 1e-9 * np.abs(results)
        return is_off & ~np.isin(results, self.spikes)

    def keeps(self, new: Values, donors: Values) -> Flags:
        results = new.numbers(self.result)
        is_near = np.abs(self.compute(new) - results) <= 1e-12 * np.abs(results)
        return np.isnan(results) | (is_near & ~self.breaks(new) & self.is_exact)

    def compute(self, rows: Values) -> Floats:
        """NaN where an input is null, or where the rounding could go either way."""
        results = self.unrounded(rows)
        if self.decimals is None:
            return results
        is_half = np.abs(results * 10**self.decimals % 1 - 0.5) < 1e-4
        return np.where(is_half & (not self.knows_halves), np.nan, results.round(self.decimals))

    def unrounded(self, rows: Values) -> Floats:
        total = np.full(rows.height, float(self.is_product))
        for name, weight in zip(self.columns, self.weights, strict=False):
            values = np.nan_to_num(rows.numbers(name)) if self.fills_nulls else rows.numbers(name)
            if not self.is_product:
                total = total + weight * values
            else:
                total = total * values**weight if weight > 0 else total / values**-weight
        total = total * self.constant if self.is_product else total + self.constant
        return np.where(np.isinf(total), np.nan, total)


@dataclass(frozen=True, eq=False)
class Shift(Tie):
    """Two moments that lie close together. The second moves just as far as the first does."""

    is_exact: bool  # Whether the gap between them is always the same.
    kind: ClassVar[str] = "shift"

    def __str__(self) -> str:
        return f"{self.columns[1]} stays near {self.columns[0]}"

    @property
    def pinned(self) -> tuple[str, ...]:
        return self.columns[1:]

    def keeps(self, new: Values, donors: Values) -> Flags:
        first, second = self.columns
        gaps = [rows[second] - rows[first] for rows in (new, donors)]
        return gaps[0].eq_missing(gaps[1]).to_numpy()
