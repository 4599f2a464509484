"""CSV in, CSV out, with each record as it was. Likewise NDJSON.

A row's record and a hash of its values ride along in one column, which a new row takes from a real
one. So it does not matter which rows a method drops, copies or relabels. A row that still has its
hash is written as it was read. In any other, a cell keeps its text only if that reads as its value.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from fairframe._options import Names
from fairframe._tables.deferred import deferred, stream
from fairframe._tables.files.atomic import scratch
from fairframe._tables.files.column import TextColumn
from fairframe._tables.files.csv_records import CsvRecords
from fairframe._tables.files.json_records import JsonRecords
from fairframe._tables.files.reading import RECORD
from fairframe._tables.files.scan import Source
from fairframe._tables.files.spelling import speller
from fairframe._tables.files.text import TextTable
from fairframe._tables.files.writing import output_format, save

CARRIER = "_ff_text"
_CARRIED = pl.Struct({RECORD: pl.String, "hash": pl.UInt64})
_BATCH_ROWS = 1 << 16  # New rows come in small batches, and spelling one has a fixed cost.
Records = CsvRecords | JsonRecords


def rewrite(
    source: Source,
    change: Callable[[pl.LazyFrame], pl.LazyFrame],
    path: Path,
    partition_by: Names = (),
) -> None:
    """Write `change(source.rows)`, spelled as the source is if `path` is in the same format."""
    kind, table = output_format(path, partition_by), source.text
    if table is None or kind != source.kind or kind == "excel":
        save(change(source.rows), path, partition_by, source.required)
        return
    writer = CsvRecords(table, path) if kind == "csv" else JsonRecords(table)
    with _converted_once(table, writer, path) as rows:
        _write(change(source.guarded(rows)), table, writer, path)


def _write(changed: pl.LazyFrame, table: TextTable, writer: Records, path: Path) -> None:
    # Columns that came from Hive folders are in no record, so they are added like the job's own.
    stored = [column for column in table.columns if int(column.text) < len(table.cells.names)]
    spellers = {column: speller(column) for column in stored}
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
def _converted_once(table: TextTable, writer: Records, output: Path) -> Iterator[pl.LazyFrame]:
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
    with scratch(output) as file:
        rows.sink_parquet(file, compression="lz4", statistics=False)
        file.seek(0)
        yield pl.scan_parquet(file)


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
