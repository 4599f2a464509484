"""Draws test rows so that every subgroup keeps its share, and no person is on both sides."""

from numbers import Real

import polars as pl

from fairframe._columns.parts import hold_out
from fairframe._columns.people import People
from fairframe._errors import FairframeError, require
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec
from fairframe._tables.table import Table


def require_test_size(test_size: float) -> None:
    require(isinstance(test_size, Real) and 0 < test_size < 1, "test_size", test_size, "in (0, 1)")


def draw_test_rows(table: Table, spec: Spec, test_size: float, seed: int) -> pl.Series:
    """Of a table that is in memory."""
    census = Census.count(table, spec)
    outcome = "outcome" if spec.outcome.favorable is None else "favorable"
    stratum = pl.struct("group", outcome).rank("dense").cast(pl.Int64) - 1
    strata = census.by_row(table, stratum.alias("stratum")).collect().to_series().to_numpy()
    found = People.find(table, spec.groups, spec.roles, (spec.outcome.name,))
    people = found.numbers(table.rows.collect())
    is_test = hold_out(strata, people, test_size, seed)
    if people is not None and is_test.all() == is_test.any():
        raise FairframeError(
            "The table has too few people to give each part some. Name a column with more values "
            "as person, or one that never repeats to split by row."
        )
    return pl.Series(is_test)
