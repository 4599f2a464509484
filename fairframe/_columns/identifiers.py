"""Finds the columns that name a person or a record, rather than describe one.

The values decide, since names are English at best. A name can only add an identifier.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from fairframe._columns.amounts import FEW_LEVELS, Flags, Numbers, are_written_dates, is_whole
from fairframe._groups.groups import Groups
from fairframe._tables.table import open_table

GLANCE_ROWS = 512  # Enough to see each value of an ordinary category several times.
MOST_ROWS_EACH = 60  # Of one person: a year of weekly payslips.
_FEW_ROWS_EACH = 8  # A value that more rows of several groups share is a property, such as a town.
_SELDOM = 4  # Rows for each value, as when a family shares one.
_SLIPS = 0.1  # Of the clashes that chance predicts. A person's group is sometimes misrecorded.
_SURE = 7  # Chance avoids so many expected events once in a thousand columns.
# A sample of n rows held up to 4.3 √n values once, for offences, diagnoses and specialties in
# public tables, and over 6 √n for names, streets and cabins.
_NEW_VALUES = 4.5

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
# Patterns for `is_named`.
_KEYS = "(ids?|idx|key|nbr|no|nr|num|number|[gu]uid|code|ref|reference)"
_PEOPLE = (
    "(account|adviser|agent|applicant|borrower|candidate|client|cust(omer)?|defendant|doctor|"
    "driver|emp(loyee)?|hh|household|individual|kin|manager|member|officer|participant|passenger|"
    "patient|person|respondent|staff|student|subject|supervisor|teacher|user|worker)"
)
_CONTACTS = "(name|email|phone|mobile|ssn|iban|passport)"
PERSON_ID = rf"\b{_PEOPLE}(id| {_KEYS})$|\bid {_PEOPLE}$"
PART_OF_A_NAME = r"(first|last|given|family|middle|maiden|sur|fore) ?names?$|name ?(first|last)$"
PLACE = r"\b((zip|post|postal) ?code|zip|tract)$"
_PAPERS = "(badge|invoice|licen[cs]e|receipt|serial|ticket)"
KEY = rf"\b({_KEYS}|{_PAPERS})$|^(id\b|index$|rowid$|unnamed 0$)"
_CONTACT = rf"(^|\b({_PEOPLE}|full) ?){_CONTACTS}( {_KEYS})?$|\baddress$"
_PERSONAL = rf"{PERSON_ID}|{PART_OF_A_NAME}|{_CONTACT}|^((loan|case|line) )?{_PEOPLE}$"


def is_named(name: str, pattern: str) -> bool:
    """Whether a name matches, as lower-case words with spaces between them.

    >>> [is_named(name, PERSON_ID) for name in ("PassengerId", "patient_nbr", "userid", "paid")]
    [True, True, True, False]
    """
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)
    return bool(re.search(pattern, " ".join(words).lower()))


def is_named_as_code(name: str) -> bool:
    """For a column that is not an identifier, such as `admission_type_id` or `zip`."""
    return is_named(name, r"\b(id|code|cd|type|category|zip|zipcode|postcode)$")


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
        is_kept = np.repeat(~is_dropped, self.counts)
        rows, groups = self.rows[is_kept], self.groups[:, is_kept]
        return Repeats(self.column, self.counts[~is_dropped], rows, groups, self.share)

    @property
    def is_spike(self) -> Flags:
        """Marks up to three values that are far commoner than the rest, as "unknown" can be."""
        fourth = np.partition(self.counts, -4)[-4] if len(self.counts) >= 4 else np.inf
        return self.counts > 3 * fourth + 2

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

    @property
    def is_shared(self) -> Flags:
        """For each value, whether rows of two groups hold it."""
        return np.logical_or.reduceat(self._is_clash.any(axis=0), self.starts)

    @property
    def follows_a_group(self) -> bool:
        """Whether a value's rows agree on some sensitive column, far beyond chance."""
        return bool((self._is_clash.sum(axis=1) <= _SLIPS * (self._by_chance - _SURE)).any())

    @property
    def crosses_groups(self) -> bool:
        """Whether they differ in some sensitive column, as one person's rows would not."""
        return bool((self._is_clash.sum(axis=1) > _SLIPS * self._by_chance).any())

    @cached_property
    def _is_clash(self) -> Flags:
        """Where a row has the value of the row before it, and another group."""
        before = np.roll(self.groups, 1, axis=1)
        is_clash = (self.groups != before) & (np.minimum(self.groups, before) >= 0)
        is_clash[:, self.starts] = False
        return is_clash

    @property
    def _by_chance(self) -> np.ndarray:
        """For each sensitive column: the clashes of as many rows, paired at random."""
        return _chances_of_a_clash(self.groups) * (len(self.rows) - len(self.counts))

    def mostly(self, pattern: str) -> bool:
        """Whether the column is text, and most of a few of its values match."""
        specimens = self.values.slice(0, 32).to_list() if self.column.dtype == pl.String else []
        matches = [re.search(pattern, text[:100].strip()) for text in specimens]
        return sum(map(bool, matches)) > len(specimens) / 2


