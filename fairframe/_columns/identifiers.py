"""Finds the columns that name a person or a record, rather than describe one.

The values say how strong a hint the name must give. Most identifiers need none, since names are
English at best.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np
import polars as pl

from fairframe._columns.amounts import (
    EXACT,
    FEW_LEVELS,
    Flags,
    Numbers,
    are_written_dates,
    is_whole,
)
from fairframe._groups.groups import Groups
from fairframe._tables.table import open_table

GLANCE_ROWS = 512  # Enough to see each value of an ordinary category several times.
_FEW_ROWS_EACH = 8  # A value that more rows share is a property, such as a town.
_LONG = 7  # Digits, from which an amount of one fixed width is unusual.
_LONGEST_AMOUNT = 8  # Digits.
_SLIPS = 0.1  # Of the clashes that chance predicts. A person's group is sometimes misrecorded.
_SURE = 7  # Chance avoids so many expected events once in a thousand columns.
# A sample of n rows held up to 4.3 √n values once, for offences, diagnoses and specialties in
# public tables, and over 6 √n for names, streets and cabins.
_NEW_VALUES = 4.5
_SPECIMENS = 32  # Values that are held against a pattern.
_SECONDS = 9.4e8, 2.1e9  # Since 1970: the years 1999 to 2036.

_EMAIL = r"[^@\s]@[^@\s]+\.\w"
_MONEY = r"([$€£¥₹]|[A-Z]{3} )"
WRITTEN_VALUES = "|".join(
    [
        r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|\D{3,9})[-/. ]\d{2,4})($|,?[ T]\d\d?:)",
        r"^(\w{3,9},? )?[^\W\d]{3,9}\.? \d\d?, \d{4}",  # March 05, 2014
        r"^\d{1,3}:\d\d(:\d\d(\.\d+)?)?( ?[APap][Mm])?$",
        rf"^[-+]?({_MONEY} ?\d{{1,3}}([,. ]?\d{{3}})?|[$€£¥₹] ?\d+)([,. ]\d{{3}})*([.,]\d\d?)?$",
        r"^-?[\d,. ]+ ?([$€£%]| [A-Za-z]{1,3})$",
        # A long whole number that pandas once held as a float ends in ".0", and is no amount.
        r"^(?!\d{7,}\.0$)[-+]?(\d+(,\d{3})*\.\d{1,6}|\d+(\.\d{3})*,\d{1,3}|\d{1,3}(,\d{3})+)$",
        r"^[A-Z]\d\d\.\w{1,4}$",  # A diagnosis, as ICD-10 writes it.
    ]
)


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_KEYS = _set("id ids idx key nbr no nr num number guid uuid code ref reference")
_DOCUMENTS = _set("address badge invoice licence license name receipt serial ticket")
_PEOPLE = _set(
    "account adviser agent applicant borrower candidate client customer cust defendant doctor "
    "driver emp employee hh household individual kin manager member officer participant passenger "
    "patient person respondent staff student subject supervisor teacher user worker"
)
_PERSONAL = _set("email phone mobile ssn iban passport surname forename username")
_NAME_PARTS = _set("first last full given family middle maiden")
_FEATURES = _set(
    "age amount balance bonus category cents city cost count country county date day department "
    "fee grade income item job limit pay per postal postcode premium price product rank rent "
    "revenue salary score shop store time timestamp title total type value wage weight year zip "
    "zipcode"
)
_CODES = _set("id code cd type category zip zipcode postcode")


class Hint(IntEnum):
    """How strongly a name says "identifier"."""

    FEATURE = -1
    NONE = 0
    KEY = 1
    PERSON = 2


def hint_of(name: str) -> Hint:
    """
    >>> [hint_of(name).name for name in ("NAME LAST", "claimNo", "price_index", "x")]
    ['PERSON', 'KEY', 'FEATURE', 'NONE']
    """
    words = _words(name)
    if is_named_as_person_id(name) or is_named_as_part_of_a_name(name):
        return Hint.PERSON
    if not _FEATURES.isdisjoint(words):
        return Hint.FEATURE
    *_, before, last = "", "", *words
    is_theirs = before in {"", *_PEOPLE} and last in {"name", *_PERSONAL}
    is_contact = before in _PEOPLE | _PERSONAL and last in {"address", *_KEYS}
    if is_theirs or is_contact or last.removesuffix("name") in _PEOPLE:
        return Hint.PERSON
    is_row_number = " ".join(words) in ("index", "rowid", "unnamed 0")
    is_key = last in _KEYS | _DOCUMENTS or words[:1] == ["id"] or is_row_number
    return Hint.KEY if is_key else Hint.NONE


def is_named_as_person_id(name: str) -> bool:
    """Such as `patient_nbr`, `id_customer` or `userid`."""
    *_, before, last = "", "", *_words(name)
    is_one_word = last.endswith("id") and last.removesuffix("id") in _PEOPLE
    return (
        is_one_word or (before in _PEOPLE and last in _KEYS) or (before == "id" and last in _PEOPLE)
    )


def is_named_as_part_of_a_name(name: str) -> bool:
    """Such as `NAME LAST`, `middle_names` or `firstname`."""
    letters = "".join(_words(name)).removesuffix("s")
    return any(letters.endswith((f"{part}name", f"name{part}")) for part in _NAME_PARTS)


def is_named_as_code(name: str) -> bool:
    """For a column that is not an identifier, such as `admission_type_id` or `zip`."""
    return not _CODES.isdisjoint(_words(name)[-1:])


def _words(name: str) -> list[str]:
    """
    >>> _words("PassengerId"), _words("patient_nbr"), _words("userID")
    (['passenger', 'id'], ['patient', 'nbr'], ['user', 'id'])
    """
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


@dataclass(frozen=True)
class Repeats:
    """How a column's values repeat, in a sample that is `share` of its table. Null is no value."""

    column: pl.Series
    counts: Numbers  # Of each value.
    rows: Numbers  # The column's rows, value by value.
    groups: Numbers  # (sensitive columns, those rows). -1 is null.
    share: float

    @classmethod
    def of(cls, column: pl.Series, groups: Numbers, share: float) -> "Repeats":
        hashes = column.to_frame().hash_rows().to_numpy()  # `Series.hash` costs a whole query.
        rows = np.argsort(hashes)
        if column.has_nulls():
            rows = rows[column.is_not_null().to_numpy()[rows]]
        hashes, is_edge = hashes[rows], np.ones(len(rows) + 1, dtype=bool)
        is_edge[1:-1] = hashes[1:] != hashes[:-1]
        return cls(column, np.diff(is_edge.nonzero()[0]), rows, groups[:, rows], share)

    def without(self, is_dropped: Flags) -> "Repeats":
        """`is_dropped` has a flag for each value."""
        if not is_dropped.any():
            return self
        is_kept = np.repeat(~is_dropped, self.counts)
        rows, groups = self.rows[is_kept], self.groups[:, is_kept]
        return Repeats(self.column, self.counts[~is_dropped], rows, groups, self.share)

    @property
    def is_spike(self) -> Flags:
        """Marks up to three values that are far commoner than the rest, as "unknown" can be."""
        if len(self.counts) < 4:
            return np.zeros(len(self.counts), dtype=bool)
        return self.counts > 3 * np.partition(self.counts, -4)[-4] + 2

    @cached_property
    def starts(self) -> Numbers:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def values(self) -> pl.Series:
        return self.column[self.rows[self.starts]]

    @cached_property
    def rows_each(self) -> float:
        """How many rows of the whole table hold the value of an average row."""
        return 1 + float(self.counts @ (self.counts - 1)) / len(self.rows) / self.share

    @cached_property
    def is_shared(self) -> Flags:
        """For each value, whether rows of two groups hold it."""
        return np.logical_or.reduceat(self._is_clash.any(axis=0), self.starts)

    @property
    def follows_a_group(self) -> bool:
        """Whether a value's rows agree on some sensitive column, far beyond chance."""
        clashes, by_chance = self._clashes
        return bool((clashes <= _SLIPS * (by_chance - _SURE)).any())

    @property
    def crosses_groups(self) -> bool:
        """Whether they differ in some sensitive column, as one person's rows would not."""
        clashes, by_chance = self._clashes
        return bool((clashes > _SLIPS * by_chance).any())

    @cached_property
    def _is_clash(self) -> Flags:
        """Where a row has the value of the row before it, and another group."""
        before = np.roll(self.groups, 1, axis=1)
        is_clash = (self.groups != before) & (np.minimum(self.groups, before) >= 0)
        is_clash[:, self.starts] = False
        return is_clash

    @cached_property
    def _clashes(self) -> tuple[Numbers, np.ndarray]:
        """For each sensitive column: their number, and that for rows paired at random."""
        n_pairs = len(self.rows) - len(self.counts)
        return self._is_clash.sum(axis=1), _chances_of_a_clash(self.groups) * n_pairs

    def mostly(self, pattern: str) -> bool:
        """Whether the column is text, and most of its values match."""
        if self.column.dtype != pl.String:
            return False
        specimens = self.values.slice(0, _SPECIMENS).to_list()  # In the order of their hashes.
        matches = [re.search(pattern, text[:100].strip()) for text in specimens]
        return sum(map(bool, matches)) > len(specimens) / 2


