"""CSV and TSV files, streamed as text."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError
from fairframe._tables.files.dialect import END, MOST_COLUMNS, Dialect
from fairframe._tables.files.layout import TOP_ROWS, Layout
from fairframe._tables.files.paths import compression_of
from fairframe._tables.files.reading import RECORD, Cells, Reading

_BLOCK = 1 << 22  # Characters parsed at a time.
_LONGEST_ROW = 32_000_000


def read(path: Path, reading: Reading) -> Cells:
    n_top = (reading.header_row or 0) + TOP_ROWS
    first = next(_blocks(path, reading), "")
    top = "".join(islice(io.StringIO(first.removeprefix("\ufeff"), newline=""), 2 * n_top))
    quote = '"' if reading.quote is None else reading.quote
    newline = next(iter(re.findall(r"\r\n?|\n", top)), "\n")
    dialect = _with_delimiter(Dialect(",", quote, newline), top, reading)
    if quote and _has_backslash(path):
        dialect = _with_escape(dialect, path, reading)
    first_records = dialect.cut(top)[0].head(n_top)
    layout = Layout(dialect.rows(first_records), reading, path)
    if (width := len(layout.names)) > MOST_COLUMNS:
        raise FairframeError(f"{path} has over {MOST_COLUMNS:,} columns. Save it as Parquet.")
    header = None if reading.columns else first_records[layout.header or 0]
    is_marked = first[0] == "\ufeff" or codecs.lookup(reading.encoding or "utf-8").name != "utf-8"

    def batches() -> Iterator[pl.DataFrame]:
        n_above = 0
        for records in _records(path, reading, dialect):
            skipped = max(layout.start - n_above, 0)
            if len(body := records.slice(skipped)):
                cells = dialect.split(body, width + 1).with_columns(body.alias(RECORD))
                yield layout.body(_checked(cells, n_above + skipped, dialect, reading, path))
            n_above += len(records)

    dialect = replace(dialect, header=header, has_bom=is_marked)
    return Cells(layout.names, batches, dialect, layout.notes)


def _blocks(path: Path, reading: Reading) -> Iterator[str]:
    """Text, in whole lines."""
    encoding = reading.encoding or "utf-8"
    stream = pa.input_stream(path, compression=compression_of(path))
    try:
        with io.TextIOWrapper(stream, encoding, newline="") as file:
            while text := file.read(_BLOCK):
                if len(rest := file.readline(_LONGEST_ROW)) == _LONGEST_ROW:
                    raise _too_long(path)
                text += rest
                if text[:8].count("\0") == 4:  # UTF-16 without its mark can pass for UTF-8.
                    raise UnicodeError
                yield text if text[-1] in "\r\n" else text + "\n"
    except UnicodeError as error:
        raise FairframeError(
            f"{path} is not all {encoding} text. Save it as UTF-8, or pass its encoding, as in "
            "encoding='cp1252' for a CSV file from Excel or encoding='utf-16' for its Unicode text."
        ) from error


def _records(path: Path, reading: Reading, dialect: Dialect) -> Iterator[pl.Series]:
    blocks, rest = _blocks(path, reading), ""
    for text in chain([next(blocks).removeprefix("\ufeff")], blocks):
        records, rest = dialect.cut(rest + text)
        if len(rest) > _LONGEST_ROW:
            break
        yield records
    if rest:
        raise _too_long(path)


def _with_delimiter(dialect: Dialect, top: str, reading: Reading) -> Dialect:
    """The one that cuts the most rows into equally many fields."""

    def agreement(candidate: Dialect) -> tuple[int, int]:
        rows = candidate.rows(candidate.cut(top)[0])
        widths = Counter(len(row) for row in rows[(reading.header_row or 1) - 1 :])
        wanted = [len(reading.columns)] if reading.columns else set(widths) - {1}
        return max(((widths[width], width) for width in wanted), default=(0, 0))

    marks = reading.delimiter or [mark for mark in "\t;,|" if mark in top]
    usual = " " if reading.columns else ","
    candidates = [replace(dialect, delimiter=m) for m in marks or usual]
    return max(candidates, key=agreement) if candidates[1:] else candidates[0]


def _has_backslash(path: Path) -> bool:
    with pa.input_stream(path, compression=compression_of(path)) as file:
        return any(b"\\" in block for block in iter(lambda: file.read(1 << 20), b""))


def _with_escape(dialect: Dialect, path: Path, reading: Reading) -> Dialect:
    r"""Spark's, if a field in quotes has a `\"` that standard CSV cannot explain."""
    escaped = rf'(?s)(^|{re.escape(dialect.delimiter)})".*\\"'
    for records in _records(path, reading, dialect):
        if not dialect.are_standard(records.filter(records.str.contains(escaped))).all():
            return replace(dialect, escape="\\")
    return dialect


def _checked(
    cells: pl.DataFrame, n_above: int, dialect: Dialect, reading: Reading, path: Path
) -> pl.DataFrame:
    """Refuse a record with too few or too many fields, or one that stray quotes made of several."""
    width, record, mark = cells.width - 2, pl.col(RECORD), dialect.delimiter
    is_whole = cells[str(width)].eq_missing(END)
    if is_whole.all() and not cells[RECORD].str.contains(r"[\r\n]").any():
        return cells.drop(str(width))
    numbered = cells.with_row_index("row", n_above + 1)
    # A line of spaces is no row, nor is the fence around a table that was pasted from Markdown.
    ragged = numbered.filter(~is_whole).filter(record.str.strip_chars(f" \t`{mark}") != "")
    for row, text in ragged.select("row", RECORD).head(1).rows():
        raise FairframeError(
            f"Row {row:,} of {path} has {len(dialect.rows(pl.Series([text]))[0])} fields "
            f"where the header has {width}: {text[:80]!r}. Fix or delete that row or, if {mark!r} "
            "or the header is wrong, pass delimiter=, header_row= or columns=."
        )
    if reading.quote is None and width > 1:
        joined = numbered.filter(record.str.contains(r"[\r\n]")).select("row", RECORD)
        lines = (line for text in joined[RECORD] for line in text.splitlines() if line)
        if joined.height and all(line.count(mark) == width - 1 for line in lines):
            row, text = joined.row(0)
            raise FairframeError(
                f"Row {row:,} of {path} looks like several rows between stray quotes: "
                f"{text[:80]!r}. Pass quote='' to read quotes as text, or quote='\"' if it is one."
            )
    return cells.filter(is_whole).drop(str(width))


def _too_long(path: Path) -> FairframeError:
    return FairframeError(
        f'{path} has a quote (") that is never closed, or a row of over {_LONGEST_ROW:,} '
        "characters. Close the quote, or pass quote='' to read quotes as text."
    )
