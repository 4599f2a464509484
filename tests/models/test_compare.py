import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from polars.testing import assert_frame_equal
from sklearn import config_context, metrics
from sklearn.dummy import DummyClassifier

import fairframe as ff
from examples import reproduce
from fairframe._compare import contenders
from fairframe._compare.api import compare
from fairframe._compare.contenders import CONTENDERS
from tests import real_tables
from tests.models.conftest import applicants, with_proxy
from tests.models.test_estimators import by_name
from tests.models.test_lenders import with_surnames

PEOPLE = applicants(1_500)
KEYS = "group", "hired"


@pytest.mark.slow
def test_the_figures_are_those_of_doing_it_by_hand():
    found = compare(PEOPLE, *KEYS, methods=["none", "dbscan"], model=by_name(), repeats=2, seed=5)
    train, test = ff.split(PEOPLE, *KEYS, seed=6)
    grown = ff.rebalance(train, *KEYS, seed=6)
    fitted = by_name().fit(grown["group", "skill", "town"], grown["hired"])
    decided = fitted.predict(test)
    truth = test["hired"].to_numpy()
    rates = {"rate": selection_rate, "tpr": true_positive_rate, "fpr": false_positive_rate}
    by_group = MetricFrame(
        metrics=rates, y_true=truth, y_pred=decided, sensitive_features=test["group"].to_list()
    ).by_group
    a, b = by_group.loc["a"], by_group.loc["b"]
    audit = ff.audit(test.with_columns(decided=decided), *KEYS, prediction="decided")
    expected = {
        "disparate_impact": b.rate / a.rate,
        "worst_ratio": by_group.rate.min() / by_group.rate.max(),
        "equal_opportunity_difference": b.tpr - a.tpr,
        "average_odds_difference": (b.tpr - a.tpr + b.fpr - a.fpr) / 2,
        "consistency": audit.consistency(seed=6)["consistency"][0],
        "accuracy": metrics.accuracy_score(truth, decided),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, decided),
        "f1": metrics.f1_score(truth, decided),
        "selection_rate": decided.mean(),
        "precision": metrics.precision_score(truth, decided),
        "auc": metrics.roc_auc_score(truth, fitted.predict_proba(test)[:, 1]),
        "rows_added": grown.height - train.height,
    }
    assert found.runs.select(*expected).row(-1, named=True) == pytest.approx(expected)
    first, second = found.runs.filter(method="dbscan")["accuracy"]
    assert found.summary["accuracy_std"][1] == pytest.approx(abs(first - second) / 2**0.5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning:fairlearn")
def test_every_mitigation_runs_and_most_are_fairer_than_none(tmp_path):
    methods = {name: name for name in CONTENDERS if name != "adversarial"}
    methods["prototypes"] = {"method": "prototypes", "n_prototypes": 2, "max_iter": 5}
    found = compare(applicants(1_500, bias=0.9), *KEYS, methods=methods, repeats=1)
    impact = dict(found.summary["method", "disparate_impact"].rows())
    assert list(impact) == list(methods)
    unmoved = {name for name in impact if impact[name] < impact["none"] + 0.1}
    assert unmoved <= {"none", "cost", "calibrated_odds", "reject_option"}
    labels = [text.get_text() for text in found.plot(tmp_path / "all.svg").legends[0].texts]
    assert [label.split()[0] for label in labels] == list(methods)


def test_dropping_the_sensitive_columns_works_with_a_pipeline_that_names_them():
    found = compare(PEOPLE, *KEYS, methods=["none", "drop-sensitive"], model=by_name(), repeats=1)
    before, after = found.summary["disparate_impact"]
    assert before < 0.6 < 0.85 < after


@pytest.mark.slow
def test_blind_at_a_set_share():
    people = with_proxy(15_000)
    methods = {name: name for name in ("none", "tune", "parity", "cost")}
    methods["proxies"] = {"method": "drop-proxies", "n_proxies": 1}
    with pytest.warns(ff.FairframeWarning, match="'cost' is left out.*select"):
        found = compare(people, *KEYS, methods=methods, blind=True, select=0.4, repeats=1)
    assert found.summary["selection_rate"].to_list() == pytest.approx([0.4] * 4, abs=1e-3)
    none, tuned, parity, _ = found.summary["worst_ratio"]
    assert none < 0.5 < 0.75 < min(tuned, parity)
    _, test = ff.split(people, *KEYS)
    by_skill_alone = metrics.roc_auc_score(test["hired"], test["skill"])
    assert found.summary["auc"][-1] == pytest.approx(by_skill_alone)
    assert found.runs["is_met"].to_list() == [None, True, None, None]
    for words in ("top 40%", "No model saw 'group'", "'parity' needs", "left out 'district'"):
        assert words in " ".join(found.notes)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning:fairlearn")
@pytest.mark.parametrize("model", ["logistic", by_name()], ids=["built in", "pipeline"])
def test_metadata_routing_changes_nothing(model):
    options = {"methods": ["reweigh", "exponentiated-gradient"], "model": model, "repeats": 1}
    plain = compare(PEOPLE[:400], *KEYS, **options).runs.drop("seconds")
    with config_context(enable_metadata_routing=True):
        assert_frame_equal(compare(PEOPLE[:400], *KEYS, **options).runs.drop("seconds"), plain)


@pytest.mark.slow
def test_a_rare_favorable_value_need_not_be_in_every_part():
    grades = pl.Series("hired", ["top", *("good" if one else "bad" for one in PEOPLE["hired"][1:])])
    options = {"favorable": ["top", "good"], "methods": ["dbscan", "tune"], "repeats": 3}
    assert compare(PEOPLE.with_columns(grades), *KEYS, **options).runs.height == 6


def test_accepting_everyone_is_pointed_out():
    methods = {"none": "none", "lavish": {"method": "dbscan", "target": 30}}
    model = DummyClassifier(strategy="stratified")
    found = compare(PEOPLE, *KEYS, methods=methods, model=model, repeats=1)
    assert found.summary["is_one_sided"].to_list() == [False, True]
    assert "'lavish' accepts 9" in repr(found)
    assert repr(found).startswith("'none' is the fairest")


def test_pairs_keep_their_sides_and_a_tiny_group_is_not_the_worst():
    people = applicants(1_500, groups=("a", "b", "c"), shares=[0.5, 0.49, 0.01])
    found = compare(people, *KEYS, methods="none", repeats=3)
    assert found.pairs.height == 3
    pair = found.pairs.filter(pl.col(side).struct[0] != "c" for side in found.pairs.columns[1:3])
    assert pair["unprivileged", "privileged"].rows() == [({"group": "b"}, {"group": "a"})]
    assert pair["disparate_impact"][0] == pytest.approx(found.summary["worst_ratio"][0])


@pytest.mark.slow
def test_column_names_that_clash_or_look_like_patterns_change_nothing():
    methods = ["drop-sensitive", "reweigh", "tune", "parity"]
    plain = compare(PEOPLE, *KEYS, methods=methods, repeats=1).runs.drop("seconds")
    for names in (["n", "weight", "prediction", "group"], ["^a$", "*", "score", "A.b"]):
        people = pl.DataFrame(dict(zip(names, PEOPLE, strict=True)))
        found = compare(people.lazy(), names[0], names[3], methods=methods, repeats=1)
        assert_frame_equal(found.runs.drop("seconds"), plain)


@pytest.mark.slow
def test_a_weight_counts_in_training_and_in_every_figure():
    people = PEOPLE.with_columns(w=1.0 + 4 * (pl.col("hired") & (pl.col("group") == "b")))
    methods = {name: name for name in ("none", "reweigh", "dbscan", "parity")}
    methods["tune"] = {"method": "tune", "using": "weights"}
    found = compare(people, *KEYS, methods=methods, model=by_name(), weight="w", repeats=1)
    train, test = ff.split(people, *KEYS)
    fitted = by_name().fit(train, train["hired"], logisticregression__sample_weight=train["w"])
    decided = fitted.predict(test)
    rates = [np.average(decided[own], weights=test["w"].filter(own)) for own in groups_of(test)]
    expected = {
        "accuracy": metrics.accuracy_score(test["hired"], decided, sample_weight=test["w"]),
        "worst_ratio": min(rates) / max(rates),
    }
    assert found.runs.select(*expected).row(0, named=True) == pytest.approx(expected)
    assert found.runs["method"].to_list() == list(methods)


def groups_of(rows):
    return [(rows["group"] == name).to_numpy() for name in "ab"]


def test_without_intersect_each_column_is_judged_alone():
    is_behind = (pl.col("group") == "a") == (pl.col("town") == "x")
    people = applicants(3_000, bias=0).filter(pl.col("town") != "z")
    people = people.with_columns(
        skill=pl.col("skill") - is_behind, hired=pl.col("skill") > is_behind
    )
    options = {"methods": "none", "repeats": 1}
    both, alone = (
        compare(people, ["group", "town"], "hired", intersect=intersect, **options).summary
        for intersect in (True, False)
    )
    assert both["worst_ratio"][0] < 0.5 < 0.75 < alone["worst_ratio"][0]


def test_a_method_that_fails_is_left_out_with_its_reason():
    with pytest.warns(ff.FairframeWarning, match="'dbscan' is left out.*max_growth"):
        found = compare(PEOPLE, *KEYS, methods=["none", "dbscan"], repeats=2, max_growth=0)
    assert found.summary["method"].to_list() == ["none"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["reweight"]}, "Closest match: 'reweigh'"),
        ({"methods": []}, "one method or more"),
        ({"methods": {"x": {"method": "tune", "impact": 0.9}}}, "Closest match: 'impact_ratio'"),
        ({"methods": ["adversarial"]}, r"pip install fairlearn"),
        ({"repeats": 0}, "1 or more"),
        ({"model": by_name(["city"]), "methods": ["none", "reweigh"]}, "The model failed"),
    ],
)
def test_bad_options_are_refused(options, message, monkeypatch):
    monkeypatch.setattr(contenders, "find_spec", lambda name: None)
    with pytest.raises(ff.FairframeError, match=message):
        compare(PEOPLE, *KEYS, **options)