def _chances_of_a_clash(groups: Numbers) -> np.ndarray:
    shares = (np.bincount(codes + 1)[1:] / max(len(codes), 1) for codes in groups)
    return np.array([share.sum() ** 2 - share @ share for share in shares])


class Spacing:
    """How two or more whole numbers lie: issued from a range, or bunched as amounts are."""

    def __init__(self, repeats: Repeats) -> None:
        self.repeats = repeats
        by_size = repeats.values.arg_sort().to_numpy()
        self.rows = repeats.rows[repeats.starts[by_size]]  # One for each value, from the least.
        self.groups = repeats.groups[:, repeats.starts[by_size]]
        values = repeats.values.gather(by_size)
        self.values = values.cast(pl.Float64).to_numpy()
        gaps = np.diff(self.values).astype(np.int64) if abs(self.values).max() < EXACT else None
        if gaps is None:  # Floats lose the gaps between long numbers.
            exact = values.cast(pl.Int128, strict=False).diff().slice(1)
            gaps = exact.cast(pl.Int64, strict=False).fill_null(2**62).to_numpy()
        self.step = max(int(np.gcd.reduce(gaps)), 1)
        self.places = np.append(0, np.cumsum(gaps / self.step))

    @cached_property
    def _collisions(self) -> tuple[float, float]:
        """If values were measured: how many two people would hold, and two of different groups."""
        window = min(8, len(self.places) - 1)  # Values over which a density is taken.
        taken = window / (self.places[window:] - self.places[:-window]).clip(min=window)
        expected = float(np.mean(taken * (1 + taken) / 2)) * len(self.places)
        # People with neighbouring values show how often two with one value would differ in group.
        return expected, expected * float(np.mean(np.diff(self.groups).any(axis=0)))

    @property
    def is_issued(self) -> bool:
        """Whether they lie so close that chance would have repeated some, or skipped some."""
        repeats, (in_all, across_groups) = self.repeats, self._collisions
        n_rows, n_values, n_places = len(repeats.rows), len(self.places), self.places[-1] + 1
        surprises = [  # What there is, and what chance would give.
            (n_rows - n_values, in_all),
            (repeats.is_shared.sum(), across_groups),
            (n_places - n_values, n_places * np.exp(-n_rows / n_places)),
        ]
        return any(found <= _SLIPS * (by_chance - _SURE) for found, by_chance in surprises)

    @property
    def collides(self) -> bool:
        """Whether different people hold one value about as often as chance has it."""
        return bool(self.repeats.is_shared.sum() >= max(1, self._collisions[1] / 3))

    @property
    def is_banded(self) -> bool:
        """Whether a sensitive column has long runs along the values, as an age band has."""
        n_changes = np.count_nonzero(np.diff(self.groups), axis=1)
        return bool((n_changes + 1 < _chances_of_a_clash(self.groups) * len(self.rows) / 3).any())

    @cached_property
    def is_like_amounts(self) -> bool:
        """Round, or in one heap with thin tails. Issued numbers lie evenly, or in batches."""
        if self.step > 1 and np.mean(self.values % 10 == 0) > 0.5:
            return True
        n = len(self.places)
        low, first, third, high = np.quantile(self.places, [0.02, 0.25, 0.75, 0.98])
        if high - low < (2.1 + 3 / np.sqrt(n)) * (third - first):  # 1.92 if even, 3.04 if normal.
            return False
        run = max(n // 32, 8)
        widths = np.log(np.diff(self.places[::run]).clip(min=1))
        left, right = np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1]
        deepest_valley = (widths - np.maximum(left, right)).max(initial=0)
        return bool(deepest_valley < 1.5 + 3 / np.sqrt(run))

    @property
    def is_long(self) -> bool:
        """Longer than amounts are, or long and all of one width."""
        least, middle, most = (len(str(int(n))) for n in np.quantile(abs(self.values), [0, 0.5, 1]))
        return middle > _LONGEST_AMOUNT or (least == most >= _LONG)

    @property
    def are_moments(self) -> bool:
        """Seconds since 1970, or their thousandths, millionths or billionths."""
        (low, high), (first, last) = _SECONDS, self.values[[0, -1]]
        return any(low * unit < first < last < high * unit for unit in (1, 1e3, 1e6, 1e9))


