"""Exact ties between two columns: bands, lookups and orders."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from fairframe._columns.amounts import Amount, Flags, Floats, Places, ticks_per_day
from fairframe._columns.ties.values import DIRT, Quantity, Ranks, Sample, Tie, Values
from fairframe._neighbors.jit import kernel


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
        return np.isnan(signs) | ((signs == self._signs(donors)) & ~self.breaks(new))

    def _signs(self, rows: Values) -> Floats:
        both = np.array([rows.comparable(name) for name in self.columns])
        both[np.isin(both, self.placeholders)] = np.nan
        return np.sign(both[0] / 2 - both[1] / 2)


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
