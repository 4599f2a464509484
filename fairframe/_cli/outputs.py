"""Tables on stdout."""

import polars as pl

from fairframe._audit.report.tables import Grid


def table_text(frame: pl.DataFrame) -> str:
    """Every row, in aligned columns."""
    return "\n".join(Grid.of(frame, frame.height).lines())
