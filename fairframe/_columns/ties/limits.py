"""The range of each quantity among the rows of a category, or of a stretch of another amount.

No form has to be known for these. A new row merely stays within the ranges that real rows do.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fairframe._columns.amounts import Flags, Floats, Places
from fairframe._columns.ties.values import Quantity, Ranks, Sample, Tie, Values
from fairframe._neighbors.jit import kernel

_CHANCE = 0.02  # An edge counts if chance explains it less often. A false one costs little.
_SURE = 1e-6  # And it is reported, if so seldom.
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


class _Ranges(NamedTuple):
    """Those that one source sets. Arrays are (ranges, quantities at their low end, then high)."""

    source: Quantity | None  # None for one range over all rows.
    spans: Floats  # (2, ranges): the first and last value of the source that each is for.
    n_beyond: Ranks  # Rows of the whole sample.
    counts: Ranks  # Of the rows that the range was taken from.
    chances: Floats  # That so many rows lie beyond an edge by luck.


@dataclass(frozen=True)
class Limits:
    quantities: list[Quantity]
    sources: list[tuple[Quantity | None, Floats]]  # With their `spans`.
    # Each is (the ranges of one source after another, quantities).
    lows: Floats
    highs: Floats
    is_sure: Flags
    counts: Ranks

    @classmethod
    def find(cls, sample: Sample, wanted: Flags) -> "Limits | None":
        own = np.flatnonzero(wanted)
        found = list(_ranges(sample, own))
        if not found:
            return None
        n_beyond, counts, chances = (
            np.array(np.hsplit(np.vstack([ranges[field] for ranges in found]), 2))  # type: ignore[misc]
            for field in (2, 3, 4)
        )
        used = np.flatnonzero((chances < _CHANCE).any(axis=(0, 1)))
        own, n_beyond, chances = own[used], n_beyond[..., used], chances[..., used]
        places = np.array([n_beyond[0], sample.n_filled[own] - 1 - n_beyond[1]])
        edges = sample.measures[own, sample.orders[own, places.clip(0, sample.values.height - 1)]]
        lows, highs = np.where(chances < _CHANCE, edges, [[[-np.inf]], [[np.inf]]]).copy("C")
        quantities, sources = (
            [sample.quantities[at] for at in own],
            [ranges[:2] for ranges in found],
        )
        return cls(
            quantities, sources, lows, highs, chances.min(axis=0) < _SURE, counts[0][:, used]
        )

    def places(self, rows: Values) -> Places:
        """(sources, rows): the range that applies to each row, or -1."""
        places, start = np.zeros((len(self.sources), rows.height), dtype=np.intp), 0
        for at, (source, spans) in enumerate(self.sources):
            if source is not None:
                _look_up(spans, rows.measure(source).copy(), start, places[at])
            start += spans.shape[1]
        return places

    def outside(self, rows: Values, places: Places) -> tuple[Flags, Flags]:
        """(quantities, rows): where one is beyond a limit. And (sources, rows): whose that is."""
        measures = np.column_stack([rows.measure(quantity) for quantity in self.quantities])
        is_outside, is_passed = np.zeros(measures.shape, dtype=bool), np.zeros(places.shape, bool)
        _mark_outside(measures, places, self.lows, self.highs, is_outside, is_passed)
        return is_outside.T, is_passed

    def culprits(self, rows: Values) -> Iterator[tuple[tuple[str, ...], Flags]]:
        """Columns, and the rows in which they may be why a limit is passed."""
        quantities = [*self.quantities, *(source for source, _ in self.sources)]
        flags = np.vstack(self.outside(rows, self.places(rows)))
        for at in np.flatnonzero(flags.any(axis=1)):
            if quantity := quantities[at]:
                yield quantity.columns, flags[at]

    def ties(self) -> dict[int, Limit]:
        """By the place of each quantity whose limits are beyond doubt."""
        starts = np.cumsum([0, *(spans.shape[1] for _, spans in self.sources[:-1])])
        is_sure, found = np.logical_or.reduceat(self.is_sure, starts), {}
        for at in np.flatnonzero(is_sure.any(axis=0)).tolist():
            setters = [self.sources[place][0] for place in np.flatnonzero(is_sure[:, at])]
            names = sorted({setter.columns[0] for setter in setters if setter})
            found[at] = Limit((*names, *self.quantities[at].columns), self.quantities[at])
        return found


def _ranges(sample: Sample, own: Places) -> Iterator[_Ranges]:
    """Of the quantities `own`, wherever one is narrower than chance would leave it."""
    beyond = np.vstack([sample.below[own], sample.above[own]])
    beyond[np.tile(sample.evidence[own] < 0, (2, 1))] = _NONE
    beyond, own = np.ascontiguousarray(beyond.T), np.tile(own, 2)
    n_filled = sample.n_filled[own].clip(min=1)

    def edges(codes: Ranks, n_levels: int) -> tuple[Ranks, Ranks]:
        least = np.full((n_levels, len(own)), _NONE, dtype=np.int16)
        counts = np.zeros_like(least)
        _fill_edges(beyond, codes, least, counts)
        return least, counts

    def chances_of(n_beyond: Ranks, counts: Ranks) -> Floats:
        return np.where(
            counts > 2, np.exp(counts * np.log1p(-np.minimum(n_beyond / n_filled, 1))), 1
        )

    # A sum, a ratio or a time of day has limits over all rows, if enough rows show them.
    least, counts = edges(np.zeros(len(beyond), dtype=np.int16), 1)
    kinds = [sample.quantities[at] for at in own]
    chances = np.array([0 if len(q.columns) > 1 else _CHANCE / 2 if q.part else 1 for q in kinds])
    if (chances := np.where(counts >= 100, chances, 1)).min() < _CHANCE:
        yield _Ranges(None, np.zeros((2, 1)), least, counts, chances)

    for at in np.flatnonzero(sample.is_discrete):
        least, counts = edges(sample.codes[at], sample.n_levels[at])
        chances = chances_of(least, counts)
        # If a third of a column's ranges are narrow, the rest only lack the rows to show it.
        n_narrow = (chances < _CHANCE).reshape(2 * len(least), -1).sum(axis=0)
        is_narrow = np.tile(n_narrow > max(len(least) * 2 / 3, 2), 2) & (counts > 0)
        chances[is_narrow] = np.minimum(chances[is_narrow], _CHANCE / 2)
        if len(kept := np.flatnonzero(chances.min(axis=1) < _CHANCE)):
            levels = np.empty(len(least) + 1)  # The last is for null.
            levels[sample.codes[at]] = sample.measures[at]
            spans = np.array([levels[kept], levels[kept]])
            yield _Ranges(sample.quantities[at], spans, least[kept], counts[kept], chances[kept])

    # Two amounts can leave a corner empty, as the young work no long hours. So a stretch of one
    # takes the range of all rows up to it, or of all rows from it on, whichever is narrower.
    for at in np.flatnonzero(sample.changes & sample.is_plain & (sample.n_filled > 0)):
        n = int(sample.n_filled[at])
        stretches = (sample.below[at].astype(np.int32) * _STRETCHES // n).astype(np.int16)
        least, counts = edges(stretches, _STRETCHES)
        up, down = (
            (
                np.minimum.accumulate(least[::way])[::way],
                np.cumsum(counts[::way], 0, np.int16)[::way],
            )
            for way in (1, -1)
        )
        least, counts = np.where(up[0] > down[0], up, down)
        chances = np.where(own == at, 1, chances_of(least, counts))
        if chances.min() < _SURE:
            chances[:, chances.min(axis=0) >= _SURE] = 1
            kept, firsts = np.unique(stretches[sample.orders[at, :n]], return_index=True)
            firsts = sample.measures[at, sample.orders[at, firsts]]
            spans = np.array([np.append(-np.inf, firsts[1:]), np.append(firsts[1:], np.inf)])
            yield _Ranges(sample.quantities[at], spans, least[kept], counts[kept], chances[kept])


@kernel
def _fill_edges(beyond: Ranks, codes: Ranks, least: Ranks, counts: Ranks) -> None:
    """For each code and column of `beyond`: its least entry, and how many entries there are."""
    for row in range(len(codes)):
        if codes[row] >= 0:
            entries, lowest, count = beyond[row], least[codes[row]], counts[codes[row]]
            for at in range(len(entries)):
                lowest[at] = entries[at] if entries[at] < lowest[at] else lowest[at]
                count[at] += entries[at] < _NONE


@kernel
def _look_up(spans: Floats, values: Floats, start: int, places: Places) -> None:
    """A binary search. NumPy's branches, and so takes several times as long."""
    for row, value in enumerate(values):
        low, size = 0, spans.shape[1]
        while size > 1:
            low += size // 2 * (spans[0, low + size // 2] <= value)
            size -= size // 2
        places[row] = start + low if spans[0, low] <= value <= spans[1, low] else -1


@kernel
def _mark_outside(
    measures: Floats,
    places: Places,
    lows: Floats,
    highs: Floats,
    is_outside: Flags,
    is_passed: Flags,
) -> None:
    for row in range(len(measures)):
        for source in range(len(places)):
            if places[source, row] >= 0:
                values, low, high = (
                    measures[row],
                    lows[places[source, row]],
                    highs[places[source, row]],
                )
                n_passed = 0
                for at in range(len(values)):
                    n_passed += (values[at] < low[at]) | (values[at] > high[at])
                for at in range(len(values) if n_passed else 0):
                    is_outside[row, at] |= (values[at] < low[at]) | (values[at] > high[at])
                is_passed[source, row] = n_passed > 0
