"""`RowCheck`: the findings as the user knows the groups, and the ways to show and save them."""

from functools import cached_property
from os import PathLike

import polars as pl

from fairframe._output.stored import Format, Saving, saved
from fairframe._row_check.findings import Findings
from fairframe._row_check.words import as_text

_FORMAT = Format("row-check", version=1)
_COLUMNS = {
    "group": pl.Int64,
    "favorable": pl.Boolean,
    "column": pl.String,
    "moved": pl.Float64,
    "moved_real": pl.Float64,
}


class RowCheck:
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
        subgroups = self._found.subgroups.select("group", "favorable").rows()
        rows = [
            (*subgroup, shift.column, shift.moved, shift.moved_real)
            for subgroup, shifts in zip(subgroups, self._found.shifts, strict=False)
            for shift in shifts
        ]
        return self._found.census.show(pl.DataFrame(rows, _COLUMNS, orient="row"))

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

    def to_html(self, path: str | PathLike[str]) -> None:
        """Save one page that works offline, with a picture of each column."""
        from fairframe._row_check.page import as_page

        saved(as_page(self._found), path)

    def __repr__(self) -> str:
        return as_text(self._found)
