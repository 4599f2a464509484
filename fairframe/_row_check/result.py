"""`RowCheck`: the findings as the user knows the groups, as tables and in words."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import polars as pl

from fairframe._errors import listing
from fairframe._output.charts import BLUE, GREY
from fairframe._output.render import Reported
from fairframe._output.report import Bars, Column, Kind, Report, Section, Table, Tile
from fairframe._output.stored import Format, Saving
from fairframe._output.words import count, counted, percent
from fairframe._row_check.findings import MOST_STUDIED, Drift, Findings

_FORMAT = Format("row-check", version=1)
_COLUMNS = {"column": pl.String, "moved": pl.Float64, "moved_real": pl.Float64}
_MOST_SHOWN = 4  # Subgroups whose shifts are drawn. They fill a printed page.
_CHANCE = 4  # Times the usual shift of a draw. One column of very many may come near that.


class RowCheck(Reported):
    """What `check_rows` found. A column that ends in `_real` has the same figure for real rows."""

    def __init__(self, found: Findings) -> None:
        self._found = found

    @cached_property
    def subgroups(self) -> pl.DataFrame:
        """One row for each subgroup that grew."""
        return self._found.census.show(self._found.subgroups)

    @cached_property
    def columns(self) -> pl.DataFrame:
        """One row for each such subgroup and column: how far the distribution moved."""
        found = self._found
        places = [place for place, shifts in enumerate(found.shifts) for _ in shifts]
        rows = [(s.column, s.moved, s.moved_real) for shifts in found.shifts for s in shifts]
        subgroups = found.subgroups[pl.Series(places, dtype=pl.UInt32), :2]
        return found.census.show(subgroups.hstack(pl.DataFrame(rows, _COLUMNS, orient="row")))

    @property
    def ties(self) -> pl.DataFrame:
        """One row for each tie between the columns of real rows, and how many rows break it."""
        return self._found.ties

    def to_json(self, path: Saving = None) -> str:
        """The tables as JSON text, which is also saved if given a `path`."""
        tables = {"subgroups": self.subgroups, "columns": self.columns, "ties": self.ties}
        found = self._found
        rest = {"null_in_new_rows": found.blank, "real_identifiers": found.borrowed}
        return _FORMAT.dump({**tables, **rest, "has_provenance": found.knows_parents}, path)

    def _report(self, min_cell: int | None) -> Report:
        found, title = self._found, "Check of new rows"
        if found.subgroups.is_empty():
            return Report(title, "0 new rows.", ["The table has no new rows."])
        table = _table(found, min_cell or 0)

        def sections() -> Iterator[Section]:
            yield Section("By subgroup", [table])
            yield from details(found, min_cell or 0)

        broken, auc, copies = (_overall(found, name) for name in ("broken_ties", "auc", "copies"))
        tiles = [
            Tile("Break a tie", broken, partial(share, decimals=1), "of new rows", bool(broken)),
            Tile("AUC", auc, "{:.2f}".format, "new against real rows; 0.50 is chance"),
            Tile("Exact copies", copies, share, "of new rows"),
        ]
        report = Report(title, scope(found), answers(found), table, (), tiles, sections)
        return replace(report, is_flagged=bool(broken or found.borrowed), origin=found.origin)


def scope(found: Findings) -> str:
    return (
        f"{counted(int(found.subgroups['n_new'].sum()), 'new row')} in "
        f"{counted(found.subgroups.height, 'subgroup')}, held against the real rows of each."
    )


def answers(found: Findings) -> list[str]:
    parts = {"Valid?": _validity, "Realistic?": _realism, "Revealing?": _exposure}
    return [" ".join([question, *answer(found)]) for question, answer in parts.items()]


def details(found: Findings, min_cell: int) -> Iterator[Section]:
    """The ties and the shifts. They give no subgroup's count of real rows."""
    ties = found.ties
    if ties.height:
        new = Column("Broken in new rows", ties["n_broken"], count)
        real = Column("In real rows", ties["n_broken_real"], count)
        table = Table([Column("Tie", ties["tie"]), new, real], flagged=ties["n_broken"] > 0)
        yield Section("Ties in the real rows", [table], sheet="Ties")
    note = (
        "Shares of the new rows, beside those of the real ones, for the columns that moved "
        "furthest beyond chance. In brackets is how far chance alone moves one."
    )
    for name, shifts in zip(found.names(), found.shifts[:_MOST_SHOWN], strict=False):
        if tables := list(filter(None, (_picture(shift, min_cell) for shift in shifts))):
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


def _table(found: Findings, min_cell: int) -> Table:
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
    if rows.height > MOST_STUDIED:
        note += f" Only the {MOST_STUDIED} subgroups that grew most have every figure."
    columns = [
        Column("Subgroup", found.names()),
        pair("Rows", "n_new", count, "n_real"),
        pair("Broken ties", "broken_ties"),
        pair("Unseen", "unseen"),
        pair("Moved", "moved"),
        pair("AUC", "auc", "{:.2f}".format),
        pair("Copies", "copies"),
        pair("Near copies", "near_copies"),
        pair("Per parent", "most_per_parent", count, "most_per_parent_even"),
    ]
    return Table(columns, note=note, withheld=is_small, flagged=rows["broken_ties"] > 0)


def _picture(shift: Drift, min_cell: int) -> Table | None:
    n_real, n_new = sum(bar[1] for bar in shift.bars), sum(bar[2] for bar in shift.bars)
    shown = [
        (text, real / n_real, new / n_new) for text, real, new in shift.bars if real >= min_cell
    ]
    if not shown:
        return None
    texts, real, new = zip(*shown, strict=True)
    bars = partial(Bars, span=(0, max(*real, *new)), kind=share)
    return Table(
        [Column("Value", texts), Column("New", new, share, Column("Real", real, share))],
        f"{shift.column}: {share(shift.moved)} ({share(shift.moved_real)})",
        bars=[bars(real, colors=[GREY] * len(real)), bars(new, colors=[BLUE] * len(new))],
    )


def _validity(found: Findings) -> list[str]:
    ties = found.ties
    if ties.is_empty():
        said = ["The real rows show no ties between columns."]
    elif not _rows_with(found, "broken_ties"):
        said = [f"No new row breaks a tie between columns ({ties.height:,} found)."]
    else:
        said = [
            f"A tie between columns is broken in {_beside(found, 'broken_ties')}.",
            f'Most often it is "{ties["tie"][0]}".',
        ]
    if n_unproven := ties["n_unproven"].max():
        tie = ties.filter(n_unproven=n_unproven)["tie"][0]
        said.append(
            f'No formula is known for "{tie}", and the values of those columns are no real '
            f"row's in {counted(int(n_unproven), 'new row')}: state it as a rule to check them."  # type: ignore[arg-type]
        )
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
        said.append(f"Exact copies of a real row: {_beside(found, 'copies')}.")
    else:
        said.append("No new row is an exact copy of a real one.")
    if _rows_with(found, "near_copies") > _rows_with(found, "copies"):
        near = _beside(found, "near_copies")
        said.append(f"Equal to a real row in nine tenths of the features: {near}.")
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
    return known.select(weighted.round(12)).item() if known.height else None
