"""Finds what follows from an amount: sorted by it, such a column changes far less than chance."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fairframe._columns.amounts import Flags
from fairframe._columns.ties.follows import Bands, Curve, Follows, Limits, columns_of
from fairframe._columns.ties.lookups import calendar_lookups, lookups_from
from fairframe._columns.ties.orders import kind_of
from fairframe._columns.ties.sample import DIRT, Codes, Sample, impurity
from fairframe._columns.ties.values import Quantity

Rows = NDArray[np.intp]

_GLANCE_ROWS = 256
_MOST_PAIRED = 16  # Amounts whose differences and ratios are tried too.
_MOST_LIMITING = 64
_EDGE_ROWS = 16


def find_followers(sample: Sample) -> list[Follows]:
    found: list[Follows] = []
    for at in np.flatnonzero(sample.is_mover).tolist():
        ties: list[Follows] = [*calendar_lookups(sample, sample.quantities[at].name)]
        for find in (_bands_and_curves, lookups_from, _limits):
            known = {name for tie in ties for name in tie.columns if not tie.target.part}
            ties += [tie for tie in find(sample, at) if not known.issuperset(tie.columns)]
        found += ties
    explained = {tie.target for tie in found if not isinstance(tie, Limits)}
    return [*found, *_bands_of_pairs(sample, explained)]


def _bands_and_curves(sample: Sample, at: int) -> Iterator[Follows]:
    source, rows = sample.quantities[at], sample.orders[at]
    rows = rows[np.count_nonzero(sample.codes[at] < 0) :]
    # A glance at every fourth run of 16 rows rules out nearly every column.
    glance = (
        rows[: len(rows) // 64 * 64].reshape(-1, 4, 16)[:, 0] if len(rows) > 1_024 else rows[None]
    )
    steps, is_valid = _steps(sample.codes.take(glance, axis=1))
    n_changes = (steps != 0).sum(axis=(1, 2))
    is_steady = n_changes < 0.5 * sample.impurity * is_valid.sum(axis=(1, 2))
    signs = np.sign(steps)
    n_turns = (signs[..., 1:] * signs[..., :-1] < 0).sum(axis=(1, 2))
    is_even = sample.is_amount & (n_turns <= 0.35 * n_changes)
    for other in np.flatnonzero(is_steady | is_even).tolist():
        target = sample.quantities[other]
        if target.name == source.name:
            continue
        both = rows[sample.codes[other, rows] >= 0]
        if is_steady[other] and (bands := _bands(sample, source, other, both)):
            yield bands
        elif is_even[other] and _is_smooth(np.diff(sample.codes[other, both])):
            yield _curve(sample, source, target, both)


def _steps(codes: Codes) -> tuple[Codes, Flags]:
    """From each row to the next, or 0 beside a null. And where there is no null."""
    is_valid = np.minimum(codes[..., 1:], codes[..., :-1]) >= 0
    return (codes[..., 1:] - codes[..., :-1]) * is_valid, is_valid


def _bands(sample: Sample, source: Quantity, other: int, rows: Rows) -> Bands | None:
    """`rows` are sorted by the source. Their runs, unless the target flickers between values."""
    target = sample.quantities[other]
    values, codes = sample.values.measure(source)[rows], sample.codes[other, rows]
    n_changes = np.count_nonzero(codes[1:] != codes[:-1])
    if not 0 < n_changes < 0.5 * impurity(codes) * (len(codes) - 1):
        return None
    is_stray = _strays(values, codes)
    n_strays, n_minor = np.count_nonzero(is_stray), len(rows) - np.bincount(codes).max()
    is_key = target.name in sample.keys
    if n_strays > min(DIRT * len(rows), n_minor / 4) / (5 if is_key else 1):
        return None
    if is_key:  # Exceptions to a label are no dirt: they are what a model has to learn from.
        is_stray[:] = False
    rows, values, codes = rows[~is_stray], values[~is_stray], codes[~is_stray]
    starts = np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))
    rate = impurity(codes)
    deviations = (rate * (len(rows) - 1) - len(starts) + 1) / np.sqrt(
        len(rows) * max(rate * (1 - rate), 0.1)
    )
    is_monotone = len(starts) == np.count_nonzero(np.bincount(codes))
    if len(starts) < 2 or deviations < (1.7 if is_monotone and not n_strays else 4):
        return None
    ends = np.append(starts[1:], len(rows)) - 1
    # A dirty row at the end of a run would pass for the start of the next.
    margins = np.minimum((ends - starts) // 2, 2 * is_stray.any())
    answers = sample.values.hashes(target)[rows[starts]]
    edges = values[starts + margins], values[ends - margins]
    return Bands(columns_of(source, target), source, target, *edges, answers)


def _strays(values: np.ndarray, codes: Codes) -> Flags:
    """Rows outvoted by others of the same value, or in a short run inside a longer one."""
    levels = np.cumsum(np.append(False, values[1:] != values[:-1]))
    cells, counts = np.unique(levels << 16 | codes, return_counts=True)
    winners = np.empty(levels[-1] + 1, dtype=np.int64)
    by_count = cells[np.argsort(counts, kind="stable")]
    winners[by_count >> 16] = by_count & 0xFFFF
    voted = winners[levels]
    is_stray = voted != codes
    starts = np.flatnonzero(np.append(True, voted[1:] != voted[:-1]))
    lengths = np.diff(starts, append=len(codes))
    is_short = lengths <= 2
    if np.median(np.repeat(lengths, lengths)) < 12:  # Then short runs are usual, as months are.
        answers = np.pad(voted[starts], 1, constant_values=(-1, -2))
        is_short &= answers[2:] == answers[:-2]
    return is_stray | np.repeat(is_short, lengths)


def _is_smooth(steps: Codes) -> bool:
    """Unrelated values turn from rising to falling, or back, at two steps in three."""
    is_rise = steps[steps != 0] > 0
    n_turns = int(np.count_nonzero(is_rise[1:] != is_rise[:-1]))
    return len(is_rise) >= 7 and n_turns <= 4 * DIRT * (len(is_rise) - 7)


def _curve(sample: Sample, source: Quantity, target: Quantity, rows: Rows) -> Curve:
    knots, results = (sample.values.measure(side)[rows] for side in (source, target))
    around = sliding_window_view(np.pad(results, 1, mode="edge"), 3)
    cleaned = np.sort(around, axis=1)[:, 1]
    near = sliding_window_view(np.pad(cleaned, (3, 4), mode="edge"), 8)
    return Curve(columns_of(source, target), source, target, knots, near.min(1), near.max(1))


def _limits(sample: Sample, at: int) -> Iterator[Limits]:
    """Values whose rows crowd right up to an edge, beyond which there are plenty of other rows."""
    target, order = sample.quantities[at], sample.orders[at]
    amount, values = sample.amounts[target.name], sample.values.numbers(target.name)
    order = order[amount.stretch_of(values)[order] > 0]
    values, n = values[order], len(order)
    sources = [
        other
        for other, source in enumerate(sample.quantities)
        if not sample.is_mover[other] and source.name not in (target.name, *sample.keys)
    ]
    sources = sources[:_MOST_LIMITING]
    if not sources or n < 4 * _EDGE_ROWS or target.name not in sample.movers[:_MOST_PAIRED]:
        return
    codes = sample.codes[sources].take(order, axis=1)
    places = np.argsort(codes, axis=1, kind="stable").ravel()
    codes.sort(axis=1, kind="stable")
    is_first = np.ones(codes.shape, dtype=bool)
    is_first[:, 1:] = codes[:, 1:] != codes[:, :-1]
    firsts = np.flatnonzero(is_first)
    lasts = np.append(firsts[1:], codes.size) - 1
    is_common = (lasts - firsts >= 2 * _EDGE_ROWS) & (codes.ravel()[firsts] >= 0)
    firsts, lasts = firsts[is_common], lasts[is_common]
    lows, highs = values[places[firsts]], values[places[lasts]]
    n_below, n_above = np.searchsorted(values, lows), n - np.searchsorted(values, highs, "right")
    inner_low, inner_high = places[firsts + _EDGE_ROWS], places[lasts - _EDGE_ROWS]
    low_span, high_span = inner_low - places[firsts], places[lasts] - inner_high
    quarter = (lasts - firsts) // 4
    usual_span = (places[lasts - quarter] - places[firsts + quarter]) * _EDGE_ROWS / (2 * quarter)
    # By chance, one value in a million has so many rows beyond its edge. A mere tail thins out.
    has_low = low_span <= np.minimum(n_below / 1.5, 1.8 * usual_span)
    has_high = high_span <= np.minimum(n_above / 1.5, 1.8 * usual_span)
    margins = np.maximum(
        (values[inner_low] - lows) * has_low, (highs - values[inner_high]) * has_high
    )
    lows, highs = np.where(has_low, lows, -np.inf), np.where(has_high, highs, np.inf)
    for other in np.unique(firsts[has_low | has_high] // n):
        source = sample.quantities[sources[other]]
        own = np.flatnonzero((has_low | has_high) & (firsts // n == other))
        keys = sample.values.hashes(source)[order[places[firsts[own]]]]
        own = own[np.argsort(keys)]
        bounds = np.sort(keys), lows[own], highs[own], margins[own].max(), amount.spikes
        yield Limits(columns_of(source, target), source, target, *bounds)


def _bands_of_pairs(sample: Sample, explained: set[Quantity]) -> Iterator[Bands]:
    """Such as a flag for paid > due, a band of debt / income, or an age from two dates."""
    values, sources = sample.values, []
    for a, b in combinations(sample.movers[:_MOST_PAIRED], 2):
        kinds = {kind_of(values[name].dtype) for name in (a, b)}
        sources += [Quantity(a, "-", b)] * (len(kinds) == 1)
        sources += [Quantity(a, "/", b)] * (kinds == {"number"})
    if not sources or values.height < 20:
        return
    glance = np.stack([values.measure(source)[:_GLANCE_ROWS] for source in sources])
    orders = np.argsort(glance, axis=1)
    is_null = np.isnan(np.take_along_axis(glance, orders, axis=1))
    for other, target in enumerate(sample.quantities):
        if target in explained:
            continue
        steps, is_valid = _steps(np.where(is_null, np.int16(-1), sample.codes[other].take(orders)))
        by_chance = sample.impurity[other] * is_valid.sum(axis=1)
        shares = np.maximum(np.count_nonzero(steps, axis=1), 1) / np.maximum(by_chance, 1)
        for at in np.argsort(shares)[:3]:
            source = sources[at]
            if shares[at] < 0.45 and target.name not in source.columns:
                measured = values.measure(source)
                rows = np.argsort(measured, kind="stable")
                rows = rows[~np.isnan(measured[rows]) & (sample.codes[other, rows] >= 0)]
                if bands := _bands(sample, source, other, rows):
                    yield bands
                    break
