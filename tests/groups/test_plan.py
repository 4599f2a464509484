import math
from collections import Counter
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairframe as ff
from tests import real_tables

shifts_the_share = pytest.mark.filterwarnings("ignore:The favorable share moves")


def table_of(**groups):
    """Each group is given as (favorable, unfavorable) counts."""
    rows = [(name, y) for name, (good, bad) in groups.items() for y in [1] * good + [0] * bad]
    return pl.DataFrame(rows, ["group", "label"], orient="row")


def additions(table, **options):
    plan = ff.plan(table, "group", "label", **options)
    return {
        group: tuple(add)
        for group, *add in plan["group", "add_favorable", "add_unfavorable"].rows()
    }


# Deiana (2024), tables 5.2, 5.4 and 5.6: favorable, unfavorable, and favorable afterwards.
PUBLISHED = {
    real_tables.published_german: {
        ("male", "adult"): (321, 116, 321),
        ("male", "young"): (28, 18, 50),
        ("female", "adult"): (107, 51, 142),
        ("female", "young"): (34, 25, 70),
    },
    real_tables.published_adult: {
        ("White", "Male"): (6126, 12787, 6126),
        ("White", "Female"): (1019, 7299, 3497),
        ("Black", "Male"): (286, 1215, 583),
        ("Black", "Female"): (88, 1371, 657),
    },
    real_tables.published_compas: {
        ("Caucasian", "Female"): (256, 139, 256),
        ("Caucasian", "Male"): (782, 534, 984),
        ("African-American", "Female"): (283, 171, 315),
        ("African-American", "Male"): (969, 1156, 2130),
    },
}


@shifts_the_share
@pytest.mark.parametrize("loader", PUBLISHED)
@pytest.mark.slow
def test_the_published_counts_are_reproduced(loader, load):
    case = load(loader)
    train, _ = ff.split(case.data, case.sensitive, case.label)
    good = pl.col(case.label) == case.favorable
    counts = (
        ff.rebalance(train, **case.options, method="dbscan-strict", target="max")
        .group_by(case.sensitive)
        .agg(before=(good & ~pl.col("is_synthetic")).sum(), bad=(~good).sum(), after=good.sum())
    )
    assert {row[:2]: row[2:] for row in counts.rows()} == PUBLISHED[loader]
    reference = ff.plan(train, **case.options, target="max").filter("is_reference")
    assert reference[case.sensitive].rows() == [next(iter(PUBLISHED[loader]))]


@given(
    st.lists(st.tuples(st.integers(2, 60), st.integers(2, 60)), min_size=1, max_size=5),
    st.sampled_from(["max", "overall", 0.1, 1, 1.7]),
)
@pytest.mark.slow
def test_the_plan_agrees_with_exact_fractions(counts, target):
    large = [(good, bad) for good, bad in counts if good + bad >= 30] or counts
    large = [pair for pair in large if min(pair) >= 10 and sum(pair) >= 30] or large
    ratio = {
        "max": max(Fraction(*pair) for pair in large),
        "overall": Fraction(*map(sum, zip(*counts, strict=True))),
    }.get(target) or Fraction(str(target))
    groups = {f"g{number}": pair for number, pair in enumerate(counts)}
    assert additions(table_of(**groups), target=target) == {
        name: (max(0, math.ceil(ratio * bad) - good), max(0, math.ceil(good / ratio) - bad))
        for name, (good, bad) in groups.items()
    }


def test_a_lucky_small_group_is_not_the_reference():
    table = table_of(big=(4000, 4000), low=(100, 400), lucky=(40, 10), tiny=(18, 2))
    wanted = {"big": (0, 0), "low": (300, 0), "lucky": (0, 30), "tiny": (0, 16)}
    assert additions(table, target="max") == wanted
    assert additions(table, target="max", min_share=0)["low"] == (1500, 0)


