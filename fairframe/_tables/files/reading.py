"""The options that settle what a file leaves open, and the cells that a reader finds with them."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairframe._errors import require
from fairframe._options import Names, as_names, require_count

RECORD, TYPED = "record", "typed "
_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
MISSING = ("", "?", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "\\N", *_SHEET_ERRORS)
# Among words these can be real values, so they are missing only among numbers and dates.
_MISSING_IF_TYPED = ("NA", "na", "N/a", "n.a.", "N.A.", "None", "none", "Null", "NAN", "NaT")
MARKS = (*MISSING, *_MISSING_IF_TYPED, ".", "..", "-", "--", "\u2013", "\u2014")


@dataclass(frozen=True)
class Reading:
    """The options of `scan`."""

    columns: Names = ()
    delimiter: str | None = None
    quote: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    totals: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    missing: Names = ()
    text: Names = ()
    numbers: Names = ()
    sheet: str | None = None
    table: str | None = None
    keys: Names = ()  # Sensitive columns and labels, which keep the file's spelling.

    def __post_init__(self) -> None:
        for name in ("columns", "missing", "text", "numbers", "keys"):
            object.__setattr__(self, name, tuple(as_names(getattr(self, name) or ())))
        if (mark := self.delimiter) is not None:
            holds = len(mark) == 1 and mark.isascii() and not (mark.isalnum() or mark in '"\r\n')
            require(holds, "delimiter", mark, "one character, and no letter, such as ';'")
        require(self.quote in (None, '"', ""), "quote", self.quote, "'\"' or ''")
        require(self.totals in (None, "drop", "keep"), "totals", self.totals, "'drop' or 'keep'")
        require(self.decimal in (None, ".", ","), "decimal", self.decimal, "'.' or ','")
        if self.header_row is not None:
            require_count("header_row", self.header_row, least=1)
        if self.date_format is not None:
            try:
                pl.Series(["?"]).str.to_datetime(self.date_format, strict=False)
                holds = "%" in self.date_format
            except pl.exceptions.PolarsError:
                holds = False
            require(holds, "date_format", self.date_format, "a format such as '%d/%m/%Y'")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            require(False, "encoding", self.encoding, "a known one, such as 'cp1252'")

    def is_key(self, name: str) -> bool:
        """The command line takes a name in any letter case."""
        return name.casefold() in (key.strip().casefold() for key in self.keys)


@dataclass(frozen=True)
class Cells:
    """A file's rows before their text is read as numbers and dates.

    A batch has each column's text under its position, "0", "1" and so on, since Polars would take
    a name such as `^a$` for a pattern. Values that the format has typed are also in "typed 0" and
    so on, and each row's own text, if it has one, is in "record".
    """

    names: list[str]  # Blank where the header is.
    batches: Callable[[], Iterator[pl.DataFrame]]  # The same rows at each call.
    dialect: Any = None  # How a text format spells its records.
    notes: Collection[str] = ()  # On the rows that are left out, once all have been read.


def named(header: list[str]) -> list[str]:
    return [name or f"column_{at + 1}" for at, name in enumerate(header)]
