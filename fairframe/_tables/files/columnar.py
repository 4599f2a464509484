"""Parquet and Arrow files."""

from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError
from fairframe._tables.arrow import from_arrow, is_foreign
from fairframe._tables.files.paths import Partitions, blaming, format_of, require_same_columns

_FILE = "_ff_file"


def scan_columnar(folders: Partitions) -> pl.LazyFrame:
    """Several files as one, with their columns matched by name and their Hive folders added."""
    parts = {}
    keys = _typed_keys(folders)
    # Files in a row that are laid out alike make one scan.
    for (stored, named), run in groupby(folders, lambda f: (stored_schema(f), list(folders[f]))):
        files = list(run)
        added = {key: keys[key] for key in named if key not in stored.names}
        parts[files[0]] = _scan(files, stored).with_columns(**added).drop(_FILE)
    _require_alike({file: rows.collect_schema() for file, rows in parts.items()})
    return pl.concat(parts.values(), how="diagonal_relaxed")


def _typed_keys(folders: Partitions) -> dict[str, pl.Expr]:
    """For each Hive key, its value in the file that a row came from."""
    keys = pl.DataFrame(list(folders.values()), infer_schema_length=None)
    paths = [file.absolute() for file in folders]
    # On Windows, a path may come back with either kind of slash.
    places = {name: at for at, path in enumerate(paths) for name in (str(path), path.as_posix())}
    file, rows = pl.col(_FILE), list(places.values())
    return {key.name: file.replace_strict(list(places), _as_values(key)[rows]) for key in keys}


def _require_alike(schemas: dict[Path, pl.Schema]) -> None:
    require_same_columns(schemas)
    for name in next(iter(schemas.values())):
        kinds = {_kind(schema[name]): file for file, schema in schemas.items()}
        kinds.pop(pl.Null(), None)
        if len(kinds) > 1:
            held = " but ".join(f"{schemas[file][name]} in {file}" for file in kinds.values())
            raise FairframeError(
                f"Column {name!r} holds {held}. Give it one type, or narrow the glob."
            )


def stored_schema(file: Path) -> pa.Schema:
    with blaming(file), _open(file) as reader:
        return getattr(reader, "schema_arrow", reader.schema)


def _scan(files: list[Path], stored: pa.Schema) -> pl.LazyFrame:
    """The files' rows, and the path that each came from."""
    paths, is_parquet = [file.absolute() for file in files], format_of(files[0]) == "parquet"
    if not is_foreign(stored) and (is_parquet or not any(map(_is_stream, files))):
        scan = pl.scan_parquet if is_parquet else pl.scan_ipc
        return scan(paths, glob=False, hive_partitioning=False, include_file_paths=_FILE)
    # Polars cannot stream these.
    tables = {path: _open(path).read() if is_parquet else _open(path).read_all() for path in paths}
    return pl.concat(
        from_arrow(table).lazy().with_columns(pl.lit(str(path)).alias(_FILE))
        for path, table in tables.items()
    )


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