def _chances_of_a_clash(groups: Numbers) -> np.ndarray:
    shares = (np.bincount(codes + 1)[1:] / max(len(codes), 1) for codes in groups)
    return np.array([share.sum() ** 2 - share @ share for share in shares])


class Spacing:
    """How two or more whole numbers lie: issued from a range, or bunched as amounts are."""

    def __init__(self, repeats: Repeats) -> None:
        by_size = repeats.values.arg_sort().to_numpy()
        self.repeats, values = repeats, repeats.values.gather(by_size)
        self.groups = repeats.groups[:, repeats.starts[by_size]]  # Of each value, from the least.
        self.values = values.cast(pl.Float64).to_numpy()
        exact = values.cast(pl.Int128, strict=False).diff()  # Floats lose the gaps of long numbers.
        gaps = exact.slice(1).cast(pl.Int64, strict=False).fill_null(2**62).to_numpy()
        self.step = max(int(np.gcd.reduce(gaps)), 1)
        self.places = np.append(0, np.cumsum(gaps / self.step))
        # If values were measured: how many two people would hold, and two of different groups.
        window = min(8, len(gaps))  # Values over which a density is taken.
        taken = window / (self.places[window:] - self.places[:-window]).clip(min=window)
        self.n_held_twice = np.mean(taken * (1 + taken) / 2) * len(self.places)
        self.n_shared = self.n_held_twice * np.diff(self.groups).any(axis=0).mean()

    @property
    def is_issued(self) -> bool:
        """Whether they lie so close that chance would have repeated some, or skipped some."""
        n_rows, n_values, n_places = len(self.repeats.rows), len(self.places), self.places[-1] + 1
        surprises = [  # What there is, and what chance would give.
            (n_rows - n_values, self.n_held_twice),
            (self.repeats.is_shared.sum(), self.n_shared),
            (n_places - n_values, n_places * np.exp(-n_rows / n_places)),
        ]
        return any(found <= _SLIPS * (by_chance - _SURE) for found, by_chance in surprises)

    @property
    def collides(self) -> bool:
        """Whether different people hold one value about as often as chance has it."""
        return bool(self.repeats.is_shared.sum() >= max(1, self.n_shared / 3))

    @property
    def is_banded(self) -> bool:
        """Whether a sensitive column has long runs along the values, as an age band has."""
        n_runs = np.count_nonzero(np.diff(self.groups), axis=1) + 1
        return bool((n_runs < _chances_of_a_clash(self.groups) * len(self.values) / 3).any())

    @property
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
        """Of nine digits or more, or all of one width of seven or more. Amounts seldom are."""
        least, middle, most = (len(str(int(n))) for n in np.quantile(abs(self.values), [0, 0.5, 1]))
        return middle >= 9 or least == most >= 7

    @property
    def are_moments(self) -> bool:
        """The years 1999 to 2036 in seconds since 1970, or in thousandths of those, and so on."""
        first, last = self.values[[0, -1]]
        return any(9.4e8 * unit < first < last < 2.1e9 * unit for unit in (1, 1e3, 1e6, 1e9))


