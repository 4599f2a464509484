"""Small boosted trees on binned columns. A fit takes a millisecond, and a library's a hundred."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairframe._columns.amounts import Flags, Floats, Places
from fairframe._columns.ties.lines import mean_square
from fairframe._neighbors.jit import kernel, step

BINS = 64  # So that a set of them is one 64-bit mask.
ROUNDS = 40
_DEPTH = 5  # Rules seldom join more conditions.
_RATE = 0.7  # High, since a rule has no noise to average out.
_MOST_FEATURES = 32  # Of a wider table, the trees get those that say most by themselves.
_SIGNIFICANT = 14.0  # A split must remove so many rows' variance. Chance does in 1 of 200 features.


class Lesson(NamedTuple):
    """What trees learn from: some rows and columns of `bins`."""

    bins: NDArray[np.uint8]  # (rows, columns)
    is_text: Flags  # For each column, whether its bins are in no order.
    rows: Places
    n_seen: int  # They see so many of the first rows,
    n_judged: int  # are judged by the others up to here, and only predict the rest.
    features: Places


class _Tree(NamedTuple):
    """Nodes are numbered as in a heap, from 1."""

    splits: Places  # The column of each node, or -1 for a leaf.
    masks: NDArray[np.uint64]  # The bins that go right.
    totals: Floats  # (nodes, 3): the count, the sum and the sum of squares of the seen misses.
    nodes: Places  # Of each row.
    merits: Floats  # What each feature would remove at the last node that was tried.
    cells: NDArray[np.float32]  # (nodes that may be split, features, bins, count and sum)
    flat: NDArray[np.float32]  # The same, with one row for each node.

    @classmethod
    def empty(cls, lesson: Lesson, depth: int) -> "_Tree":
        n, width, nodes = 2 << depth, len(lesson.features), np.ones(len(lesson.rows), np.intp)
        masks, cells = np.zeros(n, np.uint64), np.empty((n // 2, width, BINS, 2), np.float32)
        flat = cells.reshape(len(cells), -1)
        return cls(np.full(n, -1), masks, np.zeros((n, 3)), nodes, np.zeros(width), cells, flat)


def boost(lesson: Lesson, misses: Floats, rounds: int = ROUNDS, goal: float = np.inf) -> Floats:
    """Shrink each row's miss in place. Gives what each column removed: (seen or not, columns).

    It stops once the unseen rows gain nothing, or too little to bring their mean square to `goal`.
    If none are to be judged, the seen ones stand in.
    """
    gains = np.zeros((2, len(lesson.is_text)))
    if len(lesson.features) > _MOST_FEATURES:
        stump = _Tree.empty(lesson, 1)
        _grow(stump, lesson, misses.copy(), 0, gains.copy())
        best = np.argsort(-stump.merits, kind="stable")[:_MOST_FEATURES]
        lesson = lesson._replace(features=lesson.features[np.sort(best)])
    unseen = misses[lesson.n_seen % lesson.n_judged : lesson.n_judged]
    n_stalls, is_stuck = 0, rounds > 1
    first = error = mean_square(unseen)
    for done in range(rounds):
        # |a - b| shows only two splits down. So the first of several trees goes so far, as does
        # one that follows a stuck tree.
        tree = _Tree.empty(lesson, _DEPTH if rounds > 1 else _DEPTH - 1)
        _grow(tree, lesson, misses, 3 if is_stuck else 0, gains)
        before, error, is_stuck = error, mean_square(unseen), tree.splits[1] < 0
        n_stalls += error > 0.98 * before and not is_stuck
        if is_stuck:
            is_over = not 0.01 * first < error < 0.5 * first
        else:  # Even if it kept this pace for half of the rounds.
            is_over = done > 0 and error * (error / before) ** (ROUNDS / 2) > goal
        if is_over or n_stalls > 1 or error < 1e-4 * first:
            break
    return gains


@kernel
def _grow(tree: _Tree, lesson: Lesson, misses: Floats, n_forced: int, gains: Floats) -> None:
    """Level by level. The first `n_forced` nodes are split however little that gains."""
    totals, nodes, first = tree.totals, tree.nodes, 1
    while True:
        for row in range(lesson.n_seen):
            if nodes[row] >= first:
                totals[nodes[row], 0] += 1
                totals[nodes[row], 1] += misses[row]
                totals[nodes[row], 2] += misses[row] ** 2
        if first >= len(tree.cells) or not _split_level(tree, lesson, misses, first, n_forced):
            break
        for row, node in enumerate(nodes):
            if tree.splits[node] >= 0:
                own = np.uint64(lesson.bins[lesson.rows[row], tree.splits[node]])
                nodes[row] = 2 * node + np.int64(tree.masks[node] >> own & np.uint64(1))
        first *= 2
    for node in range(len(totals)):
        totals[node, 1] *= _RATE / totals[node, 0]  # From here on, the node's prediction.
    for row, node in enumerate(nodes):
        miss = misses[row]
        misses[row] -= totals[node, 1]
        while node > 1 and row < lesson.n_judged:
            gain = (miss - totals[node >> 1, 1]) ** 2 - (miss - totals[node, 1]) ** 2
            node >>= 1
            gains[int(row >= lesson.n_seen), tree.splits[node]] += gain


@step
def _split_level(tree: _Tree, lesson: Lesson, misses: Floats, first: int, n_forced: int) -> bool:
    """Whether any node from `first` on is worth splitting."""
    cells, features, has_split = tree.cells, lesson.features, False
    _fill_cells(tree, lesson, misses, first)
    for node in range(first, 2 * first):
        count, mean = tree.totals[node, 0], tree.totals[node, 1] / tree.totals[node, 0]
        variance = tree.totals[node, 2] / count - mean**2
        best = min(_SIGNIFICANT, count / 2) * variance if node > n_forced else 0.0
        for place in range(len(features) if count >= 6 and variance > 1e-9 else 0):
            if lesson.is_text[features[place]]:
                gain, mask = _split_text(cells[node, place], count, mean, variance)
            else:
                gain, mask = _split_numbers(cells[node, place], count, mean)
            tree.merits[place] = gain
            if gain > best:
                best, has_split = gain, True
                tree.splits[node], tree.masks[node] = features[place], mask
    return has_split


@step
def _fill_cells(tree: _Tree, lesson: Lesson, misses: Floats, first: int) -> None:
    """Rows are read only for the smaller of two siblings. The other has the rest of the parent."""
    cells, features, sizes = tree.cells, lesson.features, tree.totals[:, 0]
    flat, is_read = tree.flat, 0  # A bit for each node.
    for node in range(first, 2 * first):
        if node == 1 or 0 < sizes[node] < sizes[node ^ 1] + node % 2:
            is_read |= 1 << node
            for at in range(flat.shape[1]):
                flat[node, at] = 0
    for row in range(lesson.n_seen):
        if is_read >> tree.nodes[row] & 1:
            own, bins = cells[tree.nodes[row]], lesson.bins[lesson.rows[row]]
            miss = np.float32(misses[row])
            for place in range(len(features)):
                at = bins[np.uint64(features[place])]
                own[place, at, 0] += np.float32(1)
                own[place, at, 1] += miss
    for node in range(max(first, 2), 2 * first):
        for at in range(flat.shape[1] if is_read >> (node ^ 1) & 1 else 0):
            flat[node, at] = flat[node >> 1, at] - flat[node ^ 1, at]


@step
def _split_numbers(
    cells: NDArray[np.float32], count: float, mean: float
) -> tuple[float, np.uint64]:
    """The squared error that the best cut removes, and the bins above it."""
    n, excess, best, over, cut = 0.0, 0.0, 0.0, 1.0, 0
    for at in range(BINS):
        n, excess = n + cells[at, 0], excess + (cells[at, 1] - mean * cells[at, 0])
        if excess**2 * over > best * n * (count - n) and 2 <= n <= count - 2:
            best, over, cut = excess**2, n * (count - n), at
    return best / over * count, ~np.uint64(1) << np.uint64(cut)


@step
def _split_text(
    cells: NDArray[np.float32], count: float, mean: float, variance: float
) -> tuple[float, np.uint64]:
    """The same for the values above the mean, less what so many values would remove by chance."""
    n, excess, n_levels, mask = 0.0, 0.0, 0, np.uint64(0)
    for at in range(BINS):
        n_levels += cells[at, 0] > 0
        own = cells[at, 1] - mean * cells[at, 0]
        if own > 0 and cells[at, 0] > 0:
            n, excess, mask = n + cells[at, 0], excess + own, mask | np.uint64(1) << np.uint64(at)
    gain = excess**2 * count / (n * (count - n)) if 0 < n < count else 0.0
    return gain - max(n_levels - 2, 0) * variance, mask
