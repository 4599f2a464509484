"""A check of new rows in words and tables: as a report, or as a part of an audit's."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl

from fairframe._errors import listing
from fairframe._groups.spec import Spec
from fairframe._options import FLAG
from fairframe._output.report import Dots, Report, Section, Table
from fairframe._output.words import Kind, amount, count, counted, percent
from fairframe._tables.table import Table as Rows

if TYPE_CHECKING:
    from fairframe._row_check.findings import Findings

_MOST_ROWS = 1_000_000  # An audit streams its table, and this check holds it in memory.
_MOST_SHIFTS = 20  # They fill half a printed page.
_CHANCE = 4  # Times the usual shift of a draw. One column of very many may come near that.
# Weighed by size, or a subgroup of three new rows would always come first.
_CLEARNESS = (pl.col("moved") - pl.col("moved_real")) * pl.col("n_new").sqrt()
_HEADINGS = {"n_broken": "Broken in new rows", "n_broken_real": "In real rows"}
_HEADINGS |= {"moved_real": "By chance", "most_per_parent": "Per parent", "side": ""}
_KEY = (
    "Unseen: a combination of categories that no other real row has. Moved: the clearest shift in "
    "one column. Near copies: equal to one real row in nine tenths of the features. Per parent: "
    "the most new rows from one real row, and under it what an even spread would give."
)


def report(found: "Findings", min_cell: int) -> Report:
    if found.subgroups.is_empty():
        return Report("Check of new rows", "0 new rows.", ["The table has no new rows."])
    table, n_new = _table(found, min_cell), int(found.subgroups["n_new"].sum())
    parts = {"Valid?": _validity, "Realistic?": _realism, "Revealing?": _exposure}
    return Report(
        title="Check of new rows",
        scope=f"{counted(n_new, 'new row')} in {counted(len(found.subgroups), 'subgroup')}, "
        "held against the real rows of each.",
        findings=[" ".join([question, *answer(found)]) for question, answer in parts.items()],
        table=table,
        sections=lambda: [Section("By subgroup", [table]), *_details(found, min_cell)],
        is_flagged=bool(_overall(found, "broken_ties") or found.borrowed),
        origin=found.origin,
    )


def new_rows_sections(table: Rows | None, spec: Spec, min_cell: int) -> list[Section]:
    """For an audit's report. Nothing, unless the table holds both real rows and new ones."""
    if table is None or table.schema.get(FLAG) != pl.Boolean:
        return []
    n_rows, n_new = table.rows.select(pl.len(), pl.sum(FLAG)).collect().row(0)
    if not 0 < n_new < n_rows:
        return []
    if n_rows > _MOST_ROWS:
        limit = f"A report checks the new rows of a table of up to {_MOST_ROWS:,} rows."
        return [Section("The new rows", [f"{limit} For a larger one, run check_rows."])]
    from fairframe._row_check.findings import Findings  # It loads numba.

    own = report(found := Findings(table, spec), min_cell)
    sections = [Section("The new rows", [own.scope, *own.findings]), *_details(found, min_cell)]
    return sections if found.subgroups.height else []


def _details(found: "Findings", min_cell: int) -> Iterator[Section]:
    """The ties and the shifts. They give no subgroup's count of real rows."""
    if (ties := found.ties.with_columns(is_flagged=pl.col("n_broken") > 0)).height:
        kinds: dict[str, Kind] = {"tie": str, "n_broken": count, "n_broken_real": count}
        table = Table(ties, kinds, headings=_HEADINGS)
        yield Section("Ties in the real rows", [table], sheet="Ties")
    about = found.subgroups.select("n_real", "n_new", subgroup=pl.Series(found.names()))
    shifts = found.shifts.hstack(about[found.shifts["place"]]).filter(pl.col("n_real") >= min_cell)
    if (shifts := shifts.sort(_CLEARNESS, descending=True, maintain_order=True)).height:
        kinds = {"column": str, "subgroup": str, "moved": percent, "moved_real": percent}
        dots = Dots("moved", (0, max(shifts["moved"])))
        table = Table(shifts, kinds, headings=_HEADINGS, dots=dots, most=_MOST_SHIFTS)
        note = "How far the values in new rows lie from those in real ones, as a share of rows."
        yield Section("How far each column moved", [table], note, sheet="Shifts")


def share(part: float, decimals: int = 0) -> str:
    """Never 0% or 100% unless it is so.

    >>> [share(part) for part in (0, 0.001, 0.25, 0.999, 1)], share(0.0002, 1)
    (['0%', '<1%', '25%', '>99%', '100%'], '<0.1%')
    """
    least = 0.01 / 10**decimals
    if 0 < part < least / 2:
        return f"<{least:.{decimals}%}"
    return f">{1 - least:.{decimals}%}" if 1 - least / 2 <= part < 1 else f"{part:.{decimals}%}"


