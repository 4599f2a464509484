"""A report as text and as HTML, and the methods that this gives every result."""

from dataclasses import replace
from functools import cache
from os import PathLike
from textwrap import fill
from typing import TYPE_CHECKING

import polars as pl

from fairframe import __version__
from fairframe._errors import printable
from fairframe._options import MIN_CELL, require_count
from fairframe._output.charts import as_image
from fairframe._output.report import MOST_PRINTED, Report, Table
from fairframe._output.stored import saved
from fairframe._output.words import number

if TYPE_CHECKING:
    from jinja2 import Environment

_LINE = 96
_MOST_STEPS = 5  # Of the scale above a table's dots.


class Reported:
    """A result that can be printed, shown in a notebook, and saved as a page or a workbook."""

    _min_cell = MIN_CELL

    def _report(self, min_cell: int | None) -> Report:
        """`min_cell` is None for print and notebooks, which are for whoever holds the rows."""
        raise NotImplementedError

    def to_html(
        self, path: str | PathLike[str], *, title: str | None = None, min_cell: int | None = None
    ) -> None:
        """Save one page that works offline, without the outcome of under `min_cell` people (5)."""
        saved(as_html(titled(self._report(self._least(min_cell)), title)), path)

    def to_excel(
        self, path: str | PathLike[str], *, title: str | None = None, min_cell: int | None = None
    ) -> None:
        """Save the page's findings and tables as a workbook, in which text stays text."""
        from fairframe._output.workbook import save_workbook

        save_workbook(titled(self._report(self._least(min_cell)), title), path)

    def __repr__(self) -> str:
        return as_text(self._report(None))

    def _repr_html_(self) -> str:
        return as_html(self._report(None), "notebook.html")

    def _least(self, min_cell: int | None) -> int:
        if min_cell is None:
            return self._min_cell
        require_count("min_cell", min_cell)
        return min_cell


def titled(report: Report, title: str | None) -> Report:
    return replace(report, title=str(title)) if title else report


def as_text(report: Report) -> str:
    def lines(*sentences: str) -> str:
        return "\n".join(fill(printable(sentence), _LINE) for sentence in sentences if sentence)

    parts = [lines(*report.findings)]
    if table := report.table:
        parts += [table_text(table, MOST_PRINTED), lines(table.note)]
    parts.append(lines(*report.notes, f"{report.title}: {report.scope}"))
    return "\n\n".join(filter(None, parts))


def table_text(table: Table | pl.DataFrame, most: int | None = None) -> str:
    """The rows in aligned columns. A frame keeps its columns' names, which programs use."""
    if isinstance(table, pl.DataFrame):
        kinds = {column.name: number if column.dtype.is_numeric() else str for column in table}
        table = Table(table, kinds, headings={name: name for name in kinds})
    listed = table.listed(most or len(table.rows))
    rows = [
        map(table.heading, table.kinds),
        *([text for _, text in table.cells(r)] for r in listed),
    ]
    padded = []
    for kind, cells in zip(table.kinds.values(), zip(*rows, strict=True), strict=True):
        pad, width = str.ljust if kind is str else str.rjust, max(map(len, cells))
        padded.append([pad(cell, width) for cell in cells])
    lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    if n_left := len(table.rows) - len(listed):
        lines.append(f"... and {n_left:,} more")
    return "\n".join(lines)


def as_html(report: Report, template: str = "report.html") -> str:
    return _templates().get_template(template).render(report=report)


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that reach from `low` to `high`."""
    from matplotlib.ticker import MaxNLocator

    return list(MaxNLocator(_MOST_STEPS, steps=[1, 2, 5]).tick_values(low, max(high, low + 0.01)))


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"printable": printable, "image": as_image}
    templates.globals |= {"ticks": _ticks, "str": str, "version": __version__}
    templates.globals["MOST_PRINTED"] = MOST_PRINTED
    return templates
