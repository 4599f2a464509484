"""Where the table is in a sheet or a CSV file: its header, and the rows that are not data."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from fairframe._errors import FairframeError, listing
from fairframe._tables.files import formulas
from fairframe._tables.files.reading import MARKS, Reading, named

TOP_ROWS = 100  # How far down a header is looked for.
_NUMBER = re.compile(r"[^\w]*\d[\d\W]*([eET][\d\W]+Z?)?")  # Or a date: any cell that is no word.
_TOTAL = r"(?i)\b((sub)?totals?|sum|summe|gesamt|totaal|totale)\b"


class Layout:
    """What a file's first rows show: `names`, the `header`'s row, and where the data `start`."""

    def __init__(self, top: Sequence[Sequence[str]], reading: Reading, path: Path) -> None:
        self._path, self._totals = path, reading.totals
        self.notes: set[str] = set()
        rows = {at: [cell.strip() for cell in row] for at, row in enumerate(top)}
        first = (reading.header_row or 1) - 1
        rows = {at: row for at, row in rows.items() if any(row) and at >= first}
        if not rows or (reading.header_row and first not in rows):
            place = f"Row {first + 1} of {path}" if reading.header_row else path
            raise FairframeError(f"{place} is empty. Check the step that made it.")
        # Below any title, and above any totals.
        lower = list(rows.values())[len(rows) // 2 : -1 if len(rows) > 5 else None]
        filled = [(at, cell) for row in lower for at, cell in enumerate(row) if cell]
        counts = Counter(at for at, _ in filled)
        numbers = Counter(at for at, cell in filled if _NUMBER.fullmatch(cell))
        self._usual = sorted(at for at, n in counts.items() if 2 * n > len(lower))
        self._numeric = [at for at in self._usual if 2 * numbers[at] > counts[at]]
        self._repeats = len(set(filled)) < len(filled)
        self.header = first if reading.header_row else None
        if not (reading.header_row or reading.columns):
            self.header = self._find_header(rows)
        if self.header is None:  # A line of one field, above rows of several, is a title.
            self.start = next((at for at, row in rows.items() if len(row) > 1), 0)
        else:
            self.start = self.header + 1 + self._holds_units(rows.get(self.header + 1, []))
        given = pl.Series(reading.columns or rows[self.header or 0], dtype=pl.String)
        self.names = pl.select(formulas.restore(pl.lit(given))).to_series().to_list()
        if repeated := [name for name, n in Counter(named(self.names)).items() if n > 1]:
            raise FairframeError(
                f"{path} has more than one column named {listing(repeated)}. Rename one or, if "
                "that row is not the header, pass header_row= or columns=."
            )

    def _find_header(self, rows: dict[int, list[str]]) -> int:
        """The first row that spans the table. Of the first column, an index may have no name."""
        spanned = self._usual[1:]
        gaps = {at: sum(not any(row[c : c + 1]) for c in spanned) for at, row in rows.items()}
        wide = [at for at in rows if 2 * gaps[at] <= len(spanned)] or list(rows)
        header, full = wide[0], next((at for at in wide[:3] if not gaps[at]), wide[0])
        is_open = not (full == header or self._is_data(rows, full))
        # Names of groups of columns, or details of an export, can stand above the header too.
        above = ("".join(rows[header][c : c + 1]) for c in self._numeric)
        if is_open and any(not cell or _NUMBER.fullmatch(cell) for cell in above):
            header, is_open = full, False
        # A title is known by a blank row below it, or by a header that is unlike its columns.
        is_open |= header - 1 in rows and not (self._numeric or self._repeats)
        if is_open or self._is_data(rows, header):
            raise FairframeError(
                f"Row {header + 1} of {self._path} may be data rather than a header: "
                f"{listing(rows[header], most=4)}. Name the columns of a file that has no header "
                "with columns=, or give the header's row number with header_row=."
            )
        return header

    def _is_data(self, rows: dict[int, list[str]], at: int) -> bool:
        """Whether a row has numbers where those below do, or words that come again in them."""
        row = rows[at]
        numbers = [row[c] for c in self._numeric if c < len(row) and _NUMBER.fullmatch(row[c])]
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
        if holds := is_worded and bool(filled) and filled <= set(self._numeric):
            self.notes.add(f"The row below the header of {self._path} holds units. It is left out.")
        return holds

    def body(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Some rows below the header, less those that cannot be data."""
        batch = _without(batch, [""] * len(self.names))
        if self._numeric and (rest := _without(batch, self.names)) is not batch:
            self.notes.add(
                f"{self._path} repeats its header further down. Those rows are left out."
            )
            batch = rest
        return batch if self._totals == "keep" else self._without_totals(batch)

    def _without_totals(self, batch: pl.DataFrame) -> pl.DataFrame:
        """A row is known for totals by its sums. If it merely looks like them, the user decides."""
        cells = [pl.col(str(at)).fill_null("") for at in range(len(self.names))]
        words = [cells[at] for at in self._usual if at not in self._numeric and at < len(cells)]
        is_hollow = pl.any_horizontal(False, *(cell == "" for cell in words))
        is_lone = pl.sum_horizontal(cell.str.contains(r"\pL\pL") for cell in cells) == 1
        is_total = is_lone & pl.any_horizontal(cell.str.contains(_TOTAL) for cell in cells)
        is_note = is_lone & (pl.sum_horizontal(cell != "" for cell in cells) == 1)
        last = batch.with_row_index("row").tail(10).filter(~is_note).tail(1).filter(is_total)
        for row in last["row"]:
            is_common = batch.head(row).filter(is_total, ~is_hollow).height  # As a category is.
            if self._totals or (not is_common and _ends_in_sum(batch.head(row + 1).select(cells))):
                self.notes.add(f"{self._path} ends in a row of totals, which is left out.")
                batch = batch.head(row)
        if (doubted := batch.filter(is_hollow).filter(is_total)).height and not self._totals:
            shown = [cell for cell in doubted.select(cells).row(0) if cell]
            raise FairframeError(
                f"A row of {self._path} may hold totals rather than data: {listing(shown, 4)}. "
                "Pass totals='drop' to leave such rows out, or totals='keep'."
            )
        return batch.filter(~(is_hollow & is_total)) if doubted.height else batch


def _ends_in_sum(cells: pl.DataFrame) -> bool:
    """Whether a last number is the sum of several above it, by either decimal mark."""
    digits = (c.str.replace_all(f"[^-0-9{mark}]", "") for c in cells for mark in ".,")
    numbers = (column.str.replace(",", ".").cast(pl.Float64, strict=False) for column in digits)
    return any(c[-1] and (c != 0).sum() > 2 and abs(c.sum() / c[-1] - 2) < 1e-4 for c in numbers)


def _without(batch: pl.DataFrame, row: list[str]) -> pl.DataFrame:
    """A batch less the rows made of these cells. The first column mostly settles it."""
    same = (pl.col(str(at)).fill_null("").str.strip_chars() == cell for at, cell in enumerate(row))
    if not batch.select((first := next(same)).any()).item():
        return batch
    rest = batch.filter(~pl.all_horizontal(first, *same))
    return rest if rest.height < batch.height else batch
