"""The groups that one table holds, numbered, and with their spellings merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import polars as pl

from fairframe._errors import FairframeError
from fairframe._groups.groups import Groups
from fairframe._groups.sql import query
from fairframe._groups.tally import count_rows
from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table


@dataclass(frozen=True)
class GroupSet:
    """`cells` has one row per distinct combination of values, as they are spelled in the table.

    Its columns are the key aliases, `_ff_n` (rows), `group` (a number, from 0), `_ff_group` (the
    group's own spelling), `is_unknown` and whatever else the scan counted by.
    """

    groups: Groups
    cells: pl.DataFrame

    @staticmethod
    def find(table: AnyTable, groups: Groups) -> "GroupSet":
        return GroupSet.of(table.tally(groups.columns(table), count_rows), groups)

    @staticmethod
    def of(cells: pl.DataFrame, groups: Groups) -> "GroupSet":
        """From any engine's row counts, `_ff_n`, by the columns of `Groups.columns`."""
        return GroupSet(groups, numbered(cells, groups))

    def __len__(self) -> int:
        return self.encoded.height

    @cached_property
    def encoded(self) -> pl.DataFrame:
        """Each group's encoded keys, by number."""
        return self._firsts["_ff_group"].struct.unnest()

    @property
    def is_unknown(self) -> pl.Series:
        """For each group, whether one of its values means "not known"."""
        return self._firsts["is_unknown"]

    @cached_property
    def _firsts(self) -> pl.DataFrame:
        return self.cells.filter(pl.col("group").is_first_distinct()).sort("group")

    @cached_property
    def n_rows(self) -> int:
        return round(self.cells["_ff_n"].sum())

    def values(self, numbers: pl.Series | None = None) -> pl.DataFrame:
        """The values of some groups or of all, under the key aliases."""
        return self.groups.decode(self.encoded if numbers is None else self.encoded[numbers])

    def names(self, numbers: pl.Series | None = None) -> list[str]:
        """Some groups or all, in words."""
        return self.groups.describe(self.values(numbers))

    def structs(self, numbers: pl.Series) -> pl.Series:
        """Some groups as one column, with a field for each key."""
        return self.values(numbers).to_struct(numbers.name).struct.rename_fields(self.groups.names)

    def show(self, result: pl.DataFrame) -> pl.DataFrame:
        """Replace a result's `group` numbers with the groups' own columns, and sort by those."""
        measures = result.drop("group")
        shown = self.values(result["group"])
        order = shown.with_row_index().sort(shown.columns, nulls_last=True, maintain_order=True)
        shown.columns = self.groups.headings(beside=measures.columns)
        return shown.hstack(measures)[order["index"]]

    def columns(self, table: AnyTable) -> list[pl.Expr]:
        """What ties a row to its cell."""
        return self.groups.columns(table)

    def by_row(
        self, table: Table, *values: pl.Expr, beside: Sequence[pl.Expr] = ()
    ) -> pl.LazyFrame:
        """Expressions over `cells`, such as `SUBGROUP`, for each row of a table, in order.

        Expressions over the table itself go in `beside`: two reads may not line up.
        """
        keys = self.columns(table)
        on = [key.meta.output_name() for key in keys]
        lookup = self.cells.select(*on, *values).unique(on).lazy()
        rows = table.rows.select(*keys, *beside)
        return rows.join(lookup, on, how="left", nulls_equal=True, maintain_order="left").drop(on)


def numbered(
    cells: pl.DataFrame, groups: Groups, also: str = "", **parameters: object
) -> pl.DataFrame:
    """The cells with their groups. `also` is SQL for more columns, which spares a second query."""
    if cells.is_empty():
        raise FairframeError("The table is empty. Check the file or the filter that made it.")
    for key, alias in zip(groups.keys, groups.aliases, strict=True):
        key.refuse_continuous(cells[alias], groups.option)
    # Merging spellings takes seconds on a million cells, so refuse what it cannot mend first.
    if cells.height > 2 * groups.max_groups:
        groups.refuse_many(cells.select(groups.aliases).n_unique() // 2)
    parameters |= {
        "attrs": groups.aliases,
        "is_banded": [key.edges is not None for key in groups.keys],
        "unknown": groups.unknown and ["" if v is None else str(v) for v in groups.unknown],
    }
    cells = query(
        f"SELECT *, {also} FROM _fair_numbered('cells', $attrs, $is_banded, $unknown::VARCHAR[])",
        parameters,
        cells=cells,
    )
    groups.refuse_many(cells["group"].n_unique())
    return cells


def folded(column: pl.Series) -> pl.Series:
    """Text with the spellings of one value made the same, as they are in a group."""
    text = column.alias("").cast(pl.String)
    spellings = tuple(text.unique().sort())
    return text.replace_strict(spellings, _folded(spellings), return_dtype=pl.String)


@lru_cache(maxsize=64)  # A model is fed the same few spellings many times over.
def _folded(spellings: tuple[str | None, ...]) -> pl.Series:
    words = pl.DataFrame({"word": spellings}, {"word": pl.String})
    return query("SELECT _fair_fold(word) FROM words", words=words).to_series()
