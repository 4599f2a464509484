"""The split and the adjusted gap, against worked examples, statsmodels and planted effects."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from polars.testing import assert_frame_equal

import fairframe as ff
from tests.gaps.tables import CHANCES, PLANTED, berkeley, guessed, payrolls, staff

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
COLUMNS = {"explain": ["level", "remote"], "background": ["tenure", "months"]}


def explained(table, **options):
    found = ff.gaps(table, "sex", "pay", reference="M", **options).explained
    return found.drop("sex", "most_apart").row(0, named=True)


def test_berkeley():
    found = ff.gaps(berkeley(), "sex", "admitted", explain="department")
    parts = found.explained["difference", "direct", "indirect", "spurious"].row(0)
    assert np.round(parts, 4).tolist() == [-0.1416, 0.0710, -0.2126, 0]
    assert found.explained["adjusted_gap"].to_list() == [None]
    assert "-21.3% comes through department" in " ".join(str(found).split())


def test_the_two_fold_example_of_statsmodels():
    cards = sm.datasets.ccard.load_pandas().data
    options = {"explain": ["AGE", "INCOME", "INCOMESQ"], "reference": 0, "pooled": True}
    parts = ff.gaps(cards, "OWNRENT", "AVGEXP", **options).explained
    assert np.round(parts["difference", "indirect", "direct"].row(0), 3).tolist() == [
        158.75,
        130.81,
        27.941,
    ]


@pytest.mark.slow
@settings(max_examples=20)
@given(payrolls(least=25))
def test_pooled_coefficients_and_robust_errors_agree_with_statsmodels(table):
    found = ff.gaps(table, "sex", "pay", reference="A", weight="w", pooled=True, **COLUMNS)
    rows = table.to_pandas()
    logs, levels = (
        smf.wls(f"{y} ~ sex + tenure + level + remote", rows, weights=rows["w"]).fit(cov_type="HC1")
        for y in ("np.log(pay)", "pay")
    )
    for row in found.explained.iter_rows(named=True):
        term = f"sex[T.{row['sex']}]"
        assert row["log_coefficient"] == pytest.approx(logs.params[term], rel=1e-6)
        assert row["log_error"] == pytest.approx(logs.bse[term], rel=1e-6)
        assert row["adjusted_gap"] == pytest.approx(1 - np.exp(logs.params[term]), rel=1e-6)
        assert row["direct"] == pytest.approx(levels.params[term], rel=1e-6)
        assert 1.96 < (row["direct_high"] - row["direct"]) / levels.bse[term] < 2.8


@pytest.mark.slow
@settings(max_examples=20)
@given(payrolls(least=40))
def test_the_parts_are_the_groups_own_fits_applied_to_the_reference(table):
    found = ff.gaps(table, "sex", "pay", reference="A", weight="w", **COLUMNS)
    best = table.filter(sex="A").to_pandas()
    for row in found.explained.iter_rows(named=True):
        own = table.filter(sex=row["sex"]).to_pandas()
        alone, back, full = (
            np.average(
                smf.wls(f"pay ~ {x}", own, weights=own["w"]).fit().predict(best), weights=best["w"]
            )
            for x in ("1", "tenure", "tenure + level + remote")
        )
        expected = [full - np.average(best["pay"], weights=best["w"]), back - full, alone - back]
        assert [row["direct"], row["indirect"], row["spurious"]] == pytest.approx(
            expected, rel=1e-5
        )
        shares = found.contributions.filter(sex=row["sex"])
        for part in ("indirect", "spurious"):
            assert shares.filter(part=part)["amount"].sum() == pytest.approx(row[part])


def test_planted_effects_are_recovered_column_by_column():
    found = ff.gaps(staff(200_000), "sex", "pay", explain=["grade", "site"], background="age")
    assert found.explained[list(PLANTED)].row(0, named=True) == pytest.approx(PLANTED, abs=0.2)
    amounts = dict(found.contributions["column", "amount"].rows())
    assert amounts == pytest.approx({"grade": -6, "site": 0, "age": -4.4}, abs=0.2)


@pytest.mark.slow
def test_intervals_cover_the_planted_effects():
    """Each draw is a group of its own, against one large reference. benchmarks/ draws both."""
    table = staff(100_000)
    draw = pl.when(sex="M").then("sex").otherwise((pl.row_index() % 190).cast(str))
    options = {"reference": "M", "explain": "grade", "background": "age"}
    found = ff.gaps(table.with_columns(sex=draw), "sex", "pay", **options).explained
    for part, planted in PLANTED.items():
        assert (
            0.91
            < ((found[f"{part}_low"] < planted) & (planted < found[f"{part}_high"])).mean()
            < 0.99
        )


@pytest.mark.slow
def test_intervals_cover_where_a_few_women_hold_the_top_grades():
    random, rates = np.random.default_rng(0), np.array([20, 23, 27, 32, 38, 46, 58, 80])
    men = np.array([0.2, 0.15, 0.15, 0.15, 0.12, 0.1, 0.08, 0.05])
    women = [0.25, 0.25, 0.18, 0.12, 0.09, 0.06, 0.035, 0.015]
    grade = np.append(random.choice(8, 10_000, p=men), random.choice(8, 38_000, p=women))
    sex = np.append(np.full(10_000, "M"), (np.arange(38_000) % 190).astype(str))
    pay = rates[grade] * np.where(sex == "M", 1, 0.95) * random.normal(1, 0.1, len(sex))
    table = pl.DataFrame({"sex": sex, "grade": grade.astype(str), "pay": pay})
    found, planted = (
        ff.gaps(table, "sex", "pay", reference="M", explain="grade").explained,
        float(-0.05 * men @ rates),
    )
    assert ((found["direct_low"] < planted) & (planted < found["direct_high"])).mean() > 0.89


def test_nulls_and_spellings_are_levels_and_dates_are_numbers():
    table, row = staff(400), pl.row_index()
    messy = table.with_columns(
        age=pl.when(row % 5 > 0).then("age").when(row % 2 > 0).then(float("nan")),
        site=pl.when(row % 7 > 1)
        .then("site")
        .when(row % 7 == 1)
        .then(pl.col("site").str.to_uppercase()),
        grade=pl.from_epoch((pl.col("grade") * 1e7 + 1.7e9).cast(int)),
        nothing=None,
    )
    clean = table.with_columns(
        age=pl.when(row % 5 > 0).then("age").otherwise(0),
        no_age=row % 5 == 0,
        site=pl.when(row % 7 > 0).then("site").otherwise(pl.lit("none")),
    )
    ours = explained(messy, explain=["age", "site", "grade", "nothing"])
    assert ours == pytest.approx(
        explained(clean, explain=["age", "no_age", "site", "grade"]), rel=1e-5
    )


def test_a_level_that_only_the_reference_holds_is_not_taken_for_a_direct_gap():
    table = staff(20_000).with_columns(is_top=(pl.col("sex") == "M") & (pl.row_index() % 20 == 0))
    table = table.with_columns(
        pl.col("pay") + 200 * pl.col("is_top"),
        site=pl.when("is_top").then(pl.lit("top")).otherwise("site"),
    )
    assert explained(table, explain=["grade", "site"], background="age")["direct"] == pytest.approx(
        -3, abs=0.3
    )


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    "job",
    [
        pl.col("sex") + " work",
        (pl.col("sex") == "M") & (pl.row_index() % 50 > 0),
        pl.row_index() % 100 + 100 * (pl.col("sex") == "M"),
    ],
)
def test_groups_that_hardly_overlap_get_no_figure(job, pooled):
    found = ff.gaps(
        staff(1_000).with_columns(job=job), "sex", "pay", explain=["site", "job"], pooled=pooled
    )
    assert found.explained["direct", "indirect", "adjusted_gap", "direct_low"].row(0) == (None,) * 4
    assert found.contributions["amount"].count() == 0
    assert "hardly overlap with the reference's on job" in " ".join(str(found).split())
    with pytest.raises(ff.FairnessCheckError, match="cannot be checked"):
        found.check(None, adjusted_gap=0.5)


def test_amounts_of_0_or_less_are_counted_and_leave_only_the_fit_of_logs():
    table = staff(500).with_columns(
        pay=pl.when(pl.row_index() >= 12).then("pay").otherwise(-(pl.row_index() % 2).cast(int))
    )
    found = ff.gaps(table, "sex", "pay", reference="M", explain="grade")
    row = found.explained.row(0, named=True)
    assert row["log_error"] == pytest.approx(explained(table[12:], explain="grade")["log_error"])
    assert row["difference"] == pytest.approx(found.groups["mean"][0] - found.groups["mean"][1])
    assert row["n_not_positive"] == table[:12].filter(sex="F").height
    assert "0 or less, left out of the adjusted gap alone: 12." in str(found)


def test_the_finding_states_its_assumption_and_excuses_nothing():
    said = " ".join(str(ff.gaps(staff(500), "sex", "pay", explain="grade")).split())
    assert "nothing unmeasured" in said
    assert "justif" not in said


def test_means_from_probabilities_agree_with_statsmodels():
    table = guessed(2_000).with_columns(w=1.0 + pl.row_index() % 3)
    found = ff.gaps(table, CHANCES, "pay", weight="w").groups
    rows = table.to_pandas()
    fit = smf.wls("pay ~ 0 + p_a + p_b + p_c", rows, weights=rows["w"]).fit(cov_type="HC1")
    assert found["group"].to_list() == list(CHANCES)
    assert found["mean"].to_list() == pytest.approx(fit.params.to_list())
    assert ((found["mean_high"] - found["mean"]) / 1.96).to_list() == pytest.approx(
        fit.bse.to_list(), rel=0.005
    )
    spread = (
        (found["smd_high"][1] - found["smd"][1])
        / found["smd"][1]
        * (fit.params["p_b"] - fit.params["p_a"])
    )
    assert spread / 1.96 == pytest.approx(fit.t_test("p_b - p_a").sd.item(), rel=0.005)
    assert found["weighted_mean"][1] == pytest.approx(
        np.average(rows["pay"], weights=rows["p_b"] * rows["w"])
    )


def test_gaps_from_probabilities_are_recovered_and_covered():
    table = guessed(160_000).with_columns(draw=pl.row_index() % 400)
    found = ff.gaps(table, CHANCES, "pay", reference="A", over="draw")
    assert found.groups["mean_gap"].to_list() == pytest.approx([0, 0.2, 0.1], abs=0.005)
    assert 1 - found.groups["weighted_mean"][1] / found.groups["weighted_mean"][0] < 0.1
    draws = found.periods.filter(group="B")
    assert 0.93 <= ((draws["mean_gap_low"] < 0.2) & (draws["mean_gap_high"] > 0.2)).mean() <= 0.97


def test_certain_probabilities_are_plain_groups():
    table = staff(300).with_columns(p_f=pl.col("sex") == "F", p_m=pl.col("sex") == "M")
    guess = ff.gaps(table, {"M": "p_m", "F": "p_f"}, "pay", strata="site").strata
    columns = ["stratum", "n", "mean", "mean_gap", "smd", "is_reference"]
    assert_frame_equal(guess[columns], ff.gaps(table, "sex", "pay", strata="site").strata[columns])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"p_c": 0}, {}, "add up to 1"),
        ({"p_a": pl.col("p_a") + 1, "p_b": pl.col("p_b") - 1}, {}, "from 0 to 1"),
        ({"p_a": 0.5, "p_b": 0.3, "p_c": 0.2}, {}, "same in every row"),
        ({"p_a": pl.lit("high")}, {}, "not numbers"),
        ({"age": 1}, {"explain": "age"}, "only probabilities"),
    ],
)
def test_bad_probabilities_name_their_cause(change, options, message):
    with pytest.raises(ff.FairframeError, match=message):
        ff.gaps(guessed(50).with_columns(**change), CHANCES, "pay", **options)


@pytest.mark.parametrize("name", ["job_code", "grade"])
def test_codes_and_numbers_with_few_values_are_categories(name):
    random = np.random.default_rng(0)
    sex = random.choice(["F", "M"], 2_000)
    job = np.where(
        random.random(2_000) < np.where(sex == "F", 0.7, 0.3), 1, random.choice([0, 2], 2_000)
    )
    codes = 100 * job + (random.integers(0, 12, 2_000) if name == "job_code" else 0)
    staff = pl.DataFrame({"sex": sex, name: codes, "pay": np.array([30, 20, 30])[job]})
    split = ff.gaps(staff, "sex", "pay", explain=name).explained.row(0, named=True)
    assert split["difference"] < -3
    assert (split["direct"], split["adjusted_gap"]) == pytest.approx((0, 0), abs=1e-6)


def test_probabilities_beside_a_column_are_fitted_within_each_of_its_values():
    table = guessed(900).with_columns(sex=pl.Series(["F", "M", "m "] * 300))
    found = ff.gaps(table, ["sex", CHANCES], "pay")
    men = ff.gaps(table.filter(pl.col("sex") != "F"), CHANCES, "pay").groups
    columns = ["group", "n", "mean", "mean_low", "weighted_mean"]
    assert_frame_equal(found.groups.filter(sex="M")[columns], men[columns])
    assert_frame_equal(found.by("sex").groups, ff.gaps(table, "sex", "pay").groups)
    assert set(found.checks()["by"]) == {"sex", "group", "sex, group"}
