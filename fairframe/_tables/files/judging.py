"""From what a column holds to how it is read: as numbers or dates only when nothing is lost."""

from collections.abc import Callable, Iterator

import polars as pl

from fairframe._tables.files.column import TextColumn
from fairframe._tables.files.forms import Form, best_form, common_dtype
from fairframe._tables.files.reading import MISSING, Reading
from fairframe._tables.files.survey import Survey

Batches = Callable[[], Iterator[tuple[str, pl.DataFrame]]]

_FEW = 20  # A column with more values than this is a measurement rather than a set of codes.
_LIST_OF_ANSWERS = r"^[1-9]\d?(,[1-9]\d?)?$"  # 1,2
_ADDRESS = r"^\d+([. ]\d{3}){2,}$"  # 10.100.200
_YES_OR_NO = "(?i)^(y|n|yes|no)$"


def judge(surveys: list[Survey], batches: Batches, delimiter: str | None) -> list[TextColumn]:
    columns = {survey: _first_reading(survey, batches, delimiter) for survey in surveys}
    unproven = [column for survey, column in columns.items() if _may_hide_merges(column, survey)]
    for column, value in _merges(unproven, batches):
        assert column.form
        column.note = _kept_as_text(column, column.form, value)
        column.form, column.dtype, column.doubt = None, pl.String(), ""
    # Another column's decimal commas settle nothing, but they do raise doubt.
    has_commas = any(column.form and column.form.style == "," for column in columns.values())
    for survey, column in columns.items():
        column.doubt = column.doubt or _ambiguity(column, survey, delimiter, has_commas)
        column.nulls = _nulls(column, survey)
        is_binary = survey.reading.is_key(column.name) and len(column.seen) == 2
        if is_binary and "NA" in survey.marks and "NA" not in column.nulls:
            column.note = "has 'NA' as a value. If it is a blank, pass missing=['NA']."
    return list(columns.values())


def _first_reading(survey: Survey, batches: Batches, delimiter: str | None) -> TextColumn:
    survey.sort()
    name, reading = survey.name, survey.reading
    seen = survey.seen["text"].unique(maintain_order=True)
    column = TextColumn(name, str(survey.at), seen, survey.is_padded)
    column.has_typed = bool(survey.dtypes)
    column.is_disarmed = bool(delimiter) and survey.formulas == {"'"}
    if name in reading.text or survey.is_words:
        return column
    form, misfits = best_form(seen, reading, survey.dtypes)
    dtype = common_dtype([*survey.dtypes, form.dtype] if form else [*survey.dtypes])
    if dtype is None:
        return column
    if name not in reading.numbers:
        if form and _would_change(column, form, misfits, reading, delimiter):
            return column
        if len(misfits) and _is_wordy(column, survey, _words(misfits, form, seen), dtype, batches):
            return column
    column.form, column.dtype = form, dtype
    if len(misfits):
        column.doubt = _stray(column, survey, misfits[0], batches)
    return column


def _would_change(
    column: TextColumn, form: Form, misfits: pl.Series, reading: Reading, delimiter: str | None
) -> bool:
    """Whether the form drops a part of some value, or makes two values one. It may leave a note."""
    texts = (
        column.seen.filter(~column.seen.is_in(misfits.implode())) if len(misfits) else column.seen
    )
    if texts.str.contains(form.lossy).any() or (form.lost or "").isdigit():
        return True
    printed, is_key = form.printed(texts), reading.is_key(column.name)
    is_respelled = not printed.equals(texts)
    if is_respelled and form.dtype.is_numeric() and not column.has_typed:
        may_be_list = form.style == "," and form.dtype.is_float() and delimiter != ";"
        if texts.str.contains(_LIST_OF_ANSWERS if may_be_list else _ADDRESS).all():
            return True
        if is_key and len(texts) <= _FEW and not set(form.values(texts)) <= {0, 1}:
            return True  # Levels such as 1.10 and 1.20 are shown as the file spells them.
    changed = form.lost
    if is_respelled and not changed and not _may_merge(column, form, reading):
        changed = next(iter(texts.filter(printed.is_duplicated())), None)
    has_way_out = not (form.lost and form.dtype.is_temporal())
    if changed and has_way_out and len(texts) > _FEW:
        column.note = _kept_as_text(column, form, changed)
    return bool(changed)


def _may_merge(column: TextColumn, form: Form, reading: Reading) -> bool:
    """Whether the user has asked for this form, and so for one value from several spellings."""
    is_given = _is_given(form, reading) and not reading.is_key(column.name)
    return is_given or column.name in reading.numbers


