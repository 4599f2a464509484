"""SMOTE-NC (Chawla et al. 2002): a new row between a parent and one of its neighbours."""

import numpy as np
from numpy.typing import NDArray

from fairframe._growth.block import N_NEIGHBORS, Block, Recipe
from fairframe._neighbors.jit import kernel
from fairframe._neighbors.leaves import Rows


def in_turn(candidates: NDArray[np.integer], quota: int, random: np.random.Generator) -> Rows:
    """`quota` parents: the candidates in shuffled order, over and over."""
    return np.resize(random.permutation(candidates).astype(np.int32), quota)


def smote_nc(
    block: Block,
    parents: Rows,
    random: np.random.Generator,
    is_noise: NDArray[np.bool_] | None = None,
) -> Recipe:
    """One new row for each of `parents`. Noise rows are never its neighbours."""
    codes = block.features.codes
    picks, shares = random.random((2, len(parents)))
    neighbors = np.empty_like(parents)
    donors = np.empty((len(codes), len(parents)), dtype=np.int32)
    is_noise = np.zeros(len(block), dtype=bool) if is_noise is None else is_noise
    circle = np.empty(N_NEIGHBORS, dtype=np.int32)
    _choose(block.neighbors.rows, is_noise, codes, parents, picks, circle, neighbors, donors)
    # One share for the whole row, so that relations such as start <= end hold.
    return Recipe(parents, neighbors, neighbors, shares, donors)


@kernel
def _choose(
    nearest: Rows,
    is_noise: NDArray[np.bool_],
    codes: Rows,
    parents: Rows,
    picks: NDArray[np.float64],
    circle: Rows,
    neighbors: Rows,
    donors: Rows,
) -> None:
    """Fill in a random neighbour for each parent, and a holder of each commonest category."""
    for new in range(len(parents)):
        size = 0
        for rank in range(nearest.shape[1]):
            row = nearest[parents[new], rank]
            if not is_noise[row] and (rank < N_NEIGHBORS or size == 0):
                circle[size] = row
                size += 1
        neighbors[new] = circle[np.int64(picks[new] * size)]
        for column in range(len(codes)):
            most = 0
            for place in range(size):  # Nearest first, so the nearest wins a tie.
                votes = 1
                for later in range(place + 1, size):
                    votes += codes[column, circle[later]] == codes[column, circle[place]]
                if votes > most:
                    most, donors[column, new] = votes, circle[place]
                if most >= size - place - 1:
                    break
