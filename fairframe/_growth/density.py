"""DBSCAN's core, border and noise rows, at the eps where a block becomes one cluster.

The eps search is Algorithm 1 of Deiana (2024). It never runs DBSCAN: each row's nearest neighbours
say at which eps it turns core or stops being noise, and they join nearly all of the clusters.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairframe._growth.parts import Counts, Parts
from fairframe._neighbors import lanes
from fairframe._neighbors.jit import kernel, lazily, step
from fairframe._neighbors.leaves import Leaves, Rows, distances_to_box, distances_to_rows
from fairframe._neighbors.search import Neighbors

Distances = NDArray[np.float32]


def min_points(n_rows: Counts) -> Counts:
    """How many rows within eps, itself included, make a row core."""
    return np.maximum(2, np.rint(np.log(n_rows))).astype(np.int64)


@dataclass(frozen=True)
class Density:
    parts: Parts
    eps: NDArray[np.float64]  # For each part.
    core_from: Distances  # Each row is core at this eps and above,
    clustered_from: Distances  # and noise below this one.

    @classmethod
    def search(
        cls, leaves: Leaves, neighbors: Neighbors, parts: Parts, most_noise: float | None = None
    ) -> "Density":
        """With `most_noise`, the search starts at the eps that leaves only that share as noise."""
        n_rows, k = neighbors.rows.shape
        ranks = np.repeat(np.minimum(min_points(parts.sizes) - 1, k) - 1, parts.sizes)
        core_from = neighbors.distances.take(np.arange(0, n_rows * k, k) + ranks)
        clustered_from = np.empty_like(core_from)
        _find_clustered_from(neighbors, core_from, clustered_from)
        first_core = np.minimum.reduceat(core_from, parts.edges[:-1])
        last_noise = np.maximum.reduceat(clustered_from, parts.edges[:-1])
        forest = _Forest(*np.empty((4, n_rows), dtype=np.int32))
        owners = np.empty(len(leaves.rows), dtype=np.int32)
        eps = (
            np.zeros(len(parts)) if most_noise is None else _top(clustered_from, parts, most_noise)
        )
        _bisect(
            leaves, neighbors, core_from, parts.edges, first_core, last_noise, forest, owners, eps
        )
        return cls(parts, eps, core_from, clustered_from)

    @lazily
    def is_core(self) -> NDArray[np.bool_]:
        return self.core_from <= np.repeat(self.eps.astype(np.float32), self.parts.sizes)

    @lazily
    def is_noise(self) -> NDArray[np.bool_]:
        return self.clustered_from > np.repeat(self.eps.astype(np.float32), self.parts.sizes)


def _top(distances: Distances, parts: Parts, share: float) -> NDArray[np.float64]:
    """For each part, the distance that only a share of its rows exceed."""
    ranked = np.sort(parts.of_rows.astype(np.int64) << 32 | distances.view(np.int32))
    lasts = ranked[parts.edges[1:] - 1 - (share * parts.sizes).astype(np.int64)]
    return lasts.astype(np.int32).view(np.float32).astype(np.float64)


@kernel
def _find_clustered_from(neighbors: Neighbors, core_from: Distances, out: Distances) -> None:
    """A row that is not core has so few rows within eps that all are among its neighbours."""
    for row in range(len(out)):
        least = core_from[row]
        for rank in range(neighbors.rows.shape[1]):
            gap, other = neighbors.distances[row, rank], core_from[neighbors.rows[row, rank]]
            reached = gap if gap > other else other
            least = reached if reached < least else least
        out[row] = least


class _Forest(NamedTuple):
    """Disjoint sets of core rows."""

    parents: Rows
    unsearched: Rows  # At a root: the rows of its set that may still link to another set.
    first: Rows  # At a root: the start of a linked list of its rows, or -1.
    following: Rows


@step
def _root(parents: Rows, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@step
def _join(forest: _Forest, a: int, b: int) -> bool:
    """Whether the two rows were in different sets."""
    a, b = _root(forest.parents, a), _root(forest.parents, b)
    if a == b:
        return False
    if forest.unsearched[a] < forest.unsearched[b]:
        a, b = b, a
    forest.parents[b] = a
    forest.unsearched[a] += forest.unsearched[b]
    return True


@kernel
def _bisect(
    leaves: Leaves,
    neighbors: Neighbors,
    core_from: Distances,
    edges: Counts,
    first_core: Distances,
    last_noise: Distances,
    forest: _Forest,
    owners: Rows,
    found: NDArray[np.float64],
) -> None:
    """`found` holds each part's least eps, and is overwritten. That one is tried first."""
    leaf = np.int64(0)
    for part in range(len(found)):
        bounds = edges[part], edges[part + 1], leaf, np.int64(leaves.spans[leaf, 1])
        low, high = max(found[part], 0.01), max(found[part], 1.1)
        middle = low if found[part] > 0 else (low + high) / 2
        while high - low > 0.001:
            eps = np.float32(middle)
            allowed = 1 if eps < last_noise[part] else 2  # Two labels, and noise counts as one.
            if eps < first_core[part] or _exceeds(
                leaves, neighbors, core_from, bounds, eps, allowed, forest, owners
            ):
                low = middle
            else:
                high = middle
            middle = (low + high) / 2
        found[part], leaf = high, bounds[3]


