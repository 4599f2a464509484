"""One pass over every row of a file, to learn what each column of text holds."""

import re
from collections.abc import Iterable

import polars as pl

from fairframe._errors import FairframeError, suggestion
from fairframe._options import as_names
from fairframe._tables.files import formulas
from fairframe._tables.files.forms import Form, Moment, Number, every_form
from fairframe._tables.files.reading import Cells, Reading

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
_MISSING = ("", "?", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "\\N", *_SHEET_ERRORS)
# Among words these can be real values, so they are missing only among numbers and dates.
_MISSING_IF_TYPED = ("NA", "na", "N/a", "n.a.", "N.A.", "None", "none", "Null", "NAN", "NaT")
_DASHES = (".", "..", "-", "--", "\u2013", "\u2014")
# Beside values such as EU and APAC, NA is a region or a country.
_ABBREVIATION = "^[A-Z]{2,4}$"
_FEWEST_VALUES = 10  # Among fewer, a value that does not fit cannot be called a stray.


class Column:
    """What is known of one column of text. `form` is None for plain text."""

    def __init__(self, name: str, reading: Reading) -> None:
        self.name = name
        self.form: Form | None = None
        self.doubt: str | None = None  # Why the column cannot be read without the user's help.
        self.is_blank = True
        self._reading = reading
        self._missing = [*_MISSING, *as_names(reading.missing)]
        self._forms: list[Form] | None = [] if name in as_names(reading.text) else None
        self._n_values = 0
        self._is_padded = self._has_marks = self._has_abbreviations = self._is_escaped = False

    @property
    def dtype(self) -> pl.DataType:
        return self.form.dtype if self.form else pl.String()

    @property
    def _marks(self) -> list[str]:
        return [*self._missing, *_MISSING_IF_TYPED, *_DASHES]

    def watch(self, text: pl.Series, rows_before: int) -> None:
        text = text.alias("text")  # Polars would take a name such as ^a$ for a pattern.
        spelled = text.unique(maintain_order=True).drop_nulls()
        values = _trim(spelled)
        self._is_padded |= (values != spelled).any()
        self._is_escaped |= values.str.starts_with("'").any()
        self.is_blank = self.is_blank and (values == "").all()
        is_mark = values.is_in(self._marks)
        marks, values = spelled.filter(is_mark), values.filter(~is_mark)
        self._has_marks |= not marks.is_empty()
        if values.is_empty():
            return
        if self._forms is None:
            first = values.head(10).to_list()
            forms = every_form(self._reading)
            self._forms = [f for f in forms if any(re.search(f.pattern, v) for v in first)]
        if self._forms:
            self._n_values += len(text.filter(~text.is_in(marks.implode())))
            self._forms = [f for f in self._forms if self._holds(f, text, values, rows_before)]
        if not self._forms and not self._has_abbreviations:
            words = values.filter(~values.is_in(["YES", "NO"]))
            self._has_abbreviations = words.str.contains(_ABBREVIATION).any()

    def _holds(self, form: Form, text: pl.Series, values: pl.Series, rows_before: int) -> bool:
        """Show a form one batch, and say whether it still describes the column."""
        if len(misfits := form.watch(values)):
            rows = _trim(text).is_in(misfits.implode()).arg_true()
            form.n_misfits += len(rows)
            form.misfit = form.misfit or (rows_before + rows[0] + 1, text[rows[0]])
        most = max(1, form.most_misfits * self._n_values) if self._n_values >= _FEWEST_VALUES else 0
        return form.n_misfits <= most and not form.is_ruled_out

    def rivals(self) -> list[Form]:
        """The forms that fit best."""
        fewest = min((form.n_misfits for form in self._forms or ()), default=0)
        best = [form for form in self._forms or () if form.n_misfits == fewest]
        return [form for form in best if isinstance(form, Moment) and form.is_given] or best

    def settle(self, conventions: set[str | None], delimiter: str | None) -> None:
        """Pick a form, given the conventions that the user or the other columns have shown."""
        if not (rivals := self.rivals()):
            return
        known = [form for form in rivals if form.convention in conventions]
        form = self.form = known[0] if len(known) == 1 else rivals[0]
        is_open = len(known) != 1 and len(rivals) > 1 and bool(form.convention and form.example)
        if isinstance(form, Number) and delimiter != ";":
            # Away from semicolons 1.234 is a decimal, and among commas "1,234" is a thousand.
            is_open = is_open and delimiter != "," and "," in str(form.example)
        choices = " or ".join(rival.option for rival in rivals)
        if form.misfit:
            row, value = form.misfit
            self.doubt = (
                f"holds {form.noun}, but data row {row:,} has {value!r}. Fix that cell, or pass "
                f"missing=[{value.strip()!r}] to read it as null or text=[{self.name!r}] to read "
                "the column as text."
            )
        elif isinstance(form, Moment) and form.lacks_century:
            self.doubt = (
                "has years without a century. Write them in full or, "
                f"if they all lie in 1970 to 2069, pass {choices}."
            )
        elif is_open:
            self.doubt = f"has {form.example!r}, which can be read two ways. Pass {choices}."

    def read(self, stored: pl.Series) -> pl.Series:
        return self._read(stored.alias("text")).alias(stored.name)

    def _read(self, text: pl.Series) -> pl.Series:
        if self._is_padded:
            text = _trim(text)
        if self.form:
            return self.form.read(self._without(text, self._marks))
        if self._is_escaped:
            text = formulas.restore(text)
        if self.name in as_names(self._reading.text):
            return self._without(text, ["", *as_names(self._reading.missing)])
        return self._without(text, self._missing + ([] if self._has_abbreviations else ["NA"]))

    def _without(self, text: pl.Series, marks: list[str]) -> pl.Series:
        return text.set(text.is_in(marks).fill_null(False), None) if self._has_marks else text


def survey(cells: Cells, reading: Reading) -> dict[str, Column]:
    """Every column of text in a file, by name."""
    for name in set(as_names(reading.text)) - set(cells.schema):
        hint = suggestion(name, cells.schema)
        raise FairframeError(f"text={name!r} is not a column of this table. {hint}")
    columns = {n: Column(n, reading) for n, dtype in cells.schema.items() if dtype == pl.String}
    n_rows = 0
    for batch in cells.batches() if columns else ():
        for name, column in columns.items():
            column.watch(batch.get_column(name), n_rows)
        n_rows += batch.height
    if columns and not n_rows:
        raise FairframeError("The table has a header but no rows. Check the step that made it.")
    conventions = _conventions(columns.values(), reading)
    for column in columns.values():
        column.settle(conventions, cells.delimiter)
    return columns


def _conventions(columns: Iterable[Column], reading: Reading) -> set[str | None]:
    """What the columns that can be read only one way say about those that cannot."""
    shown = {rivals[0].convention for c in columns if len(rivals := c.rivals()) == 1}
    if reading.decimal:
        shown = shown - {".", ","} | {reading.decimal}
    return shown - {None}


def _trim(text: pl.Series) -> pl.Series:
    """Text without outer spaces, nor the quotes that a space before them hid from the parser."""
    trimmed = text.str.strip_chars()
    if (quoted := text.str.starts_with(' "').fill_null(False)).any():
        return trimmed.str.replace('^"(.*)"$', "$1").zip_with(quoted, trimmed)
    return trimmed
