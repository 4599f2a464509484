"""DBSCAN's core, border and noise rows, at the eps where each part becomes one cluster.

The eps search is Algorithm 1 of Deiana (2024). It never runs DBSCAN: each row's nearest neighbours
say at which eps it turns core or stops being noise, and they join nearly all of the clusters.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairframe._neighbors import lanes
from fairframe._neighbors.jit import kernel, step
from fairframe._neighbors.leaves import Leaves, Rows, distances_to_box, distances_to_rows
from fairframe._neighbors.search import Neighbors

Distances = NDArray[np.float32]
Radii = NDArray[np.float64]
Counts = NDArray[np.int64]

_LEAST_EPS, _MOST_EPS, _PRECISION = 0.01, 1.1, 0.001  # As published.
_NO_SET, _SEVERAL_SETS = -1, -2


def min_points(n_rows: Counts) -> Counts:
    """How many rows within eps, itself included, make a row core."""
    return np.maximum(2, np.rint(np.log(n_rows))).astype(np.int64)


class Density(NamedTuple):
    eps: Radii  # For each part.
    core_from: Distances  # Each row is core at this eps and above.
    is_core: NDArray[np.bool_]
    is_noise: NDArray[np.bool_]

    @classmethod
    def search(
        cls, leaves: Leaves, neighbors: Neighbors, edges: Counts, most_noise: float | None = None
    ) -> "Density":
        """With `most_noise`, the search starts at the eps that leaves only that share as noise."""
        (n_rows, k), sizes = neighbors.rows.shape, np.diff(edges)
        ranks = np.repeat(np.minimum(min_points(sizes) - 1, k) - 1, sizes)
        core_from = neighbors.distances.take(np.arange(0, n_rows * k, k) + ranks)
        noise_below = np.empty_like(core_from)
        _find_noise_below(neighbors, core_from, noise_below)
        first_core = np.minimum.reduceat(core_from, edges[:-1])
        last_noise = np.maximum.reduceat(noise_below, edges[:-1])
        sets = _Sets(leaves, neighbors, core_from, *np.empty((4, n_rows), dtype=np.int32))
        eps = np.zeros(len(sizes)) if most_noise is None else _top(noise_below, edges, most_noise)
        _bisect(sets, edges, first_core, last_noise, eps)
        by_row = np.repeat(eps.astype(np.float32), sizes)
        return cls(eps, core_from, core_from <= by_row, noise_below > by_row)


def _top(distances: Distances, edges: Counts, share: float) -> Radii:
    """For each part, the distance that only a share of its rows exceed."""
    sizes = np.diff(edges)
    ranked = np.sort(np.repeat(np.arange(len(sizes)) << 32, sizes) | distances.view(np.int32))
    lasts = ranked[edges[1:] - 1 - (share * sizes).astype(np.int64)]
    return lasts.astype(np.int32).view(np.float32).astype(np.float64)


@kernel
def _find_noise_below(neighbors: Neighbors, core_from: Distances, out: Distances) -> None:
    """A row that is not core has so few rows within eps that all are among its neighbours."""
    for row in range(len(out)):
        least = core_from[row]
        for rank in range(neighbors.rows.shape[1]):
            gap, other = neighbors.distances[row, rank], core_from[neighbors.rows[row, rank]]
            reached = gap if gap > other else other
            least = reached if reached < least else least
        out[row] = least


class _Sets(NamedTuple):
    """Disjoint sets of core rows, which grow into clusters."""

    leaves: Leaves
    neighbors: Neighbors
    core_from: Distances
    parents: Rows
    n_unsearched: Rows  # At a root: the rows of its set that may still link to another set.
    is_unsearched: Rows  # Of each row.
    owners: Rows  # Of each leaf: the set that its core rows are in.


@step
def _root(parents: Rows, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@step
def _join(sets: _Sets, a: int, b: int) -> bool:
    """Whether the two rows were in different sets."""
    a, b = _root(sets.parents, a), _root(sets.parents, b)
    if a == b:
        return False
    if sets.n_unsearched[a] < sets.n_unsearched[b]:
        a, b = b, a
    sets.parents[b] = a
    sets.n_unsearched[a] += sets.n_unsearched[b]
    return True


@kernel
def _bisect(
    sets: _Sets, edges: Counts, first_core: Distances, last_noise: Distances, found: Radii
) -> None:
    """`found` holds each part's least eps, and is overwritten. That one is tried first."""
    leaf: Any = np.int64(0)  # numba would compile the steps once more for a plain 0.
    for part in range(len(found)):
        low, high = max(found[part], _LEAST_EPS), max(found[part], _MOST_EPS)
        middle = low if found[part] > 0 else (low + high) / 2
        while high - low > _PRECISION:
            eps = np.float32(middle)
            allowed = 1 if eps < last_noise[part] else 2  # Two labels, and noise counts as one.
            n_spare = _join_neighbors(sets, edges[part], edges[part + 1], eps) - allowed
            is_split = n_spare > 0 and _stay_apart(sets, leaf, eps, allowed, n_spare)
            low, high = (middle, high) if is_split or eps < first_core[part] else (low, middle)
            middle = (low + high) / 2
        found[part], leaf = high, np.int64(sets.leaves.spans[leaf, 1])


