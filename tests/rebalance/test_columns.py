"""How each kind of column is treated, on the inputs that break comparable libraries."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import fairframe as ff
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore:The favorable share moves")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def with_keys(columns):
    """One group, in which the given rows are favorable and as many empty rows are not."""
    rows = pl.DataFrame(columns)
    sides = [rows.with_columns(label=1), rows.clear(len(rows)).with_columns(label=0)]
    return pl.concat(sides).with_columns(group=pl.lit("a"))


def new_rows(columns, target=5, **options):
    table = with_keys(columns)
    new = ff.rebalance(table, "group", "label", target=target, **options).filter("is_synthetic")
    assert len(new) == (target - 1) * len(table) // 2
    return new


@pytest.mark.parametrize("method", ["dbscan", "dbscan-strict"])
@pytest.mark.parametrize(
    "columns",
    [
        {"only_text": list("aabbc")},
        {"two_rows": [1.5, 2.5]},
        {"identical": [7.1] * 50, "text": ["x"] * 50},
        {"all_null": pl.Series([None] * 4, dtype=pl.Duration), "flag": [True, False] * 2},
        {"far_apart": list("abcde"), "too": list("vwxyz")},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_the_quota_is_met_in_degenerate_subgroups(columns, method):
    new = new_rows(columns, method=method)
    for column in pl.DataFrame(columns):
        assert new[column.name].dtype == column.dtype
        if column.n_unique() == 1:
            assert set(new[column.name]) == set(column)


def test_integers_are_rounded_not_truncated():
    assert new_rows({"x": [10, 11]}, target=1000, max_growth=999)["x"].mean() == pytest.approx(
        10.5, abs=0.05
    )


def test_integers_stay_exact_beyond_the_reach_of_floats():
    values = new_rows({"x": [2**60 + 1, 2**60 + 4]}, target=40)["x"]
    assert set(values) == {2**60 + step for step in (1, 2, 3, 4)}


def test_decimals_are_interpolated_at_their_own_precision():
    values = new_rows({"x": [Decimal("1.10"), Decimal("1.13")]}, target=40)["x"]
    assert set(values) == {Decimal(f"1.1{digit}") for digit in range(4)}


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Decimal(9, 2)])
def test_whole_numbers_stay_whole(dtype):
    values = new_rows({"x": pl.Series([3, 9]).cast(dtype)}, target=40)["x"]
    assert set(values) == set(range(3, 10))


def test_as_published_repeating_codes_take_the_nearest_value_that_the_block_holds(random):
    codes = random.choice([10, 20, 70, 1000], 300)
    noise = {f"x{at}": random.random(300) for at in range(9)}
    new = new_rows({"level": codes, **noise}, method="dbscan-strict", provenance=True)
    start, end = (noise["x0"][new[row]] for row in ("parent_row", "neighbor_row"))
    share = (new["x0"].to_numpy() - start) / (end - start)
    wanted = (1 - share) * codes[new["parent_row"]] + share * codes[new["neighbor_row"]]
    levels = np.unique(codes)
    assert new["level"].to_list() == levels[abs(wanted[:, None] - levels).argmin(axis=1)].tolist()


def test_a_rare_code_does_not_spread_to_the_rows_between_two_common_ones(random):
    codes = np.append(random.choice([1, 7], 299), 4)
    new = new_rows(
        {"admission_type_id": codes} | {f"x{at}": random.random(300) for at in range(40)}
    )
    assert (new["admission_type_id"] == 4).mean() < 0.01


def test_a_category_is_the_commonest_among_the_neighbors_that_are_not_noise(random):
    rows = pl.DataFrame({f"x{at}": random.normal(size=150) for at in range(6)})
    rows = rows.with_columns(
        a=random.choice(list("pqrstuvw"), 150), b=random.choice(list("xyz"), 150)
    )
    matrix = naive.gower(rows)
    labels, is_core = naive.classify(matrix, naive.search_eps(matrix)[0])
    new = new_rows(rows, method="dbscan-strict", provenance=True)
    assert set(new["parent_row"]) == set(np.flatnonzero((labels != -1) & ~is_core))
    for row in new.iter_rows(named=True):
        circle = [near for near in np.argsort(matrix[row["parent_row"]])[1:6] if labels[near] != -1]
        assert row["neighbor_row"] in circle
        for name in "ab":
            votes = rows[name][circle].to_list()
            assert row[name] == max(votes, key=votes.count)


def test_the_default_spreads_its_quota_over_many_parents(random):
    new = new_rows({"x": random.normal(size=500), "y": random.normal(size=500)}, 2, provenance=True)
    assert new["parent_row"].value_counts()["count"].max() == 2


def test_a_subgroup_that_grows_manyfold_keeps_its_rare_categories(random):
    columns = {f"x{at}": random.random(60) for at in range(60)} | {
        "job": ["nurse"] * 54 + list("abcdef")
    }
    assert set(new_rows(columns, target=10, method="dbscan-strict")["job"]) == {"nurse"}
    assert new_rows(columns, target=10)["job"].n_unique() > 3


def test_a_start_never_passes_its_end_through_rounding_or_nulls(random):
    start = random.choice([2000, 2005, 2010], 200)
    opened = pl.Series(
        [date(2020, 1, 1) + timedelta(int(d)) for d in random.integers(900, size=200)]
    )
    closed = (opened + timedelta(2)).scatter(range(0, 200, 3), None)
    columns = {"start": start, "end": start + random.choice([0, 1, 3], 200)}
    noise = {f"x{at}": random.random(200) for at in range(20)}
    new = new_rows(columns | {"opened": opened, "closed": closed} | noise)
    assert (new["start"] <= new["end"]).all()
    assert (new["opened"] <= new["closed"]).all()


def test_a_binned_column_is_interpolated_inside_its_band(random):
    table = pl.DataFrame({"age": random.uniform(18, 70, 400), "label": random.random(400) < 0.3})
    result = ff.rebalance(table, "age", "label", bins={"age": [25]}, target=0.8, provenance=True)
    new = result.filter("is_synthetic")
    assert ((new["age"] < 25) == (table["age"][new["parent_row"]] < 25)).all()
    assert not set(new["age"]) & set(table["age"])


def test_a_category_may_have_seventy_thousand_values(random):
    shops = pl.Series(random.integers(70_000, size=140_000)).cast(pl.String)
    assert set(new_rows({"shop": shops}, target=2, keep="shop")["shop"]) <= set(shops)


def identified(name, values):
    table = pl.DataFrame({name: values}).with_columns(
        group=pl.lit("a"), label=pl.int_range(pl.len()) % 2
    )
    return ff.rebalance(table, "group", "label", target=2).filter("is_synthetic")[name]


_RANDOM = np.random.default_rng(1)
IDENTIFIERS = {
    "x": np.arange(100),
    "shuffled": _RANDOM.permutation(1000)[:700],
    "id": [5, 17, 903, 12],
    "PassengerId": _RANDOM.integers(10**9, size=100).astype(float),
    "customer_id": np.arange(3000) // 30,
    "last_name": [f"n{n % 40}" for n in range(400)],
    "contact": [f"u{n % 7}@example.org" for n in range(100)],
    "case": [f"13-{n}CF" for n in range(100)],
    "remark": [f"call {n}" if n % 3 == 0 else "" for n in range(300)],
    "visit_uuid": [bytes([n]) * 16 for n in range(100)],
    "late": [None] * 100_010 + [f"note {n}" for n in range(100)],
}
FEATURES = {
    "salary": _RANDOM.choice(np.arange(20_000, 200_000), 500, replace=False),
    "fnlwgt": _RANDOM.integers(10**4, 10**6, 5000),
    "admission_type_id": _RANDOM.integers(1, 9, 500),
    "country_name": [f"c{n % 30}" for n in range(500)],
    "paid": _RANDOM.integers(10**6, size=100),
}


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_identifiers_are_found_reported_and_never_invented(name):
    with pytest.warns(ff.FairframeWarning, match=f"identifiers.*'{name}'"):
        assert identified(name, IDENTIFIERS[name]).is_null().all()


@pytest.mark.parametrize("name", FEATURES)
def test_measurements_and_codes_are_not_identifiers(name):
    assert identified(name, FEATURES[name]).null_count() == 0


def test_roles_can_be_overruled(random):
    columns = {"id": [1, 500, 999], "zone": [50, 1, 99], "secret": random.random(3)}
    new = new_rows(columns, keep="id", categorical="zone", ignore="secret", target=20)
    assert new["id"].n_unique() > 3
    assert set(new["zone"]) <= {1, 50, 99}
    assert new["secret"].is_null().all()


def test_an_ignored_column_has_no_say_in_the_distance(random):
    columns = {"x": random.random(80)}
    beside = new_rows(columns | {"other": random.random(80)}, ignore="other")
    assert beside["x"].equals(new_rows(columns)["x"])


@pytest.mark.filterwarnings("ignore:Taken for identifiers")
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("turn", range(6))
def test_column_names_are_only_text(lazy, turn):
    table = ff.datasets.adult().head(2000)
    table = table.select("sex", "race", "income", "age", pl.col("fnlwgt") / 7, id=pl.row_index())
    odd = ['x"; DROP TABLE keys; --', "^.*$", "*", "Label", "label", "^s$"]
    odd = odd[turn:] + odd[:turn]
    renamed = pl.DataFrame(dict(zip(odd, table, strict=True)))
    options = {"favorable": ">50K", "target": "overall"}
    expected = ff.rebalance(table, "sex", "income", **options)
    result = ff.rebalance(renamed.lazy() if lazy else renamed, odd[0], odd[2], **options)
    assert result.lazy().collect().rows() == expected.rows()
