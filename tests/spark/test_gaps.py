"""Gaps on Spark are those of one machine."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from tests.gaps.tables import CHANCES, guessed, staff
from tests.spark.tables import to_spark

pytestmark = pytest.mark.xdist_group("spark")


def test_a_pay_report_with_its_split(spark):
    table = staff(3_000).with_columns(
        pl.when(pl.row_index() % 11 > 0)
        .then(
            "age",
        )
        .name.keep()
    )
    options = {"explain": ["grade", "site"], "background": "age", "strata": "site", "weight": "w"}
    ours, expected = (
        ff.gaps(rows, "sex", "pay", reference="M", **options)
        for rows in (to_spark(spark, table).repartition(2), table)
    )
    for name in ("groups", "strata", "explained", "contributions", "pay_report"):
        assert_frame_equal(getattr(ours, name), getattr(expected, name))


def test_probabilities(spark):
    table = guessed(500)
    ours = ff.gaps(to_spark(spark, table).repartition(2), CHANCES, "pay")
    assert_frame_equal(ours.groups, ff.gaps(table, CHANCES, "pay").groups)


def payslips():
    once = staff(300).with_columns(who=pl.format("E-{}", pl.row_index())).drop("age", "month")
    slips = pl.concat(once.with_columns(pl.col("pay") + month * pl.col("w")) for month in range(6))
    return slips.with_columns(guess=pl.col("pay") + pl.col("grade") - 3)


def test_payslips_are_found_and_counted_as_people_in_errors_and_the_split(spark):
    options = {"explain": "grade", "prediction": "guess", "weight": "w"}
    ours = ff.gaps(to_spark(spark, payslips()).repartition(2), "sex", "pay", **options)
    expected = ff.gaps(payslips(), "sex", "pay", person="who", **options)
    for name in ("groups", "errors", "explained"):
        assert_frame_equal(getattr(ours, name), getattr(expected, name))


def test_a_pay_report_counts_employees(spark):
    slips = payslips().with_columns(
        pl.col("who") + pl.when(pl.row_index() < 300).then(pl.lit(" ")).otherwise(pl.lit(""))
    )
    options = {"reference": "M", "variable": "bonus", "strata": "site", "person": "who"}
    ours, expected = (
        ff.gaps(rows, "sex", "pay", **options).pay_report
        for rows in (to_spark(spark, slips).repartition(2), payslips())
    )
    assert_frame_equal(ours, expected)
