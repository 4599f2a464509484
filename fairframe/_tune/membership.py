"""Who counts in which rate, as matrices. The solver works on these, and audits judge the result.

A *cell* is a label within a group of the census, or within such a group and a class of the
probabilities. Every rate that a goal compares is a weighted sum over cells. So groups that overlap,
and groups that are known only as probabilities, are just more columns of one matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fairframe._columns.amounts import Flags, Floats, Numbers
from fairframe._columns.people import People
from fairframe._errors import FairframeError
from fairframe._groups.census import Census
from fairframe._groups.group_set import GroupSet
from fairframe._groups.outcome import is_favorable
from fairframe._groups.tally import as_weight
from fairframe._growth.picks import subgroups_of
from fairframe._tables.table import open_table
from fairframe._verdicts.breakdown import Breakdown
from fairframe._verdicts.chances import Chances, invert

# Each rate, and whether it is taken over unfavorable rows and over favorable ones.
RATES = {"selection_rate": (1, 1), "tpr": (0, 1), "fpr": (1, 0)}


@dataclass(frozen=True)
class Cases:
    """Rows, with each one's subgroup, which is -1 where it has no label."""

    rows: pl.DataFrame
    subgroups: Numbers
    probabilities: Floats  # (rows, classes). The last class holds the rows that have none.
    weights: Floats | None = None
    people: Numbers | None = None  # Shared by the rows of one person, where any has several.

    @classmethod
    def of(
        cls,
        rows: pl.DataFrame,
        census: Census,
        chances: Chances | None = None,
        weight: str | None = None,
    ) -> "Cases":
        table, probabilities, weights = open_table(rows), np.ones((rows.height, 1)), None
        if chances is not None:
            read = rows.select(chances.read(table))
            chances.require_whole(read.select("_ff_placed", _ff_n=1))
            probabilities = read.with_columns(pl.col("_ff_placed").is_null().cast(float)).to_numpy()
        if weight is not None:
            weights = rows.select(as_weight(table, weight)).to_series().to_numpy()
        return cls(rows, subgroups_of(table, census).astype(np.int64), probabilities, weights)

    def __len__(self) -> int:
        return self.rows.height

    def __getitem__(self, kept: Flags | Numbers) -> "Cases":
        weights = None if self.weights is None else self.weights[kept]
        people = None if self.people is None else self.people[kept]
        rows = self.rows[np.arange(len(self))[kept]]
        return Cases(rows, self.subgroups[kept], self.probabilities[kept], weights, people)

    def labelled(self, people: People) -> "Cases":
        """Those with a label, and their people."""
        kept = self[self.subgroups >= 0]
        return replace(kept, people=people.numbers(kept.rows))

    @property
    def favorable(self) -> Flags:
        return is_favorable(self.subgroups)

    @property
    def groups(self) -> Numbers:
        return self.subgroups.clip(min=0) // 2

    @property
    def shares(self) -> Floats:
        """Each row's share of the whole weight."""
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return weights / weights.sum()

    @property
    def base_rate(self) -> float:
        return float(self.favorable @ self.shares)

    def cells(self, n_groups: int) -> sparse.csr_array:
        """(rows, cells): how much of each row is in each."""
        shares = [self.probabilities * side[:, None] for side in (~self.favorable, self.favorable)]
        return cell_matrix(np.stack(shares, axis=-1)[:, None], self.groups[:, None], n_groups)


def cell_matrix(shares: Floats, groups: Numbers, n_groups: int) -> sparse.csr_array:
    """(rows, cells), from `shares` by row, by place in that row of `groups`, by class and label."""
    n_rows, width = len(shares), 2 * shares.shape[2]
    places = (groups[:, :, None] * width + np.arange(width)).ravel()
    ends = np.arange(n_rows + 1) * groups.shape[1] * width
    return sparse.csr_array((shares.ravel(), places, ends), (n_rows, n_groups * width))


