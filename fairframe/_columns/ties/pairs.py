"""Ties between two columns: bands, lookups, orders and shifts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from fairframe._columns.amounts import Amount, Flags, Floats, Places, ticks_per_day
from fairframe._columns.ties.values import DIRT, Quantity, Ranks, Sample, Tie, Values, kind_of
from fairframe._neighbors.jit import kernel

_BY_CHANCE = 1e-4  # How seldom chance may make pairs of rows agree so well. A table has many tries.
# A link, as of a remainder, shows in so many rows that repeat a value. Fewer may be relatives.
_LEAST_REPEATS = 1 / 6
_LEAST_CLASHES = 60  # And chance must give so many unlike pairs, for their lack to mean something.
_MOST_SHORT = 8  # Rows in short bands, as thin tails give. With more, the target flickers.
_GLANCE, _MOST_IN_A_GLANCE = 64, 8  # In so many rows, more exceptions to an order are no dirt.
_OFTEN = 1 / 50  # Columns that are equal in fewer of their rows may just have met,
_BEYOND_CHANCE = 5  # as may those that are equal under so many times as often as chance has it.
_HARDLY_EVER = 0.002  # Equal rows that do not turn "<" into "<=".
# A gap's spread, over its first moment's. Either then predicts nine tenths of the other.
_NEAR = 1 / 3


@dataclass(frozen=True, eq=False)
class Lookup(Tie):
    """The target is known within some runs of the source, and nowhere else.

    A row in which either is null neither breaks nor needs it.
    """

    source: Quantity
    target: Quantity
    spans: Floats  # (2, runs): the first and last value of the source.
    answers: Floats
    is_clean: bool  # If not, its exceptions may be the work of a third column.
    kind: ClassVar[str] = "lookup"

    def __str__(self) -> str:
        return f"{self.target} follows from {self.source}"

    @property
    def pinned(self) -> tuple[str, ...]:
        return () if self.target.part else self.target.columns

    @property
    def is_reversible(self) -> bool:
        """Whether the target gives the source away by itself, as a band gives away an age."""
        is_one_to_one = len(np.unique(self.answers)) == len(self.answers)
        return self.is_clean and is_one_to_one and not self.target.part

    def breaks(self, rows: Values) -> Flags:
        wanted, found = self._answers(rows), rows.measure(self.target)
        return (wanted != found) & ~np.isnan(wanted + found)

    def keeps(self, new: Values, donors: Values) -> Flags:
        found = new.measure(self.target)
        return (self._answers(new) == found) | np.isnan(new.measure(self.source) + found)

    def _answers(self, rows: Values) -> Floats:
        values = rows.measure(self.source)
        runs = np.searchsorted(self.spans[0], values, "right") - 1
        return np.where((runs >= 0) & (values <= self.spans[1, runs]), self.answers[runs], np.nan)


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
        is_banded, is_looked_up, is_linked = _suspects(counts, chances, len(order))
        if source.part or not sample.changes[at]:
            is_banded = is_linked = np.zeros_like(is_looked_up)
        for place in np.flatnonzero(is_banded | is_looked_up | is_linked):
            other = wanted[place]
            target, rows = sample.quantities[other], order[sample.evidence[other, order] >= 0]
            if target.columns == source.columns:
                continue
            if is_banded[place] and (bands := _follower(sample, at, other, rows, Bands)):
                yield bands
            elif is_looked_up[place] and (lookup := _follower(sample, at, other, rows, Lookup)):
                yield lookup
            elif is_linked[place] and target.columns[0] not in sample.keys:
                yield Tie(source.columns + target.columns)


def _suspects(counts: Ranks, chances: Floats, n_rows: int) -> tuple[Flags, Flags, Flags]:
    """The targets that may be bands of a source, looked up by it, or linked to it."""
    (n_steps, n_changes), (n_pairs, n_unlike) = counts.sum(axis=0), counts[1]
    is_banded = n_changes < chances * n_steps / 2
    # Pairs of rows that share a value of the source would seldom agree so often by chance.
    is_unlikely = (1 - chances) ** (n_pairs - n_unlike) < max(_BY_CHANCE, n_rows**-1.5)
    is_unlikely &= n_pairs >= max(3, DIRT * n_rows)
    if not is_unlikely.any():
        return is_banded, is_unlikely, is_unlikely
    is_looked_up = is_unlikely & (n_unlike <= 2 * DIRT * chances * n_pairs)
    # A remainder, say, takes a third column too. Then only some pairs agree, but they differ under
    # a third as often as neighbours do that differ in the source, or agree ten times as often.
    unlike, n_apart = n_unlike / n_pairs, n_steps - n_pairs
    usual = np.minimum(chances, (n_changes - n_unlike) / n_apart)
    is_linked = (unlike < 0.3 * usual) | (1 - unlike > 0.1 + 10 * (1 - usual) + 10 / n_pairs)
    is_linked &= (np.minimum(usual * n_pairs, n_apart) >= _LEAST_CLASHES) & (usual > chances / 2)
    return is_banded, is_looked_up, is_linked & is_unlikely & (n_pairs >= _LEAST_REPEATS * n_rows)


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


def _follower(sample: Sample, at: int, other: int, rows: Places, kind: type[Lookup]) -> Tie | None:
    """`rows` are sorted by the source. Those that are outvoted, or in a short run, are dirt."""
    source, target = sample.quantities[at], sample.quantities[other]
    levels, codes = sample.codes[at, rows], sample.codes[other, rows]
    cells, counts = np.unique(levels.astype(np.int32) << 16 | codes, return_counts=True)
    winners, by_count = np.empty(levels[-1] + 1), cells[np.argsort(counts, kind="stable")]
    winners[by_count >> 16] = by_count & 0xFFFF
    clean = np.flatnonzero(winners[levels] == codes)
    along = codes if kind is Bands else levels  # What a run has one value of.
    starts, ends = _runs(along[clean])
    is_short = np.repeat(ends - starts < 2, ends - starts + 1)
    if kind is Bands and len(starts) > sample.n_levels[other] and is_short.sum() > _MOST_SHORT:
        clean = clean[~is_short]
    n_dirty, n_minor = len(rows) - len(clean), len(rows) - np.bincount(codes).max()
    # Exceptions to a label are no dirt: they are what a model has to learn from.
    if n_dirty > (0 if target.columns[0] in sample.keys else min(DIRT * len(rows), n_minor / 4)):
        return None
    starts, ends = _runs(along[clean])
    if kind is Bands and (1 - _impurity(codes[clean])) ** (len(clean) - 3 * len(starts)) > 0.05:
        return None  # Chance would give so few runs.
    is_settled = (ends > starts) | (n_dirty == 0)  # Amid dirt, one row alone settles nothing.
    runs = rows[clean[[starts[is_settled], ends[is_settled]]]]
    spans, answers = sample.measures[at, runs], sample.measures[other, runs[0]]
    tie = kind(source.columns + target.columns, source, target, spans, answers, not n_dirty)
    return tie if len(np.unique(answers)) > 1 else None


def _runs(codes: Ranks) -> tuple[Places, Places]:
    """The first and last place of each run of equal codes."""
    starts = np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))
    return starts, np.append(starts[1:], len(codes)) - 1


@dataclass(frozen=True, eq=False)
class Order(Tie):
    """A new row compares as its donor does: so a column that is the larger of two stays so."""

    sign: str  # "<", "<=", or "often equals" for columns that are otherwise in no order.
    amounts: tuple[Amount, Amount]
    kind: ClassVar[str] = "order"
    pinned = ()

    def __str__(self) -> str:
        return f" {self.sign} ".join(self.columns if "<" in self.sign else sorted(self.columns))

    def breaks(self, rows: Values) -> Flags:
        return self._signs(rows) >= {"<": 0, "<=": 1}.get(self.sign, 2)

    def keeps(self, new: Values, donors: Values) -> Flags:
        signs = self._signs(new)
        return np.isnan(signs) | (signs == self._signs(donors))

    def _signs(self, rows: Values) -> Floats:
        first, second = map(partial(_comparable, rows), self.columns, self.amounts)
        return np.sign(first / 2 - second / 2)


def _comparable(rows: Values, name: str, amount: Amount) -> Floats:
    """A placeholder is in no order."""
    return amount.usual(rows.numbers(name)) / ticks_per_day(rows.columns[name].dtype)


def find_orders(values: Values, amounts: Mapping[str, Amount]) -> Iterator[Order]:
    """Pairs that chance would often put out of order, and that hardly ever are."""
    names = [name for name in values.columns if name in amounts]
    usual = np.array([_comparable(values, name, amounts[name]) for name in names])
    kinds = np.array([kind_of(values.columns[name].dtype) for name in names])
    moves = np.array([amounts[name].moves for name in names])
    glance = usual[:, :_GLANCE]
    for at in np.flatnonzero(moves):
        n_above, n_below = (glance[at] > glance).sum(axis=1), (glance[at] < glance).sum(axis=1)
        n_equal = ((glance[at] == glance) & (glance != 0)).sum(axis=1)
        is_likely = (np.minimum(n_above, n_below) <= _MOST_IN_A_GLANCE) | (n_equal >= 4)
        is_untried = ~moves | (np.arange(len(names)) > at)
        for other in np.flatnonzero(is_likely & is_untried & (kinds == kinds[at])):
            a, b = (at, other) if n_above[other] <= n_below[other] else (other, at)
            if sign := _sign(usual[a], usual[b]):
                yield Order((names[a], names[b]), sign, (amounts[names[a]], amounts[names[b]]))


def _sign(first: Floats, second: Floats) -> str | None:
    # That two columns are often both 0 says nothing.
    both = ~np.isnan(first + second) & ((first != 0) | (second != 0))
    first, second = first[both], second[both]
    n, n_above, n_equal = len(first), (first > second).sum(), (first == second).sum()
    if n < 4 or first.max() < second.min() or (n_above > DIRT * n and n_equal < _OFTEN * n):
        return None
    first, second = np.sort(first), np.sort(second)
    above_by_chance = np.searchsorted(second, first).sum() / n
    if above_by_chance >= min(8, n / 8) and n_above <= DIRT * min(2 * above_by_chance, 0.6 * n):
        return "<" if n_equal <= _HARDLY_EVER * n else "<="
    if n_equal < max(_OFTEN * n, 4):
        return None
    equal_by_chance = np.searchsorted(second, first, "right").sum() / n - above_by_chance
    return "often equals" if n_equal >= _BEYOND_CHANCE * equal_by_chance else None


@dataclass(frozen=True, eq=False)
class Shift(Tie):
    """Two moments that lie close together. The second moves just as far as the first does."""

    gaps: tuple[float, float]  # The least and the greatest, in days.
    kind: ClassVar[str] = "shift"
    pinned = ()

    def __str__(self) -> str:
        return f"{self.columns[1]} stays near {self.columns[0]}"

    @property
    def gap(self) -> Quantity:
        return Quantity(self.columns, "gap", (-1, 1))

    def breaks(self, rows: Values) -> Flags:
        """Beyond the real gaps by as much again, since a sample misses the extremes."""
        (least, most), gaps = self.gaps, rows.measure(self.gap)
        return abs(gaps - (least + most) / 2) > 1.5 * (most - least) + 1e-6

    def keeps(self, new: Values, donors: Values) -> Flags:
        first, second = self.columns
        gaps = [rows[second] - rows[first] for rows in (new, donors)]
        return gaps[0].eq_missing(gaps[1]).to_numpy()


def find_shifts(values: Values, amounts: Mapping[str, Amount]) -> Iterator[Shift]:
    """Moments follow the earliest one that they lie close to."""
    names = [n for n in values.columns if values[n].dtype.is_temporal() and amounts[n].moves]
    leaders: list[str] = []
    for name in sorted(names, key=lambda name: np.nanmean(values.comparable(name))):
        for leader in leaders:
            gaps = values.comparable(name) - values.comparable(leader)
            gaps = gaps[~np.isnan(gaps)]
            is_alike = values[name].dtype == values[leader].dtype and amounts[name].is_regular
            is_alike &= amounts[leader].step % amounts[name].step == 0 and len(gaps) > 3
            if is_alike and gaps.std() < _NEAR * np.nanstd(values.comparable(leader)):
                yield Shift((leader, name), (gaps.min(), gaps.max()))
                break
        else:
            leaders.append(name)
