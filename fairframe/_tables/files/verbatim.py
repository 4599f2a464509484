"""CSV in, CSV out, with each cell's text kept: `1.50`, `NA`, `31/01/2024`. Likewise NDJSON.

The text rides along in one struct column, which a new row takes from its parent. So it does not
matter which rows a method drops, copies or relabels: a cell keeps its text where that text still
reads as its value.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from fairframe._tables.deferred import stream
from fairframe._tables.files import formulas
from fairframe._tables.files.paths import WRITABLE, format_of, suffix_of
from fairframe._tables.files.scan import Source, TextTable
from fairframe._tables.files.survey import Column
from fairframe._tables.files.writing import sink, write

CARRIER = "_ff_text"


def rewrite(source: Source, change: Callable[[pl.LazyFrame], pl.LazyFrame], path: Path) -> None:
    """Write `change(source.rows)`, spelled as the source is if `path` is in the same format."""
    kind, table = format_of(path, WRITABLE), source.text
    if table is None or not table.columns or kind != format_of(source.files[0]):
        return write(change(source.rows), path)
    changed = change(_with_text(table))
    fields = {name: pl.col(CARRIER).struct[at] for at, name in enumerate(table.columns)}
    spelled = changed.select(
        _spell(pl.nth(at), fields[name], table.columns[name], kind)
        if name in fields
        else pl.nth(at)
        for at, name in enumerate(changed.collect_schema())
        if name != CARRIER
    )
    # Tabs that the suffix called for are not passed on to a file with another suffix.
    delimiter = None if suffix_of(source.files[0]) == ".tsv" else table.cells.delimiter
    # Excel takes a file with no byte-order mark for a Windows one.
    return sink(spelled, path, delimiter or ",", with_bom=table.cells.encoding != "utf-8")


def _with_text(table: TextTable) -> pl.LazyFrame:
    fields = {str(at): name for at, name in enumerate(table.columns)}

    def column(stored: pl.DataFrame, name: str) -> pl.Series:
        if name != CARRIER:
            return table.read(stored.get_column(name))
        return pl.DataFrame({at: stored.get_column(n) for at, n in fields.items()}).to_struct(name)

    def batches(names: list[str]) -> Iterator[pl.DataFrame]:
        for stored in table.cells.batches():
            yield pl.DataFrame([column(stored, name) for name in names])

    carrier = pl.Struct(dict.fromkeys(fields, pl.String))
    return stream(pl.Schema({**table.schema, CARRIER: carrier}), batches)


def _spell(value: pl.Expr, text: pl.Expr, column: Column, kind: str) -> pl.Expr:
    fresh = column.form.spell(value) if column.form else value
    as_read = text.map_batches(column.read, column.dtype, is_elementwise=True)
    if kind == "csv":
        fresh = formulas.disarm(fresh)
        text = pl.when(text != "").then(text)  # Polars would put quotes around an empty one.
    return pl.when(as_read.eq_missing(value)).then(text).otherwise(fresh).alias(column.name)
