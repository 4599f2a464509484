"""Resampling proper: rows are copied or dropped, and none is invented."""

import numpy as np
import polars as pl

from fairframe._neighbors.leaves import Rows
from fairframe._rebalance.block import Block, Finished
from fairframe._rebalance.choice import Choice, Whole
from fairframe._rebalance.methods.parents import drawn
from fairframe._rebalance.smote import in_turn


def copy(block: Block, quota: int, random: np.random.Generator) -> Finished:
    """Random rows. None is copied twice before all have been copied once."""
    return _copies(block, in_turn(np.arange(len(block)), quota, random))


def copy_drawn(block: Block, quota: int, random: np.random.Generator) -> Finished:
    return _copies(block, drawn(block))


def _copies(block: Block, parents: Rows) -> Finished:
    blank = (*block.roles.identifiers, *block.roles.ignored)
    nulls = [block.rows.get_column(name).clear(len(parents)) for name in blank]
    rows = block.rows[pl.Series(parents)]
    return Finished(rows.with_columns(nulls) if nulls else rows, parents)


def drop_at_random(whole: Whole) -> Choice:
    drops = whole.planned("drop")
    return Choice(dropped=whole.line_up(drops).take(drops) > 0)
