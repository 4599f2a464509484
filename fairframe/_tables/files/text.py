"""Files of cells (CSV, JSON and workbooks) as one table of values.

Each column is surveyed down to its last row, and judged by its own text. It becomes numbers or
dates only when nothing is lost.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import polars as pl

from fairframe._errors import FairframeError, listing, require_among
from fairframe._tables.deferred import Batches
from fairframe._tables.files.forms import Form, best_form, common_dtype
from fairframe._tables.files.paths import Partition, Partitions, require_same_columns
from fairframe._tables.files.places import Place, blaming
from fairframe._tables.files.reading import FORMULA, MARKS, MISSING, TYPED, Cells, Reading, restore

FileBatches = Callable[[], Iterator[tuple[str, pl.DataFrame]]]  # Each beside its file's name.

_MOST_KEPT = 800_000_000  # Bytes of cells that are parsed once. More are parsed at each read.
_MOST_SEEN = 20_000  # Distinct texts of a column that are all kept.
_FEW = 20  # A column with more values than this is a measurement rather than a set of codes.
_LIST_OF_ANSWERS = r"^[1-9]\d?(,[1-9]\d?)?$"  # 1,2
_ADDRESS = r"^\d+([. ]\d{3}){2,}$"  # 10.100.200
_YES_OR_NO = "(?i)^(y|n|yes|no)$"


class TextTable:
    """Opening one reads every row, so that the last has as much of a say as the first."""

    def __init__(self, parts: dict[Place, Cells], folders: Partitions, reading: Reading) -> None:
        self.parts, self._folders = parts, folders
        self._names = {file: _names(file, cells, folders[file]) for file, cells in parts.items()}
        require_same_columns(self._names)
        self.path, self.cells = next(iter(parts.items()))
        names, delimiter = self._names[self.path], getattr(self.cells.dialect, "delimiter", None)
        for option in ("text", "numbers"):
            for name in getattr(reading, option):
                require_among(option, name, names)
        columns = [TextColumn(name, str(at), reading) for at, name in enumerate(names)]
        self.kept: list[tuple[str, pl.DataFrame]] = []
        self.kept = self._survey(columns)
        _judge(columns, self.batches, delimiter)
        unnamed = {str(at) for at, name in enumerate(self.cells.names) if not name}
        self.columns = [c for c in columns if c.text not in unnamed or c.typed or len(c.seen)]
        self.schema = pl.Schema({column.name: column.dtype for column in self.columns})

    def notes(self) -> Iterator[str]:
        for cells in self.parts.values():
            yield from sorted(cells.notes)
        for column in self.columns:
            if column.note:
                yield f"Column {column.name!r} of {self.path} {column.note}"

    def _survey(self, columns: list["TextColumn"]) -> list[tuple[str, pl.DataFrame]]:
        """Show the columns each batch, and return the batches if they are few enough to keep."""
        kept: list[tuple[str, pl.DataFrame]] = []
        size, least = 0, 3 * sum(file.local.stat().st_size for file in self.parts)
        for file, cells in self.batches():
            for column in columns:
                column.survey(cells, file)
            size += int(cells.estimated_size()) + 12 * cells.height * cells.width
            kept = [*kept, (file, cells)] if max(size, least) <= _MOST_KEPT else []
        if not size:
            raise FairframeError(f"{self.path} has a header but no rows. Check what made it.")
        return kept

    def batches(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """Each file's cells, in the first file's order of columns, while the next are parsed."""
        if self.kept:
            yield from self.kept
            return
        batches, thread = self._parse(), ThreadPoolExecutor(1)  # It ends when it is dropped.
        coming = thread.submit(next, batches, None)
        while batch := coming.result():
            coming = thread.submit(next, batches, None)
            yield batch

    def _parse(self) -> Iterator[tuple[str, pl.DataFrame]]:
        order = {name: at for at, name in enumerate(self._names[self.path])}
        for file, cells in self.parts.items():
            places = list(enumerate(self._names[file]))
            moves = {f"{kind}{at}": f"{kind}{order[n]}" for at, n in places for kind in ("", TYPED)}
            added = [(str(at), self._folders[file][n]) for at, n in places[len(cells.names) :]]
            with blaming(file):
                for batch in filter(len, cells.batches()):
                    batch = batch.with_columns(pl.lit(v, pl.String).alias(k) for k, v in added)
                    yield str(file), batch.rename(moves, strict=False)

    def values(self, cells: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        columns = {column.name: column for column in self.columns}
        return cells.select(columns[name].read(cells) for name in names)

    def read(self, names: list[str], _predicate: object) -> Batches:
        self.require_settled(names)
        return (self.values(cells, names) for _, cells in self.batches())

    def require_settled(self, names: list[str]) -> None:
        """A doubt stops only a job that needs the column, and an audit needs few."""
        for column in self.columns:
            if column.doubt and column.name in names:
                raise FairframeError(f"Column {column.name!r} {column.doubt}")


def _names(file: Place, cells: Cells, folders: Partition) -> list[str]:
    """A file's columns, and then those that only its folders give."""
    names = [name or f"column_{at + 1}" for at, name in enumerate(cells.names)]
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise FairframeError(
            f"{file} has more than one column named {listing(repeated)}. Rename one or, if "
            "that row is not the header, pass header_row= or columns=."
        )
    return list(dict.fromkeys([*names, *folders]))


