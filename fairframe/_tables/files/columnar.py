"""Files that store each column's type: Parquet, Arrow, DuckDB, Stata and SPSS."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from os import fspath
from typing import Any, NamedTuple

import duckdb
import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError
from fairframe._tables.containers import from_arrow, native_schema, unsupported, with_leaves
from fairframe._tables.deferred import Batches, stream
from fairframe._tables.files.paths import Partitions, choose, require_same_columns, suffix_of
from fairframe._tables.files.places import Place, blaming, library

_FILE = "_ff_file"
_FOOTERS_AT_ONCE = 16  # In an object store, each is a wait for the network.
_LOCKED = "Close whatever else has it open, or pass the table as a DuckDB relation."
# Arrow or Polars has no type that holds these whole.
_AS_TEXT = re.compile(r"\b(INTERVAL|UNION|BIT|BIGNUM|U?HUGEINT|TIME WITH TIME ZONE|VARIANT)\b")


class Footer(NamedTuple):
    """What a Parquet or Arrow file says of itself."""

    schema: pl.Schema
    required: list[str]  # The columns that are declared not null.
    is_native: bool  # Whether Polars scans it rightly. Otherwise PyArrow reads it.


def scan_columnar(kind: str, folders: Partitions) -> tuple[pl.LazyFrame, list[str]]:
    """Parquet or Arrow files as one table, and the columns that it declares not null."""
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        footers = dict(zip(folders, pool.map(partial(footer_of, kind), folders), strict=True))
    require_alike({file: footer.schema for file, footer in footers.items()})
    first = next(iter(footers.values()))
    require_same_columns({file: [*first.schema, *keys] for file, keys in folders.items()})
    runs = groupby(footers, footers.__getitem__)  # Files that are laid out alike share a scan.
    scans = [_scan(kind, list(files), footer) for footer, files in runs]
    # The file that a row came from. On Windows, its path may come back with either kind of slash.
    addresses = [fspath(file).replace("\\", "/") for file in folders]
    origin = pl.col(_FILE).str.replace_all("\\", "/", literal=True)
    keys = pl.DataFrame(list(folders.values()), infer_schema_length=None)
    added = [
        origin.replace_strict(addresses, _as_values(key)).alias(key.name)
        for key in keys
        if key.name not in first.schema
    ]
    return pl.concat(scans, how="diagonal_relaxed").with_columns(added).drop(_FILE), first.required


def _as_values(key: pl.Series) -> pl.Series:
    """In a dtype that loses nothing. Polars would read the folder zip=01234 as the number 1234."""
    text = key.alias("").cast(pl.String)
    parsed = [text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64)]
    parsed += [text.str.to_date("%F", strict=False), text == "true"]
    return next((values for values in parsed if values.cast(pl.String).equals(text)), text)


def require_alike(schemas: dict[Any, pl.Schema]) -> None:
    require_same_columns(schemas)
    for name in next(iter(schemas.values())):
        kinds = {_kind(schema[name]): file for file, schema in schemas.items()}
        kinds.pop(pl.Null(), None)
        if len(kinds) > 1:
            held = " but ".join(f"{schemas[file][name]} in {file}" for file in kinds.values())
            raise FairframeError(f"Column {name!r} holds {held}. Give it one type.")


def _kind(dtype: pl.DataType) -> pl.DataType:
    """Dtypes of one kind share a dtype that holds all their values."""
    if dtype.is_integer() or dtype.is_float():
        return pl.Int64() if dtype.is_integer() else pl.Float64()
    return pl.String() if dtype in (pl.Categorical, pl.Enum) else dtype


def footer_of(kind: str, file: Place) -> Footer:
    with blaming(file), file.open() as content:
        reader = _reader(kind, content)
        stored = reader.schema_arrow if kind == "parquet" else reader.schema
        columns = list(reader.schema) if kind == "parquet" else []
    for column in columns:
        if column.converted_type == "INTERVAL":
            raise unsupported(column.path, "an INTERVAL")
    schema = pl.Schema(native := native_schema(stored))
    # Polars reads an INT96 as nanoseconds, which end in 2262. Spark means a moment in UTC by it.
    if has_int96 := any(column.physical_type == "INT96" for column in columns):
        zone = "UTC" if b"org.apache.spark.version" in (stored.metadata or {}) else None
        in_micros = partial(_in_microseconds, zone)
        schema = pl.Schema({name: with_leaves(dtype, in_micros) for name, dtype in schema.items()})
    is_stream = isinstance(reader, pa.ipc.RecordBatchStreamReader)
    required = [field.name for field in stored if not field.nullable]
    return Footer(schema, required, not (has_int96 or is_stream or native != stored))


def _in_microseconds(zone: str | None, dtype: pl.DataType) -> pl.DataType:
    is_int96 = isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns"
    return pl.Datetime("us", getattr(dtype, "time_zone", None) or zone) if is_int96 else dtype


def _reader(kind: str, content: Any, **options: Any) -> Any:
    if kind == "parquet":
        from pyarrow.parquet import ParquetFile

        return ParquetFile(content, **options)
    is_file = content.read(6) == b"ARROW1"
    content.seek(0)
    return pa.ipc.open_file(content) if is_file else pa.ipc.open_stream(content)


def _scan(kind: str, files: list[Place], footer: Footer) -> pl.LazyFrame:
    """The files' rows, and the address that each came from."""
    if footer.is_native:
        return (pl.scan_parquet if kind == "parquet" else pl.scan_ipc)(
            [fspath(file) for file in files],
            glob=False,
            hive_partitioning=False,
            include_file_paths=_FILE,
            storage_options=files[0].options or None,
        )
    schema = pl.Schema({**footer.schema, _FILE: pl.String()})

    def read(names: list[str], _predicate: object) -> Batches:
        wanted = [name for name in names if name != _FILE] or schema.names()[:1]
        for file in files:
            with file.open() as content:
                reader = _reader(kind, content, coerce_int96_timestamp_unit="us")
                is_ipc = kind == "ipc"
                for batch in [reader.read_all()] if is_ipc else reader.iter_batches(columns=wanted):
                    found = from_arrow(batch).with_columns(pl.lit(fspath(file)).alias(_FILE))
                    yield pl.DataFrame([found[name].cast(schema[name]) for name in names])

    return stream(read, schema)


