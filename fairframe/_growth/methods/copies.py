"""Resampling proper: rows are copied or dropped, and none is invented."""

import numpy as np

from fairframe._growth.block import Block, Draft
from fairframe._growth.methods.parents import drawn
from fairframe._growth.picks import PlannedTable, RowPicks


def copy(block: Block, random: np.random.Generator) -> Draft:
    """Random rows. None is copied twice before all have been copied once."""
    return Draft.of_copies(block, block.parents(np.arange(len(block)), random))


def copy_drawn(block: Block, random: np.random.Generator) -> Draft:
    return Draft.of_copies(block, drawn(block))


def drop_at_random(table: PlannedTable) -> RowPicks:
    drops = table.by_subgroup("drop")
    return RowPicks(dropped=table.line_up(drops).take(drops) > 0)
