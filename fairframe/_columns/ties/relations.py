"""Finds formulas: sums lie in the null space of the numbers, and products in that of their logs."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import NDArray

from fairframe._columns.amounts import Flags, Floats
from fairframe._columns.ties.formula import Formula, formulate
from fairframe._columns.ties.sample import WINDOW, Sample, windows
from fairframe._columns.ties.tie import Tie

Places = NDArray[np.intp]

_LOOSE = 1e-3  # The share of a column's variance that a relation may leave unexplained.
_TIGHT = 1e-11
_KEPT_SHARES = (0.87, 0.75)  # Of the rows, as the oddest are set aside.
# Columns among which compound formulas are sought.
_MOST_BY_CATEGORY, _MOST_MULTIPLIED = 32, 12


def find_formulas(sample: Sample) -> list[Tie]:
    """Those that hold an amount which could move."""
    numbers = [name for name in sample.values.columns if sample.values.is_number(name)]
    found: list[Tie] = []
    for names in windows(numbers, min(WINDOW, max(sample.values.height // 3, 12))):
        if len(names) < 2 or not any(map(sample.moves, names)):
            continue
        values = np.stack([sample.usual(name) for name in names])
        logs = np.log(np.where(values != 0, np.abs(values), np.nan))
        spaces = [(values, False, False), (logs, True, False)]
        spaces += [(np.nan_to_num(values), False, True)] * bool(np.isnan(values).any())
        for points, is_product, fills_nulls in spaces:
            _add_formulas(sample, names, points, found, is_product, fills_nulls)
        results = {tie.columns[-1] for tie in found}
        rest = [at for at, name in enumerate(names) if name not in results]
        rest.sort(key=lambda at: not sample.moves(names[at]))
        if len(rest) > 1 and sample.values.height >= 30:
            many, few = sorted(rest[:_MOST_BY_CATEGORY]), sorted(rest[:_MOST_MULTIPLIED])
            for columns in (
                *_by_category(sample, [names[at] for at in many], values[many], logs[many]),
                *_with_products(sample, [names[at] for at in few], values[few]),
            ):
                movers = set(filter(sample.moves, columns))
                if not any(movers <= set(tie.columns) for tie in found):
                    found.append(Tie(columns))
    return found


def discrete_formulas(sample: Sample) -> Iterator[Tie]:
    """Sums among discrete columns, such as a set of dummies."""
    values = sample.values
    names = [name for name in values.columns if values.is_number(name) and not sample.moves(name)]
    if len(names) < 2:
        return
    points = np.stack([values.numbers(name) for name in names])
    for columns, rows in _complete_parts(points):
        part = points[np.ix_(columns, rows)]
        for related in _relations(_correlations(part), np.ones(len(part), bool), len(rows)):
            tied = [names[at] for at in columns[related]]
            tie = formulate(sample, tied, part[related], set(), is_product=False, fills_nulls=False)
            if isinstance(tie, Formula) and tie.is_exact:
                yield tie


def _add_formulas(
    sample: Sample,
    names: Sequence[str],
    points: Floats,
    found: list[Tie],
    is_product: bool,
    fills_nulls: bool,
) -> None:
    moves = np.array([sample.moves(name) for name in names])
    for columns, rows in _complete_parts(points):
        if not moves[columns].any():
            continue
        whole = points[np.ix_(columns, rows[: max(384, 6 * len(columns))])]
        for part in _ever_cleaner(whole):
            results = {tie.result for tie in found if isinstance(tie, Formula)}
            is_live = np.array([names[at] not in results for at in columns])
            if is_live.sum() < 2:
                break
            live, part = columns[is_live], part[is_live]
            for related in _relations(_correlations(part), moves[live], part.shape[1]):
                tied = [names[at] for at in live[related]]
                if any(isinstance(t, Formula) and set(t.columns) <= set(tied) for t in found):
                    continue
                results = {tie.result for tie in found if isinstance(tie, Formula)}
                form = {"is_product": is_product, "fills_nulls": fills_nulls}
                tie = formulate(sample, tied, part[related], results, **form)
                if isinstance(tie, Formula):  # It explains a looser tie that was found before.
                    found[:] = [t for t in found if type(t) is not Tie or _is_apart(t, tie)]
                    found.append(tie)
                elif all(_is_apart(tie, known) for known in found):
                    found.append(tie)


def _is_apart(a: Tie, b: Tie) -> bool:
    return not (set(a.columns) <= set(b.columns) or set(b.columns) <= set(a.columns))


def _complete_parts(points: Floats) -> Iterator[tuple[Places, Places]]:
    """Sets of columns, each with the rows in which none of them is null."""
    is_present = ~np.isnan(points)
    counts = is_present.sum(axis=1)
    least = min(max(60, 3 * len(points)), points.shape[1] // 3)
    is_left, n_parts = counts >= 4, 0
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
    """All rows, then ever fewer. A row that breaks a relation lies far out along its null space."""
    yield points
    n_rows = points.shape[-1]
    if n_rows < 20:
        return
    middles = np.partition(points, n_rows // 2, axis=-1)[..., [n_rows // 2]]
    for share in _KEPT_SHARES:
        scaled = _standardized(points)
        inverse = np.linalg.inv(
            scaled @ scaled.swapaxes(-1, -2) + _TIGHT * np.eye(scaled.shape[-2])
        )
        leverage = ((inverse @ scaled) * scaled).sum(axis=-2, keepdims=True)
        points = np.take_along_axis(points, np.argsort(leverage)[..., : int(share * n_rows)], -1)
    # Two columns that are left with one odd row each would seem related.
    yield points * ((points != middles).sum(axis=-1, keepdims=True) >= min(20, n_rows / 4))


def _standardized(points: Floats) -> Floats:
    """Each column with mean 0 and length 1, or all 0 if it is constant."""
    centred = points / 2 - points[..., :1] / 2
    centred /= np.maximum(np.abs(centred).max(axis=-1, keepdims=True), 1e-300)
    centred -= centred.mean(axis=-1, keepdims=True)
    return centred / np.maximum(np.sqrt((centred * centred).sum(axis=-1, keepdims=True)), 1e-300)


def _correlations(points: Floats) -> Floats:
    """A constant column is related to nothing."""
    scaled = _standardized(points)
    correlations = scaled @ scaled.swapaxes(-1, -2)
    diagonal = np.arange(points.shape[-2])
    correlations[..., diagonal, diagonal] = 1
    return correlations


def _unexplained(correlations: Floats) -> Floats:
    """The share of each column's variance that the others leave."""
    inverse = np.linalg.inv(correlations + _TIGHT * np.eye(correlations.shape[-1]))
    return 1 / np.abs(np.diagonal(inverse, axis1=-2, axis2=-1))


