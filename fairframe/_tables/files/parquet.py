"""Parquet as output: one file, or a folder of Hive partitions."""

import os
import secrets
import shutil
from collections.abc import Collection
from pathlib import Path

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError, suggestion


def sink_parquet(rows: pl.LazyFrame, path: Path, required: Collection[str]) -> None:
    rows.sink_parquet(path)
    _declare_not_null([path], required)


def sink_folder(
    rows: pl.LazyFrame, path: Path, keys: Collection[str], required: Collection[str]
) -> None:
    """The folder is filled under a hidden name, and takes its own only when it is whole."""
    schema, target = rows.collect_schema(), Path(os.path.realpath(path.expanduser()))
    for key in keys:
        if key not in schema:
            hint = suggestion(key, schema)
            raise FairframeError(f"partition_by={key!r} is not a column of this table. {hint}")
        if schema[key].is_nested() or schema[key] == pl.Binary or len(keys) == len(schema):
            raise FairframeError(f"partition_by={key!r} must name plain columns, and not all.")
    if target.exists() and not _holds_only_partitions(target):
        raise FairframeError(
            f"Cannot write {path}: it exists, and is not a folder of Parquet partitions, which "
            "alone would be replaced. Name a new folder."
        )
    hidden = f".{target.name[:40]}.{secrets.token_hex(4)}"
    draft, old = target.with_name(f"{hidden}.partial"), target.with_name(f"{hidden}.old")
    try:
        draft.mkdir()
        if target.exists():
            shutil.copymode(target, draft)
        rows.sink_parquet(pl.PartitionBy(draft, key=list(keys), include_key=False), mkdir=True)
        _declare_not_null(files := list(draft.rglob("*.parquet")), required)
        for file in files:
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        if target.exists():  # No portable call swaps two folders.
            target.rename(old)
        draft.rename(target)
    except OSError as error:
        raise FairframeError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)


def _holds_only_partitions(folder: Path, depth: int = 0) -> bool:
    return folder.is_dir() and all(
        _holds_only_partitions(child, depth + 1)
        if "=" in child.name
        else child.is_file()
        and (
            child.name == "_SUCCESS"
            or child.suffix == ".crc"
            or (depth and child.suffix == ".parquet")
        )
        for child in folder.iterdir()
    )


def _declare_not_null(files: list[Path], required: Collection[str]) -> None:
    """Only the written rows show which columns have no null, so declaring it takes a copy."""
    if not (required and files):
        return
    written = pl.scan_parquet(files, glob=False, hive_partitioning=False)
    counts = written.null_count().collect().row(0, named=True)
    whole = {name for name in required if counts.get(name) == 0}
    stored = (
        written.collect_schema().to_frame().to_arrow(compat_level=pl.CompatLevel.newest()).schema
    )
    schema = pa.schema([field.with_nullable(field.name not in whole) for field in stored])
    for file in files if whole else ():
        copy = file.with_name(f"{file.name}.partial")
        try:
            rows = pl.scan_parquet(file, glob=False, hive_partitioning=False)
            rows.sink_parquet(copy, arrow_schema=schema)
            shutil.copymode(file, copy)
            copy.replace(file)
        finally:
            copy.unlink(missing_ok=True)
