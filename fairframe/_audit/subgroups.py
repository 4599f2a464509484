"""The subgroups, of up to three conditions on any columns, that are treated worst.

A beam search on bit sets finds them. It is free to be greedy: the test that follows allows for
every subgroup that the conditions could have made, and those follow from the columns alone.
"""

from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import groupby
from math import comb, log
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.features import CodedColumn, RealRows
from fairframe._errors import FairframeError, printable, require
from fairframe._verdicts.breakdown import ALPHA
from fairframe._verdicts.chances import Floats

Pick: TypeAlias = tuple[int, ...]  # A subgroup, as its conditions' numbers.

MOST_SUBGROUPS = 5
_MOST_CONDITIONS = 160  # In the search for pairs and triples, those that matter most alone.
_BEAM = 64  # The pairs that are tried with a third condition.
_WORD = 64  # Bits.
_LEAST_ROWS = 30  # Of a subgroup, as of a large group.
_MOST_VALUES = 50  # Of one category, the commonest.
_SELECTED, _FAVORABLE = pl.col("selected"), pl.col("favorable")
# For each measure, whether a row did well. Null leaves a row out.
_MEASURES = {
    "selection_rate": _SELECTED,
    "tpr": pl.when(_FAVORABLE).then(_SELECTED),
    "accuracy": _SELECTED == _FAVORABLE,
}
_SCHEMA = {"subgroup": pl.String, "n": pl.Int64} | dict.fromkeys(
    ("rate", "rate_elsewhere", "ratio", "p_adjusted"), pl.Float64
)


def subgroups(
    real: RealRows, measure: str, most: int, without: Container[str] = (), with_groups: bool = True
) -> pl.DataFrame:
    """`without` names features to pass over. A group is a subgroup of sensitive columns alone."""
    require(measure in _MEASURES, "measure", measure, "'selection_rate', 'tpr' or 'accuracy'")
    if measure != "selection_rate" and not real.counts.subject.is_predicted:
        raise FairframeError(f"measure={measure!r} needs an audit with a prediction= column.")
    hit = _MEASURES[measure]
    sample = real.sample.select("weight", hit=hit).with_row_index()
    rows, weights, hits = (c.to_numpy() for c in sample.filter(pl.col("weight") > 0).drop_nulls())
    columns = [*real.sensitive, *(column for column in real.features if column.name not in without)]
    if len(rows) < sample.height:
        columns = [replace(column, codes=column.codes[rows]) for column in columns]
    conditions = [condition for column in columns for condition in conditions_on(column)]
    picks = [[conditions[c] for c in sorted(p)] for p in _search(conditions, hits, weights, most)]
    names = real.counts.sensitive.names
    picks = [p for p in picks if with_groups or any(c.column.name not in names for c in p)]
    if not picks:
        return pl.DataFrame(schema=_SCHEMA)
    n_tests = float(sum(comb(len(conditions), size) for size in (1, 2, 3)))
    found = _audited(real, picks, hit).select(
        subgroup=pl.Series([" and ".join(map(str, pick)) for pick in picks]),
        n="n",
        rate="selection_rate",
        rate_elsewhere="elsewhere",
        ratio="impact_ratio",
        p_adjusted=pl.col("p_value") * n_tests,
    )
    found = found.filter(pl.col("p_adjusted") < ALPHA, pl.col("ratio") < 1)
    return found.sort("ratio", maintain_order=True)


def _audited(real: RealRows, picks: list[list["Condition"]], hit: pl.Expr) -> pl.DataFrame:
    """Each subgroup against everyone else, over every row and not only the sample."""
    inside = [pl.all_horizontal(c.test() for c in p).alias(str(at)) for at, p in enumerate(picks)]
    # A person's rows agree as much within a subgroup as they do within the groups.
    design = real.counts.cells.select(pl.col("_ff_design").list.first().mean()).item() or 1
    weight = pl.col("weight")
    sums = {"_ff_n": pl.len(), "_ff_w": weight.sum(), "_ff_w2": design * (weight * weight).sum()}
    cells = real.rows.group_by(*inside, selected=hit).agg(**sums).collect()
    cells = pl.concat(
        cells.with_columns(_ff_part=at, _ff_group=str(at)) for at in range(len(picks))
    )
    sides = real.counts.groups_of(cells.with_columns(is_named=~pl.col("_ff_group")))
    elsewhere = pl.col("selection_rate").first().over("_ff_part")
    return sides.with_columns(elsewhere=elsewhere).filter("group")


