"""The methods that consult a logistic model: "preferential", "massage" and "fair-smote"."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fairframe._columns.amounts import Flags, Floats
from fairframe._columns.ties import Values
from fairframe._groups.outcome import is_favorable
from fairframe._growth.block import Block, Draft
from fairframe._growth.methods.resampling import warn_of_gap
from fairframe._growth.moves import moved
from fairframe._growth.picks import PlannedTable, RowPicks, new_labels, subgroups_of
from fairframe._neighbors.jit import in_parallel
from fairframe._tables.table import open_table

if TYPE_CHECKING:
    from fairframe._models.estimators import Fitted

_FITTED_ROWS = 50_000  # More rows hardly change a logistic model's ranking.
_CHUNK_ROWS = 1 << 15
_STEP = _CROSSOVER = 0.8  # As Chakraborty et al. have them.


def preferential(table: PlannedTable) -> RowPicks:
    """Kamiran and Calders (2010)."""
    adds, drops = table.by_subgroup("add"), table.by_subgroup("drop")
    picked = table.pick(adds + drops, _sureness(table))
    is_dropped = (picked > 0) & (drops > 0)[table.subgroups]
    return RowPicks(draws=picked * ~is_dropped, dropped=is_dropped)


def massage(table: PlannedTable) -> RowPicks:
    """Calders et al. (2009). Tuned targets say themselves which labels to change."""
    if table.replay:
        draws = in_chunks(table.replay.draws, table.source.rows.collect())
        return RowPicks(relabeled=new_labels(draws, table.subgroups))
    picked = table.pick(table.by_subgroup("relabel"), _sureness(table))
    return RowPicks(relabeled=np.where(is_favorable(table.subgroups), -picked, picked))


def _sureness(table: PlannedTable) -> Floats:
    """Low for a favorable row with a low score, and for an unfavorable row with a high one."""
    rows, favorable = table.source.rows.collect(), is_favorable(table.subgroups)
    ranker = fit_logistic(table, rows, favorable, table.subgroups >= 0)
    scores = in_chunks(ranker.score, rows)
    return np.where(favorable, scores, -scores)


def fit_logistic(
    table: PlannedTable, rows: pl.DataFrame, favorable: Flags, labeled: Flags
) -> "Fitted":
    """Fitted on a sample of bounded size, which holds each label however rare it is."""
    from fairframe._models.estimators import make_model

    share = min(1, _FITTED_ROWS / np.count_nonzero(labeled))
    sides = [np.flatnonzero(labeled & (favorable == side)) for side in (False, True)]
    picks = [table.random.choice(s, int(np.ceil(share * len(s))), replace=False) for s in sides]
    sample = np.sort(np.concatenate(picks))
    model = make_model("logistic", table.spec, table.traits.roles, seed=table.seed)
    return model.fit(rows[sample], favorable[sample])


def in_chunks(predict: Callable[[pl.DataFrame], np.ndarray], rows: pl.DataFrame) -> np.ndarray:
    """The model's input is many times the size of the rows, so it is made a little at a time."""
    return np.concatenate(list(in_parallel(predict, rows.iter_slices(_CHUNK_ROWS))))


def mutate(block: Block, random: np.random.Generator) -> Draft:
    """Chakraborty et al. (2021), from a parent x and its nearest rows a and b, if it has two."""
    parts, ties, nearest = block.parts, block.traits.ties, block.neighbors.rows
    parents = block.weighed(block.parents(random), random)
    a, b = nearest[parents, 0], nearest[parents, 1] if nearest.shape[1] > 1 else parents
    towards = np.empty((len(ties.moving), len(parents)), dtype=np.int32)
    shares = np.empty(towards.shape)
    # x + 0.8 (a - b), clipped, is a share of the way from x to the column's maximum or minimum.
    for at, name in enumerate(ties.moving):
        values = block.values.numbers(name)
        stretches = ties.amounts[name].stretch_of(values)
        values = np.where(stretches > 0, values / 2, np.nan)  # Or a gap could overflow.
        runs, steps = parts.of_rows.astype(np.int64) << 16 | stretches, values[a] - values[b]
        order = np.lexsort((values, runs))
        lowest, end = (np.searchsorted(runs[order], runs, side) for side in ("left", "right"))
        towards[at] = order[np.where(steps > 0, end[parents] - 1, lowest[parents])]
        share = np.abs(_STEP * steps / (values[towards[at]] - values[parents]))
        moves = (random.random(len(parents)) < _CROSSOVER) & (share > 0)  # Not where one is null.
        shares[at] = np.where(moves & (stretches[a] == stretches[b]), np.minimum(share, 1), 0)
    return replace(moved(block, parents, towards, shares), neighbors=a)


def situation_test(
    table: PlannedTable, new: list[pl.DataFrame]
) -> tuple[RowPicks, list[pl.DataFrame]]:
    """Fit a model on the grown table, and drop the rows that it would treat otherwise elsewhere."""
    from fairframe._models.situation import flips

    originals = table.source.rows.collect()
    own_columns = (Values(batch).frame(originals.columns) for batch in new)
    rows = pl.concat([originals, *own_columns], rechunk=True)
    subgroups = subgroups_of(open_table(rows), table.census)
    labeled = subgroups >= 0
    model = fit_logistic(table, rows, labeled & is_favorable(subgroups), labeled)
    dropped = flips(partial(in_chunks, model.predict), rows, table.census) & labeled
    sizes = np.bincount(subgroups[labeled & ~dropped], minlength=2 * len(table.census))
    warn_of_gap("fair-smote", table.census, sizes)
    ends = np.cumsum([batch.height for batch in (originals, *new)])
    of_originals, *of_new = np.split(dropped, ends[:-1])
    kept = [batch.filter(~gone) for batch, gone in zip(new, of_new, strict=True)]
    return RowPicks(dropped=of_originals), kept
