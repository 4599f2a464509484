"""Finds lookups: rows that agree on one column agree on another, far beyond chance."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.ties.follows import Lookup, columns_of
from fairframe._columns.ties.sample import DIRT, Codes, Sample
from fairframe._columns.ties.values import CALENDAR, Quantity

Places = NDArray[np.intp]


def lookups_from(sample: Sample, at: int, targets: Places | None = None) -> Iterator[Lookup]:
    """From one of the sample's quantities, to some of them or to all."""
    source, codes = sample.quantities[at], sample.codes[at]
    if sample.is_mover[at]:  # That two columns are often both 0 makes no lookup.
        is_free = sample.amounts[source.name].stretch_of(sample.values.numbers(source.name)) > 0
        codes = np.where(is_free, codes, np.int16(-1))
    return _lookups(sample, source, codes, sample.orders[at], targets)


def calendar_lookups(sample: Sample, name: str) -> Iterator[Lookup]:
    """Sorting by a date does not reveal what recurs every week."""
    dtype = sample.values[name].dtype
    parts = {pl.Date: CALENDAR[:-1], pl.Datetime: CALENDAR}.get(dtype.base_type(), ())
    for source in (Quantity(name, part) for part in parts):
        codes = sample.coded(source)
        yield from _lookups(sample, source, codes, np.argsort(codes, kind="stable"), None)


def lookups_of_amounts(sample: Sample) -> Iterator[Lookup]:
    """Amounts that a discrete column sets, as a product sets a price."""
    movers = np.flatnonzero(sample.is_mover)
    for at in np.flatnonzero(~sample.is_mover).tolist():
        yield from lookups_from(sample, at, movers)


def discrete_lookups(sample: Sample) -> Iterator[Lookup]:
    """Between discrete columns: whole ones, and those that hold only for some values."""
    discrete = np.flatnonzero(~sample.is_mover)
    for at in discrete.tolist():
        whole = list(lookups_from(sample, at, discrete))
        yield from whole
        known = {tie.target.name for tie in whole} | {sample.quantities[at].name}
        others = [other for other in discrete if sample.quantities[other].name not in known]
        yield from _partial_lookups(sample, at, np.array(others, dtype=np.intp))


def _lookups(
    sample: Sample, source: Quantity, codes: Codes, order: Places, targets: Places | None
) -> Iterator[Lookup]:
    ranked = codes[order]
    pairs = np.flatnonzero((ranked[1:] == ranked[:-1]) & (ranked[1:] >= 0))
    if len(pairs) < max(3, np.count_nonzero(codes >= 0) / 20):
        return
    targets = np.arange(len(sample.codes)) if targets is None else targets
    pairs = pairs[:: len(pairs) // 512 + 1]
    a, b = (sample.codes[targets].take(order[pairs + side], axis=1) for side in (0, 1))
    is_valid = np.minimum(a, b) >= 0
    n_pairs, n_unlike = is_valid.sum(axis=1), (is_valid & (a != b)).sum(axis=1)
    rates = sample.impurity[targets]
    is_unlikely = (1 - rates) ** (n_pairs - n_unlike) < max(1e-4, len(codes) ** -1.5)
    for other in targets[is_unlikely & (n_pairs >= 3) & (n_unlike <= 2 * DIRT * rates * n_pairs)]:
        target = sample.quantities[other]
        rows = np.flatnonzero((codes >= 0) & (sample.codes[other] >= 0))
        if target.name == source.name:
            continue
        cells = codes[rows].astype(np.int32) << 16 | sample.codes[other, rows]
        cells, firsts, counts = np.unique(cells, return_index=True, return_counts=True)
        ranking = np.lexsort((-counts, cells >> 16))
        winners = ranking[np.unique(cells[ranking] >> 16, return_index=True)[1]]
        is_exact = len(winners) == len(cells)
        if len(np.unique(cells[winners] & 0xFFFF)) > 1 and (
            is_exact or target.name not in sample.keys
        ):
            # Where some rows are dirty, one row alone does not settle a value.
            yield _lookup(
                sample, source, target, rows[firsts[winners[counts[winners] > 1 - is_exact]]]
            )


def _partial_lookups(sample: Sample, at: int, targets: Places) -> Iterator[Lookup]:
    """Values that always come with one value of the target, as any drug does with "medicated"."""
    order = sample.orders[at][np.count_nonzero(sample.codes[at] < 0) :]
    if not len(order) or not len(targets):
        return
    starts = np.flatnonzero(np.diff(sample.codes[at, order], prepend=-1))
    sizes, theirs = np.diff(starts, append=len(order)), sample.codes[targets].take(order, axis=1)
    lows = np.minimum.reduceat(theirs, starts, axis=1)
    is_constant = (lows == np.maximum.reduceat(theirs, starts, axis=1)) & (lows >= 0) & (sizes > 4)
    for row in np.flatnonzero(is_constant.any(axis=1)):
        shares = np.bincount(theirs[row] + 1)[lows[row] + 1] / len(order)
        if (is_sure := is_constant[row] & (shares**sizes < 1e-6)).any():
            sides = sample.quantities[at], sample.quantities[targets[row]]
            yield _lookup(sample, *sides, order[starts[is_sure]], is_partial=True)


def _lookup(
    sample: Sample, source: Quantity, target: Quantity, rows: Places, is_partial: bool = False
) -> Lookup:
    keys, answers = (sample.values.hashes(side)[rows] for side in (source, target))
    order = np.argsort(keys)
    return Lookup(
        columns_of(source, target), source, target, keys[order], answers[order], is_partial
    )
