"""Files as tables."""

import os
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, warn
from fairframe._options import Names
from fairframe._tables.deferred import deferred, relayed, stream
from fairframe._tables.files import columnar, lakes
from fairframe._tables.files.paths import find_files
from fairframe._tables.files.places import PathLike, Place, Stamp, StorageOptions, blaming, locate
from fairframe._tables.files.reading import Reading
from fairframe._tables.files.text import TextTable
from fairframe._tables.origin import remember_files

# Each reader loads a library that the other formats do not need.
_READERS = {"csv": "delimited", "excel": "sheets", "ndjson": "ndjson", "json": "ndjson"}


def scan(
    path: str | os.PathLike[str],
    *,
    columns: Names = (),
    delimiter: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    totals: str | None = None,
    decimal: str | None = None,
    date_format: Names = (),
    missing: Names = (),
    text: Names = (),
    numbers: Names = (),
    sheet: str | None = None,
    table: str | None = None,
    storage_options: StorageOptions = None,
) -> pl.LazyFrame:
    """A file, a glob, a folder or a URL as a LazyFrame that streams it, always in the same order.

    Reads Parquet, CSV, TSV, Excel, Arrow IPC, NDJSON, DuckDB, Stata and SPSS files, and Delta and
    Iceberg tables at the version that they have now. A text file or a workbook is read through
    once here, so that every row has a say in each column's type. The options are needed only where
    a file is ambiguous, and then an error names the one to pass.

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
        The format of dates such as `01/02/2024`, as in `"%d/%m/%Y"`, or a list of formats.
    missing
        More spellings of a missing value, beside blanks, `?`, `NA` and the like.
    text, numbers
        Columns to keep as text, and columns to read as numbers though `1.5` and `1.50` merge.
    sheet, table
        The sheet of a workbook or the table of a DuckDB file, where it has several.
    storage_options
        For a URL such as `s3://bucket/key`: the store's settings and credentials, as in Polars.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "loans.csv"
    >>> _ = path.write_text("Loans in May\\nzip;rate\\n01234;1,5\\n90210;?\\n")
    >>> scan(path).collect().rows()
    [('01234', 1.5), ('90210', None)]
    """
    options = dict(locals())
    place = locate(options.pop("path"), options.pop("storage_options"))
    return open_source(place, Reading(**options)).rows


def open_rows(data: Any, text: Collection[str], keys: Collection[str]) -> pl.LazyFrame:
    """The rows at a path, or of a Delta or Iceberg table. Columns in `text` stay as spelled."""
    if not isinstance(data, str | os.PathLike):
        return _versioned(*lakes.scan_object(data)).rows
    rows = open_source(data, Reading(keys=tuple(keys))).rows
    if spelled := [name for name in text if name in rows.collect_schema()]:
        rows = open_source(data, Reading(text=spelled, keys=tuple(keys))).rows
    return rows


@dataclass(frozen=True)
class Source:
    """What a path holds and, for a format that stores text, how that is spelled."""

    place: Place
    kind: str
    stored: pl.LazyFrame
    inputs: list[dict[str, Any]]  # How a record names its files.
    stamps: dict[Place, Stamp] = field(default_factory=dict)  # Each as it was when it was opened.
    text: TextTable | None = None
    required: Collection[str] = ()  # Columns that are declared not null.

    @cached_property
    def rows(self) -> pl.LazyFrame:
        return self.guarded(self.stored)

    def guarded(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Rows that are checked before and after each read, as a job reads them several times."""

        def check(names: list[str]) -> Iterator[pl.DataFrame]:
            self._require_unchanged()
            if self.text:
                self.text.require_settled(names)
            return iter(())

        schema = rows.collect_schema()
        rows = pl.concat([stream(schema, check), rows, deferred(lambda: check([]), schema)])
        remember_files(rows, self.inputs)
        return rows

    def _require_unchanged(self) -> None:
        with blaming(self.place):
            now = self.place.files() if self.stamps else {}
        for file, stamp in self.stamps.items():
            if now.get(file) != stamp:
                raise FairframeError(f"{file} changed after it was opened. Read it again.")


def open_source(
    path: PathLike, reading: Reading, meanwhile: AbstractContextManager[object] | None = None
) -> Source:
    """Warnings wait for the end of `meanwhile`, since another thread could be muting them."""
    place = locate(path)
    with blaming(place):
        if pinned := lakes.scan_lake(place):
            return _versioned(place, pinned)
    with meanwhile or nullcontext(), blaming(place):
        source = _open_files(place, reading)
    for note in source.text.notes() if source.text else ():
        warn(note)
    return source


def _versioned(place: Place, pinned: lakes.Pinned) -> Source:
    rows, named = pinned
    with blaming(place, catch_all=True):
        rows_blamed = relayed(lambda _: rows, lambda: blaming(place, catch_all=True))
    return Source(place, "table", rows_blamed, [named])


def _open_files(place: Place, reading: Reading) -> Source:
    kind, files, stamps = find_files(place, any_suffix=bool(reading.columns))
    if reading.columns and kind not in ("csv", "excel"):
        raise FairframeError(f"{place} names its own columns. Leave out columns=.")
    text, required = None, list[str]()
    if kind in ("parquet", "ipc"):
        rows, required = columnar.scan_columnar(place, kind, files)
    elif kind == "duckdb":
        rows = pl.concat(columnar.scan_database(file, reading.table) for file in files)
    elif kind in ("stata", "spss"):
        rows = pl.concat(columnar.read_labelled(kind, file) for file in files)
    else:
        read = import_module(f"{__package__}.{_READERS[kind]}").read
        text = TextTable({file: read(file, reading) for file in files}, files, reading)
        rows = text.rows()
    # Names start below the files' common folder, which may be private.
    folder = os.path.commonpath([file.path.parent for file in files])
    inputs = [
        {"name": file.path.relative_to(folder).as_posix(), "size": stamps[file].size}
        for file in files
    ]
    return Source(place, kind, rows, inputs, stamps, text, required)
