"""CSV and TSV files, streamed as text.

No library cuts the records into fields, since `verbatim` needs each field as it is written.
"""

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

_BLOCK = 1 << 22  # Characters parsed at a time.
_LONGEST_ROW, _MOST_COLUMNS = 32_000_000, 50_000


@dataclass(frozen=True)
class Dialect:
    """How a file spells its records. A quote that encloses no field is part of the text."""

    delimiter: str
    quote: str
    escape: str = '"'  # What stands before a quote inside quotes. Spark has a backslash.
    newline: str = "\n"
    header: str | None = None
    has_bom: bool = False

    @property
    def patterns(self) -> tuple[str, str, str]:
        """Patterns for the delimiter, a field in quotes up to its closing quote, and that quote."""
        pad = "" if self.delimiter == " " else " *"
        inside = '(?:[^"]|"")*' if self.escape == '"' else r'(?:[^"\\]|\\[\s\S])*'
        return rf"\x{ord(self.delimiter):02x}", f'{pad}"{inside}', f'"{pad}'

    @property
    def escapes(self) -> dict[str, str]:
        return {'"': self.escape + '"', self.escape: 2 * self.escape}

    def are_regular(self, records: pl.Series) -> bool:
        """Whether each quote in some records belongs to a field in quotes."""
        mark, opened, closing = self.patterns
        field = rf'(?:{opened}{closing}|[^"{mark}\r]*)'
        return records.str.contains(rf"^{field}(?:{mark}{field})*\r?$").all()

    def cut(self, text: str) -> tuple[pl.Series, str]:
        """The records in some whole lines, and what is left if they end inside quotes."""
        if not self.quote or self.quote not in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
            return pl.Series([text]).str.split("\n")[0].head(-1), ""
        lines = pl.Series([text.removesuffix("\n")]).str.split("\n")[0]
        if self.are_regular(lines):  # As most are, which spares the slower search.
            return lines.str.strip_suffix("\r"), ""
        mark, opened, closing = self.patterns
        field = rf"(?:{opened}(?:{closing}|\z)|[^{mark}\r\n]*)"
        # The last match is the NUL by itself, unless an open quote has run on to it.
        record = rf"{field}(?:{mark}{field})*(?:\r\n?|\n|\z)"
        found = pl.Series([text + "\0"]).str.extract_all(record)[0]
        return found.head(-1).str.strip_chars_end("\r\n"), found[-1][:-1]

    def fields(self, records: pl.Series) -> pl.Series:
        """A list of each record's fields, with their quotes."""
        fields, (mark, opened, closing) = records.str.split(self.delimiter), self.patterns
        # The slower search is only for records that have a delimiter inside quotes.
        is_hard = records.str.contains(f"(^|{mark}){opened}{mark}")
        if not (self.quote and is_hard.any()):
            return fields
        ended = records.set(~is_hard, None) + self.delimiter
        found = ended.str.extract_all(f"{opened}{closing}{mark}|[^{mark}]*{mark}")
        return found.list.eval(pl.element().str.head(-1)).zip_with(is_hard, fields)

    def is_quoted(self, field: pl.Expr) -> pl.Expr:
        _, opened, closing = self.patterns
        return field.str.contains(f"^{opened}{closing}$") & bool(self.quote)

    def unquoted(self, field: pl.Expr) -> pl.Expr:
        inside = field.str.strip_chars(" ").str.slice(1).str.head(-1)
        text = inside.str.replace_many({new: old for old, new in self.escapes.items()})
        return pl.when(self.is_quoted(field)).then(text).otherwise(field)

    def quoted(self, text: pl.Expr, always: pl.Expr | bool = False) -> pl.Expr:
        """Text as a field: in quotes if it needs them."""
        needs_quotes = text.str.contains(rf'["\r\n{self.patterns[0]}]') & bool(self.quote)
        inside = text.str.replace_many(self.escapes)
        return pl.when(needs_quotes | always).then(pl.format('"{}"', inside)).otherwise(text)


def by_column(fields: pl.Series, width: int) -> pl.DataFrame:
    return fields.list.to_struct(fields=[str(at) for at in range(width)]).struct.unnest()


