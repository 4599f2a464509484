"""The figures that the UK and the EU ask of an employer."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from tests.gaps.tables import paid, said, staff

FULL = {"reference": "M", "variable": "bonus", "strata": "site"}


def figures(report, sex="F", category=None):
    rows = pl.DataFrame(report).filter(pl.col("category").eq_missing(category), sex=sex)
    return dict(rows["figure", "value"].rows())


def test_the_pay_report_agrees_with_a_naive_one():
    table = staff(1_000).with_columns(pl.col("site").replace("west", None))
    report, table = ff.gaps(table, "sex", "pay", **FULL).pay_report, table.fill_null("site missing")
    got = table.filter(pl.col("bonus") > 0)

    def gap(rows, column, middle):
        return 1 - middle(rows.filter(sex="F")[column]) / middle(rows.filter(sex="M")[column])

    mean, median = pl.Series.mean, pl.Series.median
    expected = {
        ("mean gap in pay", None): gap(table, "pay", mean),
        ("median gap in pay", None): gap(table, "pay", median),
        ("mean gap in basic pay", None): gap(table, "pay", mean),
        ("mean gap in variable pay", None): gap(got, "bonus", mean),
        ("median gap in variable pay", None): gap(got, "bonus", median),
        ("share who get variable pay", None): mean(table.filter(sex="F")["bonus"] > 0),
    }
    for place, name in enumerate(["lower", "lower middle", "upper middle", "upper"]):
        quarter = table.sort("pay").slice(250 * place, 250)
        expected[f"share of the {name} quarter", None] = mean(quarter["sex"] == "F")
    for site in table["site"].unique():
        expected["mean gap in pay", site] = gap(table.filter(site=site), "pay", mean)
        expected["mean gap in basic pay", site] = expected["mean gap in pay", site]
        expected["mean gap in variable pay", site] = gap(got.filter(site=site), "bonus", mean)
    rows = report.filter(sex="F")["figure", "category", "value"].rows()
    assert {(figure, site): value for figure, site, value in rows} == pytest.approx(expected)


def test_a_bonus_gap_from_payslips_counts_employees():
    bonus = {"F": {12: 1_200}, "M": dict.fromkeys((3, 6, 9, 12), 1_200)}
    rows = [
        (f"{s}{n}", s, 3_000, bonus[s].get(m))
        for s in "FM"
        for n in range(20)
        for m in range(1, 13)
    ]
    slips = pl.DataFrame(rows, ["employee", "sex", "pay", "bonus"], orient="row")
    found = ff.gaps(slips, "sex", "pay", variable="bonus", reference="M", person="employee")
    for report in (found.pay_report, json.loads(found.to_json())["pay_report"]):
        women = figures(report)
        assert women["mean gap in variable pay"] == women["median gap in variable pay"] == 0.75
        assert (
            women["share who get variable pay"]
            == figures(report, "M")["share who get variable pay"]
            == 1
        )
    assert "40 employees" in said(found)


@pytest.mark.slow
def test_payslips_give_the_report_of_one_row_for_each_employee():
    random = np.random.default_rng(0)
    once = staff(200).with_columns(who=pl.format("E{}", pl.row_index()))
    slips = pl.concat([once, once[random.integers(200, size=1_000)]]).with_columns(
        pl.col("pay", "bonus") * pl.Series(random.uniform(0.5, 1.5, 1_200)),
        hours=random.integers(60, 160, 1_200),
        month=random.integers(1, 13, 1_200),
    )
    summed = slips.group_by("who", "sex", "site", "grade").agg(pl.sum("pay", "bonus", "hours"))
    # A bonus may have a row of its own, with no salary.
    apart = slips.with_columns(pay=None, sex=pl.col("sex").str.to_lowercase())[:200]
    slips = pl.concat(
        [slips.with_columns(pl.col("bonus") * (pl.row_index() >= 200)), apart],
        how="vertical_relaxed",
    )
    options = FULL | {"hours": "hours", "explain": "grade", "outcome": ["pay", "bonus"]}
    ours = ff.gaps(slips, "sex", **options, person="who", over="month")
    expected = ff.gaps(summed, "sex", **options)
    for name in ("pay_report", "groups", "variable", "quartiles", "strata", "explained"):
        assert_frame_equal(getattr(ours, name), getattr(expected, name))
    assert ours.periods["n"].sum() == 1_200
    plain = (ff.gaps(rows, "sex", "pay", reference="M", person="who") for rows in (slips, summed))
    assert_frame_equal(*(found.pay_report for found in plain))


def test_basic_and_variable_pay_by_category_annual_and_hourly():
    rows = [("F", 36_000, 6_000, 1_500)] * 50 + [("M", 40_000, 2_000, 2_000)] * 50
    table = pl.DataFrame(rows, ["sex", "salary", "bonus", "hours"], orient="row")
    table = table.with_columns(site=pl.lit("office"))
    annual = ff.gaps(table, "sex", ["salary", "bonus"], **FULL)
    for report in (annual.pay_report, json.loads(annual.to_json())["pay_report"]):
        expected = {"pay": 0, "basic pay": 0.1, "variable pay": -2}
        assert figures(report, category="office") == pytest.approx(
            {f"mean gap in {k}": v for k, v in expected.items()}
        )
    hourly = ff.gaps(table, "sex", ["salary", "bonus"], hours="hours", **FULL).pay_report
    expected = {"pay": -1 / 3, "annual pay": 0, "basic pay": -0.2, "annual basic pay": 0.1}
    expected |= {"variable pay": -2, "hourly variable pay": -3}
    assert figures(hourly, category="office") == pytest.approx(
        {f"mean gap in {k}": v for k, v in expected.items()}
    )
    assert figures(hourly)["median gap in annual pay"] == 0


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("rate", [12.21, 11.44, 1_025.0, 16.015625])
def test_a_floats_last_digit_splits_no_tie(rate, dtype):
    hours = pl.Series([16.0, 40.0, 37.5, 21.7]).repeat_by(10).explode()
    table = pl.DataFrame({"sex": ["F"] * 10 + ["M"] * 20 + ["F"] * 10, "hours": hours})
    table = table.with_columns(pay=(rate * hours).cast(dtype))
    found = ff.gaps(table, "sex", "pay", hours="hours", reference="M")
    assert found.quartiles["share"].to_list() == pytest.approx([0.5] * 8)


@pytest.mark.parametrize("n_others", [3, 8, 60])
def test_the_quarters_hold_men_and_women_only(n_others):
    both = paid(M=range(30, 70), F=range(20, 60)).with_columns(bonus=5)
    table = both.vstack(paid(X=range(n_others)).with_columns(bonus=5))
    found, expected = (
        ff.gaps(rows, "sex", "pay", reference="M", variable="bonus") for rows in (table, both)
    )
    assert_frame_equal(found.pay_report, expected.pay_report)
    saved = figures(json.loads(found.to_json())["pay_report"])
    assert saved == pytest.approx(figures(expected.pay_report), abs=5e-4)


def test_the_quarters_of_coded_sexes_hold_two_groups_and_those_of_races_all():
    table = paid(A=range(30, 70), B=range(20, 60), C=range(8))
    coded = ff.gaps(table.rename({"sex": "Geschlecht"}), "Geschlecht", "pay", reference="A")
    assert "The quarters rank only A and B." in said(coded)
    assert (
        ff.gaps(table.rename({"sex": "race"}), "race", "pay", reference="A").quartiles.height == 12
    )


def test_a_category_without_men_has_no_legal_gap():
    table = pl.concat(
        [paid(M=[9, 11], F=[8, 9]).with_columns(site=0), paid(F=[5], X=[9]).with_columns(site=1)]
    )
    found = ff.gaps(table, "sex", "pay", reference="M", strata="site")
    assert figures(found.pay_report, category="site 1") == {"mean gap in pay": None}
