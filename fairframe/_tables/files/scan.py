"""Files as tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError, listing
from fairframe._options import Names
from fairframe._tables.deferred import stream
from fairframe._tables.files.paths import PathLike, find_files, format_of, partitions
from fairframe._tables.files.reading import Cells, Reading
from fairframe._tables.files.survey import Column, survey


def scan(
    path: PathLike,
    *,
    delimiter: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    missing: Names = (),
    text: Names = (),
    sheet: str | None = None,
    table: str | None = None,
) -> pl.LazyFrame:
    """A file, a glob or a folder as a LazyFrame that streams it, always in the same order.

    Reads Parquet, CSV, TSV, Excel, Arrow IPC, NDJSON and DuckDB files. A text file or a workbook
    is read through once here, so that every row has a say in each column's type. The options are
    needed only where a file is ambiguous, and then an error names the one to pass.

    Parameters
    ----------
    delimiter, encoding
        Those of a CSV file, such as `";"` and `"cp1252"`.
    header_row
        The row that holds the column names, counted from 1.
    decimal
        `"."` or `","`: the decimal mark in numbers such as `1,234`.
    date_format
        The format of dates such as `01/02/2024`, as in `"%d/%m/%Y"`.
    missing
        More spellings of a missing value, beside blanks, `?`, `NA` and the like.
    text
        Columns to keep as text, whatever they look like.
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
        delimiter, encoding, header_row, decimal, date_format, missing, text, sheet, table
    )
    return open_source(path, reading).rows


def open_source(path: PathLike, reading: Reading) -> "Source":
    files = find_files(path)
    kind = format_of(files[0])
    is_dataset = files != [Path(path).expanduser()]  # Only then do Hive folders make columns.
    with _blaming(path):
        for file in files:
            if not file.stat().st_size:
                raise FairframeError(f"{file} is empty. Check the step that made it.")
        if kind in ("parquet", "ipc"):
            return Source(files, _scan_columnar(kind, files, is_dataset))
        if kind == "duckdb":
            from fairframe._tables.files.database import scan_table

            return Source(files, pl.concat([scan_table(file, reading) for file in files]))
        parts = {file: _reader(kind)(file, reading) for file in files}
        cells = _join(parts) if is_dataset else parts[files[0]]
        text = TextTable(path, cells, survey(cells, reading))
    return Source(files, stream(text.schema, text.batches), text)


@dataclass(frozen=True)
class TextTable:
    """A file's cells, and how to read its columns of text."""

    path: PathLike
    cells: Cells
    columns: dict[str, Column]

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema(
            (name, self.columns[name].dtype if name in self.columns else dtype)
            for name, dtype in self.cells.schema.items()
            if not (name in self.cells.unnamed and self.columns[name].is_blank)
        )

    def batches(self, names: list[str]) -> Iterator[pl.DataFrame]:
        with _blaming(self.path):
            for stored in self.cells.batches():
                yield pl.DataFrame([self.read(stored.get_column(name)) for name in names])

    def read(self, stored: pl.Series) -> pl.Series:
        if (column := self.columns.get(stored.name)) is None:
            return stored
        if column.doubt:  # It stops only a job that needs this column, and an audit needs few.
            raise FairframeError(f"Column {column.name!r} of {self.path} {column.doubt}")
        return column.read(stored)


@dataclass(frozen=True)
class Source:
    """A path's files, its rows and, for a format that stores text, how they are spelled."""

    files: list[Path]
    rows: pl.LazyFrame
    text: TextTable | None = None


def _reader(kind: str) -> Callable[[Path, Reading], Cells]:
    """Each one loads a library that the other formats do not need."""
    if kind == "csv":
        from fairframe._tables.files.delimited import read
    elif kind == "excel":
        from fairframe._tables.files.workbook import read
    else:
        from fairframe._tables.files.database import read_json as read
    return read


def _scan_columnar(kind: str, files: list[Path], is_dataset: bool) -> pl.LazyFrame:
    scan: Callable[..., pl.LazyFrame] = pl.scan_parquet if kind == "parquet" else pl.scan_ipc
    rows = partial(scan, [file.absolute() for file in files], glob=False)
    stored = rows(hive_partitioning=False).collect_schema()
    folders = pl.DataFrame(list(map(partitions, files if is_dataset else [])))
    if set(folders.columns) <= set(stored):
        return rows(hive_partitioning=False)
    keys = {key.name: stored.get(key.name, _partition_dtype(key)) for key in folders}
    return rows(hive_partitioning=True, hive_schema=keys)


def _partition_dtype(values: pl.Series) -> pl.DataType:
    """One that loses nothing. Polars would read the folder zip=01234 as the number 1234."""
    text = values.cast(pl.String).alias("text")
    parsed = (text.cast(pl.Int64, strict=False), text.str.to_date("%F", strict=False))
    return next((p.dtype for p in parsed if p.cast(pl.String).equals(text)), pl.String())


def _join(parts: dict[Path, Cells]) -> Cells:
    """Several files as one, with their columns matched by name and their Hive folders added."""

    def complete(batch: pl.DataFrame, file: Path) -> pl.DataFrame:
        added = {k: v for k, v in partitions(file).items() if k not in batch.schema}
        return batch.with_columns(pl.lit(v, pl.String).alias(k) for k, v in added.items())

    empty = {file: complete(cells.schema.to_frame(), file) for file, cells in parts.items()}
    first = next(iter(parts))
    for file, frame in empty.items():
        if odd := set(frame.columns) ^ set(empty[first].columns):
            raise FairframeError(
                f"{first} and {file} differ in the columns {listing(sorted(odd))}. "
                "Give the files the same columns, or narrow the glob."
            )
    schema = pl.concat(empty.values(), how="diagonal_relaxed").schema

    def batches() -> Iterator[pl.DataFrame]:
        for file, cells in parts.items():
            for batch in cells.batches():
                stored = complete(batch, file)
                yield pl.DataFrame([stored.get_column(n).cast(t) for n, t in schema.items()])

    return replace(parts[first], schema=schema, batches=batches)


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise FairframeError(
            f"Cannot read {path}: {cause}. Check that it is whole, and is what its suffix says."
        ) from error