class TextColumn:
    """What a column's cells were seen to hold and, once it is judged, how they are read."""

    def __init__(self, name: str, text: str, reading: Reading) -> None:
        self.name, self.reading = name, reading
        self.text = text  # Its name in a batch of cells.
        # Each file's distinct texts. Of very many, only those that may tell more are kept.
        self.found = pl.DataFrame(schema={"text": pl.String, "file": pl.String})
        self.marks: list[str] = []  # Its spellings of a missing value, which are not in `found`.
        self.typed: set[pl.DataType] = set()  # The dtypes of the values that the format has typed.
        self.formulas: set[str] = set()  # The first characters of what a spreadsheet would run.
        self.is_padded = False
        self.is_partial = False  # Whether some texts were let go.
        self.is_words = False  # Whether so many are words that no later row can change it.
        self._likely: Form | None = None
        self._unsorted: list[pl.DataFrame] = []

        self.dtype: pl.DataType = pl.String()
        self.form: Form | None = None  # None for plain text, or if the format typed every value.
        self.nulls: list[str] = []  # The texts that mean a missing value.
        self.is_disarmed = False  # Whether each of its formulas has an apostrophe before it.
        self.doubt = ""  # Why it cannot be read without an option.
        self.note = ""  # What a user should hear about how it is read.

    def survey(self, cells: pl.DataFrame, file: str) -> None:
        text, typed = cells[self.text], cells.get_column(TYPED + self.text, default=None)
        if typed is not None and typed.count():
            self.typed.add(typed.dtype)
            text = text.filter(typed.is_null())
        text = text.drop_nulls()
        if self._likely:
            text = self._likely.witnesses(text.str.strip_chars() if self.is_padded else text)
        news = text.unique(maintain_order=True)
        files = pl.Series([file]).new_from_index(0, len(news))
        self._unsorted.append(pl.DataFrame({"text": news, "file": files}))
        if sum(map(len, self._unsorted)) <= _MOST_SEEN:
            return
        self._sort()
        if self.found.height > _MOST_SEEN and not self.is_words:
            form, misfits = best_form(self.found["text"], self.reading, self.typed)
            self.is_partial = True
            self.is_words = 2 * len(misfits) > self.found.height
            self._likely = None if self.is_words else form

    def _sort(self) -> None:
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
        self.formulas.update(cell[0] for cell in text.filter(text.str.contains(FORMULA)))
        if not self.is_words:
            self.found = self.found.vstack(new).unique(maintain_order=True)

    @cached_property
    def seen(self) -> pl.Series:
        """The distinct texts in all files, once they are surveyed."""
        self._sort()
        return self.found["text"].unique(maintain_order=True)

    def trimmed(self) -> pl.Expr:
        text = pl.col(self.text)
        return text.str.strip_chars() if self.is_padded else text

    def read(self, cells: pl.DataFrame) -> pl.Expr:
        """The column's values in a batch."""
        text = self.trimmed()
        if self.dtype == pl.String:
            value = restore(text) if self.is_disarmed else text
        else:
            value = self.form.parse(text) if self.form else pl.repeat(None, pl.len())
            value = value.cast(self.dtype)
            if (typed := TYPED + self.text) in cells:
                value = pl.col(typed).cast(self.dtype).fill_null(value)
        if self.nulls:
            value = pl.when(~text.is_in(self.nulls)).then(value)
        return value.alias(self.name)


