"""Reads a table into the small table of counts that an audit is made from."""

from dataclasses import replace
from functools import lru_cache
from math import inf, nextafter
from typing import Any

import polars as pl

from fairframe._audit.counts import EXTREMES, MEANING, MOST_CLASSES, summed
from fairframe._audit.subject import Subject
from fairframe._audit.tables import Tables
from fairframe._columns.people import PERSON
from fairframe._errors import FairframeError, listing
from fairframe._groups.group_set import GroupSet
from fairframe._groups.outcome import NO, YES, Outcome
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


def scan(table: AnyTable, subject: Subject) -> Tables:
    """One read. A score takes one or two more, and people or probabilities take another."""
    breakdown, roles = subject.breakdown, subject.breakdown.roles
    keys = [*subject.columns(table), *breakdown.parts(table)]
    if FLAG in table.schema:
        keys.append(is_synthetic(table))
    if subject.ranking is None:
        cells = count_cells(table, keys, roles.weight, count=roles.count)
        cells = cells.drop("_ff_score", *EXTREMES, strict=False)
    else:
        cells = _scored_cells(table, keys, subject)
    if cells.is_empty():
        raise FairframeError("The table is empty. Check the file or the filter that made it.")
    if breakdown.periods:
        breakdown.periods.refuse_many(cells["period"])
    if strata := breakdown.strata:
        strata.keys[0].refuse_continuous(cells["stratum"], strata.option)
    if subject.is_scored:
        lowest = cells.filter("is_picked").select(pl.min("_ff_lowest").fill_null(inf)).item()
        subject = replace(subject, lowest_selected=lowest)
        cells = cells.rename({"is_picked": subject.deciding[-1]})
    if FLAG not in table.schema:
        cells = cells.with_columns(_ff_synthetic=False)

    links = {}
    if breakdown.chances:
        cells = _with_chances(table, subject, breakdown.chances)
    if (person := breakdown.people.column) is not None:
        together, keys = table.keeping_together(person), subject.columns(table)
        cells, links["_ff_cell"] = _linked(together, subject, cells, keys, "_ff_cell")
        if breakdown.periods:
            keys, number = [*keys, breakdown.periods.column(table)], "_ff_period_cell"
            cells, links[number] = _linked(together, subject, cells, keys, number)
    cells = cells.join(_meanings(table, subject, cells), subject.deciding, nulls_equal=True)
    return Tables(subject, cells, links, table.origin(round(cells["_ff_n"].sum())))


def _scored_cells(table: AnyTable, keys: list[pl.Expr], subject: Subject) -> pl.DataFrame:
    """The cells, with `is_above_median` and, if the score makes the decision, `is_picked`."""
    roles, cutoff, exact = subject.breakdown.roles, subject.cutoff, subject.scores(table)
    if cutoff is not None:  # A Float32 score of 0.7 is a little below the Float64 one.
        width = pl.Float32 if table.schema[str(subject.ranking)] == pl.Float32 else pl.Float64
        cutoff = subject.sign * pl.Series([float(cutoff)], dtype=width).item()
    edges = [] if cutoff is None else [nextafter(cutoff, -inf)]
    counting = roles.weight, subject.ranking, edges, roles.count

    # A share of the rows ends inside some step. Only there must the scores be told apart.
    cells, ends = count_cells(table, keys, *counting, sign=subject.sign), []
    if subject.select is not None:
        ends.append(_picks(cells, share=subject.select).filter("is_picked").head(1))
    if roles.weight or roles.count:  # Otherwise the median is the top of a step already.
        ends.append(_picks(cells).filter(~pl.col("is_picked")).tail(1))
    spans = [span for end in ends for span in end.select(*EXTREMES).rows() if span[0] < span[1]]
    if spans:
        inside = pl.when(pl.any_horizontal(exact.is_between(*span) for span in spans)).then(exact)
        cells = count_cells(table, [*keys, inside.alias("exact")], *counting, sign=subject.sign)
        cells = cells.with_columns(score=pl.coalesce("exact", "score")).drop("exact")

    marks = _picks(cells).select("score", is_above_median="is_picked")
    if subject.is_scored:
        marks = marks.with_columns(_picks(cells, cutoff, subject.select)["is_picked"])
    return cells.join(marks, "score", how="left")


def _picks(
    cells: pl.DataFrame, cutoff: float | None = None, share: float | None = None
) -> pl.DataFrame:
    """One row per step of the scores, from the lowest, with `is_picked`."""
    sql = "FROM _fair_picked('steps', $cutoff, $share) ORDER BY score"
    steps = summed(cells.drop_nulls("score"), ["score"]).with_columns(_ff_score_key="score")
    return query(sql, {"cutoff": cutoff, "share": share and float(share)}, steps=steps)


def _amounts(table: AnyTable, subject: Subject) -> list[pl.Expr]:
    """What `_SUMS` adds up, and whether the row is synthetic. The first read has checked them."""
    roles = subject.breakdown.roles
    weight, people = as_weight(table, roles.weight), as_weight(table, roles.count)
    return [weight.alias("weight"), people.alias("people"), is_synthetic(table)]


