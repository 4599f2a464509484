"""Fair-SMOTE (Chakraborty et al. 2021): equal subgroups, then situation testing."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fairframe._columns.ties import Values
from fairframe._groups.outcome import is_favorable
from fairframe._growth.block import Block, Draft
from fairframe._growth.methods.ranker import fit_logistic, in_chunks
from fairframe._growth.methods.sizes import warn_of_gap
from fairframe._growth.moves import moved
from fairframe._growth.picks import PlannedTable, RowPicks, subgroups_of
from fairframe._tables.table import open_table

_STEP = _CROSSOVER = 0.8


def mutate(block: Block, random: np.random.Generator) -> Draft:
    """From a parent x and its nearest rows a and b. In a part of two rows, b is x."""
    parts, ties, nearest = block.parts, block.traits.ties, block.neighbors.rows
    parents = block.parents(np.arange(len(block)), random)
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
