"""Finds formulas: sums lie in the null space of the numbers, and products in that of their logs.

Points are (columns, rows).
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import permutations
from math import comb
from typing import ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.amounts import Amount, Flags, Floats, Places
from fairframe._columns.ties.values import DIRT, Quantity, Sample, Tie, Values, written
from fairframe._neighbors.jit import kernel

Names = NDArray[np.object_]

_LOOSE = 1e-3  # The share of a column's variance that rounding may leave unexplained.
_MOST_BY_CATEGORY = 48  # Columns. Each value of each category costs their cube.
_TIGHT = 1e-11  # And the share that floats themselves do.


@dataclass(frozen=True, eq=False)
class Formula(Tie):
    """The last of `columns` is the result, and the others are its inputs."""

    weights: tuple[float, ...]  # In a product, the powers.
    constant: float
    is_product: bool
    fills_nulls: bool  # Whether a null input counts as 0.
    tolerance: float
    placeholders: Floats  # Among the results. No formula gives them.
    # Whether it gives the real results to the last digit, so that new ones can be computed.
    is_exact: bool = False
    decimals: int | None = None  # What results are rounded to.
    knows_halves: bool = True  # Whether a half is rounded as NumPy would.
    kind: ClassVar[str] = "formula"

    def __str__(self) -> str:
        *inputs, result = self.columns
        if not self.is_exact and any(round(weight, 4) != weight for weight in self.weights):
            return f"{result} follows from {', '.join(sorted(inputs))}"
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
        results = rows.numbers(self.columns[-1])
        is_off = np.abs(self.unrounded(rows) - results) > self.tolerance + 1e-9 * np.abs(results)
        return is_off & ~np.isin(results, self.placeholders)

    def keeps(self, new: Values, donors: Values) -> Flags:
        results = new.numbers(self.columns[-1])
        is_near = np.abs(self.compute(new) - results) <= 1e-12 * np.abs(results)
        is_right = is_near & ~self.breaks(new) & ~self.breaks(donors)  # An exception stays one.
        return np.isnan(results) | (is_right & self.is_exact)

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
class Cases(Tie):
    """Formulas that each hold for one value of the first column, as a rate of tax does."""

    source: Quantity
    formulas: dict[float, Formula]
    kind: ClassVar[str] = "formula"

    def __str__(self) -> str:
        *inputs, result = self.columns[1:]
        return f"{result} follows from {', '.join(sorted(inputs))}, depending on {self.source}"

    def breaks(self, rows: Values) -> Flags:
        values = rows.measure(self.source)
        return np.any(
            [(values == v) & tie.breaks(rows) for v, tie in self.formulas.items()], axis=0
        )


class Formulas:
    """The search for formulas among the numbers of a sample."""

    def __init__(self, values: Values, amounts: Mapping[str, Amount], wanted: set[str]) -> None:
        """A formula must hold one of the `wanted` columns."""
        self.values, self.amounts, self.wanted = values, amounts, wanted
        self.found: list[Formula] = []
        self.near: list[Quantity] = []  # Sums and products that hardly vary, such as paid / owed.
        self._parts: list[tuple[Names, Floats, Places, bool]] = []
        names = [name for name in values.columns if name in amounts]
        points = np.array([amounts[name].usual(values.numbers(name)) for name in names])
        if len(names) < 2:
            return
        self._search(names, points, is_product=False)
        # A date has no ratio to anything, and a flag would leave only the rows in which it is set.
        has_log = [
            values[n].dtype.is_numeric() and len(amounts[n].levels) > 1 + (0 in amounts[n].levels)
            for n in names
        ]
        logs = np.log(np.where((points != 0) & np.array(has_log)[:, None], np.abs(points), np.nan))
        self._search(names, logs, is_product=True)
        if np.isnan(points).any():
            self._search(names, np.nan_to_num(points), is_product=False, fills_nulls=True)

    def by_category(self, sample: Sample) -> list[Cases]:
        """Formulas that hold among the rows of one value of some column."""
        found: dict[tuple[int, frozenset[str]], dict[float, Formula]] = {}
        for part in self._parts:
            for at, value, formula in self._cases(sample, *part):
                found.setdefault((at, frozenset(formula.columns)), {}).setdefault(value, formula)
        best: dict[frozenset[str], Cases] = {}
        for (at, tied), formulas in sorted(found.items(), key=lambda item: len(item[1])):
            source, columns = sample.quantities[at], next(iter(formulas.values())).columns
            if not any({*tie.columns} <= tied for tie in self.found):
                best[tied] = Cases(source.columns + columns, source, formulas)
        return list(best.values())

    def _cases(
        self, sample: Sample, names: Names, points: Floats, rows: Places, is_product: bool
    ) -> Iterator[tuple[int, float, Formula]]:
        """Each with the quantity and the value that it holds for. A few rows of each tell."""
        names, points = names[self._is_live(names)], points[self._is_live(names)]
        n_rows, is_wanted = len(names) + 16, np.array([name in self.wanted for name in names])
        sources = np.flatnonzero(sample.is_discrete) if 1 < len(names) <= _MOST_BY_CATEGORY else ()
        cases = [
            (at, rows[own]) for at in sources for own in _firsts(sample.codes[at, rows], n_rows)
        ]
        if not cases:
            return
        correlations = _correlations(points[:, [own for _, own in cases]].swapaxes(0, 1))
        for case in np.flatnonzero((_unexplained(correlations)[:, is_wanted] < _LOOSE).any(axis=1)):
            at, own = cases[case]
            value = sample.measures[at, own[0]]
            among = rows[sample.measures[at, rows] == value]
            for related in _relations(correlations[case], is_wanted, n_rows):
                values = Values(pl.Series(n, self.values.numbers(n)[among]) for n in names[related])
                # Only the true result is off by no more than its own rounding.
                orders = (np.roll(related, turn) for turn in range(len(related)))
                fits = (
                    self._fit(values, [*names[o]], points[o][:, among], is_product, slack=5)
                    for o in orders
                )
                if formula := next(filter(None, fits), None):
                    yield int(at), value, formula

    def _is_live(self, names: Iterable[str]) -> Flags:
        """A result adds nothing to its inputs."""
        results = {tie.columns[-1] for tie in self.found}
        return np.array([name not in results for name in names], dtype=bool)

    def _search(
        self, names: list[str], points: Floats, is_product: bool, fills_nulls: bool = False
    ) -> None:
        for columns, rows in _complete_parts(points):
            own = np.array(names, dtype=object)[columns]
            # With fewer rows than that, any column is a sum of others.
            if self.wanted.isdisjoint(own) or len(own) > max(len(rows) // 2, 24):
                continue
            whole = points[columns][:, rows[: max(384, 6 * len(columns))]]
            for part in _ever_cleaner(whole):
                live, part = own[self._is_live(own)], part[self._is_live(own)]
                is_wanted = np.array([name in self.wanted for name in live], dtype=bool)
                for related in _relations(_correlations(part), is_wanted, part.shape[1]):
                    tied = list(live[related])
                    is_known = any({*tie.columns} <= {*tied} for tie in self.found)
                    # That a column is null where a flag is off makes no sum.
                    if not (is_known or (fills_nulls and is_wanted[related].sum() < 2)):
                        self._add(tied, part[related], is_product, fills_nulls)
            if not fills_nulls:
                self._parts.append((own, points[columns], rows, is_product))
                is_live = self._is_live(own)
                self.near += _near_constants(own[is_live], whole[is_live], is_product)

    def _add(self, names: list[str], points: Floats, is_product: bool, fills_nulls: bool) -> None:
        """Any column may be the result. One that the formula gives exactly lets the rest move."""
        inexact = list[Formula]()
        for at in np.argsort(-points.std(axis=1), kind="stable"):  # A total varies most.
            order = [*np.delete(np.arange(len(names)), at), at]
            tied, part = [names[place] for place in order], points[order]
            # Rounding blurs the weights, so the simplest ones may lie some way off.
            fits = [self._fit(self.values, tied, part, is_product, fills_nulls, n) for n in (40, 5)]
            exact = next((form for fit in fits if fit for form in self._exact_forms(fit)), None)
            amount, dtype = self.amounts[names[at]], self.values[names[at]].dtype
            can_change = amount.moves and amount.is_regular and not dtype.is_temporal()
            if exact and can_change and self._is_live([names[at]]):
                self.found.append(exact)
                return
            if fit := exact or fits[0] or fits[1]:
                inexact.append(replace(fit, is_exact=False))
        self.found += inexact[:1]

    def _fit(
        self,
        values: Values,
        names: list[str],
        points: Floats,
        is_product: bool,
        fills_nulls: bool = False,
        slack: float = 0,
    ) -> Formula | None:
        """The last column by least squares, if that misses by no more than its own rounding.

        Weights are made as simple as they can be within `slack` standard errors.
        """
        means = points.mean(axis=1)
        inputs, results = points[:-1] - means[:-1, None], points[-1] - means[-1]
        scales = np.linalg.norm(inputs, axis=1)
        if not (np.isfinite(scales) & (scales > 0)).all():  # Their squares overflow, or vanish.
            return None
        inverse = np.linalg.pinv(inputs.T / scales) / scales[:, None]
        weights = inverse @ results
        noise = np.linalg.norm(results - weights @ inputs) / np.sqrt(
            max(len(results) - len(names), 1)
        )
        weights = np.array(
            list(map(_simplest, weights, slack * noise * np.linalg.norm(inverse, axis=1)))
        )
        constant = means[-1] - weights @ means[:-1]
        error = slack * noise / np.sqrt(len(results)) + 1e-13 * np.abs(means).max()
        if (
            is_product
        ):  # Large results say most about the constant, since rounding blurs them least.
            given, products = np.exp(points[-1]), np.exp(weights @ points[:-1])
            constant = given @ products / (products @ products)
            error = slack * np.std(given - constant * products) / np.linalg.norm(products)
        amount, real = self.amounts[names[-1]], values.numbers(names[-1])
        tolerance = amount.step or 1e-6 * float(
            np.nanmedian(np.abs(real))
        )  # A Float32's precision.
        tolerance *= (
            1 if amount.moves else 0.6
        )  # With few values, a whole step off is another value.
        form = _simplest(constant, error), is_product, fills_nulls, tolerance, amount.placeholders
        formula = Formula(tuple(names), tuple(weights.tolist()), *form)
        n_judged = np.count_nonzero(~np.isnan(formula.compute(values) + real))
        holds = n_judged >= len(results) and formula.breaks(values).sum() <= DIRT * n_judged
        return formula if holds and weights.all() else None

    def _exact_forms(self, formula: Formula) -> Iterator[Formula]:
        """The ways of rounding, if any, in which a formula gives every clean row's very result."""
        values, (*inputs, result) = self.values, formula.columns
        real, decimals = (
            self.amounts[result].usual(values.numbers(result)),
            self.amounts[result].decimals,
        )
        is_clean = ~formula.breaks(values) & ~np.isnan(real)
        # A few rows can fit a wrong fraction to the cent.
        if is_clean.sum() < 30 and any(
            round(n, 2) != n for n in (*formula.weights, formula.constant)
        ):
            return
        # The last digit of a float depends on the order of its terms.
        terms = sorted(zip(inputs, formula.weights, strict=True))
        orders = permutations(terms) if decimals is None and len(terms) <= 4 else [tuple(terms)]
        for names, weights in (zip(*order, strict=True) for order in orders):
            for digits, knows_halves in [(None, True), (decimals, True), (decimals, False)]:
                form = replace(formula, columns=(*names, result), weights=weights, is_exact=True)
                form = replace(form, decimals=digits, knows_halves=knows_halves)
                computed = form.compute(values)
                is_judged = is_clean & ~np.isnan(computed)
                if is_judged.any() and (computed == real)[is_judged].all():
                    # New rows may be rounded no further than real ones are.
                    most = 1.2 * np.abs(form.unrounded(values) - real)[is_judged].max()
                    half = formula.tolerance if decimals is None else 0.5001 * 10.0**-decimals
                    yield replace(form, tolerance=min(most + 1e-6 * half, half))


