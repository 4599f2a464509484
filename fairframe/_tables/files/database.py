"""What DuckDB reads for us: a table in one of its files, and JSON records."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from fairframe._errors import FairframeError, listing, suggestion
from fairframe._tables.deferred import stream
from fairframe._tables.files.reading import Cells, Reading

_BATCH_ROWS = 1 << 16
# DuckDB guesses these from a JSON string, and would settle 01-02-2024 without asking.
_GUESSED = re.compile(r"DATE|TIME.*|UUID|JSON")


def scan_table(path: Path, reading: Reading) -> pl.LazyFrame:
    """Only a stored table is offered: a view's rows may come in another order at each read."""
    with _connect(path, is_database=True) as connection:
        stored = connection.execute("SELECT schema_name, table_name FROM duckdb_tables()")
        tables = {n if s == "main" else f"{s}.{n}": (s, n) for s, n in sorted(stored.fetchall())}
        source = ".".join(map(_quoted, tables[_choose_table(list(tables), reading.table, path)]))
        schema = connection.sql(f"FROM {source} LIMIT 0").pl().schema

    def batches(names: list[str]) -> Iterator[pl.DataFrame]:
        with _connect(path, is_database=True) as connection:
            columns = ", ".join(map(_quoted, names))
            yield from _fetch(connection.sql(f"SELECT {columns} FROM {source}"))

    return stream(schema, batches)


def read_json(path: Path, reading: Reading) -> Cells:
    """Numbers, Booleans and nested values keep their JSON types. The rest is text."""
    name = glob.escape(str(path.absolute()))
    plain: dict[str, Any] = {"records": "true", "hive_partitioning": False}
    with _connect(path) as connection:
        found = connection.read_json(
            name,
            sample_size=-1,
            map_inference_threshold=-1,
            field_appearance_threshold=0.0,
            **plain,
        )
        named = zip(found.columns, map(str, found.types), strict=True)
        types = {column: "VARCHAR" if _GUESSED.fullmatch(t) else t for column, t in named}
        schema = connection.read_json(name, columns=types, **plain).limit(0).pl().schema

    def batches() -> Iterator[pl.DataFrame]:
        with _connect(path) as connection:
            yield from _fetch(connection.read_json(name, columns=types, **plain))

    return Cells(schema, batches)


@contextmanager
def _connect(path: Path, is_database: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
    target = path.absolute() if is_database else ":memory:"
    config = {"autoinstall_known_extensions": False}
    try:
        with duckdb.connect(target, read_only=is_database, config=dict(config)) as connection:
            yield connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    except (duckdb.Error, OSError) as error:
        way_out = (
            "Close whatever else has it open, or pass the table as a DuckDB relation."
            if is_database
            else "Each line must be one JSON object, in UTF-8."
        )
        cause = str(error).splitlines()[0].rstrip(". ")
        raise FairframeError(f"Cannot read {path}: {cause}. {way_out}") from error


def _fetch(result: duckdb.DuckDBPyRelation) -> Iterator[pl.DataFrame]:
    return map(pl.DataFrame, result.to_arrow_reader(_BATCH_ROWS))


def _choose_table(tables: list[str], name: str | None, path: Path) -> str:
    if not tables:
        raise FairframeError(f"{path} holds no table. Store the rows with CREATE TABLE first.")
    if name is None and len(tables) > 1:
        raise FairframeError(
            f"{path} has {len(tables)} tables ({listing(tables)}). "
            f"Say which, as in table={tables[0]!r}."
        )
    if name is not None and name not in tables:
        raise FairframeError(f"table={name!r} is not a table of {path}. {suggestion(name, tables)}")
    return name or tables[0]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
