"""Parents drawn by what surrounds them in the whole table: "borderline", "adasyn" and "kmeans"."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.amounts import Counts, Floats, Places
from fairframe._growth.block import N_NEIGHBORS
from fairframe._growth.picks import PlannedTable, RowPicks
from fairframe._neighbors.jit import in_parallel
from fairframe._neighbors.leaves import Points, sort_into_leaves
from fairframe._neighbors.search import search

EXACT_ROWS, PART_ROWS = 50_000, 16_384  # Up to so many rows are searched whole, and more in parts.
_SAFE, _BORDERLINE, _RARE, _OUTLIER = 0.01, 0.98, 0.01, 0.0  # As Deiana has them.
_WEIGHT_BY_KIN = np.array([_OUTLIER, _RARE, _BORDERLINE, _BORDERLINE, _SAFE, _SAFE])
N_CLUSTERS = 5  # The same.
_FITTED_ROWS = 20_000  # More rows hardly move so few centres.
_CHUNK_ROWS = 1 << 17


def borderline(table: PlannedTable) -> RowPicks:
    """The kinds of Napierala and Stefanowski (2016), with the weights of Deiana (2024)."""
    n_kin, nearest_kin, _ = _count_kin(table)
    weights = _WEIGHT_BY_KIN[n_kin]
    weights[(n_kin == 1) & (n_kin[nearest_kin] >= 2)] = _BORDERLINE
    return _draw_by_weight(table, weights)


def adasyn(table: PlannedTable) -> RowPicks:
    """He et al. (2008): in proportion to the neighbours from other subgroups."""
    n_kin, _, n_neighbors = _count_kin(table)
    return _draw_by_weight(table, (n_neighbors - n_kin) / n_neighbors)


def _draw_by_weight(table: PlannedTable, weights: Floats) -> RowPicks:
    """Share each subgroup's quota among its rows, or evenly if none of them has any weight.

    Sampling is systematic: each row, and each set of rows of one weight, is within 1 of its share.
    """
    lined_up, parts = table.line_up(table.by_subgroup("add"), weights)
    draws = np.zeros(len(weights), dtype=np.int64)
    for rows, quota in zip(np.split(lined_up, parts.edges[1:]), parts.quotas, strict=False):
        running = np.cumsum(weights[rows] if weights[rows[-1]] > 0 else np.ones(len(rows)))
        reached = running / running[-1] * quota + table.random.random()
        draws[rows] = np.diff(np.minimum(reached.astype(np.int64), quota), prepend=0)
    return RowPicks(draws=draws)


def _features(table: PlannedTable) -> pl.DataFrame:
    """The columns that count in the distance, or the label alone to keep the table's length."""
    roles, source = table.traits.roles, table.source
    names = (*roles.numbers, *roles.categories) or [table.spec.outcome.name]
    return source.rows.select(map(source.column, names)).collect()


