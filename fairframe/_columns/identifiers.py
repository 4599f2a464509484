"""Finds the columns that name a person or a record, rather than describe one.

The values give a verdict. A name can turn one that is in doubt, and never one that is sure.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import polars as pl

from fairframe._columns.names import hint_of
from fairframe._columns.repeats import Numbers, Repeats
from fairframe._columns.spacing import Spacing
from fairframe._groups.groups import Groups
from fairframe._groups.spec import Spec
from fairframe._tables.table import open_table, values_of

FEW_VALUES = 20
_FEW_ROWS_EACH = 8
_MANY = 100
_LONG = 7  # Digits or characters.
_LONGEST_AMOUNT = 8
_MOST_MEASURES = 12  # Columns that a size is held against. A cap keeps time linear.
_MOST_ITEMS = 8  # Of each list.
_MOST_CHARACTERS = 100
_GLANCE = 512  # Rows.
_SPECIMENS = 32  # Values that are held against a pattern.

_EMAIL = r"[^@\s]@[^@\s]+\.\w"
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|\D{3,9})[-/. ]\d{2,4})($|[ T]\d\d?:)"
# A long whole number that pandas once held as a float ends in ".0", and is no amount for that.
_AMOUNT = r"^(?!\d{7,}\.0$)[-+]?([$€£¥₹][\d,. ]+|[\d,. ]+[$€£%]|[\d,]+\.\d+|[\d.]+,\d+)$"


class Verdict(IntEnum):
    """A column is an identifier if this and its name's `Hint` add up to more than 0."""

    NO = -3
    UNLIKELY = -2
    MAYBE = -1
    LIKELY = 1
    YES = 3


@dataclass(frozen=True)
class Judge:
    """Judges the columns of a sample, which is `share` of its table and in random order."""

    sample: pl.DataFrame
    share: float
    groups: Numbers  # Each row's.
    label: pl.Series

    @classmethod
    def of(cls, sample: pl.DataFrame, spec: Spec, n_rows: int) -> "Judge":
        label = values_of(sample, spec.outcome.name)
        return cls(sample, sample.height / n_rows, group_numbers(sample, spec.groups), label)

    def is_identifier(self, column: pl.Series) -> bool:
        """A nested column is one if any part of it is."""
        parts = _leaves(column.name, column.alias(""), np.arange(len(column)))
        return any(self._verdict(leaf, rows) + hint_of(own) > 0 for own, leaf, rows in parts)

    def _verdict(self, column: pl.Series, rows: Numbers) -> Verdict:
        dtype = column.dtype
        is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
        if not (is_text or dtype == pl.Binary or (dtype.is_numeric() and is_whole(column))):
            return Verdict.NO
        if dtype.is_float():
            column = column.set(~column.is_finite(), None)
        elif is_text and dtype != pl.String:
            column = column.cast(pl.String)
        repeats = self._repeats(column, self.groups[rows])
        if repeats.n_values < 3:
            return Verdict.NO
        if is_text and _mostly(repeats, _EMAIL):
            return Verdict.YES
        if _has_few_values(repeats):
            return Verdict.UNLIKELY if repeats.follows_people else Verdict.NO
        if _is_common_property(repeats):
            return Verdict.UNLIKELY
        return self._of_numbers(repeats, rows) if dtype.is_numeric() else _of_text(repeats)

    def _repeats(self, column: pl.Series, groups: Numbers) -> Repeats:
        """A glance settles most columns: their values are seen many times, in many groups."""
        if len(column) > _GLANCE:
            glance = Repeats.of(
                column.slice(0, _GLANCE), groups, self.share * _GLANCE / len(column)
            )
            glance = glance.without(glance.is_spike)
            if 3 <= glance.n_values < glance.n_rows / 4 and not glance.follows_people:
                return glance
        repeats = Repeats.of(column, groups, self.share)
        return repeats.without(repeats.is_spike)

    def _of_numbers(self, repeats: Repeats, rows: Numbers) -> Verdict:
        spacing = Spacing(repeats)
        is_long = spacing.n_digits >= _LONG
        if spacing.are_days or (spacing.are_moments and spacing.step % 60 == 0):
            return Verdict.MAYBE
        if spacing.is_issued:
            return Verdict.LIKELY
        if spacing.is_round or spacing.is_bunched:
            return Verdict.MAYBE if is_long or repeats.rows_each < 1.1 else Verdict.UNLIKELY
        is_personal = repeats.follows_people and not spacing.collides
        if spacing.are_moments or not (is_long or is_personal):
            return Verdict.MAYBE
        others = self._measures[False]
        # A serial number rises with years and with other serials, so those count only against
        # a number that is short enough for an amount, and is no person's own.
        if spacing.n_digits <= _LONGEST_AMOUNT and not is_personal:
            others = others + self._measures[True]
        return Verdict.MAYBE if self._goes_with(others, rows[spacing.rows]) else Verdict.LIKELY

    def _goes_with(self, others: list[np.ndarray], in_order: Numbers) -> bool:
        """Whether one of some columns rises or falls along some rows, within groups."""
        groups = self.groups[in_order]

        def centered(values: np.ndarray) -> np.ndarray:
            return values - np.bincount(groups, values)[groups] / np.bincount(groups)[groups]

        places, least = centered(np.arange(len(groups))), 0.15 + 3 / len(groups) ** 0.5
        along = (ranks[in_order] for ranks in others)
        measures = (centered(ranks) for ranks in along if not (np.diff(ranks) > 0).all())  # Itself.
        return any(
            abs(places @ ranks) > least * np.linalg.norm(places) * np.linalg.norm(ranks)
            for ranks in measures
        )

    @cached_property
    def _measures(self) -> dict[bool, list[np.ndarray]]:
        """The ranks of the label and of some numbers, by whether they are whole."""
        found = {False: [self.label.to_physical()], True: []}
        for column in (c.alias("") for c in self.sample if c.dtype.is_numeric()):
            found[is_whole(column)].append(column)
        return {
            whole: [c.rank().fill_null(len(c) / 2).to_numpy() for c in columns[:_MOST_MEASURES]]
            for whole, columns in found.items()
        }


