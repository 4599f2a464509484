"""SMOTE (Chawla et al. 2002): a new row between a parent and one of its neighbours."""

from dataclasses import replace

import numpy as np

from fairframe._columns.amounts import Flags
from fairframe._growth.block import N_NEIGHBORS, Block, Draft
from fairframe._growth.moves import moved
from fairframe._neighbors.jit import kernel
from fairframe._neighbors.leaves import Rows


def interpolate(
    block: Block, parents: Rows, random: np.random.Generator, is_noise: Flags | None = None
) -> Draft:
    """One new row for each of `parents`. Noise rows are never its neighbours.

    With one share for a whole row, new rows would lie on lines that cross at the real rows, which
    could then be read off (Ganev et al. 2025). So each amount has its own.
    """
    circle, sizes = circles(block, parents, is_noise)
    neighbors = pick(circle, sizes, random.random(len(parents)))
    shares = random.random((len(block.traits.ties.moving), len(parents)))
    return replace(moved(block, parents, neighbors, shares), neighbors=neighbors)


def circles(block: Block, parents: Rows, is_noise: Flags | None) -> tuple[Rows, Rows]:
    """Each parent's neighbours, nearest first: (parents, N_NEIGHBORS). And how many it has."""
    circle = np.empty((len(parents), N_NEIGHBORS), dtype=np.int32)
    sizes = np.empty_like(parents)
    is_noise = np.zeros(len(block), dtype=bool) if is_noise is None else is_noise
    _fill_circles(block.neighbors.rows, is_noise, parents, circle, sizes)
    return circle, sizes


def pick(circle: Rows, sizes: Rows, chances: np.ndarray) -> Rows:
    return circle.take(np.arange(0, circle.size, N_NEIGHBORS) + (chances * sizes).astype(np.intp))


@kernel
def _fill_circles(nearest: Rows, is_noise: Flags, parents: Rows, circle: Rows, sizes: Rows) -> None:
    for new, parent in enumerate(parents):
        size, circle[new, 0] = 0, parent  # A row that is alone can only be copied.
        for rank in range(nearest.shape[1]):
            row = nearest[parent, rank]
            if row != parent and not is_noise[row] and (rank < N_NEIGHBORS or size == 0):
                circle[new, size] = row
                size += 1
        sizes[new] = max(size, 1)
