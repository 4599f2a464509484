"""What part each column plays in the distance between rows, and in a new row."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fairframe._columns.identifiers import Judge, is_whole
from fairframe._columns.names import is_named_as_code
from fairframe._columns.sample import draw_sample, rare_rows
from fairframe._groups.spec import Spec
from fairframe._options import ADDED_COLUMNS
from fairframe._tables.base import AnyTable


@dataclass(frozen=True)
class Roles:
    """Column names, in table order. Any other column is copied from the parent."""

    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    identifiers: tuple[str, ...]  # Found, not named. Null in a new row, like `ignored`.
    ignored: tuple[str, ...]
    whole: tuple[str, ...]  # Numbers without fractions, whatever their dtype.
    stepped: tuple[str, ...]  # Whole numbers that repeat, such as codes and counts.

    @classmethod
    def of(
        cls, table: AnyTable, spec: Spec, n_rows: int, sample: pl.DataFrame | None = None
    ) -> "Roles":
        """Decide from the dtypes, and from the `draw_sample` of a table of `n_rows`."""
        named = spec.roles
        if sample is None:
            sample = draw_sample(table, n_rows, without={*named.ignore} - {*spec.names})
        banded = {key.name for key in spec.groups.keys if key.edges}
        used = {*spec.names, *named.keep, *named.categorical, *named.carry, *named.ignore}
        person = [name for name in [named.person] if isinstance(name, str) and name not in used]
        ignored = (*named.ignore, *person)
        copied = {*named.carry, named.key, named.weight, named.count, *({*spec.names} - banded)}
        skipped = {*ignored, *copied, *ADDED_COLUMNS}
        columns = [column for column in sample if column.name not in skipped]
        coded, kept = {*named.categorical}, {*named.keep, *banded}
        suspects = [c for c in columns if c.name not in coded and c.name not in kept]
        identifiers, fractional = _judge(table, spec, n_rows, sample, suspects)

        numbers, categories, whole, stepped = [], [], [], []
        for column in columns:
            name, dtype = column.name, column.dtype
            if name in identifiers:
                continue
            if name in coded or dtype in (pl.Boolean, pl.String, pl.Categorical, pl.Enum):
                categories.append(name)
            elif dtype.is_numeric() and name not in fractional and is_whole(column.alias("")):
                if name not in kept and is_named_as_code(name):
                    categories.append(name)
                    continue
                numbers.append(name)
                whole.append(name)
                stepped += [name] * _repeats(column.alias(""))
            elif dtype.is_numeric() or dtype.is_temporal():
                numbers.append(name)
        return cls(
            numbers=tuple(numbers),
            categories=tuple(categories),
            identifiers=tuple(column.name for column in columns if column.name in identifiers),
            ignored=ignored,
            whole=tuple(whole),
            stepped=tuple(stepped),
        )

    def pinned(self, spec: Spec) -> Spec:
        """A spec under which any part of the table, or a later one, has these same roles."""
        hidden = (*self.ignored, *self.identifiers)
        roles = replace(spec.roles, categorical=self.categories, ignore=hidden, keep=self.numbers)
        return replace(spec, roles=roles)


def _judge(
    table: AnyTable, spec: Spec, n_rows: int, sample: pl.DataFrame, suspects: list[pl.Series]
) -> tuple[set[str], set[str]]:
    """The identifiers, and the columns that have fractions in rows beyond the sample."""
    rare = rare_rows(table, suspects, spec.names) if sample.height < n_rows else None
    judge = Judge.of(sample, spec, n_rows)
    if rare is None or rare.is_empty():
        return {c.name for c in suspects if judge.is_identifier(c)}, set()
    scarce = {column.name: column for column in rare}
    second = Judge.of(rare, spec, rare.height)
    identifiers = {
        c.name
        for c in suspects
        if (second.is_identifier(scarce[c.name]) if c.name in scarce else judge.is_identifier(c))
    }
    return identifiers, {c.name for c in rare if c.dtype.is_numeric() and not is_whole(c.alias(""))}


def _repeats(column: pl.Series) -> bool:
    present = column.drop_nulls() if column.has_nulls() else column
    glance = present.slice(0, 256)
    return glance.n_unique() < len(glance) / 2 or present.n_unique() <= 0.9 * len(present)


def comparable(column: pl.Series) -> np.ndarray:
    """Numbers or dates as floats, with NaN for null."""
    return (column.to_physical() if column.dtype.is_temporal() else column).cast(float).to_numpy()
