"""A sheet or a text file as cells: the options that settle what it leaves open, and its layout."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from fairframe._errors import FairframeError, listing, require
from fairframe._options import Names, as_names, require_count
from fairframe._tables.files.places import Place

Passes = Callable[[], Iterator[pl.DataFrame]]  # The same batches of rows at each call.
Rows = dict[int, list[str]]  # By their place in the file.

RECORD, TYPED = "record", "typed "
_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
MISSING = ("", "?", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "\\N", *_SHEET_ERRORS)
# Among words these can be real values, so they are missing only among numbers and dates.
_MISSING_IF_TYPED = ("NA", "na", "N/a", "n.a.", "N.A.", "None", "none", "Null", "NAN", "NaT")
MARKS = (*MISSING, *_MISSING_IF_TYPED, ".", "..", "-", "--", "\u2013", "\u2014")
# What a spreadsheet would run: whatever follows `=`, and after another sign a function call, a DDE
# link or a comparison. A phone number, or a lone `-`, is data.
FORMULA = r"(?s)^('*(?:=.|[+\-@].*(?:[A-Za-z]\s*\(|[|<])))"

TOP_ROWS = 100  # How far down a header is looked for.
_TAIL_ROWS = 10  # How far up a row of totals is looked for, past notes such as "Source: payroll".
_NUMBER = re.compile(r"[^\w]*\d[\d\W]*([eET][\d\W]+Z?)?")  # Or a date: any cell that is no word.
_TOTAL = r"(?i)\b((sub)?totals?|sum|summe|gesamt|totaal|totale)\b"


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
    date_format: Names = ()
    missing: Names = ()
    text: Names = ()
    numbers: Names = ()
    sheet: str | None = None
    table: str | None = None
    keys: Names = ()  # Sensitive columns and labels, which keep the file's spelling.

    def __post_init__(self) -> None:
        for name in ("columns", "date_format", "missing", "text", "numbers", "keys"):
            object.__setattr__(self, name, tuple(as_names(getattr(self, name) or ())))
        if (mark := self.delimiter) is not None:
            holds = len(mark) == 1 and mark.isascii() and not (mark.isalnum() or mark in '"\r\n')
            require(holds, "delimiter", mark, "one character, and no letter, such as ';'")
        require(self.quote in (None, '"', ""), "quote", self.quote, "'\"' or ''")
        require(self.totals in (None, "drop", "keep"), "totals", self.totals, "'drop' or 'keep'")
        require(self.decimal in (None, ".", ","), "decimal", self.decimal, "'.' or ','")
        if self.header_row is not None:
            require_count("header_row", self.header_row, least=1)
        for day in self.date_format:
            require("%" in day, "date_format", day, "a format such as '%d/%m/%Y'")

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
    batches: Passes
    dialect: Any = None  # How a text format spells its records.
    notes: Collection[str] = ()  # On the rows that are left out, once all have been read.


def disarm(text: pl.Expr) -> pl.Expr:
    """Puts the apostrophe by which a spreadsheet knows text before what it would otherwise run."""
    return text.str.replace(FORMULA, "'$1")


def restore(text: pl.Expr) -> pl.Expr:
    """Takes that apostrophe off again."""
    return text.str.replace(FORMULA.replace("^", "^'", 1), "$1")


class Layout:
    """Where the table is. The first rows show its `names`, its `header` and where data `start`."""

    def __init__(self, top: Sequence[Sequence[str]], reading: Reading, path: Place) -> None:
        self._path, self._reading = path, reading
        self.notes: set[str] = set()
        rows = _filled_rows(top, reading.header_row, path)
        self._study_columns(rows)
        self.header: int | None = None
        if reading.header_row:
            self.header = reading.header_row - 1
        elif not reading.columns:
            self.header = self._find_header(rows)
        self.start = self._find_start(rows)
        header = pl.Series(reading.columns or rows[self.header or 0], dtype=pl.String)
        self.names: list[str] = pl.select(restore(pl.lit(header))).to_series().to_list()
        self._cells = cells = [pl.col(str(at)).fill_null("") for at in range(len(self.names))]
        words = [at for at in self._usual if at not in self._numeric and at < len(cells)]
        self._lacks_words = pl.any_horizontal(False, *(cells[at] == "" for at in words))
        has_one_phrase = pl.sum_horizontal(cell.str.contains(r"\pL\pL") for cell in cells) == 1
        self._is_note = has_one_phrase & (pl.sum_horizontal(cell != "" for cell in cells) == 1)
        self._says_total = has_one_phrase & pl.any_horizontal(c.str.contains(_TOTAL) for c in cells)

    def _study_columns(self, rows: Rows) -> None:
        """Which are usually filled and which hold numbers, below any title and above any totals."""
        lower = list(rows.values())[len(rows) // 2 : -1 if len(rows) > 5 else None]
        filled = [(at, cell) for row in lower for at, cell in enumerate(row) if cell]
        counts = Counter(at for at, _ in filled)
        numbers = Counter(at for at, cell in filled if _NUMBER.fullmatch(cell))
        self._usual = sorted(at for at, n in counts.items() if 2 * n > len(lower))
        self._numeric = [at for at in self._usual if 2 * numbers[at] > counts[at]]
        self._repeats = len(set(filled)) < len(filled)

    def _find_start(self, rows: Rows) -> int:
        if self.header is None:  # A line of one field, above rows of several, is a title.
            return next((at for at, row in rows.items() if len(row) > 1), 0)
        if self._holds_units(rows.get(self.header + 1, [])):
            self.notes.add(f"The row below the header of {self._path} holds units. It is left out.")
            return self.header + 2
        return self.header + 1

    def _find_header(self, rows: Rows) -> int:
        """The first row that spans the table. Of the first column, an index may have no name."""
        spanned = self._usual[1:]
        gaps = {at: sum(not _cell(row, c) for c in spanned) for at, row in rows.items()}
        wide = [at for at in rows if 2 * gaps[at] <= len(spanned)] or list(rows)
        header = wide[0]
        first_full = next((at for at in wide[:3] if not gaps[at]), header)
        has_rival = first_full != header and not self._is_data(rows, first_full)
        # Names of groups of columns, or details of an export, can stand above the header too.
        over_numbers = (_cell(rows[header], c) for c in self._numeric)
        if has_rival and any(not cell or _NUMBER.fullmatch(cell) for cell in over_numbers):
            header, has_rival = first_full, False
        # A title is known by a blank row below it, or by a header that is unlike its columns.
        has_rival |= header - 1 in rows and not (self._numeric or self._repeats)
        if has_rival or self._is_data(rows, header):
            raise FairframeError(
                f"Row {header + 1} of {self._path} may be data rather than a header: "
                f"{listing(rows[header], most=4)}. Name the columns of a file that has no header "
                "with columns=, or give the header's row number with header_row=."
            )
        return header

    def _is_data(self, rows: Rows, at: int) -> bool:
        """Whether a row has numbers where those below do, or words that come again in them."""
        row = rows[at]
        numbers = [row[c] for c in self._numeric if _NUMBER.fullmatch(_cell(row, c))]
        counting = (map(str, range(n, n + len(numbers))) for n in (0, *range(1900, 2100)))
        if len(numbers) > 1 and numbers in map(list, counting):  # 0, 1, 2 or 2023, 2024.
            return False
        below = {pair for n in rows if n > at and rows[n] != row for pair in enumerate(rows[n])}
        again = sum(bool(cell) and (c, cell) in below for c, cell in enumerate(row))
        return 2 * len(numbers) > len(self._numeric) or 2 * again > sum(map(bool, row))

    def _holds_units(self, row: list[str]) -> bool:
        """Whether a row has signs such as `$` or `kg` above numbers, and nothing above words."""
        filled = {at for at, cell in enumerate(row) if cell not in MARKS}
        filled = filled or {at for at, cell in enumerate(row) if cell}  # Dashes, for no unit.
        is_worded = self._usual != self._numeric and not any(map(str.isdigit, "".join(row)))
        return is_worded and bool(filled) and filled <= set(self._numeric)

    def body(self, batches: Passes) -> Passes:
        """The rows below the header that can be data, however they are cut into batches."""

        def filled() -> Iterator[pl.DataFrame]:
            return map(self._without_blanks_and_headers, batches())

        @cache
        def ends_in_sums(n_below: int) -> bool:
            return self._reading.totals == "drop" or self._adds_up(filled, n_below)

        def data() -> Iterator[pl.DataFrame]:
            for batch, is_last in _with_whole_tail(filled()):
                n_below = self._find_totals(batch) if is_last else None
                if n_below is not None and ends_in_sums(n_below):
                    self.notes.add(f"{self._path} ends in a row of totals, which is left out.")
                    batch = batch.head(-n_below - 1)
                yield self._without_subtotals(batch)

        return filled if self._reading.totals == "keep" else data

    def _without_blanks_and_headers(self, batch: pl.DataFrame) -> pl.DataFrame:
        cells = [cell.str.strip_chars() for cell in self._cells]
        if not batch.select(cells[0].is_in(["", self.names[0]]).any()).item():
            return batch  # The first column mostly settles it.
        batch = batch.filter(pl.any_horizontal(cell != "" for cell in cells))
        rest = batch.filter(pl.any_horizontal(map(pl.Expr.ne, cells, map(pl.lit, self.names))))
        if rest.height == batch.height or not self._numeric:
            return batch
        self.notes.add(f"{self._path} repeats its header further down. That is left out.")
        return rest

    def _find_totals(self, batch: pl.DataFrame) -> int | None:
        """If the last row that is no note says "Total", how many notes stand below it."""
        tail = batch.tail(_TAIL_ROWS).reverse().with_row_index("n_below")
        last = tail.filter(~self._is_note).head(1).filter(self._says_total)
        return last["n_below"][0] if last.height else None

    def _adds_up(self, batches: Passes, n_below: int) -> bool:
        """Whether that row holds the sum of some column, where "Total" is not just a category."""
        numbers = [_as_number(cell, mark) for cell in self._cells for mark in ".,"]
        sums, counts = np.zeros(len(numbers)), np.zeros(len(numbers))
        for batch, is_last in _with_whole_tail(batches()):
            above = batch.head(-n_below - 1) if is_last else batch
            if above.filter(self._says_total, ~self._lacks_words).height:
                return False
            values = batch.select(pl.concat_arr(numbers)).to_series().to_numpy()
            sums += values[: above.height].sum(axis=0)
            counts += np.count_nonzero(values[: above.height], axis=0)
        totals = values[above.height]
        return bool(np.any((counts > 1) & (abs(sums - totals) < 1e-4 * abs(totals))))

    def _without_subtotals(self, batch: pl.DataFrame) -> pl.DataFrame:
        """A row that says "Total" and leaves a column of words blank is for the user to settle."""
        suspects = batch.filter(self._lacks_words)
        if suspects.height:  # Most batches are spared the search.
            suspects = suspects.filter(self._says_total).select(self._cells)
        if suspects.is_empty():
            return batch
        if self._reading.totals == "drop":
            return batch.filter(~(self._lacks_words & self._says_total))
        shown = [cell for cell in suspects.row(0) if cell]
        raise FairframeError(
            f"A row of {self._path} may hold totals rather than data: {listing(shown, 4)}. "
            "Pass totals='drop' to leave such rows out, or totals='keep'."
        )


def _with_whole_tail(batches: Iterator[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Each batch, and whether it is the last. One too short to be a tail joins the one before."""
    held = next(batches)
    for batch in batches:
        if batch.height < _TAIL_ROWS:
            held = held.vstack(batch)
        else:
            yield held, False
            held = batch
    yield held, True


def _as_number(text: pl.Expr, decimal_mark: str) -> pl.Expr:
    digits = text.str.replace_all(f"[^-0-9{decimal_mark}]", "").str.replace(",", ".")
    return digits.cast(pl.Float64, strict=False).fill_null(0)


def _filled_rows(top: Sequence[Sequence[str]], header_row: int | None, path: Place) -> Rows:
    first = (header_row or 1) - 1
    rows = {at: [cell.strip() for cell in row] for at, row in enumerate(top)}
    rows = {at: row for at, row in rows.items() if any(row) and at >= first}
    if not rows or (header_row and first not in rows):
        place = f"Row {header_row} of {path}" if header_row else path
        raise FairframeError(f"{place} is empty. Check the step that made it.")
    return rows


def _cell(row: list[str], at: int) -> str:
    return row[at] if at < len(row) else ""
