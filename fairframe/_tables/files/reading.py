"""The options that settle what a file leaves open, and the cells that a reader finds with them."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from fairframe._errors import FairframeError, require
from fairframe._options import Names, require_count


@dataclass(frozen=True)
class Reading:
    """The options of `scan`."""

    delimiter: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    date_format: str | None = None
    missing: Names = ()
    text: Names = ()
    sheet: str | None = None
    table: str | None = None

    def __post_init__(self) -> None:
        if (mark := self.delimiter) is not None:
            holds = len(mark) == 1 and mark.isascii() and mark not in '"\r\n'
            require(holds, "delimiter", mark, "one character, such as ';'")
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
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise FairframeError(
                f"encoding={self.encoding!r} is unknown. Name one such as 'utf-8' or 'cp1252'."
            ) from None


@dataclass(frozen=True)
class Cells:
    """A file's rows before their text is read as numbers and dates."""

    schema: pl.Schema
    batches: Callable[[], Iterator[pl.DataFrame]]  # The same rows at each call.
    delimiter: str | None = None
    encoding: str = "utf-8"
    unnamed: frozenset[str] = frozenset()  # Columns whose header cell is blank.
