"""The JSON record of a rebalance. A stored format: docs/record.md describes it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import fields
from os import PathLike
from typing import Any

import polars as pl

import fairframe
from fairframe._columns.roles import Roles
from fairframe._groups.census import Census
from fairframe._tables.files.atomic import replacing

FORMAT_VERSION = 1


def write_record(
    path: str | PathLike[str],
    options: Mapping[str, Any],
    census: Census,
    plan: pl.DataFrame,
    roles: Roles,
    blocks: Iterable[tuple[int, dict[str, Any]]],
    changes: Mapping[str, int],
) -> None:
    """`blocks` pairs a subgroup's number with what was found in one of its blocks."""
    blocks_of = defaultdict(list)
    for subgroup, findings in blocks:
        blocks_of[subgroup].append(findings)
    numbers = sorted(blocks_of)
    groups = census.values(pl.Series(numbers, dtype=pl.Int64) // 2).iter_rows()
    record = {
        "format": "fairframe-record",
        "format_version": FORMAT_VERSION,
        "fairframe_version": fairframe.__version__,
        "options": options,
        "rows": census.n_rows,
        **changes,
        "columns": {role.name: getattr(roles, role.name) for role in fields(Roles)},
        "plan": census.show(plan).to_dicts(),
        "subgroups": [
            {
                "group": dict(zip(census.grouping.sensitive, values, strict=True)),
                "favorable": bool(subgroup % 2),
                **_totals(blocks_of[subgroup]),
            }
            for subgroup, values in zip(numbers, groups, strict=True)
        ],
    }
    with replacing(path) as draft:
        draft.write_text(json.dumps(record, indent=2, default=_plain) + "\n", encoding="utf-8")


def _totals(blocks: list[dict[str, Any]]) -> dict[str, Any]:
    """Counts are summed over a subgroup's blocks; eps is listed for each."""
    totals: dict[str, Any] = {
        name: [block[name] for block in blocks] if name == "eps" else sum(b[name] for b in blocks)
        for name in blocks[0]
    }
    rows_per_parent = totals["added"] / totals["parents"] if "parents" in totals else None
    return {"blocks": len(blocks), **totals, "rows_per_parent": rows_per_parent}


def _plain(value: Any) -> Any:
    if isinstance(value, pl.DataFrame):
        return value.to_dicts()
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return value.tolist() if hasattr(value, "tolist") else str(value)
