"""What part each column plays in the distance between rows, and in a new row."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fairframe._columns.identifiers import is_identifier, is_named_as_code, is_named_as_key
from fairframe._groups.spec import Spec
from fairframe._options import ADDED_COLUMNS
from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table, values_of

# Roles come from the first rows, so that a LazyFrame is not read again for them.
SAMPLE_ROWS = 100_000
FEW_VALUES = 100  # With fewer among those rows, a column is read further down.
_GLANCE_ROWS = 2_048
_MOST_ORDERED_PAIRS = 200


@dataclass(frozen=True)
class Roles:
    """Column names, in table order. Any other column is copied from the parent."""

    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    identifiers: tuple[str, ...]  # Found, not named. Null in a new row, like `ignored`.
    ignored: tuple[str, ...]
    whole: tuple[str, ...]  # Numbers without fractions, whatever their dtype.
    stepped: tuple[str, ...]  # Whole numbers that repeat, such as codes and counts.
    ordered: tuple[tuple[str, str], ...]  # Pairs of numbers such as start <= end.

    @classmethod
    def of(cls, source: AnyTable, spec: Spec, n_rows: int) -> "Roles":
        """Decide from the dtypes, and from a sample of a table of `n_rows`."""
        banded = tuple(key.name for key in spec.groups.keys if key.edges)
        named = replace(spec.roles, keep=spec.roles.keep + banded)
        skipped = {*named.ignore, *ADDED_COLUMNS, named.weight, *(set(spec.names) - set(banded))}
        judged = [
            name
            for name, dtype in source.schema.items()
            if name not in named.ignore
            and (name in named.categorical or not (dtype.is_nested() or dtype == pl.Binary))
        ]
        table: Table = source.sample(judged, n_rows)
        sample = table.rows.head(SAMPLE_ROWS).collect()
        numbers, categories, identifiers, whole, stepped = [], [], [], [], []
        for name, dtype in sample.schema.items():
            is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
            if name in skipped:
                continue
            if name in named.categorical or dtype == pl.Boolean:
                categories.append(name)
            elif dtype.is_temporal():
                numbers.append(name)
            elif dtype == pl.Binary and name not in named.keep and is_named_as_key(name):
                identifiers.append(name)  # Such as a UUID.
            elif is_text or dtype.is_numeric():
                values = _present(table, sample, name, n_rows)
                if not is_text and not _is_whole(values):
                    numbers.append(name)
                    continue
                values, n_distinct = _count_distinct(values)
                if name not in named.keep and is_identifier(name, values, n_distinct, n_rows):
                    identifiers.append(name)
                elif is_text or (name not in named.keep and is_named_as_code(name)):
                    categories.append(name)
                else:
                    numbers.append(name)
                    whole.append(name)
                    stepped += [name] * (n_distinct <= 0.9 * len(values))
        return cls(
            numbers=tuple(numbers),
            categories=tuple(categories),
            identifiers=tuple(identifiers),
            ignored=named.ignore,
            whole=tuple(whole),
            stepped=tuple(stepped),
            ordered=_ordered_pairs(sample.head(_GLANCE_ROWS), numbers),
        )

    def pinned(self, spec: Spec) -> Spec:
        """A spec under which any part of the table, or a later one, has these same roles."""
        hidden = (*self.ignored, *self.identifiers)
        roles = replace(spec.roles, categorical=self.categories, ignore=hidden, keep=self.numbers)
        return replace(spec, roles=roles)


def _present(table: Table, sample: pl.DataFrame, name: str, n_rows: int) -> pl.Series:
    """A column's first real values. One that starts out empty may hold names further down."""
    sampled = values_of(sample, name)
    if len(sampled) < n_rows and sampled.count() < FEW_VALUES and sampled.has_nulls():
        later = table.rows.select(table.column(name).alias("")).drop_nulls().head(SAMPLE_ROWS)
        sampled = later.collect().to_series()
    values = sampled.drop_nulls() if sampled.has_nulls() else sampled
    return values.filter(values.is_finite()) if values.dtype.is_float() else values


def _is_whole(values: pl.Series) -> bool:
    if values.dtype.is_integer():
        return True
    numbers = values.cast(pl.Float64).to_numpy()
    return bool((numbers == np.floor(numbers)).all())


def _count_distinct(values: pl.Series) -> tuple[pl.Series, int]:
    """The values that were counted, and how many differ. A glance settles most columns."""
    glance = values.gather_every(len(values) // _GLANCE_ROWS + 1)
    n_distinct = glance.n_unique()
    return (glance, n_distinct) if n_distinct < len(glance) / 2 else (values, values.n_unique())


def _ordered_pairs(sample: pl.DataFrame, names: list[str]) -> tuple[tuple[str, str], ...]:
    """Pairs whose ranges overlap, though the first never exceeds the second in any one row."""
    if len(names) < 2:
        return ()
    columns = [values_of(sample, name) for name in names]
    values = np.stack([comparable(column) for column in columns])
    lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    kinds = np.array([str(c.dtype) if c.dtype.is_temporal() else "" for c in columns])
    pairs = []
    for first, column in enumerate(values):
        others = np.flatnonzero((kinds == kinds[first]) & (lows < highs[first]))
        for rows in (slice(32), slice(None)):  # A few rows rule out nearly every pair.
            others = others[~(column[rows] > values[others, rows]).any(axis=1)]
        pairs += [(names[first], names[other]) for other in others if other != first]
    return tuple(pairs[:_MOST_ORDERED_PAIRS])


def comparable(column: pl.Series) -> np.ndarray:
    """Numbers or dates as floats, with NaN for null."""
    return (column.to_physical() if column.dtype.is_temporal() else column).cast(float).to_numpy()
