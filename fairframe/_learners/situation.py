"""Situation testing: would the decision change if only the sensitive values did?"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._groups.keys import Key
from fairframe._groups.sql import query
from fairframe._options import as_names

# Each group tried costs one prediction of the table.
MOST_TRIED = 32


def flips(
    predict: Callable[[pl.DataFrame], Any], rows: pl.DataFrame, sensitive: str | Sequence[str | Key]
) -> NDArray[np.bool_]:
    """Whether each row's prediction changes when the row moves to another observed group.

    `sensitive` holds names or, where there are bins, `Grouping.keys`. A row that changes band takes
    the median value of its new group, and one that stays in its band keeps its own. Every row is
    tried in the `MOST_TRIED` largest groups.

    >>> rows = pl.DataFrame({"sex": list("FFMM"), "pay": [1, 5, 5, 9]})
    >>> flips(lambda rows: rows["pay"] + (rows["sex"] == "M") > 5, rows, "sex").tolist()
    [False, True, True, False]
    """
    flipped = np.zeros(rows.height, dtype=bool)
    if rows.is_empty():
        return flipped
    given = as_names(sensitive) if isinstance(sensitive, str) else sensitive
    keys = [key if isinstance(key, Key) else Key(key, rows.schema[key]) for key in given]
    columns = [rows.get_column(key.name) for key in keys]
    levels = _levels(keys, columns)
    actual = np.asarray(predict(rows)).ravel()
    for members in _largest_groups(levels):
        differs = [level.ne_missing(level[members[:1]]) for level in levels]
        untried = pl.DataFrame(differs).max_horizontal().to_numpy() & ~flipped
        if untried.any():
            moved = rows.with_columns(
                _middle(column[members]).zip_with(changes, column)
                for column, changes in zip(columns, differs, strict=True)
            )
            flipped[untried] = np.asarray(predict(moved.filter(untried))).ravel() != actual[untried]
    return flipped


def _levels(keys: list[Key], columns: list[pl.Series]) -> pl.DataFrame:
    """Each row's band or value in each column, with the spellings of one value made the same."""
    aliases = [f"key{position}" for position in range(len(keys))]
    encoded = pl.select(
        key.encode(pl.lit(column)).alias(alias)
        for key, column, alias in zip(keys, columns, aliases, strict=True)
    )
    cells = encoded.group_by(aliases).len("_ff_n")
    cells = query("FROM _fair_grouped('cells', $attrs)", {"attrs": aliases}, cells=cells)
    grouped = encoded.join(cells, aliases, how="left", nulls_equal=True, maintain_order="left")
    return grouped["_ff_group"].struct.unnest()


def _largest_groups(levels: pl.DataFrame) -> pl.Series:
    """A list of row numbers for each."""
    members = levels.with_row_index().group_by(levels.columns, maintain_order=True).agg("index")
    by_size = members.sort(pl.col("index").list.len(), descending=True, maintain_order=True)
    return by_size["index"].head(MOST_TRIED)


def _middle(values: pl.Series) -> pl.Series:
    return values.sort().slice(len(values) // 2, 1)
