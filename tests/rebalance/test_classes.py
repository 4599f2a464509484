"""Labels with no favorable class: several classes, or a number in bands."""

import json
import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fairframe as ff

GRADES = ["fail", "merit", "pass", "withdrawn"]


def from_counts(counts, classes=None):
    """A table with `counts[group][k]` rows of each class."""
    classes = classes or [f"class {k:02}" for k in range(len(counts[0]))]
    rows = [
        (f"g{group}", label)
        for group, own in enumerate(counts)
        for label, n in zip(classes, own, strict=True)
        for _ in range(n)
    ]
    table = pl.DataFrame(rows, ["group", "grade"], orient="row")
    return table.with_columns(hours=np.random.default_rng(0).normal(20, 5, len(rows)))


def sizes(table):
    return table.group_by("group", "grade").len().sort("group", "grade")["len"].to_list()


def by_the_formula(counts):
    totals = np.sum(counts, axis=0).tolist()
    return [
        math.ceil(max(map(Fraction, own, totals)) * total) for own in counts for total in totals
    ]


COUNTS = [[60, 20, 100, 20], [20, 70, 90, 20], [10, 10, 25, 15]]
STUDENTS, KEYS = from_counts(COUNTS, GRADES), ("group", "grade")
quietly = pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")


@st.composite
def count_tables(draw, most_classes=20):
    k = draw(st.integers(2, most_classes))
    return draw(
        st.lists(st.lists(st.integers(2, 30), min_size=k, max_size=k), min_size=2, max_size=4)
    )


@quietly
@settings(max_examples=15)
@given(count_tables())
def test_every_class_has_the_same_share_in_every_group_to_within_a_row(counts):
    balanced = ff.rebalance(from_counts(counts), *KEYS)
    assert sizes(balanced) == by_the_formula(counts)
    after, shares = (
        np.reshape(sizes(balanced), np.shape(counts)),
        np.sum(counts, 0) / np.sum(counts),
    )
    exact = (np.array(counts) / shares).max(axis=1, keepdims=True) * shares
    assert np.abs(after - exact).max() < 1 + 1e-9


@quietly
@settings(max_examples=10)
@given(count_tables(2))
def test_two_classes_give_the_rows_of_a_favorable_one(counts):
    table = from_counts(counts)
    balanced = ff.rebalance(table, *KEYS)
    assert_frame_equal(balanced, ff.rebalance(table, *KEYS, favorable="class 01"))
    assert sizes(balanced) == sizes(ff.rebalance(table, *KEYS, favorable="class 00"))


def test_the_plan_has_a_row_for_each_group_and_class():
    plan = ff.plan(STUDENTS, *KEYS)
    assert plan.columns == ["group", "label", "n", "share", "target_share", "add", "note"]
    assert plan["label"].to_list() == GRADES * 3
    assert (plan["n"] + plan["add"]).to_list() == by_the_formula(COUNTS)
    assert plan["target_share"][:4].to_list() == pytest.approx(np.sum(COUNTS, 0) / 460)


@pytest.mark.parametrize("method", ["dbscan-strict", "smote", "adasyn", "borderline", "duplicate"])
def test_other_methods_follow_the_same_plan(method):
    assert sizes(ff.rebalance(STUDENTS, *KEYS, method=method)) == by_the_formula(COUNTS)


@pytest.mark.parametrize("method", ["undersample", "uniform"])
def test_methods_that_drop_rows_even_out_every_class(method):
    with pytest.warns(ff.FairframeWarning, match="dropped"):
        after = np.reshape(sizes(ff.rebalance(STUDENTS, *KEYS, method=method)), (3, 4))
    wanted = after.sum(axis=1, keepdims=True) * np.sum(COUNTS, 0) / 460
    assert np.abs(after - wanted).max() < 1.5
    assert method == "undersample" or after.sum(axis=1).tolist() == [200, 200, 60]


@pytest.mark.parametrize(
    "options",
    [
        *({"method": name} for name in ("massage", "preferential", "fair-smote", "remedy")),
        *({"target": target} for target in ("max", 0.5)),
        {"target": pl.DataFrame({"group": ["g0"], "target_ratio": [1.0]})},
        {"distance": "hvdm"},
    ],
)
def test_what_has_meaning_only_for_two_classes_says_so(options):
    with pytest.raises(ff.FairframeError, match=r"only for a favorable .* with favorable="):
        ff.rebalance(STUDENTS, *KEYS, **options)


def test_a_lazy_frame_a_file_and_the_sampler_give_the_same_rows(tmp_path):
    balanced = ff.rebalance(STUDENTS, *KEYS, record=tmp_path / "record.json")
    assert_frame_equal(ff.rebalance(STUDENTS.lazy(), *KEYS).collect(), balanced)
    STUDENTS.write_csv(tmp_path / "students.csv")
    assert_frame_equal(ff.rebalance(tmp_path / "students.csv", *KEYS), balanced)
    X, y = ff.Rebalancer("group").fit_resample(STUDENTS.drop("grade"), STUDENTS["grade"])
    assert_frame_equal(X.with_columns(y), balanced.select("group", "hours", "grade"))
    record = json.loads((tmp_path / "record.json").read_text())
    planned = [(row["group"], row["label"], row["add"]) for row in record["plan"] if row["add"]]
    assert [(s["group"]["group"], s["label"], s["added"]) for s in record["subgroups"]] == planned


