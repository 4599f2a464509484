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


@pytest.mark.slow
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
    # What release 0.2 gave. Another release of scikit-learn may move a few rows.
    added = plan["add_favorable", "add_unfavorable"].to_numpy().ravel()
    assert added == pytest.approx([110, 1095, 538, 110], abs=10)
    assert fair.columns == [*tonight.columns, "is_synthetic"]
    new = fair.filter("is_synthetic").group_by("group").agg(pl.sum("hired"), pl.len()).sort("group")
    assert (
        new.rows()
        == plan.select(
            "group", "add_favorable", n=pl.col("add_favorable") + pl.col("add_unfavorable")
        ).rows()
    )


@pytest.mark.parametrize(
    ("call", "name"), [(ff.rebalance, "targets_v3.csv"), (ff.reweigh, "targets_v3_weights.csv")]
)
def test_a_version_3_file_makes_tonights_table_fair(call, name):
    assert on_new_people(call(with_proxy(6_000, seed=9), *KEYS, target=HERE / name)) > 0.78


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


@pytest.mark.slow
@pytest.mark.parametrize(
    "groups",
    [("NA", "EU"), ("=1", "yes"), (True, False), (date(2020, 1, 2), date(2020, 2, 1))],
    ids=str,
)
def test_a_saved_file_gives_the_groups_back(groups, tmp_path):
    people = applicants(600, bias=2.5, groups=groups)
    tuning, path = ff.tune(people, *KEYS, unknown=[]), tmp_path / "targets.csv"
    tuning.save(path)
    assert tuning.changes["added"]
    assert_frame_equal(ff.plan(people, *KEYS, target=path), tuning.targets)


@pytest.mark.parametrize(
    ("change", "call", "options", "message"),
    [
        ({"format_version": 4}, ff.plan, {}, "format version 4"),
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


def drawn(n, seed, gap=0.8, bar=0.0):
    """`with_proxy`, where the gap in skill and the bar for hiring may be others."""
    people = with_proxy(n, seed=seed)
    skill = pl.col("skill") + (0.8 - gap) * (pl.col("group") == "b")
    noise = np.random.default_rng(seed).logistic(size=n)
    return people.with_columns(skill, hired=2 * skill + noise > bar)


@pytest.fixture(scope="module", params=["dbscan", "weights"])
def replay(request, tmp_path_factory):
    """Replays the saved targets of one tuning."""
    tuning = ff.tune(drawn(12_000, 2), *KEYS, blind=True, method=request.param)
    tuning.save(path := tmp_path_factory.mktemp("targets") / "targets.csv")
    call = ff.reweigh if request.param == "weights" else ff.rebalance
    assert_frame_equal(call(drawn(12_000, 2), *KEYS, target=path), tuning.data)
    assert_frame_equal(tuning.apply(drawn(12_000, 2).lazy()).collect(), tuning.data)
    return lambda table: call(table, *KEYS, target=path)


@pytest.mark.slow
@pytest.mark.parametrize("drift", [{}, {"bar": 2.2}, {"bar": -2.5}, {"gap": 1.1}], ids=str)
def test_a_replay_keeps_the_goal_when_the_table_drifts(replay, drift):
    tonight, new = drawn(12_000, 3, **drift), drawn(40_000, 4, **drift)
    assert on_new_people(tonight, new=new) < 0.76 < on_new_people(replay(tonight), new=new) < 0.97


@pytest.mark.slow
def test_a_replay_leaves_a_fair_table_alone(replay):
    fair = replay(drawn(12_000, 3, gap=0.05))
    assert fair.height == 12_000
    assert "weight" not in fair or (fair["weight"] - 1).abs().max() < 1e-9


@pytest.mark.slow
def test_a_replay_reads_only_the_columns_that_were_tuned(replay):
    tonight = drawn(6_000, 3)
    with_more = replay(tonight.with_columns(branch=pl.col("group") + " branch"))
    columns = [name for name in ("hired", "district", "weight") if name in with_more]
    assert_frame_equal(with_more[columns], replay(tonight)[columns], check_row_order=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("group").replace("b", "bee"), "has 'bee', which they lack, and lacks 'b'"),
        (pl.col("group").replace("b", None), "lacks 'b'"),
        (pl.col("skill").round(1).cast(str), "'skill' held numbers"),
    ],
)
def test_a_replay_that_cannot_keep_the_goal_stops(replay, change, message):
    with pytest.raises(ff.FairframeError, match=message):
        replay(drawn(3_000, 3).with_columns(change))


@pytest.mark.slow
def test_a_replay_stops_where_the_goal_is_out_of_reach():
    people = drawn(3_000, 3)
    people = people.with_columns(pl.col("hired") & (pl.col("group") == "a"), district="group")
    with pytest.raises(ff.FairframeError, match="has drifted"):
        ff.reweigh(people, *KEYS, target=HERE / "targets_v3_weights.csv")


@pytest.mark.slow
def test_a_replay_stops_where_a_column_is_gone(replay):
    with pytest.raises(ff.FairframeError, match="reads 'district', which this table lacks"):
        replay(drawn(3_000, 3).drop("district"))


def test_a_group_with_a_new_name_stops_earlier_versions_too():
    renamed = PEOPLE.with_columns(pl.col("group").replace("b", "bee"))
    with pytest.raises(ff.FairframeError, match="has 'bee'"):
        ff.rebalance(renamed, *KEYS, target=HERE / "targets_v2.csv")
    renamed = coded().with_columns(pl.col("group").replace("01", "2"))
    with pytest.raises(ff.FairframeError, match="has '2 / age <40'"):
        ff.rebalance(renamed, **CODED, target=HERE / "targets_v1.csv")


@pytest.mark.slow
def test_targets_of_a_table_that_was_fair_act_once_a_gap_opens():
    tuning = ff.tune(drawn(8_000, 2, gap=0), *KEYS, blind=True)
    assert tuning.apply(drawn(8_000, 3, gap=0)).height == 8_000
    assert on_new_people(tuning.apply(drawn(8_000, 3)), new=drawn(40_000, 4)) > 0.76


@pytest.mark.slow
def test_targets_hold_only_in_the_way_that_they_were_tuned():
    by_weights = ff.tune(PEOPLE, *KEYS, method="weights").targets
    with pytest.raises(ff.FairframeError, match="Give them to reweigh"):
        ff.rebalance(PEOPLE, *KEYS, target=by_weights)
    with pytest.raises(ff.FairframeError, match='method="massage"'):
        ff.rebalance(PEOPLE, *KEYS, target=ff.tune(PEOPLE, *KEYS, method="massage").targets)


def test_a_replay_stops_for_another_favorable_value_or_an_empty_feature():
    people = PEOPLE.with_columns((~pl.col("hired")).cast(int))
    tuning = ff.tune(people, *KEYS, favorable=0, blind=True, method="weights")
    same = ff.reweigh(people, *KEYS, favorable="0", target=tuning.targets)
    assert_frame_equal(same, tuning.data)
    with pytest.raises(ff.FairframeError, match="Give the label and favorable that tune was"):
        ff.reweigh(people, *KEYS, target=tuning.targets)
    for nothing in (None, float("nan")):
        with pytest.raises(ff.FairframeError, match="reads 'skill', which has no value"):
            tuning.apply(people.with_columns(skill=pl.lit(nothing, pl.Float64)))