OPTIONS = "loans.parquet --sensitive sex --label approved"


@pytest.mark.slow
def test_the_compare_command(run, loans):
    line = f"compare {OPTIONS} --methods none,reweigh --repeats 1 --pairs"
    record = json.loads(run(f"{line} --json -o summary.parquet").stdout)
    found = compare(loans, "sex", "approved", methods=["none", "reweigh"], repeats=1)
    assert (record["format"], record["format_version"]) == ("fairframe-comparison", 1)
    assert [row["accuracy"] for row in record["summary"]] == found.summary["accuracy"].to_list()
    assert pl.read_parquet("summary.parquet")["f1"].equals(found.summary["f1"])
    assert "female        male" in run(line).stdout
    assert "--plot 'a.gif' is not valid" in run(f"{line} --plot a.gif", code=2).stderr


@pytest.mark.slow
def test_the_tune_command_saves_targets_that_rebalance_reuses(run):
    assert "is met" in run(f"tune {OPTIONS} --targets t.csv -o tuned.parquet --html t.html").stdout
    assert "is met" in Path("t.html").read_text()
    run(f"rebalance {OPTIONS} --target t.csv -o nightly.parquet")
    assert_frame_equal(pl.read_parquet("nightly.parquet"), pl.read_parquet("tuned.parquet"))
    line = f"tune {OPTIONS} --blind --select 0.3 --max-loss 0.1 --impact-ratio 0.999 --json"
    record = json.loads(run(line, code=1).stdout)
    assert (record["met"], record["blind"], record["select"]) == (False, True, 0.3)