def _count_kin(table: PlannedTable) -> tuple[NDArray[np.int8], Places, int]:
    """For rows that may be parents: how many neighbours share the subgroup, and the nearest one.

    An exact search is more than linear, so a large table is dealt at random into parts. Each is a
    fair sample however the rows were sorted, and a row's neighbours are those in its own part.
    """
    subgroups, features = table.subgroups, _features(table).rechunk()
    is_growing = table.by_subgroup("add") > 0
    n_kin, nearest_kin = np.zeros(len(subgroups), np.int8), np.zeros(len(subgroups), np.intp)

    def count(part: Places) -> None:
        own = subgroups[part]
        asked = np.flatnonzero(is_growing[own])
        leaves = sort_into_leaves(table.traits.points(features[part]))
        found = search(leaves, N_NEIGHBORS, asked).rows
        is_kin = own[found] == own[asked, None]
        n_kin[part[asked]] = is_kin.sum(axis=1)
        nearest_kin[part[asked]] = part[found[np.arange(len(asked)), is_kin.argmax(axis=1)]]

    labeled = table.random.permutation(np.flatnonzero(subgroups >= 0))
    is_exact = table.block_rows is None or len(labeled) <= EXACT_ROWS
    size = len(labeled) if is_exact else max(table.block_rows or 0, PART_ROWS)
    list(in_parallel(count, np.array_split(labeled, -(-len(labeled) // size))))
    return n_kin, nearest_kin, min(N_NEIGHBORS, len(labeled) - 1)


def sparse_clusters(table: PlannedTable) -> RowPicks:
    """Deiana (2024): a cluster's share of a quota follows the subgroup's mean distance in it."""
    rows = np.flatnonzero(np.append(table.by_subgroup("add"), 0)[table.subgroups])
    points, weights = table.traits.points(_features(table)), np.zeros(table.census.n_rows)
    if len(rows) and len(points):
        cells = table.subgroups[rows] * N_CLUSTERS + _cluster(table, points, rows)
        spreads = mean_distances(points.take(rows, axis=1), cells)
        weights[rows] = spreads[cells] / np.bincount(cells)[cells]
    return _draw_by_weight(table, weights)


def _cluster(table: PlannedTable, points: Points, rows: Places) -> Counts:
    """The cluster of each of `rows`, by centres that are fitted on a sample of the table."""
    from scipy.sparse import csr_array
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    n_rows = table.census.n_rows
    n_numbers = len(points if table.traits.hvdm else table.traits.roles.numbers)
    widths = [1] * n_numbers + [int(codes.max()) + 1 for codes in points[n_numbers:]]
    starts = np.cumsum([0, *widths[:-1]], dtype=np.int32)
    sample = table.random.choice(n_rows, min(n_rows, _FITTED_ROWS), replace=False)
    known = points[:n_numbers, sample]
    means = known.sum(axis=1, where=known >= 0) / np.maximum((known >= 0).sum(axis=1), 1)

    def as_matrix(some: NDArray[np.integer]) -> Any:
        """Numbers, with the mean for a null; then one-hot categories, any two of them 1 apart."""
        values = points.take(some, axis=1).T.astype(np.float64, order="C")
        places = np.tile(starts, (len(some), 1))
        places[:, n_numbers:] += values[:, n_numbers:].astype(np.int32)
        numbers = values[:, :n_numbers]
        # Rounded, so that rows are either the same or far enough apart for k-means to tell.
        numbers[:] = np.where(numbers >= 0, numbers, means).round(4)
        values[:, n_numbers:] = np.sqrt(0.5)
        ends = np.arange(0, values.size + 1, len(points), dtype=np.int32)
        return csr_array((values.ravel(), places.ravel(), ends), shape=(len(some), sum(widths)))

    fitted = as_matrix(sample)
    n_distinct = len(np.unique(fitted @ table.random.random(sum(widths))))
    model = KMeans(min(N_CLUSTERS, n_distinct), random_state=table.random.integers(2**32))
    chunks = np.array_split(rows, len(rows) // _CHUNK_ROWS + 1)
    with threadpool_limits(1, "openmp"):  # Its sums, and so its clusters, vary with the threads.
        model.fit(fitted)
        return np.concatenate([model.predict(as_matrix(chunk)) for chunk in chunks])


def mean_distances(points: Points, cells: Counts) -> Floats:
    """The mean distance over all pairs of rows within each cell. Sorting spares visiting pairs."""
    sizes = np.bincount(cells)
    totals, places = np.zeros(len(sizes)), np.arange(len(cells))
    cell_at = np.repeat(np.arange(len(sizes)), sizes)
    first_at = (np.cumsum(sizes) - sizes)[cell_at]
    for column in points:
        stride = float(np.ceil(np.ptp(column))) + 2  # Keeps cells more than 1 apart.
        keys = np.sort(cells * stride + column)
        values = keys - cell_at * stride
        sums = np.concatenate([[0], np.cumsum(values)])
        # Each earlier row of the cell adds its gap, or 1 if it lies before `near`.
        near = np.searchsorted(keys, keys - 1)
        gaps = (places - near) * values - (sums[:-1] - sums[near]) + (near - first_at)
        totals += np.bincount(cell_at, gaps, len(sizes))
    means = totals / np.maximum(sizes * (sizes - 1) / 2, 1) / len(points)
    return np.maximum(means.round(9), 0)  # Identical rows are 0 apart, whatever the rounding.
