"""CSV in, CSV out, with each record as it was. Likewise NDJSON.

A row's record and a hash of its values ride along in one column, which a new row takes from a real
one. So it does not matter which rows a method drops, copies or relabels. A row that still has its
hash is written as it was read. In any other, a cell keeps its text only if that reads as its value.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from fairframe._options import Names
from fairframe._tables.deferred import stream
from fairframe._tables.files import formulas
from fairframe._tables.files.dialect import Dialect
from fairframe._tables.files.paths import suffix_of
from fairframe._tables.files.reading import RECORD, Cells
from fairframe._tables.files.scan import Source
from fairframe._tables.files.spelling import speller
from fairframe._tables.files.survey import TextColumn
from fairframe._tables.files.text import TextTable
from fairframe._tables.files.writing import TABS, csv_text, output_format, save, sink_text

CARRIER = "_ff_text"
_CARRIED = pl.Struct({RECORD: pl.String, "hash": pl.UInt64})


def rewrite(
    source: Source,
    change: Callable[[pl.LazyFrame], pl.LazyFrame],
    path: Path,
    partition_by: Names = (),
) -> None:
    """Write `change(source.rows)`, spelled as the source is if `path` is in the same format."""
    kind, table = output_format(path, partition_by), source.text
    if table is None or kind != source.kind or kind == "excel":
        return save(change(source.rows), path, partition_by, source.required)
    writer = _Csv(table, path) if kind == "csv" else _Json(table)
    changed = change(source.guarded(_with_records(table, writer)))
    own = [column for column in table.columns if int(column.text) < len(table.cells.names)]
    spellers = {column: speller(column) for column in own}
    stored = {CARRIER, *(column.name for column in own)}
    added = [name for name in changed.collect_schema() if name not in stored]
    # For a row that comes with no record, another shows the spelling.
    example = writer.records(*next(table.batches()))[0]

    def lines(rows: pl.DataFrame) -> pl.DataFrame:
        records, hashes = rows[CARRIER].struct.unnest()
        records = records.fill_null(example)
        values = pl.DataFrame([rows[name] for name in table.schema])
        if len(new := values.hash_rows().ne_missing(hashes).arg_true()):
            records.scatter(new, _respell(values[new], records[new], spellers, writer))
        return writer.extend(records, [rows[name] for name in added])

    schema = lines(changed.collect_schema().to_frame()).schema
    text = changed.map_batches(lines, schema=schema, streamable=True, projection_pushdown=False)
    return writer.sink(text, added, path)


def _with_records(table: TextTable, writer: "_Csv | _Json") -> pl.LazyFrame:
    def batches(names: list[str]) -> Iterator[pl.DataFrame]:
        for file, cells in table.batches():
            values = table.values(cells, table.schema.names() if CARRIER in names else names)
            if CARRIER in names:
                carried = {RECORD: writer.records(file, cells), "hash": values.hash_rows()}
                values = values.hstack([pl.DataFrame(carried).to_struct(CARRIER)])
            yield pl.DataFrame([values[name] for name in names])

    schema = pl.Schema({**table.schema, CARRIER: _CARRIED})
    # A job reads its rows several times. Where the cells are in memory, they are converted once.
    return pl.concat(batches(schema.names())).lazy() if table.kept else stream(schema, batches)


def _respell(
    values: pl.DataFrame,
    records: pl.Series,
    spellers: dict[TextColumn, pl.Expr],
    writer: "_Csv | _Json",
) -> pl.Series:
    """The records, with other text in each cell that does not read as its value."""
    stored, cells = writer.split(records)
    for column, spell in spellers.items():
        value = values[column.name].alias("value")
        old = cells.select(column.read(cells)).to_series().alias("value")
        if len(changed := value.ne_missing(old).arg_true()):
            text = stored[column.text]
            new = writer.encode(value[changed], text[changed], column, spell)
            stored = stored.with_columns(text.clone().scatter(changed, new))
    return writer.join(stored, records)


class _Csv:
    def __init__(self, table: TextTable, path: Path) -> None:
        self._table, self._width, dialect = table, len(table.cells.names), table.cells.dialect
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
        if self._is_as_written(self._table.parts[Path(file)]):
            return cells[RECORD]
        return self.join(cells, cells[RECORD])

    def split(self, records: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        cells = self._dialect.split(records, self._width)
        return cells, cells

    def encode(
        self, value: pl.Series, old: pl.Series, column: TextColumn, spell: pl.Expr
    ) -> pl.Series:
        """Between the spaces that the old text had."""
        spell = formulas.disarm(spell) if column.dtype == pl.String else spell
        null = next((mark for mark in column.marks if column.reads_as_null(mark)), "")
        text = spell.fill_null(null)
        if column.is_padded:
            before, after = (pl.nth(1).str.extract(p).fill_null("") for p in ("^( *)", r"\S( *)$"))
            text = before + text + after
        texts = pl.DataFrame([value, old]).select(text).to_series()
        return texts.set(texts == "", None)  # Or it could be written in quotes, as empty text.

    def join(self, cells: pl.DataFrame, records: pl.Series) -> pl.Series:
        """A cell is in quotes if it needs them, or if its column was in the old record."""
        mark, inside, pad = self._dialect.patterns
        quoted: list[bool] | list[pl.Series] = [False] * self._width
        if self._dialect.quote and records.str.contains('"', literal=True).any():
            bare = records.str.replace_all(f'(^|{mark}){pad}"{inside}"{pad}', '$1"')
            fields = bare.str.split(self._dialect.delimiter)
            quoted = [fields.list.get(at, null_on_oob=True) == '"' for at in range(self._width)]
        texts = (self._quote(pl.col(str(at)), pl.lit(was)) for at, was in enumerate(quoted))
        return cells.select(pl.concat_str(texts, separator=self._dialect.delimiter)).to_series()

    def _quote(self, text: pl.Expr, was_quoted: pl.Expr | bool = False) -> pl.Expr:
        dialect = self._dialect
        if not dialect.quote:
            return text.fill_null("")
        escapes = {'"': dialect.escape + '"', dialect.escape: 2 * dialect.escape}
        needs = text.str.contains(rf'["\r\n{dialect.patterns[0]}]') | was_quoted
        quoted = '"' + text.str.replace_many(escapes) + '"'
        return pl.when(needs).then(quoted).otherwise(text).fill_null("")

    def extend(self, records: pl.Series, added: list[pl.Series]) -> pl.DataFrame:
        fields = {RECORD: records}
        for at, column in enumerate(added):
            text = csv_text(pl.first(), column.name, column.dtype).cast(pl.String)
            text = text if column.dtype == pl.Boolean else self._quote(text)
            fields[str(at)] = column.to_frame().select(text).to_series()
        return pl.DataFrame(fields)

    def sink(self, lines: pl.LazyFrame, added: list[str], path: Path) -> None:
        cells, dialect = self._table.cells, self._dialect
        names = pl.DataFrame({str(at): [name] for at, name in enumerate(cells.names)})
        header = self.join(names.select(formulas.disarm(pl.all())), pl.Series([""]))
        if dialect.header and self._is_as_written(cells):
            header = pl.Series([dialect.header])
        top = self.extend(header, [pl.Series(name, [name]) for name in added])
        # Excel takes a file with no byte-order mark for a Windows one.
        options = {"line_terminator": dialect.newline, "include_bom": dialect.has_bom}
        _sink_lines(pl.concat([top.lazy(), lines]), path, separator=dialect.delimiter, **options)


class _Json:
    def __init__(self, table: TextTable) -> None:
        self._table = table
        is_spaced = '": ' in next(table.batches())[1][RECORD][0]
        self._colon, self._comma = (": ", ", ") if is_spaced else (":", ",")

    def records(self, _file: str, cells: pl.DataFrame) -> pl.Series:
        return cells[RECORD]

    def split(self, records: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        from fairframe._tables.files.database import connect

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
        return text.zip_with(is_string, _as_json(value)) if column.dtypes else text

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

    def sink(self, lines: pl.LazyFrame, _added: list[str], path: Path) -> None:
        _sink_lines(lines, path)


def _as_json(values: pl.Series) -> pl.Series:
    encoded = values.to_frame("v").to_struct().struct.json_encode()
    return encoded.str.strip_prefix('{"v":').str.strip_suffix("}")


def _sink_lines(lines: pl.LazyFrame, path: Path, **options: object) -> None:
    sink_text(lines.sink_csv, path, include_header=False, quote_style="never", **options)
