"""Which rows break what the real rows keep to.

An exact tie counts every break. Any other is broken now and then by a real row that the sample
did not hold, so its breaks count only where there are far more of them than that would explain.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fairframe._columns.amounts import FEW_LEVELS, Flags, Floats
from fairframe._columns.ties import Formula, Study, Tie, Values
from fairframe._columns.ties.lines import mean_square
from fairframe._columns.ties.prediction import Fit, Predictor, Target
from fairframe._columns.ties.values import Quantity, Sample
from fairframe._row_check.mixed import Mixed

_PREDICTED = (12_000, 1_000)  # New rows, at most and in a wide table. The ranks must fit 16 bits.
_MOST_PAIRED = 512  # Values of categories. Their pairs cost the square.
_MOST_TRIED = 50  # Quantities in no tie that are predicted: those most correlated with another.


class Count(NamedTuple):
    text: str
    rows: Flags  # Whether each row of the table breaks it.
    # For a tie whose form is not known: the new rows whose values of it no real row has.
    n_unproven: int | None = None
    error: float | None = None  # Of a prediction: on new rows,
    error_real: float | None = None  # and on real ones that it has not seen.


@np.errstate(all="ignore")
def count_breaks(mixed: Mixed, rules: Sequence[Tie], seed: int) -> list[Count]:
    """Of every tie and rule. A check that is no listed tie is included only where it fails."""
    values, exact = mixed.values, (tie for tie in mixed.ties.all if tie.kind != "link")
    counts = [Count(str(tie), _if_new(mixed, tie.columns, tie.breaks(values))) for tie in exact]
    counts += [Count(str(rule), rule.breaks(values)) for rule in rules]
    if (study := mixed.ties.study) is None or not mixed.is_new.any():
        return counts
    doubts = [*_limits(mixed), *_pairs(mixed, study)]
    return [*counts, *_predictions(mixed, study, seed), *filter(None, doubts)]


def _if_new(mixed: Mixed, columns: Sequence[str], is_broken: Flags) -> Flags:
    """A tie found on a sample may have real exceptions. A new row may repeat one of those."""
    if not is_broken[mixed.is_new].any():
        return is_broken
    return is_broken & (mixed.is_unseen(columns) | ~mixed.is_new)


def _is_beyond_chance(is_off: Flags, rate: float, n: float) -> bool:
    """By four standard errors, where the `rate` of real rows itself rests on only `n` of them."""
    expected = rate * len(is_off)
    return bool(is_off.sum() > expected * (1 + 4 / np.sqrt(n) + 4 / n) + 4 * np.sqrt(expected))


def _if_too_often(
    mixed: Mixed, text: str, columns: Sequence[str], is_off: Flags, rate: float, n: float
) -> Count | None:
    """The rows that are off, if new rows are so far more often than fresh real ones would be."""
    if _is_beyond_chance(is_off[mixed.is_new], rate, n):  # Only then are twins worth seeking.
        is_off = _if_new(mixed, columns, is_off)
    return Count(text, is_off) if _is_beyond_chance(is_off[mixed.is_new], rate, n) else None


def _limits(mixed: Mixed) -> Iterator[Count | None]:
    """A fresh row lies beyond the edge of n others about once in n times."""
    if not (limits := mixed.ties.limits):
        return
    n_edges = np.sum([np.isfinite(own.edges).sum(axis=(0, 1)) for own in limits.ranges], axis=0)
    of_new, _ = limits.outside(Values(mixed.rows.filter(mixed.is_new)))
    chances = list(zip(n_edges / limits.n_rows, n_edges, strict=True))
    failed = [(at, tie) for at, tie in limits.ties() if _is_beyond_chance(of_new[at], *chances[at])]
    of_all = limits.outside(mixed.values)[0] if failed else of_new
    for at, tie in failed:
        yield _if_too_often(mixed, str(tie), tie.columns, of_all[at], *chances[at])


def _pairs(mixed: Mixed, study: Study) -> Iterator[Count | None]:
    """Two common values that no real row has together, as a basic plan has no add-on."""
    names, bits, n_rows = list[str](), [], len(mixed.is_new)
    for name in sorted({*mixed.features, *study.keys} - {*mixed.roles.embeddings}):
        if len(names) < _MOST_PAIRED:
            amount = mixed.ties.amounts.get(name)
            is_amount = amount is not None and len(amount.levels) > FEW_LEVELS
            codes = np.isnan(mixed.values.numbers(name)) if is_amount else mixed.kinds([name])
            common = np.flatnonzero(np.bincount(codes) >= max(20, n_rows / 500))
            names += [name] * len(common)
            bits += [np.packbits(codes == code) for code in common]
    is_real = np.packbits(~mixed.is_new)
    real = np.array([own & is_real for own in bits], dtype=np.uint8)
    counts, barred = np.bitwise_count(real).sum(axis=-1), dict[tuple[str, str], list[Any]]()
    for at, first in enumerate(names):
        # Chance keeps 20 expected rows apart twice in a billion times.
        others = at + np.flatnonzero(counts[at] * counts[at:] >= 20 * mixed.n_real)
        others = others[~(real[at, :64] & real[others, :64]).any(axis=1)]  # Most pairs meet early.
        for other in others[~(real[at] & real[others]).any(axis=1)]:
            barred.setdefault((first, names[other]), []).append(bits[at] & bits[other])
    for pair, each in barred.items():
        text, n = "some values of {} rule out some of {}".format(*pair), len(each)
        is_off = np.unpackbits(np.bitwise_or.reduce(each), count=n_rows).astype(bool)
        yield _if_too_often(mixed, text, pair, is_off, n / mixed.n_real / 4, n)


def _predictions(mixed: Mixed, study: Study, seed: int) -> Iterator[Count]:
    """The ties whose form is not known, and any other column that is predicted too badly."""
    links = {tie.columns[-1]: tie for tie in mixed.ties.all if tie.kind == "link"}
    new = np.random.default_rng(seed).permutation(np.flatnonzero(mixed.is_new))
    new = new[: mixed.rows_to_take(*_PREDICTED)]
    predictor, n_real = _predictor(mixed, study, new, links), study.rows.height
    is_broken = defaultdict[str, Flags](lambda: np.zeros_like(mixed.is_new))
    errors: dict[str, tuple[float, float]] = {}
    for target, fit in _well_predicted(predictor, {*links}):
        name = predictor.sample.quantities[target.at].columns[-1]
        _, held, made = np.split(fit.misses, target.rows.searchsorted([study.n_seen, n_real]))
        places = new[target.rows[target.rows >= n_real] - n_real]
        if (is_off := _far_off(held, made, name in links)).any():
            inputs = predictor.names[predictor.has_column[fit.removed[0] > 0.002].any(axis=0)]
            is_unproven = mixed.is_unseen([name, *inputs])[places]
            is_off = _far_off(held, made * is_unproven, name in links)
        # Of several fits, the errors are those of the first, or of one that fails.
        if is_off.any() or (name in links and name not in errors and len(made)):
            is_broken[name][places[is_off]] = True
            errors[name] = mean_square(made), mean_square(held)
    for name, tie in links.items():
        n_unproven = (mixed.is_new & mixed.is_unseen(tie.columns)).sum()
        yield Count(str(tie), is_broken[name], n_unproven, *errors.pop(name, ()))
    for name, own in errors.items():
        yield Count(f"the other columns predict {name}", is_broken[name], None, *own)


def _predictor(mixed: Mixed, study: Study, new: np.ndarray, links: dict[str, Tie]) -> Predictor:
    """On the rows of the study, and then some `new` ones."""
    both = Values(pl.concat([study.rows, Values(mixed.rows[new]).frame(study.rows.columns)]))
    amounts, combined = mixed.ties.amounts, list(study.combined)
    for tie in links.values():  # Rules often compare their amounts, which trees cannot.
        movers = [name for name in tie.columns[:-1] if name in amounts and amounts[name].moves]
        if len(movers) <= 6:
            combined += [Quantity(pair, "sum", (1, -1)) for pair in combinations(movers, 2)]
    sample = Sample(both, amounts, study.keys, [(q, both.measure(q)) for q in combined])
    formulas = [tie for tie in mixed.ties.all if isinstance(tie, Formula)]
    return Predictor(sample, study.n_seen, study.rows.height, formulas)


def _well_predicted(predictor: Predictor, bound: set[str]) -> Iterator[tuple[Target, Fit]]:
    sample = predictor.sample
    is_clue = ~sample.is_text & (sample.n_levels > 1)
    clues = predictor.clues(is_clue)
    closest = (abs(predictor.correlations) * predictor.is_apart).max(axis=1)
    tried = np.argsort(-closest, kind="stable")[:_MOST_TRIED]
    for at, (columns, part, _) in enumerate(sample.quantities):
        is_allowed, is_bound = predictor.is_apart[at], columns[-1] in bound
        if not (is_bound or at in tried):
            continue
        codes: Sequence[int | None] = [] if part and sample.changes[at] else [None]
        if codes and (sample.is_text[at] or sample.n_levels[at] <= 2):
            codes = predictor.classes(at, clues, is_clue)[: 6 if is_bound else 2]
        # Of its variance, to be left. New rows are meant to surprise a model of the label.
        most = 0.05 if columns[-1] in sample.keys else 0.5 if is_bound else 0.25
        for target in predictor.targets(at, codes):
            trial = predictor.fit(target, is_allowed, is_trial=True)
            is_promising = is_bound or trial.left < trial.removed[0].sum()
            if is_promising and (fit := predictor.fit(target, is_allowed, most)).left < most:
                yield target, fit


def _far_off(real: Floats, new: Floats, is_bound: bool) -> Flags:
    """The new rows that miss by more than most real ones do, if there are far too many of them."""
    real, new, is_off = abs(real), abs(new), np.zeros(len(new), dtype=bool)
    for limit in np.quantile(real, [0.997, 0.99, 0.95, 0.8] if is_bound else [0.99]):
        n_real = (real > limit).sum() + 1
        if _is_beyond_chance(new > limit, n_real / len(real), n_real):
            is_off = new > limit
    return is_off
