"""Columns have the same roles on Spark as on one machine."""

import numpy as np
import polars as pl
import pytest

import fairframe as ff
from fairframe._columns.people import People
from fairframe._columns.roles import Roles
from fairframe._engines.engine import open_any
from fairframe._groups.spec import Spec
from tests.columns.test_identifiers import GROUPS, LOOKALIKES, NESTED, PERSONAL, made_up
from tests.columns.test_people import IDS, payslips
from tests.spark.tables import to_spark

pytestmark = pytest.mark.xdist_group("spark")


def test_roles_are_those_of_one_machine(spark):
    rows = made_up([*PERSONAL, *NESTED, *LOOKALIKES], 9_000, 3).sort("id_customer")
    is_rare = pl.int_range(pl.len()) % 400 == 0
    rows = rows.with_columns(rare=pl.when(is_rare).then("home_address").otherwise(pl.lit("?")))
    tables = (open_any(data) for data in (rows, to_spark(spark, rows)))
    here, there = (Roles.of(table, Spec.of(table, **GROUPS), rows.height) for table in tables)
    assert here.identifiers == there.identifiers == (*PERSONAL, *NESTED, "rare")
    assert (here.numbers, here.categories) == (there.numbers, there.categories)


def test_staff_are_found_and_fresh_keys_are_negative(spark):
    rows = payslips(100, IDS["serial"](100))
    rows = rows.with_columns(
        slip=np.arange(rows.height), label=pl.col("label") & (pl.col("Brutto") > 2_800)
    )
    frame = to_spark(spark, rows).repartition(3)
    table = open_any(frame)
    spec = Spec.of(table, "sex", "label")
    assert People.find(table, spec.groups, spec.roles, ("label",)).column == "Personalnummer"
    balanced = ff.rebalance(frame, "sex", "label", key="slip", ignore="Personalnummer")
    keys = [row.slip for row in balanced.where("is_synthetic").collect()]
    assert max(keys) < 0 < len(set(keys)) == len(keys)
