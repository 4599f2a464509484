"""The range that an amount keeps to within a category, or within a stretch of another amount.

No form has to be known for these. A new row merely stays within the ranges that real rows do.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairframe._columns.amounts import Flags, Floats, Numbers, Places
from fairframe._columns.ties.lines import SCORES, shares_below
from fairframe._columns.ties.values import Quantity, Ranks, Sample, Tie, Values
from fairframe._neighbors.jit import kernel

# A surprise is the number of a range's rows that chance would have put beyond its edge.
_LIKELY = 4  # An edge is kept: chance gives 1 in 50 such, and a false one costs few moves.
_SURE = 14  # And it is reported: 1 in a million.
_STRETCHES = 64  # Of an amount that sets limits. A threshold is blurred by one of them.
_NONE = 2**15 - 1  # In place of a rank.


@dataclass(frozen=True, eq=False)
class Limit(Tie):
    """Names one quantity of `Limits`, after the columns that set its limits."""

    quantity: Quantity
    kind: ClassVar[str] = "limits"

    def __str__(self) -> str:
        setters = ", ".join(self.columns[: -len(self.quantity.columns)])
        return f"{self.quantity} has limits" + (f" that depend on {setters}" if setters else "")


class Ranges(NamedTuple):
    """Those that one source sets."""

    source: Quantity | None  # None sets one range for all rows.
    spans: Floats  # (2, ranges): the first and last value of the source that each is for.
    edges: Floats  # (2, ranges, quantities): the lowest and highest value, or infinity.
    is_sure: Flags  # By quantity.


@dataclass(frozen=True)
class Limits:
    quantities: list[Quantity]
    n_rows: Numbers  # Of the sample, that have each.
    ranges: list[Ranges]

    @classmethod
    def find(cls, sample: Sample, wanted: Flags, correlations: Floats) -> "Limits | None":
        own = np.flatnonzero(wanted)
        ranges = list(_ranges(sample, own, correlations[:, own].clip(-0.99, 0.99)))
        if not ranges:
            return None
        used = np.any([np.isfinite(each.edges).any(axis=(0, 1)) for each in ranges], axis=0)
        ranges = [Ranges(*r[:2], r.edges[..., used].copy("C"), r.is_sure[used]) for r in ranges]
        return cls([sample.quantities[at] for at in own[used]], sample.n_filled[own[used]], ranges)

    def outside(self, rows: Values, among: Places | None = None) -> tuple[Flags, Flags]:
        """(quantities, rows): where one is beyond a limit. And (sources, rows): whose that is."""
        among = np.arange(rows.height) if among is None else among
        measures = np.array([rows.measure(quantity).take(among) for quantity in self.quantities])
        is_outside = np.zeros(measures.shape, dtype=bool)
        is_passed = np.zeros((len(self.ranges), len(among)), dtype=bool)
        for (source, spans, edges, _), own in zip(self.ranges, is_passed, strict=True):
            values = rows.measure(source).take(among) if source else np.zeros(len(among))
            places = np.zeros(len(among), dtype=np.uint64)
            _mark_outside(measures, values, spans, edges, places, is_outside, own)
        return is_outside, is_passed

    def culprits(self, rows: Values, among: Places) -> dict[str, Flags]:
        """By column, those of some rows in which it may be why a limit is passed."""
        quantities = [*self.quantities, *(ranges.source for ranges in self.ranges)]
        found = defaultdict[str, Flags](lambda: np.zeros(rows.height, dtype=bool))
        for quantity, is_passed in zip(quantities, chain(*self.outside(rows, among)), strict=True):
            for name in quantity.columns if quantity else ():
                found[name][among[is_passed]] = True
        return found

    def ties(self) -> Iterator[tuple[int, Limit]]:
        """With the place of each quantity whose limits are beyond doubt."""
        for at, quantity in enumerate(self.quantities):
            if sources := [ranges.source for ranges in self.ranges if ranges.is_sure[at]]:
                setters = sorted({source.columns[0] for source in sources if source})
                yield at, Limit((*setters, *quantity.columns), quantity)


def _ranges(sample: Sample, own: Places, correlations: Floats) -> Iterator[Ranges]:
    """Of the quantities `own`, wherever one is narrower than chance would leave it."""
    quantities, n_filled = [sample.quantities[at] for at in own], sample.n_filled[own].clip(min=1)
    beyond = np.where(sample.evidence[own] < 0, _NONE, [sample.below[own], sample.above[own]])
    beyond = np.ascontiguousarray(beyond.reshape(-1, sample.values.height).T)

    def count(cells: Ranks) -> Ranks:
        """The rows beyond each edge, and those of its cell: (2, cells, low or high, quantities)."""
        found = np.zeros((2, cells.max() + 1, 2 * len(own)), dtype=np.int16)
        found[0] = _NONE
        _count(beyond, cells, found[0], found[1])
        return found.reshape(2, -1, 2, len(own))

    def ranges(source: Quantity | None, spans: Floats, found: Ranks, surprises: Floats) -> Ranges:
        is_kept, (n_below, n_above) = surprises >= _LIKELY, found[0].swapaxes(0, 1)
        places = np.clip([n_below, n_filled - 1 - n_above], 0, n_filled - 1)
        edges = sample.measures[own, sample.orders[own, places]]
        edges = np.where(is_kept.swapaxes(0, 1), edges, [[[-np.inf]], [[np.inf]]])
        return Ranges(source, spans, edges, surprises.max(axis=(0, 1)) >= _SURE)

    # A sum, a ratio or a time of day has limits over all rows, if enough rows show them.
    found = count(np.zeros(sample.values.height, dtype=np.int16))
    kinds = [_SURE if len(q.columns) > 1 else _LIKELY * (q.part == "time") for q in quantities]
    if (surprises := (found[1] >= 100) * kinds).any():
        yield ranges(None, np.zeros((2, 1)), found, surprises)

    for at in np.flatnonzero(sample.is_discrete):
        n_beyond, counts = found = count(sample.codes[at])
        surprises = -np.log1p(-np.minimum(n_beyond / n_filled, 0.999)) * counts * (counts > 2)
        # If a third of a column's edges are narrow, the rest only lack the rows to show it.
        is_narrow = (surprises >= _LIKELY).sum(axis=(0, 1)) > max(len(counts) * 2 / 3, 2)
        surprises = np.maximum(surprises, _LIKELY * (is_narrow & (counts > 0)))
        # Parts, such as a date's week, are many and slow to check, so chance gets to keep none.
        surprises *= sample.is_plain[own] | (surprises.max(axis=(0, 1)) >= _SURE)
        if surprises.max() >= _LIKELY:
            levels = np.empty(len(counts) + 1)  # The last is for null.
            levels[sample.codes[at]] = sample.measures[at]
            yield ranges(sample.quantities[at], np.array([levels[:-1]] * 2), found, surprises)

    # Two amounts can leave a corner empty, as the young work no long hours. So a stretch of one
    # takes the range of all rows up to it, or of all rows from it on, whichever is narrower.
    for at in np.flatnonzero(sample.changes & sample.is_plain & (sample.n_filled > 0)):
        source, n = sample.quantities[at], int(sample.n_filled[at])
        stretches = sample.below[at].astype(np.int32) * _STRETCHES // n
        n_beyond, counts = count(stretches.astype(np.int16))
        # An amount's size can set only its own rounding.
        is_other = [q.columns != source.columns or q.part == "remainder" for q in quantities]
        is_sharp = _is_sharp(n_beyond / n_filled, counts, correlations[at]) & is_other
        if not is_sharp.any():
            continue
        up = np.array([np.minimum.accumulate(n_beyond), counts.cumsum(axis=0)])
        down = np.array([np.minimum.accumulate(n_beyond[::-1]), counts[::-1].cumsum(axis=0)])
        n_beyond, counts = found = np.where(up[0] > down[0, ::-1], up, down[:, ::-1])
        surprises = n_beyond * counts / n_filled * is_sharp
        surprises *= surprises.max(axis=0) >= _SURE
        if surprises.any():
            rows = sample.orders[at, :n]
            firsts = rows[stretches[rows].searchsorted(np.arange(1, len(counts)))]
            cuts = np.array([-np.inf, *sample.measures[at, firsts], np.inf])
            yield ranges(source, np.array([cuts[:-1], cuts[1:]]), found, surprises)


def _is_sharp(shares: Floats, counts: Ranks, correlations: Floats) -> Flags:
    """Whether more of a corner is empty than two normal amounts with that correlation leave."""
    middles = (counts.cumsum(axis=0) - counts / 2) / counts.sum(axis=0)
    places = (np.array([middles, shares]) * len(SCORES)).astype(np.intp)
    sources, edges = SCORES.take(places, mode="clip")
    edges = (edges - sources * correlations * [[1], [-1]]) / np.sqrt(1 - correlations**2)
    surprises = counts * shares_below(edges)
    return (surprises.max(axis=0) >= _SURE) | (surprises.sum(axis=0) > 2 * (counts > 0).sum(axis=0))


@kernel
def _count(beyond: Ranks, cells: Ranks, least: Ranks, counts: Ranks) -> None:
    """For each cell and column of `beyond`: its least entry, and how many entries there are."""
    for row, cell in enumerate(cells):
        entries, lowest, count = beyond[row], least[cell], counts[cell]
        for at in range(len(entries) if cell >= 0 else 0):
            lowest[at] = entries[at] if entries[at] < lowest[at] else lowest[at]
            count[at] += entries[at] < _NONE


@kernel
def _mark_outside(
    measures: Floats,
    sources: Floats,
    spans: Floats,
    edges: Floats,
    places: NDArray[np.uint64],
    is_outside: Flags,
    is_passed: Flags,
) -> None:
    """First each row's range, by a binary search of all rows at once. NumPy's would branch."""
    firsts, lasts, size = spans[0], spans[1], spans.shape[1]
    while size > 1:
        half = np.uint64(size // 2)
        for row, source in enumerate(sources):
            places[row] += half * np.uint64(firsts[places[row] + half] <= source)
        size -= size // 2
    for at in range(len(measures)):
        lows, highs, is_limited = edges[0, :, at], edges[1, :, at], False
        for place in range(len(lows)):
            is_limited |= lows[place] > -np.inf or highs[place] < np.inf
        for row in range(len(sources) if is_limited else 0):
            own, value = places[row], measures[at, row]
            is_beyond = value < lows[own] or value > highs[own]
            if is_beyond and firsts[own] <= sources[row] <= lasts[own]:
                is_outside[at, row] = is_passed[row] = True
