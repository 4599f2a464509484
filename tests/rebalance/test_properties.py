"""What holds for any table."""

import math

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fairframe as ff
from tests import strategies

pytestmark = pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
methods = st.sampled_from(["dbscan", "dbscan-strict"])
block_sizes = st.sampled_from([None, 2, 5])


def grow(table, **options):
    """The new rows, their parents and their neighbours."""
    options = {"target": 3, "provenance": True, "keep": table.columns} | options
    new = ff.rebalance(table, "group", "label", **options).filter("is_synthetic")
    return new, table[new["parent_row"]], table[new["neighbor_row"]]


@given(strategies.tables(), methods)
def test_originals_come_back_first_and_untouched(table, method):
    copy = table.clone()
    result = ff.rebalance(table, "group", "label", method=method)
    assert_frame_equal(result.head(len(table)).drop("is_synthetic"), copy, check_exact=True)
    assert result["is_synthetic"].to_list() == [row >= len(table) for row in range(len(result))]
    assert_frame_equal(table, copy, check_exact=True)


@given(strategies.tables(), methods, block_sizes, st.sampled_from(["max", "overall", 0.4, 2.5]))
def test_each_group_that_can_grow_ends_within_a_row_of_its_target(table, method, rows, target):
    plan = ff.plan(table, "group", "label", target=target)
    result = ff.rebalance(table, "group", "label", method=method, block_rows=rows, target=target)
    for group in plan.iter_rows(named=True):
        labels = result.filter(pl.col("group").eq_missing(group["group"]))["label"].to_list()
        good, bad, ratio = labels.count(1), labels.count(0), group["target_ratio"]
        assert good == group["n_favorable"] + group["add_favorable"]
        assert bad == group["n_unfavorable"] + group["add_unfavorable"]
        if not (group["note"] or "").startswith("left alone"):
            assert abs(good - ratio * bad) < 1 or abs(bad - good / ratio) < 1


@pytest.mark.parametrize("kind", strategies.NUMBERS, ids=lambda kind: str(kind[0]))
@settings(max_examples=settings().max_examples // 4)
@given(data=st.data())
def test_new_numbers_lie_between_their_two_parents(kind, data):
    table = data.draw(strategies.tables([kind]))
    new, parents, neighbors = grow(table, block_rows=data.draw(block_sizes))
    for name in table.columns[2:]:
        columns = (frame[name].to_physical() for frame in (new, parents, neighbors))
        for value, a, b in zip(*columns, strict=True):
            if all(end is not None and math.isfinite(end) for end in (a, b)):
                assert min(a, b) <= value <= max(a, b)
            else:
                assert repr(value) == repr(a)


@given(strategies.tables(strategies.CATEGORIES), methods)
def test_no_category_is_new_to_its_subgroup(table, method):
    new, _, _ = grow(table, method=method)
    for name in table.columns[2:]:
        columns = ["group", "label", name]
        assert set(new[columns].rows()) <= set(table[columns].rows())


@given(strategies.tables(strategies.OTHERS))
def test_keys_and_nested_columns_are_the_parents(table):
    new, parents, neighbors = grow(table)
    assert_frame_equal(new.select(table.columns), parents)
    assert_frame_equal(neighbors.select("group", "label"), parents.select("group", "label"))
    assert (new["parent_row"] != new["neighbor_row"]).all()


@given(strategies.tables(), methods, block_sizes)
def test_lazy_and_eager_agree(table, method, rows):
    options = {"method": method, "block_rows": rows, "provenance": True}
    eager = ff.rebalance(table, "group", "label", **options)
    assert_frame_equal(ff.rebalance(table.lazy(), "group", "label", **options).collect(), eager)
