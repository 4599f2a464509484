"""Columns have the same roles on Spark as on one machine."""

import polars as pl
import pytest

from fairframe._columns.roles import Roles
from fairframe._engines.engine import choose_engine
from fairframe._groups.spec import Spec
from tests.columns.test_identifiers import GROUPS, LOOKALIKES, NESTED, PERSONAL, made_up
from tests.spark.tables import to_spark

pytestmark = pytest.mark.xdist_group("spark")


def test_roles_are_those_of_one_machine(spark):
    rows = made_up([*PERSONAL, *NESTED, *LOOKALIKES], 9_000, 3).sort("id_customer")
    is_rare = pl.int_range(pl.len()) % 400 == 0
    rows = rows.with_columns(rare=pl.when(is_rare).then("home_address").otherwise(pl.lit("?")))
    tables = (choose_engine(data).table for data in (rows, to_spark(spark, rows)))
    here, there = (Roles.of(table, Spec.of(table, **GROUPS), rows.height) for table in tables)
    assert here.identifiers == there.identifiers == (*PERSONAL, *NESTED, "rare")
    assert (here.numbers, here.categories) == (there.numbers, there.categories)