@dataclass
class Judge:
    """Judges the columns of a sample, which is `share` of its table and in random order."""

    sample: pl.DataFrame
    share: float
    groups: Numbers  # (sensitive columns, rows).
    people: Numbers | None = None  # Each row's, once they are known.
    _is_plain: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, sample: pl.DataFrame, groups: Groups, n_rows: int) -> "Judge":
        keys = sample.select(groups.columns(open_table(sample)))
        spelled = keys.with_columns(pl.col(pl.String).str.strip_chars().str.to_lowercase())
        codes = spelled.select(pl.all().rank("dense").fill_null(0).cast(pl.Int64) - 1)
        return cls(sample, sample.height / n_rows, codes.to_numpy().T)

    def is_plain_feature(self, column: pl.Series) -> bool:
        """What a glance settles: fractions, dates, and values that recur in every group."""
        if (name := column.name) not in self._is_plain:
            first = column.slice(0, GLANCE_ROWS).alias("")
            self._is_plain[name] = not (first.dtype.is_nested() or _could_identify(first))
            if not (self._is_plain[name] or first.dtype.is_nested() or is_named(name, _PERSONAL)):
                repeats = Repeats.of(first, self.groups, 1)
                repeats = repeats.without(repeats.is_spike)
                is_crowded = 2 <= len(repeats.counts) < len(repeats.rows) / 4
                self._is_plain[name] = is_crowded and repeats.crosses_groups
        return self._is_plain[name]

    def is_identifier(self, column: pl.Series) -> bool:
        """A nested column is one if any part of it is."""
        parts = leaves(column.name, column.alias(""), np.arange(len(column)))
        return not self.is_plain_feature(column) and any(self._identifies(*part) for part in parts)

    def _identifies(self, name: str, column: pl.Series, rows: Numbers) -> bool:
        if not _could_identify(column):
            return False
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
            if self.people is not None:  # A person counts once for each of their values.
                is_first = first_of_each(self.people[rows], column)
                column, rows = column.filter(is_first), rows[is_first]
        elif column.dtype.is_float():
            column = column.set(~column.is_finite(), None)
        repeats = Repeats.of(column, self.groups[:, rows], self.share)
        repeats = repeats.without(repeats.is_spike)
        n_values, n_rows = len(repeats.counts), len(repeats.rows)
        if n_values < 3:
            return False
        is_personal = is_named(name, _PERSONAL) and (n_values >= 10 or repeats.follows_a_group)
        is_seldom_shared = repeats.rows_each <= (_SELDOM if n_values >= 100 else 2)
        is_key = is_named(name, KEY) and is_seldom_shared
        if is_personal or is_key or repeats.mostly(r"[^@\s]@[^@\s]+\.\w"):
            return True
        # Too few to stand for people, of whom a tiny table has few as well.
        if n_values <= min(FEW_LEVELS, max(n_rows / 8, min(n_rows / 2, 10))):
            return False
        return self._are_issued(repeats, rows) if column.dtype.is_numeric() else _are_names(repeats)

    def _are_issued(self, repeats: Repeats, rows: Numbers) -> bool:
        """Whether whole numbers were handed out, rather than measured."""
        if repeats.rows_each > _FEW_ROWS_EACH and not repeats.follows_a_group:
            return False
        spacing = Spacing(repeats)
        if are_written_dates(spacing.values) or (spacing.are_moments and spacing.step % 60 == 0):
            return False
        if spacing.is_issued or spacing.is_like_amounts or spacing.are_moments:
            return spacing.is_issued
        if repeats.follows_a_group and not (spacing.collides or spacing.is_banded):
            return True
        is_short = abs(spacing.values).max() < 10**8  # Then it may be an amount that lies evenly.
        return spacing.is_long and not (is_short and self._goes_with_others(repeats.column, rows))

    def _goes_with_others(self, column: pl.Series, rows: Numbers) -> bool:
        """Whether another number rises or falls with these, weakly but beyond chance."""
        others = (other.alias("")[rows] for other in self.sample if other.dtype.is_numeric())
        pairs = (pl.corr(pl.lit(column), pl.lit(other), method="spearman") for other in others)
        least = 0.15 + 3 / column.count() ** 0.5
        return any(least < abs(pl.select(pair).item() or 0) < 0.9999 for pair in pairs)


def _could_identify(column: pl.Series) -> bool:
    """Text, bytes and whole numbers can."""
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Binary)
    return is_text or (column.dtype.is_numeric() and is_whole(column))


def _are_names(repeats: Repeats) -> bool:
    """Whether text or bytes, of more than a few values, each stand for someone."""
    if repeats.mostly(WRITTEN_VALUES) or _spells_amounts(repeats):
        return False
    counts, n_rows = repeats.counts, len(repeats.rows)
    is_code = repeats.column.dtype == pl.Binary or repeats.mostly(r"\d")
    # People have about as many rows as each other. Towns, which can follow a group too, do not.
    is_even = counts.std() < counts.mean() and repeats.rows_each <= MOST_ROWS_EACH
    if repeats.follows_a_group and (is_code or is_even):
        return True
    # The share of rows whose value occurs once is the chance that the next is new (Good 1953).
    keeps_being_new = (counts == 1).sum() > min(_NEW_VALUES * np.sqrt(n_rows), 0.8 * n_rows)
    # Many people share a postcode or a product's, however long the tail.
    keeps_being_new &= len(counts) >= 10 and not (is_code and repeats.rows_each > _FEW_ROWS_EACH)
    # Siblings share their next of kin, so that no value need occur just once.
    return bool(keeps_being_new or (repeats.rows_each <= _SELDOM and len(counts) >= 100))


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
