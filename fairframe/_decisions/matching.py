"""Finds a rule's groups in a new table, which may spell them differently or in other dtypes."""

import polars as pl

from fairframe._errors import FairframeError, listing
from fairframe._groups.keys import Key, encode
from fairframe._groups.sql import query


def match_groups(rows: pl.DataFrame, keys: list[Key], known: pl.DataFrame) -> pl.Series:
    """Each row's position in `known`, which has the groups' values under the key aliases."""
    aliases = known.columns
    encoded = pl.select(
        key.encode(pl.lit(rows.get_column(key.name))).alias(alias)
        for key, alias in zip(keys, aliases, strict=True)
    )
    distinct = encoded.unique(maintain_order=True)
    shown = pl.DataFrame(
        key.decode(column).alias(column.name) for key, column in zip(keys, distinct, strict=True)
    )
    comparable = [encode(pl.col(alias), dtype) for alias, dtype in shown.schema.items()]
    matches = query(
        "FROM _fair_look_up('groups', 'known', $attrs)",
        {"attrs": aliases},
        groups=shown.select(comparable).with_row_index("group"),
        known=_in_dtypes(known, shown.schema).select(*comparable, "ratio"),
    )
    unseen = shown.filter(matches["n_ratios"] != 1)
    if unseen.height:
        names = [" / ".join(map(str, row)) for row in unseen.iter_rows()]
        columns = listing([key.name for key in keys])
        raise FairframeError(
            f"The rule never saw {listing(names, most=5)} in {columns}. "
            "Fit it on rows of every group, each with a score and a label, or filter these out."
        )
    found = distinct.with_columns(matches["ratio"])
    return encoded.join(found, aliases, "left", nulls_equal=True, maintain_order="left")["ratio"]


def _in_dtypes(known: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The groups that the new dtypes can hold. `_fair_look_up` calls their positions ratio."""
    known = known.with_row_index("ratio")
    for alias, dtype in schema.items():
        before = known[alias]
        if is_text := before.dtype in (pl.String, pl.Enum, pl.Categorical):
            before = before.cast(pl.String)
        wanted = pl.String if dtype in (pl.Enum, pl.Categorical, pl.Null) else dtype
        try:
            after = before.cast(wanted, strict=False)
            intact = after.is_null() == before.is_null()
            if not (is_text or wanted == pl.String or dtype.is_float()):  # 1.5 is not 1.
                intact = after.cast(before.dtype, strict=False).eq_missing(before)
        except pl.exceptions.PolarsError:
            after, intact = before.clear(len(before)).cast(pl.Null).cast(wanted), before.is_null()
        known = known.with_columns(after).filter(intact)
    return known
