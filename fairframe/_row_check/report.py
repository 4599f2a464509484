"""A check of new rows in words and tables: as a report, or as a part of an audit's."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from fairframe._errors import listing
from fairframe._groups.spec import Spec
from fairframe._options import FLAG
from fairframe._output.charts import BLUE, GREY
from fairframe._output.report import Bars, Column, Kind, Report, Section, Table, Tile
from fairframe._output.words import amount, count, counted, percent
from fairframe._tables.table import Table as Rows

if TYPE_CHECKING:
    from fairframe._row_check.findings import Findings

_MOST_ROWS = 1_000_000  # An audit streams its table, and this check holds it in memory.
_MOST_SHOWN = 4  # Subgroups whose shifts are drawn. They fill a printed page.
_CHANCE = 4  # Times the usual shift of a draw. One column of very many may come near that.


def report(found: "Findings", min_cell: int) -> Report:
    if found.subgroups.is_empty():
        return Report("Check of new rows", "0 new rows.", ["The table has no new rows."])
    table, n_new = _table(found, min_cell), int(found.subgroups["n_new"].sum())
    broken, auc, copies = (_overall(found, name) for name in ("broken_ties", "auc", "copies"))
    parts = {"Valid?": _validity, "Realistic?": _realism, "Revealing?": _exposure}
    return Report(
        title="Check of new rows",
        scope=f"{counted(n_new, 'new row')} in {counted(len(table), 'subgroup')}, "
        "held against the real rows of each.",
        findings=[" ".join([question, *answer(found)]) for question, answer in parts.items()],
        table=table,
        tiles=[
            Tile("Break a tie", broken, partial(share, decimals=1), "of new rows", bool(broken)),
            Tile("AUC", auc, amount, "new against real rows; 0.50 is chance"),
            Tile("Exact copies", copies, share, "of new rows"),
        ],
        sections=lambda: [Section("By subgroup", [table]), *_details(found, min_cell)],
        is_flagged=bool(broken or found.borrowed),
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
    if (ties := found.ties).height:
        new = Column("Broken in new rows", ties["n_broken"], count)
        real = Column("In real rows", ties["n_broken_real"], count)
        table = Table([Column("Tie", ties["tie"]), new, real], flagged=ties["n_broken"] > 0)
        yield Section("Ties in the real rows", [table], sheet="Ties")
    note = (
        "Shares of the new rows, beside those of the real ones, for the columns that moved "
        "furthest beyond chance. In brackets is how far chance alone moves one."
    )
    for name, shifts in zip(found.names(), found.shifts[:_MOST_SHOWN], strict=False):
        if tables := list(filter(len, (_picture(s, min_cell) for s in shifts if s["bars"]))):
            yield Section(f"How far each column moved: {name}", tables, note, across=3, sheet=name)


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
    is_small = found.subgroups["n_real"] < min_cell
    rows = found.subgroups[:, 2:].select(pl.when(~is_small).then(pl.all()))

    def pair(heading: str, name: str, kind: Kind = share, other: str = "") -> Column:
        other = other or f"{name}_real"
        beside = Column(f"{heading}, {other.rpartition('_')[2]}", rows[other], kind)
        return Column(heading, rows[name], kind, beside)

    note = (
        "In brackets is the same figure for real rows. Unseen: a combination of categories that no "
        "other real row has. Moved: the clearest shift in one column. Near copies: equal to one "
        "real row in nine tenths of the features. Per parent: the most new rows from one real "
        "row, beside an even spread."
    )
    if not found.knows_parents:
        note += " Without provenance, the nearest real row counts as the parent."
    if 0 < (n_studied := found.subgroups["moved"].count()) < rows.height:
        note += f" Only {n_studied} of the subgroups, those that grew most, have every figure."
    columns = [
        Column("Subgroup", found.names()),
        pair("Rows", "n_new", count, "n_real"),
        pair("Broken ties", "broken_ties"),
        pair("Unseen", "unseen"),
        pair("Moved", "moved"),
        pair("AUC", "auc", amount),
        pair("Copies", "copies"),
        pair("Near copies", "near_copies"),
        pair("Per parent", "most_per_parent", count, "most_per_parent_even"),
    ]
    return Table(columns, note=note, withheld=is_small, flagged=rows["broken_ties"] > 0)


def _picture(shift: dict[str, Any], min_cell: int) -> Table:
    counts = pl.DataFrame(shift["bars"], ["value", "real", "new"], orient="row")
    shares = counts.with_columns(pl.col("real", "new") / pl.sum("real", "new"))
    texts, real, new = shares.filter(counts["real"] >= min_cell)
    bars = partial(Bars, span=(0, max([0, *real, *new])), kind=share)
    return Table(
        [Column("Value", texts), Column("New", new, share, Column("Real", real, share))],
        f"{shift['column']}: {share(shift['moved'])} ({share(shift['moved_real'])})",
        bars=[bars(real, colors=[GREY] * len(real)), bars(new, colors=[BLUE] * len(new))],
    )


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
    if _overall(found, "unseen"):
        yield f"An unseen combination of categories is in {_beside(found, 'unseen')}."
    else:
        yield "Every new row has a combination of categories that a real row has."


def _realism(found: "Findings") -> Iterator[str]:
    if (auc := _overall(found, "auc")) is None:
        yield "There are too few rows to train a classifier on."
    else:
        ease = "barely" if auc < 0.6 else "partly" if auc < 0.75 else "easily"
        yield f"A classifier can {ease} tell new rows from real ones: its AUC is {auc:.2f},"
        yield f"against {_overall(found, 'auc_real'):.2f} between real rows."
    # Weighed by size, or a subgroup of three new rows would always be the one named.
    beyond_chance = pl.col("moved") - _CHANCE * pl.col("moved_real")
    clearness = pl.when(beyond_chance > 0).then(beyond_chance * pl.col("n_new").sqrt())
    if (place := found.subgroups.select(clearness.arg_max()).item()) is not None:
        column, moved, usual = found.subgroups["moved_most", "moved", "moved_real"].row(place)
        yield f"The clearest shift is in {column!r} ({found.names()[place]}):"
        yield f"{percent(moved)} of the rows moved, where chance moves {percent(usual)}."
    elif any(found.shifts):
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
