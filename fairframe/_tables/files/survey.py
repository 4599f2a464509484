"""What a column of text holds, gathered from all of its rows and from no other column."""

import polars as pl

from fairframe._tables.files import formulas
from fairframe._tables.files.forms import Form, best_form
from fairframe._tables.files.reading import MARKS, TYPED, Reading

_MOST_SEEN = 50_000


class Survey:
    """Keeps a column's distinct texts. Of very many, it keeps only those that may tell more."""

    def __init__(self, name: str, at: int, reading: Reading) -> None:
        self.name, self.at, self.reading = name, at, reading
        self.seen = pl.DataFrame(schema={"text": pl.String, "file": pl.String})
        self.marks: list[str] = []  # Its spellings of a missing value, which are not in `seen`.
        self.dtypes: set[pl.DataType] = set()  # Of the values that the format has typed.
        self.formulas: set[str] = set()  # The first characters of what a spreadsheet would run.
        self.is_padded = False
        self.is_partial = False  # Whether some texts were let go.
        self.is_words = False  # Whether so many are words that no later row can change it.
        self._likely: Form | None = None
        self._unsorted: list[pl.DataFrame] = []

    def add(self, cells: pl.DataFrame, file: str) -> None:
        text, typed = cells[str(self.at)], cells.get_column(f"{TYPED}{self.at}", default=None)
        if typed is not None and typed.count():
            self.dtypes.add(typed.dtype)
            text = text.filter(typed.is_null())
        text = text.drop_nulls()
        if self._likely:
            text = self._likely.witnesses(text.str.strip_chars() if self.is_padded else text)
        news = text.unique(maintain_order=True)
        files = pl.Series([file]).new_from_index(0, len(news))
        self._unsorted.append(pl.DataFrame({"text": news, "file": files}))
        if sum(map(len, self._unsorted)) <= _MOST_SEEN:
            return
        self.sort()
        if self.seen.height > _MOST_SEEN and not self.is_words:
            form, misfits = best_form(self.seen["text"], self.reading, self.dtypes)
            self.is_partial = True
            self.is_words = 2 * len(misfits) > self.seen.height
            self._likely = None if self.is_words else form

    def sort(self) -> None:
        """Tell the marks from the values among the texts that have come in."""
        if not self._unsorted:
            return
        new, self._unsorted = pl.concat(self._unsorted), []
        text = new["text"].str.strip_chars()
        self.is_padded |= not text.equals(new["text"])
        new = pl.DataFrame([text, new["file"]])
        if (is_mark := text.is_in([*MARKS, *self.reading.missing])).any():
            self.marks = list(dict.fromkeys([*self.marks, *text.filter(is_mark)]))
            new = new.filter(~is_mark)
        self.formulas.update(cell[0] for cell in text.filter(text.str.contains(formulas.FORMULA)))
        if not self.is_words:
            self.seen = self.seen.vstack(new).unique(maintain_order=True)
