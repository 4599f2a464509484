"""Frames as the sheets of an Excel workbook, in which text stays text."""

import io
import math
from collections.abc import Mapping
from typing import Any

import polars as pl
import xlsxwriter

from fairframe._errors import FairframeError
from fairframe._tables.files.atomic import replacing
from fairframe._tables.files.paths import PathLike

MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_575, 16_384, 32_767  # Excel's own limits.
_MOST_DIGITS = 15
_FORMATS = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Time: "hh:mm:ss",
    pl.Duration: "[h]:mm:ss",
}


def write_sheets(sheets: Mapping[str, pl.DataFrame], path: PathLike) -> None:
    """Save each frame as a sheet of that name. The file appears whole or not at all.

    No text becomes a formula or a link. A column that Excel would round or shift, such as 18-digit
    numbers, zoned times or days before 1900, is written as text.
    """
    content = io.BytesIO()
    try:
        with xlsxwriter.Workbook(content, {"constant_memory": True, "use_zip64": True}) as book:
            for name, frame in sheets.items():
                _fill(book, name, frame)
    except xlsxwriter.exceptions.XlsxWriterException as error:
        raise FairframeError(f"Cannot write {path}: {str(error).rstrip('.')}.") from error
    with replacing(path) as draft:
        draft.write_bytes(content.getbuffer())


def _fill(book: xlsxwriter.Workbook, name: str, frame: pl.DataFrame) -> None:
    if frame.height > MOST_ROWS or frame.width > _MOST_COLUMNS:
        raise FairframeError(
            f"A sheet holds at most {MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. "
            "Write a Parquet or CSV file instead."
        )
    sheet, bold = book.add_worksheet(name), book.add_format({"bold": True})
    sheet.freeze_panes(1, 0)
    columns = [_storable(column.alias(""), column.name) for column in frame]
    styles = [book.add_format({"num_format": _FORMATS.get(type(c.dtype), 0)}) for c in columns]
    for at, (title, column) in enumerate(zip(frame.columns, columns, strict=True)):
        widest = max(len(str(value)) for value in [title, *column.head(100)])
        sheet.set_column(at, at, min(widest + 2, 60))
        _put(sheet, 0, at, title, bold)
    for row, values in enumerate(zip(*columns, strict=True), start=1):
        for at, value in enumerate(values):
            if value is not None and value == value:
                _put(sheet, row, at, value, styles[at])


def _storable(column: pl.Series, name: str) -> pl.Series:
    """The column itself if a sheet can hold its values as they are, and otherwise their text."""
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise FairframeError(
            f"A sheet cannot hold the nested or binary values in {name!r}. "
            "Write a Parquet file instead."
        )
    if dtype.is_temporal():
        is_lossy = getattr(dtype, "time_zone", None) is not None
        if dtype in (pl.Date, pl.Datetime):  # Excel's calendar is wrong until March 1900.
            months = 12 * column.dt.year() + column.dt.month()
            is_lossy |= not months.is_between(12 * 1900 + 3, 12 * 9999 + 12).all()
        if dtype != pl.Date:
            ticks = {"ms": 1, "us": 10**3, "ns": 10**6}[getattr(dtype, "time_unit", "ns")]
            is_lossy |= (column.to_physical() % ticks != 0).any()
        return column.dt.to_string("iso") if is_lossy else column
    if dtype.is_float() or dtype == pl.Boolean:
        return column
    text = column.cast(pl.String)
    if (text.str.len_chars() > _MOST_CHARACTERS).any():
        raise FairframeError(
            f"{name!r} has text of over {_MOST_CHARACTERS:,} characters, which no cell of a sheet "
            "can hold. Write a Parquet or CSV file instead."
        )
    fits = dtype.is_numeric() and (text.str.count_matches(r"\d") <= _MOST_DIGITS).all()
    return column if fits else text


def _put(sheet: Any, row: int, at: int, value: Any, style: Any) -> None:
    if isinstance(value, float):
        value = _Exact(value) if math.isfinite(value) else str(value)
    if not isinstance(value, str):
        sheet.write(row, at, value, style)
    elif value.startswith("<r>"):  # XlsxWriter would paste this into the sheet as markup.
        sheet.write_rich_string(row, at, "<", "r", value[2:], style)
    else:
        sheet.write_string(row, at, value, style)


class _Exact(float):
    """XlsxWriter formats a number to 16 digits, and a float can need 17."""

    def __format__(self, _spec: str) -> str:
        return float.__repr__(self)