def _relations(correlations: Floats, is_wanted: Flags, n_rows: int) -> Iterator[Places]:
    """Small sets of columns in which a wanted one is nearly a weighted sum of the others."""
    live, is_wanted = np.arange(len(correlations)), is_wanted.copy()
    while len(live) > 1:
        among = correlations[np.ix_(live, live)]
        left = np.where(is_wanted[live], _unexplained(among), 1)
        if left.min() > _LOOSE:
            return
        at = len(left) - 1 - int(np.maximum(left, 100 * _TIGHT)[::-1].argmin())
        inputs = _explain(among, at, n_rows)
        if inputs:
            yield live[sorted([*inputs, at])]
            live = np.delete(live, at)
        else:
            is_wanted[live[at]] = False


def _explain(correlations: Floats, at: int, n_rows: int) -> list[int]:
    """The few columns that one follows from: added greedily, then thinned. Or none."""
    left, shared = np.ones(len(correlations)), correlations[at].copy()
    basis, inputs = np.zeros((0, len(correlations))), list[int]()
    while left[at] > _TIGHT and len(inputs) < min(len(left) - 1, n_rows // 2):
        gains = np.where(left > 100 * _TIGHT, shared**2 / np.maximum(left, _TIGHT), 0)
        gains[at] = 0
        best = int(gains.argmax())
        if not gains[best] > (left[at] * min(20 / n_rows, 0.5) if left[at] < _LOOSE else 0):
            break
        axis = (correlations[best] - basis[:, best] @ basis) / np.sqrt(left[best])
        basis, left, shared = np.vstack([basis, axis]), left - axis**2, shared - axis * axis[at]
        inputs.append(best)
    residual = max(left[at], _TIGHT)
    while inputs and residual < _LOOSE:
        inverse = np.linalg.inv(correlations[np.ix_(inputs, inputs)])
        losses = (inverse @ correlations[at, inputs]) ** 2 / np.diagonal(inverse)
        if losses.min() > residual * max(20 / n_rows, 0.05) + 10 * _TIGHT:
            n_free = n_rows - len(inputs) - 1
            chance = residual ** (n_free / 2) * comb(len(left), min(len(inputs) + 1, 8))
            return inputs if chance < 1e-4 else []
        residual += losses.min()
        del inputs[int(losses.argmin())]
    return []


def _by_category(sample: Sample, names: list[str], *spaces: Floats) -> Iterator[tuple[str, ...]]:
    """Formulas whose constant a discrete column sets, as a state sets a rate of tax.

    The constant drops out of the difference between two rows that agree on that column.
    """
    moves = np.array([sample.moves(name) for name in names])
    discrete = np.flatnonzero(~sample.is_mover[: len(sample.values.columns)])[:64]
    if moves.sum() < 2 or not len(discrete):
        return
    # Rows that agree on every discrete column reveal a constant that several of them set.
    together = np.random.default_rng(0).random(len(discrete)) @ sample.codes[discrete]
    keys = np.vstack([sample.codes[discrete], together])
    orders = np.vstack([sample.orders[discrete], np.argsort(together, kind="stable")])
    ranked = np.take_along_axis(keys, orders, axis=1)
    is_pair = ranked[:, 1:] == ranked[:, :-1]
    n_pairs = min(max(64, 4 * len(names)), sample.values.height // 2)
    usable = np.flatnonzero(is_pair.sum(axis=1) >= n_pairs)
    if not len(usable):
        return
    spread = np.linspace(0, 1, n_pairs, endpoint=False)
    pairs = np.stack(
        [(p := np.flatnonzero(is_pair[at]))[(spread * len(p)).astype(int)] for at in usable]
    )
    firsts, seconds = (orders[usable[:, None], pairs + side] for side in (0, 1))
    for points in spaces:
        gaps = (points[:, firsts] - points[:, seconds]).swapaxes(0, 1)
        is_null = np.isnan(gaps)
        is_filled = is_null.mean(axis=2, keepdims=True) < 0.5
        gaps = np.where(is_filled & ~(is_null & is_filled).any(axis=1, keepdims=True), gaps, 0)
        *_, gaps = _ever_cleaner(gaps)
        correlations = _correlations(gaps)
        for at in np.flatnonzero((_unexplained(correlations)[:, moves] < _LOOSE).any(axis=1)):
            by = [sample.quantities[q].name for q in discrete[usable[at] : usable[at] + 1]]
            for related in _relations(correlations[at], moves, int(gaps[at].any(0).sum())):
                yield tuple(dict.fromkeys([*by, *(names[place] for place in related)]))


def _with_products(sample: Sample, names: list[str], points: Floats) -> Iterator[tuple[str, ...]]:
    """Sums of products, such as price * quantity + shipping."""
    columns, rows = next(_complete_parts(points), ((), ()))
    if len(columns) < 3 or len(rows) < len(columns) ** 2:
        return
    scaled = _standardized(points[np.ix_(columns, rows[:256])])
    terms = [(at, at) for at in range(len(scaled))] + list(combinations(range(len(scaled)), 2))
    a, b = np.array(terms).T
    features = np.where((a == b)[:, None], scaled[a], scaled[a] * scaled[b])
    correlations = _correlations(features)
    for at in range(len(scaled)):
        if not sample.moves(names[columns[at]]):
            continue
        others = np.append(at, np.flatnonzero((a != at) & (b != at)))
        among = correlations[np.ix_(others, others)]
        if _unexplained(among)[0] < _LOOSE and (inputs := _explain(among, 0, scaled.shape[1])):
            tied = sorted({at, *a[others[inputs]], *b[others[inputs]]})
            yield tuple(names[columns[place]] for place in tied)
