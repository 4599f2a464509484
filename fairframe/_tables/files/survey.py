"""What a column of text holds, learned from all of its rows and from no other column."""

from collections.abc import Callable, Iterator

import polars as pl

from fairframe._tables.files import formulas
from fairframe._tables.files.forms import Form, best_form, common_dtype
from fairframe._tables.files.reading import TYPED, Reading

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
_MISSING = ("", "?", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "\\N", *_SHEET_ERRORS)
# Among words these can be real values, so they are missing only among numbers and dates.
_MISSING_IF_TYPED = ("NA", "na", "N/a", "n.a.", "N.A.", "None", "none", "Null", "NAN", "NaT")
MARKS = (*_MISSING, *_MISSING_IF_TYPED, ".", "..", "-", "--", "\u2013", "\u2014")
_MOST_SEEN = 50_000  # Past this many distinct values, only those that may tell more are kept.
_FEW = 20  # A column with more values than this is a measurement rather than a set of codes.
_TEXT = pl.col("text")
Batches = Callable[[], Iterator[tuple[str, pl.DataFrame]]]


class TextColumn:
    """`form` is None for plain text, and `doubt` says why a column cannot be read unaided."""

    def __init__(self, name: str, at: int, reading: Reading, delimiter: str | None) -> None:
        self.name, self.text, self.typed = name, str(at), TYPED + str(at)
        self.seen = pl.DataFrame(schema={"text": str, "file": str})
        self.marks: list[str] = []  # The spellings of a missing value that it has.
        self.dtypes: set[pl.DataType] = set()  # Of the values that the format has typed.
        self.dtype: pl.DataType = pl.String()
        self.form: Form | None = None
        self.doubt = self.note = ""
        # The command line takes a name in any letter case.
        self.is_key = name.casefold() in (key.strip().casefold() for key in reading.keys)
        self._reading, self._delimiter = reading, delimiter
        self.is_padded = self._is_text = False
        self._new: list[pl.DataFrame] = []
        self._formulas: set[bool] = set()  # For each that it has, whether it is disarmed.

    def news(self, cells: pl.DataFrame) -> pl.Expr:
        """The distinct texts of a batch that are worth a look, as one list."""
        text = pl.col(self.text)
        if self.typed in cells.columns and cells[self.typed].count():
            self.dtypes.add(cells[self.typed].dtype)
            text = text.filter(pl.col(self.typed).is_null())
        if self.form:
            text = self.form.witnesses(text.str.strip_chars() if self.is_padded else text)
        return text.drop_nulls().unique(maintain_order=True).implode().alias(self.text)

    def watch(self, news: pl.Series, file: str) -> None:
        if news.is_empty():
            return
        self._new.append(news.to_frame("text").with_columns(file=pl.lit(file)))
        if sum(map(len, self._new)) > _MOST_SEEN:
            self._take_in()
        if not (self._new or self._is_text) and self.seen.height > _MOST_SEEN:
            form, misfits = best_form(seen := self.seen["text"], self._reading, self.dtypes)
            self._is_text = not form or 2 * len(misfits) > len(seen)
            self.form = None if self._is_text else form

    def _take_in(self) -> None:
        new, self._new = pl.concat(self._new), []
        trimmed = new.with_columns(_TEXT.str.strip_chars())
        self.is_padded |= not trimmed["text"].equals(new["text"])
        is_mark = trimmed["text"].is_in([*MARKS, *self._reading.missing])
        self.marks = list(dict.fromkeys([*self.marks, *trimmed["text"].filter(is_mark)]))
        risky = trimmed["text"].filter(trimmed["text"].str.contains(formulas.FORMULA))
        self._formulas.update(text[0] == "'" for text in risky if self._delimiter)
        if not self._is_text:
            self.seen = pl.concat([self.seen, trimmed.filter(~is_mark)]).unique(maintain_order=True)

    def settle(self, batches: Batches) -> None:
        """Pick the dtype."""
        if self._new:
            self._take_in()
        reading, seen = self._reading, self.seen["text"].unique(maintain_order=True)
        self.form, (form, misfits) = None, best_form(seen, reading, self.dtypes)
        dtype = common_dtype([*self.dtypes, *([form.dtype] if form else [])])
        if dtype is None or self.name in reading.text or self._is_text:
            return
        if self.name not in reading.numbers:
            # What the other decimal mark or order of days would read is a slip, and never a word.
            words = (
                form.twin(seen).misfits(misfits) if form and form.twin and len(misfits) else misfits
            )
            if (form and self._loses(form, seen)) or self._is_wordy(words, dtype, batches):
                return
        self.form, self.dtype = form, dtype
        if len(misfits):
            noun = form.noun if form else "numbers" if dtype.is_numeric() else f"{dtype} values"
            self.doubt = (
                f"holds {noun}, but {self._place(misfits[0], batches)} has "
                f"{misfits[0]!r}. Fix that cell, or pass missing=[{misfits[0]!r}] to read it as "
                f"null or text=[{self.name!r}] to read the column as text."
            )

    def _is_wordy(self, words: pl.Series, dtype: pl.DataType, batches: Batches) -> bool:
        """Numbers among many words are codes (250, V57), and a few are ranks (1, 2, 3+)."""
        if words.is_empty():
            return False
        text = pl.col(self.text).str.strip_chars()
        sums = {"words": text.is_in(words.implode()).sum(), "all": (~text.is_in(self.marks)).sum()}
        n_words, n_values = pl.concat(cells.select(**sums) for _, cells in batches()).sum().row(0)
        is_varied = len(words) <= 3 and (self.dtypes or self.seen["text"].n_unique() > _FEW)
        share = 0.5 if is_varied or not dtype.is_numeric() else 0.01
        return n_values < 10 or n_words > max(1, share * n_values)

    def _place(self, value: str, batches: Batches) -> str:
        file, n_above = self.seen.filter(value == _TEXT)["file"][0], 0
        for cells in (cells for name, cells in batches() if name == file):
            if (at := cells[self.text].str.strip_chars().index_of(value)) is not None:
                return f"data row {n_above + at + 1:,} of {file}"
            n_above += cells.height
        return file

    def _loses(self, form: Form, seen: pl.Series) -> bool:
        """Whether the form would drop a part of some value, or make two values one."""
        seen = seen.filter((values := form.values(seen)).is_not_null())
        printed, is_key = values.drop_nulls().cast(pl.String), self.is_key
        if seen.str.contains(form.lossy).any() or (form.lost or "").isdigit():
            return True
        if form.dtype.is_numeric() and not self.dtypes:
            # 1,2 lists answers, unless semicolons part the fields. 10.100.200 is an address.
            is_list = form.style == "," and self._delimiter != ";" and form.dtype.is_float()
            codes = r"^[1-9]\d?(,[1-9]\d?)?$" if is_list else r"^\d+([. ]\d{3}){2,}$"
            is_level = is_key and len(seen) <= _FEW and not set(values) <= {0, 1, None}
            if seen.str.contains(codes).all() or (is_level and not printed.equals(seen)):
                return True
        may_merge = form.option == f"date_format={self._reading.date_format!r}" and not is_key
        changed = form.lost or (not may_merge and seen.filter(printed.is_duplicated()).first())
        if changed and len(seen) > _FEW and not (form.lost and form.dtype.is_temporal()):
            option = f"numbers=[{self.name!r}]" if form.dtype.is_numeric() else form.option
            self.note = f"is kept as text, or {changed!r} would lose digits or merge with another "
            self.note += f"spelling. If it holds {form.noun} all the same, pass {option}."
        return bool(changed)

    def question(self, has_commas: bool) -> None:
        """Doubt 01/02/2024 or 1.234 in a file where no other value of the column settles it."""
        form, reading, text = self.form, self._reading, self.seen["text"]
        if self.doubt or not form or form.option == f"date_format={reading.date_format!r}":
            return
        if form.dtype.is_numeric():
            # Away from decimal commas 1.234 is a decimal, and among commas "1,234" is a thousand.
            is_usual = self._delimiter == "," or not text.str.contains(",").any()
            if reading.decimal or (is_usual and self._delimiter != ";" and not has_commas):
                return
        twin = form.twin(text) if form.twin else form
        options = " or ".join(dict.fromkeys([form.option, twin.option]))
        if "%y" in form.style:
            self.doubt = "has years without a century. Write them in full or, if they all lie in "
            self.doubt += f"1970 to 2069, pass {options}."
        elif form.twin:
            both = self.seen.with_columns(agree=form.values(text) == twin.values(text))
            unsettled = both.filter(pl.col("agree").is_not_null().all().over("file"))
            for value, file, _ in unsettled.filter(~pl.col("agree")).head(1).rows():
                self.doubt = f"has {value!r} in {file}, which can be read two ways. Pass {options}."

    def read(self, cells: pl.DataFrame) -> pl.Expr:
        """The column's values in a batch."""
        value = text = pl.col(self.text).str.strip_chars() if self.is_padded else pl.col(self.text)
        if self.dtype != pl.String:
            values = [pl.col(self.typed)] if self.typed in cells.columns else []
            values += [self.form.parse(text)] if self.form else []
            value = pl.coalesce(v.cast(self.dtype) for v in values or [pl.repeat(None, pl.len())])
        elif self._formulas == {True}:
            value = formulas.restore(text)
        marks = [*filter(self.reads_as_null, self.marks), *self._reading.missing]
        return (pl.when(~text.is_in(marks)).then(value) if marks else value).alias(self.name)

    def reads_as_null(self, mark: str) -> bool:
        if self.dtype != pl.String or mark in ("", *self._reading.missing):
            return True
        is_answer = mark == "NA" and self.seen["text"].str.contains("(?i)^(y|n|yes|no)$").all()
        return self.name not in self._reading.text and (mark in _MISSING or is_answer)
