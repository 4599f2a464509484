"""The weights under which every group has its target ratio."""

from typing import Any

import polars as pl

from fairframe._groups import targets
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP
from fairframe._groups.spec import Spec
from fairframe._groups.sql import query
from fairframe._groups.targets import RULES, Target
from fairframe._tables.base import AnyTable, Extension
from fairframe._tables.table import open_table, require_unchanged, values_of

WEIGHT_RULES = ("independence", "class", *RULES)


def weighted(table: AnyTable, spec: Spec, target: Target, name: str) -> Any:
    """The table, with each row's weight in a column called `name`, times any that it has."""
    own = spec.roles.weight

    def prepare() -> Extension:
        census = Census.take(table, spec)
        weight = _weight(census, target).alias(name)

        def weigh(rows: pl.DataFrame, _: object) -> pl.DataFrame:
            weights = census.by_row(open_table(rows), weight).collect()
            require_unchanged(not weights.to_series().has_nulls())
            return weights if own is None else weights * values_of(rows, own).cast(pl.Float64)

        return weigh

    return table.extended([*spec.names, own] if own else spec.names, {name: pl.Float64()}, prepare)


def _weight(census: Census, target: Target) -> pl.Expr:
    """The weight of each of `census.cells`."""
    plan = target.plan(census)
    found = query("FROM _fair_weights('plan', $rule)", {"rule": target.rule}, plan=plan)
    factors = found["factor"].fill_null(1)
    if target.rule in (*RULES, "given"):
        targets.warn_of_groups_left_alone(census, plan)
        targets.warn_of_shifted_share(census, factors.to_numpy(), target.rule != "overall")
    return pl.lit(factors).gather(SUBGROUP).fill_null(1)
