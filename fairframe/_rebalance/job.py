"""One rebalance, from checked options to a stream of new rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import polars as pl
from tqdm import tqdm

from fairframe._errors import FairframeError, listing, warn
from fairframe._groups.census import Census
from fairframe._groups.grouping import Grouping
from fairframe._groups.plan import Target, warn_of_notes
from fairframe._neighbors.jit import in_parallel
from fairframe._options import FLAG
from fairframe._rebalance.assemble import assemble
from fairframe._rebalance.block import Block, Method, Recipe
from fairframe._rebalance.cutting import cut_subgroups, stream_blocks
from fairframe._rebalance.record import write_record
from fairframe._tables.roles import Overrides, Roles
from fairframe._tables.table import Table

PROVENANCE = ("parent_row", "neighbor_row")
_BATCH_ROWS = 2_048

Order = tuple[Block, int]  # A block and its quota.


@dataclass(frozen=True)
class Job:
    grouping: Grouping
    target: Target
    overrides: Overrides
    method: Method
    seed: int
    provenance: bool
    block_rows: int | None
    max_growth: float
    record: str | PathLike[str] | None
    progress: bool
    options: dict[str, Any]  # As the record shows them.

    def originals(self, table: Table) -> pl.LazyFrame:
        """The table's own rows, with the columns that the result adds."""
        lineage = [pl.lit(None, pl.Int64).alias(name) for name in PROVENANCE if self.provenance]
        return table.rows.with_columns(pl.lit(False).alias(FLAG), *lineage)

    def new_rows(self, table: Table) -> Iterator[pl.DataFrame]:
        """Read the table, and make its synthetic rows a batch at a time."""
        census = Census.take(table, self.grouping)
        plan = self.plan(census)
        roles = self.roles(table, census)
        cuts = cut_subgroups(plan, self.block_rows)
        blocks = stream_blocks(table, census, cuts, roles)
        orders = ((block, cuts[block.subgroup].quota_of(block.number)) for block in blocks)
        total, findings = sum(cut.quota for cut in cuts.values()), []
        with tqdm(total=total, unit=" rows", unit_scale=True, disable=not self.progress) as bar:
            for rows, found in in_parallel(self.grow, _batches(orders)):
                findings += found
                bar.update(rows.height)
                yield rows
        if self.record is not None:
            write_record(self.record, self.options, census, plan, roles, findings)

    def plan(self, census: Census) -> pl.DataFrame:
        plan = self.target.plan(census)
        n_added = sum(plan["add_favorable"]) + sum(plan["add_unfavorable"])
        if n_added > self.max_growth * census.n_rows:
            raise FairframeError(
                f"The plan adds {n_added:,} rows to {census.n_rows:,}, more than "
                f'{self.max_growth:g} times the table. Try target="overall", or raise max_growth.'
            )
        warn_of_notes(census, plan)
        return plan

    def roles(self, table: Table, census: Census) -> Roles:
        roles = Roles.of(table, self.overrides, census.n_rows)
        if roles.identifiers:
            warn(
                f"Taken for identifiers, and null in new rows: {listing(roles.identifiers)}. "
                "Name them in ignore to agree, or in keep to use them as features."
            )
        return roles

    def grow(self, orders: list[Order]) -> tuple[pl.DataFrame, list[tuple[int, dict[str, Any]]]]:
        """The new rows of some blocks, and what was found in each, by subgroup."""
        grown = [(b, self.method(b, quota, b.random(self.seed))) for b, quota in orders]
        added = {FLAG: np.ones(sum(quota for _, quota in orders), dtype=bool)}
        if self.provenance:
            lineage = [block.positions[[made.parents, made.neighbors]] for block, made in grown]
            added |= dict(zip(PROVENANCE, np.concatenate(lineage, axis=1), strict=True))
        findings = [(block.subgroup, _findings(block, made)) for block, made in grown]
        return assemble(grown).hstack(pl.DataFrame(added)), findings


def _findings(block: Block, made: Recipe) -> dict[str, Any]:
    n_parents = int(np.count_nonzero(np.bincount(made.parents)))
    return {"rows": len(block), "added": len(made.parents), **made.findings, "parents": n_parents}


def _batches(orders: Iterable[Order]) -> Iterator[list[Order]]:
    """Small blocks travel together."""
    batch, n_rows = [], 0
    for block, quota in orders:
        batch.append((block, quota))
        n_rows += len(block) + quota
        if n_rows >= _BATCH_ROWS:
            yield batch
            batch, n_rows = [], 0
    if batch:
        yield batch
