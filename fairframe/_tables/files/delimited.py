"""CSV and TSV files, streamed as text."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError
from fairframe._tables.files.paths import compression_of
from fairframe._tables.files.places import Place
from fairframe._tables.files.reading import RECORD, TOP_ROWS, Cells, Layout, Reading

END = "0EndOfRecord0"  # One more field after each record, which shows where a short one stops.
_BLOCK = 1 << 22  # Characters parsed at a time.
_LONGEST_ROW, _MOST_COLUMNS = 32_000_000, 50_000


@dataclass(frozen=True)
class Dialect:
    """How a file spells its records. We find where each ends, to keep it. Polars splits it."""

    delimiter: str
    quote: str
    newline: str
    escape: str = '"'  # What stands before a quote inside quotes. Spark has a backslash.
    header: str | None = None
    has_bom: bool = False

    @property
    def patterns(self) -> tuple[str, str, str]:
        """Patterns for the delimiter, the inside of quotes, and the spaces around them."""
        inside = '(?:[^"]|"")*' if self.escape == '"' else r'(?:[^"\\]|\\[\s\S])*'
        return rf"\x{ord(self.delimiter):02x}", inside, "" if self.delimiter == " " else " *"

    def are_standard(self, records: pl.Series) -> pl.Series:
        """Which records follow RFC 4180, and so mean the same to every parser."""
        mark, inside, _ = self.patterns
        inside = inside if self.escape == '"' else r'[^"\\]*'
        field = rf'(?:"{inside}"|[^"{mark}\r\n]*)' if self.quote else rf"[^{mark}\r\n]*"
        return records.str.contains(f"^{field}(?:{mark}{field})*$")

    def cut(self, text: str) -> tuple[pl.Series, str]:
        """The records in some whole lines, and what is left if they end inside quotes."""
        lines = pl.Series([text.removesuffix(self.newline)]).str.split(self.newline)[0]
        is_plain = '"' not in text and "\r" not in text and self.newline == "\n"
        if is_plain or self.are_standard(lines).all():
            return lines, ""
        mark, inside, pad = self.patterns
        quoted = rf'{pad}"{inside}(?:"{pad}|\z)|' if self.quote else ""
        field = rf"(?:{quoted}[^{mark}\r\n]*)"
        # The last match is the NUL by itself, unless an open quote has run on to it.
        found = pl.Series([text + "\0"]).str.extract_all(
            rf"{field}(?:{mark}{field})*(?:\r\n?|\n|\z)"
        )
        return found[0].head(-1).str.strip_chars_end("\r\n"), found[0][-1][:-1]

    def split(self, records: pl.Series, width: int) -> pl.DataFrame:
        """The first `width` fields of each record. `END` follows the last that it has."""
        ending = f"{self.delimiter}{END}\n"
        content = records.str.join(ending).cast(pl.Binary).item()
        if b'"' in content and len(odd := self.are_standard(records).not_().arg_true()):
            mended = pl.Series([self._standard(record) for record in records[odd]], dtype=pl.String)
            content = records.clone().scatter(odd, mended).str.join(ending).cast(pl.Binary).item()
        header = self.delimiter.join(f"c{at}" for at in range(width))
        cells = pl.read_csv(
            b"".join([f"{header}\n".encode(), content, ending.encode()]),
            separator=self.delimiter,
            quote_char=self.quote or None,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
        return cells.rename(lambda name: name[1:])

    def _standard(self, record: str) -> str:
        quoted = ('"' + cell.replace('"', '""') + '"' for cell in self.fields(record))
        return self.delimiter.join(quoted)

    def fields(self, record: str) -> list[str]:
        """However many one record has. A quote that encloses no field is part of the text."""
        if not self.quote or self.quote not in record:
            return record.split(self.delimiter)
        mark, inside, pad = self.patterns
        escaped = re.compile('"(")' if self.escape == '"' else r'\\(["\\])')
        field = rf'{mark}(?:{pad}"({inside})"{pad}(?={mark}|\Z)|([^{mark}]*))'
        found = re.findall(field, self.delimiter + record)
        return [bare or escaped.sub(r"\1", quoted) for quoted, bare in found]


def read(path: Place, reading: Reading) -> Cells:
    n_top = (reading.header_row or 0) + TOP_ROWS
    first = next(_blocks(path, reading), "")
    top = "".join(islice(io.StringIO(first.removeprefix("\ufeff"), newline=""), 2 * n_top))
    quote = '"' if reading.quote is None else reading.quote
    newline = next(iter(re.findall(r"\r\n?|\n", top)), "\n")
    dialect = _with_delimiter(Dialect(",", quote, newline), top, reading)
    if quote and _has_backslash(path):
        dialect = _with_escape(dialect, path, reading)
    first_records = dialect.cut(top)[0].head(n_top)
    if any(len(dialect.fields(record)) > _MOST_COLUMNS for record in first_records):
        raise FairframeError(f"{path} has over {_MOST_COLUMNS:,} columns. Save it as Parquet.")
    layout = Layout([dialect.fields(record) for record in first_records], reading, path)
    header = None if reading.columns else first_records[layout.header or 0]
    is_marked = first[0] == "\ufeff" or codecs.lookup(reading.encoding or "utf-8").name != "utf-8"

    def batches() -> Iterator[pl.DataFrame]:
        return _cells(_records(path, reading, dialect), layout, dialect, reading, path)

    dialect = replace(dialect, header=header, has_bom=is_marked)
    return Cells(layout.names, layout.body(batches), dialect, layout.notes)


def _blocks(path: Place, reading: Reading) -> Iterator[str]:
    """Text, in whole lines."""
    encoding = reading.encoding or "utf-8"
    stream = pa.input_stream(path.local, compression=compression_of(path))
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


def _records(path: Place, reading: Reading, dialect: Dialect) -> Iterator[pl.Series]:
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
        records = candidate.cut(top)[0].slice((reading.header_row or 1) - 1)
        widths = Counter(len(candidate.fields(record)) for record in records)
        wanted = [len(reading.columns)] if reading.columns else set(widths) - {1}
        return max(((widths[width], width) for width in wanted), default=(0, 0))

    marks = reading.delimiter or [mark for mark in "\t;,|" if mark in top]
    usual = " " if reading.columns else ","
    candidates = [replace(dialect, delimiter=m) for m in marks or usual]
    return max(candidates, key=agreement) if candidates[1:] else candidates[0]


def _has_backslash(path: Place) -> bool:
    with pa.input_stream(path.local, compression=compression_of(path)) as file:
        return any(b"\\" in block for block in iter(lambda: file.read(1 << 20), b""))


def _with_escape(dialect: Dialect, path: Place, reading: Reading) -> Dialect:
    r"""Spark's, if a field in quotes has a `\"` that standard CSV cannot explain."""
    escaped = rf'(?s)(^|{re.escape(dialect.delimiter)})".*\\"'
    for records in _records(path, reading, dialect):
        if not dialect.are_standard(records.filter(records.str.contains(escaped))).all():
            return replace(dialect, escape="\\")
    return dialect