def _judge(columns: list[TextColumn], batches: FileBatches, delimiter: str | None) -> None:
    for column in columns:
        _find_form(column, batches, delimiter)
    for column, value in _merges(list(filter(_may_merge, columns)), batches):
        _keep_as_text(column, value)
    # Another column's decimal commas settle nothing, but they do raise doubt.
    has_commas = any(column.form and column.form.style == "," for column in columns)
    for column in columns:
        column.doubt = column.doubt or _ambiguity(column, delimiter, has_commas)
        column.nulls = _nulls(column)
        column.is_disarmed = bool(delimiter) and column.formulas == {"'"}
        is_binary = column.reading.is_key(column.name) and len(column.seen) == 2
        if is_binary and "NA" in column.marks and "NA" not in column.nulls:
            column.note = "has 'NA' as a value. If it is a blank, pass missing=['NA']."


def _find_form(column: TextColumn, batches: FileBatches, delimiter: str | None) -> None:
    """Give a column the form that fits it best, unless it must stay text."""
    seen, reading = column.seen, column.reading
    if column.name in reading.text or column.is_words:
        return
    form, misfits = best_form(seen, reading, column.typed)
    dtype = common_dtype([*column.typed, form.dtype] if form else [*column.typed])
    if dtype is None:
        return
    is_forced, fitting = column.name in reading.numbers, seen.filter(~seen.is_in(misfits.implode()))
    if form and not is_forced and _are_codes(column, form, fitting, delimiter):
        return
    # What the other decimal mark or order of days would read is a slip, and never a word.
    words = form.twin(seen).misfits(misfits) if len(misfits) and form and form.twin else misfits
    if len(words) and not is_forced and _is_wordy(column, words, dtype, batches):
        return
    column.form, column.dtype = form, dtype
    if form and form.lost and not is_forced:
        _keep_as_text(column, form.lost)
    elif len(misfits):
        column.doubt = _stray(column, misfits[0], batches)


def _are_codes(column: TextColumn, form: Form, texts: pl.Series, delimiter: str | None) -> bool:
    """Whether the texts that fit a form are spelled as no amount is: 007, 10.100.200 or 1,2."""
    if texts.str.contains(form.lossy).any() or (form.lost or "").isdigit():
        return True
    if column.typed or not form.dtype.is_numeric() or form.prints(texts):
        return False
    may_be_list = form.style == "," and form.dtype.is_float() and delimiter != ";"
    if texts.str.contains(_LIST_OF_ANSWERS if may_be_list else _ADDRESS).all():
        return True
    # Levels such as 1.10 and 1.20 are shown as the file spells them.
    is_few = column.reading.is_key(column.name) and len(texts) <= _FEW
    return is_few and not set(form.values(texts)) <= {0, 1}


def _may_merge(column: TextColumn) -> bool:
    """Whether two of its texts could have one value, though the user has not asked for that."""
    form, name, reading = column.form, column.name, column.reading
    if not form or name in reading.numbers or (form.is_given and not reading.is_key(name)):
        return False
    # A value prints in one way only, and the survey has kept some of any texts that do not.
    return not form.prints(column.seen)


def _merges(columns: list[TextColumn], batches: FileBatches) -> Iterator[tuple[TextColumn, str]]:
    """Each column that spells some value in two ways, with that value."""

    def pairs(column: TextColumn, texts: pl.DataFrame) -> pl.DataFrame:
        assert column.form
        text = column.trimmed()
        sign = text.str.starts_with("-")  # Polars takes -0.0 and 0.0 for duplicates.
        read = texts.select(value=column.form.read(text), sign=sign, text=text.hash())
        return read.drop_nulls().unique()

    found = {column: [pairs(column, column.seen.to_frame(column.text))] for column in columns}
    partial = [column for column in columns if column.is_partial]
    for _, cells in batches() if partial else ():
        for column in partial:
            found[column].append(pairs(column, cells))
    for column in columns:
        values = pl.concat(found[column]).unique().drop("text")
        if len(merged := values.filter(values.is_duplicated())["value"]):
            yield column, str(merged.min())


