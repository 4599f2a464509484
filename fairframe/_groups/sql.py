"""Runs the macros in `sql/` over Polars frames.

Users' values reach DuckDB only as Arrow data or parameters, and their column names never do.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from json import dumps
from math import isfinite
from pathlib import Path
from threading import RLock
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the SQL inside the package; a checkout holds it beside the package.
_FOLDER = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"
_PUBLIC_MACROS = ["fairframe", "gaps"]  # Each may use those before it.
_MACRO_NAME = re.compile(r"\b(_?fair_\w+)\(")
_DEFINITION = re.compile(r"CREATE OR REPLACE TEMP MACRO (\w+)")
_MOST_PLANS, _MOST_PREPARED_ROWS = 64, 2_000
_VIEWS = pl.CompatLevel.newest()  # Text crosses to Arrow without a copy.
_TYPES: dict[Any, str] = {
    pl.Boolean: "BOOLEAN",
    pl.String: "VARCHAR",
    pl.Float64: "DOUBLE",
    pl.Int8: "TINYINT",
    pl.Int16: "SMALLINT",
    pl.Int32: "INTEGER",
    pl.Int64: "BIGINT",
    pl.UInt8: "UTINYINT",
    pl.UInt32: "UINTEGER",
}


def register(connection: duckdb.DuckDBPyConnection, *, stored: bool = False) -> None:
    """Install fairframe's table macros, such as `fair_audit`, on a DuckDB connection.

    They last as long as the connection, and nothing is written to its database. With `stored=True`
    they are written to it, so that every later connection has them, as dbt needs.
    """
    for name in _PUBLIC_MACROS:
        source = (_FOLDER / f"{name}.sql").read_text(encoding="utf-8")
        connection.execute(_for_storing(source) if stored else source)


def _for_storing(source: str) -> str:
    """DuckDB 2 stores `if` as a function that DuckDB 1 lacks, so a macro stands in for it."""
    stand_in = (
        "CREATE OR REPLACE MACRO _ff_if(test, yes, no) AS CASE WHEN test THEN yes ELSE no END;"
    )
    return stand_in + re.sub(r"\bif\(", "_ff_if(", source.replace("TEMP MACRO", "MACRO"))


def query(
    sql: str,
    parameters: Mapping[str, object] | None = None,
    **tables: pl.DataFrame | pl.LazyFrame,
) -> pl.DataFrame:
    """Run one query, with every macro in `sql/` and each of `tables` in scope.

    A LazyFrame streams through DuckDB in batches, and the query may read it only once.
    """
    database = _database(os.getpid())
    database.define(sql)
    with suppress(_Unsuited):
        return database.run_prepared(*_prepared(sql, parameters or {}, tables))
    failures: list[Exception] = []
    with database.connection.cursor() as cursor:
        for name, table in tables.items():
            cursor.register(name, _to_arrow(table, failures))
        try:
            # A relation would bind the query twice, and binding is most of a small query's time.
            cursor.execute(f"CREATE TEMP TABLE _ff_result AS {sql}", parameters)
            return pl.DataFrame(cursor.table("_ff_result").to_arrow_table())
        except duckdb.Error as error:  # It hides an error in the LazyFrame behind one of its own.
            raise (failures[0] if failures else error) from None


def _to_arrow(
    table: pl.DataFrame | pl.LazyFrame, failures: list[Exception]
) -> pa.Table | pa.RecordBatchReader:
    if isinstance(table, pl.DataFrame):
        # DuckDB may hand a join's filter to PyArrow, which in older releases cannot filter views.
        return table.to_arrow(compat_level=pl.CompatLevel.oldest())

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for batch in table.collect_batches(maintain_order=False):
                yield from batch.to_arrow(compat_level=_VIEWS).to_batches(max_chunksize=1 << 17)
        except Exception as error:
            failures.append(error)
            raise

    empty = pl.DataFrame(schema=table.collect_schema())
    return pa.RecordBatchReader.from_batches(empty.to_arrow(compat_level=_VIEWS).schema, batches())


def limit_threads(threads: int) -> None:
    pa.set_cpu_count(threads)
    _database(os.getpid()).connection.execute("SET threads = ?", [threads])


class _Database:
    """DuckDB, with the macros that have been needed so far and the plans that were used last."""

    def __init__(self) -> None:
        config: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
        self.connection, self._lock = duckdb.connect(config=config), RLock()
        source = "".join(path.read_text(encoding="utf-8") for path in _FOLDER.glob("*.sql"))
        _, *parts = _DEFINITION.split(re.sub(r"(?m)(^| )--.*", "", source))
        self._undefined = dict(zip(parts[::2], parts[1::2], strict=True))
        # Each plan has a cursor, which one thread at a time takes out.
        self._plans: dict[str, duckdb.DuckDBPyConnection] = {}

    def define(self, sql: str) -> None:
        """The macros that some SQL uses. Defining them all would take longer than a small job."""
        with self._lock:
            for name in filter(self._undefined.__contains__, _MACRO_NAME.findall(sql)):
                self.define(self._undefined[name])
                # A temporary macro would belong to one cursor, and every query takes its own.
                self.connection.execute(f"CREATE OR REPLACE MACRO {name}{self._undefined[name]}")
                del self._undefined[name]
                self._plans = {}  # After any change, DuckDB would plan them again on every run.

    def run_prepared(self, statement: str, arguments: str) -> pl.DataFrame:
        plans = self._plans
        if (cursor := plans.pop(statement, None)) is None:
            cursor = self.connection.cursor()
            cursor.execute(f"PREPARE plan AS {statement}")
        result = pl.DataFrame(cursor.sql(f"EXECUTE plan({arguments})"))
        plans[statement] = cursor
        for stale in list(plans)[:-_MOST_PLANS]:
            plans.pop(stale, None)
        return result


@cache
def _database(process: int) -> _Database:
    """One for each process: opening it costs more than a small job, and it cannot fork."""
    return _Database()


class _Unsuited(Exception):
    """The rows are too many, or JSON would not bring them back as they are."""


def _prepared(
    sql: str, parameters: Mapping[str, object], tables: Mapping[str, Any]
) -> tuple[str, str]:
    """A statement that DuckDB can plan once, and the arguments that bring a few rows to it.

    Planning a macro takes several times as long as running it on a table of counts. DuckDB plans
    again whenever a table changes, so the rows arrive as a parameter instead: JSON, spelled in hex.
    """
    if not tables:
        raise _Unsuited
    reads = ", ".join(_reading(name, table) for name, table in tables.items())
    sql = re.sub(r"\$(\w+)", lambda found: _literal(parameters[found[1]]), sql.strip())
    sql = f"WITH {reads}, {sql[5:]}" if sql.startswith("WITH ") else f"WITH {reads} {sql}"
    rows = (f"{name} := '{table.write_json().encode().hex()}'" for name, table in tables.items())
    return sql, ", ".join(rows)


def _reading(name: str, table: Any) -> str:
    if not isinstance(table, pl.DataFrame) or not 0 < table.height <= _MOST_PREPARED_ROWS:
        raise _Unsuited
    shape = _shapes(tuple(table.schema.items()))
    if not all(map(_is_finite, table)):
        raise _Unsuited
    rows = f"from_json(decode(unhex(${name}::VARCHAR)), {shape})"
    return f"{name} AS (SELECT unnest({rows}, max_depth := 2))"


def _is_finite(column: pl.Series) -> bool:
    """JSON has no NaN or infinity, and either one survives a sum."""
    dtype = column.dtype
    if isinstance(dtype, pl.Struct):
        return all(map(_is_finite, column.struct.unnest()))
    if isinstance(dtype, pl.List):
        return isinstance(dtype.inner, pl.String) or (
            isinstance(dtype.inner, pl.Float64) and _is_finite(column.list.sum())
        )
    return not dtype.is_float() or isfinite(column.sum())


@lru_cache(maxsize=256)
def _shapes(schema: tuple[tuple[str, Any], ...]) -> str:
    """A table's dtypes, as `from_json` takes them."""
    return _literal(dumps([{name: _shape(dtype) for name, dtype in schema}]))


def _shape(dtype: Any) -> object:
    if isinstance(dtype, pl.Struct):
        return {field.name: _shape(field.dtype) for field in dtype.fields}
    if isinstance(dtype, pl.List):
        return [_shape(dtype.inner)]
    if type(dtype) not in _TYPES:
        raise _Unsuited
    return _TYPES[type(dtype)]


def _literal(value: object) -> str:
    """A constant. Text is spelled in hex, so nothing in it can be read as SQL."""
    if isinstance(value, str):
        return f"decode(unhex('{value.encode().hex()}'))"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, float):
        return f"('{float(value)!r}'::DOUBLE)"
    if isinstance(value, int):
        return f"({value})"
    if value is None:
        return "NULL"
    raise _Unsuited
