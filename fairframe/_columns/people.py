"""Who is a person: the one answer that splits, folds, intervals and privacy limits all use."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairframe._columns.amounts import Numbers, are_written_dates, is_whole
from fairframe._columns.identifiers import (
    GLANCE_ROWS,
    KEY,
    MOST_ROWS_EACH,
    PART_OF_A_NAME,
    PERSON_ID,
    PLACE,
    WRITTEN_VALUES,
    Judge,
    Repeats,
    Spacing,
    is_named,
)
from fairframe._columns.sample import draw_sample, first_rows, objects_as_text
from fairframe._groups.groups import Groups
from fairframe._groups.keys import encode
from fairframe._groups.spec import NamedRoles
from fairframe._options import ADDED_COLUMNS
from fairframe._tables.base import AnyTable
from fairframe._tables.table import open_table

PERSON = "_ff_person"
_MOST_JOINED = 0.1  # Of the rows. Two identifiers can chain everyone into one cluster.
_READ_WHOLE = 50_000  # Rows. Only a whole table shows that everyone has the same number of them.
_LEAST_REPEATS = 20  # With fewer, any column might keep to the groups by luck.


@dataclass(frozen=True)
class People:
    """The columns that say which rows belong together. With none, each row is a person."""

    column: str | None = None  # Says whose row it is.
    shared: tuple[str, ...] = ()  # Other identifiers that repeat, such as a household's.
    placeholders: tuple[tuple[str, object], ...] = ()  # A column, and its value for "nobody".
    # Columns that never repeat. None if the caller has said who a person is.
    serials: tuple[str, ...] | None = None

    @classmethod
    def find(
        cls, table: AnyTable, groups: Groups, roles: NamedRoles, used: tuple[str, ...] = ()
    ) -> "People":
        """The named person, or else the identifiers that repeat, among the columns not `used`.

        A column that is ignored because it is an identifier still says whose a row is.
        """
        if roles.person is not None:
            return cls(roles.person or None)
        taken = {*used, *groups.names, *roles.keep, *roles.categorical, roles.weight, roles.count}
        taken |= {*ADDED_COLUMNS}
        names = [n for n, dtype in table.schema.items() if n not in taken and not dtype.is_nested()]
        head = first_rows(table, [*groups.names, *names], GLANCE_ROWS) if names else pl.DataFrame()
        if head.is_empty():
            return cls(serials=())
        glance = Judge.of(head, groups, head.height)
        names = [c.name for c in head if c.name not in taken and not glance.is_plain_feature(c)]
        if not names:
            return cls(serials=())
        sample, n_rows = head, head.height
        if n_rows == GLANCE_ROWS:
            counts = table.tally(
                groups.columns(table), lambda rows: rows.select(pl.len()).collect()
            )
            n_rows, unread = counts.item(), {*table.schema} - {*names, *groups.names}
            sample = draw_sample(table, n_rows, n_rows if n_rows <= _READ_WHOLE else None, unread)
        judge = Judge.of(sample, groups, n_rows)
        person = cls.among(judge, names)
        judge.people = person.numbers(sample)
        others = [c for c in sample if c.name in names and c.name != person.column]
        serials = tuple(c.name for c in others if c.alias("").n_unique() == len(c))
        repeating = (c for c in others if c.name not in serials and judge.is_identifier(c))
        found = {column.name: _repeats(judge, column) for column in repeating}
        shared = [name for name, (repeats, _) in found.items() if (repeats.counts > 1).any()]
        shared.sort(key=lambda name: -len(found[name][0].counts))
        placeholders = sum((own for _, own in found.values()), person.placeholders)
        return cls(person.column, tuple(shared), placeholders, serials)

    @classmethod
    def among(cls, judge: Judge, names: Iterable[str]) -> "People":
        """The person alone, from some columns of a sample.

        The groups can only rule a column out, so one more of them never brings a person to light.
        """
        best, best_rank = cls(), (0, 0)
        for column in map(judge.sample.get_column, sorted(names)):
            if column.dtype.is_nested() or judge.is_plain_feature(column):
                continue
            as_spelled = Repeats.of(column.alias(""), judge.groups, judge.share)
            is_unique = len(as_spelled.counts) == len(column) and column.dtype != pl.String
            if is_unique or as_spelled.without(as_spelled.is_spike).crosses_groups:
                continue  # That was far less work than making its key.
            repeats, placeholders = _repeats(judge, column)
            rank = _likeness_to_a_person(column.name, repeats), len(repeats.counts)
            if rank[0] and rank > best_rank:
                best, best_rank = cls(column.name, (), placeholders), rank
        return best

    def key(self, table: AnyTable) -> pl.Expr:
        """What the rows of one person share. It is null for a row that is a person of its own."""
        return pl.lit(None).alias(PERSON) if self.column is None else self._key(table, self.column)

    def numbers(self, rows: pl.DataFrame) -> Numbers | None:
        """A number that rows share if a split must keep them together, or None if none do."""
        table, names = open_table(rows), self.shared
        if self.column is not None:
            names = (self.column, *names)
        if not names:
            return None if self.serials is None else _repeated_rows(rows, self.serials)
        people = own = np.arange(rows.height)
        for name in names:
            firsts = _first_with_same(rows.select(self._key(table, name)).to_series())
            joined = firsts if people is own else _join(people, firsts)
            most = max(_MOST_JOINED * rows.height, np.bincount(people).max(initial=0))
            if name == self.column or np.bincount(joined).max(initial=0) <= most:
                people = joined
        return None if (people == own).all() else people

    def _key(self, table: AnyTable, name: str) -> pl.Expr:
        key, dtype = table.column(name), table.schema[name]
        if dtype == pl.Object:
            key, dtype = key.map_batches(objects_as_text, pl.String), pl.String()
        key = encode(key, dtype)
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            key = key.str.strip_chars().replace("", None)
        for value in (value for column, value in self.placeholders if column == name):
            key = pl.when(key != pl.lit(value)).then(key)
        return key.alias(PERSON)


def _repeats(judge: Judge, column: pl.Series) -> tuple[Repeats, tuple[tuple[str, object], ...]]:
    """Those of a column's key, and the placeholders that are left out of them."""
    rows = column.alias("").to_frame("key")
    keys = rows.select(People("key").key(open_table(rows))).to_series()
    repeats = Repeats.of(keys, judge.groups, judge.share)
    if not repeats.is_spike.any():
        return repeats, ()
    is_placeholder = repeats.is_spike & repeats.is_shared  # Someone with many rows has one group.
    placeholders = tuple((column.name, value) for value in repeats.values.filter(is_placeholder))
    return repeats.without(is_placeholder), placeholders


