"""From columns that are known to be related to the formula that relates them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl

from fairframe._columns.amounts import Floats
from fairframe._columns.ties.formula import Formula, Shift
from fairframe._columns.ties.sample import DIRT, Sample
from fairframe._columns.ties.tie import Tie
from fairframe._columns.ties.values import Values


def formulate(
    sample: Sample, names: Sequence[str], points: Floats, taken: set[str], **form: bool
) -> Tie:
    """The best tie for columns that are related in `points`: (columns, clean rows).

    Any of them may be the result. One that a formula gives exactly, and that is not the result of
    another (`taken`), lets the others move.
    """
    found: list[Tie] = []
    computable: list[Formula] = []
    for at in reversed(range(len(names))):
        exact = None
        # Rounding blurs the weights, so the simplest ones may lie some way off.
        fits = [f for slack in (40, 5) if (f := _fit(sample, names, points, at, slack, **form))]
        if fits and (exact := next((e for f in fits for e in _exact_forms(sample, f)), None)):
            if not any(map(sample.moves, names)):
                return exact
            if _can_compute(sample, exact, taken):
                computable.append(exact)
                if _share_kept(sample, exact) > 0.9:
                    return exact
        if fits:
            found.append(replace(exact or fits[0], is_exact=False))
    if computable:
        return max(computable, key=lambda formula: _share_kept(sample, formula))
    if _is_shift(sample, names, points):
        return Shift(tuple(names), is_exact=not np.ptp(np.diff(points.T)))
    return found[0] if found else Tie(tuple(names))


def _can_compute(sample: Sample, formula: Formula, taken: set[str]) -> bool:
    name = formula.result
    is_free = sample.moves(name) and sample.amounts[name].is_regular and name not in taken
    return is_free and name not in sample.keys and not sample.values[name].dtype.is_temporal()


def _share_kept(sample: Sample, formula: Formula) -> float:
    """On new inputs. Few are, if the formula is the inverse of the one that made the table."""
    mixed = Values(
        pl.Series(name, np.roll(sample.values.numbers(name)[:256], at))
        for at, name in enumerate(formula.columns)
    )
    mixed[formula.result] = pl.Series(formula.compute(mixed))
    return 1 - float(formula.breaks(mixed).mean())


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
    slack: float,
    is_product: bool,
    fills_nulls: bool,
) -> Formula | None:
    """By least squares, if that misses by no more than the result's own rounding."""
    means = points.mean(axis=1)
    centred = points - means[:, None]
    inputs, results = np.delete(centred, at, axis=0), centred[at]
    scales = np.linalg.norm(inputs, axis=1)
    if not (np.isfinite(scales) & (scales > 0)).all():  # Their squares lie beyond a float's reach.
        return None
    inverse = np.linalg.pinv(inputs.T / scales) / scales[:, None]
    weights = inverse @ results
    noise = np.linalg.norm(results - weights @ inputs) / np.sqrt(max(len(results) - len(names), 1))
    errors = slack * noise * np.linalg.norm(inverse, axis=1)
    weights = np.array(list(map(_simplest, weights, errors)))
    constant = means[at] - weights @ np.delete(means, at)
    error = slack * noise / np.sqrt(len(results)) + 1e-13 * np.abs(means).max()
    if is_product:  # Large results say most about the constant, since rounding blurs them least.
        given, products = np.exp(points[at]), np.exp(weights @ np.delete(points, at, axis=0))
        constant = given @ products / (products @ products)
        error = slack * np.std(given - constant * products) / np.linalg.norm(products)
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
            # New rows may be rounded no further than real ones are.
            most = 1.2 * np.abs(form.unrounded(sample.values) - real)[is_judged].max()
            half = formula.tolerance if decimals is None else 0.5001 * 10.0**-decimals
            yield replace(form, tolerance=min(most + 1e-6 * half, half))
