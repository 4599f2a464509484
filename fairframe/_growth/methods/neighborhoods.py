"""Parents drawn by who surrounds them in the whole table: "borderline" and "adasyn"."""

import numpy as np
from numpy.typing import NDArray

from fairframe._growth.block import N_NEIGHBORS
from fairframe._growth.methods.parents import draw_by_weight
from fairframe._growth.picks import PlannedTable, RowPicks
from fairframe._neighbors.jit import in_parallel
from fairframe._neighbors.search import nearest

EXACT_ROWS, PART_ROWS = 50_000, 16_384
_SAFE, _BORDERLINE, _RARE, _OUTLIER = 0.01, 0.98, 0.01, 0.0
_WEIGHT_BY_KIN = np.array([_OUTLIER, _RARE, _BORDERLINE, _BORDERLINE, _SAFE, _SAFE])


def borderline(table: PlannedTable) -> RowPicks:
    """The kinds of Napierala and Stefanowski (2016), with the weights of Deiana (2024)."""
    n_kin, nearest_kin, _ = _count_kin(table)
    weights = _WEIGHT_BY_KIN[n_kin]
    weights[(n_kin == 1) & (n_kin[nearest_kin] >= 2)] = _BORDERLINE
    return draw_by_weight(table, weights)


def adasyn(table: PlannedTable) -> RowPicks:
    """He et al. (2008): in proportion to the neighbours from other subgroups."""
    n_kin, _, n_neighbors = _count_kin(table)
    return draw_by_weight(table, (n_neighbors - n_kin) / n_neighbors)


def _count_kin(table: PlannedTable) -> tuple[NDArray[np.int8], NDArray[np.intp], int]:
    """For rows that may be parents: how many neighbours share the subgroup, and the nearest one.

    An exact search is more than linear, so a large table is dealt at random into parts. Each is a
    fair sample however the rows were sorted, and a row's neighbours are those in its own part.
    """
    subgroups, features = table.subgroups, table.features().rechunk()
    is_growing = table.by_subgroup("add") > 0
    n_kin, nearest_kin = np.zeros(len(subgroups), np.int8), np.zeros(len(subgroups), np.intp)

    def search(part: NDArray[np.intp]) -> None:
        own = subgroups[part]
        asked = np.flatnonzero(is_growing[own])
        found = nearest(table.points(features[part]), N_NEIGHBORS, asked).rows
        is_kin = own[found] == own[asked, None]
        n_kin[part[asked]] = is_kin.sum(axis=1)
        nearest_kin[part[asked]] = part[found[np.arange(len(asked)), is_kin.argmax(axis=1)]]

    labeled = table.random.permutation(np.flatnonzero(subgroups >= 0))
    is_exact = table.block_rows is None or len(labeled) <= EXACT_ROWS
    size = len(labeled) if is_exact else max(table.block_rows or 0, PART_ROWS)
    list(in_parallel(search, np.array_split(labeled, -(-len(labeled) // size))))
    return n_kin, nearest_kin, min(N_NEIGHBORS, len(labeled) - 1)