def read(path: Place, reading: Reading) -> Cells:
    n_top = (reading.header_row or 0) + TOP_ROWS
    first = next(_blocks(path, reading), "")
    top = "".join(islice(io.StringIO(first.removeprefix("\ufeff"), newline=""), 2 * n_top))
    dialect = _likeliest_dialect(top, reading)
    if dialect.quote and _escapes_as_spark(dialect, path, reading):
        dialect = replace(dialect, escape="\\")
    records = dialect.cut(top)[0].head(n_top)
    fields = dialect.fields(records)
    if (fields.list.len() > _MOST_COLUMNS).any():
        raise FairframeError(f"{path} has over {_MOST_COLUMNS:,} columns. Save it as Parquet.")
    layout = Layout(fields.list.eval(dialect.unquoted(pl.element())).to_list(), reading, path)
    dialect = replace(
        dialect,
        newline=re.findall(r"\r\n?|\n", top)[0],
        header=None if reading.columns else records[layout.header or 0],
        has_bom=first[0] == "\ufeff" or codecs.lookup(reading.encoding or "utf-8").name != "utf-8",
    )
    batches = layout.body(lambda: _cells(path, reading, dialect, layout))
    return Cells(layout.names, batches, dialect, layout.notes)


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
    except (UnicodeError, LookupError) as error:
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


def _likeliest_dialect(top: str, reading: Reading) -> Dialect:
    """The one whose delimiter cuts the most rows into equally many fields."""

    def agreement(dialect: Dialect) -> tuple[int, int]:
        records = dialect.cut(top)[0].slice((reading.header_row or 1) - 1)
        widths = Counter(dialect.fields(records).list.len())
        wanted = [len(reading.columns)] if reading.columns else set(widths) - {1}
        return max(((widths[width], width) for width in wanted), default=(0, 0))

    marks = reading.delimiter or [mark for mark in "\t;,|" if mark in top]
    usual, quote = " " if reading.columns else ",", '"' if reading.quote is None else reading.quote
    return max((Dialect(mark, quote) for mark in marks or usual), key=agreement)


def _escapes_as_spark(dialect: Dialect, path: Place, reading: Reading) -> bool:
    r"""Whether a field in quotes has a `\"` that standard CSV cannot explain."""
    with pa.input_stream(path.local, compression=compression_of(path)) as file:
        if not any(b"\\" in block for block in iter(lambda: file.read(1 << 20), b"")):
            return False  # Most files are spared the slower search.
    escaped = rf'(?s)(^|{dialect.patterns[0]})".*\\"'
    batches = _records(path, reading, dialect)
    return not all(dialect.are_regular(b.filter(b.str.contains(escaped))) for b in batches)


def _cells(
    path: Place, reading: Reading, dialect: Dialect, layout: Layout
) -> Iterator[pl.DataFrame]:
    """Refuses a record with too few or too many fields, and rows that stray quotes have joined."""
    width, mark, n_above = len(layout.names), dialect.delimiter, 0
    may_be_joined, joined = reading.quote is None and width > 1, ""
    for records in _records(path, reading, dialect):
        skipped = max(layout.start - n_above, 0)
        first_row, n_above = n_above + skipped + 1, n_above + len(records)
        records = records.slice(skipped)
        fields = dialect.fields(records)
        is_whole = fields.list.len() == width
        for at in is_whole.not_().arg_true():
            # A line of spaces is no row, nor is the fence around a table pasted from Markdown.
            if records[at].strip(f" \t`{mark}"):
                raise FairframeError(
                    f"Row {first_row + at:,} of {path} has {len(fields[at])} fields where the "
                    f"header has {width}: {records[at][:80]!r}. Fix or delete that row or, if "
                    f"{mark!r} or the header is wrong, pass delimiter=, header_row= or columns=."
                )
        cells = by_column(fields, width)
        if records.str.contains('"', literal=True).any():
            quoted = [field.name for field in cells if field.str.contains('"', literal=True).any()]
            cells = cells.with_columns(dialect.unquoted(pl.col(quoted)))
            for at in records.str.contains(r"[\r\n]").arg_true() if may_be_joined else ():
                joined = joined or f"Row {first_row + at:,} of {path}, {records[at][:80]!r},"
                # One line that is no whole row shows that the file has true line breaks.
                lines = filter(None, records[at].splitlines())
                may_be_joined &= all(line.count(mark) == width - 1 for line in lines)
        yield cells.with_columns(records.alias(RECORD)).filter(is_whole)
    if may_be_joined and joined:
        raise FairframeError(
            f"{joined} looks like several rows between stray quotes. Pass quote='' to read quotes "
            "as text, or quote='\"' if it is one."
        )


def _too_long(path: Place) -> FairframeError:
    return FairframeError(
        f'{path} has a quote (") that is never closed, or a row of over {_LONGEST_ROW:,} '
        "characters. Close the quote, or pass quote='' to read quotes as text."
    )
