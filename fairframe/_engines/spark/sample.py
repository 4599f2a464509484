"""The only rows that reach the driver: those that decide the columns' roles."""

from collections.abc import Callable, Collection

import polars as pl

from fairframe._columns.roles import FEW_VALUES, SAMPLE_ROWS
from fairframe._tables.table import Table, open_table, values_of

FirstRows = Callable[[Collection[str], int, bool], pl.DataFrame]


def sample(first_rows: FirstRows, schema: pl.Schema, names: Collection[str], n_rows: int) -> Table:
    """A local table from which `Roles.of` reads what it would read from the whole one."""
    head = _shuffled(first_rows(names, SAMPLE_ROWS, False))
    # A column that starts out empty may hold names further down. Its values go below the sample.
    sparse = [
        name for name in names if len(head) < n_rows and values_of(head, name).count() < FEW_VALUES
    ]
    later = [_shuffled(first_rows([name], SAMPLE_ROWS, True)) for name in sparse]
    blanked = [column.clear(len(head)) if column.name in sparse else column for column in head]
    unread = pl.DataFrame(schema=schema)  # A name and a dtype can settle a role.
    return open_table(pl.concat([unread, pl.DataFrame(blanked), *later], how="diagonal"))


def _shuffled(rows: pl.DataFrame) -> pl.DataFrame:
    """In a way that does not depend on the order in which they arrived."""
    return rows[rows.hash_rows().arg_sort().shuffle(seed=0)]
