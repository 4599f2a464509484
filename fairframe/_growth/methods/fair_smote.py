"""Fair-SMOTE (Chakraborty et al. 2021): equal subgroups, then situation testing."""

from functools import partial

import numpy as np
import polars as pl

from fairframe._growth.block import Block, Recipe
from fairframe._growth.methods.ranker import fit_logistic, in_chunks
from fairframe._growth.picks import PlannedTable, RowPicks
from fairframe._growth.smote import in_turn
from fairframe._tables.table import open_table

_STEP = _CROSSOVER = 0.8


def mutate(block: Block, quota: int, random: np.random.Generator) -> Recipe:
    """From a parent x and its nearest rows a and b. In a block of two rows, b is x."""
    parents = in_turn(np.arange(len(block)), quota, random)
    nearest = block.neighbors.rows
    a, b = nearest[parents, 0], nearest[parents, 1] if len(block) > 2 else parents

    # x + 0.8 (a - b), clipped, is a share of the way from x to the column's maximum or minimum.
    values = block.features.numbers / 2  # The gap between two finite floats can overflow.
    lowest = np.nan_to_num(values, nan=np.inf).argmin(axis=1, keepdims=True)
    highest = np.nan_to_num(values, nan=-np.inf).argmax(axis=1, keepdims=True)
    steps = _STEP * (values[:, a] - values[:, b])
    towards = np.where(steps > 0, highest, lowest)
    with np.errstate(all="ignore"):
        shares = np.abs(steps / (np.take_along_axis(values, towards, axis=1) - values[:, parents]))
    moves = (random.random(steps.shape) < _CROSSOVER) & (shares > 0)  # Not where one is null.

    picks = random.integers(3, size=(len(block.features.codes), quota))
    donors = np.stack([parents, a, b])[picks, np.arange(quota)]
    towards = np.where(moves, towards, parents).astype(np.int32)
    return Recipe(parents, a, towards, np.where(moves, np.minimum(shares, 1), 0), donors)


def situation_test(
    table: PlannedTable, new: list[pl.DataFrame]
) -> tuple[RowPicks, list[pl.DataFrame]]:
    """Fit a model on the grown table, and drop the rows that it would treat otherwise elsewhere."""
    from fairframe._models.situation import flips

    originals = table.source.rows.collect()
    own_columns = (pl.DataFrame(batch.get_columns()[: originals.width]) for batch in new)
    rows = pl.concat([originals, *own_columns], rechunk=True)
    labels = table.census.by_row(open_table(rows), pl.col("favorable")).collect().to_series()
    labeled = labels.is_not_null().to_numpy()
    model = fit_logistic(table, rows, labels.fill_null(False).to_numpy(), labeled)
    dropped = flips(partial(in_chunks, model.predict), rows, table.census) & labeled
    ends = np.cumsum([batch.height for batch in (originals, *new)])
    of_originals, *of_new = np.split(dropped, ends[:-1])
    kept = [batch.filter(~gone) for batch, gone in zip(new, of_new, strict=True)]
    return RowPicks(dropped=of_originals), kept
