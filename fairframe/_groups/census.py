"""One scan of a table, and what it tells: the groups, and which labels are favorable."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fairframe._groups.group_set import GroupSet, numbered
from fairframe._groups.outcome import Outcome
from fairframe._groups.spec import Spec
from fairframe._groups.tally import count_cells
from fairframe._tables.base import AnyTable

_MEANINGS = """
    _fair_outcome(label) AS outcome, _fair_outcomes($wanted) AS wanted_outcomes,
    list_contains(wanted_outcomes, outcome) AS favorable
"""


@dataclass(frozen=True)
class Census(GroupSet):
    """The counts that plans and audits are made from.

    Its `cells` also have `label`, `outcome` (the label as plain text) and `favorable`, which is
    null for a null label.
    """

    outcome: Outcome

    @classmethod
    def take(cls, table: AnyTable, spec: Spec) -> "Census":
        """Count a table whose label must split it into favorable and unfavorable rows."""
        return cls.count(table, spec).checked()

    @classmethod
    def count(cls, table: AnyTable, spec: Spec) -> "Census":
        """Count a table, whatever its label holds."""
        roles, cut = spec.roles, spec.outcome.name if spec.outcome.cut else None
        keys = spec.columns(table)
        cells = count_cells(table, keys, roles.weight, count=roles.count, extremes_of=cut)
        return cls.from_cells(cells, spec)

    @classmethod
    def from_cells(cls, cells: pl.DataFrame, spec: Spec) -> "Census":
        """From any engine's row counts, `_ff_n`, by the columns of `Spec.columns`."""
        spec.outcome.refuse_many(cells["label"])
        cells = numbered(cells, spec.groups, _MEANINGS, wanted=spec.outcome.wanted)
        return cls(spec.groups, cells, spec.outcome)

    def checked(self) -> "Census":
        self.outcome.check(self.cells)
        return self

    def columns(self, table: AnyTable) -> list[pl.Expr]:
        return [*super().columns(table), self.outcome.column(table)]

    @cached_property
    def by_group(self) -> pl.DataFrame:
        """Each group's rows of either label, their weights `p` and `u`, and `is_unknown`."""
        n, w, favorable = pl.col("_ff_n"), pl.col("_ff_w"), pl.col("favorable")
        counts = self.cells.group_by("group").agg(
            pl.first("is_unknown"),
            n_favorable=n.filter(favorable).sum(),
            n_unfavorable=n.filter(~favorable).sum(),
            p=w.filter(favorable).sum(),
            u=w.filter(~favorable).sum(),
        )
        return counts.sort("group")

    def usual_labels(self) -> pl.Series:
        """An unfavorable value, then a favorable one: the commonest, or next to the cut-off."""
        if self.outcome.cut:
            sides = self.cells.drop_nulls("favorable").group_by("favorable")
            ends = sides.agg(low=pl.min("_ff_lowest"), high=pl.max("_ff_highest")).sort("favorable")
            is_above = pl.col("low") == pl.max("low")
            nearest = ends.select(label=pl.when(is_above).then("low").otherwise("high"))
            return self.outcome.label.decode(nearest.to_series())
        usage = self.cells.drop_nulls("favorable").group_by("favorable", "label")
        ranked = usage.agg(-pl.sum("_ff_n")).sort("favorable", "_ff_n", "label")
        return self.outcome.label.decode(ranked.unique("favorable", maintain_order=True)["label"])
