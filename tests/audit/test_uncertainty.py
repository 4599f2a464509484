"""Intervals cover, and fair data stays quiet, as often as they claim."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fairframe._audit.api import audit
from tests.audit.tables import random_table, with_counts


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


@pytest.mark.slow
def test_the_correction_allows_for_picking_the_best_of_many_groups():
    audits = [audit(many_groups(30, 200, [0.4], seed), "g", "y").groups for seed in range(40)]
    assert sum(groups["p_value"].min() < 0.05 for groups in audits) > 35
    assert sum(groups["p_adjusted"].min() < 0.05 for groups in audits) <= 3


def test_synthetic_rows_move_rates_but_are_not_evidence():
    real = with_counts(a=(5, 20), b=(10, 20)).with_columns(is_synthetic=False)
    padded = pl.concat([real, *[real.with_columns(is_synthetic=True)] * 9])
    before, after = audit(real, "g", "y").groups, audit(padded, "g", "y").groups
    assert after.select("n", "n_synthetic").rows() == [(200, 180), (200, 180)]
    same = pl.exclude("n", "n_selected", "n_synthetic", "shortfall")
    assert_frame_equal(after.select(same), before.select(same))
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


def draws(n_draws, make):
    """An audit of two equal groups, with each draw as a period."""
    random = np.random.default_rng(0)
    table = make(random, np.arange(2 * n_draws))
    return table.with_columns(draw=pl.col("g") // 2, g=pl.col("g") % 2)


def assert_honest(periods, truth):
    """Both groups have the same rate, so a ratio of 1 is true and every small p-value is false."""
    others = periods.filter(~pl.col("is_reference"))
    assert 0.93 <= coverage(periods, "selection_rate", truth) <= 0.97
    assert 0.93 <= coverage(others, "impact_ratio", 1) <= 0.97
    assert 0.025 <= (others["p_value"] < 0.05).mean() <= 0.07


def test_intervals_cover_with_weights_that_are_tied_to_the_outcome():
    def make(random, g):
        """Of 2,000 people, the favorable ones are kept at 1 in 10, and weighted 10."""
        favorable = random.binomial(2_000, 0.3, len(g))
        kept = pl.DataFrame({"g": g, "y": 1, "w": 10.0, "n": random.binomial(favorable, 0.1)})
        return pl.concat([kept, pl.DataFrame({"g": g, "y": 0, "w": 1.0, "n": 2_000 - favorable})])

    found = audit(draws(1_500, make), "g", "y", weight="w", count="n", over="draw")
    assert_honest(found.periods, 0.3)


@pytest.mark.slow
def test_intervals_cover_with_several_rows_a_person():
    def make(random, g):
        """Each of 120 people has a chance of their own, and 1 to 8 rows."""
        n_people = 120 * len(g)
        person = np.repeat(np.arange(n_people), random.integers(1, 9, n_people))
        chance = random.beta(0.3, 0.7, n_people)[person]
        return pl.DataFrame(
            {"g": person // 120, "id": person, "y": random.random(len(person)) < chance}
        )

    table = draws(800, make)
    assert_honest(audit(table, "g", "y", person="id", over="draw").periods, 0.3)
    assert (
        coverage(audit(table, "g", "y", person=False, over="draw").periods, "selection_rate", 0.3)
        < 0.8
    )


def test_clustered_errors_agree_with_statsmodels():
    import statsmodels.api as sm

    table = random_table(3_000).with_columns(id=pl.row_index() // 6)
    table = table.with_columns(pl.col("p", "a").first().over("id"))
    found = audit(table, ["a", "b"], "y", prediction="p", weight="w", person="id").by("a")
    for group in found.groups.rows(named=True):
        own = table.filter(a=group["a"])
        for name, rows in {"selection_rate": own, "tpr": own.filter(y=1)}.items():
            fit = sm.WLS(rows["p"].to_numpy(), np.ones(rows.height), rows["w"].to_numpy()).fit(
                cov_type="cluster",
                cov_kwds={"groups": rows["id"].to_numpy(), "use_correction": False},
            )
            size = group[name] * (1 - group[name]) / fit.bse[0] ** 2
            wilson = sm.stats.proportion_confint(group[name] * size, size, method="wilson")
            assert (group[f"{name}_low"], group[f"{name}_high"]) == pytest.approx(wilson)


@pytest.mark.parametrize("nobody", [None, " "])
def test_repeating_a_row_adds_nothing_but_rows_without_a_person_are_strangers(nobody):
    table = with_counts(a=(15, 50), b=(25, 50)).with_columns(id=pl.row_index().cast(pl.String))
    evidence = pl.col("^.*(_low|_high)$", "p_value")
    once = audit(table, "g", "y").groups.select(evidence)
    for same in (pl.concat([table] * 5), table.with_columns(id=pl.lit(nobody, pl.String))):
        assert_frame_equal(audit(same, "g", "y", person="id").groups.select(evidence), once)
