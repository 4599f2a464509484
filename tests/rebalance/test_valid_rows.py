"""New rows keep whatever the real rows keep."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars import col

import fairframe as ff
from fairframe._growth.methods import METHODS
from tests import real_tables
from tests.rebalance.planted import PLANTS, SUBTLE, broken, table_with

pytestmark = pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
seeds = st.integers(0, 2**32)


def new_rows(table, sensitive="sex", label="good", **options):
    result = ff.rebalance(table, sensitive, label, **{"target": 2} | options)
    return result.lazy().filter("is_synthetic").collect()


def copies(new, table):
    return new.join(table, table.columns, how="semi", nulls_equal=True).height / new.height


def scrambler(rows, quota, seed):
    """The worst of generators: each column by itself, and numbers off their grids."""
    random = np.random.default_rng(seed)
    made = pl.DataFrame([column[random.integers(len(rows), size=quota)] for column in rows])
    return made.with_columns(col(pl.Float64) * 0.9999 + col(pl.Float64).max() * 0.0001)


@pytest.mark.parametrize("name", PLANTS | SUBTLE)
def test_each_kind_of_tie_is_kept(name):
    table, checks = table_with([name], 1_500, seed=0)
    assert not broken(table, checks)
    new = new_rows(table)
    assert not broken(new, checks)
    assert not new.select(pl.any_horizontal(col(table.columns).is_null().all())).item()
    assert copies(new, table) < 0.01


@pytest.mark.slow
@given(
    st.lists(st.sampled_from(list(PLANTS)), min_size=1, max_size=4, unique=True),
    st.sampled_from([100, 400, 3_000]),
    seeds,
    st.data(),
)
def test_no_new_row_breaks_a_planted_tie_in_any_order(names, n, seed, data):
    table, checks = table_with(names, n, seed)
    table = table.sort(data.draw(st.sampled_from(table.columns)))
    table = table.select(data.draw(st.permutations(table.columns)))
    method = data.draw(st.sampled_from(["dbscan", "smote", "adasyn"]))
    assert not broken(new_rows(table, method=method, keep=table.columns), checks)


@given(st.sampled_from([60, 500, 3_000]), st.integers(2, 5), st.integers(0, 3), seeds)
@pytest.mark.slow
def test_without_ties_hardly_any_new_row_is_a_copy(n, n_free, n_categories, seed):
    table, _ = table_with([], n, seed, n_free)
    random = np.random.default_rng(seed + 1)
    table = table.with_columns(
        *(pl.Series(f"kind{at}", random.choice(list("abcd"), n)) for at in range(n_categories)),
        free0=(100 * col("free0").exp()).round(2),
    )
    assert copies(new_rows(table, target=3), table) < 0.01


@pytest.mark.parametrize("method", [*(m for m in METHODS if m != "dbscan-strict"), scrambler])
def test_every_method_keeps_them_lazily_too(method):
    names = ["whole_sum", "product", "age_band", "city", "dummies", "order", "grid", "placeholder"]
    table, checks = table_with(names, 1_200, seed=1)
    result = ff.rebalance(table.lazy(), "sex", "good", method=method).collect()
    assert not broken(result, checks)
    assert not result.select(table.columns).equals(table)


@pytest.mark.parametrize("name", ["whole_sum", "product", "age_band", "flag", "order", "grid"])
@pytest.mark.parametrize("n", [14, 30])
def test_a_tiny_table_is_enough(name, n):
    table, checks = table_with([name], n, seed=2, n_free=1)
    assert not broken(new_rows(table, target=8, keep=table.columns), checks)


@pytest.mark.parametrize("name", ["whole_sum", "weighted_sum", "product", "age_band", "order"])
def test_a_few_dirty_rows_neither_hide_a_tie_nor_breed(name):
    table, checks = table_with([name], 3_000, seed=3)
    last = col(table.columns[-1])
    table = table.with_columns(
        pl.when(pl.row_index() % 70 == 0).then(last.reverse()).otherwise(last)
    )
    assert broken(table, checks)
    assert not broken(new_rows(table), checks)


@pytest.mark.parametrize("name", ["whole_sum", "ratio", "rate_by_state", "age_band", "comparison"])
def test_a_tie_may_hold_only_where_nothing_is_null(name):
    table, checks = table_with([name], 3_000, seed=4)
    random = np.random.default_rng(0)
    holes = (pl.when(pl.Series(random.random(3_000) < 0.8)).then(c) for c in table.columns[5:])
    assert not broken(new_rows(table.with_columns(holes)), checks)


@pytest.mark.parametrize("name", ["whole_sum", "decimal_sum", "weighted_sum", "ratio", "due_date"])
def test_tied_amounts_still_move(name):
    table, _ = table_with([name], 1_500, seed=5)
    new, result = new_rows(table, provenance=True), table.columns[-1]
    assert (new[result] != table[result][new["parent_row"]]).mean() > 0.8


def test_a_line_that_fits_a_hundred_ages_by_luck_computes_none():
    table, checks = table_with(["logarithm", "product", "birth_date"], 100, seed=1_000)
    assert not broken(new_rows(table), checks)


def test_the_label_and_a_sensitive_column_may_follow_from_amounts():
    table, _ = table_with([], 2_000, seed=6)
    sex, good = (col("free0") * 3 // 1 % 2).cast(pl.String), col("free1") > col("free2")
    new = new_rows(table.with_columns(sex=sex, good=good))
    assert not broken(new, {"sex": col("sex") == sex, "good": col("good") == good})


def test_a_category_may_bound_an_amount():
    table, _ = table_with([], 4_000, seed=7, n_free=12)
    age = pl.Series("age", np.random.default_rng(0).uniform(10, 60, 4_000))
    new = new_rows(table.with_columns(age, drives=(age >= 25) & (pl.row_index() % 3 > 0)))
    assert new.filter("drives")["age"].min() >= 25


def test_an_order_in_the_first_rows_only_is_no_tie():
    table, _ = table_with([], 20_000, seed=8, n_free=2)
    a, b, is_early = col("free0"), col("free1"), pl.row_index() < 2_048
    table = table.with_columns(free1=pl.when(is_early).then(a + b.abs()).otherwise(b))
    new = new_rows(table)
    assert copies(new, table) < 0.01
    assert 0.35 < (new["free0"] > new["free1"]).mean() < 0.55


@pytest.mark.parametrize("n_codes", [4, 40])
def test_a_rare_code_stays_as_rare_as_it_was(n_codes):
    table, _ = table_with([], 6_000, seed=9, n_free=12)
    status = 2 * np.random.default_rng(0).integers(n_codes, size=6_000)
    status[::300] = n_codes + 1
    assert (new_rows(table.with_columns(status=status))["status"] == n_codes + 1).mean() < 0.008


def test_a_placeholder_is_kept_apart_however_rare():
    table, _ = table_with([], 400, seed=10, n_free=20)
    level = np.random.default_rng(0).uniform(100, 200, 400)
    level[table["good"].arg_max()] = -999
    new = new_rows(table.with_columns(level=level), method="smote")
    assert ((new["level"] == -999) | new["level"].is_between(100, 200)).all()


@pytest.mark.parametrize("scale", [1e-310, 1e307])
def test_tied_amounts_may_be_of_any_size(scale):
    table, _ = table_with([], 200, seed=14, n_free=2)
    new = new_rows(table.with_columns(free0=col("free0") * scale, free1=col("free0") * scale * 2))
    assert (new["free1"] == 2 * new["free0"]).all()


def test_a_small_quota_resembles_its_subgroup():
    table, _ = table_with([], 8_000, seed=13, n_free=2)
    new = new_rows(table.filter(sex="b"), target=0.42)
    assert 150 < len(new) < 400
    assert new["free0"].std() == pytest.approx(1, abs=0.15)


def test_each_amount_has_its_own_share():
    table, _ = table_with([], 1_000, seed=11, n_free=2)
    new = new_rows(table, provenance=True)
    starts, ends = (table[new[rows]] for rows in ("parent_row", "neighbor_row"))
    shares = [
        (new[name] - starts[name]) / (ends[name] - starts[name]) for name in table.columns[2:]
    ]
    assert abs(np.corrcoef(shares)[0, 1]) < 0.15


def test_adult_never_contradicts_its_own_education():
    adult = ff.datasets.adult()
    new = new_rows(adult, ["race", "sex"], "income", favorable=">50K", target="overall")
    assert new.join(adult, ["education", "education_num"], how="anti").is_empty()


def test_adult_s_dummies_stay_whole():
    import pandas as pd

    adult = ff.datasets.adult().head(8_000).drop_nulls().to_pandas()
    dummies = pd.get_dummies(adult, columns=["workclass", "occupation", "education"])
    new = new_rows(dummies, "sex", "income", favorable=">50K", target="max")
    assert new.select(pl.sum_horizontal(col("^occupation_.*$")) == 1).to_series().all()


@pytest.mark.slow
def test_medication_follows_from_the_drugs(load):
    case = load(real_tables.diabetes)
    table = case.data.head(15_000)
    drugs = table.columns[table.columns.index("metformin") : table.columns.index("change")]
    new = new_rows(table, case.sensitive, case.label, favorable="NO", target="overall")
    holds = pl.any_horizontal(col(drugs) != "No") == (col("diabetesMed") == "Yes")
    assert new.select(holds.all()).item()


def test_the_record_lists_the_ties(tmp_path):
    table, _ = table_with(["whole_sum", "ratio", "age_band", "city", "order"], 2_000, seed=12)
    new_rows(table, record=tmp_path / "record.json")
    ties = json.loads((tmp_path / "record.json").read_text())["ties"]
    assert {tie["text"] for tie in ties} >= {
        "total = base + bonus",
        "burden = debt / income",
        "age_band follows from age",
        "state follows from town",
        "lo < hi",
    }
    assert not [tie for tie in ties if "free0" in tie["columns"]]
