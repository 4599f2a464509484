"""`check_rows` on tables whose new rows have known faults, and on what `rebalance` makes."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fairframe as ff
from fairframe._groups.spec import Spec
from fairframe._row_check.likeness import Subgroup
from fairframe._row_check.mixed import Mixed
from fairframe._tables.table import open_table
from tests import naive, real_tables

GROUPS = {"sensitive": "sex", "label": "hired"}


def staff(n, seed):
    random = np.random.default_rng(seed)
    office, sex = random.integers(6, size=n), random.integers(2, size=n)
    rows = {
        "sex": np.array(["F", "M"])[sex],
        "hired": random.random(n) < 0.3 + 0.3 * sex,
        "base": random.normal(40_000, 8_000, n).round(),
        "bonus": random.exponential(3_000, n).round(),
        "city": np.array(["Leeds", "York", "Lyon", "Nice", "Rome", "Pisa"])[office],
        "country": np.array(["UK", "France", "Italy"])[office // 2],
    }
    return pl.DataFrame(rows).with_columns(total=pl.col("base") + pl.col("bonus"))


REAL = staff(3_000, seed=0)
PEERS = REAL.filter("hired", sex="F")
# Fresh people from the same population are the best that new rows could be.
FRESH = staff(6_000, seed=1).filter("hired", sex="F")


def joined(new, real=REAL):
    return pl.concat([real.with_columns(is_synthetic=False), new.with_columns(is_synthetic=True)])


def figures(check):
    return check.subgroups.row(0, named=True)


def said(check):
    return " ".join(str(check).split())


def test_fresh_people_pass_for_real():
    check = ff.check_rows(joined(FRESH), **GROUPS)
    found = figures(check)
    assert (found["sex"], found["favorable"]) == ("F", True)
    assert (found["n_real"], found["n_new"]) == (PEERS.height, FRESH.height)
    assert found["broken_ties"] == found["unseen"] == found["copies"] == 0
    assert [found["auc"], found["auc_real"]] == pytest.approx([0.5, 0.5], abs=0.08)
    assert "No new row breaks a tie" in said(check)
    assert "No column moved clearly" in said(check)


def test_broken_ties_and_unseen_combinations_are_counted():
    row = pl.int_range(pl.len())
    new = FRESH.with_columns(
        total=pl.col("total") + 500 * (row < 50),
        country=pl.when(row >= 30, row < 70, city="Rome").then(pl.lit("UK")).otherwise("country"),
    )
    is_lost = (new["country"] != FRESH["country"]).to_numpy()
    check = ff.check_rows(joined(new), **GROUPS)
    found = figures(check)
    assert found["unseen"] * new.height == pytest.approx(is_lost.sum())
    assert found["broken_ties"] * new.height == pytest.approx(50 + is_lost[50:].sum())
    assert found["broken_ties_real"] == found["unseen_real"] == 0
    tie, n_new, n_real = check.ties.row(0)[:3]
    assert ("total" in tie, n_new, n_real) == (True, 50, 0)
    assert f'Most often it is "{tie}"' in said(check)


def test_a_rule_is_checked_like_a_tie():
    check = ff.check_rows(joined(FRESH), **GROUPS, rules="bonus < 9000")
    expected = [(rows["bonus"] >= 9_000).sum() for rows in (FRESH, REAL)]
    assert check.ties.row(0)[:3] == ("bonus < 9000", *expected)


def test_a_new_row_may_repeat_a_real_exception_to_a_tie():
    odd = PEERS.head(1).with_columns(country=pl.lit("Chad"))
    real = pl.concat([staff(50_000, seed=0), odd])
    check = ff.check_rows(joined(odd, real), **GROUPS)
    assert check.ties["n_broken_real"].sum() > 0
    assert check.ties["n_broken"].sum() == 0


def test_shifts_agree_with_scipy_and_the_classifier_sees_them():
    new = FRESH.filter(pl.col("base") > 44_000, pl.col("city") != "York")
    check = ff.check_rows(joined(new), **GROUPS)
    moved = dict(check.columns.select("column", "moved").rows())
    assert moved["base"] == pytest.approx(stats.ks_2samp(new["base"], PEERS["base"]).statistic)
    gaps = [(new["city"] == c).mean() - (PEERS["city"] == c).mean() for c in set(PEERS["city"])]
    assert moved["city"] == pytest.approx(np.abs(gaps).sum() / 2)
    chance = check.columns.filter(column="base")["moved_real"].item()
    assert chance == pytest.approx(stats.kstwo(new.height).mean(), rel=0.3)
    assert figures(check)["auc"] > 0.8
    assert "The clearest shift is in 'base'" in said(check)


@pytest.mark.parametrize("provenance", [False, True])
def test_copies_are_counted_and_do_not_confuse_the_classifier(provenance):
    copied = ff.rebalance(REAL, **GROUPS, method="duplicate", provenance=provenance)
    for found in ff.check_rows(copied, **GROUPS).subgroups.iter_rows(named=True):
        assert (found["copies"], found["copies_real"]) == (1, 0)
        assert found["auc"] == pytest.approx(0.5, abs=0.06)
        assert found["most_per_parent"] == found["most_per_parent_even"]


def test_parents_are_read_from_provenance_unless_the_rows_were_sorted():
    balanced = ff.rebalance(REAL, **GROUPS, provenance=True)
    children = balanced.filter("is_synthetic", sex="F")["parent_row"].unique_counts()
    check = ff.check_rows(balanced.lazy(), **GROUPS)
    assert figures(check)["n_parents"] == len(children)
    assert figures(check)["most_per_parent"] == children.max()
    assert figures(check)["broken_ties"] == 0
    assert "Without provenance" not in said(check)
    assert "Without provenance" in said(ff.check_rows(balanced.sort("base"), **GROUPS))


def test_the_nearest_real_rows_are_found_among_a_crowd_of_new_ones():
    crowd = FRESH.head(200).with_columns(pl.col("base") / 100 + 40_000, city=pl.lit("Rome"))
    table = open_table(joined(crowd, REAL.head(400)))
    mixed = Mixed(table, Spec.of(table, **GROUPS))
    subgroup = Subgroup(mixed, mixed.subgroups[-1], seed=0)
    real, new = np.split(subgroup.places, [subgroup.n_real])
    distances = naive.gower(mixed.rows[np.concatenate([real, new])].select(mixed.features))
    expected = real[np.argsort(distances[len(real) :, : len(real)])[:, :2]]
    assert subgroup.parents().T.tolist() == expected.tolist()


def test_identifiers_are_left_out_and_a_borrowed_one_is_named():
    real = REAL.with_columns(email=pl.format("u{}@example.org", pl.int_range(pl.len())), tip=0.5)
    borrowed = pl.when(pl.int_range(pl.len()) < 3).then(pl.lit("u7@example.org"))
    new = FRESH.with_columns(email=borrowed, tip=pl.lit(None, pl.Float64))
    check = ff.check_rows(joined(new, real), **GROUPS)
    assert figures(check)["auc"] < 0.6
    assert "'email' holds a real row's identifier in 3 new rows" in said(check)
    assert "unfit to train on: 'tip'" in said(check)


@pytest.mark.parametrize(
    "table",
    [
        joined(FRESH.head(1), REAL.head(12)),
        joined(FRESH.head(40), pl.concat([PEERS.head(1), REAL.filter(sex="M")])),
        joined(FRESH.head(5), REAL.filter(sex="M")),
        joined(FRESH).select("sex", "hired", "is_synthetic"),
        joined(FRESH).with_columns(base=float("nan"), city=None, tags=pl.concat_list("bonus")),
        joined(FRESH)
        .with_columns(pl.col("base").cast(pl.Int32).cast(pl.Date))
        .rename({"city": "*"}),
    ],
    ids=["tiny", "one real row", "no real row", "no features", "odd dtypes", "dates"],
)
def test_degenerate_tables(table, tmp_path):
    check = ff.check_rows(table, **GROUPS)
    check.to_html(tmp_path / "rows.html")
    assert json.loads(check.to_json())["subgroups"][0]["n_new"] == table["is_synthetic"].sum()
    assert "not anonymous" in said(check)


def test_tables_without_both_kinds_of_row():
    check = ff.check_rows(joined(FRESH.clear()), **GROUPS)
    assert "The table has no new rows." in said(check)
    assert check.subgroups.height == check.columns.height == 0
    with pytest.raises(ff.FairframeError, match="no Boolean column 'is_synthetic'"):
        ff.check_rows(REAL, **GROUPS)
    with pytest.raises(ff.FairframeError, match="no real rows"):
        ff.check_rows(joined(FRESH, REAL.clear()), **GROUPS)


def test_the_page_escapes_text_and_names_no_rare_value(tmp_path):
    rare = pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("Tiny village")).otherwise("city")
    real = pl.concat([PEERS.with_columns(city=rare), REAL.filter(~pl.col("hired"))])
    table = joined(FRESH.head(50), real).with_columns(pl.col("country") + "<script>")
    check = ff.check_rows(table.rename({"base": "<img src=x>"}), **GROUPS)
    check.to_html(tmp_path / "rows.html")
    page = (tmp_path / "rows.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt;" in page
    assert not any(text in page for text in ("<script", "<img", "Tiny village", "private"))
    assert len(pickle.dumps(check)) < 20_000


def check_of_codes(values, made):
    real, new = (
        pl.DataFrame(v).cast(pl.String).with_columns(sex=pl.lit("F"), hired=True)
        for v in (values, made)
    )
    real = pl.concat([real, real.head(9).with_columns(hired=False)])
    return ff.check_rows(joined(new, real), **GROUPS)


def test_near_copies_agree_with_a_count_over_all_pairs():
    random = np.random.default_rng(0)
    values = random.integers(4, size=(600, 20))
    made = values[:200] + 10 * (random.random((200, 20)) < 0.12)
    found = figures(check_of_codes(values, made))
    n_equal = (made[:, None] == values).sum(axis=2).max(axis=1)
    assert found["near_copies"] == pytest.approx((n_equal >= 18).mean())
    assert found["copies"] == (n_equal == 20).mean() < found["near_copies"] < 1
    assert found["near_copies_real"] == 0


def test_parents_and_near_copies_are_found_in_a_wide_table():
    random = np.random.default_rng(0)
    values = random.integers(4, size=(400, 200))
    made = values[:150] + 10 * (random.random((150, 200)) < 0.1)
    check = check_of_codes(values, made)
    is_near = (made == values[:150]).sum(axis=1) >= 180
    assert figures(check)["near_copies"] == pytest.approx(is_near.mean())
    assert (figures(check)["n_parents"], figures(check)["most_per_parent"]) == (150, 1)


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
@pytest.mark.slow
def test_new_diabetes_rows_are_said_to_be_near_copies(load):
    case = load(real_tables.diabetes)
    check = ff.check_rows(ff.rebalance(case.data.head(8_000), **case.options), **case.options)
    assert check.subgroups["near_copies"].min() == 1
    assert "in nine tenths of the features: " in said(check)


def test_an_embedding_is_a_feature():
    def with_embedding(rows, shift):
        values = np.random.default_rng(shift).normal(size=(rows.height, 6)).astype(np.float32)
        values[:, 4] += shift
        return rows.with_columns(vector=pl.Series(values))

    found = figures(
        ff.check_rows(joined(with_embedding(FRESH, 2), with_embedding(REAL, 0)), **GROUPS)
    )
    assert found["moved_most"] == "vector"
    assert found["auc"] > 0.8


def test_a_person_a_weight_and_carried_columns_are_no_features():
    row = pl.int_range(pl.len())
    real = REAL.with_columns(who=row % 15, w=1.0 + row % 3, note=pl.format("call {}", row))
    options = GROUPS | {"person": "who", "weight": "w", "carry": "note"}
    balanced = ff.rebalance(real, **options)
    check = ff.check_rows(balanced, **options)
    assert set(check.columns["column"]) == {"base", "bonus", "city", "country", "total"}
    assert "identifier" not in said(check)
    named = ff.check_rows(balanced.with_columns(pl.col("who").fill_null(3)), **options)
    assert "'who' holds a real row's identifier" in said(named)


def test_values_that_never_go_together_are_counted():
    real, new = (
        t.with_columns(car=(pl.col("city") != "Rome") & (pl.col("bonus") % 2 == 0))
        for t in (REAL, FRESH)
    )
    new = new.with_columns(pl.col("car").reverse())
    ties = dict(ff.check_rows(joined(new, real), **GROUPS).ties["tie", "n_broken"].rows())
    assert ties["some values of car rule out some of city"] == new.filter("car", city="Rome").height


@pytest.mark.parametrize(
    ("label", "options"), [("country", {}), ("base", {"bins": {"base": [35_000, 45_000]}})]
)
def test_each_class_of_a_label_is_held_against_its_own_real_rows(label, options):
    real = REAL.filter((pl.col("sex") == "M") | (pl.col("city") != "Rome") & (pl.col("base") > 3e4))
    balanced = ff.rebalance(real, "sex", label, **options)
    check = ff.check_rows(balanced, "sex", label, **options)
    band = pl.sum_horizontal(pl.col("base") >= edge for edge in (35_000, 45_000))
    of_row = band if options else pl.col("country")
    sizes = balanced.group_by("sex", of_row).agg(pl.len(), pl.sum("is_synthetic"))
    grown = sizes.filter(pl.col("is_synthetic") > 0).select("sex", "is_synthetic", "len")
    found = check.subgroups.select("sex", "n_new", n=pl.col("n_new") + pl.col("n_real"))
    assert sorted(found.rows()) == sorted(grown.rows())
    assert check.ties["n_broken"].sum() == 0
    assert set(check.columns["label"]) == set(check.subgroups["label"])
    sex, name = check.subgroups["sex", "label"].row(0)
    assert f"{sex}, {name} " in str(check)


def test_a_class_that_contradicts_its_row_breaks_a_tie():
    new = FRESH.filter(city="Rome").with_columns(country=pl.lit("UK"))
    found = figures(ff.check_rows(joined(new), "sex", "country"))
    assert (found["label"], found["broken_ties"]) == ("UK", 1)
