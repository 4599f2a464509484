"""What a table's rows are worth as evidence, and as cover, when a person has several."""

import numpy as np
import polars as pl

from fairframe._columns.identifiers import Judge, group_numbers
from fairframe._columns.repeats import Repeats
from fairframe._columns.sample import draw_sample
from fairframe._gaps.steps import Steps
from fairframe._gaps.subject import Question
from fairframe._tables.base import AnyTable
from fairframe._tables.table import open_table

_PERSON = "_ff_person"
_LEAST_ROWS_EACH = 1.5
_LEAST_LIKENESS = 0.5  # The correlation between the amounts of two rows of one person.


def find_person(table: AnyTable, subject: Question, n_rows: int) -> str | None:
    """An identifier whose rows share a group and have like amounts, as one person's payslips do."""
    used = {*subject.groups.names, *subject.outcome, subject.hours}
    taken = {*used, *subject.variable, subject.weight, *(key.name for key in subject.columns)}
    suspects = [
        name
        for name, dtype in table.schema.items()
        if name not in taken and (dtype.is_numeric() or dtype in (pl.String, pl.Categorical))
    ]
    if not suspects:
        return None
    sample = draw_sample(table, n_rows, without={*table.schema} - {*used, *suspects})
    rows = open_table(sample)
    amounts = rows.rows.select(subject.amount(rows).alias("amount")).collect().to_series()
    groups = group_numbers(sample, subject.groups)
    judge, found = Judge(sample, sample.height / n_rows, groups, amounts), {}
    # Ranks within each group, so that neither the gap nor a few large amounts pass for likeness.
    share = (pl.col("amount").rank() / (pl.count("amount") + 1) - 0.5).over("group")
    ranks = pl.DataFrame({"amount": amounts, "group": groups}).select(share.fill_null(0))
    for column in (c for c in sample if c.name in suspects and judge.is_identifier(c)):
        repeats = Repeats.of(column.alias(""), groups, judge.share)
        repeats = repeats.without(repeats.is_spike & repeats.is_shared)
        if repeats.follows_people and repeats.rows_each >= _LEAST_ROWS_EACH:
            found[column.name] = _likeness(repeats, ranks.to_series().to_numpy())
    return max(
        (n for n in found if found[n] >= _LEAST_LIKENESS), key=found.__getitem__, default=None
    )


def _likeness(repeats: Repeats, ranks: np.ndarray) -> float:
    """The correlation of centered ranks between neighbouring rows of one value."""
    is_later = np.ones(repeats.n_rows, dtype=bool)
    is_later[repeats.starts] = False
    places = np.flatnonzero(is_later)
    one, other = ranks[repeats.rows[places]], ranks[repeats.rows[places - 1]]
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) or 1))


def count_people(steps: Steps, person: pl.Expr, numbers: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """For each view of `numbers`, one row per `part` and `group`, from one more read.

    Beside them stand the `people` with an amount, the most `rows_each` that one of them has, and
    the `design` effect: how many times the mean's variance is that of independent rows.
    """
    keys = [*steps.names, _PERSON]
    weight = pl.lit(1.0) if steps.weight is None else steps.weight
    w, y = pl.col("weight"), pl.col("amount")
    terms = {"w": w, "wy": w * y, "w2": w * w, "w2y": w * w * y, "w2y2": (w * y) ** 2}

    def count(rows: pl.LazyFrame) -> pl.DataFrame:
        sums = {f"_ff_{name}": term.sum() for name, term in terms.items()}
        counted = rows.filter(w != 0, y.is_not_null()).group_by(keys)
        return counted.agg(_ff_n=pl.len().cast(pl.Int64), **sums).collect(engine="streaming")

    columns = [person.alias(_PERSON), steps.amount.alias("amount"), weight.alias("weight")]
    cells = steps.table.tally([*steps.keys, *columns], count)
    cells = cells.join(numbers, steps.names, nulls_equal=True)
    views = [name.removeprefix("in_") for name in numbers.columns if name.startswith("in_")]
    return {view: _by_part(cells.rename({f"in_{view}": "part"}), list(terms)) for view in views}


def _by_part(cells: pl.DataFrame, terms: list[str]) -> pl.DataFrame:
    """Rows with no person are strangers to each other."""
    sums = [pl.sum(f"_ff_{name}").alias(name) for name in ("n", *terms)]
    n, w, wy, w2, w2y, w2y2 = (pl.col(name) for name in ("n", *terms))
    mean, is_stranger = wy.sum() / w.sum(), pl.col(_PERSON).is_null()
    apart = w2y2 - 2 * mean * w2y + mean**2 * w2
    together = pl.when(is_stranger).then(apart).otherwise((wy - mean * w) ** 2)
    most = pl.when(is_stranger).then(1).otherwise(n).max()
    return (
        cells.group_by("part", "group", _PERSON)
        .agg(sums)
        .group_by("part", "group")
        .agg(
            people=pl.when(is_stranger).then(n).otherwise(1).sum(),
            rows_each=most,
            design=(together.sum() / apart.sum()).fill_nan(1).clip(1, most),
        )
    )
