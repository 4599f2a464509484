"""A rebalanced table: which rows are new, and which columns describe them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fairframe._columns.amounts import Flags, Numbers
from fairframe._columns.roles import Roles
from fairframe._columns.sample import draw_sample
from fairframe._columns.ties import Ties
from fairframe._errors import FairframeError
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP
from fairframe._groups.spec import Spec
from fairframe._options import FLAG
from fairframe._tables.table import Table, open_table, values_of


@dataclass(frozen=True)
class Mixed:
    """Arrays are by row. Roles and ties come from the real rows alone, as in `rebalance`."""

    rows: pl.DataFrame
    census: Census
    subgroups: Numbers  # -1 without a label.
    is_new: Flags
    numbers: list[str]
    categories: list[str]
    identifiers: list[str]
    blank: list[str]  # Null in every new row, so of no use in judging one.
    ties: Ties

    @classmethod
    def of(cls, table: Table, spec: Spec) -> "Mixed":
        if table.schema.get(FLAG) != pl.Boolean:
            raise FairframeError(
                f"The table has no Boolean column {FLAG!r}. Pass the result of rebalance, whole."
            )
        rows = table.rows.collect()
        is_new = rows[FLAG].fill_null(False)
        real, new = open_table(rows.filter(~is_new)), rows.filter(is_new)
        if not (n_real := rows.height - new.height):
            raise FairframeError("The table has no real rows. Pass the result of rebalance, whole.")
        census = Census.count(open_table(rows), spec)
        subgroups = census.by_row(open_table(rows), SUBGROUP.fill_null(-1)).collect().to_series()
        sample = draw_sample(real, n_real)
        roles = Roles.of(real, spec, n_real, sample)
        blank = {c.name for c in new if not c.count() and values_of(sample, c.name).count()}
        numbers = [name for name in roles.numbers if name not in blank]
        categories = [name for name in roles.categories if name not in blank]
        return cls(
            rows=rows,
            census=census,
            subgroups=subgroups.to_numpy().astype(np.int64),
            is_new=is_new.to_numpy(),
            numbers=numbers,
            categories=categories,
            identifiers=list(roles.identifiers),
            blank=[name for name in rows.columns if name in blank and new.height],
            ties=Ties.find(sample, numbers, categories, spec.names),
        )

    @property
    def features(self) -> list[str]:
        described = {*self.numbers, *self.categories}
        return [name for name in self.rows.columns if name in described]

    @cached_property
    def contents(self) -> Numbers:
        """A number that rows share if they are of one subgroup and agree in every feature."""
        return self.kinds(self.features, within=self.subgroups)

    def kinds(self, names: Iterable[str], within: Numbers | int = 0) -> Numbers:
        """A number for each combination of `within` and the values of some columns."""
        first = pl.Series(np.broadcast_to(within, self.rows.height).copy())
        columns = [first, *map(self.rows.get_column, names)]
        named = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        return np.unique(named.hash_rows().to_numpy(), return_inverse=True)[1]

    def sides(self, subgroup: int) -> tuple[Numbers, Numbers]:
        """The places of a subgroup's real rows, and of its new ones."""
        places = np.flatnonzero(self.subgroups == subgroup)
        return places[~self.is_new[places]], places[self.is_new[places]]
