from pathlib import Path

import polars as pl
import pytest

import fairframe as ff
from tests.models.conftest import with_proxy
from tests.spark.tables import to_spark

TARGETS = Path(__file__).parents[1] / "models" / "targets_v2.csv"
pytestmark = pytest.mark.xdist_group("spark")


@pytest.mark.filterwarnings("ignore:The favorable share moves")
def test_tuned_targets_add_the_same_rows_to_each_group_as_on_one_machine(spark):
    people = with_proxy(1_500)
    options = {"sensitive": "group", "label": "hired", "target": TARGETS}
    here = ff.rebalance(people, **options)
    there = ff.rebalance(to_spark(spark, people).repartition(2), **options, block_rows=200)
    keys = "group", "district", "hired", "is_synthetic"
    assert here["is_synthetic"].sum() > 200
    assert sorted(map(tuple, there.groupBy(*keys).count().collect())) == sorted(
        here.group_by(keys).agg(pl.len()).rows()
    )
