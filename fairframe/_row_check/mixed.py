"""A rebalanced table: which rows are new, which columns describe them, and where they came from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from fairframe._columns.amounts import Flags, Floats, Numbers
from fairframe._columns.roles import Roles, spread
from fairframe._columns.sample import draw_sample, without_objects
from fairframe._columns.ties import Ties, Values
from fairframe._errors import FairframeError
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP
from fairframe._groups.spec import Spec
from fairframe._neighbors.features import Features, factorize
from fairframe._neighbors.leaves import Points, sort_into_leaves
from fairframe._neighbors.search import Neighbors, search
from fairframe._options import FLAG, PROVENANCE
from fairframe._tables.table import Table, open_table


@dataclass(frozen=True)
class Mixed:
    """Arrays are by row. Roles and ties come from the real rows alone, as in `rebalance`."""

    rows: pl.DataFrame
    census: Census
    subgroups: Numbers  # -1 without a label.
    is_new: Flags
    n_real: int
    roles: Roles
    identifiers: list[str]
    blank: list[str]  # Features that are null in every new row, so of no use in judging one.
    sample: pl.DataFrame
    spec: Spec

    @classmethod
    def of(cls, table: Table, spec: Spec) -> "Mixed":
        if table.schema.get(FLAG) != pl.Boolean:
            raise FairframeError(
                f"The table has no Boolean column {FLAG!r}. Pass the result of rebalance, whole."
            )
        rows = without_objects(table.rows.collect())
        is_new = rows[FLAG].fill_null(False)
        real, new = open_table(rows.filter(~is_new)), rows.filter(is_new)
        if not (n_real := rows.height - new.height):
            raise FairframeError("The table has no real rows. Pass the result of rebalance, whole.")
        census = Census.count(open_table(rows), spec)
        subgroups = census.by_row(open_table(rows), SUBGROUP.fill_null(-1).cast(pl.Int64)).collect()
        sample = draw_sample(real, n_real)
        roles = Roles.of(real, spec, n_real, sample)
        empty = [c.name for c in sample if c.count() and new.height and not new[c.name].count()]
        named = [name for name in roles.ignored if name == spec.roles.person]
        identifiers = [name for name in (*roles.identifiers, *named) if name not in empty]
        blank = [name for name in empty if name in roles.features]
        roles = replace(
            roles,
            numbers=tuple(name for name in roles.numbers if name not in empty),
            categories=tuple(name for name in roles.categories if name not in empty),
            embeddings={name: n for name, n in roles.embeddings.items() if name not in empty},
            ignored=(*roles.ignored, *empty),
        )
        by_row = subgroups.to_series().to_numpy(), is_new.to_numpy()
        return cls(rows, census, *by_row, n_real, roles, identifiers, blank, sample, spec)

    @cached_property
    def ties(self) -> Ties:
        return Ties.find(self.sample, self.roles, self.spec)

    @cached_property
    def values(self) -> Values:
        return Values(self.rows)

    @cached_property
    def features(self) -> list[str]:
        return [name for name in self.rows.columns if name in self.roles.features]

    @cached_property
    def contents(self) -> Numbers:
        """A number that rows share if they are of one subgroup and agree in every feature."""
        return self.kinds(self.features, within=self.subgroups)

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

    def sides(self, subgroup: int) -> tuple[Numbers, Numbers]:
        """The places of a subgroup's real rows, and of its new ones."""
        places = np.flatnonzero(self.subgroups == subgroup)
        return places[~self.is_new[places]], places[self.is_new[places]]

    def measures(self, places: Numbers) -> tuple[list[str], Floats]:
        """(measures, rows), with the feature of each. An embedding has one for each dimension."""
        values, names, parts = Values(self.rows[places]), list[str](), list[Floats]()
        for name in self.features:
            width = self.roles.embeddings.get(name)
            parts.append(spread(values[name], width).T if width else values.numbers(name)[None])
            names += [name] * len(parts[-1])
        return names, np.vstack(parts)

    @cached_property
    def recorded_parents(self) -> Numbers | None:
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

    def parents(self, real: Numbers, new: Numbers) -> Numbers:
        """(2, new rows) of one subgroup. Without provenance, the nearest real rows stand in."""
        if self.recorded_parents is not None:
            return self.recorded_parents[:, new]
        twins = np.full(self.rows.height, -1)
        twins[self.contents[real]] = real
        parents = np.tile(twins[self.contents[new]], (2, 1))
        if len(moved := np.flatnonzero(parents[0] < 0)):
            rows = self.rows[np.concatenate([real, new[moved]])]
            points = Features.of(rows, self.roles.numbers, self.roles.categories).points()
            found = nearest_real(points, len(real), len(real) + np.arange(len(moved)), k=2).rows
            parents[:, moved] = real[found[:, [0, -1]].T] if found.size else real[0]
        return parents


def nearest_real(points: Points, n_real: int, asked: Numbers, k: int) -> Neighbors:
    """For some of the points, the nearest others among the first `n_real`."""
    return search(sort_into_leaves(points), k, asked, among=np.arange(points.shape[1]) < n_real)
