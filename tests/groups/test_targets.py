"""The default target, and what weights, counts, cut-offs and unknown groups do to a plan."""

from contextlib import nullcontext

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from fairframe._options import METHODS
from tests import real_tables

quietly = pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")


def table_of(groups):
    """From each group's (favorable rows, unfavorable rows)."""
    rows = [(name, int(i < p)) for name, (p, u) in groups.items() for i in range(p + u)]
    table = pl.DataFrame(rows, ["g", "y"], orient="row")
    return table.with_columns(x=np.random.default_rng(0).normal(size=table.height))


def added(plan):
    return (plan["add_favorable"] + plan["add_unfavorable"]).to_list()


def in_sql(table, arguments):
    connection = duckdb.connect()
    ff.register(connection)
    connection.register("t", table.to_arrow())
    return connection.sql(f"FROM fair_plan('t', ['g'], {arguments})").pl()


def test_the_default_keeps_the_share_whichever_label_is_favorable():
    table = table_of({"a": (300, 100), "b": (100, 500)})
    one, other = (ff.rebalance(table, "g", "y", favorable=label) for label in (0, 1))
    for result in (one, other):
        assert result.group_by("g", "y").len().sort("g", "y")["len"].to_list() == [
            450,
            300,
            500,
            334,
        ]


def test_a_run_that_moves_the_favorable_share_says_so():
    table = table_of({"a": (300, 100), "b": (100, 500)})
    for function in (ff.rebalance, ff.reweigh):
        with pytest.warns(ff.FairframeWarning, match=r"from 40\.0% to 75\.0%.* 2\.40 times"):
            function(table, "g", "y", target="max")


def test_a_reference_needs_ten_rows_of_each_label(load):
    plan = ff.plan(table_of({"a": (140, 9), "b": (90, 10), "c": (50, 50)}), "g", "y", target="max")
    assert plan["is_reference"].to_list() == [False, True, False]
    titanic = load(real_tables.titanic).data
    plan = ff.plan(titanic, ["sex", "pclass"], "survived", target="max")
    assert plan.filter("is_reference")["n_unfavorable"].item() >= 10


@quietly
@pytest.mark.parametrize("unknown", [None, "Unknown ", "PREFER NOT TO SAY", "?"])
@pytest.mark.parametrize("target", ["overall", "max", "equal_size"])
def test_unknown_groups_set_no_target(unknown, target):
    table = table_of({"a": (500, 500), "b": (500, 500), unknown: (25, 10)})
    plan = ff.plan(table, "g", "y", target=target)
    assert added(plan) == [0, 0, 0]
    assert_frame_equal(in_sql(table, f"'y', 1, target := '{target}'"), plan)
    assert ff.reweigh(table, "g", "y")["weight"].unique().to_list() == [1]


@quietly
@pytest.mark.parametrize("method", [name for name in METHODS if name != "fair-smote"])
def test_no_method_touches_an_unknown_group(method):
    table = table_of({"a": (60, 40), "b": (20, 80), None: (35, 5)})
    result = ff.rebalance(table, "g", "y", method=method)
    assert not result.select(table.columns).equals(table)
    assert_frame_equal(result.filter(pl.col("g").is_null()).select(table.columns), table[200:])


def test_unknown_values_can_be_named_or_turned_off():
    table = table_of({1: (50, 50), 2: (50, 50), 9: (90, 10), None: (10, 90)})
    assert added(ff.plan(table, "g", "y", unknown=9)) == [0, 0, 0, 0]
    assert added(ff.plan(table, "g", "y", unknown=[])) == [0, 0, 80, 80]
    for given in ([9], []):
        assert_frame_equal(
            in_sql(table, f"'y', 1, unknown := {given}"), ff.plan(table, "g", "y", unknown=given)
        )


def test_a_placeholder_lies_in_no_band_and_a_band_is_no_placeholder():
    table = table_of({0: (90, 10), 20: (50, 50), 40: (50, 50)})
    plan = ff.plan(table, "g", "y", bins={"g": [30]}, unknown=[0])
    assert plan["g", "n_favorable", "target_ratio"].rows() == [
        ("<30", 50, 1),
        (">=30", 50, 1),
        (None, 90, None),
    ]


def test_a_saved_ratio_for_an_unknown_group_still_stands():
    targets = pl.DataFrame({"g": ["a", None], "target_ratio": [1.0, 1.0]})
    assert added(ff.plan(table_of({"a": (5, 9), None: (5, 9)}), "g", "y", target=targets)) == [4, 4]