def _table(found: "Findings", min_cell: int) -> Table:
    """Two rows for each subgroup: the figures of its new rows, and under them the real rows'."""
    kinds: dict[str, Kind] = dict.fromkeys(["broken_ties", "unseen", "moved"], share)
    kinds |= {"auc": amount, "copies": share, "near_copies": share, "most_per_parent": count}
    is_small = found.subgroups["n_real"] < min_cell
    rows = found.subgroups[:, 2:].select(pl.when(~is_small).then(pl.all())).with_row_index()
    rows = rows.with_columns(subgroup=pl.Series(found.names()), is_withheld=is_small)
    rows = rows.rename({"most_per_parent_even": "most_per_parent_real"})
    new = rows.with_columns(side=pl.lit("new"), n="n_new", is_flagged=pl.col("broken_ties") > 0)
    real = rows.with_columns(side=pl.lit("real"), n="n_real", **{k: f"{k}_real" for k in kinds})
    rows = pl.concat([new, real], how="diagonal").sort("index", "side")
    note = _KEY
    if not found.knows_parents:
        note += " Without provenance, the nearest real row counts as the parent."
    if 0 < (n_studied := new["moved"].count()) < new.height:
        note += f" Only {n_studied} of the subgroups, those that grew most, have every figure."
    kinds = {"subgroup": str, "side": str, "n": count, **kinds}
    return Table(rows, kinds, note=note, headings=_HEADINGS)


def _validity(found: "Findings") -> Iterator[str]:
    ties = found.ties
    if _overall(found, "broken_ties"):
        yield f"A tie between columns is broken in {_beside(found, 'broken_ties')}."
        yield f'Most often it is "{ties["tie"][0]}".'
    else:
        yield f"No new row breaks a tie between columns ({ties.height:,} found)."
    for tie, n in ties.filter(pl.col("n_unproven") > 0)["tie", "n_unproven"].head(1).rows():
        yield f'No formula is known for "{tie}", and the values of those columns are no real'
        yield f"row's in {counted(n, 'new row')}: state it as a rule to check them."
    yield f"Unseen combinations of categories: {_beside(found, 'unseen')}."


def _realism(found: "Findings") -> Iterator[str]:
    if (auc := _overall(found, "auc")) is None:
        yield "There are too few rows to train a classifier on."
    else:
        ease = "barely" if auc < 0.6 else "partly" if auc < 0.75 else "easily"
        yield f"A classifier can {ease} tell new rows from real ones: its AUC is {auc:.2f},"
        yield f"against {_overall(found, 'auc_real'):.2f} between real rows."
    clearness = pl.when(pl.col("moved") > _CHANCE * pl.col("moved_real")).then(_CLEARNESS)
    if (place := found.subgroups.select(clearness.arg_max()).item()) is not None:
        column, moved, usual = found.subgroups["moved_most", "moved", "moved_real"].row(place)
        yield f"The clearest shift is in {column!r} ({found.names()[place]}):"
        yield f"{percent(moved)} of the rows moved, where chance moves {percent(usual)}."
    elif found.shifts.height:
        yield "No column moved clearly further than chance would move it."
    if found.blank:
        yield f"Null in every new row, and so unfit to train on: {listing(found.blank)}."


def _exposure(found: "Findings") -> Iterator[str]:
    for name, n in found.borrowed.items():
        yield f"{name!r} holds a real row's identifier in {counted(n, 'new row')}."
    yield f"Exact copies of a real row: {_beside(found, 'copies')}."
    if (found.subgroups["near_copies"] > found.subgroups["copies"]).any():
        near = _beside(found, "near_copies")
        yield f"Equal to a real row in nine tenths of the features: {near}."
    if most := found.subgroups.select(pl.max("most_per_parent")).item():
        kin = "the parent of" if found.knows_parents else "nearest to"
        yield f"No real row is {kin} more than {counted(most, 'new row')}."
    yield "New rows are made from real ones, and are not anonymous."


def _beside(found: "Findings", figure: str) -> str:
    """The new rows that a share counts, beside the same share of the real rows."""
    if not (n := round((found.subgroups[figure] * found.subgroups["n_new"]).sum())):
        return "none"
    new, real = (share(_overall(found, name) or 0, 1) for name in (figure, f"{figure}_real"))
    return f"{counted(n, 'new row')} ({new}, against {real} of real rows)"


def _overall(found: "Findings", figure: str) -> float | None:
    """Each subgroup counts by its new rows, also for the real rows' figure."""
    known = found.subgroups.drop_nulls(figure)
    weighted = (pl.col(figure) * pl.col("n_new")).sum() / pl.col("n_new").sum()
    return known.select(weighted.round(12)).item() if known.height else None
