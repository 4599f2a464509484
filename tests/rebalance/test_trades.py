"""Twenty made-up tables, each with validity checks that were written apart from this code."""

import polars as pl
import pytest

import fairframe as ff
from tests.rebalance.trades import TRADES, motor_claims, school_admissions

pytestmark = pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
every_trade = pytest.mark.parametrize(
    "make",
    [TRADES[0], *(pytest.param(make, marks=pytest.mark.slow) for make in TRADES[1:])],
    ids=lambda make: make.__name__,
)


def groups(trade):
    return {"sensitive": trade.sensitive, "label": trade.label, "favorable": trade.favorable}


def n_invalid(trade, balanced):
    is_valid = pl.all_horizontal(check.fill_null(True) for check in trade.checks.values())
    return balanced.filter("is_synthetic", ~is_valid).height


def n_objections(trade, balanced):
    return ff.check_rows(balanced, **groups(trade)).ties["n_broken"].sum()


@every_trade
def test_new_rows_are_valid_and_mostly_no_copies_with_nothing_declared(make):
    trade = make()
    balanced = ff.rebalance(trade.data, **groups(trade))
    assert n_invalid(trade, balanced) <= balanced["is_synthetic"].sum() / 1_000
    check = ff.check_rows(balanced, **groups(trade))
    assert check.ties["n_broken"].sum() == 0
    assert check.subgroups.sort("n_new")["copies"][-1] < 0.5


@every_trade
def test_check_rows_objects_to_the_rows_of_the_published_method(make):
    trade = make(n=2_000)
    balanced = ff.rebalance(trade.data, **groups(trade), method="dbscan-strict")
    assert n_invalid(trade, balanced)
    assert n_objections(trade, balanced)


def test_a_span_keeps_its_limit_though_its_end_has_a_close_follower():
    trade = motor_claims(seed=3)
    assert not n_invalid(trade, ff.rebalance(trade.data, **groups(trade), target=4))


def test_check_rows_objects_where_text_no_longer_heads_its_list():
    trade = school_admissions()
    real, new = ff.rebalance(trade.data, **groups(trade)).partition_by("is_synthetic")
    spoilt = pl.concat([real, new.with_columns(pl.col("centros").shuffle(seed=0))])
    assert n_objections(trade, spoilt) >= n_invalid(trade, spoilt) > 0
