"""Who is a person: the one answer that splits, folds, intervals and privacy limits all use."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairframe._columns.identifiers import Judge, group_numbers
from fairframe._columns.repeats import Numbers, Repeats
from fairframe._columns.sample import draw_sample
from fairframe._groups.groups import Groups
from fairframe._groups.keys import encode
from fairframe._groups.spec import NamedRoles
from fairframe._groups.tally import count_rows
from fairframe._tables.base import AnyTable
from fairframe._tables.table import open_table

PERSON = "_ff_person"
_MOST_JOINED = 0.1  # Of the rows. Two identifiers can chain everyone into one cluster.


@dataclass(frozen=True)
class People:
    """The columns that say which rows belong together. With none, each row is a person."""

    column: str | None = None  # Says whose row it is.
    shared: tuple[str, ...] = ()  # Other identifiers that repeat, such as a household's.
    placeholders: tuple[tuple[str, object], ...] = ()  # A column, and its value for "nobody".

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
        suspects = [name for name in table.schema if name not in taken]
        if not suspects:
            return cls()
        n_rows = int(table.tally(groups.columns(table), count_rows)["_ff_n"].sum())
        if not n_rows:
            return cls()
        sample = draw_sample(table, n_rows, without={*table.schema} - {*suspects, *groups.names})
        numbers = group_numbers(sample, groups)
        judge = Judge(sample, sample.height / n_rows, numbers, pl.Series(numbers))
        found, placeholders = {}, []
        for name in [c.name for c in sample if c.name in suspects and judge.is_identifier(c)]:
            keys = sample.select(cls(name).key(open_table(sample))).to_series()
            repeats = Repeats.of(keys, numbers, judge.share)
            if not repeats.n_values:
                continue
            # Someone with very many rows is a spike too, but of one group.
            is_placeholder = repeats.is_spike & repeats.is_shared
            placeholders += [(name, value) for value in repeats.values.filter(is_placeholder)]
            repeats = repeats.without(is_placeholder)
            if repeats.n_values < repeats.n_rows:
                found[name] = repeats
        names = sorted(found, key=lambda n: (not found[n].follows_people, -found[n].n_values))
        if names and found[names[0]].follows_people is not False:
            return cls(names[0], tuple(names[1:]), tuple(placeholders))
        return cls(None, tuple(names), tuple(placeholders))

    def key(self, table: AnyTable) -> pl.Expr:
        """What the rows of one person share. It is null for a row that is a person of its own."""
        return pl.lit(None).alias(PERSON) if self.column is None else self._key(table, self.column)

    def numbers(self, rows: pl.DataFrame) -> Numbers | None:
        """A number that rows share if a split must keep them together, or None if none do."""
        table, names = open_table(rows), self.shared
        if self.column is not None:
            names = (self.column, *names)
        people = own = np.arange(rows.height)
        for name in names:
            firsts = _first_rows(rows.select(self._key(table, name)).to_series())
            joined = firsts if people is own else _join(people, firsts)
            most = max(_MOST_JOINED * rows.height, np.bincount(people).max(initial=0))
            if people is own or np.bincount(joined).max() <= most:
                people = joined
        return None if (people == own).all() else people

    def _key(self, table: AnyTable, name: str) -> pl.Expr:
        key, dtype = table.column(name), table.schema[name]
        if dtype == pl.Object:
            key, dtype = key.map_elements(str, pl.String), pl.String()
        key = encode(key, dtype)
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            key = key.str.strip_chars().replace("", None)
        for value in (value for column, value in self.placeholders if column == name):
            key = pl.when(key != pl.lit(value)).then(key)
        return key.alias(PERSON)


def _first_rows(keys: pl.Series) -> Numbers:
    """For each row, the first that has its key."""
    row = pl.col("row").cast(pl.Int64)
    first = pl.when(pl.col(PERSON).is_null()).then(row).otherwise(row.min().over(PERSON))
    return keys.to_frame().with_row_index("row").select(first).to_series().to_numpy()


def _join(people: Numbers, others: Numbers) -> Numbers:
    """Rows that either numbering puts together."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n = len(people)
    links = coo_array((np.ones(n), (people, n + others)), shape=(2 * n, 2 * n))
    return connected_components(links, directed=False)[1][people].astype(np.int64)