@dataclass(frozen=True)
class Membership:
    """The rates that a goal compares: each kind of rate, for each known group of each comparison.

    The rates of one kind in one comparison must lie in one *band*. Arrays are by rate.
    """

    matrix: sparse.csr_array  # (cells, rates): how much a row of a cell counts in a rate.
    bands: Numbers
    is_ceiling: Flags  # Whether others are held against it. With a named reference, no other is.
    by_group: list[list[int]]  # For each group of the census, the rates that its rows count in.

    @classmethod
    def of(
        cls, cases: Cases, census: Census, breakdown: Breakdown, kinds: Sequence[str]
    ) -> "Membership":
        matrices, ceilings = [], []
        bands: list[int] = []
        by_group: list[list[int]] = [[] for _ in range(len(census))]
        for number, names in enumerate(breakdown.comparisons):
            comparison = breakdown.by(names)
            joined, reference = _joined_groups(census, comparison)
            classes = list(comparison.chances.columns) if comparison.chances else [None]
            matrix = sparse.kron(_over_classes(cases, joined, comparison), over_labels(kinds))
            is_ceiling = np.ones((joined.shape[1], len(classes), len(kinds)), dtype=bool)
            if reference is not None and kinds[0] == "selection_rate":
                is_ceiling[:] = False
                is_ceiling[reference] = True
            places = len(bands) + np.arange(is_ceiling.size).reshape(is_ceiling.shape)
            for group, own in zip(*joined.nonzero(), strict=True):
                by_group[group] += places[own].ravel().tolist()
            matrices.append(matrix)
            bands += [number * len(kinds) + at % len(kinds) for at in range(is_ceiling.size)]
            ceilings.append(is_ceiling.ravel())
        if not bands:
            raise FairframeError("No row's group is known. Check sensitive and unknown.")
        matrix = sparse.hstack(matrices, format="csr")
        return cls(matrix, np.array(bands, dtype=np.int64), np.concatenate(ceilings), by_group)

    def members(self, cases: Cases) -> sparse.csr_array:
        """(rows, rates): each row's share of each rate, so that `selected @ members` gives them."""
        counted = sparse.diags_array(cases.shares) @ cases.cells(len(self.by_group)) @ self.matrix
        totals = counted.sum(axis=0)
        return counted @ sparse.diags_array(1 / np.where(totals > 0, totals, np.inf))

    def counts(self, cases: Cases) -> Floats:
        """The rows under each rate."""
        return cases.cells(len(self.by_group)).sum(axis=0) @ self.matrix

    def sizes(self, cases: Cases) -> Floats:
        """How many people, of equal weight and known group, would make each rate as sure."""
        members, people = self.members(cases), cases.people
        if people is not None:
            members = sparse.csr_array((np.ones(len(cases)), (people, range(len(cases))))) @ members
        squares = members.power(2).sum(axis=0)
        return 1 / np.where(squares > 0, squares, np.inf)


def _joined_groups(census: Census, comparison: Breakdown) -> tuple[sparse.csr_array, Any]:
    """(census groups, known groups of one comparison), and the reference's index among those.

    The probabilities play no part here, but that the index also picks their reference class.
    """
    recorded, wanted = comparison.recorded, comparison.reference or {}
    numbers, is_known, named = np.zeros(len(census), dtype=np.int64), np.array([True]), None
    if recorded.keys:
        aliases = (census.groups.aliases[census.groups.names.index(n)] for n in recorded.names)
        keys = dict(zip(recorded.aliases, aliases, strict=True))
        found = GroupSet.of(census.cells.select("_ff_n", **keys, own="group"), recorded)
        numbers[found.cells["own"]] = found.cells["group"]
        is_known = ~found.is_unknown.to_numpy()
        named = comparison.by(recorded.names).reference_in(found)
    joined = sparse.eye_array(len(is_known), format="csr")[numbers][:, np.flatnonzero(is_known)]
    if len(wanted) < len(comparison.groups.keys):
        return joined, None
    place = int(is_known[: named or 0].sum())
    if comparison.chances is None:
        return joined, place
    classes = pl.DataFrame({"key0": list(comparison.chances.columns), "_ff_n": 1})
    of_classes = comparison.by(comparison.groups.names[-1])
    found = GroupSet.of(classes.with_row_index(), of_classes.groups)
    return joined, (place, found.cells.filter(group=of_classes.reference_in(found))["index"][0])


def _over_classes(cases: Cases, joined: sparse.csr_array, comparison: Breakdown) -> Any:
    """`joined`, from each class of each group. Least squares tells the classes apart."""
    n_classes = cases.probabilities.shape[1]
    if comparison.chances is None or not joined.shape[1]:
        return sparse.kron(joined, np.ones((n_classes, 1)))
    weighted, known = sparse.diags_array(cases.shares) @ joined[cases.groups], cases.probabilities
    known = known[:, :-1]
    products = np.stack([weighted.T @ (known * own[:, None]) for own in known.T], axis=1)
    inverse, is_told = invert(products)
    totals = products.sum(axis=1) * is_told
    unmixing = sparse.block_diag(list(inverse * totals[:, None, :]))
    return sparse.kron(joined, sparse.eye_array(n_classes, n_classes - 1)) @ unmixing


def over_labels(kinds: Sequence[str]) -> Floats:
    """(labels, kinds of rate)"""
    return np.array([RATES[kind] for kind in kinds], dtype=float).T