def _keep_as_text(column: TextColumn, example: str) -> None:
    """A column that looks like a measurement gets a note, if an option would have it read."""
    form = column.form
    assert form
    column.form, column.dtype, column.doubt = None, pl.String(), ""
    if len(column.seen) > _FEW and not (form.lost and form.dtype.is_temporal()):
        option = f"numbers=[{column.name!r}]" if form.dtype.is_numeric() else form.option
        column.note = (
            f"is kept as text, or {example!r} would lose digits or merge with another spelling. "
            f"If it holds {form.noun} all the same, pass {option}."
        )


def _is_wordy(
    column: TextColumn, words: pl.Series, dtype: pl.DataType, batches: FileBatches
) -> bool:
    """Numbers among many words are codes (250, V57), and a few are ranks (1, 2, 3+)."""
    text = column.trimmed()
    counts = {"words": text.is_in(words.implode()).sum(), "all": (~text.is_in(column.marks)).sum()}
    n_words, n_values = pl.concat(cells.select(**counts) for _, cells in batches()).sum().row(0)
    is_measurement = len(words) <= 3 and (column.typed or len(column.seen) > _FEW)
    most_strays = 0.5 if is_measurement or not dtype.is_numeric() else 0.01
    return n_values < 10 or n_words > max(1, most_strays * n_values)


def _stray(column: TextColumn, word: str, batches: FileBatches) -> str:
    noun = "numbers" if column.dtype.is_numeric() else f"{column.dtype} values"
    noun = column.form.noun if column.form else noun
    n_above = Counter[str]()
    for file, cells in batches():
        if (at := cells[column.text].str.strip_chars().index_of(word)) is not None:
            break
        n_above[file] += cells.height
    place = f"data row {n_above[file] + (at or 0) + 1:,} of {file}"
    formats = "date_format= once for each of its formats, " if noun == "dates" else ""
    return (
        f"holds {noun}, but {place} has {word!r}. Fix that cell, or pass {formats}"
        f"missing=[{word!r}] to read it as null or text=[{column.name!r}] to read the column as "
        "text."
    )


def _ambiguity(column: TextColumn, delimiter: str | None, has_commas: bool) -> str:
    """Doubt 01/02/2024 or 1.234 in a file where no other value of the column settles it."""
    form, text = column.form, column.found["text"]
    if not form or form.is_given:
        return ""
    if form.dtype.is_numeric():
        # Away from decimal commas 1.234 is a decimal, and among commas "1,234" is a thousand.
        # But decimals that are printed as 1.000 would have 750.000 beside them, and not 750.
        is_mixed = text.str.contains(".", literal=True).n_unique() == 2 and form.dtype.is_float()
        is_usual = (delimiter == "," or not text.str.contains(",").any()) and not is_mixed
        if column.reading.decimal or (is_usual and delimiter != ";" and not has_commas):
            return ""
    twin = form.twin(text) if form.twin else form
    options = " or ".join(dict.fromkeys([form.option, twin.option]))
    if "%y" in form.style:
        return (
            "has years without a century. Write them in full or, if they all lie in 1970 to 2069, "
            f"pass {options}."
        )
    if twin is form:
        return ""
    # The two readings of a text agree, differ, or are null where only one of them fits.
    both = column.found.with_columns(agree=form.values(text) == twin.values(text))
    unsettled = both.filter(pl.col("agree").is_not_null().all().over("file")).filter(agree=False)
    if unsettled.is_empty():
        return ""
    value, file, _ = unsettled.row(0)
    return f"has {value!r} in {file}, which can be read two ways. Pass {options}."


def _nulls(column: TextColumn) -> list[str]:
    """Among words, a mark such as `NA` or `-` can be a real value."""
    nulls = {"", *column.reading.missing}
    if column.dtype != pl.String:
        nulls.update(column.marks)
    elif column.name not in column.reading.text:
        nulls.update(MISSING)
        if "NA" in column.marks and column.seen.str.contains(_YES_OR_NO).all():
            nulls.add("NA")
    return [*(mark for mark in column.marks if mark in nulls), *column.reading.missing]
