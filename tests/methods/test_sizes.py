"""The methods that set their own sizes, drop rows or relabel them."""

import json
from collections import Counter
from functools import partial
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fairframe as ff

quiet = pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")


@pytest.fixture(scope="module")
def loans():
    """Only `pay` and `sex` tell the label, so a ranker orders each group by pay."""
    random = np.random.default_rng(0)
    pay, is_male = random.normal(size=1_000), random.random(1_000) < 0.6
    good = 2 * pay + 1.5 * is_male - 1 + random.logistic(size=1_000) > 0
    return pl.DataFrame({"sex": np.where(is_male, "M", "F"), "pay": pay, "good": good})


def doubtful(loans, sex, good, n):
    return set(loans.filter(sex=sex, good=good)["pay"].sort(descending=not good).head(n))


def gap(loans, sex):
    own = loans.filter(sex=sex)
    return abs(round(len(own) * loans["good"].mean()) - own["good"].sum())


@quiet
def test_preferential_copies_and_drops_the_rows_nearest_the_boundary(loans):
    result = ff.rebalance(loans, "sex", "good", method="preferential")
    f, m = gap(loans, "F"), gap(loans, "M")
    copied, dropped = set(result.filter("is_synthetic")["pay"]), {*loans["pay"]} - {*result["pay"]}
    assert copied == doubtful(loans, "F", True, f) | doubtful(loans, "M", False, m)
    assert dropped == doubtful(loans, "F", False, f) | doubtful(loans, "M", True, m)


@quiet
def test_massage_gives_those_rows_the_usual_value_of_the_other_side(loans):
    unfavorable = pl.when(pl.col("pay") < -2).then(pl.lit("void")).otherwise(pl.lit("no"))
    worded = pl.when("good").then(pl.lit("ok")).otherwise(unfavorable)
    table = loans.with_columns(good=worded.cast(pl.Enum(["no", "ok", "void"])))
    result = ff.rebalance(table, "sex", "good", favorable="ok", method="massage")
    changed = result.filter("is_relabeled")
    assert (result["is_relabeled"] == (result["good"] != table["good"])).all()
    assert set(changed.filter(good="ok")["pay"]) == doubtful(loans, "F", False, gap(loans, "F"))
    assert set(changed.filter(good="no")["pay"]) == doubtful(loans, "M", True, gap(loans, "M"))


@quiet
def test_fair_smote_evens_the_subgroups_then_drops_rows_that_hang_on_their_group(loans, tmp_path):
    result = ff.rebalance(loans, "sex", "good", method="fair-smote", record=tmp_path / "r.json")
    grown = json.loads((tmp_path / "r.json").read_text())["subgroups"]
    largest = loans.group_by("sex", "good").len()["len"].max()
    assert [subgroup["rows"] + subgroup["added"] for subgroup in grown] == [largest] * 3
    # A linear model's two thresholds enclose one band of pay. All of it goes, and nothing else.
    gone = loans.join(result, "pay", how="anti")["pay"]
    assert 0 < len(gone) < 200
    assert not result["pay"].is_between(gone.min(), gone.max()).any()


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "method", ["undersample", "uniform", "preferential", "massage", "fair-smote"]
)
def test_a_method_says_how_many_rows_it_changed(method, lazy, loans, tmp_path):
    data, path = loans.lazy() if lazy else loans, tmp_path / "record.json"
    with pytest.warns(ff.FairframeWarning) as caught:
        result = ff.rebalance(data, "sex", "good", method=method, record=path).lazy().collect()
    verb = "relabeled" if method == "massage" else "dropped"
    n = len(loans.join(result.filter(~pl.col("is_synthetic")), loans.columns, how="anti"))
    (warning,) = (warning for warning in caught if "of the table's" in str(warning.message))
    assert f"{verb} {n} of the table's 1,000 rows" in str(warning.message)
    record = json.loads(path.read_text())
    assert (record[verb], record["added"]) == (n, result["is_synthetic"].sum())


@quiet
@pytest.mark.parametrize("method", ["uniform", "massage"])
def test_a_lazy_result_waits_and_then_answers_queries(method, loans):
    reads = []
    source = pl.defer(lambda: reads.append(1) or loans, schema=loans.schema)
    lazy = ff.rebalance(source, "sex", "good", method=method)
    eager = ff.rebalance(loans, "sex", "good", method=method)
    assert lazy.collect_schema() == eager.schema
    assert not reads
    for query in (
        lambda rows: rows.select(pl.len()),
        lambda rows: rows.filter("good").select("pay").head(9),
        lambda rows: rows.tail(3),
    ):
        assert_frame_equal(query(lazy).collect(), query(eager))


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
def test_an_input_whose_order_changes_between_reads_gives_right_results(loans):
    source = pl.defer(lambda: loans.sample(fraction=1, shuffle=True), schema=loans.schema)
    for repair in (ff.reweigh, partial(ff.rebalance, method="undersample")):
        lazy, eager = repair(source, "sex", "good").collect(), repair(loans, "sex", "good")
        columns = ["sex", "good", eager.columns[-1]]
        assert Counter(lazy[columns].rows()) == Counter(eager[columns].rows())


