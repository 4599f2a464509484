"""A table in a DuckDB file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl

from fairframe._errors import FairframeError
from fairframe._tables.arrow import from_arrow
from fairframe._tables.deferred import stream
from fairframe._tables.files.paths import choose

_WAY_OUT = "Close whatever else has it open, or pass the table as a DuckDB relation."
# Arrow or Polars has no type that holds these whole.
_AS_TEXT = re.compile(r"\b(INTERVAL|UNION|BIT|BIGNUM|U?HUGEINT|TIME WITH TIME ZONE|VARIANT)\b")


def scan_table(path: Path, name: str | None) -> pl.LazyFrame:
    """Only a stored table is offered: a view's rows may come in another order at each read."""
    with connect(path, _WAY_OUT, path) as connection:
        stored = connection.sql("SELECT schema_name, table_name FROM duckdb_tables()")
        tables = {n if s == "main" else f"{s}.{n}": (s, n) for s, n in sorted(stored.fetchall())}
        source = ".".join(map(_quoted, tables[choose("table", name, tables, tables, path)]))
        table = connection.sql(f"FROM {source}")
        columns = {
            column: f"{_quoted(column)}{'::VARCHAR' * bool(_AS_TEXT.search(str(kind)))}"
            f" AS {_quoted(column)}"
            for column, kind in zip(table.columns, table.types, strict=True)
        }
        schema = from_arrow(table.select(", ".join(columns.values())).limit(0)).schema

    def batches(names: list[str]) -> Iterator[pl.DataFrame]:
        with connect(path, _WAY_OUT, path) as connection:
            query = f"SELECT {', '.join(columns[name] for name in names)} FROM {source}"
            yield from map(from_arrow, connection.sql(query).arrow(1 << 16))

    return stream(schema, batches)


@contextmanager
def connect(
    path: Path, way_out: str, database: Path | None = None
) -> Iterator[duckdb.DuckDBPyConnection]:
    target = database.absolute() if database else ":memory:"
    config = {"autoinstall_known_extensions": False}
    try:
        with duckdb.connect(target, read_only=bool(database), config=dict(config)) as connection:
            connection.sql("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield connection
    except (duckdb.Error, OSError) as error:
        cause = str(error).splitlines()[0].rstrip(". ")
        raise FairframeError(f"Cannot read {path}: {cause}. {way_out}") from error


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
