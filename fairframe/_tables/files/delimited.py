"""CSV and TSV files, streamed as text."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import chardet
import clevercsv
import polars as pl
import pyarrow as pa
import pyarrow.csv

from fairframe._errors import FairframeError, warn
from fairframe._tables.files.layout import TOP_ROWS, Body, find_header, name_columns
from fairframe._tables.files.paths import compression_of
from fairframe._tables.files.reading import Cells, Reading

_BLOCK = 1 << 22  # Bytes parsed at a time, and so the longest row that is sure to be read.
_SAMPLE = 1 << 15  # Characters from which the dialect is found.


def read(path: Path, reading: Reading) -> Cells:
    encoding = codecs.lookup(reading.encoding or _find_encoding(path)).name
    try:
        with io.TextIOWrapper(_open(path), encoding) as file:
            top = list(islice(file, (reading.header_row or 0) + 10 * TOP_ROWS))
    except UnicodeError as error:
        raise _wrong_encoding(path, encoding) from error
    top[:1] = [line.removeprefix("\ufeff") for line in top[:1]]
    first = (reading.header_row or 1) - 1
    delimiter, escape = _find_dialect("".join(top[first:]), reading)
    lines = csv.reader(top[first:], delimiter=delimiter, escapechar=escape, skipinitialspace=True)
    try:
        rows = [(row, first + lines.line_num) for row in islice(lines, TOP_ROWS)]
    except csv.Error as error:
        raise _open_quote(path) from error
    candidates = [row for row, _ in rows[: 1 if reading.header_row else None]]
    header, lines_above = rows[find_header(candidates, path)]
    names, unnamed = name_columns(header, path)
    body = Body(header, path)

    def parse() -> Iterator[pl.DataFrame]:
        ragged = []

        def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.replace(delimiter, "").strip():
                ragged.append(row)
                return "error"
            return "skip"

        options = (
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK,
                skip_rows=lines_above,
                column_names=names,
                encoding="utf8" if encoding.startswith("utf-8") else encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                escape_char=escape or False,
                newlines_in_values=True,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        last_cell = ""
        try:
            with _open(path) as file, pyarrow.csv.open_csv(file, *options) as batches:
                for batch in filter(len, batches):
                    last_cell = batch.column(-1)[-1].as_py()
                    yield pl.DataFrame(batch)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if ragged:
                raise _ragged(path, ragged[0], delimiter) from None
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise _wrong_encoding(path, encoding) from error
            raise _open_quote(path) from error
        # An open quote in the last column makes one cell of the rest of the file.
        if last_cell.count(delimiter) >= len(names) - 1 and last_cell.endswith(("\n", "\r")):
            raise _open_quote(path)

    def batches() -> Iterator[pl.DataFrame]:
        return body.rows(parse() if len(top) > lines_above else [])

    schema = pl.Schema(dict.fromkeys(names, pl.String))
    return Cells(schema, batches, delimiter, encoding, unnamed)


def _open(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression=compression_of(path))


def _find_encoding(path: Path) -> str:
    # ASCII is the same in every encoding, and would drown the few cells that are evidence.
    with _open(path) as file:
        blocks = iter(lambda: file.read(1 << 20), b"")
        block = next((block for block in blocks if not block.isascii()), b"")
    cells = [cell for cell in dict.fromkeys(re.split(rb"[,;\t\r\n]", block)) if not cell.isascii()]
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(b" ".join(cells), encoding_era=era, compat_names=False)
    if (encoding := found["encoding"]) is None:
        raise FairframeError(f"{path} does not look like text. If it is, pass encoding='utf-8'.")
    if not encoding.startswith("utf"):
        example = cells[0].decode(encoding, "replace")[:40]
        warn(
            f"{path} is not UTF-8. It was read as {encoding}, which gives {example!r}: "
            "if that is wrong, pass encoding=."
        )
    return encoding


def _find_dialect(top: str, reading: Reading) -> tuple[str, str | None]:
    """The delimiter, and a backslash if that is what escapes quotes, as in Spark's files."""
    sample = top[:_SAMPLE].replace("\0", "")
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(reading.delimiter or ",;\t|"))
    escape = "\\" if dialect and dialect.escapechar == "\\" else None
    return reading.delimiter or (dialect and dialect.delimiter) or ",", escape


def _ragged(path: Path, row: pyarrow.csv.InvalidRow, delimiter: str) -> FairframeError:
    return FairframeError(
        f"Row {row.number:,} of {path} has {row.actual_columns} fields where the header has "
        f"{row.expected_columns}: {row.text[:80]!r}. Fix or delete that row or, if {delimiter!r} "
        "or the header is wrong, pass delimiter= or header_row=."
    )


def _wrong_encoding(path: Path, encoding: str) -> FairframeError:
    return FairframeError(
        f"{path} is not all {encoding} text. Save it as UTF-8, or pass its encoding, "
        "as in encoding='cp1252'."
    )


def _open_quote(path: Path) -> FairframeError:
    return FairframeError(
        f'{path} has a quote (") that is never closed, or a row too long to read. '
        "Close the quote, or save the table as Parquet."
    )
