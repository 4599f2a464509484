"""Whether people who are alike get the same decision, and who does not."""

from dataclasses import dataclass, replace
from math import sqrt
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.counts import Counts
from fairframe._audit.features import RealRows
from fairframe._errors import FairframeError
from fairframe._neighbors.features import Features, factorize
from fairframe._neighbors.jit import in_parallel
from fairframe._neighbors.leaves import Points, sort_into_leaves
from fairframe._neighbors.search import Neighbors, search
from fairframe._options import Names, require_share
from fairframe._tables.table import Table
from fairframe._verdicts.breakdown import is_synthetic

_NEIGHBORS = 5  # As in AIF360's consistency.
_BLOCK_ROWS = 1 << 18  # A tree of more rows outgrows the processor's cache, and slows down.
_ROWS_PER_ASKED = 16  # Every block is searched for all who are asked, so many need large ones.
_RUN = 16  # This many values of a column share a line of that cache.
_LOOK_ALIKES = 16  # The most that a search gives.
_BANDS = 64  # Of a number: each holds under 2% of the rows.
_MOST_ROWS = 100_000  # Searches take about a second for so many people, among as many.
_PRIOR_ROWS = 20  # Pulls the rate of a rare category towards everyone's.
_LEAST_WEIGHT = 0.05  # A number that tells nothing alone may still matter together with another.


