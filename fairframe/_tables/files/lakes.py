"""Delta and Iceberg tables. Polars reads and writes them, at a version that is fixed here."""

from collections.abc import Iterator, Sequence
from copy import copy
from datetime import UTC, datetime
from functools import partial
from os import fspath
from pathlib import PurePath
from tempfile import TemporaryFile
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, listing, require_among
from fairframe._tables.containers import with_leaves
from fairframe._tables.deferred import spilled
from fairframe._tables.files.paths import NULL_PARTITION, partitions, require_same_columns
from fairframe._tables.files.places import Place, Stored, blaming, library, locate

# Polars reads an INT96 as nanoseconds, and gives the last of those for any that lies outside them.
_FIRST_MOMENT = datetime(1678, 1, 1, tzinfo=UTC)
_LAST_MOMENT = datetime(2262, 4, 11, 23, 47, 16, 854_775, tzinfo=UTC)
# Delta lacks each of these types, and has the one beside it.
_DELTA_TYPES: dict[Any, Any] = {
    pl.UInt8: pl.Int16,
    pl.UInt16: pl.Int32,
    pl.Float16: pl.Float32,
    **dict.fromkeys([pl.UInt32, pl.UInt64, pl.Int128, pl.UInt128], pl.Int64),
    **dict.fromkeys([pl.Categorical, pl.Enum, pl.Null], pl.String),
}


def is_delta(place: Place) -> bool:
    return place.path.suffix.lower() == ".delta" or (place / "_delta_log").is_dir()


def open_lake(place: Place) -> Any:
    """The Delta or Iceberg table at a path, if there is one."""
    if not place.path.name.endswith(".metadata.json"):
        return _open_delta(place) if is_delta(place) else None
    properties = dict(place.options)
    for name, value in place.options.items():  # Iceberg's word for aws_endpoint_url is s3.endpoint.
        own = name.lower().removeprefix("aws_").removesuffix("_url").replace("_", "-")
        properties.setdefault(f"s3.{own}", value)
    tables = library("pyiceberg.table", extra="iceberg")
    return tables.StaticTable.from_metadata(fspath(place), properties)


def _open_delta(place: Place) -> Any:
    with blaming(place):
        return library("deltalake", extra="delta").DeltaTable(fspath(place), None, place.options)


def place_of(table: Any) -> Place:
    """Where a table is that deltalake or pyiceberg has opened."""
    if hasattr(table, "table_uri"):
        return locate(table.table_uri, table._storage_options)
    return locate(table.location(), table.io.properties)


def scan_lake(table: Any, place: Place) -> tuple[pl.LazyFrame, int]:
    """An opened table's rows as they are now, whatever is committed later, and that version."""
    options = place.options or None
    if not hasattr(table, "table_uri"):
        # A commit through the same object replaces its metadata, and a copy keeps the old.
        rows = pl.scan_iceberg(copy(table), storage_options=options)
        return rows, table.metadata.current_snapshot_id
    scan = partial(pl.scan_delta, fspath(place), version=table.version(), storage_options=options)
    # On a store, Polars fails on a bare space in a partition's folder, as Spark leaves it.
    is_lost = isinstance(place, Stored) and _files(table)["path"].str.contains("%20").any()
    if is_lost or _has_cut_moments(rows := scan()):
        from pyarrow.dataset import ParquetReadOptions

        reading = ParquetReadOptions(coerce_int96_timestamp_unit="us")
        rows = scan(use_pyarrow=True, pyarrow_options={"parquet_read_options": reading})
    return rows, table.version()


def in_partition(rows: pl.LazyFrame, table: Place, folder: PurePath) -> pl.LazyFrame:
    """The rows that a folder such as `day=2026-01-05` stands for."""
    schema = rows.collect_schema()
    for name, text in partitions(folder / "file").items():
        require_among("partition", name, schema)
        column, dtype = pl.nth(schema.names().index(name)), schema[name]
        value = pl.Series([text], dtype=pl.String)
        value = value.str.to_date() if dtype == pl.Date else value
        # Only a comparison in the column's own dtype lets Polars skip the other partitions.
        dtype = dtype if dtype.is_integer() or dtype == pl.Date else pl.String()
        rows = rows.filter(column.cast(dtype).eq_missing(value.cast(dtype).item()))
    if folder.parts and rows.head(1).collect().is_empty():
        raise FairframeError(f"{table} has no row with {folder}. Check the path.")
    return rows


def _files(table: Any) -> pl.DataFrame:
    return pl.DataFrame(table.get_add_actions())


def _has_cut_moments(rows: pl.LazyFrame) -> bool:
    """By the table's statistics, Polars skips each file that has no moment so early or late."""
    for at, dtype in enumerate(rows.collect_schema().dtypes()):
        for moments in _moments(pl.nth(at), dtype):
            far = rows.select(moments.alias("at")).filter(
                (pl.col("at") < _FIRST_MOMENT) | (pl.col("at") >= _LAST_MOMENT)
            )
            if far.select((pl.col("at") == _LAST_MOMENT).any()).collect().item():
                return True
    return False


