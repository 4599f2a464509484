"""The figures that are counted over every row: broken ties, unseen combinations and copies."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fairframe._columns.amounts import FEW_LEVELS, Flags, Numbers
from fairframe._columns.ties import Tie, Values
from fairframe._row_check.mixed import Mixed
from fairframe._tables.table import values_of


def count_rows(mixed: Mixed, rules: Sequence[Tie]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row for each subgroup that grew, the most grown first, and one for each tie."""
    values = Values(mixed.rows)
    found = zip(mixed.ties.all, mixed.ties.breaks(mixed.rows), strict=True)
    by_tie = [*(_unprecedented(mixed, *pair) for pair in found), *(r.breaks(values) for r in rules)]
    broken = np.array(by_tie, dtype=bool).reshape(len(by_tie), mixed.rows.height)
    combinations = mixed.kinds(_discrete(mixed))
    flags = {
        "broken_ties": broken.any(axis=0),
        "unseen": ~_has_real_twin(combinations, mixed.is_new),
        "copies": _has_real_twin(mixed.contents, mixed.is_new),
    }
    is_new = pl.col("is_new")
    sides = {"": is_new, "_real": ~is_new}
    shares = {
        name + suffix: pl.col(name).filter(side).mean()
        for name in flags
        for suffix, side in sides.items()
    }
    subgroups = (
        pl.DataFrame({"subgroup": mixed.subgroups, "is_new": mixed.is_new, **flags})
        .group_by("subgroup")
        .agg(n_real=(~is_new).sum().cast(pl.Int64), n_new=is_new.sum().cast(pl.Int64), **shares)
        .filter(pl.col("n_new") > 0, pl.col("subgroup") >= 0)
        .sort("n_new", "subgroup", descending=[True, False])
    )
    ties = {
        "tie": pl.Series([str(tie) for tie in (*mixed.ties.all, *rules)], dtype=pl.String),
        "n_broken": broken[:, mixed.is_new].sum(axis=1),
        "n_broken_real": broken[:, ~mixed.is_new].sum(axis=1),
    }
    return subgroups, pl.DataFrame(ties).sort("n_broken", descending=True, maintain_order=True)


def count_borrowed(mixed: Mixed) -> dict[str, int]:
    """For each identifier of which new rows hold a real row's value, how many do."""
    borrowed = {}
    for name in set(mixed.identifiers) - set(mixed.blank):
        twins = _has_real_twin(mixed.kinds([name]), mixed.is_new)
        is_given = values_of(mixed.rows, name).is_not_null().to_numpy()
        borrowed[name] = int((twins & is_given & mixed.is_new).sum())
    return {name: borrowed[name] for name in mixed.identifiers if borrowed.get(name)}


def _unprecedented(mixed: Mixed, tie: Tie, is_broken: Flags) -> Flags:
    """A tie found on a sample may have real exceptions. A new row may repeat one of those."""
    if not (is_broken[mixed.is_new].any() and is_broken[~mixed.is_new].any()):
        return is_broken
    has_twin = _has_real_twin(mixed.kinds(tie.columns), mixed.is_new)
    return is_broken & ~(mixed.is_new & has_twin)


def _discrete(mixed: Mixed) -> list[str]:
    real = (values_of(mixed.rows, name).filter(~mixed.is_new) for name in mixed.numbers)
    # In a tiny table, an amount has few values too, but they do not repeat.
    is_few = (column.n_unique() <= min(FEW_LEVELS, len(column) / 10) for column in real)
    return [*mixed.categories, *(n for n, few in zip(mixed.numbers, is_few, strict=True) if few)]


def _has_real_twin(kinds: Numbers, is_new: Flags) -> Flags:
    """Whether a real row, other than itself, is of a row's kind."""
    n_real = np.bincount(kinds[~is_new], minlength=len(kinds))
    return n_real[kinds] > ~is_new
