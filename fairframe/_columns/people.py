"""Finds which rows are of one person."""

from dataclasses import replace

import numpy as np
import polars as pl

from fairframe._columns.identifiers import group_numbers
from fairframe._columns.repeats import Numbers, Repeats
from fairframe._columns.roles import Roles
from fairframe._groups.spec import Spec
from fairframe._tables.table import open_table, values_of

_MOST_JOINED = 0.1  # Of the rows. Two identifiers can chain everyone into one cluster.


def find_people(rows: pl.DataFrame, spec: Spec) -> Numbers | None:
    """A number for each row's person, or None if nobody has two rows.

    A row without a value is a person of its own. Unless `person` is named, rows are of one person
    if they share a value of any identifier, other than a placeholder.
    """
    person, table = spec.roles.person, open_table(rows)
    # A column that is ignored because it is an identifier still says whose a row is.
    unnamed = replace(spec, roles=replace(spec.roles, ignore=(), carry=()))
    names = Roles.of(table, unnamed, rows.height).identifiers if person is None else (person,)
    if not names:
        return None
    groups = group_numbers(rows, spec.groups)
    found = [_repeats(rows, name, groups) for name in names]
    if person is None:
        found = list(map(_without_placeholders, found))
    found = [repeats for repeats in found if repeats.n_values < repeats.n_rows]
    if not found:
        return None
    surest, *others = sorted(found, key=lambda own: (not own.follows_people, -own.n_values))
    people = _first_rows(surest)
    for other in others:
        joined = _join(people, _first_rows(other))
        if np.bincount(joined).max() <= max(_MOST_JOINED * rows.height, np.bincount(people).max()):
            people = joined
    return people


def _repeats(rows: pl.DataFrame, name: str, groups: Numbers) -> Repeats:
    column = values_of(rows, name)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = column.cast(pl.String).replace("", None)
    return Repeats.of(column, groups, share=1)


def _without_placeholders(repeats: Repeats) -> Repeats:
    """Someone with very many rows is a spike too, but of one group."""
    return repeats.without(repeats.is_spike & repeats.is_shared)


def _first_rows(repeats: Repeats) -> Numbers:
    """For each row, the first that has its value."""
    firsts = np.arange(len(repeats.column))
    lowest = np.minimum.reduceat(repeats.rows, repeats.starts)
    firsts[repeats.rows] = np.repeat(lowest, repeats.counts)
    return firsts


def _join(people: Numbers, others: Numbers) -> Numbers:
    """Rows that either numbering puts together."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n = len(people)
    links = coo_array((np.ones(n), (people, n + others)), shape=(2 * n, 2 * n))
    return connected_components(links, directed=False)[1][people].astype(np.int64)
