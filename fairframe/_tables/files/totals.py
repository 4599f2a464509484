"""Rows of totals. One is known by its sums; if it merely looks like one, the user decides."""

import polars as pl

_TOTAL = r"(?i)\b((sub)?totals?|sum|summe|gesamt|totaal|totale)\b"
_WORD = r"\pL\pL"
_MOST_NOTES = 10  # Lines such as "Source: payroll" that may stand below the totals.


class Totals:
    """Looks at batches of cells, of which those in `word_columns` usually hold words."""

    def __init__(self, width: int, word_columns: list[int]) -> None:
        self.cells = cells = [pl.col(str(at)).fill_null("") for at in range(width)]
        has_one_phrase = pl.sum_horizontal(cell.str.contains(_WORD) for cell in cells) == 1
        has_one_cell = pl.sum_horizontal(cell != "" for cell in cells) == 1
        self._is_note = has_one_phrase & has_one_cell
        self._says_total = has_one_phrase & pl.any_horizontal(c.str.contains(_TOTAL) for c in cells)
        self._is_hollow = pl.any_horizontal(False, *(cells[at] == "" for at in word_columns))

    def last(self, batch: pl.DataFrame) -> int | None:
        """The place of the last row that is no note, if it says "Total"."""
        end = batch.with_row_index("row").tail(_MOST_NOTES).filter(~self._is_note).tail(1)
        return next(iter(end.filter(self._says_total)["row"]), None)

    def adds_up(self, batch: pl.DataFrame, row: int) -> bool:
        """Whether a row holds the sum of some column, where "Total" is not just a category."""
        if batch.head(row).filter(self._says_total, ~self._is_hollow).height:
            return False
        columns = batch.head(row + 1).select(self.cells)
        return any(_ends_in_sum(column, mark) for column in columns for mark in ".,")

    def suspects(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Rows that say "Total" and leave a column of words blank."""
        return batch.filter(self._is_hollow).filter(self._says_total).select(self.cells)

    def without_suspects(self, batch: pl.DataFrame) -> pl.DataFrame:
        return batch.filter(~(self._is_hollow & self._says_total))


def _ends_in_sum(text: pl.Series, decimal_mark: str) -> bool:
    digits = text.str.replace_all(f"[^-0-9{decimal_mark}]", "").str.replace(",", ".")
    numbers = digits.cast(pl.Float64, strict=False)
    above, last = numbers.head(-1), numbers[-1]
    return bool(last) and (above != 0).sum() > 1 and abs(above.sum() / last - 1) < 1e-4
