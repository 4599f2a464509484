""" "kmeans" (Deiana 2024): more new rows where a subgroup is thinly spread."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairframe._growth.distance import HvdmRoles
from fairframe._growth.methods.parents import draw_by_weight
from fairframe._growth.picks import Counts, PlannedTable, RowPicks
from fairframe._neighbors.leaves import Points

N_CLUSTERS = 5
_FITTED_ROWS = 20_000
_CHUNK_ROWS = 1 << 17


def sparse_clusters(table: PlannedTable) -> RowPicks:
    """A subgroup's quota goes to each cluster in proportion to its mean distance there."""
    rows, weights = table.rows_in(table.by_subgroup("add")), np.zeros(table.census.n_rows)
    if len(rows) and (table.roles.numbers or table.roles.categories):
        points = table.points(table.features())
        cells = table.subgroups[rows] * N_CLUSTERS + _cluster(table, points, rows)
        spreads = mean_distances(points.take(rows, axis=1), cells)
        weights[rows] = spreads[cells] / np.bincount(cells)[cells]
    return draw_by_weight(table, weights)


def _cluster(table: PlannedTable, points: Points, rows: NDArray[np.intp]) -> Counts:
    """The cluster of each of `rows`, by centres that are fitted on a sample of the table."""
    from scipy.sparse import csr_array
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    n_rows = table.census.n_rows
    n_numbers = len(points if isinstance(table.roles, HvdmRoles) else table.roles.numbers)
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


def mean_distances(points: Points, cells: Counts) -> NDArray[np.float64]:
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
