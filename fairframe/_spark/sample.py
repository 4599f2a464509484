"""The only rows that reach the driver: those that decide the columns' roles."""

import polars as pl

from fairframe._columns.roles import FEW_VALUES, SAMPLE_ROWS, Overrides
from fairframe._spark.table import SparkTable, to_polars
from fairframe._tables.table import Table, open_table, values_of


def sample(table: SparkTable, named: Overrides, n_rows: int) -> Table:
    """A local table from which `Roles.of` reads what it would read from the whole one."""
    judged = {
        name: dtype
        for name, dtype in table.schema.items()
        if name not in named.ignore
        and (name in named.categorical or not (dtype.is_nested() or dtype == pl.Binary))
    }
    head = _first_rows(table, judged, "true")
    # A column that starts out empty may hold names further down. Its values go below the sample.
    sparse = [
        name for name in judged if len(head) < n_rows and values_of(head, name).count() < FEW_VALUES
    ]
    later = [
        _first_rows(table, {name: judged[name]}, f"{table.alias(name)} IS NOT NULL")
        for name in sparse
    ]
    blanked = [column.clear(len(head)) if column.name in sparse else column for column in head]
    unread = pl.DataFrame(schema=table.schema)  # A name and a dtype can settle a role.
    return open_table(pl.concat([unread, pl.DataFrame(blanked), *later], how="diagonal"))


def _first_rows(table: SparkTable, schema: dict[str, pl.DataType], where: str) -> pl.DataFrame:
    """Shuffled in a way that does not depend on the order in which they arrive."""
    first = table.frame.where(where).select(*map(table.alias, schema)).limit(SAMPLE_ROWS)
    rows = to_polars(first.toArrow().columns, schema)
    return rows[rows.hash_rows().arg_sort().shuffle(seed=0)]
