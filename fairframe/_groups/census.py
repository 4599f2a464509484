"""One scan of a table, and what it tells: the groups, and which labels are favorable."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fairframe._errors import FairframeError, listing
from fairframe._groups.grouping import Grouping
from fairframe._groups.keys import Key
from fairframe._groups.sql import query
from fairframe._tables.table import Table

# How `_fair_outcome` spells 1, true and yes, and their opposites.
YES, NO = "1.0", "0.0"
_MOST_LABELS = 10_000
# A subgroup's number: twice its group's, plus 1 if favorable. Null for a null label.
SUBGROUP = (2 * pl.col("group") + pl.col("favorable")).alias("subgroup")


@dataclass(frozen=True)
class Census:
    """The counts that plans and audits are made from.

    `cells` has one row per distinct combination of values, as they are spelled in the table: the
    key aliases, `label`, `_ff_n` (rows), `group` (a number, from 0), `outcome` (the label as plain
    text), `favorable` (null for a null label) and whatever else the scan counted by. `groups` has
    each group's encoded keys, by number.
    """

    grouping: Grouping
    cells: pl.DataFrame
    groups: pl.DataFrame

    @classmethod
    def take(cls, table: Table, grouping: Grouping) -> "Census":
        """Count a table whose label must split it into favorable and unfavorable rows."""
        return cls.count(table, grouping).checked()

    @classmethod
    def count(cls, table: Table, grouping: Grouping) -> "Census":
        """Count a table, whatever its label holds."""
        return cls.from_cells(table.tally(grouping.columns(table), count_rows), grouping)

    @classmethod
    def from_cells(cls, cells: pl.DataFrame, grouping: Grouping) -> "Census":
        """From any engine's row counts, `_ff_n`, by the columns of `Grouping.columns`."""
        if cells.is_empty():
            raise FairframeError("The table is empty. Check the file or the filter that made it.")
        for key, alias in zip(grouping.keys, grouping.aliases, strict=True):
            if key.name not in grouping.categorical:
                key.refuse_continuous(cells[alias])
        # Merging spellings takes seconds on a million cells, so refuse what it cannot mend first.
        if cells.height > 2 * grouping.max_groups:
            _refuse_many_groups(cells.select(grouping.aliases).n_unique() // 2, grouping)
        if (n_labels := cells["label"].n_unique()) > _MOST_LABELS:
            raise FairframeError(
                f"label={grouping.label.name!r} has {n_labels:,} values, and at most "
                f"{_MOST_LABELS:,} are taken. Turn it into a yes/no column first."
            )
        favorable = [
            v.decode() if isinstance(v, bytes) else str(v) for v in grouping.favorable or [YES]
        ]
        cells = query(
            "FROM _fair_census('cells', $attrs, $favorable)",
            {"attrs": grouping.aliases, "favorable": favorable},
            cells=cells,
        )
        groups = cells.filter(pl.col("group").is_first_distinct()).sort("group")
        _refuse_many_groups(groups.height, grouping)
        return cls(grouping, cells.drop("_ff_group"), groups["_ff_group"].struct.unnest())

    def checked(self) -> "Census":
        _check_labels(self.cells, self.grouping)
        return self

    @cached_property
    def n_rows(self) -> int:
        return int(self.cells["_ff_n"].sum())

    def show(self, result: pl.DataFrame) -> pl.DataFrame:
        """Replace a result's `group` numbers with the sensitive columns, and sort by those."""
        measures = result.drop("group")
        shown = self.values(result["group"])
        order = shown.select(pl.arg_sort_by(shown.columns, nulls_last=True, maintain_order=True))
        shown.columns = self.grouping.headings(beside=measures.columns)
        return shown.hstack(measures)[order.to_series()]

    def values(self, groups: pl.Series) -> pl.DataFrame:
        """The sensitive values of some group numbers, under the key aliases."""
        encoded = zip(self.grouping.keys, self.groups[groups], strict=True)
        return pl.DataFrame([key.decode(column).alias(column.name) for key, column in encoded])

    def names(self, groups: pl.Series) -> list[str]:
        """Some group numbers in words: `Black / age <25`."""
        rows = self.values(groups).iter_rows()
        return [" / ".join(map(Key.describe, self.grouping.keys, row)) for row in rows]

    def usual_labels(self) -> pl.Series:
        """The commonest unfavorable value, then the commonest favorable one."""
        usage = self.cells.drop_nulls("favorable").group_by("favorable", "label")
        ranked = usage.agg(-pl.sum("_ff_n")).sort("favorable", "_ff_n", "label")
        return self.grouping.label.decode(ranked.unique("favorable", maintain_order=True)["label"])

    def by_row(
        self, table: Table, *values: pl.Expr, beside: Sequence[pl.Expr] = ()
    ) -> pl.LazyFrame:
        """Expressions over `cells`, such as `SUBGROUP`, for each row of a table, in order.

        Expressions over the table itself go in `beside`: two reads may not line up.
        """
        on = [*self.grouping.aliases, "label"]
        lookup = self.cells.select(*on, *values).unique(on).lazy()
        keys = table.rows.select(*self.grouping.columns(table), *beside)
        return keys.join(lookup, on, how="left", nulls_equal=True, maintain_order="left").drop(on)


def count_rows(keys: pl.LazyFrame) -> pl.DataFrame:
    """One row per distinct combination of the columns, with its count in `_ff_n`."""
    names = {"keys": keys.collect_schema().names()}
    return query("FROM _fair_cells('keys', $keys)", names, keys=keys)


def _refuse_many_groups(n_groups: int, grouping: Grouping) -> None:
    if n_groups > grouping.max_groups:
        raise FairframeError(
            f"There are more than {grouping.max_groups:,} groups of {listing(grouping.sensitive)}. "
            "Use fewer sensitive columns or wider bins, or raise max_groups."
        )


def _check_labels(cells: pl.DataFrame, grouping: Grouping) -> None:
    """Refuse a label that does not split the rows into favorable and unfavorable."""
    name, outcomes = grouping.label.name, set(cells["outcome"].drop_nulls().unique())
    wanted = zip(grouping.favorable or (), cells["wanted_outcomes"][0], strict=False)
    unmatched = [value for value, outcome in wanted if outcome not in outcomes]

    def values() -> list[object]:
        labels = cells.drop_nulls("outcome").sort("label").unique("outcome", maintain_order=True)
        return grouping.label.decode(labels["label"]).to_list()

    if len(outcomes) < 2:
        held = f"one value, {listing(values())}" if outcomes else "only nulls"
        raise FairframeError(
            f"label={name!r} has {held}. It needs both favorable and unfavorable rows: "
            "check the column, and any filter before this step."
        )
    if grouping.favorable is None and outcomes != {YES, NO}:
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
        raise FairframeError(f"favorable lists every value of {name!r}. Leave at least one out.")