def test_weights_make_every_class_independent_of_the_group():
    weights = ff.reweigh(STUDENTS, *KEYS).unique(KEYS).sort(KEYS)["weight"].to_numpy()
    counts = np.array(COUNTS)
    expected = np.outer(counts.sum(1), counts.sum(0)) / (counts.sum() * counts)
    np.testing.assert_allclose(weights, expected.ravel())
    by_class = ff.reweigh(STUDENTS, *KEYS, target="class").group_by("grade").agg(pl.sum("weight"))
    np.testing.assert_allclose(by_class["weight"], 460 / 4)


def test_weighted_shares_are_evened_out():
    table = STUDENTS.with_columns(w=pl.when(pl.col("grade") == "pass").then(3.0).otherwise(1.0))
    totals = ff.rebalance(table, *KEYS, weight="w").group_by(KEYS).agg(pl.sum("w")).sort(KEYS)
    shares = totals.select(pl.col("w") / pl.sum("w").over("group")).to_numpy().reshape(3, 4)
    assert np.ptp(shares, axis=0).max() < 0.01


@quietly
def test_unknown_groups_and_null_labels_are_left_alone_and_set_no_share():
    others = pl.DataFrame(
        {"group": ["unknown"] * 50 + ["g0"] * 5, "grade": ["fail"] * 50 + [None] * 5}
    )
    balanced = ff.rebalance(pl.concat([STUDENTS, others], how="diagonal"), *KEYS)
    assert sizes(balanced.drop_nulls("grade")) == [*by_the_formula(COUNTS), 50]


def test_a_group_that_lacks_a_class_still_gets_the_others_in_proportion():
    table = from_counts([[60, 20, 100, 20], [20, 70, 90, 0]], GRADES)
    plan = ff.plan(table, *KEYS).filter(group="g1")
    assert (plan["n"] + plan["add"]).to_list() == [63, 70, 148, 0]
    assert plan["note"].to_list() == [None, None, None, "left alone: fewer than 2 rows"]


def test_a_typo_in_the_label_does_not_make_its_group_grow():
    typo = STUDENTS.filter(group="g2").head(1).with_columns(grade=pl.lit("pas"))
    with pytest.warns(ff.FairframeWarning, match="too rare a class"):
        balanced = ff.rebalance(pl.concat([STUDENTS, typo]), *KEYS)
    assert sizes(balanced.filter(pl.col("grade") != "pas")) == by_the_formula(COUNTS)


def test_spellings_of_one_class_are_one_class():
    shouted = pl.when(pl.int_range(pl.len()) % 5 == 0).then(pl.col("grade").str.to_uppercase())
    table = STUDENTS.with_columns(grade=shouted.otherwise("grade"))
    assert_frame_equal(ff.plan(table, *KEYS), ff.plan(STUDENTS, *KEYS))


def houses(n=3_000):
    random = np.random.default_rng(1)
    group, area = random.choice(["a", "b"], n), random.uniform(40, 200, n).round(1)
    price = (area * random.lognormal(np.where(group == "a", 1, 0.8), 0.3)).round(2)
    return pl.DataFrame(
        {"group": group, "area": area, "price": price, "tax": (price / 10).round(2)}
    )


@pytest.mark.parametrize("edges", [[300], [200, 300, 450]])
def test_the_bands_of_a_number_are_its_classes(edges, tmp_path):
    table, options = houses(), {"sensitive": "group", "label": "price", "bins": {"price": edges}}
    balanced = ff.rebalance(table, **options, provenance=True)
    new = balanced.filter("is_synthetic")
    assert_frame_equal(new["price", "tax"], table[new["parent_row"]]["price", "tax"])
    assert (new["area"] != table["area"][new["parent_row"]]).mean() > 0.5
    for edge in edges:
        shares = balanced.group_by("group").agg((pl.col("price") >= edge).mean())["price"]
        assert shares.to_list() == pytest.approx([(table["price"] >= edge).mean()] * 2, abs=0.002)
    table.write_csv(tmp_path / "houses.csv")
    plan = ff.plan(tmp_path / "houses.csv", **options)
    assert (plan["label"][0], plan["add"].sum()) == (f"<{edges[0]}", new.height)
    held = ff.plan(ff.split(table, **options)[1], **options)["n"]
    assert (held - 0.3 * plan["n"]).abs().max() <= 1


def test_a_number_without_bands_and_too_many_classes_are_refused():
    with pytest.raises(ff.FairframeError, match=r"bins=\{'price': \[\d+\]\}"):
        ff.plan(houses(), "group", "price")
    with pytest.raises(ff.FairframeError, match="merge them into 20 or fewer"):
        ff.plan(from_counts([[2] * 21] * 2), *KEYS)
    with pytest.raises(ff.FairframeError, match="give a cut-off"):
        ff.plan(houses(), "group", "price", bins={"price": [300]}, favorable=">=300")


def test_functions_that_need_a_favorable_class_still_ask_for_one():
    with pytest.raises(ff.FairframeError, match="with favorable="):
        ff.tune(STUDENTS, *KEYS)
