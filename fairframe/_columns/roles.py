"""What part each column plays in the distance between rows, and in a new row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl

from fairframe._columns.amounts import Floats, is_whole
from fairframe._columns.identifiers import Judge, Repeats, is_named_as_code
from fairframe._columns.people import People
from fairframe._columns.sample import draw_sample, rare_rows
from fairframe._groups.spec import Spec
from fairframe._options import ADDED_COLUMNS
from fairframe._tables.base import AnyTable
from fairframe._tables.table import values_of


@dataclass(frozen=True)
class Roles:
    """Column names, in table order. Any other column is copied from the parent."""

    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    identifiers: tuple[str, ...]  # Found, not named. Null in a new row, like `ignored`.
    ignored: tuple[str, ...]
    whole: tuple[str, ...]  # Numbers without fractions, whatever their dtype.
    stepped: tuple[str, ...]  # Whole numbers that repeat, such as codes and counts.
    embeddings: Mapping[str, int]  # Floats in lists of one length, and that length. See `spread`.
    people: People  # The person alone, without the identifiers that only splits use.

    @classmethod
    def of(
        cls, table: AnyTable, spec: Spec, n_rows: int, sample: pl.DataFrame | None = None
    ) -> "Roles":
        """Decide from the dtypes, and from the `draw_sample` of a table of `n_rows`."""
        named = spec.roles
        if sample is None:
            sample = draw_sample(table, n_rows)
        banded = {key.name for key in spec.groups.keys if key.edges}
        coded, kept = {*named.categorical}, {*named.keep, *(named.move or ()), *banded}
        used = {*spec.names, *kept, *coded, *named.carry, *named.ignore}
        person = [name for name in [named.person] if isinstance(name, str) and name not in used]
        ignored = (*named.ignore, *person)
        copied = {*named.carry, *named.key, named.weight, named.count, *({*spec.names} - banded)}
        skipped = {*ignored, *copied, *ADDED_COLUMNS}
        columns = [column for column in sample if column.name not in skipped]
        suspects = [c for c in columns if c.name not in coded and c.name not in kept]

        judge, people = Judge.of(sample, spec.groups, n_rows), People(named.person or None)
        if named.person is None:
            hidden = {*named.ignore, *named.key, *named.carry} & {*sample.columns} - {*spec.names}
            people = _vouched(People.among(judge, {*hidden, *(c.name for c in suspects)}), judge)
        judge.people = people.numbers(sample)
        identifiers = {column.name for column in suspects if column.name == people.column}
        rare = rare_rows(table, suspects, spec.names) if judge.share < 1 else pl.DataFrame()
        scarce = {column.name: column for column in rare if len(column)}
        of_rare = Judge.of(rare, spec.groups, rare.height) if scarce else judge
        for column in suspects:
            own = of_rare if column.name in scarce else judge
            if own.is_identifier(scarce.get(column.name, column)):
                identifiers.add(column.name)
        blank = [column for column in sample if column.name in {*identifiers, *ignored}]
        for column, other in product(suspects, blank):
            if _quotes(column, other) and judge.is_identifier(other):
                identifiers.add(column.name)

        numbers, categories, whole, embeddings = [], [], [], {}
        for column in columns:
            name, dtype = column.name, column.dtype
            if name in identifiers or table.schema[name] == pl.Object:
                continue
            if name in coded or dtype in (pl.Boolean, pl.String, pl.Categorical, pl.Enum):
                categories.append(name)
            elif dtype.is_numeric() and is_whole(scarce.get(name, column).alias("")):
                if name not in kept and is_named_as_code(name):
                    categories.append(name)
                else:
                    numbers.append(name)
                    whole.append(name)
            elif dtype.is_numeric() or dtype.is_temporal():
                numbers.append(name)
            elif width := _width(column.alias("")):
                embeddings[name] = width
        return cls(
            numbers=tuple(numbers),
            categories=tuple(categories),
            identifiers=tuple(column.name for column in columns if column.name in identifiers),
            ignored=ignored,
            whole=tuple(whole),
            stepped=tuple(name for name in whole if _repeats(values_of(sample, name))),
            embeddings=embeddings,
            people=people,
        )

    @cached_property
    def features(self) -> set[str]:
        return {*self.numbers, *self.categories, *self.embeddings}

    def pinned(self, spec: Spec) -> Spec:
        """A spec under which any part of the table, or a later one, has these same roles."""
        hidden, kept = (*self.ignored, *self.identifiers), (*self.numbers, *self.embeddings)
        roles = replace(spec.roles, categorical=self.categories, ignore=hidden, keep=kept)
        return replace(spec, roles=roles)


def _vouched(people: People, judge: Judge) -> People:
    """Nobody, if a person's id merely has nothing against it. It would be null in new rows."""
    if people.column is None or judge.is_identifier(column := judge.sample[people.column]):
        return people
    repeats = Repeats.of(column.alias(""), judge.groups, judge.share)
    return people if repeats.follows_a_group else People()


def _quotes(column: pl.Series, other: pl.Series) -> bool:
    """Whether some rows repeat another column's text, as a payee may be the policy's holder."""
    if not all(c.dtype in (pl.String, pl.Categorical) for c in (column, other)):
        return False
    values = column.alias("").cast(pl.String)
    is_same = values.eq_missing(other.alias("").cast(pl.String))
    quoted = values.filter(is_same).drop_nulls().unique()
    # A value that other rows have too is chance, as with Mr White's white car. One or two may be
    # ways to say "none".
    return len(quoted) >= 3 and (~quoted.is_in(values.filter(~is_same).implode())).sum() >= 3


def _repeats(column: pl.Series) -> bool:
    present = column.drop_nulls() if column.has_nulls() else column
    glance = present.slice(0, 256)
    return glance.n_unique() < len(glance) / 2 or present.n_unique() <= 0.9 * len(present)


def _width(column: pl.Series) -> int:
    """The length of an embedding, or 0. Parquet, pandas and Spark give an Array as a List."""
    dtype = column.dtype
    if not isinstance(dtype, pl.Array | pl.List) or not dtype.inner.is_float():
        return 0
    if isinstance(dtype, pl.Array):
        return dtype.size
    lengths = column.list.len().drop_nulls().unique()
    return lengths.item() if len(lengths) == 1 else 0


def spread(column: pl.Series, width: int) -> Floats:
    """An embedding as (rows, width), with NaN where it is null or too short."""
    lists = column.alias("").cast(pl.List(pl.Float64)).list.head(width)
    lengths = lists.list.len().fill_null(0).to_numpy()
    values = np.full((len(column), width), np.nan)
    items = lists.filter(lengths > 0).explode(empty_as_null=False)
    values[np.arange(width) < lengths[:, None]] = items.to_numpy()
    return values


def comparable(column: pl.Series) -> np.ndarray:
    """Numbers or dates as floats, with NaN for null."""
    return (column.to_physical() if column.dtype.is_temporal() else column).cast(float).to_numpy()
