"""Workbooks: a sheet read as cells, and a table written as a sheet in which text stays text."""

import io
import math
import posixpath
import re
import zipfile
from collections import Counter
from datetime import date, datetime
from itertools import chain
from typing import Any
from xml.etree.ElementTree import fromstring

import polars as pl
import xlsxwriter
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from fairframe._errors import FairframeError
from fairframe._tables.files.paths import choose, suffix_of
from fairframe._tables.files.places import Place
from fairframe._tables.files.reading import TOP_ROWS, TYPED, Cells, Layout, Reading

_MOST_CELLS, _MOST_SPARSE_CELLS = 100_000_000, 5_000_000
_KINDS = {int: float, date: datetime}
_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_575, 16_384, 32_767  # Excel's own limits.
_MOST_DIGITS = 15
_WIDTH = 19  # Of a date and a time. A narrower column would show ### instead.
_FORMATS = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Time: "hh:mm:ss",
    pl.Duration: "[h]:mm:ss",
}


def read(path: Place, reading: Reading) -> Cells:
    """A sheet of an Excel or OpenDocument workbook."""
    markups = _markups(path)
    for markup in markups.values():
        _check_markup(markup, path)
    name, grid = _load(path, reading.sheet)
    _require_results(markups.get(name) or markups.get("", b""), path)
    columns = [column for column in zip(*grid, strict=True) if column.count("") < len(column)]
    n_top = (reading.header_row or 0) + TOP_ROWS
    top = zip(*(map(_text, column[:n_top]) for column in columns), strict=True)
    layout = Layout(list(top), reading, path)
    if len(layout.names) != len(columns):
        raise FairframeError(f"columns= must name each of the {len(columns)} columns of {path}.")
    parts = [part for at, c in enumerate(columns) for part in _column(at, c[layout.start :])]
    return Cells(layout.names, layout.body(lambda: iter([pl.DataFrame(parts)])), notes=layout.notes)


def _markups(path: Place) -> dict[str, bytes]:
    """The XML of each sheet by its name, or of a whole `.ods` file. Not all of it is in cells."""
    if suffix_of(path) in (".xls", ".xlsb") or not zipfile.is_zipfile(path.local):
        return {}
    with zipfile.ZipFile(path.local) as package:
        if "content.xml" in package.namelist():
            return {"": package.read("content.xml")}
        links = fromstring(package.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): posixpath.join("/xl", link.attrib["Target"]) for link in links}
        return {
            sheet.attrib["name"]: package.read(parts[link].lstrip("/"))
            for sheet in fromstring(package.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            for attribute, link in sheet.items()
            if attribute.endswith("}id") and link
        }


def _check_markup(markup: bytes, path: Place) -> None:
    """The reader fills the whole span of a sheet's cells, and cannot see merges in `.ods`."""
    if re.search(rb'number-rows-spanned="(?!1")', markup):
        raise FairframeError(f"{path} has merged rows. Unmerge them, or save it as .xlsx.")
    places = re.findall(rb' r="([A-Z]+)(\d+)"[^>/]*>', markup) or [(b"A", b"1")]
    letters = max({letters for letters, _ in places}, key=lambda found: (len(found), found))
    width = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(letters)))
    most = min(_MOST_CELLS, max(_MOST_SPARSE_CELLS, 50 * len(places)))
    if width * (height := int(places[-1][1])) > most:
        raise FairframeError(
            f"A sheet of {path} reaches column {letters.decode()} and row {height:,}, "
            f"which is over {most:,} cells. Delete any stray cell, or save it as CSV."
        )


def _require_results(markup: bytes, path: Place) -> None:
    """A library that writes formulas cannot work them out. It saves no result, or else all 0."""
    formulas = re.findall(rb"<c ([^>]*)><f[^>]*(?:/>|>[^<]*</f>)(?:<v>([^<]*))?", markup)
    is_unsaved = any(not result and b't="str"' not in cell for cell, result in formulas)
    if {result for _, result in formulas} == {b"0"}:
        with zipfile.ZipFile(path.local) as package:
            is_unsaved = b'fullCalcOnLoad="1"' in package.read("xl/workbook.xml")
    if is_unsaved or re.search(rb"<table:table-cell (?![^>]*value-type)[^>]*:formula=", markup):
        raise FairframeError(
            f"{path} has formulas with no saved value. Open it in a spreadsheet program and save "
            "it, so that they are worked out."
        )