@dataclass(frozen=True)
class Alike:
    """The people who have a decision, as `rows` of `RealRows`, and as points in the same order."""

    rows: pl.DataFrame
    points: Points
    seed: int

    @classmethod
    def of(cls, real: RealRows, *more: str) -> "Alike":
        """`rows` keeps `selected` and any `more` columns. The numbers' points come first."""
        numbers = [real.aliases[name] for name in real.roles.numbers]
        categories = [real.aliases[name] for name in real.roles.categories]
        roles = [*(([alias], []) for alias in numbers), *(([], [alias]) for alias in categories)]
        rows = real.rows.select("selected", *more, *numbers, *categories).collect()
        rows = rows.drop_nulls("selected")
        if not roles or rows.height < 2:
            raise FairframeError(
                "Finding people who are alike needs two rows or more, and a column to compare "
                "them by that is not sensitive, an outcome or an identifier."
            )
        points = np.empty((len(roles), rows.height), dtype=np.float32)
        found = in_parallel(lambda role: Features.of(rows, *role).points()[0], roles)
        for column, values in zip(points, found, strict=True):  # A few at a time, to spare memory.
            column[:] = values
        return cls(rows.select("selected", *more), points, real.seed)

    def nearest(
        self, asked: NDArray[np.integer], k: int, among: NDArray[np.bool_] | None = None
    ) -> Neighbors:
        """The `k` nearest other rows of each of `asked`, from the rows marked in `among`, or all.

        Of equally near rows the search prefers the earliest, and a table may be sorted by outcome.
        So the rows are dealt into blocks at random, and `asked` should be in random order too.
        """
        n_runs = -(-self.rows.height // _RUN)
        is_other = np.zeros(n_runs * _RUN, dtype=bool)
        is_other[: self.rows.height] = True if among is None else among
        is_offered = is_other[asked]
        is_other[asked] = False
        n_blocks = 1 + int(is_other.sum()) // max(_BLOCK_ROWS, _ROWS_PER_ASKED * len(asked))
        blocks = np.array_split(np.random.default_rng(self.seed).permutation(n_runs), n_blocks)

        def search_block(block: int) -> Neighbors:
            others = (blocks[block][:, None] * _RUN + np.arange(_RUN)).ravel()
            others = np.random.default_rng([self.seed, block]).permutation(others[is_other[others]])
            rows = np.concatenate([asked, others], dtype=np.int32)
            offered = np.concatenate([is_offered & (block == 0), np.ones(len(others), dtype=bool)])
            leaves = sort_into_leaves(self.points.take(rows, axis=1))
            found = search(leaves, k, np.arange(len(asked)), offered)
            return Neighbors(rows[found.rows], found.distances)

        found = in_parallel(search_block, range(n_blocks))
        rows, distances = map(np.hstack, zip(*found, strict=True))
        best = distances.argsort(axis=1, kind="stable")[:, :k]
        return Neighbors(*(np.take_along_axis(side, best, axis=1) for side in (rows, distances)))


def consistency(real: RealRows, sample: int | None) -> pl.DataFrame:
    """A sampled row still finds its neighbours among all the rows, so sampling adds no bias."""
    alike = Alike.of(real)
    selected = alike.rows["selected"].to_numpy()
    n_rows, random = len(selected), np.random.default_rng(real.seed)
    asked = random.choice(n_rows, min(sample or n_rows, n_rows), replace=False)
    nearby = selected[alike.nearest(asked, _NEIGHBORS).rows].mean(axis=1)
    agreement = 1 - np.abs(selected[asked] - nearby)
    mean, unseen = float(agreement.mean()), 1 - len(asked) / n_rows
    margin = NormalDist().inv_cdf(0.975) * sqrt(agreement.var(ddof=1) / len(asked) * unseen)
    ends = {"consistency_low": max(0.0, mean - margin), "consistency_high": min(1.0, mean + margin)}
    return pl.DataFrame({"consistency": mean, **ends, "n": n_rows, "n_sampled": len(asked)})


def look_alikes(
    table: Table, counts: Counts, at_least: float, ignore: Names, seed: int
) -> pl.DataFrame:
    """This is situation testing (Luong, Ruggieri and Turini 2011).

    It lists by the reference group's share alone: the gap to a person's own group is mostly noise
    when only some labels are biased.
    """
    require_share("at_least", at_least)
    frame = table.rows.collect()  # One read serves every step: a second might change the order.
    table = replace(table, rows=frame.lazy())
    people = RealRows.of(table, counts, ignore, seed)
    real = frame.select(pl.int_range(pl.len()).filter(~is_synthetic(table))).to_series()
    people = replace(people, rows=people.rows.with_columns(row=real))
    alike = Alike.of(people, "_ff_group", "row")
    selected, groups, places = (alike.rows[c].to_numpy() for c in ("selected", "_ff_group", "row"))

    known = counts.groups.filter(~pl.col("is_unknown"))
    in_reference = np.isin(groups, counts.groups.filter("is_reference")["group"])
    if in_reference.sum() <= _LOOK_ALIKES:
        raise FairframeError(
            f"look_alikes needs a reference group of more than {_LOOK_ALIKES} people. "
            "Use fewer sensitive columns, or name a larger group with reference=."
        )

    def weigh(place: int) -> None:
        is_number = place < len(people.roles.numbers)
        alike.points[place] = _weighed(alike.points[place], is_number, in_reference, selected)

    list(in_parallel(weigh, range(len(alike.points))))
    refused = np.flatnonzero(np.isin(groups, known["group"]) & ~in_reference & ~selected)
    near, answers = _nearest(alike, refused, in_reference, len(refused))
    shares, distances = selected[near.rows].mean(axis=1), near.distances.mean(axis=1, dtype=float)
    is_listed = shares[answers] >= at_least
    listed, answers = refused[is_listed], answers[is_listed]
    own_groups, own_shares = groups[listed], np.full(len(listed), np.nan)

    def look_at_home(group: int) -> None:
        is_asked = own_groups == group
        own, at = _nearest(alike, listed[is_asked], groups == group, len(listed))
        own_shares[is_asked] = selected[own.rows].mean(axis=1)[at] if own.rows.size else np.nan

    list(in_parallel(look_at_home, np.unique(own_groups)))
    _, ranks = np.unique(np.column_stack([-shares, distances]), axis=0, return_inverse=True)
    order = np.argsort(ranks[answers], kind="stable")
    listed, answers = listed[order], answers[order]
    found = {
        "row": places[listed],
        "reference_share": shares[answers],
        "own_share": pl.Series(own_shares[order]).fill_nan(None),
        "distance": distances[answers],
        "reference_rows": pl.Series(places[near.rows][answers]).cast(pl.List(pl.Int64)),
    }
    return pl.DataFrame(found).rename(table.spare_name).hstack(frame[places[listed]])


def _nearest(
    alike: Alike, asked: NDArray[np.intp], among: NDArray[np.bool_], n_in_all: int
) -> tuple[Neighbors, NDArray[np.integer]]:
    """The answers of a search, and which of them is for each of `asked`.

    Beyond `_MOST_ROWS`, it is among a sample. And if more than that are asked about in all, those
    in one cell of a grid share the answer for the first of them.
    """
    if (n_offered := among.sum()) > _MOST_ROWS:
        draws = np.random.default_rng(alike.seed).random(len(among), np.float32)
        among = among & (draws < _MOST_ROWS / n_offered)
    answers: NDArray[np.integer] = np.arange(len(asked))
    if n_in_all > _MOST_ROWS:
        answers, firsts = factorize(_cells(alike.points, asked, len(asked) * _MOST_ROWS / n_in_all))
        asked = asked[firsts]
    return alike.nearest(asked, _LOOK_ALIKES, among), answers


def _cells(points: NDArray[np.float32], rows: NDArray[np.intp], most: float) -> NDArray[np.uint64]:
    """Each row's cell in a grid of at most so many, made by halving the widest column's steps."""
    sample = points[:, rows[:: 1 + len(rows) // 1_000]]
    spreads, n_values = sample.std(axis=1), np.array([len(set(column)) for column in sample])
    n_steps = np.ones(len(points), dtype=int)
    while 2 * n_steps.prod() <= most and (n_steps < n_values).any():
        n_steps[np.argmax(spreads / n_steps * (n_steps < n_values))] *= 2
    cells = np.zeros(len(rows), dtype=np.uint64)
    for place in np.flatnonzero(n_steps > 1):
        values, n = points[place, rows], int(n_steps[place])
        values -= values.min()
        cells = cells * n + (values * (0.999 * n / values.max())).astype(np.uint64)
    return cells


def _weighed(
    column: NDArray[np.float32],
    is_number: bool,
    in_reference: NDArray[np.bool_],
    selected: NDArray[np.bool_],
) -> NDArray[np.float64]:
    """A column on the scale of what it tells about the reference group's outcomes.

    Otherwise a few columns that tell nothing would decide who is alike. A category becomes its
    favorable rate. A number becomes its rank, stretched to the spread of its bands' rates.
    """
    levels = column.astype(np.intp)
    if is_number:
        sample = column[:: 1 + len(column) // (2 * _MOST_ROWS)]
        levels = np.unique(np.quantile(sample, np.linspace(0, 1, _BANDS + 1))).searchsorted(column)
    n, overall = np.bincount(levels, in_reference), selected[in_reference].mean()
    n_selected = np.bincount(levels, in_reference & selected)
    rates = (n_selected + _PRIOR_ROWS * overall) / (n + _PRIOR_ROWS)
    if not is_number:
        return rates[levels]
    by_chance = overall * (1 - overall) * len(n) / n.sum()
    variance = max(np.average((rates - overall) ** 2, weights=n) - by_chance, 0)
    ranks = (n.cumsum() - n / 2) / n.sum()  # Their variance is a twelfth.
    return (ranks * (np.sqrt(12 * variance) + _LEAST_WEIGHT))[levels]