class Condition(NamedTuple):
    """Among the sampled rows, it holds for the codes from `start` to just below `stop`."""

    column: CodedColumn
    relation: Literal["=", "<=", ">", "is missing"]
    value: pl.Series  # Of one item at most: a Python value would lose nanoseconds and the dtype.
    start: int
    stop: int

    def holds(self, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        """For these rows of the sample."""
        codes = self.column.codes.take(rows)
        return (self.start <= codes) & (codes < self.stop)

    def test(self) -> pl.Expr:
        """For the rows of the whole table."""
        source, value = self.column.source, pl.lit(self.value).first()
        tests = {"=": source == value, "<=": source <= value, ">": source > value}
        return tests.get(self.relation, source.is_null()).fill_null(False)

    def __str__(self) -> str:
        is_float_cut = self.value.dtype.is_float() and self.relation != "="
        shown = self.value.cast(pl.String) if is_float_cut else self.value
        return printable(" ".join(map(str, [self.column.name, self.relation, *shown.to_list()])))


def conditions_on(column: CodedColumn) -> Iterator[Condition]:
    values, counts = column.values, column.counts()
    known, missing = counts[:-1], len(values)
    if counts[missing] >= _LEAST_ROWS:
        yield Condition(column, "is missing", values.clear(), missing, missing + 1)
    if column.is_number and np.count_nonzero(known) > 2:
        cuts = _cuts(values, known)
        for i, split in enumerate(values.search_sorted(cuts, side="right")):
            cut = cuts.slice(i, 1)
            yield Condition(column, "<=", cut, 0, split)
            yield Condition(column, ">", cut, split, missing)
    else:
        for code in np.argsort(-known, kind="stable")[:_MOST_VALUES].tolist():
            if known[code] >= _LEAST_ROWS:
                yield Condition(column, "=", values.slice(code, 1), code, code + 1)


def _cuts(values: pl.Series, counts: NDArray[np.intp]) -> pl.Series:
    """The deciles, each with some value above it."""
    n_rows, present = counts.sum(), np.flatnonzero(counts)
    tenths = counts.cumsum().searchsorted(n_rows * np.arange(1, 10) // 10, side="right")
    cuts = values.gather(np.unique(np.minimum(tenths, present[-2])))
    if values.dtype.is_float() and len(present) > n_rows / 10:
        rounded = cuts.round_sig_figs(4)  # Easier to read, and nobody's own value.
        return rounded if rounded.n_unique() == len(cuts) else cuts
    return cuts


def _search(
    conditions: list[Condition], hits: NDArray[np.bool_], weights: Floats, most: int
) -> Iterator[Pick]:
    """Each subgroup does worse than the ones before it can explain."""
    if not conditions or len(hits) < 2 * _LEAST_ROWS:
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


def _totals(conditions: list[Condition], term: Floats | None) -> Floats:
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

    def __init__(self, kinds: NDArray[np.intp], weights: Floats) -> None:
        bands = np.floor(2 * np.log2(weights.clip(1e-3)))
        order = np.lexsort((weights, kinds))
        starts = 1 + np.flatnonzero(np.diff(kinds[order]) | (np.diff(bands[order]) != 0))
        ends = np.append(starts, len(order))
        spare = -np.diff(ends, prepend=0) % _WORD
        self._rows = np.insert(order, ends.repeat(spare), -1)  # Each run fills its last word.
        self._is_row = self._rows >= 0

    def pack(self, condition: Condition) -> NDArray[np.uint64]:
        return np.packbits(condition.holds(self._rows) & self._is_row).view(np.uint64)

    def means(self, *terms: Floats) -> NDArray[np.float32]:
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
        narrows = np.flatnonzero((n >= _LEAST_ROWS) & (n < np.array(parent_sizes)[:, None]))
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
