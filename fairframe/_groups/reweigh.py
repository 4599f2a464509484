"""Weights in place of new rows: the table stays as it is, and a model is told what counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairframe import _options as default
from fairframe._errors import FairframeError, suggestion
from fairframe._groups.census import SUBGROUP, Census
from fairframe._groups.grouping import Grouping
from fairframe._groups.plan import RULES, Target, warn_of_notes
from fairframe._groups.sql import query
from fairframe._options import Bins, Names
from fairframe._tables.deferred import deferred
from fairframe._tables.table import open_anywhere, open_table

WEIGHT = "weight"
_OWN_RULES = ("independence", "class")


def reweigh(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    favorable: Any = None,
    target: Any = "independence",
    bins: Bins = None,
    categorical: Names = (),
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
) -> Any:
    """Add a `weight` column under which every group has the same ratio of labels.

    Pass it to a model as `sample_weight`. A row with a null label has weight 1.

    Parameters
    ----------
    data, sensitive, label, favorable, bins, categorical, min_share, max_groups
        As in `rebalance`.
    target
        `"independence"` (Calders et al. 2009) keeps each group's total weight, and gives it the
        whole table's ratio. Any target of `rebalance` weights up the rows that it would add to.
        `"class"` gives both labels the same total weight, whatever the groups.

    Returns
    -------
    polars.DataFrame or polars.LazyFrame
        A LazyFrame gives a LazyFrame, and nothing is read before it runs.
        A Spark frame gives a Spark frame.

    Examples
    --------
    >>> loans = pl.DataFrame({"sex": list("FFFMMM"), "repaid": [1, 0, 0, 1, 1, 0]})
    >>> reweigh(loans, "sex", "repaid")["weight"].to_list()
    [1.5, 0.75, 0.75, 0.75, 0.75, 1.5]
    """
    table = open_anywhere(data)
    table.require_free(WEIGHT)
    grouping = Grouping.of(table, sensitive, label, favorable, bins, categorical, max_groups)
    weighing = Weighing.of(target, grouping, min_share)
    if not table.is_local:
        from fairframe._spark.reweigh import reweigh_on_spark

        return reweigh_on_spark(table, grouping, weighing)

    def batches() -> Iterator[pl.DataFrame]:
        census = Census.take(table, grouping)
        weight = weighing.weight(census)
        # Each batch is weighed as it comes, since a second read might come in another order.
        for rows in table.rows.collect_batches() if table.is_lazy else [table.rows.collect()]:
            yield rows.hstack(census.by_row(open_table(rows), weight).collect())

    if table.is_lazy:
        return deferred(batches, pl.Schema({**table.schema, WEIGHT: pl.Float64()}))
    return pl.concat(batches())


@dataclass(frozen=True)
class Weighing:
    """From any engine's census to the weights. No row is read here."""

    rule: str
    target: Target

    @classmethod
    def of(cls, target: Any, grouping: Grouping, min_share: float) -> "Weighing":
        rule = target if isinstance(target, str) and "." not in target else "given"
        if rule is target and rule not in (rules := (*_OWN_RULES, *RULES)):
            raise FairframeError(f"target={target!r} is unknown. {suggestion(target, rules)}")
        return cls(
            rule, Target.of("overall" if rule in _OWN_RULES else target, grouping, min_share)
        )

    def by_group(self, census: Census) -> pl.DataFrame:
        """`group`, `weight_favorable` and `weight_unfavorable`, in the order of the groups."""
        plan = self.target.plan(census)
        if self.rule not in _OWN_RULES:
            left_alone = pl.col("note").str.starts_with("left alone")  # Weights double no table.
            warn_of_notes(census, plan.with_columns(note=pl.when(left_alone).then("note")))
        return query("FROM _fair_weights('plan', $rule)", {"rule": self.rule}, plan=plan)

    def weight(self, census: Census) -> pl.Expr:
        """The weight of each of `census.cells`."""
        sides = self.by_group(census).select("weight_unfavorable", "weight_favorable")
        return (
            pl.lit(pl.Series(sides.to_numpy().ravel())).gather(SUBGROUP).fill_null(1).alias(WEIGHT)
        )
