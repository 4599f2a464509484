"""Each row's nearest other rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairframe._neighbors import lanes
from fairframe._neighbors.jit import in_parallel, kernel, step
from fairframe._neighbors.lanes import RANKS, WIDTH
from fairframe._neighbors.leaves import (
    LEVEL_BITS,
    Leaves,
    Points,
    Rows,
    distances_to_box,
    distances_to_rows,
)

# A candidate is one int64: the bits of its distance, then its row. So candidates sort by distance.
_FAR = int(np.float32(2).view(np.int32)) << 32
_LEAVES_PER_JOB = 32  # Few, so that an interrupt is soon obeyed.
_MOST_LEAVES_ALONE = 512  # A block has no more, and blocks run in parallel already.


class Neighbors(NamedTuple):
    """Both are (rows asked about, k), nearest first.

    Where a row's part has too few other rows, the row itself fills the rest, at a distance of 2.
    """

    rows: Rows
    distances: NDArray[np.float32]


class _Best(NamedTuple):
    """The state of a search for the rows of one leaf."""

    candidates: NDArray[np.int64]  # (WIDTH, RANKS), sorted
    radii: Points  # (WIDTH,): the distance to beat; 0 for a lane that needs no answer
    distances: Points  # (WIDTH, WIDTH): to the rows of the leaf that is being visited
    closer: NDArray[np.int64]  # (WIDTH,): a bit mask of those within the radius
    k: int
    offered: NDArray[np.int64]  # (leaves,): a bit mask of the lanes that may be a neighbour
    people: Rows  # Of each row, or empty if each row is a person.


def search(
    leaves: Leaves,
    k: int,
    rows: NDArray[np.integer] | None = None,
    among: NDArray[np.bool_] | None = None,
    people: NDArray[np.integer] | None = None,
) -> Neighbors:
    """The `k` nearest other rows of every row, or only of `rows`, which must be distinct.

    There are fewer than `k` only when the table has no more. `k` is at most RANKS.
    `among` marks who may be a neighbour. Rows that have one number in `people` never are.
    """
    owners = np.empty(0, np.int32) if people is None else people.astype(np.int32)
    n_rows, n_leaves = int(np.bitwise_count(leaves.used.view(np.uint64)).sum()), len(leaves.rows)
    offered = leaves.used
    if among is not None:
        offered = offered & np.packbits(among[leaves.rows], bitorder="little").view(np.int64)
    k = min(k, max(n_rows - 1, 1) if among is None else int(among.sum()) - 1, RANKS)
    n_asked = n_rows if rows is None else len(rows)
    answer_of_row = np.full(n_rows, -1, dtype=np.int32)
    answer_of_row[slice(None) if rows is None else rows] = np.arange(n_asked)
    found = Neighbors(np.empty((n_asked, k), np.int32), np.empty((n_asked, k), np.float32))

    def run(first: int, n: int = _LEAVES_PER_JOB) -> None:
        candidates, closer = np.empty((WIDTH, RANKS), np.int64), np.empty(WIDTH, np.int64)
        radii, distances = np.empty(WIDTH, np.float32), np.empty((WIDTH, WIDTH), np.float32)
        best = _Best(candidates, radii, distances, closer, k, offered, owners)
        last = min(first + n, n_leaves)
        _search(leaves, first, last, answer_of_row, found, best)

    if k > 0 and n_leaves > _MOST_LEAVES_ALONE:
        list(in_parallel(run, range(0, n_leaves, _LEAVES_PER_JOB)))
    elif k > 0:
        run(0, n_leaves)
    return found


@kernel
def _search(
    leaves: Leaves, first: int, last: int, answer_of_row: Rows, found: Neighbors, best: _Best
) -> None:
    """Answers a leaf's rows together, so that each other leaf is fetched from memory once."""
    levels, top = leaves.levels, len(leaves.levels) - 2
    for home in range(first, last):
        asked = 0
        for lane in range(WIDTH):
            is_asked = leaves.used[home] >> lane & (answer_of_row[leaves.rows[home, lane]] >= 0)
            asked |= is_asked << lane
            best.radii[lane] = 2 * is_asked
            for rank in range(RANKS):
                best.candidates[lane, rank] = _FAR | leaves.rows[home, lane]
        # XOR walks outwards from home, and each close row shrinks the radius for the rest.
        turn, level, start, stop = 0, top, leaves.spans[home, 0], leaves.spans[home, 1]
        while asked and turn >> LEVEL_BITS * top == 0:
            box = levels[level] + ((home ^ turn) >> LEVEL_BITS * level)
            shift = LEVEL_BITS * level
            waiting = 0  # A bit for each row of home for which the box may hold a nearer row.
            if start >> shift <= (home ^ turn) >> shift <= stop - 1 >> shift:
                waiting = lanes.less(distances_to_box(leaves, box, home), lanes.load(best.radii, 0))
            if waiting and level:
                level -= 1
                continue
            _visit(leaves, box, home, waiting, best)
            turn += 1 << LEVEL_BITS * level
            level = lanes.lowest_bit(turn) // LEVEL_BITS  # The widest box that starts here.
        while asked:
            lane = lanes.lowest_bit(asked)
            asked &= asked - 1
            answer = answer_of_row[leaves.rows[home, lane]]
            for rank in range(best.k):
                found.rows[answer, rank] = best.candidates[lane, rank] & 0xFFFFFFFF
                found.distances[answer, rank] = _distance(best.candidates[lane, rank])


@step
def _visit(leaves: Leaves, leaf: int, home: int, waiting: int, best: _Best) -> None:
    """Offer a leaf's rows to the lanes of `home` that are `waiting`."""
    gaining = 0  # All are measured first, which takes no branch that the processor could miss.
    while waiting:
        lane = lanes.lowest_bit(waiting)
        waiting &= waiting - 1
        distances = distances_to_rows(leaves, leaf, home, lane)
        lanes.store(best.distances, lane, distances)
        closer = lanes.less(distances, lanes.repeat(best.radii[lane])) & best.offered[leaf]
        best.closer[lane] = closer & ~((leaf == home) << lane)
        gaining |= (best.closer[lane] != 0) << lane
    while gaining:
        lane = lanes.lowest_bit(gaining)
        gaining &= gaining - 1
        candidates, closer = lanes.load(best.candidates, lane), best.closer[lane]
        while closer:
            other = lanes.lowest_bit(closer)
            closer &= closer - 1
            row = leaves.rows[leaf, other]
            if not len(best.people) or best.people[row] != best.people[leaves.rows[home, lane]]:
                bits = np.int64(np.float32(best.distances[lane, other]).view(np.int32))
                candidates = lanes.insert(candidates, bits << 32 | row)
        lanes.store(best.candidates, lane, candidates)
        best.radii[lane] = _distance(best.candidates[lane, best.k - 1])


@step
def _distance(candidate: int) -> np.float32:
    return np.int32(candidate >> 32).view(np.float32)
