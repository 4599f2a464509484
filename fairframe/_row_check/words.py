"""The findings as sentences and as a table, for a terminal or a page."""

from collections.abc import Callable
from textwrap import fill
from typing import Any

import polars as pl

from fairframe._errors import listing, printable
from fairframe._output.grid import Grid
from fairframe._output.words import UNDEFINED, counted, percent
from fairframe._row_check.findings import MOST_STUDIED, Findings

_WIDTH = 100
_CHANCE = 4  # Times the usual shift of a draw. One column of very many may come near that.


def as_text(found: Findings) -> str:
    lines = [headline(found)]
    if found.subgroups.height:
        paragraphs = (f"{question} {' '.join(said)}" for question, said in answers(found).items())
        table = grid(found, MOST_STUDIED)
        lines += ["", *(fill(text, _WIDTH, subsequent_indent="  ") for text in paragraphs)]
        lines += ["", *table.lines()]
        lines += [f"and {counted(table.n_omitted, 'more subgroup')}"] * bool(table.n_omitted)
        lines += ["", fill(legend(found), _WIDTH)]
    return "\n".join(lines)


def headline(found: Findings) -> str:
    subgroups = found.subgroups
    if subgroups.is_empty():
        return "The table has no new rows."
    return (
        f"{counted(int(subgroups['n_new'].sum()), 'new row')} in "
        f"{counted(subgroups.height, 'subgroup')}, held against the real rows of each."
    )


def answers(found: Findings) -> dict[str, list[str]]:
    return {
        "Valid?": _validity(found),
        "Realistic?": _realism(found),
        "Revealing?": _exposure(found),
    }


def legend(found: Findings) -> str:
    text = (
        "In brackets is the same figure for real rows. Unseen: a combination of categories that no "
        "other real row has. Moved: the clearest shift in one column. Per parent: the most new "
        "rows from one real row, beside an even spread."
    )
    if not found.knows_parents:
        text += " Without provenance, the nearest real row counts as the parent."
    if found.subgroups.height > MOST_STUDIED:
        text += f" Only the {MOST_STUDIED} subgroups that grew most have every figure."
    return text


def grid(found: Findings, most: int) -> Grid:
    def cells(name: str, row: dict[str, Any]) -> list[str]:
        def pair(figure: str, text: Callable[[Any], str], beside: str = "real") -> str:
            new, real = row[figure], row[f"{figure}_{beside}"]
            return UNDEFINED if new is None or real is None else f"{text(new)} ({text(real)})"

        return [
            name,
            f"{row['n_new']:,} ({row['n_real']:,})",
            *(pair(figure, share) for figure in ("broken_ties", "unseen", "moved")),
            pair("auc", "{:.2f}".format),
            pair("copies", share),
            pair("most_per_parent", "{:,}".format, beside="even"),
        ]

    shown = zip(found.names(), found.subgroups.head(most).iter_rows(named=True), strict=False)
    rows = [cells(name, row) for name, row in shown]
    headings = ["subgroup", "rows", "broken ties", "unseen", "moved", "AUC", "copies", "per parent"]
    numeric = [False] + [True] * (len(headings) - 1)
    return Grid(headings, numeric, rows, [False] * len(rows), found.subgroups.height - len(rows))


def share(part: float, decimals: int = 0) -> str:
    """Never 0% or 100% unless it is so.

    >>> [share(part) for part in (0, 0.001, 0.25, 0.999, 1)], share(0.0002, 1)
    (['0%', '<1%', '25%', '>99%', '100%'], '<0.1%')
    """
    least = 0.01 / 10**decimals
    if 0 < part < least / 2:
        return f"<{least:.{decimals}%}"
    return f">{1 - least:.{decimals}%}" if 1 - least / 2 <= part < 1 else f"{part:.{decimals}%}"


def _validity(found: Findings) -> list[str]:
    ties = found.ties
    if ties.is_empty():
        said = ["The real rows show no ties between columns."]
    elif not _rows_with(found, "broken_ties"):
        said = [f"No new row breaks a tie between columns ({ties.height:,} found)."]
    else:
        said = [
            f"A tie between columns is broken in {_beside(found, 'broken_ties')}.",
            f'Most often it is "{printable(ties["tie"][0])}".',
        ]
    if not _rows_with(found, "unseen"):
        return [*said, "Every new row has a combination of categories that a real row has."]
    return [*said, f"An unseen combination of categories is in {_beside(found, 'unseen')}."]


def _realism(found: Findings) -> list[str]:
    said = ["There are too few rows to train a classifier on."]
    if (auc := _overall(found, "auc")) is not None:
        ease = "can barely" if auc < 0.6 else "can partly" if auc < 0.75 else "can easily"
        said = [
            f"A classifier {ease} tell new rows from real ones: its AUC is {auc:.2f}, "
            f"against {_overall(found, 'auc_real'):.2f} between real rows."
        ]
    # Weighed by size, or a subgroup of three new rows would always be the one named.
    beyond_chance = pl.col("moved") - _CHANCE * pl.col("moved_real")
    clearness = pl.when(beyond_chance > 0).then(beyond_chance * pl.col("n_new").sqrt())
    if (place := found.subgroups.select(clearness.arg_max()).item()) is not None:
        shift = found.shifts[place][0]
        said.append(
            f"The clearest shift is in {listing([shift.column])} ({found.names()[place]}): "
            f"{percent(shift.moved)} of the rows moved, where chance moves "
            f"{percent(shift.moved_real)}."
        )
    elif any(found.shifts):
        said.append("No column moved clearly further than chance would move it.")
    if found.blank:
        said.append(f"Null in every new row, and so unfit to train on: {listing(found.blank)}.")
    return said


def _exposure(found: Findings) -> list[str]:
    said = [
        f"{listing([name])} holds a real row's identifier in {counted(n, 'new row')}."
        for name, n in found.borrowed.items()
    ]
    if _rows_with(found, "copies"):
        said.append(f"A real row is repeated exactly by {_beside(found, 'copies')}.")
    else:
        said.append("No new row is an exact copy of a real one.")
    if most := found.subgroups.select(pl.max("most_per_parent")).item():
        kin = "the parent of" if found.knows_parents else "nearest to"
        said.append(f"No real row is {kin} more than {counted(most, 'new row')}.")
    return [*said, "New rows are made from real ones, and are not anonymous."]


def _beside(found: Findings, figure: str) -> str:
    new, real = (_overall(found, name) or 0 for name in (figure, f"{figure}_real"))
    n_rows = counted(_rows_with(found, figure), "new row")
    return f"{n_rows} ({share(new, 1)}, against {share(real, 1)} of real rows)"


def _rows_with(found: Findings, figure: str) -> int:
    return round((found.subgroups[figure] * found.subgroups["n_new"]).sum())


def _overall(found: Findings, figure: str) -> float | None:
    """Each subgroup counts by its new rows, also for the real rows' figure."""
    known = found.subgroups.drop_nulls(figure)
    weighted = (pl.col(figure) * pl.col("n_new")).sum() / pl.col("n_new").sum()
    return known.select(weighted).item() if known.height else None
