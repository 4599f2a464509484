"""Which rows break what the real rows keep to.

An exact tie counts every break. Any other is broken now and then by a real row that the sample
did not hold, so its breaks count only where there are far more of them than that would explain.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.amounts import FEW_LEVELS, Amount, Flags, Floats
from fairframe._columns.ties import Formula, Tie, Values
from fairframe._columns.ties.prediction import Fit, Predictor, Target
from fairframe._columns.ties.values import Quantity, Sample
from fairframe._row_check.mixed import Mixed

Errors = tuple[float | None, float | None]  # Of a prediction: on new rows, and on unseen real ones.

_MOST_PREDICTED = 12_000  # New rows. The ranks of a sample must fit 16 bits.
_WELL_PREDICTED = 0.25  # The share of a column's variance that the others may leave.
_MOST_PAIRED = 64  # Columns of categories. Their pairs cost the square.


class Count(NamedTuple):
    text: str
    is_broken: Flags  # For each row of the table.
    # For a tie whose form is not known: the new rows whose values of it no real row has.
    n_unproven: int | None = None
    errors: Errors = (None, None)


def count_breaks(mixed: Mixed, rules: Sequence[Tie], seed: int) -> list[Count]:
    """Of every tie and rule. A check that is no listed tie is included only where it fails."""
    with np.errstate(all="ignore"):
        exact = [tie for tie in mixed.ties.all if tie.kind != "link"]
        counts = [_unprecedented(mixed, str(t), t.columns, t.breaks(mixed.values)) for t in exact]
        counts += [Count(str(rule), rule.breaks(mixed.values)) for rule in rules]
        if mixed.is_new.any():
            counts += [
                *_predictions(mixed, seed),
                *_limits(mixed),
                *_odd_values(mixed),
                *_pairs(mixed),
            ]
    return counts


def _unprecedented(mixed: Mixed, text: str, columns: Sequence[str], is_broken: Flags) -> Count:
    """A tie found on a sample may have real exceptions. A new row may repeat one of those."""
    if is_broken[mixed.is_new].any():
        is_broken = is_broken & ~(mixed.is_new & mixed.has_real_twin(mixed.kinds(columns)))
    return Count(text, is_broken)


def _is_beyond_chance(n_broken: int, expected: float, n_estimated_from: float) -> bool:
    """By four standard errors, where the expected number itself rests on only a few rows."""
    most = expected * (1 + 4 / np.sqrt(n_estimated_from) + 4 / n_estimated_from)
    return bool(n_broken > most + 4 * np.sqrt(expected))


def _limits(mixed: Mixed) -> Iterator[Count]:
    if not (limits := mixed.ties.limits):
        return
    places = limits.places(mixed.values)
    is_outside, _ = limits.outside(mixed.values, places)
    # A fresh row lies beyond the edge of n others once in n + 1 times.
    n_edges = np.isfinite(limits.lows).astype(int) + np.isfinite(limits.highs)
    n_new = np.bincount(places[:, mixed.is_new].ravel() + 1, minlength=len(n_edges) + 1)[1:]
    expected = (n_new[:, None] * n_edges / (limits.counts + 1)).sum(axis=0)
    for at, tie in limits.ties().items():
        count = _unprecedented(mixed, str(tie), tie.columns, is_outside[at])
        if _is_beyond_chance(
            count.is_broken[mixed.is_new].sum(), expected[at], n_edges[:, at].sum()
        ):
            yield count


def _odd_values(mixed: Mixed) -> Iterator[Count]:
    """Numbers that are not of their column's kind, such as a third decimal in a price."""
    n_real, n_new = np.bincount(mixed.is_new)
    for name in mixed.roles.numbers:
        is_odd = _is_odd(mixed.ties.amounts[name], mixed.values, name, ~mixed.is_new)
        count = _unprecedented(mixed, f"{name} holds values of one kind", [name], is_odd)
        n_odd, n_real_odd = count.is_broken[mixed.is_new].sum(), is_odd[~mixed.is_new].sum() + 1
        if _is_beyond_chance(n_odd, n_new * n_real_odd / n_real, n_real_odd):
            yield count


def _is_odd(amount: Amount, values: Values, name: str, is_real: Flags) -> Flags:
    numbers, levels = values.numbers(name), amount.levels
    is_odd = np.zeros(len(numbers), dtype=bool)
    if len(levels) > 1:
        is_inside = (
            (levels[0] < numbers) & (numbers < levels[-1]) & ~np.isin(numbers, amount.spikes)
        )
        if len(levels) <= min(FEW_LEVELS, amount.counts.sum() / 10):
            return is_inside & ~np.isin(numbers, levels)
        is_odd = is_inside & (amount.stretch_of(numbers) == 0)
        if amount.step:
            steps = (numbers - levels[amount.counts.argmax()]) / amount.step
            is_odd |= abs(steps - np.rint(steps)) > 1e-3 + 1e-7 * abs(numbers / amount.step)
    if values[name].dtype in (pl.Date, pl.Datetime) and not amount.is_regular:
        for part in (values[name].dt.weekday(), values[name].dt.day()):
            is_odd |= ~part.is_in(part.filter(is_real).implode()).fill_null(True).to_numpy()
    return is_odd


