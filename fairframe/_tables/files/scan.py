"""Files as tables."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

import polars as pl

from fairframe._errors import FairframeError, warn
from fairframe._options import Names
from fairframe._tables.deferred import deferred, relayed, stream
from fairframe._tables.files.columnar import scan_columnar, stored_schema
from fairframe._tables.files.paths import (
    FORMATS,
    PathLike,
    blaming,
    find_files,
    format_of,
    suffix_of,
)
from fairframe._tables.files.reading import Reading
from fairframe._tables.files.text import TextTable
from fairframe._tables.origin import remember_files

# Each reader loads a library that the other formats do not need.
_READERS = {"csv": "delimited", "excel": "workbook", "ndjson": "ndjson", "json": "ndjson"}


def scan(
    path: PathLike,
    *,
    columns: Names = (),
    delimiter: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    totals: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    missing: Names = (),
    text: Names = (),
    numbers: Names = (),
    sheet: str | None = None,
    table: str | None = None,
) -> pl.LazyFrame:
    """A file, a glob or a folder as a LazyFrame that streams it, always in the same order.

    Reads Parquet, CSV, TSV, Excel, Arrow IPC, NDJSON and DuckDB files. A text file or a workbook
    is read through once here, so that every row has a say in each column's type. The options are
    needed only where a file is ambiguous, and then an error names the one to pass.

    Parameters
    ----------
    columns
        The names of the columns in a file that has no header, whatever its suffix.
    delimiter, quote, encoding
        Those of a CSV file, such as `";"`, `""` if quotes are plain text, and `"cp1252"`.
    header_row
        The row that holds the column names, counted from 1.
    totals
        `"drop"` or `"keep"`: what to do with rows that look like totals.
    decimal
        `"."` or `","`: the decimal mark in numbers such as `1,234`.
    date_format
        The format of dates such as `01/02/2024`, as in `"%d/%m/%Y"`.
    missing
        More spellings of a missing value, beside blanks, `?`, `NA` and the like.
    text, numbers
        Columns to keep as text, and columns to read as numbers though `1.5` and `1.50` merge.
    sheet, table
        The sheet of a workbook or the table of a DuckDB file, where it has several.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "loans.csv"
    >>> _ = path.write_text("Loans in May\\nzip;rate\\n01234;1,5\\n90210;?\\n")
    >>> scan(path).collect().rows()
    [('01234', 1.5), ('90210', None)]
    """
    reading = Reading(
        columns=columns,
        delimiter=delimiter,
        quote=quote,
        encoding=encoding,
        header_row=header_row,
        totals=totals,
        decimal=decimal,
        date_format=date_format,
        missing=missing,
        text=text,
        numbers=numbers,
        sheet=sheet,
        table=table,
    )
    return open_source(path, reading).rows


@dataclass(frozen=True)
class Source:
    """A path's files and, for a format that stores text, how they are spelled."""

    kind: str
    stamps: dict[Path, object]  # Each file as it was when it was opened.
    stored: pl.LazyFrame
    text: TextTable | None = None
    required: Collection[str] = ()  # Columns that are declared not null.

    @cached_property
    def rows(self) -> pl.LazyFrame:
        return self.guarded(self.stored)

    def guarded(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Rows that are checked before and after each read, as a job reads them several times."""

        def check(names: list[str]) -> Iterator[pl.DataFrame]:
            self.require_unchanged()
            if self.text:
                self.text.require_settled(names)
            return iter(())

        schema = rows.collect_schema()
        rows = pl.concat([stream(schema, check), rows, deferred(lambda: check([]), schema)])
        remember_files(rows, list(self.stamps))
        return rows

    def require_unchanged(self) -> None:
        for file, stamp in self.stamps.items():
            if not file.exists() or _stamp(file) != stamp:
                raise FairframeError(f"{file} changed after it was opened. Read it again.")


def open_source(
    path: PathLike, reading: Reading, meanwhile: AbstractContextManager[object] | None = None
) -> Source:
    """Warnings wait for the end of `meanwhile`, since another thread could be muting them."""
    with meanwhile or nullcontext():
        source = _open(path, reading)
    for note in source.text.notes() if source.text else ():
        warn(note)
    return source


def _open(path: PathLike, reading: Reading) -> Source:
    files = find_files(path, any_suffix=bool(reading.columns))
    first = next(iter(files))
    kind = "csv" if reading.columns and suffix_of(first) not in FORMATS else format_of(first)
    if reading.columns and kind not in ("csv", "excel"):
        raise FairframeError(f"{path} names its own columns. Leave out columns=.")
    with blaming(path):
        stamps: dict[Path, object] = {file.absolute(): _stamp(file) for file in files}
        for file in files:
            if not file.stat().st_size:
                raise FairframeError(f"{file} is empty. Check the step that made it.")
        if kind in ("parquet", "ipc"):
            required = [field.name for field in stored_schema(first) if not field.nullable]
            return Source(kind, stamps, _blamed(scan_columnar(files), path), required=required)
        if kind == "duckdb":
            from fairframe._tables.files.database import scan_table

            return Source(kind, stamps, pl.concat([scan_table(f, reading.table) for f in files]))
        read = import_module(f"{__package__}.{_READERS[kind]}").read
        text = TextTable({file: read(file, reading) for file in files}, files, reading)
        return Source(kind, stamps, text.rows(), text)


def _blamed(rows: pl.LazyFrame, path: PathLike) -> pl.LazyFrame:
    """Damage below a sound footer shows only when the rows are read."""

    def batches(wanted: pl.LazyFrame) -> Iterator[pl.DataFrame]:
        with blaming(path):
            yield from wanted.collect_batches()

    return relayed(rows, batches)


def _stamp(file: Path) -> tuple[int, int, int]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