def test_equal_size_grows_each_subgroup_to_that_of_the_largest_group():
    table = table_of(a=(30, 70), b=(40, 5), c=(2, 2))
    assert additions(table, target="equal_size") == {"a": (0, 0), "b": (0, 65), "c": (28, 68)}


def test_a_target_table_sets_each_group_and_leaves_out_the_rest():
    table = table_of(a=(10, 30), b=(10, 10), c=(3, 9))
    targets = pl.DataFrame({"group": ["B", "a", "gone"], "target_ratio": [0.5, 2 / 3, 1.0]})
    assert additions(table, target=targets) == {"a": (10, 0), "b": (0, 10), "c": (0, 0)}
    assert additions(table, target=ff.plan(table, "group", "label")) == additions(table)
    with pytest.raises(ff.FairframeError, match="two ratios for 'a'"):
        additions(table, target=targets.with_columns(group=pl.lit("a")))


def test_groups_that_cannot_grow_get_a_note_and_one_warning():
    table = table_of(a=(40, 40), one=(1, 9), none=(0, 9), perfect=(17, 0))
    plan = ff.plan(table, "group", "label")
    assert plan["note"].str.contains("fewer than 2").to_list() == [None, True, True, True]
    assert plan["imbalance_ratio"].to_list() == [1, 0, 1 / 9, None]
    with pytest.warns(ff.FairframeWarning, match="3 of 4 groups") as caught:
        assert len(ff.rebalance(table, "group", "label")) == len(table)
    assert [warning.filename for warning in caught] == [__file__]


def test_spellings_merge_into_the_commonest():
    sexes = ["Male", "male ", "Male", " MALE\t", "\xa0male", "F", "", None]
    table = pl.DataFrame(
        {"sex": sexes, "label": ["Yes", "no", " yes", "NO", "no", "yes", "no", " "]}
    )
    plan = ff.plan(table, "sex", "label").select("sex", "n_favorable", "n_unfavorable")
    assert plan.rows() == [("F", 1, 0), ("Male", 2, 3), (None, 0, 1)]


def test_accents_wide_letters_and_a_closing_full_stop_make_no_new_value():
    places = ["Per\u00fa", "Per\u00fa", "Peru\u0301", "\uff30er\u00fa."]
    table = pl.DataFrame({"place": places, "income": [">50K", ">50K.", ">50K.", "<=50K"]})
    plan = ff.plan(table, "place", "income", favorable=">50K")
    assert plan.select("place", "n_favorable", "n_unfavorable").rows() == [(places[0], 3, 1)]


def test_null_and_nan_are_one_visible_group(container):
    table = pl.DataFrame({"group": [1.0, None, math.nan, 1.0, 1.0], "label": [1, 1, 0, 0, None]})
    plan = ff.plan(container(table), "group", "label")
    assert plan.select("group", "n_favorable", "n_unfavorable").rows() == [(1, 1, 1), (None, 1, 1)]


@pytest.mark.parametrize(
    ("values", "favorable"),
    [
        ([True, False], None),
        ([1.0, 0.0], None),
        (["TRUE", "false"], None),
        ([0, 1], 0),
        ([2.0, 1.0], "2"),
        (["NO", ">30"], ["no"]),
        ([False, True], False),
        ([b"good", b"bad"], b"good"),
    ],
)
def test_the_favorable_value_is_matched_whatever_its_type(values, favorable):
    table = pl.DataFrame({"group": ["a"] * 3, "label": [values[0], values[1], values[1]]})
    assert ff.plan(table, "group", "label", favorable=favorable)["imbalance_ratio"][0] == 0.5


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series(["z", "a"], dtype=pl.Enum(["z", "a"])),
        pl.Series(["a", "b"], dtype=pl.Categorical),
        pl.Series([False, True]),
        pl.Series([9, 2**100], dtype=pl.Int128),
        pl.Series([0.5, 1.5], dtype=pl.Float16),
        pl.Series([Decimal("1.10"), Decimal("2.20")]),
        pl.Series([date(2020, 1, 1), date(2021, 1, 1)]),
        pl.Series([datetime(2020, 1, day, tzinfo=ZoneInfo("Asia/Tokyo")) for day in (1, 2)]),
        pl.Series([timedelta(1), timedelta(2)]),
        pl.Series([time(1), time(2)]),
        pl.Series([b"A", b"a"]),
        pl.Series([["a"], ["a", "b"]]),
        pl.Series([{"x": 1}, {"x": 2}]),
    ],
    ids=lambda keys: str(keys.dtype),
)
@shifts_the_share
def test_a_sensitive_column_may_have_any_dtype(keys):
    table = table_of(a=(2, 4), b=(3, 3)).with_columns(group=keys.gather([0] * 6 + [1] * 6))
    plan = ff.plan(table, "group", "label", target="max", unknown=[])
    assert plan["group"].equals(keys, check_dtypes=True)
    new = ff.rebalance(table, "group", "label", target=plan).filter("is_synthetic")
    assert new["group"].to_list() == [keys.to_list()[0]] * 2


