"""One scan of a table, and what it tells: the groups, the classes and their subgroups."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fairframe._errors import FairframeError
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
    null for a null label. `count` also numbers each cell's `class` and `subgroup`. The classes are
    unfavorable and favorable or, `is_by_class`, the label's own values in order.
    """

    outcome: Outcome
    is_by_class: bool = False
    n_classes: int = 2

    @classmethod
    def take(cls, table: AnyTable, spec: Spec) -> "Census":
        """Count a table whose label must split it into classes."""
        return cls.count(table, spec).checked()

    @classmethod
    def count(cls, table: AnyTable, spec: Spec) -> "Census":
        """Count a table, whatever its label holds."""
        roles, cut = spec.roles, spec.outcome.name if spec.outcome.cut else None
        keys = spec.columns(table)
        cells = count_cells(table, keys, roles.weight, count=roles.count, extremes_of=cut)
        cells = cls.from_cells(cells, spec).cells
        number, n_classes = pl.col("favorable").cast(pl.Int64), 2
        if is_by_class := spec.outcome.is_by_class(cells):
            words = cells.select(pl.col("outcome").drop_nulls().unique())
            as_number = pl.col("outcome").cast(pl.Float64, strict=False)
            ordered = words.sort(as_number, "outcome", nulls_last=True).to_series()
            n_classes = len(ordered)
            number = pl.col("outcome").replace_strict(ordered, pl.int_range(n_classes, eager=True))
        subgroup = pl.col("group") * n_classes + number
        cells = cells.with_columns(number.alias("class"), subgroup=subgroup)
        return cls(spec.groups, cells, spec.outcome, is_by_class, n_classes)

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
    def subgroups(self) -> pl.DataFrame:
        """Every class of every group, in order: its rows `n`, and their weight `w`."""
        cells, size = self.cells.drop_nulls("subgroup"), len(self) * self.n_classes
        groups, classes = np.divmod(np.arange(size), self.n_classes)
        n, w = (np.bincount(cells["subgroup"], cells[name], size) for name in ("_ff_n", "_ff_w"))
        sides = [None] * self.n_classes if self.is_by_class else ["unfavorable", "favorable"]
        side, is_unknown = pl.Series(sides, dtype=pl.String)[classes], self.is_unknown[groups]
        counts = {"_ff_group": groups, "class": classes, "w": w, "n": n.astype(np.int64)}
        return pl.DataFrame(counts | {"side": side, "is_unknown": is_unknown})

    def parts_of(self, subgroups: pl.Series) -> pl.DataFrame:
        """Each subgroup's `group`, and its `label` or whether it is `favorable`."""
        groups, classes = subgroups // self.n_classes, subgroups % self.n_classes
        if self.is_by_class:
            return pl.DataFrame({"group": groups, "label": self.usual_labels()[classes]})
        return pl.DataFrame({"group": groups, "favorable": classes == 1})

    def require_favorable(self, what: str) -> None:
        if self.is_by_class:
            raise FairframeError(
                f"{what} has meaning only for a favorable and an unfavorable label. Say which "
                f"values of {self.outcome.name!r} are good, with favorable=, or keep the default."
            )

    def usual_labels(self) -> pl.Series:
        """A value of the label for each class: the commonest, or next to the cut-off."""
        if self.outcome.cut:
            sides = self.cells.drop_nulls("favorable").group_by("favorable")
            ends = sides.agg(low=pl.min("_ff_lowest"), high=pl.max("_ff_highest")).sort("favorable")
            is_above = pl.col("low") == pl.max("low")
            nearest = ends.select(label=pl.when(is_above).then("low").otherwise("high"))
            return self.outcome.label.decode(nearest.to_series())
        kind = "class" if self.is_by_class else "favorable"
        usage = self.cells.drop_nulls(kind).group_by(kind, "label")
        ranked = usage.agg(-pl.sum("_ff_n")).sort(kind, "_ff_n", "label")
        return self.outcome.label.decode(ranked.unique(kind, maintain_order=True)["label"])
