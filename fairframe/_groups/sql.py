"""Runs the macros in `sql/` over Polars frames.

Users' values reach DuckDB only as Arrow data or parameters, and their column names never do.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock

import duckdb
import polars as pl
import pyarrow as pa

from fairframe._groups.prepared import Plans, Unsuited

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the SQL inside the package; a checkout holds it beside the package.
_FOLDER = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"
_PUBLIC_MACROS = ["fairframe", "gaps"]  # Each may use those before it.
_MACRO_NAME = re.compile(r"\b(_?fair_\w+)\(")
_DEFINING = Lock()
_VIEWS = pl.CompatLevel.newest()  # Text crosses to Arrow without a copy.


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
    with _DEFINING:
        for name in _MACRO_NAME.findall(sql):
            _define(os.getpid(), name)
    with suppress(Unsuited):
        return _plans(os.getpid()).run(sql, parameters or {}, tables)
    failures: list[Exception] = []
    with _database(os.getpid()).cursor() as cursor:
        for name, table in tables.items():
            cursor.register(name, _to_arrow(table, failures))
        try:
            # A relation would bind the query twice, and binding is most of a small query's time.
            cursor.execute(f"CREATE TEMP TABLE _ff_result AS {sql}", parameters)
            return pl.DataFrame(cursor.table("_ff_result").to_arrow_table())
        except duckdb.Error:
            if failures:  # DuckDB hides an error in the LazyFrame behind one of its own.
                raise failures[0] from None
            raise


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
    _database(os.getpid()).execute("SET threads = ?", [threads])


@cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """One database per process: opening it costs more than a small job, and it cannot fork."""
    return duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})


@cache
def _macros() -> dict[str, str]:
    """What follows the name of each macro in `sql/`, less its comments."""
    source = "".join(path.read_text(encoding="utf-8") for path in _FOLDER.glob("*.sql"))
    _, *parts = re.split(
        r"CREATE OR REPLACE TEMP MACRO (\w+)", re.sub(r"(?m)(^| )--.*", "", source)
    )
    return dict(zip(parts[::2], parts[1::2], strict=True))


@cache
def _define(process: int, name: str) -> None:
    """A macro, after those that it uses. Defining them all would take longer than a small job."""
    for used in _MACRO_NAME.findall(_macros()[name]):
        _define(process, used)
    # A temporary macro would belong to one cursor, and every query takes its own.
    _database(process).execute(f"CREATE MACRO {name}{_macros()[name]}")
    _plans.cache_clear()  # After any change, DuckDB would plan the older queries on every run.


@cache
def _plans(process: int) -> Plans:
    return Plans(_database(process))