def _cells(
    batches: Iterator[pl.Series], layout: Layout, dialect: Dialect, reading: Reading, path: Place
) -> Iterator[pl.DataFrame]:
    """Refuses a record with too few or too many fields, and rows that stray quotes have joined."""
    width, mark, n_above = len(layout.names), dialect.delimiter, 0
    may_be_joined, first_joined = reading.quote is None and width > 1, None
    for records in batches:
        skipped = max(layout.start - n_above, 0)
        first_row, n_above = n_above + skipped + 1, n_above + len(records)
        if (body := records.slice(skipped)).is_empty():
            continue
        cells = dialect.split(body, width + 1).with_columns(body.alias(RECORD))
        is_whole = cells[str(width)].eq_missing(END)
        for at in is_whole.not_().arg_true():
            # A line of spaces is no row, nor is the fence around a table pasted from Markdown.
            if body[at].strip(f" \t`{mark}"):
                raise FairframeError(
                    f"Row {first_row + at:,} of {path} has {len(dialect.fields(body[at]))} fields "
                    f"where the header has {width}: {body[at][:80]!r}. Fix or delete that row or, "
                    f"if {mark!r} or the header is wrong, pass delimiter=, header_row= or columns=."
                )
        for at in body.str.contains(r"[\r\n]").arg_true() if may_be_joined else ():
            first_joined = first_joined or (first_row + at, body[at])
            if any(line.count(mark) != width - 1 for line in body[at].splitlines() if line):
                may_be_joined = False  # This file has true line breaks in its fields.
                break
        yield cells.filter(is_whole).drop(str(width))
    if may_be_joined and first_joined:
        row, text = first_joined
        raise FairframeError(
            f"Row {row:,} of {path} looks like several rows between stray quotes: "
            f"{text[:80]!r}. Pass quote='' to read quotes as text, or quote='\"' if it is one."
        )


def _too_long(path: Place) -> FairframeError:
    return FairframeError(
        f'{path} has a quote (") that is never closed, or a row of over {_LONGEST_ROW:,} '
        "characters. Close the quote, or pass quote='' to read quotes as text."
    )