def test_a_method_that_leaves_a_gap_says_so():
    """The groups' features differ much, so situation testing drops rows of one label from each."""
    random = np.random.default_rng(0)
    is_male = random.random(4_000) < 0.5
    pay = random.normal(size=4_000) + 2 * is_male
    good = 3 * (pay - 1) + random.logistic(size=4_000) > 0
    table = pl.DataFrame({"sex": np.where(is_male, "M", "F"), "pay": pay, "good": good})
    with pytest.warns(ff.FairframeWarning) as caught:
        result = ff.rebalance(table, "sex", "good", method="fair-smote")
    low, high = result.group_by("sex").agg(pl.mean("good"))["good"].sort()
    (message,) = (str(w.message) for w in caught if "leaves a gap" in str(w.message))
    assert f"{low:.1%}" in message
    assert f"{high:.1%}" in message


def test_targets_that_a_method_cannot_follow(loans):
    with pytest.warns(ff.FairframeWarning, match="ignores target"):
        ff.rebalance(loans.lazy(), "sex", "good", method="remedy", target=2)
    with pytest.raises(ff.FairframeError, match="only drops"):
        ff.rebalance(loans, "sex", "good", method="undersample", target="equal_size")


def naive_remedy(counts):
    """`counts` maps (a, b) to [unfavorable, favorable]. Copies are shared as fractions."""
    for subset in [*combinations(range(2), 2), *combinations(range(2), 1)]:
        region_of = {group: tuple(group[at] for at in subset) for group in counts}
        totals = {
            region: sum(counts[group] for group in counts if region_of[group] == region)
            for region in region_of.values()
        }
        for group, region in region_of.items():
            u, p = totals[region]
            near_u, near_p = sum(t for r, t in totals.items() if sum(np.not_equal(r, region)) == 1)
            ratio = near_p / near_u
            if p + u > 30 and round(abs(p / u - ratio), 12) > 0.3:
                wanted = [u, round(ratio * u)] if p / u < ratio else [round(p / ratio), p]
                counts[group] = counts[group] * np.array(wanted) / [u, p]
    return counts


def table_of(counts):
    rows = [(*group, y) for group, sizes in counts.items() for y in (0, 1) for _ in range(sizes[y])]
    return pl.DataFrame(rows, ["a", "b", "y"], orient="row")


@quiet
@pytest.mark.parametrize("seed", range(6))
def test_remedy_agrees_with_a_loop_over_regions(seed):
    sizes = np.random.default_rng(seed).integers(100, 400, (6, 2))
    counts = dict(zip(product("xyz", [0, 1]), sizes, strict=True))
    result = ff.rebalance(table_of(counts), ["a", "b"], "y", method="remedy")
    expected = naive_remedy(counts)
    for a, b, y, n in result.group_by("a", "b", "y").len().rows():
        assert n == pytest.approx(expected[a, b][y], abs=3)
    assert result["is_synthetic"].any()


@quiet
@pytest.mark.parametrize(
    ("first", "second", "added"),
    [
        ((20, 10), (10, 10), 0),  # Both regions are too small.
        ((21, 10), (10, 10), 11),
        ((100, 70), (10, 10), 0),  # Exactly 0.3 apart.
        ((100, 69), (10, 10), 31),
        ((40, 10), (0, 10), 0),  # The neighbours' ratio is undefined,
        ((40, 20), (10, 0), 0),  # or is 0.
        ((40, 0), (10, 10), 0),  # There is nothing to copy.
        ((40, 1), (10, 10), 39),
    ],
)
def test_remedy_at_its_edges(first, second, added):
    table = table_of({("x", 0): first, ("y", 0): second})
    assert ff.rebalance(table, "a", "y", method="remedy")["is_synthetic"].sum() == added


@quiet
@given(st.integers(2, 60), st.integers(2, 60), st.sampled_from([0.1, 0.3, 0.7, 1, 3]))
@pytest.mark.slow
def test_undersample_keeps_as_many_rows_as_the_ratio_allows(u, p, target):
    table, tenths = table_of({("x", 0): (u, p)}), round(10 * target)
    labels = ff.rebalance(table, "a", "y", method="undersample", target=target)["y"].to_list()
    assert labels.count(0) == max(1, min(u, 10 * p // tenths))
    assert labels.count(1) == max(1, min(p, u * tenths // 10))
