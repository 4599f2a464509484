"""The weights under which every group has its target ratio."""

from typing import Any

import polars as pl

from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP, by_subgroup
from fairframe._groups.spec import Spec
from fairframe._groups.sql import query
from fairframe._groups.targets import RULES, Target, warn_of_groups_left_alone
from fairframe._tables.base import AnyTable, Extension
from fairframe._tables.table import open_table, require_unchanged

WEIGHT_RULES = ("independence", "class", *RULES)


def weighted(table: AnyTable, spec: Spec, target: Target, name: str) -> Any:
    """The table, with each row's weight in a column called `name`."""

    def prepare() -> Extension:
        census = Census.take(table, spec)
        weight = _weight(census, target).alias(name)

        def weigh(rows: pl.DataFrame, _: object) -> pl.DataFrame:
            weights = census.by_row(open_table(rows), weight).collect()
            require_unchanged(not weights.to_series().has_nulls())
            return weights

        return weigh

    return table.extended(spec.names, {name: pl.Float64()}, prepare)


def _weight(census: Census, target: Target) -> pl.Expr:
    """The weight of each of `census.cells`."""
    plan = target.plan(census)
    if target.rule in (*RULES, "given"):
        warn_of_groups_left_alone(census, plan)
    sides = query("FROM _fair_weights('plan', $rule)", {"rule": target.rule}, plan=plan)
    return pl.lit(pl.Series(by_subgroup(sides, "weight"))).gather(SUBGROUP).fill_null(1)
