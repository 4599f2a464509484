"""A table as cells of text, for a terminal or a page."""

from dataclasses import dataclass

import polars as pl

from fairframe._errors import printable
from fairframe._output.words import cell_text


@dataclass(frozen=True)
class Grid:
    """Cells of text. `numeric` goes by column and `flagged` by row."""

    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    flagged: list[bool]
    n_omitted: int = 0

    @classmethod
    def of(cls, frame: pl.DataFrame, most: int) -> "Grid":
        rows = [list(map(cell_text, row)) for row in frame.head(most).iter_rows()]
        numeric = [dtype.is_numeric() for dtype in frame.dtypes]
        headings = list(map(printable, frame.columns))
        return cls(headings, numeric, rows, [False] * len(rows), frame.height - len(rows))

    def lines(self) -> list[str]:
        """The headings and the rows, in aligned columns."""
        rows = [self.headings, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [
            "  ".join(
                cell.rjust(width) if numeric else cell.ljust(width)
                for cell, width, numeric in zip(row, widths, self.numeric, strict=True)
            ).rstrip()
            for row in rows
        ]


def table_text(frame: pl.DataFrame) -> str:
    """Every row, in aligned columns."""
    return "\n".join(Grid.of(frame, frame.height).lines())