@dataclass
class Judge:
    """Judges the columns of a sample, which is `share` of its table and in random order."""

    sample: pl.DataFrame
    share: float
    groups: Numbers  # (sensitive columns, rows).
    label: pl.Series | None = None
    people: Numbers | None = None  # Each row's, once they are known.
    _is_plain: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def of(
        cls, sample: pl.DataFrame, groups: Groups, n_rows: int, label: pl.Series | None = None
    ) -> "Judge":
        keys = sample.select(groups.columns(open_table(sample)))
        spelled = keys.with_columns(pl.col(pl.String).str.strip_chars().str.to_lowercase())
        codes = (
            spelled.select(pl.all().rank("dense").fill_null(0)).to_numpy().T.astype(np.int64) - 1
        )
        return cls(sample, sample.height / n_rows, codes, label)

    def is_plain_feature(self, column: pl.Series) -> bool:
        """What a glance settles: fractions, dates, and values that recur in every group."""
        if column.name not in self._is_plain:
            self._is_plain[column.name] = self._glance(
                column.name, column.slice(0, GLANCE_ROWS).alias("")
            )
        return self._is_plain[column.name]

    def _glance(self, name: str, column: pl.Series) -> bool:
        dtype = column.dtype
        if dtype.is_nested() or dtype.is_temporal() or dtype in (pl.Boolean, pl.Null):
            return not dtype.is_nested()
        if dtype.is_numeric() and not is_whole(column):
            return True
        repeats = Repeats.of(column, self.groups, 1)
        repeats = repeats.without(repeats.is_spike)
        is_crowded = 2 <= len(repeats.counts) < len(repeats.rows) / 4
        return is_crowded and hint_of(name) < Hint.PERSON and repeats.crosses_groups

    def vouches(self, name: str) -> bool:
        """Whether anything speaks for a person's id that merely has nothing against it."""
        column = self.sample.get_column(name)
        repeats = Repeats.of(column.alias(""), self.groups, self.share)
        return repeats.follows_a_group or self.is_identifier(column)

    def is_identifier(self, column: pl.Series) -> bool:
        """A nested column is one if any part of it is."""
        if self.is_plain_feature(column):
            return False
        for name, leaf, rows in leaves(column.name, column.alias(""), np.arange(len(column))):
            needed = self._hint_needed(leaf, rows)
            if needed is not None and hint_of(name) >= needed:
                return True
        return False

    def _hint_needed(self, column: pl.Series, rows: Numbers) -> Hint | None:
        """The weakest hint with which a column is an identifier, or None if it never is."""
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
            if self.people is not None:  # A person counts once for each of their values.
                is_first = first_of_each(self.people[rows], column)
                column, rows = column.filter(is_first), rows[is_first]
        elif column.dtype != pl.Binary and not (column.dtype.is_numeric() and is_whole(column)):
            return None
        elif column.dtype.is_float():
            column = column.set(~column.is_finite(), None)
        repeats = Repeats.of(column, self.groups[:, rows], self.share)
        repeats = repeats.without(repeats.is_spike)
        n_values, n_rows = len(repeats.counts), len(repeats.rows)
        if n_values < 3:
            return None
        if repeats.mostly(_EMAIL):
            return Hint.FEATURE
        # Too few to stand for people, of whom a tiny table has few as well.
        if n_values <= min(FEW_LEVELS, max(n_rows / 8, min(n_rows / 2, 10))):
            return Hint.PERSON if n_values >= 10 or repeats.follows_a_group else None
        return self._of_numbers(repeats, rows) if column.dtype.is_numeric() else _of_text(repeats)

    def _of_numbers(self, repeats: Repeats, rows: Numbers) -> Hint:
        if repeats.rows_each > _FEW_ROWS_EACH and not repeats.follows_a_group:
            return Hint.PERSON
        spacing = Spacing(repeats)
        if are_written_dates(spacing.values) or (spacing.are_moments and spacing.step % 60 == 0):
            return Hint.KEY
        if spacing.is_issued:
            return Hint.FEATURE
        if spacing.is_like_amounts:
            return Hint.KEY if spacing.is_long or repeats.rows_each < 1.1 else Hint.PERSON
        is_personal = repeats.follows_a_group and not (spacing.collides or spacing.is_banded)
        if spacing.are_moments or not (spacing.is_long or is_personal):
            return Hint.KEY
        # A serial number rises with years and with other serials, so whole numbers count only
        # against one that is short enough for an amount, and is no person's own.
        is_short = abs(spacing.values).max() < 10**_LONGEST_AMOUNT and not is_personal
        others = [ranks for whole, ranks in self._measures if is_short or not whole]
        if _goes_with(others, rows[spacing.rows], spacing.groups[0] + 1):
            return Hint.KEY
        return Hint.FEATURE if spacing.is_long else Hint.NONE

    @cached_property
    def _measures(self) -> list[tuple[bool, np.ndarray]]:
        """Whether each number is whole, and its ranks. The label counts as a fraction."""
        found = [(is_whole(c.alias("")), c.alias("")) for c in self.sample if c.dtype.is_numeric()]
        if self.label is not None:
            found.append((False, self.label.to_physical()))
        return [(whole, c.rank().fill_null(len(c) / 2).to_numpy()) for whole, c in found]


