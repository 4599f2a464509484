"""Sums and products: one column as a formula of others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import ClassVar

import numpy as np

from fairframe._columns.amounts import Flags, Floats
from fairframe._columns.ties.sample import DIRT, Sample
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
        is_off = np.abs(self._unrounded(rows) - results) > self.tolerance + 1e-9 * np.abs(results)
        return is_off & ~np.isin(results, self.spikes)

    def keeps(self, new: Values, donors: Values) -> Flags:
        results = new.numbers(self.result)
        is_near = np.abs(self.compute(new) - results) <= 1e-12 * np.abs(results)
        return np.isnan(results) | (is_near & self.is_exact)

    def compute(self, rows: Values) -> Floats:
        """NaN where an input is null, or where the rounding could go either way."""
        results = self._unrounded(rows)
        if self.decimals is None:
            return results
        is_half = np.abs(results * 10**self.decimals % 1 - 0.5) < 1e-4
        return np.where(is_half & (not self.knows_halves), np.nan, results.round(self.decimals))

    def _unrounded(self, rows: Values) -> Floats:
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


def formulate(
    sample: Sample, names: Sequence[str], points: Floats, taken: set[str], **form: bool
) -> Tie:
    """The best tie for columns that are related in `points`: (columns, clean rows).

    Any of them may be the result. One that a formula gives exactly, and that is not the result of
    another (`taken`), lets the others move.
    """
    found: list[Tie] = []
    for at in reversed(range(len(names))):
        if formula := _fit(sample, names, points, at, **form):
            exact = next(_exact_forms(sample, formula), None)
            if exact and (_can_compute(sample, exact, taken) or not any(map(sample.moves, names))):
                return exact
            found.append(replace(exact or formula, is_exact=False))
    if _is_shift(sample, names, points):
        return Shift(tuple(names))
    return found[0] if found else Tie(tuple(names))


def _can_compute(sample: Sample, formula: Formula, taken: set[str]) -> bool:
    name = formula.result
    is_free = sample.moves(name) and sample.amounts[name].is_regular and name not in taken
    return is_free and name not in sample.keys and not sample.values[name].dtype.is_temporal()


def _is_shift(sample: Sample, names: Sequence[str], points: Floats) -> bool:
    if len(names) != 2 or not all(map(sample.moves, names)) or names[1] in sample.keys:
        return False
    first, second = (sample.amounts[name] for name in names)
    dtype, other_dtype = (sample.values[name].dtype for name in names)
    is_alike = dtype == other_dtype and first.step == second.step and second.is_regular
    return is_alike and dtype.is_temporal() and np.std(np.diff(points.T)) < np.std(points[0]) / 10


def _fit(
    sample: Sample,
    names: Sequence[str],
    points: Floats,
    at: int,
    is_product: bool,
    fills_nulls: bool,
) -> Formula | None:
    """By least squares, if that misses by no more than the result's own rounding."""
    means = points.mean(axis=1)
    centred = points - means[:, None]
    inputs, results = np.delete(centred, at, axis=0), centred[at]
    scales = np.linalg.norm(inputs, axis=1)
    inverse = np.linalg.pinv(inputs.T / scales) / scales[:, None]
    weights = inverse @ results
    noise = np.linalg.norm(results - weights @ inputs) / np.sqrt(max(len(results) - len(names), 1))
    errors = 5 * noise * np.linalg.norm(inverse, axis=1)
    weights = np.array(list(map(_simplest, weights, errors)))
    constant = means[at] - weights @ np.delete(means, at)
    error = 5 * noise / np.sqrt(len(results)) + 1e-13 * np.abs(means).max()
    if is_product:  # Large results say most about the constant, since rounding blurs them least.
        given, products = np.exp(points[at]), np.exp(weights @ np.delete(points, at, axis=0))
        constant = given @ products / (products @ products)
        error = 4 * np.std(given - constant * products) / np.linalg.norm(products)
    name = names[at]
    amount, real = sample.amounts.get(name), sample.values.numbers(name)
    tolerance = amount.step if amount else 1.0
    if not tolerance:  # Then only a float's own precision is lost.
        tolerance = 1e-6 * float(np.nanmedian(np.abs(real)))
    formula = Formula(
        (*names[:at], *names[at + 1 :], name),
        tuple(weights.tolist()),
        _simplest(constant, error),
        is_product,
        fills_nulls,
        tolerance * (1 if sample.moves(name) else 0.6),
        spikes=np.unique(real[np.isnan(sample.usual(name)) & ~np.isnan(real)]),
    )
    n_judged = np.count_nonzero(~np.isnan(formula.compute(sample.values) + real))
    return formula if np.count_nonzero(formula.breaks(sample.values)) <= DIRT * n_judged else None


def _simplest(value: float, error: float) -> float:
    """The decimal or fraction with the fewest digits that lies within `error` of a value."""
    for digits in range(9 if np.isfinite(value) else 0):
        fraction = Fraction(value).limit_denominator(max(10**digits // 30, 1))
        for simple in (round(float(value), digits), float(fraction)):
            if abs(simple - value) <= error + 1e-10 * abs(value):
                return simple + 0.0
    return float(value)


def _exact_forms(sample: Sample, formula: Formula) -> Iterator[Formula]:
    """The ways of rounding, if any, in which a formula gives every clean row's very result."""
    amount, real = sample.amounts.get(formula.result), sample.values.numbers(formula.result)
    is_clean = ~formula.breaks(sample.values) & ~np.isnan(sample.usual(formula.result))
    numbers = (*formula.weights, formula.constant)
    # A few rows can fit a wrong fraction to the cent.
    if np.count_nonzero(is_clean) < 30 and not all(round(n, 2) == n for n in numbers):
        return
    decimals = amount.decimals if amount else 0
    for digits, knows_halves in [(None, True), (decimals, True), (decimals, False)]:
        form = replace(formula, is_exact=True, decimals=digits, knows_halves=knows_halves)
        computed = form.compute(sample.values)
        is_judged = is_clean & ~np.isnan(computed)
        if is_judged.any() and (computed == real)[is_judged].all():
            half = 0.0 if decimals is None else 0.5001 * 10.0**-decimals
            yield replace(form, tolerance=half or formula.tolerance)
