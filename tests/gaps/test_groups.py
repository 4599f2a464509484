"""Means, medians and quarters, against the UK's worked examples and naive versions."""

import pickle
from datetime import date

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from polars.testing import assert_frame_equal
from scipy import stats

import fairframe as ff
from tests.gaps.tables import paid, payrolls, staff


def of(table, name):
    return table.row(by_predicate=pl.col("sex") == name, named=True)


def test_the_uk_example_of_a_mean_gap():
    table = paid(M=[23_550 / 1_345] * 1_345, F=[46_900 / 3_100] * 3_100)
    assert round(100 * of(ff.gaps(table, "sex", "pay").groups, "F")["mean_gap"], 2) == 13.59


def test_the_uk_example_of_a_median_gap():
    women = of(ff.gaps(paid(M=[9, 15, 40], F=[10, 13, 15, 16]), "sex", "pay").groups, "F")
    assert (women["median"], round(100 * women["median_gap"], 2)) == (14, 6.67)


@pytest.mark.parametrize(
    ("n", "sizes"),
    [
        (4_444, [1111, 1111, 1111, 1111]),
        (4_445, [1112, 1111, 1111, 1111]),
        (4_446, [1112, 1111, 1112, 1111]),
        (4_447, [1112, 1112, 1112, 1111]),
    ],
)
def test_the_uk_rule_for_people_left_over_from_the_quarters(n, sizes):
    pay = 10 + np.arange(n) / 1000
    found = ff.gaps(paid(M=pay[::2], F=pay[1::2]), "sex", "pay").quartiles
    assert found.group_by("quarter").agg(pl.sum("n")).sort("quarter")["n"].to_list() == sizes


def test_the_uk_example_of_a_tie_across_a_quarter():
    table = paid(F=[12.3] * 36, M=[12.3] * 4, X=[9] * 90 + [20] * 270)
    found = ff.gaps(table, "sex", "pay").quartiles
    assert found.filter(sex="F")["n"].to_list() == [9, 27, 0, 0]
    assert found.filter(sex="M")["n"].to_list() == [1, 3, 0, 0]
    assert found.filter(sex="F")["share"].to_list() == [0.09, 0.27, 0, 0]


@pytest.mark.slow
@settings(max_examples=15)
@given(payrolls(least=3))
def test_groups_agree_with_numpy_and_welchs_test(table):
    found = ff.gaps(table, "sex", "pay", reference="A").groups
    best = table.filter(sex="A")["pay"].to_numpy()
    for row in found.filter(~pl.col("is_reference")).iter_rows(named=True):
        pay = table.filter(sex=row["sex"])["pay"].to_numpy()
        test, deviation = stats.ttest_ind(pay, best, equal_var=False), table["pay"].std()
        assert row["median"] == np.median(pay)
        assert row["mean_gap"] == pytest.approx(1 - pay.mean() / best.mean())
        assert row["median_gap"] == pytest.approx(1 - np.median(pay) / np.median(best))
        assert row["smd"] == pytest.approx((pay.mean() - best.mean()) / deviation)
        assert row["p_value"] == pytest.approx(test.pvalue, rel=0.01, abs=1e-9)
        ends = np.array([row["smd_low"], row["smd_high"]]) * deviation
        assert ends == pytest.approx(test.confidence_interval(), abs=1e-3 * np.ptp(ends))
        assert row["mean_high"] - row["mean"] == pytest.approx(
            stats.sem(pay) * stats.t.ppf(0.975, len(pay) - 1), rel=1e-4, abs=1e-9
        )


@pytest.mark.slow
@settings(max_examples=10)
@given(payrolls(least=1))
def test_the_sql_macro_gives_the_same_groups(table):
    pay = pl.when(pl.row_index() % 9 > 0).then("pay")
    sex = pl.when(pl.row_index() % 7 == 0).then(pl.col("sex").str.to_lowercase()).otherwise("sex")
    table = table.with_columns(pay, sex.alias("sex")).vstack(
        table[:2].with_columns(sex=pl.lit("?"))
    )
    connection = duckdb.connect()
    ff.register(connection)
    connection.register("payroll", table.to_arrow())
    theirs = connection.sql("FROM fair_gaps('payroll', ['sex'], 'pay', weight := 'w')").pl()
    ours = ff.gaps(table, "sex", "pay", weight="w").groups
    assert_frame_equal(ours, theirs, check_column_order=False)


