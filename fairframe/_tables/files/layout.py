"""Where the table is in a sheet or a CSV file: its header, and the rows that are not data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from fairframe._errors import FairframeError, listing, warn
from fairframe._tables.files import formulas

TOP_ROWS = 100  # How far down a header is looked for.
_WORD = re.compile(r"[^\W\d]")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)


def find_header(rows: Sequence[Sequence[str | None]], path: Path) -> int:
    """The position of the header among a file's first rows, below any title.

    It is the first row that is as full as any other, or that has as many words. A title fills the
    first cell and an index column leaves it blank, so that cell does not count.
    """
    filled = {at: row for at, row in enumerate(rows) if any(map(_is_filled, row))}
    if not filled:
        raise FairframeError(f"{path} is empty. Check the step that made it.")
    widths = Counter(len(row) for row in filled.values())
    width = max(widths, key=lambda width: width * widths[width])
    cells = {at: list(filter(_is_filled, row[1:width])) for at, row in filled.items()}
    words = {at: sum(bool(_WORD.search(str(c))) for c in row) for at, row in cells.items()}
    most_cells, most_words = max(map(len, cells.values())), max(words.values())
    return next(
        at
        for at, row in cells.items()
        if len(row) == most_cells or (words[at] == most_words and 2 * len(row) > most_cells)
    )


def name_columns(header: Sequence[str | None], path: Path) -> tuple[list[str], frozenset[str]]:
    """Each column's name, and the names that were made up for blank header cells."""
    given = formulas.restore(pl.Series(header, dtype=pl.String).str.strip_chars()).to_list()
    names = [name or f"column_{number}" for number, name in enumerate(given, start=1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise FairframeError(
            f"{path} has more than one column named {listing(repeated)}. Rename one or, if that "
            "row is not the header, give the header's row number with header_row=."
        )
    return names, frozenset(names) - set(given)


class Body:
    """Takes out rows of blanks or dashes, repeats of the header, and a last row of totals."""

    def __init__(self, header: Sequence[str | None], path: Path) -> None:
        self._header = [(cell or "").strip() for cell in header]
        self._path = path
        self._warned = False

    def rows(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        last = None
        for batch in batches:
            batch = _without(batch, [("", "-")] * batch.width)
            batch = _without(batch, [(name,) for name in self._header])
            if batch.height:
                if last is not None:
                    yield last
                last = batch
        if last is not None:
            yield last.head(-1) if self._ends_in_totals(last) else last

    def _ends_in_totals(self, batch: pl.DataFrame) -> bool:
        """Whether the last row says "Total", which the rows above do not, beside only numbers."""
        filled = {at: cell.strip() for at, cell in enumerate(batch.row(-1)) if _is_filled(cell)}
        title, *sums = filled.values()
        above = batch.to_series(min(filled)).head(-1).alias("cell")
        is_total = (
            bool(_TOTAL.fullmatch(title))
            and not any(map(_WORD.search, sums))
            and not (above.str.strip_chars() == title).any()
        )
        if is_total and not self._warned:
            self._warned = True
            warn(f"The last row of {self._path} holds totals ({title!r}), so it is left out.")
        return is_total


def _without(batch: pl.DataFrame, choices: Sequence[Sequence[str]]) -> pl.DataFrame:
    """A batch less the rows made wholly of these cells. The first column mostly settles it."""
    same = pl.repeat(True, batch.height, eager=True)
    for column, cells in zip(batch, choices, strict=True):
        same &= column.alias("cell").str.strip_chars().fill_null("").is_in(cells)
        if not same.any():
            return batch
    return batch.filter(~same)


def _is_filled(cell: str | None) -> bool:
    return bool(cell and cell.strip())
