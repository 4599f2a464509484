"""CSV in, CSV out, with each record as it was. Likewise NDJSON.

A row's record and a hash of its values ride along in one column, which a new row takes from a real
one. So it does not matter which rows a method drops, copies or relabels. A row that still has its
hash is written as it was read. In any other, a cell keeps its text only if that reads as its value.
"""

import json
from collections.abc import Callable
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import IO

import polars as pl

from fairframe._tables.deferred import Batches, deferred, read_lazy, spilled
from fairframe._tables.files.columnar import connect
from fairframe._tables.files.delimited import Dialect, by_column
from fairframe._tables.files.forms import speller
from fairframe._tables.files.paths import FORMATS, suffix_of
from fairframe._tables.files.places import replacing
from fairframe._tables.files.reading import RECORD, disarm
from fairframe._tables.files.scan import Source
from fairframe._tables.files.text import TextColumn, TextTable
from fairframe._tables.files.writing import TABS, Output, csv_text, failing

CARRIER = "_ff_text"
_BATCH_ROWS = 1 << 16  # New rows come in small batches, and spelling one has a fixed cost.


def rewrite(source: Source, change: Callable[[pl.LazyFrame], pl.LazyFrame], output: Output) -> None:
    """Write `change(source.rows)`, spelled as the source is if `output` is in the same format."""
    table, place = source.content, output.place
    if not (isinstance(table, TextTable) and _keeps_records(table, output)):
        output.save(change(source.rows), source.required)
        return
    table.require_settled(table.schema.names())
    example = next(table.batches())[1][RECORD][0]
    writer = CsvRecords(table) if output.kind == "csv" else JsonRecords(table, example)
    # Columns that came from Hive folders are in no record, so are added like the job's own.
    stored = [column for column in table.columns if int(column.text) < len(table.cells.names)]
    spellers = {column: speller(column.form, column.seen, column.dtype) for column in stored}

    def lines(batch: pl.DataFrame) -> pl.DataFrame:
        records, old_hashes = batch[CARRIER].struct.unnest()
        records = records.fill_null(example)  # A user's method may make rows with none.
        values = pl.DataFrame([batch[name] for name in table.schema])
        if len(altered := values.hash_rows().ne_missing(old_hashes).arg_true()):
            records.scatter(altered, _respell(values[altered], records[altered], spellers, writer))
        return writer.extend(records, [batch[name] for name in added])

    with failing(place), replacing(place) as draft, TemporaryFile(dir=draft.parent) as scratch:
        rows = _with_records(table, scratch)
        changed = change(source.guarded(partial(read_lazy, rows), rows.collect_schema()))
        in_records = {CARRIER, *(column.name for column in stored)}
        added = [name for name in changed.collect_schema() if name not in in_records]
        header = writer.header(added)
        batches = partial(changed.collect_batches, chunk_size=_BATCH_ROWS)
        text = deferred(lambda: chain([header], map(lines, batches())), header.schema)
        options = output.compressing | writer.options
        text.sink_csv(draft, include_header=False, quote_style="never", **options)


def _keeps_records(table: TextTable, output: Output) -> bool:
    """Whether the records of all the files can stand in the output as they are."""
    dialect, suffix = table.cells.dialect, suffix_of(table.path)
    if not isinstance(dialect, Dialect):
        return output.kind == FORMATS[suffix] == "ndjson"
    layouts = {(c.dialect.delimiter, c.dialect.escape, *c.names) for c in table.parts.values()}
    # Tabs or spaces that the input's suffix called for are not passed on to a file with another.
    is_own = dialect.delimiter not in "\t " or suffix in (".csv", ".txt")
    fits = dialect.delimiter == "\t" if suffix_of(output.place) in TABS else is_own
    return output.kind == "csv" and len(layouts) == 1 and fits


def _with_records(table: TextTable, scratch: IO[bytes]) -> pl.LazyFrame:
    """The rows with their records, in memory or as Parquet, since a job reads them many times."""

    def batches() -> Batches:
        for _, cells in table.batches():
            values = table.values(cells, table.schema.names())
            carried = pl.DataFrame({RECORD: cells[RECORD], "hash": values.hash_rows()})
            yield values.hstack([carried.to_struct(CARRIER)])

    if table.kept:
        return pl.concat(batches()).lazy()
    return spilled(deferred(batches, next(batches()).schema), scratch)