@pytest.mark.slow
def test_the_tune_command_takes_weights_test_rows_and_probabilities(run):
    for name, seed in (("in", 2), ("test", 3)):
        with_surnames(8_000, seed).drop("group").write_csv(f"{name}.csv")
    line = "tune in.csv --sensitive a=p_a,b=p_b --label hired --reference a"
    assert "on the test rows" in run(f"{line} --method weights --test test.csv -o out.csv").stdout
    assert pl.read_csv("out.csv").columns[-1] == "weight"


@pytest.mark.slow
def test_the_demos_figures_agree(run):
    text = " ".join(run("demo").stdout.split())
    said = float(re.search(r"is met, .* at (\S+) on the test rows", text)[1])
    before, rebalanced, tuned = map(float, re.search(r"parity\) (\S+) (\S+) (\S+)", text).groups())
    assert before < rebalanced < 0.8 < tuned == pytest.approx(said, abs=0.006)


def test_the_published_counts_are_reproduced():
    counts = reproduce.counts(real_tables.published_adult())
    assert counts.row(0) == ("Black Female", "88 / 1371", "6126 / 12787", "657 / 1371")


@pytest.mark.slow
def test_the_published_result_is_reproduced(load, monkeypatch):
    monkeypatch.setattr(reproduce, "METHODS", ["dbscan-strict"])
    ours = reproduce.measure(load(real_tables.published_german), repeats=30)["dbscan-strict"]
    assert ours["disparate_impact"] == pytest.approx(1.035, abs=0.1)
    assert ours["accuracy"] == pytest.approx(0.751, abs=0.02)