def _load(path: Place, name: str | None) -> tuple[str, list[list[Any]]]:
    """The sheet that was named, or the only visible one that has the shape of a table."""
    has_merges = suffix_of(path) != ".ods"
    with path.open() as file, CalamineWorkbook.from_filelike(file) as book:
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = [choose("sheet", name, book.sheet_names, path)] if name else shown
        sheets = {n: book.get_sheet_by_name(n, load_merged_cells=has_merges) for n in names}
    tables = [n for n, sheet in sheets.items() if min(sheet.width, sheet.height) > 1]
    tables.sort(key=lambda n: sheets[n].height, reverse=True)
    sheet = sheets[name := choose("sheet", None, tables or names[:1], path)]
    grid = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in grid[top + 1 : bottom + 1]:  # The value is shown beside each of these rows.
            row[left : left + 1] = grid[top][left : left + 1]
    return name, grid


def _column(at: int, cells: tuple[Any, ...]) -> list[pl.Series]:
    """Each cell's text, and the values of the commonest type that is not text."""
    kinds = Counter(_KINDS.get(kind, kind) for kind in map(type, cells) if kind is not str)
    text = pl.Series(str(at), [_text(cell) or None for cell in cells], pl.String)
    if not kinds:
        return [text]
    kind = max(kinds, key=kinds.__getitem__)
    values = [cell if _KINDS.get(type(cell), type(cell)) is kind else None for cell in cells]
    dtype: Any = {float: pl.Float64, datetime: pl.Datetime("us")}.get(kind)
    typed = pl.Series(f"{TYPED}{at}", values, dtype, strict=False)
    if plain := {float: pl.Int64, datetime: pl.Date}.get(kind):
        narrow = typed.cast(plain, strict=False)
        typed = narrow if narrow.cast(typed.dtype).equals(typed) else typed
    return [text, typed]


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def write_sheet(rows: pl.LazyFrame) -> bytes:
    """A workbook, in which no text is a formula or a link."""
    frame = rows.head(_MOST_ROWS + 1).collect()
    if frame.height > _MOST_ROWS or frame.width > _MOST_COLUMNS:
        raise FairframeError(
            f"A sheet holds at most {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. "
            "Write a Parquet or CSV file instead."
        )
    columns, content = [_storable(column.alias(""), column.name) for column in frame], io.BytesIO()
    with xlsxwriter.Workbook(content, {"constant_memory": True, "use_zip64": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for at, column in enumerate(columns):
            style = book.add_format({"num_format": _number_format(column)})
            sheet.set_column(at, at, _WIDTH, style)
        for row, values in enumerate(chain([frame.columns], zip(*columns, strict=True))):
            for at, value in enumerate(values):
                _put(sheet, row, at, value)
    return content.getvalue()


def _number_format(column: pl.Series) -> str:
    """Excel's General shows a fraction's digits, but turns a long whole number into 1.2E+11."""
    if isinstance(column.dtype, pl.Decimal) and column.dtype.scale:
        return "0." + "0" * column.dtype.scale
    is_whole = column.dtype.is_integer() or column.dtype.is_decimal()
    return "0" if is_whole else _FORMATS.get(type(column.dtype), "General")


def _storable(column: pl.Series, name: str) -> pl.Series:
    """The column itself if a sheet can hold its values as they are, and otherwise their text."""
    dtype = column.dtype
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
        return column.fill_nan(None) if dtype.is_float() else column
    text = column.cast(pl.String)
    if (text.str.len_chars() > _MOST_CHARACTERS).any():
        raise FairframeError(
            f"{name!r} has text of over {_MOST_CHARACTERS:,} characters, which no cell of a sheet "
            "can hold. Write a Parquet or CSV file instead."
        )
    fits = dtype.is_numeric() and (text.str.count_matches(r"\d") <= _MOST_DIGITS).all()
    return column if fits else text


def _put(sheet: Any, row: int, at: int, value: Any) -> None:
    if isinstance(value, float):
        value = _Exact(value) if math.isfinite(value) else str(value)
    if not isinstance(value, str):
        sheet.write(row, at, value)
    elif value.startswith("<r>"):  # XlsxWriter would paste this into the sheet as markup.
        sheet.write_rich_string(row, at, "<", "r", value[2:])
    else:
        sheet.write_string(row, at, value)


class _Exact(float):
    """XlsxWriter formats a number to 16 digits, and a float can need 17."""

    def __format__(self, _spec: str) -> str:
        return float.__repr__(self)
