"""A sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
import zlib
from collections import Counter
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from fairframe._errors import FairframeError
from fairframe._tables.files.layout import TOP_ROWS, Layout
from fairframe._tables.files.paths import choose, suffix_of
from fairframe._tables.files.reading import TYPED, Cells, Reading

_MOST_CELLS, _MOST_SPARSE_CELLS = 100_000_000, 5_000_000
_SHEETS = re.compile(r"xl/worksheets/[^/]*xml$|content\.xml")
_KINDS = {int: float, date: datetime}
_DAY_ZERO = datetime(1899, 12, 31)


def read(path: Path, reading: Reading) -> Cells:
    try:
        _check_markup(path)
        grid = _load(path, reading.sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, OverflowError) as error:
        raise FairframeError(
            f"{path} cannot be read as a workbook ({str(error).splitlines()[0]}). "
            "Save it again, with no password and no stray cell far from the table."
        ) from error
    columns = [column for column in zip(*grid, strict=True) if column.count("") < len(column)]
    n_top = (reading.header_row or 0) + TOP_ROWS
    top = zip(*(map(_text, column[:n_top]) for column in columns), strict=True)
    layout = Layout(list(top), reading, path)
    if len(layout.names) != len(columns):
        raise FairframeError(f"columns= must name each of the {len(columns)} columns of {path}.")
    parts = [part for at, c in enumerate(columns) for part in _column(at, c[layout.start :])]
    return Cells(layout.names, lambda: iter([layout.body(pl.DataFrame(parts))]), notes=layout.notes)


def _check_markup(path: Path) -> None:
    """The reader fills the whole span of a sheet's cells, and cannot see merges in `.ods`."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as package:
        for part in filter(_SHEETS.match, package.namelist()):
            markup = package.read(part)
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


def _load(path: Path, name: str | None) -> list[list[Any]]:
    """The sheet that was named, or the only visible one that has the shape of a table."""
    has_merges = suffix_of(path) != ".ods"
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = [choose("sheet", name, book.sheet_names, [], path)] if name else shown
        sheets = {n: book.get_sheet_by_name(n, load_merged_cells=has_merges) for n in names}
    tables = [n for n, sheet in sheets.items() if min(sheet.width, sheet.height) > 1]
    sheet = sheets[choose("sheet", None, sheets, tables or names[:1], path)]
    grid = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in grid[top + 1 : bottom + 1]:  # The value is shown beside each of these rows.
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _column(at: int, cells: tuple[Any, ...]) -> list[pl.Series]:
    """Each cell's text, and the values of the commonest type that is not text."""
    kinds = Counter(map(type, cells))
    if kinds.keys() & {time, datetime} and kinds.keys() - {str} != {time}:
        days = [cell for cell in cells if isinstance(cell, date)]
        if all(day.timetuple()[:2] < (1900, 3) for day in days):  # Such as 31:00, stored as a day.
            cells = tuple(map(_duration, cells))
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


def _duration(cell: Any) -> Any:
    if isinstance(cell, time):
        cell = datetime.combine(_DAY_ZERO, cell)
    if isinstance(cell, date):
        return datetime.fromisoformat(cell.isoformat()) - _DAY_ZERO
    return cell


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