def test_the_sql_macro_takes_a_reference_and_refuses_what_python_does():
    connection = duckdb.connect()
    ff.register(connection)
    connection.register(
        "payroll", paid(M=[20, 30], F=[10, 30], X=[0, 0], unknown=[9, 9]).to_arrow()
    )
    call = "SELECT mean_gap FROM fair_gaps('payroll', ['sex'], 'pay', reference := ?)"
    assert connection.execute(call, ["f"]).fetchall() == [(0,), (-0.25,), (1,), (0.55,)]
    assert connection.execute(call, ["X"]).fetchall() == [(None,)] * 4
    for reference in ("unknown", "Q"):
        with pytest.raises(duckdb.Error, match="not a known group"):
            connection.execute(call, [reference])


@pytest.mark.parametrize("offset", [0, -500, 1e9])
def test_medians_and_quarters_are_exact_where_many_values_share_a_step(offset):
    table = staff(20_000).with_columns(pl.col("pay") + offset)
    found = ff.gaps(table, "sex", "pay", strata="site", reference="M")
    naive = table.group_by("sex", "site").agg(pl.median("pay"), sem=pl.std("pay") / pl.len().sqrt())
    naive = naive.sort("sex", "site")
    assert found.strata["median"].to_list() == pytest.approx(naive["pay"].to_list(), rel=1e-15)
    margins = found.strata["mean_high"] - found.strata["mean"]
    assert margins.to_list() == pytest.approx((1.96 * naive["sem"]).to_list(), rel=0.01)
    quarter = (pl.col("pay").rank("ordinal") - 1) // 5_000
    counts = table.group_by("sex", quarter=quarter).len().sort("sex", "quarter")["len"]
    assert found.quartiles["n"].to_list() == counts.to_list()
    assert of(found.groups, "F")["mean_difference"] < 0


def test_whole_weights_count_as_copies_in_every_estimate():
    table = staff(200).with_columns(w=pl.row_index() % 4)
    copies = table.select(pl.all().gather(np.repeat(np.arange(200), table["w"])))
    options = {"reference": "M", "explain": "grade", "background": "site"}
    one, other = (
        ff.gaps(table, "sex", "pay", weight="w", **options),
        ff.gaps(copies, "sex", "pay", **options),
    )
    columns = ["mean", "median", "mean_gap", "median_gap"]
    assert_frame_equal(one.groups[columns], other.groups[columns])
    assert_frame_equal(one.quartiles, other.quartiles)
    columns = ["direct", "indirect", "spurious", "adjusted_gap"]
    assert_frame_equal(one.explained[columns], other.explained[columns])


def test_every_container_gives_the_same(container):
    table, options = staff(300), {"explain": ["grade", "site"]}
    ours, expected = (
        ff.gaps(container(table), "sex", "pay", **options),
        ff.gaps(table, "sex", "pay", **options),
    )
    assert_frame_equal(ours.explained, expected.explained)
    assert_frame_equal(ours.groups, expected.groups)


def test_unknown_groups_and_lucky_handfuls_are_not_the_reference():
    pay = np.linspace(10, 30, 50)
    table = paid(M=pay + 1, F=pay, X=[5, 15, 25, 35, 45], **{"Prefer not to say": pay + 50})
    found = ff.gaps(table, "sex", "pay")
    assert found.groups.filter("is_reference")["sex"].to_list() == ["M"]
    assert set(found.quartiles["sex"]) == {"F", "M", "X"}
    found.check(0.26)
    known = ff.gaps(table, "sex", "pay", unknown=[]).groups
    assert known.filter("is_reference")["sex"].to_list() == ["Prefer not to say"]


def test_a_small_group_must_lead_further_the_more_of_them_there_are():
    def reference(n_others, lead):
        few = np.linspace(90, 110, 20)  # Its interval reaches 2.9 to each side.
        others = {f"Z{number}": few for number in range(n_others)}
        table = paid(M=np.linspace(90, 110, 200), X=few + lead, **others)
        return ff.gaps(table, "sex", "pay").groups.filter("is_reference")["sex"].item()

    assert [reference(0, 3.5), reference(12, 3.5), reference(12, 5)] == ["X", "M", "X"]


def test_a_period_is_the_gaps_of_its_own_rows():
    table = staff(600).with_columns(day=pl.date(2026, "month", 1 + pl.row_index() % 28))
    table = table.with_columns(
        pl.col("pay") + 40 * ((pl.col("month") == 2) & (pl.col("sex") == "F"))
    )
    periods = ff.gaps(table, "sex", "pay", over="day", period="month").periods
    alone = ff.gaps(table.filter(month=2), "sex", "pay").groups
    february = periods.filter(day=date(2026, 2, 1)).drop("day", "p_adjusted")
    assert_frame_equal(february, alone.drop("p_adjusted"))
    assert periods.filter("is_reference")["sex"].to_list() == ["M", "F", "M"]


