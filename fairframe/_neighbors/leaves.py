"""Points sorted into leaves of similar rows, so that a search can skip most of them."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairframe._neighbors import lanes
from fairframe._neighbors.jit import kernel, step
from fairframe._neighbors.lanes import WIDTH

Points = NDArray[np.float32]
Rows = NDArray[np.int32]

LEVEL_BITS = 3  # Each run of 8 boxes lies in one box of the next level.
_ONE = np.float32(1)


class Leaves(NamedTuple):
    """Up to WIDTH rows a leaf. Two rows are `scale * sum(min(|a - b|, 1))` apart."""

    values: Points  # (leaves, columns, WIDTH)
    codes: NDArray[np.uint8]  # The first columns again, if they fit a byte: 4 times the lanes.
    rows: Rows  # (leaves, WIDTH): the row in each lane
    used: NDArray[np.int64]  # (leaves,): a bit mask of the lanes that hold a row
    boxes: Points  # (boxes, columns, 2): lowest and highest values. Each leaf's, then wider ones.
    levels: NDArray[np.int64]  # Where each level starts in `boxes`, and where the last one ends.
    scale: np.float32
    spans: Rows  # (leaves, 2): the first leaf of the part that a leaf is in, and that part's end.


def sort_into_leaves(points: Points, edges: NDArray[np.int64] | None = None) -> Leaves:
    """`points` is (columns, rows), from `Features.points`.

    The rows from one of the `edges` to the next are a part, which no search leaves.
    """
    n_columns, n_rows = points.shape
    edges = np.array([0, n_rows]) if edges is None else edges
    # A constant column adds nothing to any distance, but it still counts in the mean.
    lows, highs = points.min(axis=1), points.max(axis=1)
    varies = lows < highs
    is_code = varies & (highs - lows < 256) & (points == np.floor(points)).all(axis=1)
    is_code &= np.cumsum(is_code) < 256  # Their mismatches are counted in a byte, too.
    points = np.concatenate([points[is_code], points[varies & ~is_code]])
    order = np.arange(n_rows, dtype=np.int32)
    ends = np.empty(2 * n_rows // WIDTH + len(edges), dtype=np.int32)
    n_leaves = _partition(points, edges, order, np.empty_like(order), ends, np.empty_like(ends))
    firsts = np.searchsorted(ends[:n_leaves], edges, side="right").astype(np.int32)
    counts = [n_leaves]
    while counts[-1] > 1:
        counts.append(-(-counts[-1] >> LEVEL_BITS))
    sizes = np.diff(ends[:n_leaves], prepend=0).astype(np.uint64)
    leaves = Leaves(
        values=_aligned((n_leaves, len(points), WIDTH), np.float32),
        codes=_aligned((n_leaves, int(is_code.sum()), WIDTH), np.uint8),
        rows=np.zeros((n_leaves, WIDTH), dtype=np.int32),
        used=(~np.uint64(0) >> (64 - sizes)).view(np.int64),
        boxes=np.empty((sum(counts), len(points), 2), dtype=np.float32),
        levels=np.cumsum([0, *counts]),
        scale=np.float32(1 / max(n_columns, 1)),
        spans=np.repeat(np.column_stack([firsts[:-1], firsts[1:]]), np.diff(firsts), axis=0),
    )
    _fill(leaves, points, order, ends)
    # Negative codes wrap around, and stay distinct.
    leaves.codes[:] = leaves.values[:, : is_code.sum()].astype(np.int32)
    for inner, outer in pairwise(np.split(leaves.boxes, leaves.levels[1:-1])):
        runs = np.arange(0, len(inner), 1 << LEVEL_BITS)
        outer[..., 0] = np.minimum.reduceat(inner[..., 0], runs)
        outer[..., 1] = np.maximum.reduceat(inner[..., 1], runs)
    return leaves


def _aligned(shape: tuple[int, int, int], dtype: type[np.generic]) -> NDArray[Any]:
    """Zeros that start on a cache line. A vector that straddles two takes twice as long to load."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + 64, dtype=np.uint8)
    start = -spare.ctypes.data % 64
    return spare[start : start + size].view(dtype).reshape(shape)


