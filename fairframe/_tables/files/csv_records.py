"""Takes CSV records apart and puts them together, as their file spells them."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from fairframe._tables.files import formulas
from fairframe._tables.files.column import TextColumn
from fairframe._tables.files.dialect import Dialect
from fairframe._tables.files.paths import suffix_of
from fairframe._tables.files.reading import RECORD, Cells
from fairframe._tables.files.text import TextTable
from fairframe._tables.files.writing import TABS, csv_text, sink_lines


class CsvRecords:
    def __init__(self, table: TextTable, path: Path) -> None:
        self._table, self._width = table, len(table.cells.names)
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
        if self._is_as_written(self._table.parts[Path(file)]):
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
        spell = formulas.disarm(spell) if column.dtype == pl.String else spell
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

    def sink(self, lines: pl.LazyFrame, added: list[str], path: Path) -> None:
        cells, dialect = self._table.cells, self._dialect
        names = pl.DataFrame({str(at): [name] for at, name in enumerate(cells.names)})
        header = self.join(names.select(formulas.disarm(pl.all())), pl.Series([""]))
        if dialect.header and self._is_as_written(cells):
            header = pl.Series([dialect.header])
        top = self.extend(header, [pl.Series(name, [name]) for name in added])
        # Excel takes a file with no byte-order mark for a Windows one.
        options = {"line_terminator": dialect.newline, "include_bom": dialect.has_bom}
        everything = pl.concat([top.lazy(), lines], how="vertical_relaxed")
        sink_lines(everything, path, separator=dialect.delimiter, **options)
