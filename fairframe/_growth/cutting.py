"""Cuts the subgroups that grow into blocks, as the table streams past."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._growth.block import Block, Traits
from fairframe._growth.parts import Counts, Parts
from fairframe._neighbors.jit import kernel
from fairframe._neighbors.lanes import WIDTH
from fairframe._tables.table import require_unchanged

_LEAST_DRAWN = 2_048
_MOST_DRAWN = 4_096  # In one block. The cost of finding a row's neighbours grows with the block.
_SHARED_ROWS = 8_192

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
        used, most = size, block_rows or size
        if thins and block_rows:
            used, most = min(size, max(quota, _LEAST_DRAWN)), min(most, _MOST_DRAWN)
        # One row can be copied, but not interpolated.
        return cls(size, quota, used, min(-(-used // most), max(1, used // 2)))

    def size_of(self, block: int) -> int:
        return (block + 1) * self.used // self.n_blocks - block * self.used // self.n_blocks

    def quota_of(self, block: int) -> int:
        return (block + 1) * self.quota // self.n_blocks - block * self.quota // self.n_blocks


def stream_blocks(
    chunks: Iterable[Chunk], cuts: Mapping[int, Cut], traits: Traits, seed: int, shares: bool
) -> Iterator[Block]:
    """Each block that has a quota, as soon as its last row is read. So chunks never show.

    With `shares`, small subgroups share a block.
    """
    if not cuts:
        return
    layout = _Layout.of(cuts, shares)
    pieces = defaultdict(list)
    n_missing, offset = np.add.reduceat(layout.parts.sizes, layout.firsts[:-1]), 0
    seen, taken = np.zeros((2, len(layout.shapes)), dtype=np.int64)
    key = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)
    for chunk, subgroups in chunks:
        parts = np.empty(chunk.height, dtype=np.int32)
        _deal(
            np.array(subgroups, np.int64),
            layout.shapes,
            key + np.uint64(offset),
            seen,
            taken,
            parts,
        )
        rows = np.flatnonzero(parts >= 0)
        rows = rows[np.argsort(parts[rows].astype(layout.narrow), kind="stable")]
        parts = parts[rows]
        edges, finished = np.searchsorted(parts, layout.firsts), []
        for block in np.flatnonzero((edges[1:] > edges[:-1]) & layout.is_wanted).tolist():
            own = slice(edges[block], edges[block + 1])
            frame = chunk[pl.Series(rows[own].astype(np.uint32))]
            pieces[block].append((frame, offset + rows[own], parts[own]))
            n_missing[block] -= frame.height
            if not n_missing[block]:
                finished.append(layout.block(block, pieces.pop(block), traits))
        offset += chunk.height
        yield from sorted(finished, key=lambda block: block.positions.max())
    require_unchanged(bool((seen == layout.shapes[:, 0])[list(cuts)].all()))


@dataclass(frozen=True)
class _Layout:
    """Every part of every block, known before a row is read."""

    shapes: Counts  # For each subgroup: its size, rows used, number of parts and first part.
    parts: Parts
    numbers: list[int]  # Each part's place in its subgroup.
    firsts: Counts  # Each block's first part, and the end of the last.

    @classmethod
    def of(cls, cuts: Mapping[int, Cut], shares: bool) -> "_Layout":
        shapes = np.zeros((max(cuts) + 1, 4), dtype=np.int64)
        parts, firsts, room = list[tuple[int, int, int, int]](), list[int](), 0
        for subgroup, cut in sorted(cuts.items(), key=lambda item: item[1].n_blocks > 1):
            shapes[subgroup] = cut.size, cut.used, cut.n_blocks, len(parts)
            for number in range(cut.n_blocks):
                size, quota = cut.size_of(number), cut.quota_of(number)
                cost = (
                    max(size, quota // 4, WIDTH) if shares and cut.n_blocks == 1 else _SHARED_ROWS
                )
                if cost > room or cost > _SHARED_ROWS // 4:
                    firsts, room = [*firsts, len(parts)], _SHARED_ROWS * (cost <= _SHARED_ROWS // 4)
                parts.append((subgroup, size, quota, number))
                room -= cost
        *counts, numbers = np.array(parts).T
        return cls(shapes, Parts(*counts), numbers.tolist(), np.array([*firsts, len(parts)]))

    @property
    def narrow(self) -> np.dtype:
        return np.min_scalar_type(len(self.parts))  # For a radix sort.

    @property
    def is_wanted(self) -> NDArray[np.bool_]:
        return self.parts.quotas[self.firsts[:-1]] > 0

    def block(
        self, at: int, pieces: list[tuple[pl.DataFrame, Counts, np.ndarray]], traits: Traits
    ) -> Block:
        frames, *arrays = zip(*pieces, strict=True)
        rows, (positions, of_rows) = pl.concat(frames, rechunk=True), map(np.concatenate, arrays)
        own, every = slice(self.firsts[at], self.firsts[at + 1]), self.parts
        parts = Parts(every.subgroups[own], every.sizes[own], every.quotas[own])
        block = Block(rows, positions, parts, self.numbers[own.start], traits)
        if len(parts) > 1 and len(pieces) > 1:
            return block.take(np.argsort(of_rows.astype(self.narrow), kind="stable"), parts)
        return block


@kernel
def _deal(
    subgroups: Counts,
    shapes: Counts,
    key: np.uint64,
    seen: Counts,
    taken: Counts,
    parts: np.ndarray,
) -> None:
    """Fill in each row's part, or -1. Any `used` rows are as likely (Knuth's Algorithm S)."""
    for row, subgroup in enumerate(subgroups):
        parts[row] = -1
        if not 0 <= subgroup < len(shapes):
            continue
        size, used, n_parts = shapes[subgroup, 0], shapes[subgroup, 1], shapes[subgroup, 2]
        # SplitMix64 of the row's position, which no chunking can change.
        bits = (key + np.uint64(row)) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        chance, lacking = np.int64(bits >> np.uint64(11)) / 2.0**53, used - taken[subgroup]
        if lacking > 0 and chance * (size - seen[subgroup]) < lacking:
            taken[subgroup] += 1
            parts[row] = shapes[subgroup, 3] + (taken[subgroup] * n_parts - 1) // used
        seen[subgroup] += 1
