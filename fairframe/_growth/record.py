"""The JSON record of a rebalance. A stored format: docs/record.md describes it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import polars as pl

from fairframe import __version__
from fairframe._columns.roles import Roles
from fairframe._groups.outcome import group_of, is_favorable
from fairframe._growth.driver import Findings
from fairframe._growth.job import Job
from fairframe._growth.picks import PlannedTable
from fairframe._output.stored import Format

RECORD = Format("record", version=1)


def write_record(
    job: Job, table: PlannedTable, blocks: Findings, changes: Mapping[str, int]
) -> None:
    census, blocks_of = table.census, defaultdict(list)
    for subgroup, findings in blocks:
        blocks_of[subgroup].append(findings)
    numbers = sorted(blocks_of)
    groups = census.structs(group_of(pl.Series(numbers, dtype=pl.Int64)))
    record = {
        "fairframe_version": __version__,
        "options": job.options(),
        "rows": census.n_rows,
        **changes,
        "columns": {role.name: getattr(table.roles, role.name) for role in fields(Roles)},
        "plan": census.show(table.plan),
        "subgroups": [
            {"group": group, "favorable": is_favorable(subgroup), **_totals(blocks_of[subgroup])}
            for subgroup, group in zip(numbers, groups, strict=True)
        ],
    }
    RECORD.dump(record, job.record)


def _totals(blocks: list[dict[str, Any]]) -> dict[str, Any]:
    """Counts are summed over a subgroup's blocks; eps is listed for each."""
    totals: dict[str, Any] = {
        name: [block[name] for block in blocks] if name == "eps" else sum(b[name] for b in blocks)
        for name in blocks[0]
    }
    rows_per_parent = totals["added"] / totals["parents"] if "parents" in totals else None
    return {"blocks": len(blocks), **totals, "rows_per_parent": rows_per_parent}
