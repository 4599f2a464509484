import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.optimize import linprog

from fairframe import FairframeError, FairframeWarning
from fairframe._audit.api import audit
from fairframe._decisions.api import thresholds
from tests.decisions.tables import expected_rates, scored, spread

# Tiny random tables often have no better rule.
pytestmark = pytest.mark.filterwarnings("ignore:.*gives nearly everyone the same decision")

EQUAL = {
    "parity": ["selection_rate"],
    "equal_opportunity": ["tpr"],
    "equalized_odds": ["tpr", "fpr"],
}
ROWS = st.tuples(st.sampled_from("abc"), st.sampled_from([0, 1]), st.integers(-3, 3))
SMALL = st.lists(ROWS, min_size=4, max_size=30).map(
    lambda rows: pl.DataFrame(rows, ["g", "y", "s"], orient="row")
)


def fit(data, method, **options):
    return thresholds(data, "g", "y", score="s", method=method, **options)


def fit_small(data, method):
    assume(data["y"].n_unique() == 2 and not np.cov(data["y"], data["s"])[0, 1] < 0)
    return fit(data, method)


@pytest.mark.parametrize("method", EQUAL)
def test_the_rates_are_equal_in_expectation_and_close_when_drawn(method):
    data = scored(60_000, shifts=(1, 0.5, 0, -0.5, -1))
    data = data.with_columns(y=pl.when(pl.int_range(pl.len()) % 10 > 0).then("y"))
    rule = fit(data, method)
    drawn = audit(rule.apply(data), "g", "y", prediction="prediction").groups
    for rate in EQUAL[method]:
        assert spread(expected_rates(rule, data)[rate]) < 1e-6
        assert spread(drawn[rate]) < (0.02 if method == "equalized_odds" else 0.002)
    assert drawn["accuracy"].min() > 0.68


@pytest.mark.parametrize("method", EQUAL)
@given(data=SMALL)
@pytest.mark.slow
def test_the_constraint_holds_with_ties_and_groups_of_one_label(method, data):
    rates = expected_rates(fit_small(data, method), data)
    assert max(spread(rates[rate]) for rate in EQUAL[method]) < 1e-6


@pytest.mark.slow
@given(data=SMALL)
def test_no_rule_with_equalized_odds_is_more_accurate(data):
    """A linear program over every chance of favor that rises with the score."""
    data = data.filter(pl.col("y").n_unique().over("g") == 2)
    assume(data.height)
    right = expected_rates(fit_small(data, "equalized_odds"), data)["right"].sum()
    g, y, s = (column.to_numpy() for column in data)
    groups = np.unique(g)
    accepts = np.array([(g == name) & (s >= cut) for name in groups for cut in range(-3, 5)]).T
    rates = [np.array([accepts[(g == name) & (y == k)].mean(0) for name in groups]) for k in (0, 1)]
    equations = np.vstack([np.kron(np.eye(len(groups)), np.ones(8)), *(r - r[0] for r in rates)])
    sides = np.arange(len(equations)) < len(groups)
    best = linprog((1 - 2 * y) @ accepts, A_eq=equations, b_eq=sides)
    assert right == pytest.approx((y == 0).sum() - best.fun, abs=1e-5)


@pytest.mark.parametrize("method", ["parity", "equal_opportunity"])
def test_no_thresholds_that_meet_the_constraint_cost_less(method):
    data = scored(90, seed=3)
    rule = fit(data, method, cost_fp=2)
    groups = [rows["y"].to_numpy() for rows in data.sort("s", descending=True).partition_by("g")]

    def cost(share):
        total = 0
        for y in groups:
            counts = np.ones(len(y)) if method == "parity" else y
            room = share * counts.sum() - (counts.cumsum() - counts)
            taken = np.where(counts, room.clip(0, 1), room > 1e-9)
            total += 2 * taken @ (1 - y) + (1 - taken) @ y
        return total

    sizes = data.group_by("g").agg(p=pl.sum("y"), u=(1 - pl.col("y")).sum())
    rates = expected_rates(rule, data).join(sizes, "g")
    ours = (2 * rates["fpr"] * rates["u"] + (1 - rates["tpr"]) * rates["p"]).sum()
    assert ours == pytest.approx(min(cost(k / n) for n in range(1, 45) for k in range(n + 1)))


def test_the_cost_threshold_is_the_share_of_a_false_positive():
    data = scored(500)
    decided = fit(data, "cost", cost_fp=1, cost_fn=3).apply(data)
    assert decided["prediction"].to_list() == (data["s"] > 0.25).to_list()


def test_reject_option_evens_the_two_sides_and_changes_only_the_band():
    data = scored(20_000, shifts=(1, 0.8, -0.6, -1))
    rule = fit(data, "reject_option")
    decided = rule.apply(data)
    assert (
        spread(decided.group_by(pl.col("g") > "b").agg(pl.mean("prediction"))["prediction"]) < 2e-3
    )
    margin = rule.groups["high"][0] - 0.5
    assert rule.groups["high"].to_list() == pytest.approx([0.5 + margin] * 2 + [0.5 - margin] * 2)


@pytest.mark.parametrize("equalize", ["fnr", "fpr", "weighted"])
def test_calibrated_odds_evens_the_error_and_keeps_the_calibration(equalize):
    data = scored(60_000, shifts=(0.2, 0, -0.1))
    decided = fit(data, "calibrated_odds", equalize=equalize).apply(data)
    y, score = pl.col("y"), pl.col("adjusted_score")
    counted = {"fnr": y == 1, "fpr": y == 0, "weighted": y >= 0}[equalize]
    groups = decided.group_by("g").agg(
        before=(y - pl.col("s")).abs().filter(counted).mean(),
        after=(y - score).abs().filter(counted).mean(),
        bias=(y - score).mean().abs(),
    )
    assert spread(groups["after"]) < 0.006 < 0.03 < spread(groups["before"])
    assert groups["bias"].max() < 0.01
    assert decided["prediction"].to_list() == (decided["adjusted_score"] > 0.5).to_list()


def test_calibrated_odds_is_refused_when_it_cannot_be_met():
    with pytest.raises(FairframeError, match=r"cannot be met.*'a'.*than 'b'"):
        fit(scored(2000, shifts=(3, -3)), "calibrated_odds")


def test_a_tiny_group_that_holds_everyone_down_is_named():
    tiny = pl.DataFrame({"g": "z", "y": [1, 0], "s": [0.1, 0.9]})
    with pytest.warns(FairframeWarning, match="'z', a group of 2 rows"):
        fit(pl.concat([scored(1000), tiny]), "equalized_odds")


@pytest.mark.parametrize("method", EQUAL)
def test_the_scale_of_the_scores_does_not_matter(method):
    data = scored(10_000)
    stretched = data.with_columns((40 * pl.col("s")).exp() - 5)
    rates = [expected_rates(fit(rows, method), rows).sort("g") for rows in (data, stretched)]
    np.testing.assert_allclose(rates[0].drop("g"), rates[1].drop("g"))


def test_a_risk_score_is_refused():
    with pytest.raises(FairframeError, match="lower for favorable rows"):
        fit(scored(1000), "parity", favorable=0)


def test_a_rule_that_favors_nobody_says_so():
    ranked = [("a", int(score >= 80), score) for score in range(100)]
    blind = [("b", int(row < 20), 50) for row in range(100)]
    data = pl.DataFrame(ranked + blind, ["g", "y", "s"], orient="row")
    with pytest.warns(FairframeWarning, match="favors 0.0% of rows, where 20.0%"):
        fit(data, "equalized_odds")
