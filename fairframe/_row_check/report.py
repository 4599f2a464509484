"""The part of an audit's report that is about new rows."""

import polars as pl

from fairframe._groups.spec import Spec
from fairframe._options import FLAG
from fairframe._output.report import Section
from fairframe._tables.table import Table

_HEADING = "The new rows"
_MOST_ROWS = 1_000_000  # An audit streams its table, and this check holds it in memory.


def new_rows_sections(table: Table | None, spec: Spec, min_cell: int) -> list[Section]:
    """Nothing, unless the table holds both real rows and new ones."""
    if table is None or table.schema.get(FLAG) != pl.Boolean:
        return []
    n_rows, n_new = table.rows.select(pl.len(), pl.sum(FLAG)).collect().row(0)
    if not 0 < n_new < n_rows:
        return []
    if n_rows > _MOST_ROWS:
        limit = f"A report checks the new rows of a table of up to {_MOST_ROWS:,} rows."
        return [Section(_HEADING, [f"{limit} For a larger one, run check_rows."])]
    # These load numba.
    from fairframe._row_check.findings import Findings
    from fairframe._row_check.result import answers, details, scope

    found = Findings.of(table, spec)
    if found.subgroups.is_empty():
        return []
    return [Section(_HEADING, [scope(found), *answers(found)]), *details(found, min_cell)]
