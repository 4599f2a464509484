"""One scan of a table, and what it tells: the groups, and which labels are favorable."""

from dataclasses import dataclass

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
        return cls.from_cells(count_cells(table, spec.columns(table)), spec)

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

    def usual_labels(self) -> pl.Series:
        """The commonest unfavorable value, then the commonest favorable one."""
        usage = self.cells.drop_nulls("favorable").group_by("favorable", "label")
        ranked = usage.agg(-pl.sum("_ff_n")).sort("favorable", "_ff_n", "label")
        return self.outcome.label.decode(ranked.unique("favorable", maintain_order=True)["label"])