def _simplest(value: float, error: float) -> float:
    """The decimal or fraction with the fewest digits that lies within `error` of a value."""
    for digits in range(9 if np.isfinite(value) and error else 0):
        fraction = Fraction(value).limit_denominator(max(10**digits // 30, 1))
        for simple in (round(float(value), digits), float(fraction)):
            if abs(simple - value) <= error + 1e-10 * abs(value):
                return simple + 0.0
    return float(value)


def _near_constants(names: Names, points: Floats, is_product: bool) -> Iterator[Quantity]:
    """Where one column is about the sum of some others, less some more: what is left of it."""
    if len(names) < 2 or points.shape[1] < 3 * len(names):
        return
    inverse = np.linalg.inv(_correlations(points) + _TIGHT * np.eye(len(names)))
    spreads, own = points.std(axis=1), np.diagonal(inverse)[:, None]
    weights = np.rint(inverse / own * spreads[:, None] / spreads)  # Each row's regression, negated.
    # A weight counts if it is 1 or -1, and five standard errors from 0.
    is_clear = inverse**2 / (own * own.T) * points.shape[1] > 25
    for signs in np.where(is_clear & (abs(weights) == 1), weights, 0):
        if len(used := np.flatnonzero(signs)) > 1:
            signs = signs[used] * signs[used[0]]
            yield Quantity(tuple(names[used]), "product" if is_product else "sum", tuple(signs))


def _firsts(codes: np.ndarray, n: int) -> Places:
    """(values that so many rows have, n): the places of their first rows."""
    counts = np.bincount(codes + 1)
    starts = (np.cumsum(counts) - counts)[1:][counts[1:] >= n]
    return np.argsort(codes, kind="stable")[starts[:, None] + np.arange(n)]


def _complete_parts(points: Floats) -> Iterator[tuple[Places, Places]]:
    """Up to eight sets of columns, each with the rows in which none of them is null."""
    is_present = ~np.isnan(points)
    counts = is_present.sum(axis=1)
    least = min(max(60, 3 * len(points)), points.shape[1] // 3)
    is_left, n_parts = counts >= 4, 0
    if (
        is_full := counts >= 0.97 * points.shape[1]
    ).sum() > 1:  # They need not lose rows to the rest.
        yield np.flatnonzero(is_full), np.flatnonzero(is_present[is_full].all(axis=0))
        is_left &= ~is_full
    while is_left.any() and n_parts < 8:
        rows = is_present[np.flatnonzero(is_left)[counts[is_left].argmin()]]
        n_shared = np.count_nonzero(is_present & rows, axis=1)
        is_in = n_shared == np.count_nonzero(rows)
        for at in np.argsort(-n_shared, kind="stable")[is_in.sum() :]:
            if np.count_nonzero(rows & is_present[at]) >= least:
                rows, is_in[at] = rows & is_present[at], True
        is_left, n_parts = is_left & ~is_in, n_parts + 1
        if is_in.sum() > 1:
            yield np.flatnonzero(is_in), np.flatnonzero(rows)


def _ever_cleaner(points: Floats) -> Iterator[Floats]:
    """All rows, then fewer. A row that breaks a relation lies far out along its null space."""
    yield points
    n_rows = points.shape[1]
    if n_rows < 20:
        return
    middles = np.partition(points, n_rows // 2)[:, [n_rows // 2]]
    for share in (0.87, 0.75):  # In two steps, since the oddest rows hide the odd ones.
        scaled = _standardized(points)
        inverse = np.linalg.inv(scaled @ scaled.T + _TIGHT * np.eye(len(scaled)))
        leverage = ((inverse @ scaled) * scaled).sum(axis=0)
        points = points[:, np.argsort(leverage)[: int(share * n_rows)]]
    # Two columns that are left with one odd row each would seem related.
    yield points * ((points != middles).sum(axis=1, keepdims=True) >= min(20, n_rows / 4))


def _standardized(points: Floats) -> Floats:
    """Each column with mean 0 and length 1, or all 0 if it is constant."""
    centred = points / 2 - points[..., :1] / 2
    centred /= np.maximum(np.abs(centred).max(axis=-1, keepdims=True), 1e-300)
    centred -= centred.mean(axis=-1, keepdims=True)
    return centred / np.maximum(np.sqrt((centred * centred).sum(axis=-1, keepdims=True)), 1e-300)


def _correlations(points: Floats) -> Floats:
    """A constant column is related to nothing."""
    scaled, diagonal = _standardized(points), np.arange(points.shape[-2])
    correlations = scaled @ scaled.swapaxes(-1, -2)
    correlations[..., diagonal, diagonal] = 1
    return correlations


def _unexplained(correlations: Floats) -> Floats:
    """The share of each column's variance that the others leave."""
    inverse = np.linalg.inv(correlations + _TIGHT * np.eye(correlations.shape[-1]))
    return 1 / np.abs(np.diagonal(inverse, axis1=-2, axis2=-1))


def _relations(correlations: Floats, is_wanted: Flags, n_rows: int) -> Iterator[Places]:
    """Small sets of columns in which a wanted one is nearly a weighted sum of the others."""
    left = np.where(is_wanted, _unexplained(correlations), 1)
    is_live = np.ones(len(left), dtype=bool)
    for at in sorted(np.flatnonzero(left < _LOOSE), key=lambda at: max(left[at], 100 * _TIGHT)):
        is_live[at] = False
        # Once a sum is nearly complete, a further term must still stand out from the rounding.
        inputs, residual = regress(correlations, correlations[at], is_live, n_rows, _LOOSE)
        while len(inputs) and residual < _LOOSE:
            inverse = np.linalg.inv(correlations[np.ix_(inputs, inputs)])
            losses = (inverse @ correlations[at, inputs]) ** 2 / np.diagonal(inverse)
            if losses.min() > residual * max(20 / n_rows, 0.05) + 10 * _TIGHT:
                break
            inputs, residual = np.delete(inputs, losses.argmin()), residual + losses.min()
        n_sets = comb(len(left), min(len(inputs) + 1, 8))
        if residual < _LOOSE and residual ** ((n_rows - len(inputs) - 1) / 2) * n_sets < 1e-4:
            yield np.append(inputs, at)
        else:
            is_live[at] = True


def regress(
    correlations: Floats, shared: Floats, is_allowed: Flags, n_rows: int, strict_below: float = 2
) -> tuple[Places, float]:
    """Columns added greedily to explain a target, and the share of its variance that they leave.

    `shared` has each one's correlation with the target. Once less than `strict_below` is left, a
    column must explain more than chance would.
    """
    most = min(len(shared), n_rows // 2, 64)
    inputs, basis = np.empty(most, dtype=np.intp), np.empty((most, len(shared)))
    free, least = is_allowed.astype(np.float64), min(20 / n_rows, 0.5)
    n, left = _regress(correlations, shared.copy(), free, least, strict_below, basis, inputs)
    return inputs[:n], max(left, _TIGHT)


@kernel
def _regress(
    correlations: Floats,
    shared: Floats,
    free: Floats,
    least: float,
    strict_below: float,
    basis: Floats,
    inputs: Places,
) -> tuple[int, float]:
    """Gram-Schmidt. `free` is the share of each column that the inputs so far leave."""
    left = 1.0
    for n in range(len(inputs)):
        best, gain = -1, least * left if left < strict_below else 0.0
        for at in range(len(free)):
            if free[at] > 100 * _TIGHT and shared[at] ** 2 > gain * free[at]:
                best, gain = at, shared[at] ** 2 / free[at]
        if best < 0 or left <= _TIGHT:
            return n, left
        length, along = np.sqrt(free[best]), shared[best]
        for at in range(len(free)):
            axis = correlations[best, at]
            for earlier in range(n):
                axis -= basis[earlier, best] * basis[earlier, at]
            basis[n, at] = axis / length
            free[at] -= basis[n, at] ** 2
            shared[at] -= basis[n, at] * along / length
        inputs[n], left = best, left - gain
    return len(inputs), left
