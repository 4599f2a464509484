"""Leaves out of a report the figures that would give away a person's pay.

Every saved or printed form is made from the result of `for_reports`, and from nothing else.
"""

from dataclasses import replace

import polars as pl

from fairframe._gaps.measures import Figures
from fairframe._gaps.places import PERIOD, STRATUM, WHOLE
from fairframe._gaps.split import Decomposition

# What a withheld row keeps: who is counted, and nothing of what they get.
_KEPT = ("part", "group", "n", "n_missing", "people", "is_small", "is_unknown", "is_withheld")
_AGAINST_REFERENCE = "^(mean_gap|median_gap|smd|p_).*$"
# The median's interval ends at two people's own values. With this many times the least cell, at
# least a cell's worth of people lies beyond each.
_CELLS_FOR_AN_INTERVAL = 4


def for_reports(measures: Figures) -> Figures:
    """The measures, with nulls for what must not be shown, and `is_withheld` to say so."""
    least = measures.places.least_rows
    outcome, variable = (
        {view: _withheld(rows, view, measures) for view, rows in views.items()}
        for views in (measures.outcome, measures.variable)
    )
    for view, rows in variable.items():
        # The share who get any is a count, and tells of a person only where all are few.
        is_few = pl.col("n") + pl.col("n_missing") < least
        variable[view] = rows.with_columns(
            share=pl.when(~is_few).then(measures.variable[view]["share"])
        )
    shown = replace(measures, outcome=outcome, variable=variable, quarters=measures.shown_quarters)
    return replace(shown, split=measures.split and _withheld_split(measures.split, shown))


def _withheld_split(split: Decomposition, shown: Figures) -> Decomposition:
    """A column's amount is a sum over its levels, which gives away a lone unknown level."""
    subject, group, column = shown.subject, pl.col("group"), pl.col("column")
    few = shown.outcome[WHOLE].filter("is_withheld")["group"]
    is_few = group.is_in(few.implode()) | (shown.reference in few)
    is_telling = pl.col("n_unusual") < shown.places.least_rows
    names = {
        STRATUM: subject.strata and subject.strata.names[0],
        PERIOD: subject.periods and subject.periods.name,
    }
    cut = {names[view] for view in shown.places.parts if shown.outcome[view]["is_withheld"].any()}
    is_telling |= all(key.name in cut for key in subject.columns)
    role = column < len(subject.background)
    marked = split.columns.with_columns(is_telling=is_telling).with_columns(
        is_alone=pl.col("is_telling").all().over(group, role),
        is_withheld=is_few | pl.col("is_telling").any().over(group),
    )
    hidden, alone = pl.col("is_withheld"), marked.filter("is_alone")["group"]
    parts = split.parts.with_columns(is_withheld=is_few | group.is_in(alone.implode()))
    return replace(
        split,
        parts=parts.with_columns(pl.when(~hidden).then(pl.exclude(_KEPT)).name.keep()),
        columns=marked.with_columns(amount=pl.when(~hidden).then("amount")).drop(
            "is_alone", "is_telling"
        ),
    )


def _withheld(rows: pl.DataFrame, view: str, measures: Figures) -> pl.DataFrame:
    """One row per part and group, with `is_withheld`, and nulls for what must not be shown.

    A group's total less its shown parts is the total of its withheld ones. So where those hold
    fewer than `least` people, one more is withheld. The same people may recur in every period, so
    there only the largest counts. Two periods that differ by one joiner differ by that one's pay.
    """
    least, recurs = measures.subject.min_cell, view == PERIOD
    people, hidden = pl.col("people"), pl.col("is_withheld")
    is_few = people.is_between(1, least - 1)
    few = people.filter(is_few)
    is_exposed = (
        (few.max() if recurs or measures.places.people else few.sum())
        .is_between(1, least - 1)
        .over("group")
    )
    # A part that has no gap to show costs the reader least.
    has_gap = ((people >= least) & ~pl.col("is_unknown")).sum().over("part") > 1
    ranked = rows.with_row_index().sort(people < least, has_gap, people, "part")
    is_cover = is_exposed.fill_null(False) & pl.col("group").is_first_distinct() & (people >= least)
    is_telling = pl.col("group").is_in(measures.barely_changing) & recurs
    rows = (
        ranked.with_columns(is_withheld=is_few | is_cover | is_telling).sort("index").drop("index")
    )

    has_interval = people >= _CELLS_FOR_AN_INTERVAL * least
    is_against_few = (pl.col("is_reference") & ~has_interval).any().over("part")
    for columns, shown in [
        (pl.col(_AGAINST_REFERENCE), ~(hidden & pl.col("is_reference")).any().over("part")),
        (pl.col("^smd.*$"), ~hidden.any().over("part")),  # Its scale comes from everyone.
        (pl.col("median_low", "median_high"), has_interval),
        (pl.col("median_gap_low", "median_gap_high"), has_interval & ~is_against_few),
        (pl.exclude(_KEPT), ~hidden),
    ]:
        rows = rows.with_columns(pl.when(shown).then(columns).name.keep())
    return rows