def _respell(
    values: pl.DataFrame,
    records: pl.Series,
    spellers: dict[TextColumn, pl.Expr],
    writer: "CsvRecords | JsonRecords",
) -> pl.Series:
    """The records, with other text in each cell that does not read as its value."""
    fields, cells = writer.split(records)
    old_values = cells.select(column.read(cells) for column in spellers)
    for (column, spell), old in zip(spellers.items(), old_values, strict=True):
        value, field = values[column.name].alias("value"), fields[column.text]
        if len(differing := value.ne_missing(old.alias("value")).arg_true()):
            new = writer.encode(value[differing], field[differing], column, spell)
            fields = fields.with_columns(field.clone().scatter(differing, new))
    return writer.join(fields)


class CsvRecords:
    """Takes CSV records apart and puts them together, as their file spells them."""

    def __init__(self, table: TextTable) -> None:
        self._names, self._dialect = table.cells.names, table.cells.dialect
        self.options = {
            "separator": self._dialect.delimiter,
            "line_terminator": self._dialect.newline,
            "include_bom": self._dialect.has_bom,  # Or Excel takes the file for a Windows one.
        }

    def header(self, added: list[str]) -> pl.DataFrame:
        names = self._dialect.delimiter.join(self._as_fields(pl.Series(self._names)))
        own = pl.Series([self._dialect.header or names])
        return self.extend(own, [pl.Series(name, [name]) for name in added])

    def split(self, records: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The fields as they are written, and as cells to read."""
        fields = by_column(self._dialect.fields(records), len(self._names))
        return fields, fields.select(self._dialect.unquoted(pl.all()))

    def encode(
        self, value: pl.Series, old: pl.Series, column: TextColumn, spell: pl.Expr
    ) -> pl.Series:
        """New fields for some values, with the quotes and the spaces that the old ones had."""
        text = disarm(spell) if column.dtype == pl.String else spell
        field = self._dialect.quoted(text, always=self._dialect.is_quoted(pl.nth(1)))
        field = field.fill_null(next(iter(column.nulls), ""))
        if column.is_padded:
            before, after = (pl.nth(1).str.extract(p).fill_null("") for p in ("^( *)", r"\S( *)$"))
            field = before + field + after
        return pl.DataFrame([value, old]).select(field).to_series()

    def join(self, fields: pl.DataFrame) -> pl.Series:
        return fields.select(pl.concat_str(pl.all(), separator=self._dialect.delimiter)).to_series()

    def extend(self, records: pl.Series, added: list[pl.Series]) -> pl.DataFrame:
        return pl.DataFrame([records.alias(CARRIER), *map(self._as_fields, added)])

    def _as_fields(self, column: pl.Series) -> pl.Series:
        text = csv_text(pl.first(), column.dtype).cast(pl.String)
        field = text if column.dtype == pl.Boolean else self._dialect.quoted(text)
        return column.to_frame().select(field.fill_null("")).to_series()


class JsonRecords:
    """The same for JSON records."""

    def __init__(self, table: TextTable, example: str) -> None:
        self._table, self.options = table, dict[str, object]()
        self._colon, self._comma = (": ", ", ") if '": ' in example else (":", ",")

    def header(self, _added: list[str]) -> pl.DataFrame:
        return pl.DataFrame(schema={RECORD: pl.String})

    def split(self, records: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        keys = self._table.cells.dialect
        with connect(self._table.path, "") as connection:
            connection.register("records", records.to_frame("json").to_arrow())
            fields = connection.sql(keys.query("records")).pl()
        return fields, keys.cells(fields)

    def encode(
        self, value: pl.Series, old: pl.Series, column: TextColumn, spell: pl.Expr
    ) -> pl.Series:
        """A number that the file has as a string stays one."""
        if column.form is None:
            return _as_json(value)
        text = _as_json(value.to_frame().select(spell).to_series())
        is_string = old.str.starts_with('"').fill_null(False)
        return text.zip_with(is_string, _as_json(value)) if column.typed else text

    def join(self, fields: pl.DataFrame) -> pl.Series:
        names = enumerate(self._table.cells.names)
        pairs = [self._key(name) + pl.col(str(at)) for at, name in names]
        inside = pl.concat_str(pairs, separator=self._comma, ignore_nulls=True)
        return fields.select("{" + inside + "}").to_series()

    def extend(self, records: pl.Series, added: list[pl.Series]) -> pl.DataFrame:
        opened = pl.first().str.strip_suffix("}").str.strip_chars_end(", \t\r\n")
        pairs = [self._key(column.name) + pl.lit(_as_json(column)) for column in added]
        line = pl.concat_str(opened, *pairs, separator=self._comma).str.replace(r"^\{,", "{") + "}"
        return records.to_frame().select(line.alias(RECORD))

    def _key(self, name: str) -> str:
        return json.dumps(name, ensure_ascii=False) + self._colon


def _as_json(values: pl.Series) -> pl.Series:
    encoded = values.to_frame("v").to_struct().struct.json_encode()
    return encoded.str.strip_prefix('{"v":').str.strip_suffix("}")
