"""What a table's rows are worth as evidence, and as cover, when a person has several."""

import polars as pl

from fairframe._columns.people import PERSON
from fairframe._gaps.steps import Steps


def count_people(steps: Steps, person: pl.Expr, numbers: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """For each view of `numbers`, one row per `part` and `group`, from one more read.

    Beside them stand the `people` with an amount, the most `rows_each` that one of them has, and
    the `design` effect: how many times the mean's variance is that of independent rows.
    """
    keys = [*steps.names, PERSON]
    weight = pl.lit(1.0) if steps.weight is None else steps.weight
    w, y = pl.col("weight"), pl.col("amount")
    terms = {"w": w, "wy": w * y, "w2": w * w, "w2y": w * w * y, "w2y2": (w * y) ** 2}

    def count(rows: pl.LazyFrame) -> pl.DataFrame:
        sums = {f"_ff_{name}": term.sum() for name, term in terms.items()}
        counted = rows.filter(w != 0, y.is_not_null()).group_by(keys)
        return counted.agg(_ff_n=pl.len().cast(pl.Int64), **sums).collect(engine="streaming")

    columns = [person.alias(PERSON), steps.amount.alias("amount"), weight.alias("weight")]
    cells = steps.table.tally([*steps.keys, *columns], count)
    cells = cells.join(numbers, steps.names, nulls_equal=True)
    views = [name.removeprefix("in_") for name in numbers.columns if name.startswith("in_")]
    return {view: _by_part(cells.rename({f"in_{view}": "part"}), list(terms)) for view in views}


def _by_part(cells: pl.DataFrame, terms: list[str]) -> pl.DataFrame:
    """Rows with no person are strangers to each other."""
    sums = [pl.sum(f"_ff_{name}").alias(name) for name in ("n", *terms)]
    n, w, wy, w2, w2y, w2y2 = (pl.col(name) for name in ("n", *terms))
    mean, is_stranger = wy.sum() / w.sum(), pl.col(PERSON).is_null()
    apart = w2y2 - 2 * mean * w2y + mean**2 * w2
    together = pl.when(is_stranger).then(apart).otherwise((wy - mean * w) ** 2)
    most = pl.when(is_stranger).then(1).otherwise(n).max()
    return (
        cells.group_by("part", "group", PERSON)
        .agg(sums)
        .group_by("part", "group")
        .agg(
            people=pl.when(is_stranger).then(n).otherwise(1).sum(),
            rows_each=most,
            design=(together.sum() / apart.sum()).fill_nan(1).clip(1, most),
        )
    )
