"""Ties between two columns: bands, lookups and orders, and the limits that one sets on another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from fairframe._columns.amounts import Amount, Flags, Floats, Places, ticks_per_day
from fairframe._columns.ties.values import DIRT, Quantity, Ranks, Sample, Tie, Values
from fairframe._neighbors.jit import kernel

_CHANCE = 0.02  # An edge counts if chance explains it less often. A false one costs little.
_SURE = 1e-6  # And it is reported, if so seldom.
_STRETCHES = 64  # Of an amount that sets limits. A threshold is blurred by one of them.
_NONE = 2**15 - 1  # In place of a rank.


@dataclass(frozen=True, eq=False)
class Lookup(Tie):
    """The target is known from each first value of the source to its last, and nowhere else.

    A row in which either is null neither breaks nor needs it.
    """

    source: Quantity
    target: Quantity
    firsts: Floats
    lasts: Floats
    answers: Floats
    kind: ClassVar[str] = "lookup"

    def __str__(self) -> str:
        return f"{self.target} follows from {self.source}"

    @property
    def pinned(self) -> tuple[str, ...]:
        return () if self.target.part else self.target.columns

    @property
    def is_reversible(self) -> bool:
        """Whether the target gives the source away by itself, as a band gives away an age."""
        return not self.target.part and len(np.unique(self.answers)) == len(self.answers)

    def breaks(self, rows: Values) -> Flags:
        wanted, found = self._answers(rows), rows.measure(self.target)
        return (wanted != found) & ~np.isnan(wanted + found)

    def keeps(self, new: Values, donors: Values) -> Flags:
        found = new.measure(self.target)
        return (self._answers(new) == found) | np.isnan(new.measure(self.source) + found)

    def _answers(self, rows: Values) -> Floats:
        values = rows.measure(self.source)
        runs = np.searchsorted(self.firsts, values, "right") - 1
        return np.where((runs >= 0) & (values <= self.lasts[runs]), self.answers[runs], np.nan)


class Bands(Lookup):
    """A lookup whose runs span the values between those that were seen."""

    kind: ClassVar[str] = "bands"


def find_followers(sample: Sample, sources: Flags, targets: Flags) -> Iterator[Tie]:
    """Sorted by a source, a column that follows from it changes far less often than by chance."""
    has_levels = sample.n_levels > 1
    wanted = np.flatnonzero(targets & sample.is_plain & has_levels)
    codes = np.ascontiguousarray(sample.evidence[wanted].T)
    chances = np.array([_impurity(sample.evidence[at]) for at in wanted])
    is_simple = np.array([len(q.columns) == 1 and q.part != "inner" for q in sample.quantities])
    for at in np.flatnonzero(sources & is_simple & has_levels).tolist():
        source, order = sample.quantities[at], sample.orders[at]
        order = order[sample.evidence[at, order] >= 0]
        counts = np.zeros((2, 2, len(wanted)), dtype=np.int16)
        _count_changes(sample.codes[at], order, codes, counts)
        (n_steps, n_changes), (n_pairs, n_unlike) = counts.sum(axis=0), counts[1]
        is_banded = (n_changes < 0.5 * chances * n_steps) & sample.changes[at] & (not source.part)
        # Pairs of rows that share a value of the source would seldom agree so often by chance.
        is_unlikely = (1 - chances) ** (n_pairs - n_unlike) < max(1e-4, len(order) ** -1.5)
        is_unlikely &= n_pairs >= max(3, len(order) / 20)
        is_looked_up = is_unlikely & (n_unlike <= 2 * DIRT * chances * n_pairs)
        # A remainder, say, takes a third column too. Then only some pairs agree, but far more than
        # neighbours do that differ in the source.
        unlike, n_apart = n_unlike / n_pairs, n_steps - n_pairs
        usual = np.minimum(chances, (n_changes - n_unlike) / n_apart)
        is_linked = (unlike < 0.3 * usual) | (1 - unlike > 0.1 + 10 * (1 - usual) + 10 / n_pairs)
        is_linked &= (np.minimum(usual * n_pairs, n_apart) >= 60) & (usual > chances / 2)
        is_linked &= n_pairs >= len(order) / 6  # A few repeats may just be relatives.
        is_linked &= is_unlikely & sample.changes[at] & (not source.part)
        for place in np.flatnonzero(is_banded | is_looked_up | is_linked):
            other = wanted[place]
            target, rows = sample.quantities[other], order[sample.evidence[other, order] >= 0]
            if target.columns == source.columns:
                continue
            if is_banded[place] and (bands := _bands(sample, at, other, rows)):
                yield bands
            elif is_looked_up[place] and (lookup := _lookup(sample, at, other, rows)):
                yield lookup
            elif is_linked[place] and target.columns[0] not in sample.keys:
                yield Tie(source.columns + target.columns)


@kernel
def _count_changes(source: Ranks, order: Places, codes: Ranks, counts: Ranks) -> None:
    """From each row in `order` to the next, for every target in `codes`: (rows, targets).

    `counts` is (whether the source stays the same, steps or changes, targets).
    """
    for place in range(1, len(order)):
        one, other = codes[order[place - 1]], codes[order[place]]
        own = counts[int(source[order[place - 1]] == source[order[place]])]
        steps, changes = own[0], own[1]
        for target in range(len(one)):
            is_filled = (one[target] | other[target]) >= 0
            steps[target] += is_filled
            changes[target] += is_filled & (one[target] != other[target])


def _impurity(codes: Ranks) -> float:
    """The chance that two rows with a value differ."""
    counts = np.bincount(codes + 1)[1:]
    return 1 - float(counts @ (counts - 1)) / max(counts.sum() * (counts.sum() - 1), 1)


def _votes(levels: Ranks, codes: Ranks) -> Flags:
    """For rows sorted by their level: whether each has the commonest code of that level."""
    cells, counts = np.unique(levels.astype(np.int32) << 16 | codes, return_counts=True)
    winners = np.empty(levels[-1] + 1, dtype=np.int32)
    by_count = cells[np.argsort(counts, kind="stable")]
    winners[by_count >> 16] = by_count & 0xFFFF
    return winners[levels] == codes


def _runs(codes: Ranks) -> tuple[Places, Places]:
    """The first and last place of each run of equal codes."""
    starts = np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))
    return starts, np.append(starts[1:], len(codes)) - 1


def _lookup(sample: Sample, at: int, other: int, rows: Places) -> Lookup | None:
    source, target = sample.quantities[at], sample.quantities[other]
    is_clean = _votes(sample.codes[at, rows], sample.codes[other, rows])
    rows = rows[is_clean]
    starts, ends = _runs(sample.codes[at, rows])
    if not is_clean.all():  # Then one row alone does not settle a value.
        starts = starts[ends > starts]
    keys, answers = sample.measures[[at, other]][:, rows[starts]]
    # Exceptions to a label are no dirt: they are what a model has to learn from.
    if len(np.unique(answers)) < 2 or (target.columns[0] in sample.keys and not is_clean.all()):
        return None
    return Lookup(source.columns + target.columns, source, target, keys, keys, answers)


def _bands(sample: Sample, at: int, other: int, rows: Places) -> Bands | None:
    """`rows` are sorted by the source. Their runs, unless the target flickers between values."""
    source, target = sample.quantities[at], sample.quantities[other]
    codes = sample.codes[other, rows]
    clean = np.flatnonzero(_votes(sample.codes[at, rows], codes))
    starts, ends = _runs(codes[clean])
    is_short = np.repeat(ends - starts < 2, ends - starts + 1)
    if len(starts) > sample.n_levels[other] and is_short.sum() > 8:  # More than thin tails give.
        clean = clean[~is_short]
    n_dirty, n_minor = len(rows) - len(clean), len(rows) - np.bincount(codes).max()
    if n_dirty > (0 if target.columns[0] in sample.keys else min(DIRT * len(rows), n_minor / 4)):
        return None
    starts, ends = _runs(codes[clean])
    if len(starts) < 2 or (1 - _impurity(codes[clean])) ** (len(clean) - 3 * len(starts)) > 0.05:
        return None
    # Dirt falls anywhere. If it gathers at the edges of the bands, another column has a say there.
    levels, edges = sample.codes[at, rows], sample.below[at, rows[clean[starts[1:]]]]
    dirty = sample.below[at, np.delete(rows, clean)]
    reach = max(len(rows) / len(edges) / 8, 2 * len(rows) / (levels[-1] + 1))
    if n_dirty and np.median(abs(dirty[:, None] - edges).min(axis=1)) < min(
        reach, 3 * n_dirty + reach / 8
    ):
        return None
    rows = rows[clean]
    # A dirty row at the end of a run would pass for the start of the next.
    margins = np.minimum((ends - starts) // 2, 2 if n_dirty else 0)
    firsts, lasts = sample.measures[at, rows[np.array([starts + margins, ends - margins])]]
    answers = sample.measures[other, rows[starts]]
    return Bands(source.columns + target.columns, source, target, firsts, lasts, answers)


@dataclass(frozen=True, eq=False)
class Order(Tie):
    """A new row compares as its donor does: so a column that is the larger of two stays so."""

    sign: str  # "<", "<=", or "often equals" for columns that are otherwise in no order.
    placeholders: Floats  # Of either column. They are in no order.
    kind: ClassVar[str] = "order"

    def __str__(self) -> str:
        return f" {self.sign} ".join(self.columns if "<" in self.sign else sorted(self.columns))

    @property
    def pinned(self) -> tuple[str, ...]:
        return ()

    def breaks(self, rows: Values) -> Flags:
        return self._signs(rows) >= {"<": 0, "<=": 1}.get(self.sign, 2)

    def keeps(self, new: Values, donors: Values) -> Flags:
        signs = self._signs(new)
        return np.isnan(signs) | (signs == self._signs(donors))

    def _signs(self, rows: Values) -> Floats:
        first, second = map(rows.comparable, self.columns)
        signs = np.sign(first / 2 - second / 2)
        for placeholder in self.placeholders:
            signs[(first == placeholder) | (second == placeholder)] = np.nan
        return signs


def find_orders(values: Values, amounts: Mapping[str, Amount]) -> Iterator[Order]:
    """Pairs that chance would often put out of order, and that hardly ever are."""
    names = [name for name in values.columns if name in amounts]
    days = {name: ticks_per_day(values[name].dtype) for name in names}
    usual = np.array([amounts[name].usual(values.numbers(name)) / days[name] for name in names])
    kinds = np.array([kind_of(values[name].dtype) for name in names])
    moves = np.array([amounts[name].moves for name in names])
    glance = usual[:, :64]  # In so many rows, more than 8 exceptions are no dirt.
    for at in np.flatnonzero(moves):
        n_above, n_below = (
            np.count_nonzero(test(glance[at], glance), axis=1) for test in (np.greater, np.less)
        )
        n_equal = np.count_nonzero((glance[at] == glance) & (glance != 0), axis=1)
        is_likely = (kinds == kinds[at]) & ((np.minimum(n_above, n_below) <= 8) | (n_equal >= 4))
        for other in np.flatnonzero(is_likely & (~moves | (np.arange(len(names)) > at))):
            a, b = (at, other) if n_above[other] <= n_below[other] else (other, at)
            if sign := _sign(usual[a], usual[b]):
                placeholders = [
                    amounts[names[side]].placeholders / days[names[side]] for side in (a, b)
                ]
                yield Order((names[a], names[b]), sign, np.concatenate(placeholders))


def kind_of(dtype: pl.DataType) -> str:
    """Only columns of one kind can be compared."""
    if dtype in (pl.Date, pl.Datetime):
        return "moment"
    return str(dtype.base_type()) if dtype.is_temporal() else "number"


def _sign(first: Floats, second: Floats) -> str | None:
    # That two columns are often both 0 says nothing.
    both = ~np.isnan(first + second) & ((first != 0) | (second != 0))
    first, second = first[both], second[both]
    n, n_above, n_equal = len(first), (first > second).sum(), (first == second).sum()
    if n < 4 or first.max() < second.min():
        return None
    first, second = np.sort(first), np.sort(second)
    above_by_chance = np.searchsorted(second, first).sum() / n
    if above_by_chance >= min(8, n / 8) and n_above <= DIRT * min(2 * above_by_chance, 0.6 * n):
        return "<" if n_equal <= 0.002 * n else "<="
    if n_equal < max(n / 50, 4):
        return None
    equal_by_chance = np.searchsorted(second, first, "right").sum() / n - above_by_chance
    return "often equals" if n_equal >= 5 * equal_by_chance else None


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
    counts: Ranks  # Of the rows that the range is for.
    chances: Floats  # That so many rows lie beyond an edge by luck.


@dataclass(frozen=True)
class Limits:
    """The range of each quantity among the rows of a category, or of a stretch of another amount.

    No form has to be known for these. A new row merely stays within the ranges that real rows do.
    """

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

    def culprits(self, rows: Values) -> dict[str, Flags]:
        """By column, the rows in which it may be why a limit is passed."""
        quantities = [*self.quantities, *(source for source, _ in self.sources)]
        flags, found = np.vstack(self.outside(rows, self.places(rows))), dict[str, Flags]()
        for quantity, is_passed in zip(quantities, flags, strict=True):
            for name in quantity.columns if quantity else ():
                found[name] = is_passed | found.get(name, False)
        return found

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
        least, totals = np.where(up[0] > down[0], up, down)
        columns = sample.quantities[at].columns  # An amount's size can set only its own rounding.
        is_itself = [q.columns == columns and q.part != "remainder" for q in kinds]
        chances = np.where(is_itself, 1, chances_of(least, totals))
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
