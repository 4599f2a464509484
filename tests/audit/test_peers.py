"""Every measure that another library has agrees with it."""

import logging

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import stats
from sklearn import metrics as sklearn

from fairframe._audit.api import audit
from fairframe._groups.tally import SCORE_STEPS
from tests.audit.tables import complete, decisions, random_table, with_counts

weights = st.sampled_from([None, "w"])


@settings(max_examples=8)
@given(decisions().map(complete), weights)
def test_rates_and_worst_cases_agree_with_fairlearn(table, weight):
    ours = audit(table, ["a", "b"], "y", prediction="p", weight=weight)
    frame = table.to_pandas()
    metrics = {
        "selection_rate": fairlearn.selection_rate,
        "tpr": fairlearn.true_positive_rate,
        "fpr": fairlearn.false_positive_rate,
        "fnr": fairlearn.false_negative_rate,
        "ppv": sklearn.precision_score,
        "accuracy": sklearn.accuracy_score,
    }
    theirs = fairlearn.MetricFrame(
        metrics=metrics,
        y_true=frame["y"],
        y_pred=frame["p"],
        sensitive_features=frame[["a", "b"]],
        sample_params=weight and {name: {"sample_weight": frame["w"]} for name in metrics},
    )
    np.testing.assert_allclose(ours.groups.select(*metrics), theirs.by_group)
    summary, gaps = ours.summary.row(0, named=True), theirs.difference()
    expected = {
        "demographic_parity_ratio": theirs.ratio()["selection_rate"],
        "demographic_parity_difference": gaps["selection_rate"],
        "equal_opportunity_difference": gaps["tpr"],
        "predictive_equality_difference": gaps["fpr"],
        "predictive_parity_difference": gaps["ppv"],
        "equalized_odds_difference": max(gaps["tpr"], gaps["fpr"]),
    }
    assert {name: summary[name] for name in expected} == approx(expected)
    for name in ours.summary.select("^.*_difference$").columns:
        assert summary[name] == approx(ours.pairs[name].abs().max())


@pytest.mark.slow
@settings(max_examples=10)
@given(decisions().map(complete), weights)
def test_performance_and_auc_agree_with_scikit_learn(table, weight):
    ours = audit(table, "a", "y", prediction="p", score="s", weight=weight, beta=0.5)
    y, p, w = table["y"], table["p"], {"sample_weight": weight and table["w"]}
    expected = {
        "accuracy": sklearn.accuracy_score(y, p, **w),
        "balanced_accuracy": sklearn.balanced_accuracy_score(y, p, **w),
        "precision": sklearn.precision_score(y, p, **w),
        "recall": sklearn.recall_score(y, p, **w),
        "specificity": sklearn.recall_score(y, p, pos_label=0, **w),
        "f1": sklearn.f1_score(y, p, **w),
        "f_beta": sklearn.fbeta_score(y, p, beta=0.5, **w),
        "auc": sklearn.roc_auc_score(y, table["s"], **w),
    }
    assert ours.summary.select(*expected).row(0, named=True) == approx(expected)
    for name, auc, mean in ours.groups.select("a", "auc", "mean_score").rows():
        rows = table.filter(a=name)
        w = weight and rows["w"]
        assert auc == approx(sklearn.roc_auc_score(rows["y"], rows["s"], sample_weight=w))
        assert mean == approx(np.average(rows["s"], weights=w))


@settings(max_examples=8)
@given(decisions().map(complete))
def test_pairs_and_theil_agree_with_aif360(table):
    logging.disable(logging.WARNING)  # It lists its missing extras on import.
    from aif360.datasets import BinaryLabelDataset
    from aif360.metrics import ClassificationMetric

    logging.disable(logging.NOTSET)
    table = table.with_columns(pl.col("a").rank("dense"))
    truth, predicted = (
        BinaryLabelDataset(
            df=table.select("a", y=name).to_pandas(),
            label_names=["y"],
            protected_attribute_names=["a"],
        )
        for name in "yp"
    )
    ours = audit(table, "a", "y", prediction="p")
    for pair in ours.pairs.rows(named=True):
        theirs = ClassificationMetric(
            truth, predicted, [pair["unprivileged"]], [pair["privileged"]]
        )
        assert theirs.base_rate(privileged=False) <= theirs.base_rate(privileged=True)
        expected = {
            "disparate_impact": theirs.disparate_impact(),
            "demographic_parity_difference": theirs.statistical_parity_difference(),
            "equal_opportunity_difference": theirs.equal_opportunity_difference(),
            "predictive_equality_difference": theirs.false_positive_rate_difference(),
            "average_odds_difference": theirs.average_odds_difference(),
            "predictive_parity_difference": -theirs.false_discovery_rate_difference(),
        }
        assert {name: pair[name] for name in expected} == approx(expected, abs=1e-12)
        assert abs(pair["equalized_odds_difference"]) == approx(theirs.equalized_odds_difference())
    assert ours.summary["theil_index"].item() == approx(theirs.theil_index())
    between = ours.summary["between_group_theil_index"].item()
    assert between == approx(theirs.between_all_groups_theil_index(), abs=1e-12)


