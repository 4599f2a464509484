"""A regression model's errors by group."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from polars.testing import assert_frame_equal
from scipy.stats import bootstrap
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

import fairframe as ff
from tests.gaps.tables import CHANCES, failure, guessed, said, staff


def predicted(n):
    """For women the prediction is 2 too low, and twice as noisy."""
    is_woman, noise = pl.col("sex") == "F", pl.Series(np.random.default_rng(1).normal(0, 3, n))
    return staff(n).with_columns(guess=pl.col("pay") + noise * (1 + is_woman) - 2 * is_woman)


@pytest.mark.parametrize("weight", [None, "w"])
def test_errors_agree_with_scikit_learn_and_statsmodels(weight):
    table = predicted(1_000)
    found = ff.gaps(table, "sex", "pay", prediction="guess", weight=weight).errors
    for row in found.iter_rows(named=True):
        own = table.filter(sex=row["sex"]).to_pandas()
        weights = own["w"] if weight else np.ones(len(own))
        for name, measure in {"mae": mean_absolute_error, "rmse": root_mean_squared_error}.items():
            assert row[name] == pytest.approx(
                measure(own["pay"], own["guess"], sample_weight=weights)
            )
        fit = smf.wls("I(guess - pay) ~ 1", own, weights=weights).fit(cov_type="HC1", use_t=True)
        assert row["bias"] == pytest.approx(fit.params.item())
        assert [row["bias_low"], row["bias_high"]] == pytest.approx(
            fit.conf_int().iloc[0].to_list(), abs=2e-3
        )
    assert found["mae_ratio"].to_list() == pytest.approx([found["mae"][0] / found["mae"][1], 1])


def test_intervals_agree_with_a_bootstrap():
    table = predicted(2_000)
    row = ff.gaps(table, "sex", "pay", prediction="guess").errors.row(0, named=True)
    errors = [
        (own["guess"] - own["pay"]).to_numpy() for own in table.sort("sex").partition_by("sex")
    ]
    figures = {
        "mae": lambda f, _, axis: abs(f).mean(axis),
        "rmse": lambda f, _, axis: np.sqrt((f**2).mean(axis)),
        "mae_ratio": lambda f, m, axis: abs(f).mean(axis) / abs(m).mean(axis),
    }
    for name, figure in figures.items():
        ends = bootstrap(
            errors, figure, n_resamples=2_000, method="percentile", random_state=0
        ).confidence_interval
        assert [row[f"{name}_low"], row[f"{name}_high"]] == pytest.approx(
            ends, abs=0.06 * np.ptp(ends)
        )


def test_copies_of_a_person_narrow_no_interval():
    once = predicted(300).with_row_index("who")
    monthly, expected = (
        ff.gaps(rows, "sex", "pay", prediction="guess", person="who").errors.drop("n")
        for rows in (pl.concat([once] * 12), once)
    )
    assert_frame_equal(monthly, expected)


@pytest.mark.slow
def test_the_findings_lead_with_the_errors_and_check_limits_them():
    found = ff.gaps(predicted(2_000), "sex", "pay", prediction="guess")
    assert said(found).startswith("The mean absolute error of guess is 5.")
    assert f"{found.errors['bias'][0]:.2f}" in said(found)
    assert "F against M: mae_ratio 2." in failure(found)
    # The outcome's own gap is not the model's.
    assert not failure(found, mae_ratio=2.5, bias=2.5, mae=6, rmse=7)
    for limits in ({"bias": 1}, {"mae": 4}, {"rmse": 5}):
        assert failure(found, **limits).splitlines()[1].startswith(f"  F: {next(iter(limits))} ")
        assert found.checks(**limits)["status"].to_list() == ["fail", "pass"]


def test_a_named_reference_cannot_hide_its_own_errors():
    found = ff.gaps(predicted(2_000), "sex", "pay", prediction="guess", reference="F")
    assert found.errors["mae_ratio"][1] < 0.6
    assert "F against M: mae_ratio 2." in failure(found)


def test_rows_without_a_prediction_are_counted():
    table = predicted(300).with_columns(pl.when(sex="M").then("guess"))
    found = ff.gaps(table, "sex", "pay", prediction="guess")
    assert found.errors["n_missing"].to_list() == [table.filter(sex="F").height, 0]
    assert "cannot be checked" in failure(found)
    assert "not two known groups" in said(found)


def test_errors_of_groups_that_are_known_as_probabilities():
    found = ff.gaps(guessed(20_000).with_columns(guess=50), CHANCES, "pay", prediction="guess")
    assert found.errors["bias"].to_list() == pytest.approx([0, 10, 5], abs=0.4)
