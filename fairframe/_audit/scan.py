"""Reads a table into the small table of counts that an audit is made from.

The counts are those of `count_cells`, by the columns of `Spec.columns`, `_ff_synthetic` (never
null), and `prediction` and `stratum` when the subject has them.
"""

import polars as pl

from fairframe._audit.subject import Subject
from fairframe._groups.tally import count_cells
from fairframe._options import FLAG
from fairframe._tables.base import AnyTable


def scan(table: AnyTable, subject: Subject) -> pl.DataFrame:
    keys = key_columns(table, subject) + [is_synthetic(table)] * (FLAG in table.schema)
    cells = count_cells(table, keys, subject.weight, subject.score)
    cells = cells.drop("_ff_lowest", "_ff_highest", strict=False)
    return cells if FLAG in table.schema else cells.with_columns(_ff_synthetic=False)


def key_columns(table: AnyTable, subject: Subject) -> list[pl.Expr]:
    """The encoded sensitive columns and label, then any prediction and stratum."""
    keys = subject.spec.columns(table)
    if key := subject.prediction:
        keys.append(key.encode(table.column(key.name)).alias("prediction"))
    if subject.strata:
        keys.append(subject.strata.columns(table)[0].alias("stratum"))
    return keys


def is_synthetic(table: AnyTable) -> pl.Expr:
    """Whether a row is made up. The flag may have been through a text file."""
    if FLAG not in table.schema:
        return pl.lit(False).alias("_ff_synthetic")
    flag, dtype = table.column(FLAG), table.schema[FLAG]
    if dtype.is_numeric():
        flag = flag.cast(pl.Float64).fill_nan(None) != 0
    elif dtype != pl.Boolean:
        flag = flag.cast(pl.String).str.contains(r"(?i)^\s*(true|t|yes|y|1|1\.0)\s*$")
    return flag.fill_null(False).alias("_ff_synthetic")
