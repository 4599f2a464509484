"""Arrow data as a Polars frame, which lacks a few of Arrow's types."""

from collections.abc import Callable
from typing import Any

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError

_UNSUPPORTED = (
    pa.types.is_union,
    pa.types.is_interval,
    pa.types.is_list_view,  # Arrow's cast of these to lists loses items.
    pa.types.is_large_list_view,
)


def from_arrow(data: Any) -> pl.DataFrame:
    table = pa.table(data)
    native = native_schema(table.schema)
    return pl.DataFrame(table if native == table.schema else table.cast(native))


def native_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([field.with_type(_native_type(field.type, field.name)) for field in schema])


def _native_type(kind: pa.DataType, name: str) -> pa.DataType:
    """A type that Polars has, and that holds the same values."""
    if pa.types.is_timestamp(kind) and kind.tz and not _is_named_zone(kind.tz):
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_decimal256(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= 38 else pa.string()
    inner = (kind.field(at).type for at in range(kind.num_fields))
    is_odd = any(is_kind(kind) for is_kind in _UNSUPPORTED)
    if is_odd or any(_native_type(child, name) != child for child in inner):
        raise unsupported(name, kind)
    return kind


def _is_named_zone(zone: str) -> bool:
    try:
        pl.Series(dtype=pl.Datetime("us", zone))
    except pl.exceptions.ComputeError:
        return False
    return not zone.startswith(("+", "-"))


def unsupported(name: str, kind: object) -> FairframeError:
    return FairframeError(
        f"Column {name!r} holds {kind}, which Polars cannot. Cast it to a plain type, or drop it."
    )


def with_leaves(dtype: Any, change: Callable[[Any], Any]) -> Any:
    """A dtype in which `change` has replaced each plain dtype, however deeply it is nested."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: with_leaves(field.dtype, change) for field in dtype.fields})
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(with_leaves(dtype.inner, change))
    return change(dtype)
