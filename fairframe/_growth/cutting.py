"""Cuts the subgroups that grow into blocks, as the table streams past."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.roles import Roles
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP, by_subgroup
from fairframe._growth.block import Block
from fairframe._tables.table import Table, open_table, require_unchanged

_CHUNK_ROWS = 1 << 17


@dataclass(frozen=True)
class Cut:
    """How one subgroup's rows and quota are shared among equal blocks, in row order."""

    size: int
    quota: int
    block_rows: int | None

    @property
    def n_blocks(self) -> int:
        wanted = -(-self.size // (self.block_rows or self.size))
        return min(wanted, max(1, self.size // 2))  # One row can be copied, but not interpolated.

    def end_of(self, block: int) -> int:
        """How many of the subgroup's rows lie in this block or before it."""
        return (block + 1) * self.size // self.n_blocks

    def quota_of(self, block: int) -> int:
        return (block + 1) * self.quota // self.n_blocks - block * self.quota // self.n_blocks


def cut_subgroups(plan: pl.DataFrame, block_rows: int | None) -> dict[int, Cut]:
    """The subgroups that a plan grows, by number."""
    counts = zip(by_subgroup(plan, "n").tolist(), by_subgroup(plan, "add").tolist(), strict=True)
    return {at: Cut(size, quota, block_rows) for at, (size, quota) in enumerate(counts) if quota}


def stream_blocks(
    table: Table, census: Census, cuts: Mapping[int, Cut], roles: Roles
) -> Iterator[Block]:
    """Each block that has a quota, as soon as its last row is read. So chunks never show."""
    if not cuts:
        return
    pieces: dict[int, list[tuple[pl.DataFrame, NDArray[np.int64]]]] = defaultdict(list)
    n_seen, n_done = dict.fromkeys(cuts, 0), dict.fromkeys(cuts, 0)
    offset = 0
    for chunk in table.rows.collect_batches(chunk_size=_CHUNK_ROWS):
        finished = []
        for subgroup, rows in _rows_by_subgroup(chunk, census, cuts):
            cut = cuts[subgroup]
            while len(rows) and n_seen[subgroup] < cut.size:
                number = n_done[subgroup]
                room = cut.end_of(number) - n_seen[subgroup]
                taken, rows = rows[:room], rows[room:]
                n_seen[subgroup] += len(taken)
                n_done[subgroup] += len(taken) == room
                if not cut.quota_of(number):
                    continue
                pieces[subgroup].append((chunk[taken], offset + taken.astype(np.int64)))
                if len(taken) == room:
                    frames, positions = zip(*pieces.pop(subgroup), strict=True)
                    together = pl.concat(frames, rechunk=True), np.concatenate(positions)
                    finished.append(Block(subgroup, number, *together, roles))
            n_seen[subgroup] += len(rows)
        offset += chunk.height
        yield from sorted(finished, key=lambda block: block.positions[-1])
    require_unchanged(offset == census.n_rows and all(n_seen[s] == cuts[s].size for s in cuts))


def _rows_by_subgroup(
    chunk: pl.DataFrame, census: Census, growing: Iterable[int]
) -> Iterator[tuple[int, NDArray[np.uint32]]]:
    numbered = census.by_row(open_table(chunk), SUBGROUP).with_row_index("row")
    wanted = numbered.filter(pl.col("subgroup").is_in(list(growing)))
    found = wanted.collect().group_by("subgroup", maintain_order=True).agg("row")
    for subgroup, rows in zip(found["subgroup"], found["row"], strict=True):
        yield subgroup, rows.to_numpy()