def _pairs(mixed: Mixed) -> Iterator[Count]:
    """Two common values that no real row has together, as a basic plan has no add-on."""
    real, new = np.flatnonzero(~mixed.is_new), np.flatnonzero(mixed.is_new)
    amounts, coded = mixed.ties.amounts, dict[str, NDArray[np.int32]]()
    for name in [*mixed.features, *mixed.ties.keys]:
        if name not in mixed.roles.embeddings and len(coded) < _MOST_PAIRED:
            is_amount = name in amounts and len(amounts[name].levels) > FEW_LEVELS
            codes = np.isnan(mixed.values.numbers(name)) if is_amount else mixed.kinds([name])
            if 0 < codes.max() < 256:
                coded[name] = codes.astype(np.int32)
    names = sorted(coded)
    for at, first in enumerate(names):
        for second in names[at + 1 :]:
            width = coded[second].max() + 1
            cells = coded[first] * width + coded[second]
            table = np.bincount(cells[real], minlength=(coded[first].max() + 1) * width).reshape(
                -1, width
            )
            by_chance = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(real)
            is_barred = ((table == 0) & (by_chance >= 20)).ravel()  # Chance: two in a billion.
            n_barred, is_broken = is_barred.sum(), is_barred[cells]
            if n_barred and _is_beyond_chance(
                is_broken.sum(), n_barred * len(new) / len(real) / 4, n_barred
            ):
                yield Count(f"some values of {first} rule out some of {second}", is_broken)


def _predictions(mixed: Mixed, seed: int) -> Iterator[Count]:
    """The ties whose form is not known, and any other column that is predicted too badly."""
    links = {tie.columns[-1]: tie for tie in mixed.ties.all if tie.kind == "link"}
    found = {name: Count(str(tie), np.zeros_like(mixed.is_new)) for name, tie in links.items()}
    for name, is_broken, errors in _tested(mixed, links, seed):
        if name in found or is_broken.any():
            known = found.get(name, Count(f"the other columns predict {name}", is_broken))
            # Of several fits, the errors are those of the first, or of one that fails.
            errors = errors if is_broken.any() or known.errors[0] is None else known.errors
            found[name] = Count(known.text, known.is_broken | is_broken, None, errors)
    for name, count in found.items():
        if name in links:
            is_proven = mixed.has_real_twin(mixed.kinds(links[name].columns))
            count = count._replace(n_unproven=int((~is_proven & mixed.is_new).sum()))
        yield count


def _tested(mixed: Mixed, bound: dict[str, Tie], seed: int) -> Iterator[tuple[str, Flags, Errors]]:
    """Each column that the others predict, with the new rows that are far off."""
    if (study := mixed.ties.study) is None:
        return
    ties, (real, n_seen, more) = mixed.ties, study
    for tie in bound.values():  # Rules often compare their amounts, which trees cannot.
        movers = [n for n in tie.columns[:-1] if n in ties.amounts and ties.amounts[n].moves]
        more = [
            *more,
            *(Quantity(p, "sum", (1, -1)) for p in combinations(movers, 2) if len(movers) <= 6),
        ]
    new = np.random.default_rng(seed).permutation(np.flatnonzero(mixed.is_new))[:_MOST_PREDICTED]
    both = Values(pl.concat([real, Values(mixed.rows[new]).frame(real.columns)]))
    sample, names = (
        Sample(both, ties.amounts, ties.keys, more),
        np.array(real.columns, dtype=object),
    )
    formulas = [tie for tie in ties.all if isinstance(tie, Formula)]
    predictor = Predictor(sample, n_seen, formulas, real.height)
    for target, fit in _well_predicted(predictor, {*bound}):
        _, held, made = np.split(fit.misses, np.searchsorted(target.rows, [n_seen, real.height]))
        if len(made):
            name, places = (
                sample.quantities[target.at].columns[-1],
                new[target.rows[-len(made) :] - real.height],
            )
            inputs = names[predictor.has_column[fit.removed[0] > 0.002].any(axis=0)]
            is_unproven = ~mixed.has_real_twin(mixed.kinds([name, *inputs]))[places]
            is_broken = np.zeros_like(mixed.is_new)
            is_broken[places] = _far_off(abs(held), abs(made) * is_unproven, name in bound)
            yield name, is_broken, (float(np.mean(made**2)), float(np.mean(held**2)))


def _well_predicted(predictor: Predictor, bound: set[str]) -> Iterator[tuple[Target, Fit]]:
    sample = predictor.sample
    is_clue = ~sample.is_text & (sample.n_levels > 1)
    clues = predictor.clues(is_clue)
    for at, (columns, part, _) in enumerate(sample.quantities):
        if part and sample.changes[at]:
            continue
        is_allowed, is_bound = predictor.is_apart[at], columns[-1] in bound
        codes: Sequence[int | None] = [None]
        if sample.is_text[at] or sample.n_levels[at] <= 2:
            classes = predictor.classes(at, clues, np.tile(is_allowed[is_clue], 2))
            codes = classes[: 6 if is_bound else 2]
        most = 0.5 if is_bound else _WELL_PREDICTED
        if columns[-1] in sample.keys:  # New rows are meant to surprise a model of the label.
            most = 0.05
        for target in filter(None, (predictor.target(at, code) for code in codes)):
            trial = predictor.fit(target, is_allowed, is_trial=True)
            is_promising = is_bound or trial.left < trial.removed[0].sum()
            if is_promising and (fit := predictor.fit(target, is_allowed, most)).left < most:
                yield target, fit


def _far_off(real: Floats, new: Floats, is_bound: bool) -> Flags:
    """The new rows that miss by more than most real ones do, if there are far too many of them."""
    is_off = np.zeros(len(new), dtype=bool)
    for limit in np.quantile(real, [0.997, 0.99, 0.95, 0.8] if is_bound else [0.99]):
        n_real, n_new = (real > limit).sum() + 1, (new > limit).sum()
        if _is_beyond_chance(n_new, len(new) * n_real / len(real), n_real):
            is_off = new > limit
    return is_off