def _goes_with(others: list[np.ndarray], in_order: Numbers, groups: Numbers) -> bool:
    """Whether one of some columns rises or falls along some rows, within their groups."""

    def centered(values: np.ndarray) -> np.ndarray:
        return values - np.bincount(groups, values)[groups] / np.bincount(groups)[groups]

    places = centered(np.arange(len(groups)))
    least = 0.15 + 3 / len(groups) ** 0.5  # A weak correlation, and three standard errors.
    along = (ranks[in_order] for ranks in others)
    measures = (centered(ranks) for ranks in along if not (np.diff(ranks) > 0).all())  # Itself.
    return any(
        abs(places @ ranks) > least * np.linalg.norm(places) * np.linalg.norm(ranks)
        for ranks in measures
    )


def _of_text(repeats: Repeats) -> Hint:
    """Text or bytes of more than a few values."""
    is_common = repeats.rows_each > _FEW_ROWS_EACH
    if repeats.mostly(WRITTEN_VALUES) or _spells_amounts(repeats):
        return Hint.PERSON if is_common else Hint.KEY
    is_code = repeats.column.dtype == pl.Binary or repeats.mostly(r"\d")
    if is_code and repeats.follows_a_group:
        return Hint.FEATURE
    # The share of rows whose value occurs once is the chance that the next is new (Good 1953).
    n_rows, n_once = len(repeats.rows), np.count_nonzero(repeats.counts == 1)
    keeps_being_new = n_once > min(_NEW_VALUES * np.sqrt(n_rows), 0.8 * n_rows)
    # Siblings share their next of kin, so that no value need occur just once.
    is_seldom_shared = repeats.rows_each <= _FEW_ROWS_EACH / 2 and len(repeats.counts) >= 100
    # Many people share a postcode or a product's, however long the tail. So they do a surname.
    if (keeps_being_new and not (is_code and is_common)) or is_seldom_shared:
        return Hint.FEATURE if len(repeats.counts) >= 10 else Hint.KEY
    if repeats.follows_a_group:
        return Hint.NONE
    return Hint.PERSON if is_common or len(repeats.counts) < 100 else Hint.KEY


