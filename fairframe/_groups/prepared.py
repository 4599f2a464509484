"""Queries over a few rows, which DuckDB plans once and then runs many times.

Planning a macro takes several times as long as running it on a table of counts. DuckDB plans again
whenever a table changes, so here the rows arrive as a parameter instead: JSON, spelled in hex.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from json import dumps
from math import isfinite
from typing import Any

import polars as pl

_MOST_ROWS = 2_000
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


class Unsuited(Exception):
    """The rows are too many, or JSON would not bring them back as they are."""


def prepared(
    sql: str, parameters: Mapping[str, object], tables: Mapping[str, Any]
) -> tuple[str, str]:
    """A statement that depends on no row of the tables, and the arguments that bring the rows."""
    if not tables:
        raise Unsuited
    reads = ", ".join(_reading(name, table) for name, table in tables.items())
    sql = re.sub(r"\$(\w+)", lambda found: _literal(parameters[found[1]]), sql.strip())
    sql = f"WITH {reads}, {sql[5:]}" if sql.startswith("WITH ") else f"WITH {reads} {sql}"
    rows = (f"{name} := '{table.write_json().encode().hex()}'" for name, table in tables.items())
    return sql, ", ".join(rows)


def _reading(name: str, table: Any) -> str:
    if not isinstance(table, pl.DataFrame) or not 0 < table.height <= _MOST_ROWS:
        raise Unsuited
    shape = _shapes(tuple(table.schema.items()))
    if not all(map(_is_finite, table)):
        raise Unsuited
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
        raise Unsuited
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
    raise Unsuited