def _with_chances(table: AnyTable, subject: Subject, chances: Chances) -> pl.DataFrame:
    """The cells that `Chances.spread` reads."""
    keys = [*subject.columns(table), *subject.breakdown.parts(table)]
    by = [*(key.meta.output_name() for key in keys), "_ff_synthetic", "_ff_placed"]
    sums = _SUMS | chances.products("pp", _PEOPLE * _WEIGHT)
    sums |= chances.products("qq", _PEOPLE * _WEIGHT * _WEIGHT * chances.rows_each)
    cells = table.tally(
        [*keys, *_amounts(table, subject), *chances.read(table)],
        lambda rows: rows.group_by(by).agg(**sums).collect(engine="streaming"),
    )
    chances.require_whole(cells)
    cells = cells.filter(pl.col("_ff_n") > 0)
    if (recorded := subject.breakdown.recorded).keys:  # A rare spelling cannot have its own fit.
        spelled = GroupSet.of(cells, recorded).cells
        return spelled.drop(*recorded.aliases, "group", "is_unknown").unnest("_ff_group")
    return cells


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


def _meanings(table: AnyTable, subject: Subject, cells: pl.DataFrame) -> pl.DataFrame:
    """The `MEANING` of each combination of a label and a decision, once those make sense.

    Its `class` is the prediction if that has several, and otherwise the label.
    """
    outcome, rows = subject.spec(table).outcome, cells.select(subject.deciding).unique()
    if any(dtype.is_nested() for dtype in rows.dtypes):
        raise FairframeError("The label and the prediction must each hold one plain value a row.")
    if subject.prediction is None:
        selected = "prediction" if subject.is_predicted else "favorable"
        sql = f"SELECT *, {selected} AS selected, NULL::VARCHAR AS decision FROM meant"
    else:
        sql = "FROM _fair_decided('meant')"
        _refuse_predicted_numbers(rows, subject)
    outcome.refuse_many(rows["label"])
    wanted = outcome.favorable and tuple(outcome.wanted)
    rows = _meant(sql, wanted, frozenset(rows.rows()), tuple(rows.schema.items()))
    _require_sense(rows, subject, outcome)
    if subject.prediction is not None and rows["decision"].count():
        classes = rows["prediction"].cast(table.schema[subject.prediction])
    else:
        classes = outcome.label.decode(rows["label"])
    return rows.select(*subject.deciding, *MEANING, classes.alias("class"))


@lru_cache(maxsize=32)  # Audits of one model differ in their counts, and not in their spellings.
def _meant(sql: str, wanted: Any, rows: frozenset[Any], schema: tuple[Any, ...]) -> pl.DataFrame:
    sql = f"WITH meant AS (FROM _fair_meanings('rows', $wanted::VARCHAR[])) {sql}"
    return query(sql, {"wanted": wanted}, rows=pl.DataFrame(list(rows), list(schema), orient="row"))


def _refuse_predicted_numbers(rows: pl.DataFrame, subject: Subject) -> None:
    """The SQL would refuse them too, but only after a long look at every value."""
    n_predicted, n_labels = rows["prediction"].n_unique(), rows["label"].n_unique()
    is_regression = rows["prediction"].dtype.is_numeric() and subject.favorable is None
    if n_predicted > (MOST_CLASSES + 1 if is_regression else 100 + 10 * n_labels):
        raise FairframeError(
            f"prediction={subject.prediction!r} has {n_predicted:,} values, too many for "
            "decisions. If it predicts a number, ff.gaps(..., prediction=) gives its errors by "
            "group. If it is a probability, pass it as score."
        )


def _require_sense(rows: pl.DataFrame, subject: Subject, outcome: Outcome) -> None:
    """Unlike other jobs, an audit may find that everyone got the same outcome."""
    outcomes, selected = set(rows["outcome"].drop_nulls()), rows["selected"]
    has_classes = subject.prediction is not None and 2 < len(outcomes) <= MOST_CLASSES
    if len(outcomes) != 1 and not (has_classes and subject.favorable is None):
        outcome.check(rows)
    elif len(outcomes) == 1 and subject.favorable is None and not outcomes <= {YES, NO}:
        raise FairframeError(
            f"label={subject.label!r} has one value, {listing(outcomes)}. "
            "Name the favorable value with favorable=, even if no row has it."
        )
    if subject.prediction is not None and (refusal := rows["refusal"][0]):
        raise FairframeError(f"prediction={subject.prediction!r} {refusal}")
    # Where only the favorable cells are filled in, every group would seem to be at 100%.
    if not subject.is_scored and set(selected) == {True, None}:
        option = subject.deciding[-1]
        raise FairframeError(
            f"{option}={getattr(subject, option)!r} is favorable wherever it is not blank. If a "
            "blank means no, fill it in. If it means undecided, filter those rows out."
        )
