"""Everything that a check of new rows finds. It holds figures, and nobody's row."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from fairframe._columns.amounts import FEW_LEVELS, Flags
from fairframe._columns.ties import Tie
from fairframe._errors import printable
from fairframe._groups.spec import Spec
from fairframe._neighbors.jit import in_parallel
from fairframe._row_check.likeness import Row, Subgroup
from fairframe._row_check.mixed import Mixed
from fairframe._row_check.validity import count_breaks
from fairframe._tables.table import Table

_MOST_STUDIED = 20  # Subgroups that get a classifier, shifts and parents: those that grew most.
_STUDY = {
    **dict.fromkeys(["near_copies", "near_copies_real", "auc", "auc_real"], pl.Float64),
    "moved_most": pl.String,
    **dict.fromkeys(["moved", "moved_real"], pl.Float64),
    **dict.fromkeys(["n_parents", "most_per_parent", "most_per_parent_even"], pl.Int64),
}
_TIES = {
    "tie": pl.String,
    **dict.fromkeys(["n_broken", "n_broken_real", "n_unproven"], pl.Int64),
    **dict.fromkeys(["error", "error_real"], pl.Float64),
}
_SHIFTS = {"place": pl.UInt32, "column": pl.String, "moved": pl.Float64, "moved_real": pl.Float64}
_NO_STUDY: Row = {"shifts": []}


class Findings:
    """`subgroups` has the most grown first, by `group` and then `favorable` or `label`.

    `shifts` has the columns of the first few, by their `place`, the furthest beyond chance first.
    """

    def __init__(self, table: Table, spec: Spec, rules: Sequence[Tie] = (), seed: int = 0) -> None:
        mixed = Mixed(table, spec)
        is_new, self.census, self.blank = mixed.is_new, mixed.census, mixed.blank
        self.knows_parents = mixed.recorded_parents is not None
        self.origin = table.origin(len(is_new))
        self.borrowed = {name: n for name in mixed.identifiers if (n := _n_borrowed(mixed, name))}
        n_new = np.bincount(mixed.subgroups[is_new] + 1)[1:]
        grown = np.argsort(-n_new, kind="stable")[: np.count_nonzero(n_new)]
        jobs: list[Callable[[], Any]] = [partial(count_breaks, mixed, rules, seed)]
        jobs += [partial(_study, mixed, number, seed) for number in grown[:_MOST_STUDIED]]
        with threadpool_limits(1):  # On a busy machine, BLAS's threads mostly wait for each other.
            breaks, *studies = in_parallel(lambda job: job(), jobs)

        ties = [(c.text, c.rows[is_new].sum(), c.rows[~is_new].sum(), *c[2:]) for c in breaks]
        self.ties = pl.DataFrame(sorted(ties, key=lambda tie: -tie[1]), _TIES, orient="row")
        shifts = [(at, *shift) for at, own in enumerate(studies) for shift in own["shifts"]]
        self.shifts = pl.DataFrame(shifts, _SHIFTS, orient="row")
        counts = _shares(mixed, np.any([np.zeros_like(is_new), *(c.rows for c in breaks)], axis=0))
        studied = pl.DataFrame(studies + [_NO_STUDY] * len(grown[_MOST_STUDIED:]), _STUDY)
        named = mixed.census.parts_of(counts["subgroup"])
        self.subgroups = pl.DataFrame([*named, *counts.drop("subgroup"), *studied])

    def names(self) -> list[str]:
        """The subgroups in words."""
        groups = self.census.names(self.subgroups["group"])
        classes, sides = self.subgroups[:, 1], ("unfavorable", "favorable")
        names = [printable(own) if self.census.is_by_class else sides[own] for own in classes]
        return [f"{group}, {own}" for group, own in zip(groups, names, strict=True)]


def _study(mixed: Mixed, number: int, seed: int) -> Row:
    subgroup = Subgroup(mixed, number, seed)
    return subgroup.figures() if subgroup.n_real and mixed.features else _NO_STUDY


def _n_borrowed(mixed: Mixed, name: str) -> int:
    """The new rows that hold a real row's value of an identifier."""
    is_given = mixed.values[name].is_not_null().to_numpy()
    return int((~mixed.is_unseen([name]) & is_given & mixed.is_new).sum())


def _shares(mixed: Mixed, is_broken: Flags) -> pl.DataFrame:
    """What is counted over every row, for each subgroup that grew, the most grown first."""
    # In a tiny table, an amount has few values too, but they do not repeat.
    few = min(FEW_LEVELS, mixed.n_real / 10)
    amounts = {name for name in mixed.numbers if len(mixed.ties.amounts[name].levels) > few}
    is_unseen = mixed.is_unseen({*mixed.features} - amounts - {*mixed.roles.embeddings})
    flags = {"broken_ties": is_broken, "unseen": is_unseen, "copies": mixed.is_copy}
    is_new = pl.col("is_new")
    shares = {
        name + suffix: pl.col(name).filter(side).mean()
        for name in flags
        for suffix, side in {"": is_new, "_real": ~is_new}.items()
    }
    return (
        pl.DataFrame({"subgroup": mixed.subgroups, "is_new": mixed.is_new, **flags})
        .group_by("subgroup")
        .agg(n_real=(~is_new).sum().cast(pl.Int64), n_new=is_new.sum().cast(pl.Int64), **shares)
        .filter(pl.col("n_new") > 0, pl.col("subgroup") >= 0)
        .sort("n_new", "subgroup", descending=[True, False])
    )
