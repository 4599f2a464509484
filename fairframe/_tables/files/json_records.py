"""Takes JSON records apart and puts them together, as their file spells them."""

import json
from pathlib import Path

import polars as pl

from fairframe._tables.files.column import TextColumn
from fairframe._tables.files.reading import RECORD
from fairframe._tables.files.text import TextTable
from fairframe._tables.files.writing import sink_lines


class JsonRecords:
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
        return text.zip_with(is_string, _as_json(value)) if column.has_typed else text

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
        sink_lines(lines, path)


def _as_json(values: pl.Series) -> pl.Series:
    encoded = values.to_frame("v").to_struct().struct.json_encode()
    return encoded.str.strip_prefix('{"v":').str.strip_suffix("}")
