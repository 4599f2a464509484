"""Tables as files."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError
from fairframe._options import Names, as_names
from fairframe._tables.files import formulas
from fairframe._tables.files.atomic import replacing
from fairframe._tables.files.parquet import sink_folder, sink_parquet
from fairframe._tables.files.paths import (
    FORMATS,
    WRITABLE,
    PathLike,
    compression_of,
    format_of,
    suffix_of,
)
from fairframe._tables.table import open_table

TABS = (".tsv", ".tab")


def write(data: Any, path: PathLike, *, partition_by: Names = ()) -> None:
    """Stream a table to a Parquet, CSV, TSV, Arrow IPC, NDJSON or Excel file, by its suffix.

    The file is written beside `path` and renamed into place, so an error, a full disk or a kill
    leaves `path` as it was. Add `.gz` or `.zst` to compress CSV or NDJSON. In a CSV file, text
    that a spreadsheet would run as a formula gains an apostrophe, which `scan` takes off again.

    With `partition_by`, `path` is a folder of Parquet files, with a Hive folder such as
    `year=2024` for each value of those columns.

    >>> path = getfixture("tmp_path") / "loans.csv"
    >>> write(pl.DataFrame({"zip": ["01234"], "note": ["=1+1"]}), path)
    >>> path.read_text().splitlines()
    ['zip,note', "01234,'=1+1"]
    """
    if isinstance(data, str | os.PathLike):
        from fairframe._tables.files.reading import Reading
        from fairframe._tables.files.scan import open_source

        source = open_source(data, Reading())
        return save(source.rows, Path(path), partition_by, source.required)
    fields = data.schema if isinstance(data, pa.Table | pa.RecordBatch) else ()
    required = [field.name for field in fields if not field.nullable]
    return save(open_table(data).rows, Path(path), partition_by, required)


def output_format(path: Path, partition_by: Names = ()) -> str:
    """Refuses a path that cannot be written, so that a job need not run first."""
    if as_names(partition_by):
        if FORMATS.get(suffix_of(path), "parquet") != "parquet":
            raise FairframeError(f"partition_by= writes a folder of Parquet files, not {path}.")
        return "parquet"
    if (kind := format_of(path, WRITABLE)) == "excel" and suffix_of(path) != ".xlsx":
        raise FairframeError(f"Cannot write {path}: of workbooks, only .xlsx is written.")
    return kind


def save(
    rows: pl.LazyFrame, path: Path, partition_by: Names = (), required: Collection[str] = ()
) -> None:
    """In Parquet, the `required` columns are declared not null if they have no null."""
    kind, schema = output_format(path, partition_by), rows.collect_schema()
    with _failing(path):
        if keys := as_names(partition_by):
            sink_folder(rows, path, keys, required)
        elif kind == "parquet":
            with replacing(path) as draft:
                sink_parquet(rows, draft, required)
        elif kind == "ipc":
            with replacing(path) as draft:
                rows.sink_ipc(draft, compat_level=pl.CompatLevel.oldest())  # Any Arrow reads it.
        elif kind == "excel":
            from fairframe._tables.files.sheets import MOST_ROWS, write_sheets

            write_sheets({"Sheet1": rows.head(MOST_ROWS + 1).collect()}, path)
        elif kind == "ndjson":
            for name, dtype in schema.items():
                _require_text(name, dtype, "NDJSON")
            sink_text(rows.sink_ndjson, path)
        else:
            names = pl.select(formulas.disarm(pl.lit(pl.Series(schema.names(), dtype=pl.String))))
            columns = enumerate(zip(names.to_series(), schema.values(), strict=True))
            cells = rows.select(csv_text(pl.nth(at), n, t).alias(n) for at, (n, t) in columns)
            sink_text(cells.sink_csv, path, separator="\t" if suffix_of(path) in TABS else ",")


def csv_text(column: pl.Expr, name: str, dtype: pl.DataType) -> pl.Expr:
    """A column in a dtype that CSV can hold, with no formula among its text."""
    _require_text(name, dtype, "CSV")
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return formulas.disarm(column.cast(pl.String))
    return column.dt.to_string("iso") if dtype == pl.Duration else column


def _require_text(name: str, dtype: Any, kind: str) -> None:
    if dtype in (pl.Binary, pl.Object) or (dtype.is_nested() and kind == "CSV"):
        raise FairframeError(
            f"{kind} cannot hold the nested or binary values in {name!r}. "
            "Write a Parquet file instead."
        )
    if dtype.is_nested():
        for inner in (
            [field.dtype for field in dtype.fields] if dtype == pl.Struct else [dtype.inner]
        ):
            _require_text(name, inner, kind)


def sink_text(sink: Callable[..., object], path: Path, **options: Any) -> None:
    with _failing(path), replacing(path) as draft:
        compression = compression_of(path) or "uncompressed"
        sink(draft, compression=compression, check_extension=False, **options)


def sink_lines(lines: pl.LazyFrame, path: Path, **options: Any) -> None:
    """Text that is ready to be written, but for the separators between its columns."""
    sink_text(lines.sink_csv, path, include_header=False, quote_style="never", **options)


@contextmanager
def _failing(path: Path) -> Iterator[None]:
    """A full disk, or an input that is damaged further down, shows only while the rows stream."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise FairframeError(f"Cannot write {path}: {cause}.") from error
