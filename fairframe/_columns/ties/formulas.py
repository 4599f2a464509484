"""Finds formulas: sums lie in the null space of the numbers, and products in that of their logs.

A small batch of rows suggests a formula, and all rows then judge it. A batch seldom holds a dirty
row, and it can be drawn from one category. Points are (columns, rows).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import ClassVar, NamedTuple

import numpy as np

from fairframe._columns.amounts import Amount, Flags, Floats, Places
from fairframe._columns.ties.lines import (
    LOOSE,
    correlations_of,
    least_squares,
    relation,
    unexplained,
    unit_weights,
)
from fairframe._columns.ties.values import (
    DIRT,
    Quantity,
    Sample,
    Tie,
    Values,
    combined,
    kind_of,
    written,
)

_SPARE_ROWS = 16  # Of a batch, beyond one for each column. Then chance seldom fits so closely.
_BATCHES = 8  # Of the whole sample, so that one is likely to have no dirty row.
_MOST_BY_CATEGORY = 48  # Columns. Each value of each category costs their cube.


@dataclass(frozen=True, eq=False)
class Formula(Tie):
    """The last of `columns` is the result, and the others are its inputs."""

    weights: tuple[float, ...]  # In a product, the powers.
    is_product: bool
    fills_nulls: bool  # Whether a null input counts as 0.
    result: Amount
    tolerance: float
    constant: float
    is_exact: bool = False  # Whether it gives real results to the last digit, and so new ones.
    decimals: int | None = None  # What results are rounded to.
    kind: ClassVar[str] = "formula"

    def __str__(self) -> str:
        *inputs, result = self.columns
        text = written(inputs, self.weights, self.is_product)
        if self.is_product and self.constant != 1:
            text = f"{self.constant:g} * {text}"
        elif not self.is_product and self.constant:
            text += f" + {self.constant:g}" if self.constant > 0 else f" - {-self.constant:g}"
        return f"{result} = {text}"

    @property
    def pinned(self) -> tuple[str, ...]:
        return () if self.is_exact else self.columns

    def breaks(self, rows: Values) -> Flags:
        results = self.result.usual(rows.numbers(self.columns[-1]))
        return abs(self.unrounded(rows) - results) > self.tolerance + 1e-9 * abs(results)

    def keeps(self, new: Values, donors: Values) -> Flags:
        results = new.numbers(self.columns[-1])
        is_near = abs(self.compute(new) - results) <= 1e-12 * abs(results)
        is_right = is_near & ~self.breaks(new) & ~self.breaks(donors)  # An exception stays one.
        return np.isnan(results) | (is_right & self.is_exact)

    def compute(self, rows: Values) -> Floats:
        """NaN where an input is null, or where a half could be rounded either way."""
        results = self.unrounded(rows)
        if self.decimals is None:
            return results
        is_half = abs(results * 10**self.decimals % 1 - 0.5) < 1e-4
        return np.where(is_half, np.nan, results.round(self.decimals))

    def unrounded(self, rows: Values) -> Floats:
        terms = [rows.numbers(name) for name in self.columns[:-1]]
        terms = list(np.nan_to_num(terms)) if self.fills_nulls else terms
        total = combined(terms, self.weights, self.is_product)
        return total * self.constant if self.is_product else total + self.constant


@dataclass(frozen=True, eq=False)
class Case(Tie):
    """A formula that holds for one value of the first column, as a rate of tax does."""

    source: Quantity
    value: float
    formula: Formula
    kind: ClassVar[str] = "formula"

    def __str__(self) -> str:
        *inputs, result = self.formula.columns
        return f"{result} follows from {', '.join(sorted(inputs))}, depending on {self.source}"

    def breaks(self, rows: Values) -> Flags:
        return (rows.measure(self.source) == self.value) & self.formula.breaks(rows)


class _View(NamedTuple):
    """The numbers of a sample, in a form that makes one kind of formula a sum."""

    points: Floats
    rows: Places  # The fullest first, since a null takes its column out of a batch.
    is_product: bool
    fills_nulls: bool

    @classmethod
    def of(cls, points: Floats, is_product: bool = False, fills_nulls: bool = False) -> "_View":
        rows = np.argsort(np.isnan(points).sum(axis=0, dtype=np.int16), kind="stable")
        return cls(points, rows, is_product, fills_nulls)


class Formulas:
    """The search for formulas among the numbers of a sample. Each holds a `wanted` column."""

    def __init__(self, values: Values, amounts: Mapping[str, Amount], wanted: set[str]) -> None:
        self.values, self.amounts, self.found, self.views = values, amounts, list[Formula](), []
        self.names = names = np.array([n for n in values.columns if n in amounts], dtype=object)
        self.is_wanted = np.array([name in wanted for name in names], dtype=bool)
        self.is_live = np.ones_like(self.is_wanted)  # A result adds nothing to its inputs.
        # With fewer rows than that, any column is a sum of others.
        if not (wanted and 1 < len(names) <= max(values.height // 2, 24)):
            return
        points = np.array([amounts[name].usual(values.numbers(name)) for name in names])
        # A date has no ratio to anything, and a flag is either 1 or without a log.
        has_log = [[values[n].dtype.is_numeric() and len(amounts[n].levels) > 2] for n in names]
        logs = np.log(np.where((points != 0) & has_log, abs(points), np.nan))
        self.views = [_View.of(points), _View.of(logs, is_product=True)]
        filled = [_View.of(np.nan_to_num(points), False, True)] if np.isnan(points).any() else []
        size = min(2 * len(names) + _SPARE_ROWS, values.height)
        for view in self.views + filled:
            batches = view.rows[: min(_BATCHES, values.height // size) * size].reshape(-1, size)
            for at, related in self._suggested(view, batches, self.found):
                fits = list(self._fits(view, related, batches[at]))
                # Any column may be the result. One that is given exactly lets the others move.
                for formula in [*filter(None, (_exact(fit, values) for fit in fits)), *fits][:1]:
                    self.found.append(formula)
                    self.is_live &= names != formula.columns[-1]

    def cases(self, sample: Sample) -> Iterator[Case]:
        """For each set of columns, the first category found in whose rows they have a formula."""
        size, known = int(self.is_live.sum()) + _SPARE_ROWS, list(self.found)
        is_fresh = (sample.evidence == sample.codes).all(axis=0)  # A few people fit any formula.
        for view in self.views if self.is_live.sum() <= _MOST_BY_CATEGORY else ():
            rows = view.rows[is_fresh[view.rows]]
            codes = {at: sample.codes[at, rows] for at in np.flatnonzero(sample.is_discrete)}
            firsts = [(at, rows[own]) for at in codes for own in _firsts(codes[at], size)]
            for case, related in self._suggested(view, [batch for _, batch in firsts], known):
                at, batch = firsts[case]
                source, value = sample.quantities[at], sample.measures[at, batch[0]]
                own = np.where(sample.measures[at] == value, view.points, np.nan)
                if formula := next(self._fits(view._replace(points=own), related, batch), None):
                    known.append(formula)
                    yield Case(source.columns + formula.columns, source, value, formula)

    def near_misses(self) -> Iterator[Quantity]:
        """Sums and ratios that hardly vary, such as paid / owed. Limits and flags are on those."""
        n = min(max(384, 6 * len(self.names)), self.values.height)  # For a correlation of 0.25.
        for view in self.views if n >= 3 * len(self.names) else ():
            # A column with nulls, such as a spouse's pension, can hide what the full ones show.
            first, fullest = np.arange(n), view.rows[:n]
            for rows in [first] if (first == fullest).all() else [first, fullest]:
                is_used = self.is_live & ~np.isnan(view.points[:, rows]).any(axis=1)
                for signs in unit_weights(view.points[is_used][:, rows]):
                    places, signs = np.flatnonzero(is_used)[signs != 0], signs[signs != 0]
                    kinds = {kind_of(self.values.columns[n].dtype) for n in self.names[places]}
                    if len(kinds) == 1 and self.is_wanted[places].any():
                        part = "product" if view.is_product else "sum"
                        yield Quantity(tuple(self.names[places]), part, tuple(signs * signs[0]))

    def _suggested(
        self, view: _View, batches: Sequence[Places] | Places, known: list[Formula]
    ) -> Iterator[tuple[int, Places]]:
        """Batches, each with a few columns of which one is nearly a weighted sum of the rest."""
        if not len(batches):
            return
        live, tried = np.flatnonzero(self.is_live), set()
        correlations = correlations_of(view.points[:, batches][live].swapaxes(0, 1))
        for batch, at in np.argwhere((unexplained(correlations) < LOOSE) & self.is_wanted[live]):
            is_allowed, n_rows = self.is_live[live] & (live != live[at]), len(batches[batch])
            related = live[relation(correlations[batch], at, is_allowed, n_rows)]
            is_known = any({*tie.columns} <= {*self.names[related]} for tie in known)
            # That a column is null where a flag is off makes no sum.
            is_idle = view.fills_nulls and self.is_wanted[related].sum() < 2
            key = batch, *sorted(related)
            is_spent = key in tried or not self.is_live[related].all()
            if len(related) > 1 and not (is_known or is_idle or is_spent):
                tried.add(key)
                yield batch, related

    def _fits(self, view: _View, related: Places, batch: Places) -> Iterator[Formula]:
        """With each column as the result, if it is missed by no more than its own rounding."""
        points = view.points[related] - view.points[related][:, batch].mean(axis=1, keepdims=True)
        rough = least_squares(points[:-1, batch], points[-1, batch], simplify=False)
        misses = abs(rough @ points[:-1] - points[-1])
        is_clean = misses <= 10 * misses[batch].max() + 1e-9 * abs(points[-1])
        if not is_clean.sum() > np.isfinite(misses).sum() / 2:
            return
        points = points[:, is_clean] - points[:, is_clean].mean(axis=1, keepdims=True)
        for at in np.argsort(-points.std(axis=1), kind="stable"):  # A total varies most.
            names = (*np.delete(self.names[related], at), self.names[related[at]])
            result, real = self.amounts[names[-1]], self.values.numbers(names[-1])[is_clean]
            weights = least_squares(np.delete(points, at, axis=0), points[at], not view.is_product)
            weights = np.rint(2 * weights) / 2 if view.is_product else weights
            # Without a grid, a Float32's precision. With few values, a step off is another value.
            tolerance = (result.step or 1e-6 * np.median(abs(real))) * (1 if result.moves else 0.6)
            form = Formula(names, tuple(weights), *view[2:], result, tolerance, view.is_product)
            given = form.unrounded(self.values)[is_clean]
            term, rest = (given, real) if view.is_product else (np.ones_like(real), real - given)
            form = replace(form, constant=least_squares(term[None], rest)[0])
            n_broken = (form.breaks(self.values) & ~np.isnan(misses)).sum()
            if weights.all() and np.isfinite(given).all() and n_broken <= DIRT * len(real):
                yield form


def _exact(formula: Formula, values: Values) -> Formula | None:
    """With the rounding that gives every clean row's very result, if that is free to change."""
    (*inputs, name), result = formula.columns, formula.result
    real, is_clean = result.usual(values.numbers(name)), ~formula.breaks(values)
    misses = np.where(is_clean, abs(formula.unrounded(values) - real), np.nan)
    # A hundred rows can fit a wrong fraction to the last digit, as of days to years of age.
    is_simple = all(round(n, 2) == n for n in (*formula.weights, formula.constant))
    can_change = result.moves and result.is_regular and not values[name].dtype.is_temporal()
    if not (can_change and (is_simple or np.isfinite(misses).sum() >= 500)):
        return None
    # New rows may be rounded no further than real ones are.
    tolerance = min(1.2 * np.nanmax(misses) + 1e-6 * formula.tolerance, formula.tolerance)
    # The last digit of a float depends on the order of its terms.
    terms = sorted(zip(inputs, formula.weights, strict=True))
    orders = permutations(terms) if result.decimals is None and len(terms) <= 4 else [tuple(terms)]
    for order, decimals in product(orders, [None, result.decimals]):
        names, weights = zip(*order, strict=True)
        form = replace(formula, columns=(*names, name), weights=weights, decimals=decimals)
        if np.fmax.reduce(abs(form.compute(values) - real)[is_clean]) == 0:
            return replace(form, is_exact=True, tolerance=tolerance)
    return None


def _firsts(codes: np.ndarray, n: int) -> Places:
    """(values that so many rows have, n): the places of their first rows."""
    counts = np.bincount(codes + 1)
    starts = (np.cumsum(counts) - counts)[1:][counts[1:] >= n]
    return np.argsort(codes, kind="stable")[starts[:, None] + np.arange(n)]
