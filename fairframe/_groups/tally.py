"""The scan: from any engine's rows to a small table of counts."""

from collections.abc import Sequence

import polars as pl

from fairframe._errors import FairframeError
from fairframe._groups.sql import query
from fairframe._tables.base import AnyTable

SCORE_STEPS = 2048


def count_rows(keys: pl.LazyFrame) -> pl.DataFrame:
    """One row per distinct combination of the columns, with its count in `_ff_n`."""
    return keys.group_by(pl.all()).agg(_ff_n=pl.len().cast(pl.Int64)).collect(engine="streaming")


def count_cells(
    table: AnyTable,
    keys: list[pl.Expr],
    weight: str | None = None,
    score: str | None = None,
    edges: Sequence[float] = (),
    count: str | None = None,
    extremes_of: str | None = None,
    sign: int = 1,
) -> pl.DataFrame:
    """One row per distinct combination of `keys`, from one pass.

    Beside them stand `_ff_n` (rows), and `_ff_w` and `_ff_w2`, the sums of the weights and their
    squares. A `score` is read once more, alone, to place its narrow steps, none of which straddles
    one of the `edges`. Then `score`, the top of a row's step, is one more key, `_ff_score` is the
    weighted sum of the exact scores, and `_ff_lowest` and `_ff_highest` are their extremes.
    Without a score, those describe the column `extremes_of`. With `count`, a row stands for so
    many people in every sum, and a combination may have several rows. A `sign` of -1 turns the
    score round.
    """
    if count is not None:
        keys = [*keys, as_weight(table, count).alias("_ff_count")]
        cells = count_cells(table, keys, weight, score, edges, None, extremes_of, sign)
        return _multiplied(cells, count)
    if weight is None and score is None and extremes_of is None:
        n = pl.col("_ff_n").cast(pl.Float64)
        return table.tally(keys, count_rows).with_columns(_ff_w=n, _ff_w2=n)
    exact = pl.lit(None, pl.Float64) if extremes_of is None else as_score(table.column(extremes_of))
    if score is not None:
        exact = as_score(table.column(score)) * sign + 0.0  # Adding 0 makes -0 into 0.
        tops = pl.lit(_steps(table, exact, score, edges))
        step = pl.when(exact.is_not_null()).then(tops.search_sorted(exact))
        keys = [*keys, tops.gather(step).alias("score")]
    names = {"keys": [key.meta.output_name() for key in keys]}
    cells = table.tally(
        [*keys, as_weight(table, weight).alias("weight"), exact.alias("exact_score")],
        lambda rows: query("FROM _fair_sums('keys', $keys)", names, keys=rows),
    )
    if cells.height:
        require_weights(cells, weight)
    return cells


def require_weights(cells: pl.DataFrame, weight: str | None) -> None:
    """Refuse the weights of `as_weight`, by the sums of their squares in `_ff_w2`."""
    if weight is not None and not 0 < cells["_ff_w2"].sum() < float("inf"):
        raise FairframeError(
            f"weight={weight!r} has a negative, infinite or missing value, or only zeros. "
            "Give every row a weight of 0 or more."
        )


def _multiplied(cells: pl.DataFrame, count: str) -> pl.DataFrame:
    """Cells that were also counted by how many people a row stands for."""
    people = pl.col("_ff_count")
    if not cells.select(((people % 1 == 0) & (people < 2**53)).all()).item():
        raise FairframeError(f"count={count!r} must be a whole number, 0 or more, in every row.")
    sums = [pl.col(name) * people for name in ("_ff_w", "_ff_w2", "_ff_score") if name in cells]
    n = pl.col("_ff_n") * people.cast(pl.Int64)
    return cells.with_columns(n, *sums).filter(people > 0).drop("_ff_count")


def as_score(column: pl.Expr) -> pl.Expr:
    return column.cast(pl.Float64).fill_nan(None)


def as_weight(table: AnyTable, name: str | None) -> pl.Expr:
    """A row's weight. An invalid one is NaN, which survives the sums and is refused there."""
    if name is None:
        return pl.lit(1.0)
    value = table.column(name).cast(pl.Float64)
    return pl.when(value >= 0).then(value).otherwise(float("nan"))


def _steps(table: AnyTable, exact: pl.Expr, score: str, edges: Sequence[float]) -> pl.Series:
    """The edges, and every distinct score or, if those are many, quantiles and the median."""
    scores = table.quantiles(exact.alias("score"), SCORE_STEPS)
    if scores.is_empty() or not scores.is_finite().all():
        raise FairframeError(
            f"score={score!r} has no values, or infinite ones. Use null for an unknown score."
        )
    return scores.append(pl.Series(edges, dtype=pl.Float64)).unique().sort()
