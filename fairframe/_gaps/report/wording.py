"""The names, amounts and gaps that the sentences and the tables share."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from fairframe._audit.subject import ALPHA
from fairframe._errors import printable
from fairframe._gaps.check import reaches
from fairframe._gaps.measures import Figures
from fairframe._gaps.places import WHOLE
from fairframe._output.words import UNDEFINED, counted, percent

_IS_SURE = (pl.col("p_adjusted") < ALPHA).fill_null(False)
_MOST_NAMED = 4


def title(measures: Figures) -> str:
    subject = measures.subject
    by = "likely group" if subject.chances else joined(subject.groups.names)
    return f"Gaps in {subject.noun} by {by}"


def scope(measures: Figures) -> str:
    rows, weight = measures.outcome[WHOLE], measures.subject.weight
    weighted = f", weighted by {printable(weight)}" if weight else ""
    person = measures.subject.person
    clustered = f", clustered by {printable(person)}" if person else ""
    size = f"{counted(int(rows['n'].sum()), 'row')} in {counted(rows.height, 'group')}"
    return f"{size}{weighted}{clustered}."


def amount_text(value: float | None, measures: Figures, is_step: bool = False) -> str:
    """An amount of the outcome, as finely as its means call for. A step has its sign."""
    if value is None:
        return UNDEFINED
    sign = "+" if is_step else ""
    if measures.is_binary:
        return f"{100 * value:+.1f} points" if is_step else percent(value)
    scale = float(measures.outcome[WHOLE]["mean"].abs().fill_null(0).to_numpy().max())
    return f"{value:{sign},.{0 if scale >= 1000 else 2}f}" if scale >= 1 else f"{value:{sign}.3g}"


def named(measures: Figures, rows: pl.DataFrame) -> pl.DataFrame:
    names = measures.places.groups.names(rows["group"])
    return rows.with_columns(name=pl.Series(names, dtype=pl.String))


def widest(measures: Figures, rows: pl.DataFrame) -> pl.DataFrame:
    """The known groups that have a gap. A wide one comes first if it is real or its group large."""
    others = rows.filter(~pl.col("is_reference"), ~pl.col("is_unknown")).drop_nulls("mean_gap")
    is_wide = reaches("mean_gap")
    first = [
        ~(_IS_SURE & is_wide),
        ~is_wide | pl.col("is_small"),
        -pl.col("mean_gap").abs(),
        "group",
    ]
    return named(measures, others.sort(first)).with_columns(is_sure=_IS_SURE)


def gap_text(row: dict[str, Any], column: str, with_interval: bool = False) -> str:
    """A gap as `13.6% lower`, or as `2.0% higher` where it is negative."""
    gap, ends = row[column], (row[f"{column}_low"], row[f"{column}_high"])
    if gap is None:
        return "undefined"
    said = f"{percent(abs(gap))} {'lower' if gap > 0 else 'higher'}" if gap else "the same"
    if with_interval and None not in ends:
        low, high = sorted(end if gap >= 0 else -end for end in ends)
        said += f" (95% interval {percent(low)} to {percent(high)})"
    return said


def joined(names: Sequence[str]) -> str:
    """`a, b and c`, or the first few and how many more."""
    words = [printable(name) for name in names]
    if len(words) > _MOST_NAMED + 1:
        words[_MOST_NAMED:] = [f"{len(words) - _MOST_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
