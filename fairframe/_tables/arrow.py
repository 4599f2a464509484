"""Arrow data as a Polars frame, which lacks a few of Arrow's types."""

from typing import Any

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError


def from_arrow(data: Any) -> pl.DataFrame:
    table = pa.table(data)
    return pl.DataFrame(table.cast(_native(table.schema)) if is_foreign(table.schema) else table)


def is_foreign(schema: pa.Schema) -> bool:
    return _native(schema) != schema


def _native(schema: pa.Schema) -> pa.Schema:
    return pa.schema([field.with_type(_native_type(field.type, field.name)) for field in schema])


def _native_type(kind: pa.DataType, name: str) -> pa.DataType:
    """A type that Polars has, and that holds the same values."""
    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_decimal256(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= 38 else pa.string()
    inner = (kind.field(at).type for at in range(kind.num_fields))
    is_odd = pa.types.is_union(kind) or pa.types.is_interval(kind)
    if is_odd or any(_native_type(child, name) != child for child in inner):
        raise FairframeError(
            f"Column {name!r} holds {kind}, which Polars cannot. Cast it to text, or drop it."
        )
    return kind