def read_labelled(file: Place) -> pl.LazyFrame:
    """A Stata or SPSS file. A column is read as its value labels if most of its values have one."""
    pyreadstat = library("pyreadstat", extra="stata")
    read = pyreadstat.read_dta if suffix_of(file) == ".dta" else pyreadstat.read_sav
    rows, about = read(str(file.local), output_format="polars")
    for name, labels in about.variable_value_labels.items():
        codes = rows[name].drop_nulls().unique()
        # Among amounts, a few codes have labels, such as -9 for "Refused".
        if 2 * sum(code in labels for code in codes) >= len(codes) > 0:
            texts = [labels.get(code) or str(code).removesuffix(".0") for code in codes]
            rows = rows.with_columns(rows[name].replace_strict(codes, texts, default=None))
    return rows.lazy()


def scan_database(file: Place, name: str | None) -> pl.LazyFrame:
    """Only a stored table is offered: a view's rows may come in another order at each read."""
    with connect(file, _LOCKED, file.local) as connection:
        stored = connection.sql(
            "SELECT schema_name, table_name FROM duckdb_tables() ORDER BY estimated_size DESC, 2"
        )
        tables = {n if s == "main" else f"{s}.{n}": (s, n) for s, n in stored.fetchall()}
        source = ".".join(map(_quoted, tables[choose("table", name, list(tables), file)]))
        table, columns = connection.sql(f"FROM {source}"), {}
        for column, kind in zip(table.columns, table.types, strict=True):
            cast = "::VARCHAR" if _AS_TEXT.search(str(kind)) else ""
            columns[column] = f"{_quoted(column)}{cast} AS {_quoted(column)}"
        schema = from_arrow(table.select(", ".join(columns.values())).limit(0)).schema

    def read(names: list[str], _predicate: object) -> Batches:
        with connect(file, _LOCKED, file.local) as connection:
            query = f"SELECT {', '.join(columns[name] for name in names)} FROM {source}"
            yield from map(from_arrow, connection.sql(query).arrow(1 << 16))

    return stream(read, schema)


@contextmanager
def connect(file: Place, way_out: str, database: Any = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """DuckDB in memory, or on a `database` file. Its errors are blamed on `file`."""
    config: dict[str, Any] = {"autoinstall_known_extensions": False}
    try:
        with duckdb.connect(database or ":memory:", bool(database), config) as connection:
            connection.sql("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield connection
    except (duckdb.Error, OSError) as error:
        cause = str(error).splitlines()[0].rstrip(". ")
        raise FairframeError(f"Cannot read {file}: {cause}. {way_out}") from error


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