@step
def _join_neighbors(sets: _Sets, first_row: int, end_row: int, eps: np.float32) -> int:
    """Start afresh, and join each core row to its nearest ones. Gives the number of sets."""
    _, neighbors, core_from, parents, n_unsearched, is_unsearched, _ = sets
    n_sets = 0
    for row in range(first_row, end_row):
        parents[row], n_unsearched[row], is_unsearched[row] = row, 1, core_from[row] <= eps
        n_sets += core_from[row] <= eps
    for row in range(first_row, end_row):
        root = _root(parents, row)
        for rank in range(neighbors.rows.shape[1] if core_from[row] <= eps else 0):
            other = neighbors.rows[row, rank]
            is_linked = (neighbors.distances[row, rank] <= eps) & (core_from[other] <= eps)
            if is_linked & (parents[parents[other]] != root):
                n_sets -= _join(sets, row, other)
                root = _root(parents, row)
    return n_sets


@step
def _stay_apart(sets: _Sets, first_leaf: int, eps: np.float32, allowed: int, n_spare: int) -> bool:
    """Whether more sets than `allowed` are left, once any two rows within eps link theirs."""
    leaves, _, _, parents, n_unsearched, is_unsearched, owners = sets
    end_leaf, largest = leaves.spans[first_leaf, 1], -1
    for leaf in range(first_leaf, end_leaf):
        owners[leaf] = _NO_SET
        for lane, row in enumerate(leaves.rows[leaf]):
            if leaves.used[leaf] >> lane & 1 and is_unsearched[row]:
                root = _root(parents, row)
                is_alone = (owners[leaf] == _NO_SET) | (owners[leaf] == root)
                owners[leaf] = root if is_alone else _SEVERAL_SETS
                if largest < 0 or n_unsearched[root] > n_unsearched[largest]:
                    largest = root

    # Small sets first: one search usually joins a set to the largest, or shows it to be a cluster.
    n_closed, size_limit = 0, 8
    while size_limit < 8 * len(parents) + 8:
        for leaf in range(first_leaf, end_leaf):
            for lane, row in enumerate(leaves.rows[leaf]):
                if not (leaves.used[leaf] >> lane & 1 and is_unsearched[row]):
                    continue
                root = _root(parents, row)
                if root == _root(parents, largest) or n_unsearched[root] > size_limit:
                    continue
                n_spare -= _join_within(sets, leaf, lane, eps)
                is_unsearched[row] = False
                n_unsearched[_root(parents, row)] -= 1
                n_closed += n_unsearched[_root(parents, row)] == 0
                if n_spare <= 0 or n_closed >= allowed:
                    return n_spare > 0
        size_limit *= 8
    return True


@step
def _join_within(sets: _Sets, home: int, lane: int, eps: np.float32) -> int:
    """Join one row to every core row within eps of it. Gives the number of joins."""
    leaves, parents = sets.leaves, sets.parents
    row, limit, n_joins = leaves.rows[home, lane], lanes.repeat(eps), 0
    for leaf in range(leaves.spans[home, 0], leaves.spans[home, 1]):
        owner = sets.owners[leaf]
        if owner == _NO_SET or (owner >= 0 and _root(parents, owner) == _root(parents, row)):
            continue
        if lanes.less(limit, distances_to_box(leaves, leaf, home)) >> lane & 1:
            continue
        within = ~lanes.less(limit, distances_to_rows(leaves, leaf, home, lane)) & leaves.used[leaf]
        while within:
            other = leaves.rows[leaf, lanes.lowest_bit(within)]
            within &= within - 1
            if sets.core_from[other] <= eps:
                n_joins += _join(sets, row, other)
    return n_joins
