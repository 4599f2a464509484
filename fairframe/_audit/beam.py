"""A beam search, on bit sets, for the conditions that together pick out rows that do badly."""

from collections.abc import Iterator
from itertools import groupby
from math import log
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fairframe._audit.conditions import LEAST_ROWS, Condition

Pick: TypeAlias = tuple[int, ...]  # A subgroup, as its conditions' numbers.
_Floats: TypeAlias = NDArray[np.float64]

_MOST_CONDITIONS = 160  # In the search for pairs and triples, those that matter most alone.
_BEAM = 64  # The pairs that are tried with a third condition.
_WORD = 64


def search(
    conditions: list[Condition], hits: NDArray[np.bool_], weights: _Floats, most: int
) -> Iterator[Pick]:
    """Each subgroup does worse than the ones before it can explain."""
    if not conditions or len(hits) < 2 * LEAST_ROWS:
        return
    weights = weights / weights.mean()
    # A condition must earn its place with more than the best of them gains by luck.
    toll = 4 * log(len(conditions) + 1)
    sizes = _totals(conditions, None)
    rows, parts = np.arange(len(hits)), np.zeros(len(hits), dtype=np.intp)
    for _ in range(most):
        # A part is the rows that the picks so far cannot tell apart.
        expected = (np.bincount(parts, weights * hits) / np.bincount(parts, weights))[parts]
        shortfall = weights * (expected - hits)
        variance = weights**2 * expected * (1 - expected)
        alone = abs(_totals(conditions, shortfall)) / np.sqrt(sizes + 1)
        kept = np.argsort(-alone.round(3), kind="stable")[:_MOST_CONDITIONS].tolist()
        words = _Words(2 * parts + hits, weights)
        members = np.array([words.pack(conditions[c]) for c in kept])
        terms = words.means(shortfall, variance, np.ones(len(hits)))
        pick = tuple(kept[c] for c in _worst(members, terms, toll))
        if not pick:
            return
        yield pick
        inside = np.all([conditions[c].holds(rows) for c in pick], axis=0)
        parts = np.unique(2 * parts + inside, return_inverse=True)[1]


def _totals(conditions: list[Condition], term: _Floats | None) -> _Floats:
    """Each condition's sum of `term`, or its size, in one pass over each column."""
    totals = []
    for column, its_own in groupby(conditions, lambda condition: condition.column):
        below = np.append(0, column.counts(term).cumsum())
        totals += [below[condition.stop] - below[condition.start] for condition in its_own]
    return np.array(totals)


class _Words:
    """The rows, dealt into 64-bit words so that those in one word count alike.

    A sum over a set of rows is then each word's mean times the bits set in it. Without weights
    that is exact. With them, it evens out those that are next in order and close in size.
    """

    def __init__(self, kinds: NDArray[np.intp], weights: _Floats) -> None:
        bands = np.floor(2 * np.log2(weights.clip(1e-3)))
        order = np.lexsort((weights, kinds))
        starts = 1 + np.flatnonzero(np.diff(kinds[order]) | (np.diff(bands[order]) != 0))
        ends = np.append(starts, len(order))
        spare = -np.diff(ends, prepend=0) % _WORD
        self._rows = np.insert(order, ends.repeat(spare), -1)  # Each run fills its last word.
        self._is_row = self._rows >= 0

    def pack(self, condition: Condition) -> NDArray[np.uint64]:
        return np.packbits(condition.holds(self._rows) & self._is_row).view(np.uint64)

    def means(self, *terms: _Floats) -> NDArray[np.float32]:
        """(terms, words)"""
        is_row = self._is_row.reshape(-1, _WORD)
        means = [term[self._rows].reshape(-1, _WORD).mean(axis=1, where=is_row) for term in terms]
        return np.array(means, dtype=np.float32)


def _worst(members: NDArray[np.uint64], terms: NDArray[np.float32], toll: float) -> Pick:
    """The subgroup whose shortfall has the highest squared z-score, less its conditions' toll.

    `members` is (conditions, words). `terms` holds the words' shortfall, variance and 1.
    """
    best: Pick = ()
    best_score, beam, parent_sizes = 0.0, [best], [np.inf]
    for size in (1, 2, 3):
        parents = (np.bitwise_and.reduce(members[list(pick)]) for pick in beam)
        counts = (np.bitwise_count(members & parent).astype(np.float32) for parent in parents)
        # Not a matrix product: its threads spin while they wait, and stall a busy machine.
        missed, spread, n = np.stack([np.vecdot(terms[:, None], c) for c in counts], axis=1)
        scores = np.maximum(missed, 0) ** 2 / (spread + 1e-3) - toll * (size - 0.5)
        narrows = np.flatnonzero((n >= LEAST_ROWS) & (n < np.array(parent_sizes)[:, None]))
        grown: dict[Pick, int] = {}
        for place in narrows[np.argsort(-scores.flat[narrows].round(2), kind="stable")].tolist():
            parent, condition = divmod(place, len(members))
            grown.setdefault(tuple(sorted((*beam[parent], condition))), place)
            if size > 1 and len(grown) == _BEAM:
                break
        if not grown:
            break
        beam, parent_sizes = list(grown), [n.flat[place] for place in grown.values()]
        if (score := scores.flat[grown[beam[0]]]) > best_score:
            best, best_score = beam[0], score
    return best