def _spells_amounts(repeats: Repeats) -> bool:
    """As a column of numbers does that was read as text, for the sake of one "?"."""
    if not repeats.mostly(r"^-?[1-9]\d*(\.0)?$"):
        return False
    digits = repeats.values.str.strip_suffix(".0")
    numbers = digits.cast(pl.Int64, strict=False).drop_nulls().unique()
    distinct = Repeats.of(numbers, np.zeros((1, len(numbers)), dtype=np.int64), 1)
    return len(numbers) > FEW_LEVELS and Spacing(distinct).is_like_amounts


def first_of_each(people: Numbers, column: pl.Series) -> Flags:
    """Marks the first row in which a person has a value."""
    pairs = pl.DataFrame({"person": people, "value": column})
    return pairs.hash_rows().is_first_distinct().to_numpy()


def leaves(name: str, column: pl.Series, rows: Numbers) -> Iterator[tuple[str, pl.Series, Numbers]]:
    """The plain values inside a column, each with its own name and the rows that it came from."""
    if isinstance(column.dtype, pl.Struct):
        for part in column.struct.unnest():
            yield from leaves(part.name, part.alias(""), rows)
    elif isinstance(column.dtype, pl.List | pl.Array):
        lists = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
        lists = lists.list.head(32)  # So that an embedding costs no more than a basket.
        lengths = lists.list.len().fill_null(0).to_numpy()
        items = lists.filter(lengths > 0).explode(empty_as_null=False)
        yield from leaves(name, items, np.repeat(rows, lengths))
    else:
        yield name, column, rows
