"""Reads a table into the small table of counts that an audit is made from."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf, nextafter

import polars as pl

from fairframe._audit.subject import Subject
from fairframe._groups.keys import encode
from fairframe._groups.sql import query
from fairframe._groups.tally import as_score, count_cells
from fairframe._options import FLAG
from fairframe._tables.base import AnyTable

_SUMS = ("_ff_n", "_ff_w", "_ff_w2", "_ff_score")
_EXTREMES = {"_ff_lowest": pl.min, "_ff_highest": pl.max}


@dataclass(frozen=True)
class Counts:
    """All that an audit keeps of a table. None of it is about one person.

    `cells` are those of `count_cells`, by the columns of `Spec.columns` and `_ff_synthetic`, and
    by `prediction`, `stratum`, `period` and `is_above_median` where the subject has them. A score's
    decision is the `prediction`, or the `label` if there is none. With a person, `links` holds the
    rows of `_fair_links` for each of the two ways in which the cells are numbered: `_ff_cell`, and
    `_ff_period_cell`, which tells periods apart.
    """

    cells: pl.DataFrame
    links: dict[str, pl.DataFrame]
    lowest_selected: float | None = None  # If the score makes the decision.


def scan(table: AnyTable, subject: Subject) -> Counts:
    keys = key_columns(table, subject) + [is_synthetic(table)] * (FLAG in table.schema)
    if subject.strata:
        keys.append(subject.strata.columns(table)[0].alias("stratum"))
    if subject.periods:
        keys.append(subject.periods.column(table))
    if person := subject.spec.roles.person:
        keys.append(person_key(table, person))
    roles, lowest = subject.spec.roles, None
    if subject.score is None:
        cells = count_cells(table, keys, roles.weight, count=roles.count)
        cells = cells.drop("_ff_score", *_EXTREMES, strict=False)
    else:
        cells = _scored_cells(table, keys, subject, subject.score)
    if subject.periods:
        subject.periods.refuse_many(cells["period"])
    if subject.is_scored:
        lowest = cells.filter("is_picked").select(pl.min("_ff_lowest")).item()
        cells = cells.rename({"is_picked": "prediction" if subject.has_label else "label"})
    if FLAG not in table.schema:
        cells = cells.with_columns(_ff_synthetic=False)
    if person is None:
        return Counts(cells, {}, lowest)
    return Counts(*_linked(cells, deciding_keys(subject)), lowest)


def key_columns(table: AnyTable, subject: Subject) -> list[pl.Expr]:
    """The encoded sensitive columns, then any label and prediction that the table holds."""
    keys = (subject.spec if subject.has_label else subject.spec.groups).columns(table)
    if key := subject.prediction:
        keys.append(key.encode(table.column(key.name)).alias("prediction"))
    return keys


def deciding_keys(subject: Subject) -> list[str]:
    """The columns of the counts that settle a row's group, label and decision."""
    return [*subject.spec.groups.aliases, "label", *["prediction"] * subject.is_predicted]


def summed(cells: pl.DataFrame, keys: Iterable[str] | None = None) -> pl.DataFrame:
    """The counts by those of `keys` that they have, or by all of their keys."""
    known = [name for name in cells.columns if name not in (*_SUMS, *_EXTREMES)]
    kept = known if keys is None else [name for name in keys if name in known]
    totals = [pl.sum(name) for name in _SUMS if name in cells.columns]
    totals += [extreme(name) for name, extreme in _EXTREMES.items() if name in cells.columns]
    return cells.group_by(kept).agg(totals)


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


def _scored_cells(
    table: AnyTable, keys: list[pl.Expr], subject: Subject, score: str
) -> pl.DataFrame:
    """The cells, with `is_above_median` and, if the score makes the decision, `is_picked`."""
    roles, cutoff = subject.spec.roles, subject.cutoff
    if cutoff is not None:  # A Float32 score of 0.7 is a little below the Float64 one.
        is_single = table.schema[score] == pl.Float32
        cutoff = pl.Series([float(cutoff)], dtype=pl.Float32 if is_single else pl.Float64).item()
    edges = [] if cutoff is None else [nextafter(cutoff, -inf)]

    def count(*more: pl.Expr) -> pl.DataFrame:
        return count_cells(table, [*keys, *more], roles.weight, score, edges, count=roles.count)

    # A share of the rows ends inside some step. Only there must the scores be told apart.
    cells, ends = count(), []
    if subject.select is not None:
        ends.append(_picks(cells, share=subject.select).filter("is_picked").head(1))
    if roles.weight or roles.count:  # Otherwise the median is the top of a step already.
        ends.append(_picks(cells).filter(~pl.col("is_picked")).tail(1))
    exact = as_score(table.column(score))
    spans = [span for end in ends for span in end.select(*_EXTREMES).rows() if span[0] < span[1]]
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


def person_key(table: AnyTable, name: str) -> pl.Expr:
    """Rows whose person is blank or null are strangers to each other."""
    person = encode(table.column(name), table.schema[name])
    if table.schema[name] in (pl.String, pl.Categorical, pl.Enum):
        person = person.str.strip_chars().replace("", None)
    return person.alias("_ff_person")


def _linked(cells: pl.DataFrame, keys: list[str]) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """From counts by person too: the counts without the people, and the links between the cells."""
    numberings = {"_ff_cell": keys}
    if "period" in cells.columns:
        numberings["_ff_period_cell"] = [*keys, "period"]
    links = {}
    for number, columns in numberings.items():
        numbers = cells.select(columns).unique().with_row_index(number)
        cells = cells.join(numbers, columns, nulls_equal=True)
        real = cells.filter(~pl.col("_ff_synthetic")).select(
            "_ff_person",
            "_ff_w",
            "_ff_w2",
            _ff_cell=number,
            _ff_period=pl.col("period") if "period" in columns else pl.lit(0),
        )
        people = summed(real, ["_ff_person", "_ff_period", "_ff_cell"])
        links[number] = query("FROM _fair_links('people')", people=people)
    return summed(cells.drop("_ff_person")), links