@quietly
def test_weighted_ratios_come_out_equal():
    table = table_of({"a": (3_000, 3_000), "b": (2_000, 4_000)})
    heavier = pl.when(g="b", y=0).then(3).otherwise(1)
    table = table.with_columns(w=heavier * np.random.default_rng(1).uniform(0.5, 1.5, table.height))
    rates = pl.col("w").dot("y") / pl.sum("w")
    balanced = ff.rebalance(table, "g", "y", weight="w", provenance=True)
    low, high = balanced.group_by("g").agg(rates)["w"].sort()
    assert low / high > 0.99
    new = balanced.filter("is_synthetic")
    assert new["w"].equals(table["w"][new["parent_row"]])
    assert_frame_equal(in_sql(table, "'y', 1, weight := 'w'"), ff.plan(table, "g", "y", weight="w"))

    weighted = ff.reweigh(table, "g", "y", weight="w", name="both").with_columns(w="both")
    assert weighted.group_by("g").agg(rates)["w"].to_list() == pytest.approx(
        [table.select(rates).item()] * 2
    )
    assert weighted["w"].sum() == pytest.approx(table["w"].sum())


def test_a_table_of_counts_gives_the_plan_of_its_people():
    table = table_of({"a": (300, 100), "b": (100, 500)})
    counts = table.group_by("g", "y").len("n")
    assert_frame_equal(ff.plan(counts, "g", "y", count="n"), ff.plan(table, "g", "y"))
    assert_frame_equal(in_sql(counts, "'y', 1, count := 'n'"), ff.plan(table, "g", "y"))
    with pytest.raises(ff.FairframeError, match="whole number"):
        ff.plan(counts.with_columns(pl.col("n") + 0.5), "g", "y", count="n")


def test_reweigh_names_its_column_as_asked():
    table = table_of({"a": (3, 1), "b": (1, 3)}).rename({"x": "weight"})
    with pytest.raises(ff.FairframeError, match="name='fair_weight'"):
        ff.reweigh(table, "g", "y")
    assert ff.reweigh(table, "g", "y", name="w").columns == ["g", "y", "weight", "w"]


@pytest.mark.parametrize("sign", [">", ">=", "<", "<="])
@pytest.mark.parametrize("dtype", [pl.Int32, pl.Float32, pl.Float64, pl.Decimal(5, 1)])
def test_a_cut_off_is_the_same_as_a_column_of_flags(sign, dtype):
    random = np.random.default_rng(0)
    groups = random.integers(2, size=2_000)
    marks = pl.Series(random.integers(40, 90, 2_000) + 9 * groups).scatter([0, 1], None)
    table = pl.DataFrame({"g": groups, "y": marks.cast(dtype), "x": random.normal(size=2_000)})
    passes = pl.sql_expr(f"y {sign} 70")
    plan = ff.plan(table.with_columns(y=passes), "g", "y")
    assert_frame_equal(ff.plan(table, "g", "y", favorable=f"{sign}70"), plan)
    assert_frame_equal(in_sql(table, f"'y', '{sign}70'"), plan)
    for method in ("dbscan", "massage"):
        with (
            pytest.warns(ff.FairframeWarning, match="relabeled")
            if method == "massage"
            else nullcontext()
        ):
            result = ff.rebalance(table, "g", "y", favorable=f"{sign}70", method=method)
        low, high = result.group_by("g").agg(passes.mean())["y"].sort()
        assert low / high > 0.99
        assert set(result["y"]) == set(table["y"])


def test_a_measurement_as_the_label_is_told_to_take_a_cut_off():
    table = pl.DataFrame({"g": ["a", "b"] * 50, "y": np.linspace(41.3, 92.808, 100)})
    with pytest.raises(ff.FairframeError, match=r"favorable='>=67'.*ff\.gaps"):
        ff.plan(table, "g", "y")
    with pytest.raises(ff.FairframeError, match="No value of 'y' is '>100'"):
        ff.plan(table, "g", "y", favorable=">100")
    classes = pl.DataFrame({"g": "a", "y": ["<30", ">30", "NO", "NO"]})
    assert ff.plan(classes, "g", "y", favorable=">30")["n_favorable"].item() == 1


@pytest.mark.parametrize("names", [("NA", "1"), ("true", "?"), ("01", "1.0")])
def test_a_target_file_keeps_groups_that_look_like_numbers_or_nulls(names, tmp_path):
    groups = [name for name in names for _ in range(5)]
    table = pl.DataFrame({"g": groups, "y": [1, 1, 0, 0, 0, 1, 1, 1, 0, 0]})
    ff.plan(table, "g", "y", unknown=[]).write_csv(path := tmp_path / "targets.csv")
    assert ff.plan(table, "g", "y", unknown=[], target=path)["target_ratio"].to_list() == [1, 1]
