"""Strata, periods and classes."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx  # noqa: PT013

import fairframe as ff
from fairframe._groups.periods import PERIODS, Periods
from fairframe._tables.table import open_table
from tests.audit.tables import BERKELEY, random_table, stratified
from tests.audit.test_verdicts import passes


def within(table):
    return ff.audit(table, "g", "y", count="n", strata="dept")


def said(audit):
    return " ".join(str(audit).split())


def test_the_worked_example_of_the_stratified_tests():
    table = stratified(
        a=[(33, 151), (56, 117), (52, 72)], b=[(333, 1279), (632, 1195), (889, 1149)]
    )
    pair = within(table).pairs.row(0, named=True)
    assert pair["conditional_p_value"] == approx(0.071, abs=5e-4)
    assert pair["homogeneity_p_value"] == approx(0.976, abs=5e-4)
    assert not pair["strata_differ"]


side = st.integers(2, 300).flatmap(lambda n: st.tuples(st.integers(1, n - 1), st.just(n)))


@settings(max_examples=15)
@given(st.lists(st.tuples(side, side), min_size=2, max_size=8))
def test_the_stratified_tests_agree_with_statsmodels(strata):
    from statsmodels.stats.contingency_tables import StratifiedTable

    theirs = StratifiedTable([[[k, n - k] for k, n in sides] for sides in strata])
    a, b = zip(*strata, strict=True)
    pair = within(stratified(a=a, b=b)).pairs.row(0, named=True)
    assert pair["conditional_p_value"] == approx(theirs.test_null_odds().pvalue, abs=1e-6)
    if abs(theirs.oddsratio_pooled - 1) > 1e-4:  # Their formula divides by this difference.
        assert pair["homogeneity_p_value"] == approx(theirs.test_equal_odds().pvalue, abs=1e-6)
    low, high = (pair[f"conditional_parity_difference_{end}"] for end in ("low", "high"))
    assert (low < 0 < high) == (pair["conditional_p_value"] > 0.05)


def test_berkeley_gets_the_pooled_gap_with_its_direction_and_the_widest():
    words = said(within(BERKELEY))
    assert "the rate for women is 1.8 points above that for men (p = 0.217)" in words
    assert "overall it is 14.2 points below. The strata differ (p = 0.002)" in words
    assert "The widest is where dept is A: 20.3 points above" in words


def test_gaps_in_opposite_directions_do_not_cancel():
    audit = within(stratified(a=[(80, 100), (20, 100)], b=[(20, 100), (80, 100)]))
    assert "The strata differ (p < 0.001)" in said(audit)
    assert audit.summary.select("conditional_parity_difference", "strata_differ").row(0) == (
        0,
        True,
    )
    rows = audit.checks(None, conditional_parity_difference=0.1)
    assert rows.filter(status="fail")["value"].to_list() == [-0.6]


def test_many_thin_strata_are_not_said_to_differ():
    random = np.random.default_rng(0)
    table = pl.DataFrame({"g": random.integers(0, 2, 4_000), "y": random.random(4_000) < 0.5})
    audit = ff.audit(
        table.with_columns(team=pl.row_index() // 3), "g", "y", strata="team", categorical="team"
    )
    assert not audit.summary["strata_differ"].item()
    assert passes(audit, conditional_parity_difference=0.05)


def test_groups_that_share_no_stratum_cannot_pass():
    audit = within(stratified(a=[(5, 10)], b=[(5, 10)]).with_columns(dept="g"))
    assert "b shares no dept with the reference" in said(audit)
    assert not passes(audit, conditional_parity_difference=0.1)


@pytest.mark.parametrize("options", [{}, {"prediction": "p", "weight": "w", "person": "id"}])
def test_each_period_is_the_audit_of_its_rows(options):
    table = random_table(900).with_columns(
        id=pl.row_index() // 7, day=pl.date(2025, 12, 20) + pl.duration(days=pl.row_index() % 60)
    )
    audit = ff.audit(table, "a", "y", over="day", period="month", **options)
    months = [date(2025, 12, 1), date(2026, 1, 1), date(2026, 2, 1)]
    assert audit.periods["day"].unique(maintain_order=True).to_list() == months
    for month in months:
        alone = ff.audit(table.filter(pl.col("day").dt.month() == month.month), "a", "y", **options)
        assert_frame_equal(audit.periods.filter(day=month).drop("day"), alone.groups)
    assert_frame_equal(audit.groups, ff.audit(table, "a", "y", **options).groups)


def test_a_period_is_in_the_columns_own_time_zone_and_may_be_unknown():
    moments = pl.Series(
        [datetime(2026, 3, 31, 23), datetime(2026, 3, 31, 23) + timedelta(hours=2), None]
    )
    table = pl.DataFrame(
        {"g": "a", "y": [0, 1, 1], "at": moments.dt.replace_time_zone("Asia/Tokyo")}
    )
    periods = ff.audit(table, "g", "y", over="at", period="quarter").periods
    assert periods["at"].to_list() == [date(2026, 1, 1), date(2026, 4, 1), None]


@settings(max_examples=10)
@given(st.lists(st.dates(), min_size=1, max_size=20), st.sampled_from(list(PERIODS)))
def test_any_day_is_in_the_period_that_polars_gives_it(days, period):
    table = pl.DataFrame({"day": days})
    column = Periods.of(open_table(table), "day", period).column(open_table(table))
    assert table.select(column).to_series().equals(table["day"].dt.truncate(PERIODS[period]))


def test_a_period_without_the_named_reference_has_no_ratios():
    table = stratified(a=[(5, 10), (0, 0)], b=[(4, 10), (4, 10)]).filter(pl.col("n") > 0)
    periods = ff.audit(table, "g", "y", count="n", over="dept", reference="a").periods
    assert periods["impact_ratio"].to_list() == [1, 0.8, None]


def test_a_bad_period_is_named():
    table = stratified(a=[(500, 1_000), (300, 1_000)], b=[(500, 1_000), (500, 1_000)])
    words = said(ff.audit(table, "g", "y", count="n", over="dept"))
    assert "in 1 of the 2 periods of dept" in words
    assert "The clearest is a in B, at 0.60." in words


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "month"}, "given with over="),
        ({"over": "w", "period": "month"}, "not dates"),
        ({"over": "w", "period": "fortnight"}, "one of day, week"),
        ({"over": "w"}, "more than 5,000 values"),
        ({"over": "a"}, "is sensitive"),
    ],
)
def test_bad_periods_are_refused(options, message):
    with pytest.raises(ff.FairframeError, match=message):
        ff.audit(random_table(6_000), "a", "y", **options)


@pytest.mark.parametrize("options", [{}, {"prediction": "band", "person": "id"}])
def test_each_class_is_the_audit_with_that_class_as_favorable(options):
    bands = pl.lit(pl.Series(["low", "middle", "high"]))
    table = random_table(600).with_columns(
        id=pl.row_index() // 3,
        grade=bands.gather(pl.col("y") + pl.col("b")),
        band=bands.gather(pl.col("p") + pl.col("b")),
    )
    classes = ff.audit(table, "a", "grade", favorable="high", **options).classes
    assert classes.height == 9
    for value in ("low", "middle", "high"):
        alone = ff.audit(table, "a", "grade", favorable=value, **options)
        same = pl.exclude("class", "^accuracy.*$")  # That of the groups is over all classes.
        own = classes.filter(pl.col("class") == value)
        assert_frame_equal(own.select(same), alone.groups.select(same))


def test_the_class_with_the_clearest_gap_is_named():
    table = pl.DataFrame(
        {"g": list("aaabbb"), "y": [1, 2, 3] * 2, "n": [500, 100, 400, 500, 400, 100]}
    )
    audit = ff.audit(
        table.with_columns(pl.col("n") + 50 * pl.col("y")), "g", "y", favorable=1, count="n"
    )
    assert "the clearest gap is in 2, which holds 15.4% of a and 38.5% of b." in said(audit)
