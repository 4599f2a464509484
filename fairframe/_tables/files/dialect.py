"""How a CSV file spells its records. We find where each ends, to keep it, and Polars splits it."""

import re
from dataclasses import dataclass

import polars as pl

MOST_COLUMNS = 50_000
END = "0EndOfRecord0"  # One more field after each record, which shows where a short one stops.


@dataclass(frozen=True)
class Dialect:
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
        """With every field in plain quotes. A quote that encloses no field is part of the text."""
        mark, inside, pad = self.patterns
        escaped = '"(")' if self.escape == '"' else r'\\(["\\])'

        def requote(field: re.Match[str]) -> str:
            cell = field[3] if field[2] is None else re.sub(escaped, r"\1", field[2])
            return field[1] + '"' + cell.replace('"', '""') + '"'

        return re.sub(
            rf'(^|{mark})(?:{pad}"({inside})"{pad}(?={mark}|\Z)|([^{mark}]*))', requote, record
        )

    def rows(self, records: pl.Series) -> list[list[str]]:
        """The fields in a few records, which may differ in their number."""
        if records.is_empty():
            return []
        most = min(max(record.count(self.delimiter) for record in records), MOST_COLUMNS)
        rows = ((*row, END) for row in self.split(records, most + 2).rows())
        return [[cell or "" for cell in row[: row.index(END)]] for row in rows]
