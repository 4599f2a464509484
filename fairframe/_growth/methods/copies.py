"""Resampling proper: rows are copied or dropped, and none is invented."""

import numpy as np
import polars as pl

from fairframe._growth.block import Block, ReadyRows
from fairframe._growth.methods.parents import drawn
from fairframe._growth.picks import PlannedTable, RowPicks
from fairframe._growth.smote import in_turn
from fairframe._neighbors.leaves import Rows


def copy(block: Block, quota: int, random: np.random.Generator) -> ReadyRows:
    """Random rows. None is copied twice before all have been copied once."""
    return _copies(block, in_turn(np.arange(len(block)), quota, random))


def copy_drawn(block: Block, quota: int, random: np.random.Generator) -> ReadyRows:
    return _copies(block, drawn(block))


def _copies(block: Block, parents: Rows) -> ReadyRows:
    blank = (*block.roles.identifiers, *block.roles.ignored)
    nulls = [block.rows.get_column(name).clear(len(parents)) for name in blank]
    rows = block.rows[pl.Series(parents)]
    return ReadyRows(rows.with_columns(nulls) if nulls else rows, parents)


def drop_at_random(table: PlannedTable) -> RowPicks:
    drops = table.by_subgroup("drop")
    return RowPicks(dropped=table.line_up(drops).take(drops) > 0)
