"""What the label means, and the subgroups into which it splits each group."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._errors import FairframeError, listing, require
from fairframe._groups.keys import Key
from fairframe._options import as_tuple
from fairframe._tables.base import AnyTable

# How `_fair_outcome` spells 1, true and yes, and their opposites.
YES, NO = "1.0", "0.0"
_MOST_LABELS = 10_000

Numbers = TypeVar("Numbers", int, pl.Expr, pl.Series, NDArray[np.int64])


def subgroup_of(group: Numbers, favorable: Any) -> Numbers:
    """A group's unfavorable rows are one subgroup, and its favorable rows are the next."""
    return 2 * group + favorable


def group_of(subgroup: Numbers) -> Numbers:
    return subgroup // 2


def is_favorable(subgroup: Any) -> Any:
    return subgroup % 2 == 1


def by_subgroup(by_group: pl.DataFrame, what: str) -> NDArray[Any]:
    """The columns `<what>_unfavorable` and `<what>_favorable`, as one array in subgroup order."""
    return by_group.select(f"{what}_unfavorable", f"{what}_favorable").to_numpy().ravel()


SUBGROUP = subgroup_of(pl.col("group"), pl.col("favorable")).alias("subgroup")  # Null if no label.


@dataclass(frozen=True)
class Outcome:
    label: Key
    favorable: tuple[Any, ...] | None = None  # None stands for 1, true or yes.

    @classmethod
    def of(cls, table: AnyTable, label: str, favorable: Any) -> "Outcome":
        wanted = None if favorable is None else as_tuple(favorable)
        require(wanted != (), "favorable", favorable, "one value or more")
        return cls(Key(str(label)), wanted).on(table)

    def on(self, table: AnyTable) -> "Outcome":
        """The same outcome in another table, whose dtype may differ."""
        table.column(self.name, "label")
        return replace(self, label=self.label.on(table.schema[self.name]))

    @property
    def name(self) -> str:
        return self.label.name

    @property
    def wanted(self) -> list[str]:
        """The favorable values as SQL takes them."""
        return [v.decode() if isinstance(v, bytes) else str(v) for v in self.favorable or [YES]]

    def column(self, table: AnyTable) -> pl.Expr:
        return self.label.encode(table.column(self.name)).alias("label")

    def refuse_many(self, labels: pl.Series) -> None:
        if (n_labels := labels.n_unique()) > _MOST_LABELS:
            raise FairframeError(
                f"label={self.name!r} has {n_labels:,} values, and at most "
                f"{_MOST_LABELS:,} are taken. Turn it into a yes/no column first."
            )

    def check(self, cells: pl.DataFrame) -> None:
        """Refuse a label that does not split a census's rows into favorable and unfavorable."""
        name, outcomes = self.name, set(cells["outcome"].drop_nulls().unique())
        wanted = zip(self.favorable or (), cells["wanted_outcomes"][0], strict=False)
        unmatched = [value for value, outcome in wanted if outcome not in outcomes]

        def values() -> list[object]:
            labels = cells.drop_nulls("outcome").sort("label")
            return self.label.decode(
                labels.unique("outcome", maintain_order=True)["label"]
            ).to_list()

        if len(outcomes) < 2:
            held = f"one value, {listing(values())}" if outcomes else "only nulls"
            raise FairframeError(
                f"label={name!r} has {held}. It needs both favorable and unfavorable rows: "
                "check the column, and any filter before this step."
            )
        if self.favorable is None and outcomes != {YES, NO}:
            raise FairframeError(
                f"label={name!r} has {len(outcomes):,} values ({listing(values())}). "
                f"Say which is favorable, as in favorable={values()[-1]!r}."
            )
        if unmatched:
            raise FairframeError(
                f"favorable={listing(unmatched)} is not a value of {name!r}. "
                f"Choose from {listing(values())}."
            )
        if cells["favorable"].all():
            raise FairframeError(
                f"favorable lists every value of {name!r}. Leave at least one out."
            )