def _moments(values: pl.Expr, dtype: Any) -> Iterator[pl.Expr]:
    """The parts of a column that Spark may have stored as INT96."""
    if isinstance(dtype, pl.Struct):
        for at, field in enumerate(dtype.fields):
            yield from _moments(values.struct[at], field.dtype)
    elif isinstance(dtype, pl.List):
        yield from _moments(values.explode(empty_as_null=False), dtype.inner)
    elif dtype == pl.Datetime("us", "UTC"):
        yield values


def write_delta(rows: pl.LazyFrame, place: Place, keys: Sequence[str], mode: str | None) -> None:
    """One commit. The rows are staged first, to see their partitions and to check their types."""
    library("deltalake", extra="delta")
    log = place / "_delta_log"
    table = _open_delta(place) if log.is_dir() and log.files() else None
    dtypes = {name: with_leaves(t, _delta_type) for name, t in rows.collect_schema().items()}
    options: dict[str, Any] = {"partition_by": list(keys) or None}
    if table:
        own_keys, own = table.metadata().partition_columns, dict(pl.Schema(table.schema()))
        keys = options["partition_by"] = list(keys or own_keys)
        if mode != "overwrite":
            require_same_keys(place, own_keys, keys)
            require_same_columns({place: own, "the new rows": dtypes})
            dtypes = own
        elif (dtypes, keys) != (own, own_keys):
            options["schema_mode"] = "overwrite"
    is_guarded = table and mode is None and table.file_uris()
    if not keys and (is_guarded or mode == "partitions"):
        raise FairframeError(
            f"{place} has no partitions to replace. Pass partition_by= for a new table, "
            "mode='append' to add to its rows, or mode='overwrite'."
        )
    if not isinstance(place, Stored):  # A store needs no folders, so neither does a disk.
        place.local.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=place.workplace()) as scratch:
        staged = _cast_exactly(spilled(rows, scratch), dtypes, place)
        held = staged.select(pl.selectors.by_name(*keys)).unique().collect().to_dicts()
        check_partitions(place, held, _files(table)["partition"].to_list() if is_guarded else [])
        if table and keys and mode in (None, "partitions"):
            options["predicate"] = _any_of([_is_partition(row) for row in held] or ["false"])
        with blaming(place, "write"):
            staged.sink_delta(
                fspath(place),
                mode="error" if not table else "append" if mode == "append" else "overwrite",
                storage_options=place.options or None,
                delta_write_options=options,
            )


def _delta_type(dtype: Any) -> Any:
    if isinstance(dtype, pl.Datetime):
        return pl.Datetime("us", "UTC" if dtype.time_zone else None)
    return _DELTA_TYPES.get(dtype.base_type(), dtype)


def _cast_exactly(rows: pl.LazyFrame, dtypes: dict[str, Any], place: Place) -> pl.LazyFrame:
    schema = rows.collect_schema()
    columns = {name: pl.nth(at) for at, name in enumerate(schema)}
    for name, dtype in dtypes.items():
        if schema[name] not in (dtype, pl.Null):
            back = columns[name].cast(dtype, strict=False).cast(schema[name], strict=False)
            if not rows.select(back.eq_missing(columns[name]).all()).collect().item():
                raise FairframeError(
                    f"{place} stores {name!r} as {dtype}, which would change some of these "
                    f"{schema[name]} values. Round or cast them first."
                )
    return rows.select(columns[name].cast(dtype) for name, dtype in dtypes.items())


def _is_partition(values: dict[str, Any]) -> str:
    tests = []
    for name, value in values.items():
        column, text = '"' + name.replace('"', '""') + '"', str(value).replace("'", "''")
        is_bare = isinstance(value, int)  # So is a Boolean.
        literal = text if is_bare else f"'{text}'"
        tests.append(f"{column} IS NULL" if value is None else f"{column} = {literal}")
    return " AND ".join(tests)


def _any_of(tests: list[str]) -> str:
    """Nested by halves, since a chain of thousands would overflow the stack of Delta's parser."""
    if len(tests) == 1:
        return tests[0]
    half = len(tests) // 2
    return f"({_any_of(tests[:half])}) OR ({_any_of(tests[half:])})"


def require_same_keys(place: Place, own: Sequence[str], keys: Sequence[str]) -> None:
    if list(own) != list(keys):
        raise FairframeError(
            f"{place} is partitioned by {listing(own) or 'none'}. Make partition_by= match it. "
            "mode='overwrite' would delete every row that it holds."
        )


def check_partitions(place: Place, held: list[Any], stored: list[Any]) -> None:
    """Refuse new partitions that cannot be stored, or lack a `stored` one. Each is a dict."""
    for key, value in (pair for partition in held for pair in partition.items()):
        if value in ("", NULL_PARTITION):
            raise FairframeError(
                f"partition_by={key!r} has the text {value!r}, which a partition stores as null. "
                "Replace it with null or with a word first."
            )
    kept = {tuple(sorted(partition.items())) for partition in held}
    lost = {tuple(sorted(partition.items())) for partition in stored} - kept
    if names := sorted("/".join(f"{key}={value}" for key, value in pairs) for pairs in lost):
        raise FairframeError(
            f"{place} has partitions that this table lacks: {listing(names, most=3)}. Pass "
            "mode='partitions' to keep them, or mode='overwrite' to delete them."
        )
