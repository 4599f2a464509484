"""Cuts the subgroups that grow into blocks, as the table streams past."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from fairframe._columns.amounts import Counts, Floats
from fairframe._growth.block import Block, Parts
from fairframe._growth.traits import Traits
from fairframe._neighbors.jit import kernel
from fairframe._neighbors.lanes import WIDTH
from fairframe._neighbors.leaves import Rows
from fairframe._tables.table import require_unchanged

# Among fewer rows, even the nearest are unlike each other. Among more, they cost more to find.
_LEAST_DRAWN = 2_048
# Parts share a block of up to so many rows, since each step has a fixed cost for each block.
_SHARED_ROWS = 16_384
_ENOUGH_BLOCKS = 8  # But a small job is left in so many, to keep the cores busy.

Chunk = tuple[pl.DataFrame, Counts]  # Rows, and the subgroup of each or -1.


@dataclass(frozen=True)
class Cut:
    """How one subgroup's rows and quota are shared among equal blocks, in row order."""

    size: int
    quota: int
    used: int  # How many of its rows are in a block. If not all, they are drawn at random.
    n_blocks: int

    @classmethod
    def of(cls, size: int, quota: int, block_rows: int | None, thins: bool) -> "Cut":
        """If a method `thins`, it is shown no more rows than it has to make."""
        used, n_blocks = size, -(-size // (block_rows or size))
        if thins and block_rows:
            used = min(size, max(quota, _LEAST_DRAWN))
            n_blocks = max(used // _LEAST_DRAWN, -(-used // block_rows))
        # One row can be copied, but not interpolated.
        return cls(size, quota, used, min(n_blocks, max(1, used // 2)))

    def size_of(self, block: int) -> int:
        return (block + 1) * self.used // self.n_blocks - block * self.used // self.n_blocks

    def quota_of(self, block: int) -> int:
        return (block + 1) * self.quota // self.n_blocks - block * self.quota // self.n_blocks


class _Dealer(NamedTuple):
    """Each array has a place for every subgroup."""

    sizes: Counts
    used: Counts
    n_parts: Counts
    first_parts: Counts
    seen: Counts  # Rows so far,
    taken: Counts  # and those of them that went to a part.


def stream_blocks(
    chunks: Iterable[Chunk], cuts: Mapping[int, Cut], traits: Traits, seed: int, shares: bool
) -> Iterator[Block]:
    """Each block that has a quota, as soon as its last row is read. So chunks never show.

    Each block of a `Cut` is a part here. With `shares`, small parts share a block.
    """
    if not cuts:
        return
    dealer, listed = _Dealer(*np.zeros((6, max(cuts) + 1), dtype=np.int64)), list[list[int]]()
    for at, cut in cuts.items():
        dealer.sizes[at], dealer.used[at] = cut.size, cut.used
        dealer.n_parts[at], dealer.first_parts[at] = cut.n_blocks, len(listed)
        listed += [[at, cut.size_of(n), cut.quota_of(n), n] for n in range(cut.n_blocks)]
    subgroups, sizes, quotas, numbers = np.array(listed).T
    firsts = _first_parts(np.maximum(np.maximum(sizes, quotas // 4), WIDTH), quotas, shares)
    n_missing = np.add.reduceat(sizes, firsts[:-1])
    pieces: dict[int, list[tuple[pl.DataFrame, Counts, Rows]]] = defaultdict(list)

    def finished(at: int) -> Block:
        frames, positions, of_rows = zip(*pieces.pop(at), strict=True)
        own, rows = slice(firsts[at], firsts[at + 1]), pl.concat(frames, rechunk=True)
        parts = Parts(subgroups[own], sizes[own], quotas[own])
        block = Block(rows, np.concatenate(positions), parts, int(numbers[own][0]), traits)
        is_in_order = len(frames) == 1 or subgroups[own][0] == subgroups[own][-1]
        return block if is_in_order else block.take(_by_part(np.concatenate(of_rows)), parts)

    random, offset = np.random.default_rng(seed).spawn(2)[1], 0  # Apart from every other stream.
    for chunk, of_rows in chunks:
        parts = np.empty(chunk.height, dtype=np.int32)
        _deal(dealer, np.array(of_rows, np.int64), random.random(chunk.height), parts)
        rows, blocks = _by_part(parts), []
        edges = np.searchsorted(parts[rows], firsts)
        for at in np.flatnonzero(np.diff(edges) * quotas[firsts[:-1]]).tolist():
            own = rows[edges[at] : edges[at + 1]]
            pieces[at].append((chunk[pl.Series(own.astype(np.uint32))], offset + own, parts[own]))
            n_missing[at] -= len(own)
            if not n_missing[at]:
                blocks.append(finished(at))
        offset += chunk.height
        yield from sorted(blocks, key=lambda block: block.positions.max())
    require_unchanged(bool((dealer.seen == dealer.sizes)[list(cuts)].all()))


def _first_parts(costs: Counts, quotas: Counts, shares: bool) -> Counts:
    """Of each block, and the end of the last. A part that owes nothing is alone, to be skipped."""
    capacity = np.clip(costs.sum() // _ENOUGH_BLOCKS, 2 * _LEAST_DRAWN, _SHARED_ROWS) * shares
    firsts, room = [], 0
    for at, cost in enumerate(np.where(quotas > 0, costs, _SHARED_ROWS).tolist()):
        if cost > room:
            firsts.append(at)
            room = capacity
        room -= cost
    return np.array([*firsts, len(costs)])


def _by_part(parts: Rows) -> Counts:
    """The rows that are in a part, part by part."""
    rows = np.flatnonzero(parts >= 0)
    narrow = parts[rows].astype(np.min_scalar_type(parts.max(initial=0)))  # For a radix sort.
    return rows[np.argsort(narrow, kind="stable")]


@kernel
def _deal(dealer: _Dealer, subgroups: Counts, chances: Floats, parts: Rows) -> None:
    """Fill in each row's part, or -1. Any `used` rows are as likely (Knuth's Algorithm S)."""
    sizes, used, n_parts, first_parts, seen, taken = dealer
    for row, at in enumerate(subgroups):
        parts[row] = -1
        if 0 <= at < len(sizes):
            if chances[row] * max(sizes[at] - seen[at], 0) < used[at] - taken[at]:
                taken[at] += 1
                parts[row] = first_parts[at] + (taken[at] * n_parts[at] - 1) // used[at]
            seen[at] += 1