def test_bins_put_an_edge_in_the_upper_band():
    table = pl.DataFrame({"age": [24, 25, 59, 60, None], "label": [1, 0, 1, 0, 1]})
    plan = ff.plan(table, "age", "label", bins={"age": [25, 60]})
    counts = [("<25", 1, 0), ("25 to <60", 1, 1), (">=60", 0, 1), (None, 1, 0)]
    assert plan.select("age", "n_favorable", "n_unfavorable").rows() == counts


def test_codes_are_groups_and_measurements_need_saying_so():
    table = pl.DataFrame({"region": list(range(60)) * 2, "label": [0] * 60 + [1] * 60})
    assert len(ff.plan(table, "region", "label")) == 60
    postcodes = table.with_columns(pl.col("region") * 7 + 10_000)
    with pytest.raises(ff.FairframeError, match="continuous"):
        ff.plan(postcodes, "region", "label")
    assert len(ff.plan(postcodes, "region", "label", categorical="region")) == 60


def test_sensitive_names_may_clash_with_each_other_and_with_the_plan():
    table = pl.DataFrame({"Sex": list("aabb"), "sex": list("xxxy"), "note": 1, "y": [0, 1, 0, 1]})
    plan = ff.plan(table, ["sex", "note", "Sex"], "y")
    assert plan["sex", "note_", "Sex"].rows() == [("x", 1, "a"), ("x", 1, "b"), ("y", 1, "b")]


@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "b", None]), st.sampled_from([0, 1, 2, None])),
        min_size=1,
        max_size=80,
    ),
    st.sampled_from([0.1, 0.3, 0.5]),
)
def test_split_shares_out_every_row_and_every_subgroup(rows, test_size):
    table = pl.DataFrame(
        rows, {"group": pl.String, "label": pl.Int8}, orient="row"
    ).with_row_index()
    train, test = ff.split(table, "group", "label", test_size=test_size)
    assert pl.concat([train, test]).sort("index").equals(table)
    assert train["index"].is_sorted()
    assert len(test) == math.ceil(Fraction(str(test_size)) * len(table))
    in_test = Counter(test.drop("index").rows())
    for subgroup, size in Counter(rows).items():
        assert abs(in_test[subgroup] - size * len(test) / len(table)) < 1


def test_split_depends_on_the_seed_alone(container):
    table = ff.datasets.adult().head(500)
    _, expected = ff.split(table, "sex", "income")
    assert ff.split(container(table), "sex", "income")[1].lazy().collect().equals(expected)
    assert not ff.split(table, "sex", "income", seed=1)[1].equals(expected)


def test_lazy_parts_never_overlap_though_each_read_has_another_order():
    table = ff.datasets.adult().head(500).with_row_index()
    shuffled = pl.defer(lambda: table.sample(fraction=1, shuffle=True), schema=table.schema)
    train, test = pl.collect_all(ff.split(shuffled, "sex", "income"))
    assert pl.concat([train, test]).sort("index").equals(table)