@kernel
def _partition(
    points: Points, edges: NDArray[np.int64], order: Rows, spare: Rows, ends: Rows, stack: Rows
) -> int:
    """Reorder rows by cutting at the mean of the widest column. Fills in each leaf's end."""
    n_leaves, start, depth = 0, 0, len(edges) - 2
    for part in range(depth + 1):
        stack[depth - part] = edges[part + 1]
    while depth >= 0:
        stop = stack[depth]
        size = stop - start
        if size <= WIDTH:
            ends[n_leaves] = stop
            n_leaves, start, depth = n_leaves + 1, stop, depth - 1
            continue
        stride = size // 32
        widest, widest_spread, cut = -1, 0.0, 0.0
        for column in range(len(points)):
            spread, total = 0.0, 0.0
            for pair in range(16):
                a = points[column, order[start + pair * stride]]
                b = points[column, order[stop - 1 - pair * stride]]
                gap = abs(a - b)
                spread += gap if gap < 1 else 1.0
                total += a + b
            if spread > widest_spread:
                widest, widest_spread, cut = column, spread, total / 32
        n_low, n_high = size // 2, 0
        if widest >= 0:
            n_low = 0
            for position in range(start, stop):  # Writes to both sides, to avoid a branch.
                row = order[position]
                order[start + n_low] = spare[n_high] = row
                is_low = points[widest, row] < cut
                n_low, n_high = n_low + is_low, n_high + 1 - is_low
            for position in range(n_high):
                order[start + n_low + position] = spare[position]
        least = WIDTH // 2 + size // 128  # Keeps leaves half full, and the tree shallow.
        n_low = least if n_low < least else size - least if n_low > size - least else n_low
        depth += 1
        stack[depth] = start + n_low
    return n_leaves


@kernel
def _fill(leaves: Leaves, points: Points, order: Rows, ends: Rows) -> None:
    start = 0
    for leaf in range(len(leaves.rows)):
        size = ends[leaf] - start
        for lane in range(size):
            leaves.rows[leaf, lane] = order[start + lane]
        for column in range(len(points)):
            low = high = points[column, order[start]]
            for lane in range(size):
                value = leaves.values[leaf, column, lane] = points[column, order[start + lane]]
                low = value if value < low else low
                high = value if value > high else high
            leaves.boxes[leaf, column, 0], leaves.boxes[leaf, column, 1] = low, high
        start += size


@step
def distances_to_rows(leaves: Leaves, leaf: int, home: int, lane: int) -> lanes.Vector:
    """From the row in `lane` of leaf `home` to each row of `leaf`."""
    values, codes = leaves.values, leaves.codes
    n_columns, n_codes = values.shape[1], codes.shape[1]
    mismatches = lanes.no_mismatches()
    for column in range(n_codes):
        theirs = lanes.load(codes, leaf * n_codes + column)
        mismatches = lanes.count_mismatches(mismatches, theirs, codes[home, column, lane])
    total = lanes.to_floats(mismatches)
    for column in range(n_codes, n_columns):
        own = lanes.repeat(values[home, column, lane])
        gap = lanes.absolute(lanes.subtract(lanes.load(values, leaf * n_columns + column), own))
        total = lanes.add(total, lanes.minimum(gap, lanes.repeat(_ONE)))
    return lanes.multiply(total, lanes.repeat(leaves.scale))


@step
def distances_to_box(leaves: Leaves, box: int, home: int) -> lanes.Vector:
    """From each row of leaf `home` to a box. No row inside the box is nearer than that."""
    values, boxes = leaves.values, leaves.boxes
    n_columns = values.shape[1]
    total = lanes.repeat(np.float32(0))
    for column in range(n_columns):
        own = lanes.load(values, home * n_columns + column)
        inside = lanes.maximum(own, lanes.repeat(boxes[box, column, 0]))
        inside = lanes.minimum(inside, lanes.repeat(boxes[box, column, 1]))
        gap = lanes.absolute(lanes.subtract(inside, own))
        total = lanes.add(total, lanes.minimum(gap, lanes.repeat(_ONE)))
    return lanes.multiply(total, lanes.repeat(leaves.scale))
