"""A rebalanced table: which rows are new, which columns describe them, and where they came from."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from fairframe._columns.amounts import Flags, Numbers
from fairframe._columns.roles import Roles
from fairframe._columns.sample import draw_sample, without_objects
from fairframe._columns.ties import Ties, Values
from fairframe._errors import FairframeError
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP
from fairframe._groups.spec import Spec
from fairframe._neighbors.features import factorize
from fairframe._options import FLAG, PROVENANCE
from fairframe._tables.table import Table, open_table


class Mixed:
    """Arrays are by row. Roles and ties come from the real rows alone, as in `rebalance`."""

    def __init__(self, table: Table, spec: Spec) -> None:
        if table.schema.get(FLAG) != pl.Boolean:
            raise FairframeError(
                f"The table has no Boolean column {FLAG!r}. Pass the result of rebalance, whole."
            )
        self.rows = rows = without_objects(table.rows.collect())
        self.is_new: Flags = rows[FLAG].fill_null(False).to_numpy()
        real, new = open_table(rows.filter(~self.is_new)), rows.filter(self.is_new)
        self.n_real, self.spec, self.values = rows.height - new.height, spec, Values(rows)
        if not self.n_real:
            raise FairframeError("The table has no real rows. Pass the result of rebalance, whole.")
        self.census = Census.count(open_table(rows), spec)
        numbers = self.census.by_row(open_table(rows), SUBGROUP.fill_null(-1).cast(pl.Int64))
        self.subgroups: Numbers = numbers.collect().to_series().to_numpy()  # -1 without a label.

        self.sample = draw_sample(real, self.n_real)
        roles = Roles.of(real, spec, self.n_real, self.sample)
        # A column that is null in every new row is of no use in judging one.
        empty = [c.name for c in self.sample if c.count() and len(new) and not new[c.name].count()]
        named = [name for name in roles.ignored if name == spec.roles.person]
        self.identifiers = [name for name in (*roles.identifiers, *named) if name not in empty]
        self.blank = [name for name in empty if name in roles.features]
        filled = {*roles.features} - {*empty}
        self.features = [name for name in rows.columns if name in filled]
        self.numbers = [name for name in roles.numbers if name in filled]
        self.roles = replace(roles, ignored=(*roles.ignored, *empty))
        # Rows share one of these if they are of one subgroup and agree in every feature.
        self.contents = self.kinds(self.features, within=self.subgroups)
        self.is_copy = self.has_real_twin(self.contents)
        self.recorded_parents = self._read_provenance()

    @cached_property
    def ties(self) -> Ties:
        return Ties.find(self.sample, self.roles, self.spec)

    def rows_to_take(self, most: int, fewest: int) -> int:
        """`most` for up to 50 features. Beyond that, as many as make the same number of cells."""
        return max(most * 50 // max(len(self.features), 50), fewest)

    def kinds(self, names: Iterable[str], within: Numbers | int = 0) -> Numbers:
        """A number for each combination of `within` and the values of some columns."""
        first = pl.Series(np.broadcast_to(within, self.rows.height).copy())
        columns = [first, *map(self.rows.get_column, names)]
        named = pl.DataFrame([column.alias(str(place)) for place, column in enumerate(columns)])
        return factorize(named.hash_rows().to_numpy())[0].astype(np.int64)

    def has_real_twin(self, kinds: Numbers) -> Flags:
        """Whether a real row, other than itself, is of a row's kind."""
        n_real = np.bincount(kinds[~self.is_new], minlength=len(kinds))
        return n_real[kinds] > ~self.is_new

    def is_unseen(self, names: Iterable[str]) -> Flags:
        """Whether no other real row has a row's values of some columns."""
        return ~self.has_real_twin(self.kinds(names))

    def _read_provenance(self) -> Numbers | None:
        """(2, rows): the places of a new row's parent and neighbour, if `provenance` gave them.

        They count the rows of the input, so they are void once rows have been dropped or sorted.
        """
        schema, real = self.rows.schema, np.flatnonzero(~self.is_new)
        if not all(name in schema and schema[name].is_numeric() for name in PROVENANCE):
            return None
        parents, neighbors = (self.rows[name].filter(self.is_new) for name in PROVENANCE)
        inputs = np.stack([parents.to_numpy(), neighbors.fill_null(parents).to_numpy()])
        if not ((inputs >= 0) & (inputs < len(real))).all():
            return None
        places = np.full((2, self.rows.height), -1)
        places[:, self.is_new] = real[inputs.astype(np.int64)]
        is_kin = self.subgroups[places[:, self.is_new]] == self.subgroups[self.is_new]
        return places if is_kin.all() else None