@step
def _exceeds(
    leaves: Leaves,
    neighbors: Neighbors,
    core_from: Distances,
    bounds: tuple[Any, ...],
    eps: np.float32,
    allowed: int,
    forest: _Forest,
    owners: Rows,
) -> bool:
    """Whether there are more than `allowed` clusters at `eps`, in a run of rows and leaves."""
    parents, unsearched, first, following = forest
    first_row, end_row, first_leaf, end_leaf = bounds
    n_rows, n_sets = end_row - first_row, 0
    for row in range(first_row, end_row):
        parents[row], unsearched[row], first[row] = row, 1, -1
        n_sets += core_from[row] <= eps
    for row in range(first_row, end_row):
        root = _root(parents, row)
        for rank in range(neighbors.rows.shape[1] if core_from[row] <= eps else 0):
            other = neighbors.rows[row, rank]
            is_linked = (neighbors.distances[row, rank] <= eps) & (core_from[other] <= eps)
            if is_linked & (parents[parents[other]] != root):
                n_sets -= _join(forest, row, other)
                root = _root(parents, row)
    if n_sets <= allowed:
        return False

    # Two sets may still touch through rows that are not each other's nearest. List their rows,
    # and note the set that owns each leaf: -1 if it has no core row, -2 if several sets share it.
    largest = first_row
    for leaf in range(first_leaf, end_leaf):
        owners[leaf] = -1
        for lane in range(lanes.WIDTH):
            row = leaves.rows[leaf, lane]
            if leaves.used[leaf] >> lane & 1 and core_from[row] <= eps:
                root = _root(parents, row)
                first[root], following[row] = leaf * lanes.WIDTH + lane, first[root]
                owners[leaf] = root if owners[leaf] == -1 or owners[leaf] == root else -2
                if first[largest] < 0 or unsearched[root] > unsearched[largest]:
                    largest = root

    # Small sets first: one search usually joins a set to the largest, or shows it to be a cluster.
    n_closed, size_limit = 0, 8
    while size_limit < 8 * n_rows + 8:
        for start in range(first_row, end_row):
            if first[start] < 0 or unsearched[_root(parents, start)] > size_limit:
                continue
            place, first[start] = first[start], -1
            while place >= 0 and _root(parents, start) != _root(parents, largest):
                home, lane = place // lanes.WIDTH, place % lanes.WIDTH
                n_sets -= _join_within(leaves, home, lane, core_from, eps, forest, owners)
                unsearched[_root(parents, start)] -= 1
                n_closed += unsearched[_root(parents, start)] == 0
                if n_sets <= allowed or n_closed >= allowed:
                    return n_sets > allowed
                place = following[leaves.rows[home, lane]]
        size_limit *= 8
    return n_sets > allowed


@step
def _join_within(
    leaves: Leaves,
    home: int,
    lane: int,
    core_from: Distances,
    eps: np.float32,
    forest: _Forest,
    owners: Rows,
) -> int:
    """Join one row to every core row within eps of it. Gives the number of joins."""
    row, limit, n_joins = leaves.rows[home, lane], lanes.repeat(eps), 0
    for leaf in range(leaves.spans[home, 0], leaves.spans[home, 1]):
        owner = owners[leaf]
        if owner == -1 or (
            owner >= 0 and _root(forest.parents, owner) == _root(forest.parents, row)
        ):
            continue
        if lanes.less(limit, distances_to_box(leaves, leaf, home)) >> lane & 1:
            continue
        within = ~lanes.less(limit, distances_to_rows(leaves, leaf, home, lane)) & leaves.used[leaf]
        while within:
            other = leaves.rows[leaf, lanes.lowest_bit(within)]
            within &= within - 1
            if core_from[other] <= eps:
                n_joins += _join(forest, row, other)
    return n_joins
