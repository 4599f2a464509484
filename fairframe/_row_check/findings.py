"""Everything that a check of new rows finds. It holds figures, and nobody's row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fairframe._columns.amounts import Numbers
from fairframe._columns.ties import Tie
from fairframe._groups.census import Census
from fairframe._groups.outcome import group_of, is_favorable
from fairframe._groups.spec import Spec
from fairframe._row_check.classifier import tell_apart
from fairframe._row_check.counts import count_borrowed, count_rows
from fairframe._row_check.mixed import Mixed
from fairframe._row_check.parents import nearest_parents, recorded_parents
from fairframe._row_check.shifts import Drift
from fairframe._tables.table import Table, values_of

MOST_STUDIED = 20  # Subgroups that get a classifier, shifts and parents: those that grew most.
_MOST_ROWS = 10_000  # Of each side, for shifts.
_STUDY = {
    "auc": pl.Float64,
    "auc_real": pl.Float64,
    "moved_most": pl.String,
    "moved": pl.Float64,
    "moved_real": pl.Float64,
    "n_parents": pl.Int64,
    "most_per_parent": pl.Int64,
    "most_per_parent_even": pl.Int64,
}


@dataclass(frozen=True)
class Findings:
    census: Census
    subgroups: pl.DataFrame  # The most grown first.
    shifts: list[list[Drift]]  # For the first subgroups, the furthest beyond chance first.
    ties: pl.DataFrame
    blank: list[str]
    borrowed: dict[str, int]
    knows_parents: bool

    @classmethod
    def of(cls, table: Table, spec: Spec, rules: Sequence[Tie] = (), seed: int = 0) -> "Findings":
        mixed = Mixed.of(table, spec)
        counts, ties = count_rows(mixed, rules)
        parents = recorded_parents(mixed)
        studies = [_study(mixed, n, parents, seed) for n in counts["subgroup"][:MOST_STUDIED]]
        figures = [own for own, _ in studies] + [{}] * (counts.height - len(studies))
        studied = {
            n: pl.Series([own.get(n) for own in figures], dtype=t) for n, t in _STUDY.items()
        }
        subgroup = pl.col("subgroup")
        named = counts.select(group=group_of(subgroup), favorable=is_favorable(subgroup))
        return cls(
            census=mixed.census,
            subgroups=named.hstack(counts.drop("subgroup")).with_columns(**studied),
            shifts=[shifts for _, shifts in studies],
            ties=ties,
            blank=mixed.blank,
            borrowed=count_borrowed(mixed),
            knows_parents=parents is not None,
        )

    def names(self) -> list[str]:
        """The subgroups in words."""
        groups = self.census.names(self.subgroups["group"])
        sides = ("favorable" if side else "unfavorable" for side in self.subgroups["favorable"])
        return [f"{group}, {side}" for group, side in zip(groups, sides, strict=True)]


def _study(
    mixed: Mixed, subgroup: int, recorded: Numbers | None, seed: int
) -> tuple[dict[str, Any], list[Drift]]:
    real, new = mixed.sides(subgroup)
    if not (len(real) and mixed.features):
        return {}, []
    parents = nearest_parents(mixed, real, new, seed) if recorded is None else recorded[:, new]
    children = np.unique_counts(parents[0]).counts
    auc, auc_real = tell_apart(mixed, real, new, parents, seed)

    random, numbers = np.random.default_rng(seed), set(mixed.numbers)
    sides = [random.permutation(side)[:_MOST_ROWS] for side in (real, new)]
    rows = mixed.rows[np.concatenate(sides)]
    shifts = [
        Drift.of(name, values_of(rows, name), len(sides[0]), name in numbers, random)
        for name in mixed.features
    ]
    shifts.sort(key=lambda shift: shift.moved_real - shift.moved)
    figures = {
        "auc": auc,
        "auc_real": auc_real,
        "moved_most": shifts[0].column,
        "moved": shifts[0].moved,
        "moved_real": shifts[0].moved_real,
        "n_parents": len(children),
        "most_per_parent": int(children.max()),
        "most_per_parent_even": -(-len(new) // len(real)),
    }
    return figures, shifts
