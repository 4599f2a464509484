"""Reads a table into the small table of counts that an audit is made from.

The counts have one row per distinct combination of:

- the columns of `Grouping.columns`, and `_ff_synthetic` (never null);
- `prediction` and `stratum`, encoded by their `Key`, when the subject has them;
- `score`, when it has one: the least of `score_steps` at or above the row's score.

Beside those stand `_ff_n` (rows), `_ff_w` and `_ff_w2` (the sums of the weights and their squares,
NaN if a weight is invalid) and, with a score, `_ff_score` (the weighted sum of the exact scores).
"""

import polars as pl

from fairframe._audit.subject import Subject
from fairframe._errors import FairframeError
from fairframe._groups.census import count_rows
from fairframe._groups.sql import query
from fairframe._options import FLAG
from fairframe._tables.table import Table

SCORE_STEPS = 2048


def scan(table: Table, subject: Subject) -> pl.DataFrame:
    """Count a table in one pass. A score column is read once more, alone, to place its steps."""
    keys = key_columns(table, subject)
    if FLAG in table.schema:
        keys.append(is_synthetic(table))
    score = pl.lit(None, pl.Float64)
    if subject.score is not None:
        score = table.column(subject.score).cast(pl.Float64).fill_nan(None).alias("score")
        steps = pl.lit(score_steps(table, score, subject.score))
        step = pl.when(score.is_not_null()).then(steps.search_sorted(score))
        keys.append(steps.gather(step).alias("score"))
    if subject.weight is None and subject.score is None:
        cells = table.tally(keys, count_rows)
        n = pl.col("_ff_n").cast(pl.Float64)
        cells = cells.with_columns(_ff_w=n, _ff_w2=n)
    else:
        names = {"keys": [key.meta.output_name() for key in keys]}
        cells = table.tally(
            [*keys, weight(table, subject).alias("weight"), score.alias("exact_score")],
            lambda rows: query("FROM _fair_sums('keys', $keys)", names, keys=rows),
        )
    return cells if FLAG in table.schema else cells.with_columns(_ff_synthetic=False)


def key_columns(table: Table, subject: Subject) -> list[pl.Expr]:
    """The encoded sensitive columns and label, then any prediction and stratum."""
    optional = {"prediction": subject.prediction, "stratum": subject.strata}
    more = [key.encode(table.column(key.name)).alias(name) for name, key in optional.items() if key]
    return [*subject.grouping.columns(table), *more]


def score_steps(table: Table, score: pl.Expr, name: str) -> pl.Series:
    """Every distinct score if they are few; otherwise quantiles, the exact median among them."""
    scores = table.quantiles(score, SCORE_STEPS)
    if scores.is_empty() or not scores.is_finite().all():
        raise FairframeError(
            f"score={name!r} has no values, or infinite ones. Use null for an unknown score."
        )
    if len(scores) <= SCORE_STEPS:
        return scores
    tenths = pl.Series([tenth / 10 for tenth in range(1, 10)])  # No step straddles a tenth.
    return scores.append(tenths).unique().sort()


def is_synthetic(table: Table) -> pl.Expr:
    """Whether a row is made up. The flag may have been through a text file."""
    if FLAG not in table.schema:
        return pl.lit(False).alias("_ff_synthetic")
    flag, dtype = table.column(FLAG), table.schema[FLAG]
    if dtype.is_numeric():
        flag = flag.cast(pl.Float64).fill_nan(None) != 0
    elif dtype != pl.Boolean:
        flag = flag.cast(pl.String).str.contains(r"(?i)^\s*(true|t|yes|y|1|1\.0)\s*$")
    return flag.fill_null(False).alias("_ff_synthetic")


def weight(table: Table, subject: Subject) -> pl.Expr:
    """A row's weight. An invalid one is NaN, which survives the sums and is refused there."""
    if subject.weight is None:
        return pl.lit(1.0)
    value = table.column(subject.weight).cast(pl.Float64)
    return pl.when(value >= 0).then(value).otherwise(float("nan"))