def test_pay_is_added_up_and_divided_by_hours_and_rows_without_it_are_counted():
    table = pl.DataFrame(
        {
            "sex": list("MMMFFF"),
            "base": [300, 300, None, 100, 100, 100],
            "extra": [100, None, 50, 0, 0, 0],
            "hours": [20, 10, 10, 10, 0, None],
            "bonus": [10, None, 30, 0, 5, None],
        }
    )
    found = ff.gaps(table, "sex", ["base", "extra"], hours="hours", variable="bonus", reference="M")
    assert found.groups["n", "n_missing", "mean"].rows() == [(1, 2, 10), (2, 1, 25)]
    # Someone with no hourly pay, as on leave, still counts for variable pay.
    assert found.variable["n", "share", "mean"].rows() == [(1, 1 / 3, 5), (2, 2 / 3, 20)]


def test_a_duration_counts_in_seconds():
    waits = paid(M=[1, 2], F=[3, 6]).with_columns(pay=pl.duration(minutes="pay"))
    assert ff.gaps(waits, "sex", "pay").groups["mean"].to_list() == [270, 90]


def test_synthetic_rows_are_nobody():
    table = staff(200).with_columns(is_synthetic=pl.row_index() >= 150)
    found, real = (
        ff.gaps(rows, "sex", "pay", explain="grade") for rows in (table, staff(200)[:150])
    )
    assert_frame_equal(found.groups, real.groups)
    assert_frame_equal(found.quartiles, real.quartiles)
    assert_frame_equal(found.explained, real.explained)


def test_a_pickle_keeps_every_comparison_and_no_rows():
    found = ff.gaps(staff(50_000), ["sex", "site"], "pay", explain="grade")
    stored = pickle.dumps(found)
    assert len(stored) < 100_000
    assert_frame_equal(pickle.loads(stored).checks(), found.checks())
    assert str(pickle.loads(stored)) == str(found)


def test_by_gives_what_a_call_with_those_columns_does():
    table, options = staff(400), {"explain": "grade", "strata": "month"}
    crossed = ff.gaps(table, ["site", "sex"], "pay", reference={"sex": "F"}, **options)
    alone = ff.gaps(table, "sex", "pay", reference="F", **options)
    for name in ("groups", "strata", "explained", "pay_report"):
        assert_frame_equal(getattr(crossed.by("sex"), name), getattr(alone, name))
    with pytest.raises(ff.FairframeError, match="not one of the sensitive"):
        crossed.by("age")


def test_a_file_that_changed_before_its_second_comparison_is_noticed(tmp_path):
    staff(200).write_parquet(path := tmp_path / "pay.parquet")
    found = ff.gaps(pl.scan_parquet(path), ["sex", "site"], "pay")
    staff(200).with_columns(pl.col("pay") + 1).write_parquet(path)
    with pytest.raises(ff.FairframeError, match="changed between two reads"):
        found.check()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"outcome": "site"}, "outcome='site' holds String, not numbers"),
        ({}, {"outcome": "pey"}, "Closest match: 'pay'"),
        ({"sex": pl.col("sex").replace("F", "Unknown")}, {"reference": "unknown"}, "is not known"),
        ({}, {"prediction": "site"}, "prediction='site' holds String"),
        ({"w": pl.col("w") / pl.row_index()}, {"prediction": "w"}, "w has infinite"),
        ({}, {"prediction": "pay"}, "only one of"),
        ({}, {"strata": "sex"}, "sensitive or the outcome"),
        ({"pay": None}, {}, "lacks values of pay"),
        ({"pay": pl.col("pay") / pl.row_index()}, {}, "infinite"),
        ({"w": -1}, {"weight": "w"}, "negative"),
        ({"w": 0}, {"weight": "w"}, "only zeros"),
        ({}, {"reference": "X"}, "not a group"),
        ({}, {"variable": "bonus"}, "reference='Male'"),
        ({}, {"explain": "sex"}, "only one of"),
        ({}, {"explain": "age", "background": "age"}, "only one of"),
        ({}, {"explain": "graed"}, "explain='graed'"),
        ({"age": [1]}, {"explain": "age"}, "cannot explain"),
        ({"id": pl.row_index().cast(str)}, {"explain": "id"}, "'id' has 2,100 values"),
        ({}, {"min_cell": -1}, "min_cell"),
    ],
)
def test_bad_input_names_its_cause(change, options, message):
    with pytest.raises(ff.FairframeError, match=message):
        ff.gaps(staff(2_100).with_columns(**change), "sex", **{"outcome": "pay"} | options)


def test_an_empty_table_is_refused():
    with pytest.raises(ff.FairframeError, match="empty"):
        ff.gaps(staff(10).clear(), "sex", "pay")
