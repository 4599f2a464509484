"""The methods that grow each block by itself: DBSCAN-SMOTE, plain SMOTE and copies."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fairframe._columns.amounts import Flags
from fairframe._growth.block import Block, Draft, Findings
from fairframe._growth.density import Density
from fairframe._growth.picks import PlannedTable, RowPicks
from fairframe._growth.smote import interpolate, smote_nc
from fairframe._neighbors.leaves import Rows

_MOST_NOISE = 0.05
_BORDER_ODDS = 2  # With the border alone, a small quota would be nothing like its subgroup.


def dbscan_strict(block: Block, random: np.random.Generator) -> Draft:
    """Deiana (2024): grow a subgroup from the rows on the border of its cluster."""
    density = block.density()
    parents = block.parents(np.flatnonzero(_is_parent(density)), random)
    return replace(smote_nc(block, parents, random, density.is_noise), findings=_findings(density))


def dbscan(block: Block, random: np.random.Generator) -> Draft:
    """With guards, since a real subgroup can be mostly noise, lack a border, or be tiny."""
    parts, density = block.parts, block.density(_MOST_NOISE)
    rows = np.flatnonzero(~density.is_noise)
    waits = random.exponential(size=len(rows)) / np.where(density.is_core[rows], 1, _BORDER_ODDS)
    # No row is a parent twice while another could be one: a pile of near copies is easy to spot.
    parents = block.weighed(
        parts.first(parts.grouped(rows[np.argsort(waits)]), parts.quotas), random
    )
    draft = interpolate(block, parents, random, density.is_noise)
    return replace(draft, findings=_findings(density))


def _is_parent(density: Density) -> Flags:
    """A part's border rows or, where there are none, its core rows."""
    parts, is_border = density.parts, ~density.is_core & ~density.is_noise
    is_parent = np.where((parts.total(is_border) > 0)[parts.of_rows], is_border, density.is_core)
    return is_parent | (parts.total(is_parent) == 0)[parts.of_rows]


def _findings(density: Density) -> Findings:
    parts = density.parts
    n_core, n_noise = parts.total(density.is_core), parts.total(density.is_noise)
    n_border = parts.sizes - n_core - n_noise
    return {"eps": density.eps, "core": n_core, "border": n_border, "noise": n_noise}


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


def copy(block: Block, random: np.random.Generator) -> Draft:
    """Random rows. None is copied twice before all have been copied once."""
    return Draft.of_copies(block, block.parents(np.arange(len(block)), random))


def copy_drawn(block: Block, random: np.random.Generator) -> Draft:
    return Draft.of_copies(block, drawn(block))


def drop_at_random(table: PlannedTable) -> RowPicks:
    drops = table.by_subgroup("drop")
    return RowPicks(dropped=table.line_up(drops).take(drops) > 0)
