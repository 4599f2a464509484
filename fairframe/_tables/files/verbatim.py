"""CSV in, CSV out, with each record as it was. Likewise NDJSON.

A row's record and a hash of its values ride along in one column, which a new row takes from a real
one. So it does not matter which rows a method drops, copies or relabels. A row that still has its
hash is written as it was read. In any other, a cell keeps its text only if that reads as its value.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

import polars as pl

from fairframe._options import Names
from fairframe._tables.deferred import deferred, stream
from fairframe._tables.files.columnar import connect
from fairframe._tables.files.delimited import Dialect
from fairframe._tables.files.forms import speller
from fairframe._tables.files.paths import suffix_of
from fairframe._tables.files.places import PathLike, Place, locate
from fairframe._tables.files.reading import RECORD, Cells, disarm
from fairframe._tables.files.scan import Source
from fairframe._tables.files.text import TextColumn, TextTable
from fairframe._tables.files.writing import TABS, csv_text, output_format, save, sink_lines

CARRIER = "_ff_text"
_CARRIED = pl.Struct({RECORD: pl.String, "hash": pl.UInt64})
_BATCH_ROWS = 1 << 16  # New rows come in small batches, and spelling one has a fixed cost.
Records: TypeAlias = "CsvRecords | JsonRecords"


def rewrite(
    source: Source,
    change: Callable[[pl.LazyFrame], pl.LazyFrame],
    path: PathLike,
    partition_by: Names = (),
    mode: str | None = None,
) -> None:
    """Write `change(source.rows)`, spelled as the source is if `path` is in the same format."""
    path, table = locate(path), source.text
    kind = output_format(path, partition_by, mode)
    if table is None or kind != source.kind or kind == "excel":
        save(change(source.rows), path, partition_by, mode, source.required)
        return
    writer = CsvRecords(table, path) if kind == "csv" else JsonRecords(table)
    with _converted_once(table, writer, path) as rows:
        _write(change(source.guarded(rows)), table, writer, path)


def _write(changed: pl.LazyFrame, table: TextTable, writer: Records, path: Place) -> None:
    # Columns that came from Hive folders are in no record, so they are added like the job's own.
    stored = [column for column in table.columns if int(column.text) < len(table.cells.names)]
    spellers = {column: _speller(column) for column in stored}
    in_records = {CARRIER, *(column.name for column in stored)}
    added = [name for name in changed.collect_schema() if name not in in_records]
    # For a row that comes with no record, another shows the spelling.
    example = writer.records(*next(table.batches()))[0]

    def lines(rows: pl.DataFrame) -> pl.DataFrame:
        records, old_hashes = rows[CARRIER].struct.unnest()
        records = records.fill_null(example)
        values = pl.DataFrame([rows[name] for name in table.schema])
        altered = values.hash_rows().ne_missing(old_hashes).arg_true()
        if len(altered):
            records.scatter(altered, _respell(values[altered], records[altered], spellers, writer))
        return writer.extend(records, [rows[name] for name in added])

    schema = lines(changed.collect_schema().to_frame()).schema
    text = stream(schema, lambda _: map(lines, changed.collect_batches(chunk_size=_BATCH_ROWS)))
    writer.sink(text, added, path)


@contextmanager
def _converted_once(table: TextTable, writer: Records, output: Place) -> Iterator[pl.LazyFrame]:
    """The rows with their records, in memory or as Parquet, since a job reads them many times."""

    def batches() -> Iterator[pl.DataFrame]:
        for file, cells in table.batches():
            values = table.values(cells, table.schema.names())
            carried = {RECORD: writer.records(file, cells), "hash": values.hash_rows()}
            yield values.hstack([pl.DataFrame(carried).to_struct(CARRIER)])

    if table.kept:
        yield pl.concat(batches()).lazy()
        return
    rows = deferred(batches, pl.Schema({**table.schema, CARRIER: _CARRIED}))
    with output.scratch() as file:
        rows.sink_parquet(file, compression="lz4", statistics=False)
        file.seek(0)
        yield pl.scan_parquet(file)


def _speller(column: TextColumn) -> pl.Expr:
    if column.form is None or (column.dtype == column.form.dtype and column.is_printed()):
        return pl.first().cast(pl.String)
    return speller(column.form, column.seen, column.dtype)


def _respell(
    values: pl.DataFrame, records: pl.Series, spellers: dict[TextColumn, pl.Expr], writer: Records
) -> pl.Series:
    """The records, with other text in each cell that does not read as its value."""
    fields, cells = writer.split(records)
    old_values = cells.select(column.read(cells) for column in spellers)
    texts = fields.to_dict()
    for (column, spell), old in zip(spellers.items(), old_values, strict=True):
        value, text = values[column.name].alias("value"), texts[column.text]
        differing = value.ne_missing(old.alias("value")).arg_true()
        if len(differing):
            new = writer.encode(value[differing], text[differing], column, spell)
            texts[column.text] = text.clone().scatter(differing, new)
    return writer.join(pl.DataFrame(texts), records)


class CsvRecords:
    """Takes CSV records apart and puts them together, as their file spells them."""

    def __init__(self, table: TextTable, path: Place) -> None:
        self._table, self._width = table, len(table.cells.names)
        self._parts = {str(file): cells for file, cells in table.parts.items()}
        dialect = table.cells.dialect
        # Tabs or spaces that the suffix called for are not passed on to a file with another.
        if suffix_of(path) in TABS:
            dialect = replace(dialect, delimiter="\t")
        elif suffix_of(table.path) not in (".csv", ".txt") and dialect.delimiter in "\t ":
            dialect = replace(dialect, delimiter=",", quote='"')
        self._dialect: Dialect = dialect

    def _is_as_written(self, cells: Cells) -> bool:
        theirs = replace(cells.dialect, newline=self._dialect.newline, header=self._dialect.header)
        return theirs == self._dialect and cells.names == self._table.cells.names

    def records(self, file: str, cells: pl.DataFrame) -> pl.Series:
        """A batch's records as they came, unless the output has another dialect or order."""
        if self._is_as_written(self._parts[file]):
            return cells[RECORD]
        return self.join(cells, cells[RECORD])

    def split(self, records: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The fields as they are written, and as cells to read. In CSV they are the same."""
        cells = self._dialect.split(records, self._width)
        return cells, cells

    def encode(
        self, value: pl.Series, old: pl.Series, column: TextColumn, spell: pl.Expr
    ) -> pl.Series:
        """New fields for some values, between the spaces that the old ones had."""
        spell = disarm(spell) if column.dtype == pl.String else spell
        null = next(iter(column.nulls), "")
        text = spell.fill_null(null)
        if column.is_padded:
            before, after = (pl.nth(1).str.extract(p).fill_null("") for p in ("^( *)", r"\S( *)$"))
            text = before + text + after
        texts = pl.DataFrame([value, old]).select(text).to_series()
        return texts.set(texts == "", None)  # Or it could be written in quotes, as empty text.

    def join(self, fields: pl.DataFrame, old_records: pl.Series) -> pl.Series:
        """A field is in quotes if it needs them, or if it had them in the old record."""
        had_quotes = self._quoted_fields(old_records)
        texts = [self._quote(fields[str(at)], had) for at, had in enumerate(had_quotes)]
        joined = pl.concat_str(pl.all(), separator=self._dialect.delimiter)
        return pl.DataFrame(texts).select(joined).to_series()

    def _quoted_fields(self, records: pl.Series) -> list[pl.Series | bool]:
        if not (self._dialect.quote and records.str.contains('"', literal=True).any()):
            return [False] * self._width
        mark, inside, pad = self._dialect.patterns
        # With each field in quotes cut down to one quote, every delimiter parts two fields.
        bare = records.str.replace_all(f'(^|{mark}){pad}"{inside}"{pad}', '$1"')
        fields = bare.str.split(self._dialect.delimiter)
        return [fields.list.get(at, null_on_oob=True) == '"' for at in range(self._width)]

    def _quote(self, text: pl.Series, had_quotes: pl.Series | bool = False) -> pl.Series:
        dialect = self._dialect
        needs_quotes = text.str.contains(rf'["\r\n{dialect.patterns[0]}]') | had_quotes
        if dialect.quote and len(places := needs_quotes.arg_true()):
            escapes = {'"': dialect.escape + '"', dialect.escape: 2 * dialect.escape}
            text = text.clone().scatter(places, '"' + text[places].str.replace_many(escapes) + '"')
        return text.fill_null("")

    def extend(self, records: pl.Series, added: list[pl.Series]) -> pl.DataFrame:
        """The records, and a field for each added column."""
        fields = {RECORD: records}
        for at, column in enumerate(added):
            if column.dtype != pl.Boolean:
                text = csv_text(pl.first(), column.name, column.dtype).cast(pl.String)
                column = self._quote(column.to_frame().select(text).to_series())
            fields[str(at)] = column
        return pl.DataFrame(fields)

    def sink(self, lines: pl.LazyFrame, added: list[str], path: Place) -> None:
        cells, dialect = self._table.cells, self._dialect
        names = pl.DataFrame({str(at): [name] for at, name in enumerate(cells.names)})
        header = self.join(names.select(disarm(pl.all())), pl.Series([""]))
        if dialect.header and self._is_as_written(cells):
            header = pl.Series([dialect.header])
        top = self.extend(header, [pl.Series(name, [name]) for name in added])
        # Excel takes a file with no byte-order mark for a Windows one.
        options = {"line_terminator": dialect.newline, "include_bom": dialect.has_bom}
        everything = pl.concat([top.lazy(), lines], how="vertical_relaxed")
        sink_lines(everything, path, separator=dialect.delimiter, **options)


class JsonRecords:
    """The same for JSON records."""

    def __init__(self, table: TextTable) -> None:
        self._table = table
        is_spaced = '": ' in next(table.batches())[1][RECORD][0]
        self._colon, self._comma = (": ", ", ") if is_spaced else (":", ",")

    def records(self, _file: str, cells: pl.DataFrame) -> pl.Series:
        return cells[RECORD]

    def split(self, records: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        keys = self._table.cells.dialect
        with connect(self._table.path, "") as connection:
            connection.register("records", records.to_frame("json").to_arrow())
            stored = connection.sql(keys.query("records")).pl()
        return stored, keys.cells(stored)

    def encode(
        self, value: pl.Series, old: pl.Series, column: TextColumn, spell: pl.Expr
    ) -> pl.Series:
        """A number that the file has as a string stays one."""
        if column.form is None:
            return _as_json(value)
        text = _as_json(value.to_frame().select(spell).to_series())
        is_string = old.str.starts_with('"').fill_null(False)
        return text.zip_with(is_string, _as_json(value)) if column.typed else text

    def join(self, stored: pl.DataFrame, _records: pl.Series) -> pl.Series:
        names = enumerate(self._table.cells.names)
        pairs = [self._key(name) + pl.col(str(at)) for at, name in names]
        inside = pl.concat_str(pairs, separator=self._comma, ignore_nulls=True)
        return stored.select("{" + inside + "}").to_series()

    def _key(self, name: str) -> str:
        return json.dumps(name, ensure_ascii=False) + self._colon

    def extend(self, records: pl.Series, added: list[pl.Series]) -> pl.DataFrame:
        opened = pl.first().str.strip_suffix("}").str.strip_chars_end(", \t\r\n")
        pairs = [self._key(column.name) + pl.lit(_as_json(column)) for column in added]
        line = pl.concat_str(opened, *pairs, separator=self._comma).str.replace(r"^\{,", "{") + "}"
        return records.to_frame(RECORD).select(line)

    def sink(self, lines: pl.LazyFrame, _added: list[str], path: Place) -> None:
        sink_lines(lines, path)


def _as_json(values: pl.Series) -> pl.Series:
    encoded = values.to_frame("v").to_struct().struct.json_encode()
    return encoded.str.strip_prefix('{"v":').str.strip_suffix("}")
