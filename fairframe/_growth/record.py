"""The JSON record of a rebalance. A stored format: docs/rebalancing.md describes it."""

from collections import defaultdict
from typing import Any

import polars as pl

from fairframe import __version__
from fairframe._groups.targets import shown
from fairframe._growth.job import Job
from fairframe._growth.picks import PlannedTable
from fairframe._output.stored import Format

RECORD = Format("record", version=1)
_ROLES = ("numbers", "categories", "identifiers", "ignored", "whole", "stepped")


def write_record(
    job: Job, table: PlannedTable, blocks: list[dict[str, Any]], n_breaking: list[int], **facts: Any
) -> None:
    census, traits, blocks_of = table.census, table.traits, defaultdict(list)
    for findings in blocks:
        parts = pl.DataFrame(findings).drop("block").filter(pl.col("added") > 0)
        for part in parts.iter_rows(named=True):
            blocks_of[part.pop("subgroup")].append(part)
    numbers = sorted(blocks_of)
    subgroups = census.parts_of(pl.Series(numbers, dtype=pl.Int64))
    subgroups = subgroups.with_columns(census.structs(subgroups["group"]))
    record = {
        "fairframe_version": __version__,
        "options": job.options(),
        "rows": census.n_rows,
        **facts,
        "columns": {
            **{role: getattr(traits.roles, role) for role in _ROLES},
            "ordered": traits.ties.ordered,
            "moved": traits.ties.moving if job.method.keeps_ties else traits.roles.numbers,
            "move": traits.ties.free,
        },
        "ties": [
            {"kind": tie.kind, "columns": tie.columns, "text": str(tie)}
            for tie in (traits.ties.listed if job.method.keeps_ties else ())
        ],
        "rules": [
            {"text": rule.text, "rows_breaking": count}
            for rule, count in zip(job.rules, n_breaking, strict=True)
        ],
        "plan": table.replay.targets(table.plan) if table.replay else shown(table.plan, census),
        "subgroups": [
            subgroup | _totals(blocks_of[number])
            for number, subgroup in zip(numbers, subgroups.iter_rows(named=True), strict=True)
        ],
    }
    RECORD.dump(record, job.record)


def _totals(blocks: list[dict[str, Any]]) -> dict[str, Any]:
    """Numbers are summed over a subgroup's blocks; eps is listed for each."""
    totals: dict[str, Any] = {
        name: [block[name] for block in blocks] if name == "eps" else sum(b[name] for b in blocks)
        for name in blocks[0]
    }
    rows_per_parent = totals["added"] / totals["parents"] if "parents" in totals else None
    return {"blocks": len(blocks), **totals, "rows_per_parent": rows_per_parent}