def _is_given(form: Form, reading: Reading) -> bool:
    return form.option == f"date_format={reading.date_format!r}"


def _may_hide_merges(column: TextColumn, survey: Survey) -> bool:
    """A value prints in one way only, and the survey has kept some of any texts that do not."""
    if not (column.form and survey.is_partial) or _may_merge(column, column.form, survey.reading):
        return False
    return not column.is_printed()


def _merges(columns: list[TextColumn], batches: Batches) -> Iterator[tuple[TextColumn, str]]:
    """Each column that spells some value in two ways, with that value. It takes another read."""
    if not columns:
        return
    spellings: dict[TextColumn, list[pl.DataFrame]] = {column: [] for column in columns}
    for _, cells in batches():
        for column, found in spellings.items():
            assert column.form
            text = column.trimmed()
            pairs = cells.select(value=column.form.read(text), spelling=text.hash())
            found.append(pairs.drop_nulls().unique())
    for column, found in spellings.items():
        values = pl.concat(found).unique()["value"]
        if len(merged := values.filter(values.is_duplicated())):
            yield column, str(merged.min())


def _kept_as_text(column: TextColumn, form: Form, example: str) -> str:
    option = f"numbers=[{column.name!r}]" if form.dtype.is_numeric() else form.option
    return (
        f"is kept as text, or {example!r} would lose digits or merge with another spelling. "
        f"If it holds {form.noun} all the same, pass {option}."
    )


def _words(misfits: pl.Series, form: Form | None, seen: pl.Series) -> pl.Series:
    """What the other decimal mark or order of days would read is a slip, and never a word."""
    return form.twin(seen).misfits(misfits) if form and form.twin else misfits


def _is_wordy(
    column: TextColumn, survey: Survey, words: pl.Series, dtype: pl.DataType, batches: Batches
) -> bool:
    """Numbers among many words are codes (250, V57), and a few are ranks (1, 2, 3+)."""
    if words.is_empty():
        return False
    text = column.trimmed()
    counts = {"words": text.is_in(words.implode()).sum(), "all": (~text.is_in(survey.marks)).sum()}
    n_words, n_values = pl.concat(cells.select(**counts) for _, cells in batches()).sum().row(0)
    is_measurement = len(words) <= 3 and (column.has_typed or len(column.seen) > _FEW)
    most_strays = 0.5 if is_measurement or not dtype.is_numeric() else 0.01
    return n_values < 10 or n_words > max(1, most_strays * n_values)


def _stray(column: TextColumn, survey: Survey, word: str, batches: Batches) -> str:
    noun = "numbers" if column.dtype.is_numeric() else f"{column.dtype} values"
    place = file = survey.seen.filter(text=word)["file"][0]
    n_above = 0
    for cells in (cells for name, cells in batches() if name == file):
        if (at := cells[column.text].str.strip_chars().index_of(word)) is not None:
            place = f"data row {n_above + at + 1:,} of {file}"
            break
        n_above += cells.height
    return (
        f"holds {column.form.noun if column.form else noun}, but {place} has {word!r}. Fix that "
        f"cell, or pass missing=[{word!r}] to read it as null or text=[{column.name!r}] to read "
        "the column as text."
    )


def _ambiguity(column: TextColumn, survey: Survey, delimiter: str | None, has_commas: bool) -> str:
    """Doubt 01/02/2024 or 1.234 in a file where no other value of the column settles it."""
    form, text = column.form, survey.seen["text"]
    if not form or _is_given(form, survey.reading):
        return ""
    if form.dtype.is_numeric():
        # Away from decimal commas 1.234 is a decimal, and among commas "1,234" is a thousand.
        is_usual = delimiter == "," or not text.str.contains(",").any()
        if survey.reading.decimal or (is_usual and delimiter != ";" and not has_commas):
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
    both = survey.seen.with_columns(agree=form.values(text) == twin.values(text))
    unsettled = both.filter(pl.col("agree").is_not_null().all().over("file")).filter(agree=False)
    if unsettled.is_empty():
        return ""
    value, file, _ = unsettled.row(0)
    return f"has {value!r} in {file}, which can be read two ways. Pass {options}."


def _nulls(column: TextColumn, survey: Survey) -> list[str]:
    """Among words, a mark such as `NA` or `-` can be a real value."""
    nulls = {"", *survey.reading.missing}
    if column.dtype != pl.String:
        nulls.update(survey.marks)
    elif column.name not in survey.reading.text:
        nulls.update(MISSING)
        if "NA" in survey.marks and column.seen.str.contains(_YES_OR_NO).all():
            nulls.add("NA")
    return [*(mark for mark in survey.marks if mark in nulls), *survey.reading.missing]
