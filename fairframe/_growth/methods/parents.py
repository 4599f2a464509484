"""Plain SMOTE, from parents taken evenly or drawn by weight."""

import numpy as np
from numpy.typing import NDArray

from fairframe._growth.block import Block, Draft
from fairframe._growth.picks import PlannedTable, RowPicks
from fairframe._growth.smote import interpolate
from fairframe._neighbors.leaves import Rows


def smote(block: Block, random: np.random.Generator) -> Draft:
    """Chawla et al. (2002): any row is a parent."""
    return interpolate(block, block.parents(np.arange(len(block)), random), random)


def smote_drawn(block: Block, random: np.random.Generator) -> Draft:
    return interpolate(block, block.weighed(drawn(block), random), random)


def drawn(block: Block) -> Rows:
    """The parents that were chosen for a block."""
    assert block.draws is not None, "This method needs the whole table: see Method.is_blockwise."
    return np.repeat(np.arange(len(block), dtype=np.int32), block.draws)


def draw_by_weight(table: PlannedTable, weights: NDArray[np.float64]) -> RowPicks:
    """Share each subgroup's quota among its rows, or evenly if none of them has any weight.

    Sampling is systematic: each row, and each set of rows of one weight, is within 1 of its share.
    """
    quotas = table.by_subgroup("add")
    queue = table.line_up(quotas, weights)
    draws, ends = np.zeros(len(weights), dtype=np.int64), np.cumsum(queue.sizes)
    for subgroup in np.flatnonzero(quotas):
        rows = queue.rows[ends[subgroup] - queue.sizes[subgroup] : ends[subgroup]]
        running = np.cumsum(weights[rows] if weights[rows[-1]] > 0 else np.ones(len(rows)))
        reached = running / running[-1] * quotas[subgroup] + table.random.random()
        draws[rows] = np.diff(np.minimum(reached.astype(np.int64), quotas[subgroup]), prepend=0)
    return RowPicks(draws=draws)
