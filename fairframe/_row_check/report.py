"""The part of an audit's report that is about new rows."""

import polars as pl
from markupsafe import Markup

from fairframe._groups.spec import Spec
from fairframe._options import FLAG
from fairframe._tables.table import Table

_MOST_ROWS = 1_000_000  # An audit streams its table, and this check holds it in memory.
_TOO_LARGE = Markup(
    "<section><h2>The new rows</h2><p>A report checks the new rows of a table of up to {:,} rows. "
    "For a larger one, run <code>check_rows</code>.</p></section>"
)


def new_rows_section(table: Table | None, spec: Spec) -> Markup:
    """Nothing, unless the table holds both real rows and new ones."""
    if table is None or table.schema.get(FLAG) != pl.Boolean:
        return Markup()
    n_rows, n_new = table.rows.select(pl.len(), pl.sum(FLAG)).collect().row(0)
    if not 0 < n_new < n_rows:
        return Markup()
    if n_rows > _MOST_ROWS:
        return _TOO_LARGE.format(_MOST_ROWS)
    # These load scikit-learn and numba.
    from fairframe._row_check.findings import Findings
    from fairframe._row_check.page import as_section

    return as_section(Findings.of(table, spec))
