"""One rebalance: its checked options, and the steps that any engine takes with them."""

from dataclasses import dataclass
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from fairframe import _options as default
from fairframe._columns.roles import Overrides, Roles
from fairframe._errors import FairframeError, listing, require, suggestion, warn
from fairframe._groups.census import Census
from fairframe._groups.grouping import Grouping
from fairframe._groups.plan import Target, warn_of_notes
from fairframe._options import FLAG, RELABELED, Bins, Names, require_count
from fairframe._rebalance.assemble import assemble
from fairframe._rebalance.block import Block, Finished, Recipe
from fairframe._rebalance.distance import HvdmRoles
from fairframe._rebalance.methods import Method, find_method
from fairframe._tables.table import Table

PROVENANCE = ("parent_row", "neighbor_row")
_NOT_RECORDED = ("cls", "table", "record", "progress")

Order = tuple[Block, int]  # A block and its quota.
Findings = list[tuple[int, dict[str, Any]]]  # For each block, with its subgroup's number.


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
    distance: str = default.DISTANCE

    @classmethod
    def of(
        cls,
        table: Table,
        sensitive: Names,
        label: str,
        *,
        favorable: Any = None,
        method: Any = default.METHOD,
        target: Any = default.TARGET,
        seed: int = 0,
        bins: Bins = None,
        ignore: Names = (),
        categorical: Names = (),
        keep: Names = (),
        distance: str = default.DISTANCE,
        provenance: bool = False,
        block_rows: int | None = default.BLOCK_ROWS,
        min_share: float = default.MIN_SHARE,
        max_groups: int = default.MAX_GROUPS,
        max_growth: float = default.MAX_GROWTH,
        record: str | PathLike[str] | None = None,
        progress: bool = False,
    ) -> "Job":
        """Check the options of `rebalance` against a table's schema. No row is read."""
        options = {name: value for name, value in locals().items() if name not in _NOT_RECORDED}
        require_count("seed", seed)
        if block_rows is not None:
            require_count("block_rows", block_rows, least=2)
        is_factor = isinstance(max_growth, Real) and max_growth >= 0
        require(is_factor, "max_growth", max_growth, "0 or more")
        if distance not in default.DISTANCES:
            hint = suggestion(distance, default.DISTANCES)
            raise FairframeError(f"distance={distance!r} is unknown. {hint}")
        table.require_free(FLAG, "Rebalance the original rows instead, or drop that column first.")
        grouping = Grouping.of(table, sensitive, label, favorable, bins, categorical, max_groups)
        goal, found = Target.of(target, grouping, min_share), find_method(method, grouping)
        found.check_target(goal, method)
        for name in [*PROVENANCE * bool(provenance), *[RELABELED] * found.relabels]:
            table.require_free(name)
        return cls(
            grouping=grouping,
            target=goal,
            overrides=Overrides.of(table, grouping, ignore, keep),
            method=found,
            seed=seed,
            provenance=provenance,
            block_rows=block_rows,
            max_growth=max_growth,
            record=record,
            progress=progress,
            options=options | {"sensitive": grouping.sensitive, "target": goal.goal},
            distance=distance,
        )

    def originals(self, table: Table) -> pl.LazyFrame:
        """The table's own rows, with the columns that the result adds."""
        flags = [pl.lit(False).alias(name) for name in [FLAG, *[RELABELED] * self.method.relabels]]
        lineage = [pl.lit(None, pl.Int64).alias(name) for name in PROVENANCE if self.provenance]
        return table.rows.with_columns(*flags, *lineage)

    def plan(self, census: Census) -> pl.DataFrame:
        plan = self.target.plan(census)
        if self.method.sizes:
            plan = self.method.sizes(plan, census)
        n_added = sum(plan["add_favorable"]) + sum(plan["add_unfavorable"])
        if n_added > self.max_growth * census.n_rows:
            remedy = "another method" if self.method.own_targets else 'target="overall"'
            raise FairframeError(
                f"The plan adds {n_added:,} rows to {census.n_rows:,}, more than "
                f"{self.max_growth:g} times the table. Try {remedy}, or raise max_growth."
            )
        warn_of_notes(census, plan)
        return plan

    def roles(self, table: Table, census: Census) -> Roles:
        roles = Roles.of(table, self.overrides, census.n_rows)
        if roles.identifiers and self.method.grow:
            warn(
                f"Taken for identifiers, and null in new rows: {listing(roles.identifiers)}. "
                "Name them in ignore to agree, or in keep to use them as features."
            )
        return HvdmRoles.learn(roles, table, census) if self.distance == "hvdm" else roles

    def grow(self, orders: list[Order]) -> tuple[pl.DataFrame, Findings]:
        """The new rows of some blocks, and what was found in each."""
        assert self.method.grow, "This method adds no rows."
        grown = [(b, self.method.grow(b, quota, b.random(self.seed))) for b, quota in orders]
        if recipes := [(block, made) for block, made in grown if isinstance(made, Recipe)]:
            rows = assemble(recipes)
        else:
            rows = pl.concat(made.rows for _, made in grown if isinstance(made, Finished))
        rows = rows.hstack([pl.Series(FLAG, np.ones(rows.height, dtype=bool))])
        if self.provenance:
            rows = rows.hstack(pl.concat(_lineage(block, made) for block, made in grown))
        return rows, [(block.subgroup, _findings(block, made)) for block, made in grown]


def _lineage(block: Block, made: Recipe | Finished) -> pl.DataFrame:
    """A copy has no neighbour, and a generator's row has no parent either."""
    if isinstance(made, Recipe):
        columns = [block.positions[made.parents], block.positions[made.neighbors]]
        return pl.DataFrame(dict(zip(PROVENANCE, columns, strict=True)))
    unknown = pl.Series(dtype=pl.Int64).clear(made.rows.height)
    parents = unknown if made.parents is None else block.positions[made.parents]
    return pl.DataFrame(dict(zip(PROVENANCE, [parents, unknown], strict=True)))


def _findings(block: Block, made: Recipe | Finished) -> dict[str, Any]:
    if made.parents is None:
        return {"rows": len(block), "added": made.rows.height}
    n_parents = int(np.count_nonzero(np.bincount(made.parents)))
    found = made.findings if isinstance(made, Recipe) else {}
    return {"rows": len(block), "added": len(made.parents), **found, "parents": n_parents}
