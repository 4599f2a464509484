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


@pytest.mark.filterwarnings("ignore:The favorable share moves")
def test_turned_rows_are_flagged_as_on_one_machine(spark):
    people, options = with_proxy(3_000), {"target": TARGETS.with_name("targets_v3.csv")}
    here = ff.rebalance(people, "group", "hired", **options)
    there = ff.rebalance(to_spark(spark, people).repartition(2), "group", "hired", **options)
    keys = "group", "hired", "is_relabeled", "is_synthetic"
    assert there.columns == here.columns
    assert here["is_relabeled"].sum() > 100
    assert sorted(map(tuple, there.groupBy(*keys).count().collect())) == sorted(
        here.group_by(keys).agg(pl.len()).rows()
    )


def test_tuned_weights_are_those_of_one_machine(spark):
    people, options = with_proxy(3_000), {"target": TARGETS.with_name("targets_v3_weights.csv")}
    here = ff.reweigh(people, "group", "hired", **options).sort("skill")
    there = ff.reweigh(to_spark(spark, people).repartition(2), "group", "hired", **options)
    weights = [weight for (weight,) in there.orderBy("skill").select("weight").collect()]
    assert here["weight"].max() > 1.5
    assert weights == pytest.approx(here["weight"].to_list(), rel=1e-3)
