"""Saved targets, replayed with no model."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from tests.models.conftest import applicants, with_proxy
from tests.models.test_tune import KEYS, NEW, PEOPLE, on_new_people

pytestmark = pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
HERE = Path(__file__).parent
CODED = {"sensitive": ["group", "age"], "label": "hired", "bins": {"age": [40]}}


def coded():
    people = applicants(1_500, groups=("01", "1", None))
    return people.with_columns(age=18 + pl.int_range(1_500) % 50)


@pytest.mark.parametrize("options", [{}, {"method": "massage"}], ids=str)
def test_saved_targets_give_the_same_table(options, tmp_path):
    tuning = ff.tune(coded(), **CODED, **options)
    assert sum(tuning.changes.values()) > 0
    for name in ("targets.csv", "targets.parquet", "targets.ndjson"):
        tuning.save(tmp_path / name)
        replayed = ff.rebalance(coded().lazy(), **CODED, **options, target=tmp_path / name)
        assert_frame_equal(replayed.collect(), tuning.data)


def test_a_version_2_file_makes_tonights_table_fair():
    tonight = with_proxy(6_000, seed=9)
    plan = ff.plan(tonight, *KEYS, target=HERE / "targets_v2.csv")
    fair = ff.rebalance(tonight, *KEYS, target=HERE / "targets_v2.csv")
    assert on_new_people(tonight) < 0.5 < 0.78 < on_new_people(fair)
    new = fair.filter("is_synthetic").group_by("group").agg(pl.sum("hired"), pl.len()).sort("group")
    assert (
        new.rows()
        == plan.select(
            "group", "add_favorable", n=pl.col("add_favorable") + pl.col("add_unfavorable")
        ).rows()
    )


def test_the_pulls_follow_a_gap_that_has_grown():
    def widened(people):
        skill = pl.col("skill") - 0.5 * (pl.col("group") == "b")
        noise = np.random.default_rng(0).logistic(size=people.height)
        return people.with_columns(skill, hired=2 * skill + noise > 0)

    fair = ff.rebalance(widened(with_proxy(8_000)), *KEYS, target=HERE / "targets_v2.csv")
    new = widened(NEW)
    assert on_new_people(widened(PEOPLE), new=new) < 0.35 < 0.75 < on_new_people(fair, new=new)


def test_the_order_of_the_rows_and_their_blocks_change_no_count():
    def counts(table, **options):
        fair = ff.rebalance(table, *KEYS, target=HERE / "targets_v2.csv", **options)
        return sorted(fair.group_by(*KEYS, "district").len().rows())

    assert counts(PEOPLE) == counts(PEOPLE.sort("skill"), block_rows=100)


def test_a_version_1_file_gives_the_counts_that_it_was_saved_with():
    plan = ff.plan(coded(), **CODED, target=HERE / "targets_v1.csv")
    saved = pl.read_csv(HERE / "targets_v1.csv", schema_overrides={"group": pl.String})
    counts = ["group", "age", "add_favorable", "add_unfavorable"]
    assert plan[counts].rows() == saved[counts].rows()
    fair = ff.rebalance(coded(), **CODED, target=HERE / "targets_v1.csv")
    assert fair["is_synthetic"].sum() == saved["add_favorable"].sum() + 15


@pytest.mark.parametrize(
    "groups",
    [("NA", "EU"), ("=1", "yes"), (True, False), (date(2020, 1, 2), date(2020, 2, 1))],
    ids=str,
)
def test_a_saved_file_gives_the_groups_back(groups, tmp_path):
    people = applicants(300, groups=groups)
    tuning, path = ff.tune(people, *KEYS, unknown=[]), tmp_path / "targets.csv"
    tuning.save(path)
    assert tuning.changes["added"]
    assert_frame_equal(ff.plan(people, *KEYS, target=path), tuning.targets)


@pytest.mark.parametrize(
    ("change", "call", "options", "message"),
    [
        ({"format_version": 3}, ff.plan, {}, "format version 3"),
        ({"hidden_columns": pl.lit("group")}, ff.rebalance, {}, "as Tuning.save wrote them"),
        ({"pull_threshold": 1}, ff.rebalance, {}, "from 0.02 to 0.98"),
        ({}, ff.rebalance, {"method": "undersample"}, "cannot be tuned"),
        ({}, ff.rebalance, {"max_growth": 0.01}, "raise max_growth"),
        ({}, ff.reweigh, {}, "Give them to rebalance"),
    ],
)
def test_targets_that_cannot_be_followed_are_refused(change, call, options, message):
    targets = pl.read_csv(HERE / "targets_v2.csv").with_columns(**change)
    with pytest.raises(ff.FairframeError, match=message):
        call(PEOPLE, *KEYS, target=targets, **options)
