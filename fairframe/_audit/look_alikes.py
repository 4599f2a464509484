"""People who were refused, though those most like them in the reference group were not.

This is situation testing (Luong, Ruggieri and Turini 2011). It lists by the reference group's share
alone: the gap to a person's own group is mostly noise when only some labels are biased.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.alike import Alike
from fairframe._audit.counts import Counts
from fairframe._audit.features import RealRows
from fairframe._errors import FairframeError
from fairframe._neighbors.features import factorize
from fairframe._neighbors.jit import in_parallel
from fairframe._neighbors.search import Neighbors
from fairframe._options import Names, require_share
from fairframe._tables.table import Table
from fairframe._verdicts.breakdown import is_synthetic

_NEIGHBORS = 16  # The most that a search gives.
_BANDS = 64  # Of a number: each holds under 2% of the rows.
_MOST_ROWS = 100_000  # Searches take about a second for so many people, among as many.
_PRIOR_ROWS = 20  # Pulls the rate of a rare category towards everyone's.
_LEAST_WEIGHT = 0.05  # A number that tells nothing alone may still matter together with another.


def look_alikes(
    table: Table, counts: Counts, at_least: float, ignore: Names, seed: int
) -> pl.DataFrame:
    require_share("at_least", at_least)
    frame = table.rows.collect()  # One read serves every step: a second might change the order.
    table = replace(table, rows=frame.lazy())
    people = RealRows.of(table, counts, ignore, seed)
    real = frame.select(pl.int_range(pl.len()).filter(~is_synthetic(table))).to_series()
    people = replace(people, rows=people.rows.with_columns(row=real))
    alike = Alike.of(people, seed, "_ff_group", "row")
    selected, groups, places = (alike.rows[c].to_numpy() for c in ("selected", "_ff_group", "row"))

    known = counts.groups.filter(~pl.col("is_unknown"))
    in_reference = np.isin(groups, counts.groups.filter("is_reference")["group"])
    if in_reference.sum() <= _NEIGHBORS:
        raise FairframeError(
            f"look_alikes needs a reference group of more than {_NEIGHBORS} people. "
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
    return alike.nearest(asked, _NEIGHBORS, among), answers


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
