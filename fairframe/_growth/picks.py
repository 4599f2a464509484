"""For methods that look beyond one block: the table as a whole, and what they choose in it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import polars as pl

from fairframe._columns.amounts import Counts, Flags, Floats, Places
from fairframe._errors import warn
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP, is_favorable
from fairframe._groups.spec import Spec
from fairframe._growth.block import Block, Parts
from fairframe._growth.traits import Traits
from fairframe._options import RELABELED
from fairframe._tables.table import Table


def subgroups_of(table: Table, census: Census) -> Counts:
    """Each row's subgroup, or -1 where its label is null."""
    numbers = census.by_row(table, SUBGROUP).collect().to_series()
    return (numbers.fill_null(-1) if numbers.has_nulls() else numbers).to_numpy()


class Replay(Protocol):
    """Tuned targets on one table. They settle new rows by parent, and a plan by subgroup."""

    def plan(self, relabels: bool) -> pl.DataFrame: ...

    def targets(self, plan: pl.DataFrame) -> pl.DataFrame:
        """That plan as its user sees it."""

    def draws(self, rows: pl.DataFrame) -> Counts:
        """For each row, n for n favorable new rows, or -n for unfavorable ones."""

    def turned(self, rows: pl.DataFrame, draws: Counts, subgroups: Counts) -> pl.DataFrame:
        """The rows with the labels of their new rows, and with whatever follows from a label."""


def new_labels(draws: Counts, subgroups: Counts) -> Counts:
    """1 or -1 where a row's `Replay.draws` have another label than its own, and 0 elsewhere."""
    return np.sign(draws) * ((draws > 0) != is_favorable(subgroups))


@dataclass
class PlannedTable:
    """A table and its plan. Nothing is read until a method asks for it."""

    source: Table
    spec: Spec
    census: Census
    plan: pl.DataFrame
    traits: Traits
    seed: int
    block_rows: int | None
    replay: Replay | None

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed).spawn(1)[0]  # Apart from every block's stream.

    @cached_property
    def subgroups(self) -> Counts:
        assert not self.source.is_lazy, "Two reads of a LazyFrame may not line up."
        return subgroups_of(self.source, self.census)

    def by_subgroup(self, what: str) -> Counts:
        """The plan's `n`, `add`, `drop` or `relabel`, by subgroup."""
        return self.plan[what].to_numpy()

    def line_up(self, quotas: Counts, keys: Floats | None = None) -> tuple[Places, Parts]:
        """The rows of each subgroup that has a quota, from the lowest key. Ties fall at random."""
        rows = self.random.permutation(np.flatnonzero(np.append(quotas, 0)[self.subgroups]))
        if keys is not None:
            rows = rows[np.argsort(keys[rows], kind="stable")]
        narrow = self.subgroups[rows].astype(np.min_scalar_type(len(quotas)))  # For a radix sort.
        wanted = np.flatnonzero(quotas)
        parts = Parts(wanted, self.by_subgroup("n")[wanted], quotas[wanted])
        return rows[np.argsort(narrow, kind="stable")], parts

    def pick(self, quotas: Counts, keys: Floats | None = None) -> Counts:
        """How often each row is picked in that order. A quota above the size goes round again."""
        rows, parts = self.line_up(quotas, keys)
        return np.bincount(rows[parts.first(np.arange(len(rows)))], minlength=self.census.n_rows)


@dataclass(frozen=True)
class RowPicks:
    """Each array has a place for every row of the table."""

    draws: Counts | None = None  # How often the row is a parent. None leaves that to each block.
    dropped: Flags | None = None
    relabeled: Counts | None = None  # 1 to turn favorable, -1 to turn unfavorable, 0 to stay.

    @property
    def counts(self) -> dict[str, int]:
        marks = {"dropped": self.dropped, "relabeled": self.relabeled}
        return {name: 0 if of is None else int(np.count_nonzero(of)) for name, of in marks.items()}

    def announce(self, method: str, n_rows: int) -> None:
        """Real rows are never lost or changed in silence."""
        for verb, count in self.counts.items():
            if count:
                flagged = f" The column {RELABELED} flags them." if verb == "relabeled" else ""
                warn(f"method={method!r} {verb} {count:,} of the table's {n_rows:,} rows.{flagged}")

    def drawn(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """The blocks that hold parents, each with its draws and the quotas that they add up to."""
        assert self.draws is not None
        for block in blocks:
            draws = self.draws[block.positions]
            if draws.any():
                parts = replace(block.parts, quotas=block.parts.total(draws))
                yield replace(block, parts=parts, draws=draws)

    def apply(self, rows: pl.DataFrame, census: Census) -> pl.DataFrame:
        """The table's own rows, less the dropped and with the new labels."""
        if self.relabeled is not None:
            name, flags = census.outcome.name, pl.Series(RELABELED, self.relabeled != 0)
            turned = census.usual_labels().gather((self.relabeled > 0).astype(np.uint32))
            labels = turned.zip_with(flags, rows.get_column(name)).alias(name)
            rows = rows.with_columns(labels, flags)
        return rows if self.dropped is None else rows.filter(~self.dropped)