counts = st.integers(1, 380).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@settings(max_examples=15)
@given(st.lists(counts, min_size=2, max_size=6))
@pytest.mark.slow
def test_intervals_and_exact_tests_agree_with_scipy(sizes):
    sizes = dict(zip("abcdef", sizes, strict=False))
    ours = audit(with_counts(**sizes), "g", "y")
    for row in ours.groups.rows(named=True):
        wilson = stats.binomtest(*sizes[row["g"]]).proportion_ci(method="wilson")
        assert (row["selection_rate_low"], row["selection_rate_high"]) == approx(tuple(wilson))
    for pair in ours.pairs.rows(named=True):
        sides = sizes[pair["unprivileged"]["g"]], sizes[pair["privileged"]["g"]]
        p = stats.fisher_exact([[k, n - k] for k, n in sides]).pvalue
        assert pair["p_value"] == approx(p, rel=1e-6, abs=0)
        assert pair["p_adjusted"] == approx(min(1, p * ours.pairs.height), rel=1e-6, abs=0)


@pytest.mark.parametrize("sides", [((0, 20_000), (90, 20_000)), ((3, 40), (30_000, 60_000))])
def test_the_test_stays_exact_for_a_rare_outcome_or_group_in_a_large_table(sides):
    pair = audit(with_counts(a=sides[0], b=sides[1]), "g", "y").pairs
    expected = stats.fisher_exact([[k, n - k] for k, n in sides]).pvalue
    assert pair["p_value"].item() == approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("k", [2_000, 1_999, 1_930, 1_500])
def test_large_counts_agree_with_scipy(k):
    pair = audit(with_counts(a=(k, 5_000), b=(3_200, 8_000)), "g", "y").pairs.row(0, named=True)
    table = [[k, 5_000 - k], [3_200, 4_800]]
    g_test = stats.chi2_contingency(table, lambda_="log-likelihood").pvalue
    assert pair["p_value"] == approx(g_test, rel=1e-5, abs=0)
    assert pair["p_value"] == approx(stats.fisher_exact(table).pvalue, rel=0.25, abs=0)
    katz = stats.contingency.relative_risk(k, 5_000, 3_200, 8_000).confidence_interval()
    ends = pair["disparate_impact_low"], pair["disparate_impact_high"]
    assert ends == approx(tuple(katz), abs=1e-3)


@pytest.mark.parametrize("n", [301, 3 * SCORE_STEPS])
def test_calibration_and_scoring_rates_are_exact_however_many_scores(n):
    table = random_table(n).with_columns(
        s=pl.when(pl.col("w") < 0.5).then(pl.col("s").round(1)).otherwise("s")
    )
    ours = audit(table, "a", "y", score="s")
    assert ours.summary["median_score"].item() == approx(table["s"].median())
    for group in ours.groups.rows(named=True):
        rows, tenths = table.filter(a=group["a"]), ours.calibration.filter(a=group["a"])
        tenth = tenths["score_up_to"].search_sorted(rows["s"])
        means = rows.group_by(tenth.alias("tenth")).agg(pl.mean("y", "s")).sort("tenth")
        observed, scored = means["y"].to_numpy(), means["s"].to_numpy()
        np.testing.assert_allclose(tenths["base_rate", "mean_score"], np.c_[observed, scored])
        error = np.average(abs(observed - scored), weights=tenths["n"])
        assert group["calibration_error"] == approx(error)
        assert group["scoring_rate"] == approx((rows["s"] > table["s"].median()).mean())
        assert group["auc"] == approx(sklearn.roc_auc_score(rows["y"], rows["s"]), abs=1e-4)


def test_scores_that_are_not_probabilities_have_no_calibration():
    table = random_table(5_000).with_columns(s=1e9 + pl.col("s"))
    ours = audit(table, "a", "y", score="s")
    assert ours.summary["auc"].item() == approx(
        sklearn.roc_auc_score(table["y"], table["s"]), abs=1e-4
    )
    assert ours.calibration.is_empty()
    assert ours.groups["calibration_error"].is_null().all()
