"""Spark's types as Polars' dtypes. PySpark's own mapping is private, and often changes."""

from typing import Any

import polars as pl
import pyarrow as pa

_PLAIN = {
    "void": pa.null(),
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    **dict.fromkeys(("string", "char", "varchar"), pa.string()),
    "binary": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("ns"),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "daytimeinterval": pa.duration("us"),
    "variant": pa.struct({"value": pa.binary(), "metadata": pa.binary()}),
}


def polars_dtype(spark_type: Any) -> pl.DataType:
    """`Object` stands for a type that Arrow or Polars lacks. It matters only if it is read."""
    try:
        return pl.Series(pa.nulls(0, _arrow_type(spark_type))).dtype
    except KeyError:
        return pl.Object()


def spark_type_name(dtype: pl.DataType) -> str:
    """The type that holds a column which fairframe adds."""
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision or 38}, {dtype.scale})"
    names = (name for name, kind in _PLAIN.items() if pl.Series(pa.nulls(0, kind)).dtype == dtype)
    return next(names, "string")


def _arrow_type(spark_type: Any) -> pa.DataType:
    if hasattr(spark_type, "sqlType"):  # A user-defined type, such as an ML vector.
        return _arrow_type(spark_type.sqlType())
    match spark_type.typeName():
        case "decimal":
            return pa.decimal128(spark_type.precision, spark_type.scale)
        case "array":
            return pa.list_(_arrow_type(spark_type.elementType))
        case "map":
            return pa.map_(_arrow_type(spark_type.keyType), _arrow_type(spark_type.valueType))
        case "struct":
            return pa.struct([(field.name, _arrow_type(field.dataType)) for field in spark_type])
        case name:
            return _PLAIN[name]