def group_numbers(rows: pl.DataFrame, groups: Groups) -> Numbers:
    keys = rows.select(groups.columns(open_table(rows)))
    return np.unique(keys.hash_rows().to_numpy(), return_inverse=True)[1]


def is_whole(column: pl.Series) -> bool:
    """Whether no finite number has a fraction."""
    if column.dtype.is_integer():
        return True
    numbers = column.cast(pl.Float64).to_numpy()
    return not (numbers > np.floor(numbers)).any()


def _has_few_values(repeats: Repeats) -> bool:
    """Too few to stand for people, of whom a tiny table has few as well."""
    n_rows = repeats.n_rows
    return repeats.n_values <= min(FEW_VALUES, max(n_rows / 8, min(n_rows / 2, 10)))


def _of_text(repeats: Repeats) -> Verdict:
    is_text = repeats.column.dtype == pl.String
    if is_text and (
        _mostly(repeats, _DATE) or _mostly(repeats, _AMOUNT) or _spells_amounts(repeats)
    ):
        return Verdict.MAYBE
    if repeats.rows_each < 1.25:
        if repeats.n_values >= _MANY:
            return Verdict.YES
        return Verdict.LIKELY if repeats.n_values >= 10 else Verdict.MAYBE
    if repeats.follows_people:
        return Verdict.LIKELY
    is_token = not is_text or (_mostly(repeats, r"\d") and _mostly(repeats, f".{{{_LONG}}}"))
    return Verdict.LIKELY if is_token else Verdict.MAYBE


def _is_common_property(repeats: Repeats) -> bool:
    """Whether a value is something that many people have, such as a town or a job."""
    if repeats.follows_people:
        return False
    is_crowded = repeats.follows_people is False and repeats.n_values < _MANY
    return is_crowded or repeats.rows_each > _FEW_ROWS_EACH


def _spells_amounts(repeats: Repeats) -> bool:
    """As a column of numbers does that was read as text, for the sake of one "?"."""
    if not _mostly(repeats, r"^-?[1-9]\d*(\.0)?$", share=0.9):
        return False
    digits = repeats.values.str.strip_suffix(".0")
    numbers = digits.cast(pl.Int64, strict=False).drop_nulls().unique()
    everyone = np.zeros(len(numbers), dtype=np.int64)
    return len(numbers) > FEW_VALUES and Spacing(Repeats.of(numbers, everyone, 1)).is_bunched


def _mostly(repeats: Repeats, pattern: str, share: float = 0.5) -> bool:
    """Whether most of the values of a text column match."""
    specimens = repeats.values.slice(0, _SPECIMENS).to_list()  # In the order of their hashes.
    matches = [re.search(pattern, text[:_MOST_CHARACTERS]) for text in specimens]
    return sum(map(bool, matches)) > share * len(specimens)


def _leaves(
    name: str, column: pl.Series, rows: Numbers
) -> Iterator[tuple[str, pl.Series, Numbers]]:
    """The plain values inside a column, each with its own name and the rows that it came from."""
    if isinstance(column.dtype, pl.Struct):
        for field in column.struct.unnest():
            yield from _leaves(field.name, field.alias(""), rows)
    elif isinstance(column.dtype, pl.List | pl.Array):
        lists = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
        lists = lists.list.head(_MOST_ITEMS)
        lengths = lists.list.len().fill_null(0).to_numpy()
        items = lists.filter(lengths > 0).explode(empty_as_null=False)
        yield from _leaves(name, items, np.repeat(rows, lengths))
    else:
        yield name, column, rows
