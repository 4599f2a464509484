"""A sheet of an Excel or OpenDocument workbook, as text."""

from pathlib import Path

import fastexcel
import polars as pl

from fairframe._errors import FairframeError, listing, suggestion
from fairframe._tables.files.layout import TOP_ROWS, Body, find_header, name_columns
from fairframe._tables.files.reading import Cells, Reading


def read(path: Path, reading: Reading) -> Cells:
    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheet = _choose_sheet(book, reading.sheet, path)
        numbers = _load(book, sheet.name, "float").to_polars()
        grid = pl.DataFrame(list(map(_as_typed, sheet.to_polars(), numbers)))
    except fastexcel.FastExcelError as error:
        raise FairframeError(
            f"{path} cannot be read as a workbook ({str(error).splitlines()[0]}). "
            "Open it and save it again, without a password."
        ) from error
    first = (reading.header_row or 1) - 1
    at = first + find_header(grid.slice(first, 1 if reading.header_row else TOP_ROWS).rows(), path)
    header, rows = grid.row(at), grid.slice(at + 1)
    rows.columns, unnamed = name_columns(header, path)
    data = list(Body(header, path).rows([rows]))
    return Cells(rows.schema, lambda: iter(data), unnamed=unnamed)


def _load(book: fastexcel.ExcelReader, name: str, dtype: "fastexcel.DType") -> fastexcel.ExcelSheet:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _choose_sheet(
    book: fastexcel.ExcelReader, name: str | None, path: Path
) -> fastexcel.ExcelSheet:
    """The sheet that was named, or the only visible one that has the shape of a table."""
    if name is not None:
        if name not in book.sheet_names:
            hint = suggestion(name, book.sheet_names)
            raise FairframeError(f"sheet={name!r} is not a sheet of {path}. {hint}")
        return _load(book, name, "string")
    sheets = [_load(book, name, "string") for name in book.sheet_names]
    tables = [s for s in sheets if s.visible == "visible" and min(s.width, s.height) > 1]
    if len(tables) > 1:
        names = [sheet.name for sheet in tables]
        raise FairframeError(
            f"{path} has a table on {len(names)} sheets ({listing(names)}). "
            f"Say which, as in sheet={names[0]!r}."
        )
    return (tables or sheets)[0]


def _as_typed(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column as someone would type it. The reader's own text rounds numbers to 9 decimals."""
    rounded = (numbers != text.cast(pl.Float64, strict=False)).fill_null(False)
    exact = text.zip_with(~rounded, numbers.cast(pl.String))
    # A workbook stores a date as its midnight, and a time of day on a day of its own.
    exact = exact.str.replace(r"^1899-12-3[01] (\d\d:\d\d:\d\d)", "$1")
    return exact.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
