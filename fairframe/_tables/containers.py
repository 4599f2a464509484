"""The tables of other libraries as Polars frames, which lack a few of their types."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import polars as pl
import pyarrow as pa
from polars.exceptions import PolarsError

from fairframe._errors import FairframeError

_UNSUPPORTED = (
    pa.types.is_union,
    pa.types.is_interval,
    pa.types.is_list_view,  # Arrow's cast of these to lists loses items.
    pa.types.is_large_list_view,
)


def to_polars(data: Any) -> pl.DataFrame:
    """A pandas frame, a Hugging Face dataset, or anything that gives Arrow data."""
    if "datasets" in libraries_of(data):
        if isinstance(data, Mapping) or not hasattr(data, "num_rows"):
            raise FairframeError("Pass one split that is not streamed, as in dataset['train'].")
        data = data.with_format("arrow")[:]  # Its rows as they are after any filter or shuffle.
    elif hasattr(data, "to_table") and hasattr(data, "scanner"):  # A PyArrow dataset.
        data = data.to_table()
    is_frame = is_pandas(data) and data.ndim == 2
    if not (is_frame or hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")):
        raise FairframeError(
            f"data is a {type(data).__name__}, not a table. Pass a Polars or pandas frame, "
            "an Arrow table, a DuckDB relation or a path."
        )
    with converting("The table", "Give each column a name of its own and one plain type."):
        return _from_pandas(data) if is_frame else from_arrow(data)


@contextmanager
def converting(what: str, way_out: str) -> Iterator[None]:
    try:
        yield
    except FairframeError:
        raise
    except (pa.ArrowException, PolarsError, OverflowError, TypeError, ValueError) as error:
        cause = str(error).partition(".")[0]
        raise FairframeError(f"{what} cannot be read as Arrow: {cause}. {way_out}") from error


def libraries_of(data: Any) -> set[str]:
    """Those that an object's classes come from, which need no import to be known."""
    return {kind.__module__.partition(".")[0] for kind in type(data).__mro__}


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
    except PolarsError:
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


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)


def _from_pandas(data: Any) -> pl.DataFrame:
    # A named index holds data, such as a key; an unnamed one only counts rows.
    named = [name for name in data.index.names if name is not None and name not in data]
    data = data.reset_index(named) if named else data
    return pl.DataFrame([_column(str(name), column) for name, column in data.items()])


def _column(name: str, column: Any) -> pl.Series:
    if holds_spans(column.dtype):
        spans = column.astype("category").cat
        names = [str(span) for span in spans.categories]
        codes = pl.Series(spans.codes.to_numpy()).replace(-1, None)
        return pl.Series(name, names, dtype=pl.Enum(names))[codes]
    if column.dtype.name.startswith("Sparse"):
        column = column.sparse.to_dense()
    with converting(f"Column {name!r}", "Give it values of one plain type, such as text."):
        values = from_arrow({name: pa.array(column, from_pandas=True)}).to_series()
    return values.cast(pl.String) if values.dtype == pl.Null else values


def holds_spans(dtype: Any) -> bool:
    """Intervals, as `pandas.cut` gives, or periods. Polars has neither, so they become text."""
    values = dtype.categories.dtype if dtype == "category" else dtype
    return values.name.startswith(("interval", "period"))


def coded_columns(data: Any) -> tuple[str, ...]:
    """The columns of numbers that stand for categories, which Polars would take for amounts."""
    if "datasets" in libraries_of(data):
        return tuple(name for name, kind in data.features.items() if hasattr(kind, "num_classes"))
    dtypes = data.dtypes.items() if is_pandas(data) and data.ndim == 2 else ()
    coded = {name: dtype.categories for name, dtype in dtypes if dtype == "category"}
    return tuple(str(name) for name, values in coded.items() if values.inferred_type != "string")
