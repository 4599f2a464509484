"""Files as tables."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from typing import Any, Literal

import polars as pl

from fairframe._errors import FairframeError, warn
from fairframe._options import Names
from fairframe._tables.deferred import Batches, Read, read_lazy, stream
from fairframe._tables.files import columnar, lakes
from fairframe._tables.files.paths import find_files
from fairframe._tables.files.places import Place, Stamp, StorageOptions, blaming, locate
from fairframe._tables.files.reading import Reading
from fairframe._tables.files.text import TextTable
from fairframe._types import FilePath

# Each reader loads a library that the other formats do not need.
_READERS = {"csv": "delimited", "excel": "sheets", "ndjson": "ndjson", "json": "ndjson"}


def scan(
    path: FilePath,
    *,
    columns: Names = (),
    delimiter: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    totals: Literal["drop", "keep"] | None = None,
    decimal: Literal[".", ","] | None = None,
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


@dataclass(frozen=True)
class Source:
    """What a path holds. For a format that stores text, `content` knows how that is spelled."""

    place: Place
    content: pl.LazyFrame | TextTable
    inputs: list[dict[str, Any]]  # How a record names its files.
    stamps: dict[Place, Stamp] = field(default_factory=dict)  # Each as it was when it was opened.
    required: Collection[str] = ()  # Columns that are declared not null.

    @cached_property
    def schema(self) -> pl.Schema:
        content = self.content
        return content.schema if isinstance(content, TextTable) else content.collect_schema()

    @cached_property
    def rows(self) -> pl.LazyFrame:
        """The first use warns of what was left out of the files, or kept as text."""
        if isinstance(self.content, pl.LazyFrame):
            return self.guarded(partial(read_lazy, self.content), self.schema)
        for note in self.content.notes():
            warn(note)
        return self.guarded(self.content.read, self.schema)

    def guarded(self, read: Read, schema: pl.Schema) -> pl.LazyFrame:
        """Rows that are checked before and after each read, as a job reads them several times."""

        def checked(names: list[str], predicate: pl.Expr | None) -> Batches:
            self._require_unchanged()
            return finished(read(names, predicate))

        def finished(batches: Batches) -> Batches:
            with blaming(self.place):
                yield from batches
            self._require_unchanged()

        rows = stream(checked, schema)
        vars(rows)["_fairframe_files"] = self.inputs  # A frame that is derived from it has none.
        return rows

    def _require_unchanged(self) -> None:
        with blaming(self.place):
            now = self.place.files() if self.stamps else {}
        for file, stamp in self.stamps.items():
            if now.get(file) != stamp:
                raise FairframeError(f"{file} changed after it was opened. Read it again.")


def open_source(data: Any, reading: Reading) -> Source:
    """The table at a path, or one that deltalake or pyiceberg has opened."""
    is_path = isinstance(data, str | os.PathLike)
    with blaming(place := locate(data) if is_path else lakes.place_of(data)):
        if place.root.startswith("hf://"):  # Only Polars can list the Hugging Face Hub.
            rows = pl.scan_parquet(os.fspath(place), storage_options=place.options or None)
            return Source(place, rows, [{"name": place.path.name, "size": None}])
        top = place
        while is_path and "=" in top.path.name:  # `day=1` below a table picks a partition.
            top = top.at(top.path.parent)
        if (lake := lakes.open_lake(top) if is_path else data) is None:
            return _open_files(place, reading)
        rows, version = lakes.scan_lake(lake, top)
        rows = lakes.in_partition(rows, top, place.path.relative_to(top.path))
        name = place.path.relative_to(top.path.parent).as_posix()
        return Source(place, rows, [{"name": name, "size": None, "version": version}])


def _open_files(place: Place, reading: Reading) -> Source:
    kind, files = find_files(place, stamps := place.files(), any_suffix=bool(reading.columns))
    if reading.columns and kind not in ("csv", "excel"):
        raise FairframeError(f"{place} names its own columns. Leave out columns=.")
    # Names start below the files' common folder, which may be private.
    folder = os.path.commonpath([file.path.parent for file in files])
    inputs = [{"name": f.path.relative_to(folder).as_posix(), "size": stamps[f][0]} for f in files]
    source = partial(Source, place, inputs=inputs, stamps={file: stamps[file] for file in files})
    if kind in ("parquet", "ipc"):
        rows, required = columnar.scan_columnar(kind, files)
        return source(rows, required=required)
    if kind == "duckdb":
        return source(pl.concat(columnar.scan_database(file, reading.table) for file in files))
    if kind == "labelled":
        return source(pl.concat(map(columnar.read_labelled, files)))
    read_cells = import_module(f"{__package__}.{_READERS[kind]}").read
    return source(TextTable({file: read_cells(file, reading) for file in files}, files, reading))
