"""Reads a table into the small table of counts that an audit is made from."""

from math import inf, nextafter

import polars as pl

from fairframe._audit.counts import EXTREMES, Counts, summed
from fairframe._audit.subject import Subject
from fairframe._columns.people import PERSON
from fairframe._groups.sql import query
from fairframe._groups.tally import as_weight, count_cells
from fairframe._options import FLAG
from fairframe._tables.base import AnyTable
from fairframe._verdicts.breakdown import is_synthetic
from fairframe._verdicts.chances import Chances

_PEOPLE, _WEIGHT = pl.col("people"), pl.col("weight")
_SUMS = {
    "_ff_n": _PEOPLE.sum(),
    "_ff_w": (_PEOPLE * _WEIGHT).sum(),
    "_ff_w2": (_PEOPLE * _WEIGHT * _WEIGHT).sum(),
}


def scan(table: AnyTable, subject: Subject) -> Counts:
    """One read. A score takes one or two more, and people or probabilities take another."""
    breakdown, roles, lowest = subject.breakdown, subject.breakdown.roles, None
    keys = [*subject.columns(table), *breakdown.parts(table)]
    if FLAG in table.schema:
        keys.append(is_synthetic(table))
    if subject.score is None:
        cells = count_cells(table, keys, roles.weight, count=roles.count)
        cells = cells.drop("_ff_score", *EXTREMES, strict=False)
    else:
        cells = _scored_cells(table, keys, subject)
    if breakdown.periods:
        breakdown.periods.refuse_many(cells["period"])
    if strata := breakdown.strata:
        strata.keys[0].refuse_continuous(cells["stratum"], strata.option)
    if subject.is_scored:
        lowest = cells.filter("is_picked").select(pl.min("_ff_lowest").fill_null(inf)).item()
        cells = cells.rename({"is_picked": subject.deciding[-1]})
    if FLAG not in table.schema:
        cells = cells.with_columns(_ff_synthetic=False)

    keys, links = subject.columns(table, lowest), {}
    if breakdown.chances and cells.height:
        cells = _with_chances(table, subject, [*keys, *breakdown.parts(table)], breakdown.chances)
    if (person := breakdown.people.column) is not None:
        together = table.keeping_together(person)
        cells, links["_ff_cell"] = _linked(together, subject, cells, keys, "_ff_cell")
        if breakdown.periods:
            keys, number = [*keys, breakdown.periods.column(table)], "_ff_period_cell"
            cells, links[number] = _linked(together, subject, cells, keys, number)
    return Counts(subject, cells, links, lowest)


def _scored_cells(table: AnyTable, keys: list[pl.Expr], subject: Subject) -> pl.DataFrame:
    """The cells, with `is_above_median` and, if the score makes the decision, `is_picked`."""
    roles, cutoff, exact = subject.breakdown.roles, subject.cutoff, subject.scores(table)
    if cutoff is not None:  # A Float32 score of 0.7 is a little below the Float64 one.
        width = pl.Float32 if table.schema[str(subject.score)] == pl.Float32 else pl.Float64
        cutoff = subject.sign * pl.Series([float(cutoff)], dtype=width).item()
    edges = [] if cutoff is None else [nextafter(cutoff, -inf)]

    def count(*more: pl.Expr) -> pl.DataFrame:
        return count_cells(
            table,
            [*keys, *more],
            roles.weight,
            subject.score,
            edges,
            roles.count,
            sign=subject.sign,
        )

    # A share of the rows ends inside some step. Only there must the scores be told apart.
    cells, ends = count(), []
    if subject.select is not None:
        ends.append(_picks(cells, share=subject.select).filter("is_picked").head(1))
    if roles.weight or roles.count:  # Otherwise the median is the top of a step already.
        ends.append(_picks(cells).filter(~pl.col("is_picked")).tail(1))
    spans = [span for end in ends for span in end.select(*EXTREMES).rows() if span[0] < span[1]]
    if spans:
        inside = pl.any_horizontal(exact.is_between(*span) for span in spans)
        cells = count(pl.when(inside).then(exact).alias("exact"))
        cells = cells.with_columns(score=pl.coalesce("exact", "score")).drop("exact")

    marks = _picks(cells).select("score", is_above_median="is_picked")
    if subject.is_scored:
        marks = marks.with_columns(_picks(cells, cutoff, subject.select)["is_picked"])
    return cells.join(marks, "score", how="left")


def _picks(
    cells: pl.DataFrame, cutoff: float | None = None, share: float | None = None
) -> pl.DataFrame:
    """One row per step of the scores, from the lowest, with `is_picked`."""
    return query(
        "SELECT * RENAME (_ff_score_key AS score) FROM _fair_picked('steps', $cutoff, $share) "
        "ORDER BY _ff_score_key",
        {"cutoff": cutoff, "share": share and float(share)},
        steps=summed(cells.drop_nulls("score"), ["score"]).rename({"score": "_ff_score_key"}),
    )


def _amounts(table: AnyTable, subject: Subject) -> list[pl.Expr]:
    """What `_SUMS` adds up, and whether the row is synthetic. The first read has checked them."""
    roles = subject.breakdown.roles
    weight, people = as_weight(table, roles.weight), as_weight(table, roles.count)
    return [weight.alias("weight"), people.alias("people"), is_synthetic(table)]


def _with_chances(
    table: AnyTable, subject: Subject, keys: list[pl.Expr], chances: Chances
) -> pl.DataFrame:
    """The cells that `Chances.spread` reads."""
    by = [*(key.meta.output_name() for key in keys), "_ff_synthetic", "_ff_placed"]
    sums = _SUMS | chances.products("pp", _PEOPLE * _WEIGHT)
    sums |= chances.products("qq", _PEOPLE * _WEIGHT * _WEIGHT)
    cells = table.tally(
        [*keys, *_amounts(table, subject), *chances.read(table)],
        lambda rows: rows.group_by(by).agg(**sums).collect(engine="streaming"),
    )
    chances.require_whole(cells)
    return cells.filter(pl.col("_ff_n") > 0)


def _linked(
    table: AnyTable, subject: Subject, cells: pl.DataFrame, keys: list[pl.Expr], number: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The cells with a `number` for each combination of `keys`, and the links between those."""
    names = [key.meta.output_name() for key in keys]
    numbers = cells.select(names).unique().sort(names).with_row_index(number)
    period = pl.col("period") if "period" in names else pl.lit(0)

    def count(rows: pl.LazyFrame) -> pl.DataFrame:
        real = rows.filter(~pl.col("_ff_synthetic"), _PEOPLE > 0).drop_nulls(PERSON)
        placed = real.join(numbers.lazy(), names, nulls_equal=True)
        own = placed.with_columns(_ff_period=period).group_by(PERSON, "_ff_period", _ff_cell=number)
        return query("FROM _fair_links('people')", people=own.agg(**_SUMS).collect())

    ends = [pl.lit(0).alias("one"), pl.lit(0).alias("other")]  # The keys of what `count` gives.
    person = subject.breakdown.people.key(table)
    links = table.tally([*keys, person, *_amounts(table, subject), *ends], count)
    return cells.join(numbers, names, nulls_equal=True), links.sort("one", "other")