def _likeness_to_a_person(name: str, repeats: Repeats) -> int:
    """0 for a column that is no person's id. Of two that could be, the higher is likelier."""
    n_values, n_repeats = len(repeats.counts), len(repeats.rows) - len(repeats.counts)
    if n_values < 2 or not n_repeats or repeats.crosses_groups:
        return 0
    if is_named(name, PART_OF_A_NAME) or is_named(name, PLACE):  # Strangers share those.
        return 0
    if is_named(name, PERSON_ID):
        return 4
    if n_repeats < _LEAST_REPEATS or repeats.rows_each > MOST_ROWS_EACH:
        return 0
    # As with payslips. It takes ten values to tell that from a table that was made balanced.
    is_regular, is_key = np.bincount(repeats.counts)[2:].max() > n_values / 2, is_named(name, KEY)
    is_many, has_enough = is_regular or n_values > _LEAST_REPEATS, n_values >= 10 or is_key
    if repeats.column.dtype == pl.Binary or repeats.mostly(r"[\d@]"):
        return 3 * ((is_many and not repeats.mostly(WRITTEN_VALUES)) or repeats.mostly("@"))
    if not repeats.column.dtype.is_numeric():
        return 2 if is_regular and has_enough else 0  # Strangers share a name or a job title.
    if not (has_enough and is_whole(repeats.column)):
        return 0
    spacing = Spacing(repeats)
    first, last = spacing.values[[0, -1]]
    could_be_ages = 1 < first < last < 120 or 1900 < first < last < 2100  # Or years of birth.
    is_measured = spacing.is_like_amounts or spacing.collides or are_written_dates(spacing.values)
    is_measured |= spacing.is_banded and (could_be_ages or not is_regular)
    if not is_key and (is_measured or not is_many):
        return 0
    return 3 if is_key or spacing.is_long or spacing.places[-1] < 2 * n_values else 1


def _first_with_same(keys: pl.Series) -> Numbers:
    """For each row, the first that has its key."""
    row = pl.col("row").cast(pl.Int64)
    first = pl.when(pl.col(PERSON).is_null()).then(row).otherwise(row.min().over(PERSON))
    return keys.to_frame(PERSON).with_row_index("row").select(first).to_series().to_numpy()


def _repeated_rows(rows: pl.DataFrame, serials: tuple[str, ...]) -> Numbers | None:
    """Equal rows, if they are far commoner than the columns' few values would make them."""
    columns = [c for c in rows if c.name not in serials and c.dtype != pl.Object]
    hashes = pl.DataFrame(columns).hash_rows()
    n_distinct = hashes.n_unique()
    if n_distinct > rows.height / 1.5 or n_distinct < 100:  # Folds need a hundred to share out.
        return None
    shuffled = pl.DataFrame([c.alias(str(at)).shuffle(seed=at) for at, c in enumerate(columns)])
    by_chance = shuffled.hash_rows().n_unique()
    return _first_with_same(hashes) if n_distinct <= by_chance / 1.5 else None


def _join(people: Numbers, others: Numbers) -> Numbers:
    """Rows that either numbering puts together."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n = len(people)
    links = coo_array((np.ones(n), (people, n + others)), shape=(2 * n, 2 * n))
    return connected_components(links, directed=False)[1][people].astype(np.int64)
