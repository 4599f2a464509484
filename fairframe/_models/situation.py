"""Situation testing: would the decision change if only the sensitive values did?"""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from fairframe._columns.amounts import Flags
from fairframe._groups.group_set import GroupSet
from fairframe._tables.table import open_table

# Each group tried costs one prediction of the table.
MOST_TRIED = 32


def flips(predict: Callable[[pl.DataFrame], Any], rows: pl.DataFrame, found: GroupSet) -> Flags:
    """Whether each row's prediction changes when the row moves to another observed group.

    A row that changes band takes the median value of its new group, and one that stays in its band
    keeps its own. Every row is tried in the `MOST_TRIED` largest groups.
    """
    flipped = np.zeros(rows.height, dtype=bool)
    if rows.is_empty():
        return flipped
    columns = [rows.get_column(name) for name in found.groups.names]
    levels = found.encoded[found.by_row(open_table(rows), pl.col("group")).collect()["group"]]
    actual = np.asarray(predict(rows)).ravel()
    for members in _largest_groups(levels):
        differs = [level.ne_missing(level[members[:1]]) for level in levels]
        untried = pl.DataFrame(differs).max_horizontal().to_numpy() & ~flipped
        if untried.any():
            moved = rows.with_columns(
                column[members].sort().slice(len(members) // 2, 1).zip_with(changes, column)
                for column, changes in zip(columns, differs, strict=True)
            )
            flipped[untried] = np.asarray(predict(moved.filter(untried))).ravel() != actual[untried]
    return flipped


def _largest_groups(levels: pl.DataFrame) -> pl.Series:
    """A list of row numbers for each."""
    members = levels.with_row_index().group_by(levels.columns, maintain_order=True).agg("index")
    by_size = members.sort(pl.col("index").list.len(), descending=True, maintain_order=True)
    return by_size["index"].head(MOST_TRIED)
