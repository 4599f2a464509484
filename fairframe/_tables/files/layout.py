"""Where the table is in a sheet or a CSV file: its header, and the rows that are not data."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from fairframe._errors import FairframeError, listing
from fairframe._tables.files import formulas
from fairframe._tables.files.reading import MARKS, Reading, named
from fairframe._tables.files.totals import Totals

TOP_ROWS = 100  # How far down a header is looked for.
_NUMBER = re.compile(r"[^\w]*\d[\d\W]*([eET][\d\W]+Z?)?")  # Or a date: any cell that is no word.
Rows = dict[int, list[str]]  # By their place in the file.


class Layout:
    """What a file's first rows show: `names`, the `header`'s row, and where the data `start`."""

    def __init__(self, top: Sequence[Sequence[str]], reading: Reading, path: Path) -> None:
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
        self.names = _names(reading.columns or rows[self.header or 0], path)
        words = [at for at in self._usual if at not in self._numeric and at < len(self.names)]
        self._totals = Totals(len(self.names), words)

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
        is_worded = self._usual != self._numeric and not any(map(str.isdigit, "".join(row)))
        return is_worded and bool(filled) and filled <= set(self._numeric)

    def body(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Some rows below the header, less those that cannot be data."""
        batch = _without(batch, [""] * len(self.names))
        if self._numeric and (rest := _without(batch, self.names)) is not batch:
            self.notes.add(
                f"{self._path} repeats its header further down. Those rows are left out."
            )
            batch = rest
        return batch if self._reading.totals == "keep" else self._without_totals(batch)

    def _without_totals(self, batch: pl.DataFrame) -> pl.DataFrame:
        may_drop, last = self._reading.totals == "drop", self._totals.last(batch)
        if last is not None and (may_drop or self._totals.adds_up(batch, last)):
            self.notes.add(f"{self._path} ends in a row of totals, which is left out.")
            batch = batch.head(last)
        suspects = self._totals.suspects(batch)
        if suspects.is_empty():
            return batch
        if may_drop:
            return self._totals.without_suspects(batch)
        shown = [cell for cell in suspects.row(0) if cell]
        raise FairframeError(
            f"A row of {self._path} may hold totals rather than data: {listing(shown, 4)}. "
            "Pass totals='drop' to leave such rows out, or totals='keep'."
        )


def _filled_rows(top: Sequence[Sequence[str]], header_row: int | None, path: Path) -> Rows:
    first = (header_row or 1) - 1
    rows = {at: [cell.strip() for cell in row] for at, row in enumerate(top)}
    rows = {at: row for at, row in rows.items() if any(row) and at >= first}
    if not rows or (header_row and first not in rows):
        place = f"Row {header_row} of {path}" if header_row else path
        raise FairframeError(f"{place} is empty. Check the step that made it.")
    return rows


def _names(header: Sequence[str], path: Path) -> list[str]:
    given = pl.lit(pl.Series(header, dtype=pl.String))
    names = pl.select(formulas.restore(given)).to_series().to_list()
    if repeated := [name for name, n in Counter(named(names)).items() if n > 1]:
        raise FairframeError(
            f"{path} has more than one column named {listing(repeated)}. Rename one or, if "
            "that row is not the header, pass header_row= or columns=."
        )
    return names


def _cell(row: list[str], at: int) -> str:
    return row[at] if at < len(row) else ""


def _without(batch: pl.DataFrame, row: list[str]) -> pl.DataFrame:
    """A batch less the rows made of these cells. The first column mostly settles it."""
    if not (batch["0"].str.strip_chars().fill_null("") == row[0]).any():
        return batch
    same = (pl.col(str(at)).fill_null("").str.strip_chars() == cell for at, cell in enumerate(row))
    rest = batch.filter(~pl.all_horizontal(same))
    return rest if rest.height < batch.height else batch
