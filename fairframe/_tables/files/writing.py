"""Tables as files."""

from pathlib import Path
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, listing
from fairframe._tables.files import formulas
from fairframe._tables.files.atomic import replacing
from fairframe._tables.files.paths import WRITABLE, PathLike, compression_of, format_of, suffix_of
from fairframe._tables.table import open_table


def write(data: Any, path: PathLike) -> None:
    """Stream a table to a Parquet, CSV, TSV, Arrow IPC or NDJSON file, chosen by its suffix.

    The file is written beside `path` and renamed into place, so an error, a full disk or a kill
    leaves `path` as it was. Add `.gz` or `.zst` to compress CSV or NDJSON. In a CSV file, text
    that a spreadsheet would run as a formula gains an apostrophe, which `scan` takes off again.

    >>> path = getfixture("tmp_path") / "loans.csv"
    >>> write(pl.DataFrame({"zip": ["01234"], "note": ["=1+1"]}), path)
    >>> path.read_text().splitlines()
    ['zip,note', "01234,'=1+1"]
    """
    rows = open_table(data).rows
    if format_of(Path(path), WRITABLE) == "csv":
        rows = as_csv_cells(rows)
    sink(rows, Path(path))


def as_csv_cells(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Columns in dtypes that CSV can hold, with no formula among their text."""
    schema = rows.collect_schema()
    if nested := [n for n, t in schema.items() if t.is_nested() or t in (pl.Binary, pl.Object)]:
        raise FairframeError(
            f"CSV cannot hold the nested or binary values in {listing(nested)}. "
            "Write a Parquet file instead."
        )

    def cell(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            return formulas.disarm(column.cast(pl.String))
        return column.dt.to_string("iso") if dtype == pl.Duration else column

    return rows.select(cell(pl.nth(at), dtype) for at, dtype in enumerate(schema.values()))


def sink(rows: pl.LazyFrame, path: Path, delimiter: str = ",", with_bom: bool = False) -> None:
    """Write rows as they are, in the format that the suffix names."""
    kind = format_of(path, WRITABLE)
    text: dict[str, Any] = {
        "compression": compression_of(path) or "uncompressed",
        "check_extension": False,
    }
    with replacing(path) as draft:
        if kind == "parquet":
            _sink_parquet(rows, draft)
        elif kind == "ipc":
            rows.sink_ipc(draft, compat_level=pl.CompatLevel.oldest())  # Any Arrow reads it.
        elif kind == "ndjson":
            rows.sink_ndjson(draft, **text)
        else:
            names = pl.Series(rows.collect_schema().names(), dtype=pl.String)
            safe = pl.select(formulas.disarm(pl.lit(names))).to_series()
            rows.select(pl.nth(at).alias(name) for at, name in enumerate(safe)).sink_csv(
                draft,
                separator="\t" if suffix_of(path) in (".tsv", ".tab") else delimiter,
                include_bom=with_bom,
                **text,
            )


def _sink_parquet(rows: pl.LazyFrame, path: Path) -> None:
    try:
        rows.sink_parquet(path)
    except pl.exceptions.ComputeError as error:
        if cause := str(error).partition("underlying IO error: ")[2]:  # Such as a full disk.
            raise OSError(cause) from error
        raise
