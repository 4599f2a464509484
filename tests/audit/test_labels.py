"""Several classes, risks, adverse outcomes, and groups that are known as probabilities."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from pytest import approx  # noqa: PT013
from sklearn.calibration import calibration_curve
from sklearn.metrics import accuracy_score, roc_auc_score

import fairframe as ff
from tests.audit.tables import random_table
from tests.audit.test_shared_verdicts import failure, in_sql
from tests.audit.test_verdicts import audit_of, passes

TRUE = pl.DataFrame({"sex": ["F", "M"] * 300, "y": ["Low", "Middle", "High"] * 200})
SWAPPED = TRUE.with_columns(
    p=pl.when(sex="F").then(pl.col("y").replace({"Low": "Middle", "Middle": "Low"})).otherwise("y")
)


def said(audit):
    return " ".join(str(audit).split())


@pytest.mark.parametrize("favorable", ["High", None])
@pytest.mark.slow
def test_a_model_that_swaps_two_classes_fails(favorable, tmp_path):
    options = {"label": "y", "prediction": "p", "favorable": favorable}
    audit = ff.audit(SWAPPED, "sex", **options)
    assert audit.groups["accuracy"].to_list() == approx([1 / 3, 1])
    assert audit.summary["accuracy"].item() == approx(accuracy_score(SWAPPED["y"], SWAPPED["p"]))
    assert said(audit).startswith(
        "The predicted class is right for 33.3% of F, against 100.0% of M"
    )
    limits = {"equalized_odds_difference": 0.05}
    assert "F in Low against M: equalized_odds_difference -1.000" in failure(audit, **limits)
    audit.to_json(tmp_path / "audit.json")
    live = audit.checks(**limits)
    assert_frame_equal(ff.Audit.from_json(tmp_path / "audit.json").checks(**limits), live)
    found = in_sql("fair_check", SWAPPED, ["sex"], **options, **limits, every=True)
    assert_frame_equal(found.drop("against"), live.drop("against"), check_row_order=False)
    assert passes(ff.audit(TRUE.with_columns(p="y"), "sex", **options), **limits)


def test_with_no_favorable_class_each_has_an_impact_ratio():
    table = TRUE.with_columns(p=pl.when(sex="F", y="High").then(pl.lit("Low")).otherwise("y"))
    audit = ff.audit(table, "sex", "y", prediction="p")
    assert audit.checks().filter("stops").select("sex", "within", "value").rows() == [
        ("F", "High", 0),
        ("M", "Low", 0.5),
    ]
    fair = ff.audit(TRUE.with_columns(p="y"), "sex", "y", prediction="p")
    assert not passes(audit, None, baseline=fair)
    assert passes(fair, None, baseline=fair)


def test_the_favorable_class_is_never_guessed():
    table = pl.DataFrame({"g": list("aabbab"), "y": ["Pass", "Fail", "Withdrawn"] * 2})
    with pytest.raises(ff.FairframeError, match=r"with favorable=\.$"):
        ff.audit(table, "g", "y")


def test_a_predicted_number_is_sent_to_gaps():
    table = random_table(200).with_columns(price=100 * pl.col("w"), guess=100 * pl.col("s"))
    with pytest.raises(ff.FairframeError, match=r"ff\.gaps\(\.\.\., prediction=\)"):
        ff.audit(table, "a", "price", prediction="guess")


def test_an_adverse_outcome_leads_where_four_fifths_holds():
    audit = audit_of(older=(432, 500), younger=(945, 1_000))
    assert "2.5 times as often as younger, in 13.6% of cases, against 5.5%" in said(audit)[:160]
    assert audit.groups["adverse_ratio"].to_list() == approx([0.136 / 0.055, 1])
    assert passes(audit, adverse_ratio=2.5)
    assert "older against younger: adverse_ratio 2.47 is above 2" in failure(audit, adverse_ratio=2)
    assert not passes(audit_of(a=(95, 100), b=(100, 100)), adverse_ratio=2)
    assert passes(audit_of(a=(100, 100), b=(100, 100)), adverse_ratio=2)


@pytest.mark.parametrize(
    ("name", "rate"), [("equal_opportunity_ratio", "tpr"), ("predictive_equality_ratio", "fpr")]
)
def test_a_ratio_of_error_rates_is_the_lowest_over_the_highest(name, rate):
    table = random_table(900)
    audit = ff.audit(table, "a", "y", prediction="p")
    ratio = audit.groups[rate].min() / audit.groups[rate].max()
    assert audit.summary[name].item() == approx(ratio)
    for limit, holds in [(ratio - 1e-9, True), (ratio + 1e-9, False)]:
        assert passes(audit, None, **{name: limit}) == holds
        options = {"label": "y", "prediction": "p", "impact_ratio": None, name: limit}
        assert in_sql("fair_check", table, ["a"], **options).is_empty() == holds


@pytest.mark.parametrize("method", [ff.Audit.check, ff.Audit.checks])
def test_an_unknown_limit_gets_the_nearest_name(method):
    with pytest.raises(ff.FairframeError, match="Closest match: 'equalized_odds_difference'"):
        method(audit_of(a=(1, 2), b=(1, 2)), equalised_odds_diference=0.1)


@pytest.mark.parametrize("deciding", [{}, {"select": 0.3}, {"cutoff": 4}])
@pytest.mark.parametrize("label", ["y", None])
def test_a_risk_is_a_score_turned_round(label, deciding):
    table = random_table(600).with_columns(decile=10 - (10 * pl.col("s")).floor())
    table = table.with_columns(turned=-pl.col("decile"))
    risk = ff.audit(table, "a", label, risk="decile", **deciding)
    turned = {name: -value if name == "cutoff" else value for name, value in deciding.items()}
    score = ff.audit(table, "a", label, score="turned", **turned)
    assert_frame_equal(risk.groups, score.groups.with_columns(-pl.col("mean_score")))
    assert_frame_equal(risk.curve, score.curve.with_columns(-pl.col("cutoff")))
    found = in_sql("fair_audit", table, ["a"], label=label, risk="decile", **deciding)
    assert found["impact_ratio"].to_list() == approx(risk.groups["impact_ratio"].to_list())


def test_a_risk_that_is_given_as_a_score_names_the_option():
    table = random_table(900).with_columns(danger=1 - pl.col("s"))
    with pytest.raises(ff.FairframeError, match="Pass it as risk='danger'"):
        ff.audit(table, "a", "y", score="danger")
    with pytest.raises(ff.FairframeError, match="Pass it as score='s'"):
        ff.audit(table, "a", "y", risk="s")


def rare_risks(n=2_000):
    random = np.random.default_rng(0)
    risk = random.beta(1, 11, n)
    return pl.DataFrame(
        {"g": ["a", "b"] * (n // 2), "risk": risk, "ok": random.random(n) > risk**0.8}
    )


def test_calibration_has_bins_of_equal_size_and_a_slope():
    table = rare_risks()
    audit = ff.audit(table, "g", "ok", risk="risk")
    for group in audit.groups.rows(named=True):
        rows, tenths = table.filter(g=group["g"]), audit.calibration.filter(g=group["g"])
        curve = calibration_curve(~rows["ok"], rows["risk"], n_bins=10, strategy="quantile")
        assert tenths["n"].to_list() == [100] * 10
        np.testing.assert_allclose(tenths["adverse_rate", "mean_score"], np.transpose(curve))
        logit = np.log(rows["risk"] / (1 - rows["risk"])).to_numpy()
        fit = sm.Logit((~rows["ok"]).to_numpy(), sm.add_constant(logit)).fit(disp=0, cov_type="HC0")
        ours = [group[f"calibration_slope{end}"] for end in ("", "_low", "_high")]
        assert ours == approx([fit.params[1], *fit.conf_int()[1]], rel=1e-6)


@pytest.mark.slow
def test_the_interval_of_the_auc_agrees_with_a_bootstrap():
    table, random = rare_risks(1_000), np.random.default_rng(1)
    bad, risk = (~table["ok"]).to_numpy(), table["risk"].to_numpy()
    draws = [
        roc_auc_score(bad[rows], risk[rows]) for rows in random.integers(0, 1_000, (300, 1_000))
    ]
    ends = ff.audit(table, "g", "ok", risk="risk").summary.select("auc_low", "auc_high").row(0)
    assert ends == approx(np.quantile(draws, [0.025, 0.975]), abs=0.012)


RACES = {"White": "p_white", "Black": "p_black"}


def guessed(n=20_000, seed=0):
    random = np.random.default_rng(seed)
    chance = random.beta(0.6, 1.2, n)
    is_black, is_woman = random.random(n) < chance, random.random(n) < 0.5
    y = random.random(n) < np.where(is_black, 0.3, 0.6)
    p = random.random(n) < np.where(y, np.where(is_black, 0.6, 0.9), 0.2) - 0.1 * is_woman
    columns = {"race": np.where(is_black, "Black", "White"), "sex": np.where(is_woman, "F", "M")}
    columns |= {"p_white": 1 - chance, "p_black": chance, "w": random.uniform(1, 3, n)}
    return pl.DataFrame(columns | {"y": y, "p": p})


@pytest.mark.parametrize("weight", [None, "w"])
def test_probabilities_give_the_rates_of_gaps_and_near_the_true_ones(weight):
    table, options = guessed(), {"label": "y", "prediction": "p", "weight": weight}
    groups = ff.audit(table, RACES, **options).groups
    means = ff.gaps(table, RACES, "p", weight=weight).groups["mean"]
    assert groups["selection_rate"].to_list() == approx(means.to_list())
    true = ff.audit(table, "race", **options).groups
    for rate in ("base_rate", "tpr", "fpr", "impact_ratio"):
        assert groups[rate].to_list() == approx(true[rate].to_list(), abs=0.04)


def test_probabilities_of_0_and_1_are_a_column():
    table = guessed(2_000).with_columns(p_black=pl.col("race") == "Black")
    table = table.with_columns(p_white=~pl.col("p_black"))
    sure, known = (ff.audit(table, ["sex", race], "y", prediction="p") for race in (RACES, "race"))
    assert_frame_equal(sure.groups.rename({"group": "race"}), known.groups)


@pytest.mark.slow
def test_probabilities_stand_beside_columns_and_are_saved(tmp_path):
    table = guessed().with_columns(
        pl.when(pl.row_index() >= 100).then(pl.col(RACES.values())).name.keep(),
        job=pl.row_index() % 3,
    )
    options = {"label": "y", "prediction": "p", "strata": "job"}
    audit = ff.audit(table, ["sex", RACES], **options, intersect=False, reference="White")
    assert_frame_equal(audit.by("sex").groups, ff.audit(table, "sex", **options).groups)
    assert audit.by("group").groups.filter("is_unknown")["n"].item() == 100
    rows = audit.checks(0.7, conditional_parity_difference=0.2)
    assert set(rows.filter("stops").select("group", "against").rows()) == {("Black", "White")}
    audit.to_json(tmp_path / "audit.json")
    opened = ff.Audit.from_json(tmp_path / "audit.json")
    assert_frame_equal(opened.checks(0.7, conditional_parity_difference=0.2), rows)


@pytest.mark.slow
def test_the_intervals_allow_for_guessing():
    true = (0.3 * 0.55 + 0.7 * 0.15) / (0.6 * 0.85 + 0.4 * 0.15)
    audits = (ff.audit(guessed(1_000, seed), RACES, "p").groups for seed in range(60))
    ends = [groups.select("impact_ratio_low", "impact_ratio_high").row(0) for groups in audits]
    assert sum(low < true < high for low, high in ends) >= 54


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"p_white": 0.7, "p_black": 0.3}, "cannot tell the groups apart"),
        ({"p_white": 100 * pl.col("p_white")}, "not probabilities from 0 to 1"),
    ],
)
def test_probabilities_that_say_nothing_are_refused(change, message):
    with pytest.raises(ff.FairframeError, match=message):
        ff.audit(guessed(200).with_columns(**change), RACES, "y")


def test_a_group_with_one_label_has_no_calibration_slope():
    table = rare_risks().with_columns(ok=pl.col("ok") | (pl.col("g") == "a"))
    slopes = ff.audit(table, "g", "ok", risk="risk").groups["calibration_slope"]
    assert slopes.is_null().to_list() == [True, False]


def test_probabilities_of_synthetic_rows_alone_can_be_printed():
    audit = ff.audit(guessed(200).with_columns(is_synthetic=True), RACES, "y")
    assert "Synthetic rows" in str(audit)
    with pytest.raises(ff.FairframeError, match="A baseline compares real rows"):
        audit.check(baseline=audit)
