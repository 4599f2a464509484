"""`Gaps`: the measures as the user knows the groups, and the ways to show and save them."""

from functools import cached_property
from os import PathLike

import polars as pl

from fairframe._errors import FairframeError
from fairframe._gaps import tables
from fairframe._gaps.check import LIMIT, check
from fairframe._gaps.measures import Figures
from fairframe._gaps.report.findings import findings
from fairframe._gaps.report.grids import as_text
from fairframe._gaps.withholding import for_reports
from fairframe._output.stored import Format, Saving, saved

FORMAT = Format("gaps", version=1)
_OWN_GROUPS = "a column of groups as sensitive="


class Gaps:
    """What `gaps` found. Its tables hold every figure.

    What it prints or saves withholds the figures of fewer than `min_cell` people.
    """

    def __init__(self, measures: Figures) -> None:
        self._measures = measures

    @cached_property
    def groups(self) -> pl.DataFrame:
        """One row per group: its mean, median and gaps, with intervals and p-values."""
        return tables.groups(self._measures)

    @cached_property
    def quartiles(self) -> pl.DataFrame:
        """One row per known group and quarter of the outcome: its share of that quarter."""
        return _given(tables.quartiles(self._measures), _OWN_GROUPS)

    @cached_property
    def explained(self) -> pl.DataFrame:
        """One row per group but the reference: its difference in parts, and its adjusted gap."""
        return _given(tables.explained(self._measures), "explain= or background=")

    @cached_property
    def contributions(self) -> pl.DataFrame:
        """One row per group and explaining column: how much of the difference it accounts for."""
        return _given(tables.contributions(self._measures), "explain= or background=")

    @cached_property
    def strata(self) -> pl.DataFrame:
        """`groups` within each stratum, against the same reference."""
        return _given(tables.strata(self._measures), "strata=")

    @cached_property
    def periods(self) -> pl.DataFrame:
        """`groups` for each period, against its own reference unless one is named."""
        return _given(tables.periods(self._measures), "over=")

    @cached_property
    def variable(self) -> pl.DataFrame:
        """`groups` for variable pay, among those who get any, and their `share` of the group."""
        return _given(tables.variable(self._measures), "variable=")

    @cached_property
    def pay_report(self) -> pl.DataFrame:
        """One row per figure that the UK's or the EU's pay gap report asks for."""
        return _given(
            tables.pay_report(self._measures), f"the men as reference=, and {_OWN_GROUPS}"
        )

    def check(
        self,
        mean_gap: float | None = LIMIT,
        *,
        median_gap: float | None = None,
        adjusted_gap: float | None = None,
        strata_gap: float | None = None,
        min_rows: int = 0,
        significant: bool = False,
    ) -> None:
        """Raise `FairnessCheckError` if a known group's gap reaches a limit, in either direction.

        `mean_gap` and `median_gap` hold in the whole table and in each period. `strata_gap` limits
        the mean gap in each stratum, and is `mean_gap` unless given. Groups of fewer than
        `min_rows` rows are let through, and so, with `significant=True`, is what could be chance.
        """
        limits = {
            "mean_gap": mean_gap,
            "median_gap": median_gap,
            "adjusted_gap": adjusted_gap,
            "strata_gap": strata_gap,
        }
        check(self._measures, self._shown, limits, min_rows, significant)

    def to_json(self, path: Saving = None) -> str:
        """The options, findings and tables as JSON text, which is also saved if given a `path`."""
        shown = self._shown
        about = {"options": shown.subject.options(), "findings": findings(shown)}
        return FORMAT.dump(shown.origin | about | tables.every_table(shown), path)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Save a report as one page that works offline and holds nobody's row."""
        from fairframe._gaps.report.page import as_page

        saved(as_page(self._shown), path)

    def to_excel(self, path: str | PathLike[str]) -> None:
        """Save a workbook with the findings, and a sheet for each table."""
        from fairframe._tables.files.sheets import write_sheets

        sheets = {"findings": pl.DataFrame({"finding": findings(self._shown)})}
        found = tables.every_table(self._shown)
        write_sheets(
            sheets | {name: rows for name, rows in found.items() if rows is not None}, path
        )

    def __repr__(self) -> str:
        return as_text(self._shown)

    def _repr_html_(self) -> str:
        from fairframe._gaps.report.page import as_snippet

        return as_snippet(self._shown)

    @cached_property
    def _shown(self) -> Figures:
        return for_reports(self._measures)


def _given(table: pl.DataFrame | None, needed: str) -> pl.DataFrame:
    if table is None:
        raise FairframeError(f"These gaps have no such table. It needs {needed}.")
    return table
