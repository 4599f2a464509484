"""Intervals cover, and fair data stays quiet, as often as they claim."""

import numpy as np
import polars as pl
import pytest

from fairframe._audit.api import audit
from tests.audit.tables import with_counts


def many_groups(n_groups, size, rates, seed=0):
    random = np.random.default_rng(seed)
    g = np.repeat(np.arange(n_groups), size)
    chance = np.resize(rates, n_groups)[g]
    weight = random.lognormal(0, 0.7, len(g))
    return pl.DataFrame({"g": g, "y": random.random(len(g)) < chance, "w": weight})


def coverage(table, name, truth):
    return ((table[f"{name}_low"] <= truth) & (truth <= table[f"{name}_high"])).mean()


@pytest.mark.parametrize(
    ("size", "rate", "weight"), [(15, 0.3, None), (200, 0.02, None), (80, 0.3, "w")]
)
def test_a_rate_is_inside_its_interval_95_times_in_100(size, rate, weight):
    """Over a range of true rates: counts are whole, so coverage wobbles from rate to rate."""
    rates = pl.Series(np.linspace(rate, 3 * rate, 2_000))
    groups = audit(many_groups(2_000, size, rates), "g", "y", weight=weight).groups
    assert 0.935 <= coverage(groups, "selection_rate", rates) <= 0.965


@pytest.mark.parametrize(("size", "low", "high"), [(25, 0.2, 0.5), (300, 0.06, 0.1)])
def test_ratios_and_differences_are_inside_theirs(size, low, high):
    """Labels fix which side is unprivileged. Each pair takes one group from each side."""
    table = many_groups(360, size, [low, high]).select("g", p="y", y=pl.col("g") % 2)
    pairs = audit(table, "g", "y", prediction="p").pairs.filter(
        pl.col("unprivileged").struct["g"] % 2 == 0, pl.col("privileged").struct["g"] % 2 == 1
    )
    pairs = pairs.with_columns(pl.col("disparate_impact_high").fill_null(np.inf))
    assert 0.93 <= coverage(pairs, "disparate_impact", low / high) <= 0.975
    assert 0.93 <= coverage(pairs, "demographic_parity_difference", low - high) <= 0.975


def test_the_correction_allows_for_picking_the_best_of_many_groups():
    audits = [audit(many_groups(30, 200, [0.4], seed), "g", "y").groups for seed in range(40)]
    assert sum(groups["p_value"].min() < 0.05 for groups in audits) > 35
    assert sum(groups["p_adjusted"].min() < 0.05 for groups in audits) <= 3


def test_synthetic_rows_move_rates_but_are_not_evidence():
    real = with_counts(a=(5, 20), b=(10, 20)).with_columns(is_synthetic=False)
    padded = pl.concat([real, *[real.with_columns(is_synthetic=True)] * 9])
    before, after = audit(real, "g", "y").groups, audit(padded, "g", "y").groups
    assert after.select("n", "n_synthetic").rows() == [(200, 180), (200, 180)]
    same = pl.exclude("n", "n_selected", "n_synthetic")
    assert after.select(same).equals(before.select(same))
    added = with_counts(a=(10, 10)).with_columns(is_synthetic=True)
    assert audit(pl.concat([real, added]), "g", "y").groups["impact_ratio"].to_list() == [1, 1]


@pytest.mark.parametrize("flags", [[1, 0, None], ["TRUE", "false", None], [1.0, 0.0, np.nan]])
def test_the_synthetic_flag_survives_a_text_file(flags):
    table = with_counts(a=(1, 3)).with_columns(is_synthetic=pl.Series(flags))
    assert audit(table, "g", "y").summary["n_synthetic"].item() == 1


def test_the_scale_of_the_weights_changes_nothing():
    table = with_counts(a=(48, 100), b=(60, 100))
    plain = audit(table, "g", "y").groups
    for scale in (0.1, 1e6 / 7):
        scaled = audit(table.with_columns(w=scale), "g", "y", weight="w")
        np.testing.assert_allclose(
            scaled.groups.drop("g").cast(pl.Float64), plain.drop("g").cast(pl.Float64)
        )
        scaled.check()
