"""Parquet and Arrow files."""

from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError
from fairframe._tables.arrow import from_arrow, is_foreign
from fairframe._tables.files.paths import Partitions, blaming, format_of, require_same_columns


def scan_columnar(folders: Partitions) -> pl.LazyFrame:
    """Several files as one, with their columns matched by name and their Hive folders added."""
    keys, parts = pl.DataFrame(list(folders.values()), infer_schema_length=None), {}
    typed = dict(zip(folders, zip(*map(_as_values, keys), strict=True), strict=False))
    for (stored, values), run in groupby(folders, lambda f: (stored_schema(f), folders[f])):
        first, *_ = files = list(run)
        added = zip(keys.columns, typed.get(first, ()), strict=True)
        parts[first] = _scan(files, stored).with_columns(
            pl.lit(value, None if value is None else pl.Series([value]).dtype).alias(key)
            for key, value in added
            if key in values and key not in stored.names
        )
    schemas = {file: rows.collect_schema() for file, rows in parts.items()}
    require_same_columns(schemas)
    for name in schemas[first]:
        kinds = {_kind(schema[name]): file for file, schema in schemas.items()}
        if len(odd := [f"{schemas[f][name]} in {f}" for k, f in kinds.items() if k != pl.Null]) > 1:
            raise FairframeError(
                f"Column {name!r} holds {' but '.join(odd)}. Give it one type, or narrow the glob."
            )
    return pl.concat(parts.values(), how="diagonal_relaxed")


def stored_schema(file: Path) -> pa.Schema:
    with blaming(file), _open(file) as reader:
        return getattr(reader, "schema_arrow", reader.schema)


def _scan(files: list[Path], stored: pa.Schema) -> pl.LazyFrame:
    is_parquet = format_of(files[0]) == "parquet"
    if not is_foreign(stored) and (is_parquet or not any(map(_is_stream, files))):
        scan = pl.scan_parquet if is_parquet else pl.scan_ipc
        return scan([file.absolute() for file in files], glob=False, hive_partitioning=False)
    tables = (_open(file).read() if is_parquet else _open(file).read_all() for file in files)
    return pl.concat(map(from_arrow, tables)).lazy()  # Polars cannot stream these.


def _open(file: Path) -> Any:
    if format_of(file) == "parquet":
        from pyarrow.parquet import ParquetFile

        return ParquetFile(file)
    return (pa.ipc.open_stream if _is_stream(file) else pa.ipc.open_file)(file)


def _is_stream(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(6) != b"ARROW1"


def _kind(dtype: pl.DataType) -> pl.DataType:
    """Dtypes of one kind share a dtype that holds all their values."""
    if dtype.is_integer() or dtype.is_float():
        return pl.Int64() if dtype.is_integer() else pl.Float64()
    return pl.String() if dtype in (pl.Categorical, pl.Enum) else dtype


def _as_values(key: pl.Series) -> pl.Series:
    """In a dtype that loses nothing. Polars would read the folder zip=01234 as the number 1234."""
    text = key.alias("").cast(pl.String)
    parsed = [text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64)]
    parsed += [text.str.to_date("%F", strict=False), text == "true"]
    return next((values for values in parsed if values.cast(pl.String).equals(text)), text)
