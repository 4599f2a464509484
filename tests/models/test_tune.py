import json
import pickle

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics
from polars.testing import assert_frame_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fairframe as ff
from tests.models.conftest import applicants, with_proxy

PEOPLE, NEW = with_proxy(4_000, seed=5), with_proxy(20_000, seed=1)
KEYS = "group", "hired"


@pytest.fixture(scope="module")
def tuned():
    return ff.tune(PEOPLE, *KEYS, blind=True)


def pipeline(*text, model=None):
    columns = make_column_transformer((OneHotEncoder(), list(text)), (StandardScaler(), ["skill"]))
    return make_pipeline(columns, model or LogisticRegression())


def on_new_people(train, measure=metrics.demographic_parity_ratio, model=None, new=NEW, top=None):
    """One of Fairlearn's measures, for a model that fairframe had no part in."""
    model = model or pipeline("district")
    weights = {f"{model.steps[-1][0]}__sample_weight": train["weight"]} if "weight" in train else {}
    model.fit(train[new.columns], train["hired"], **weights)
    scores = model.predict_proba(new)[:, 1]
    decisions = scores > (0.5 if top is None else np.quantile(scores, 1 - top))
    return measure(new["hired"].to_numpy(), decisions, sensitive_features=new["group"].to_list())


def after(tuning, measure):
    return tuning.estimates.filter(measure=measure)["after"].item()


def test_a_blind_model_meets_the_goal_on_new_people_with_a_margin_and_no_more(tuned):
    assert on_new_people(PEOPLE) < 0.5
    assert (tuned.met, tuned.blind, tuned.select) == (True, True, None)
    assert 0.8 < on_new_people(tuned.data) < 0.96
    assert 0.8 < after(tuned, "impact_ratio") < 0.92
    assert "does not make it lawful" in " ".join(tuned.notes)


@pytest.mark.slow
def test_a_model_that_saw_the_groups_says_so():
    tuning = ff.tune(PEOPLE, *KEYS)
    assert (tuning.met, tuning.blind) == (True, False)
    assert 0.8 < on_new_people(tuning.data, model=pipeline("group", "district")) < 0.92
    assert "The model saw 'group'" in tuning.notes[1]
    assert "blind=True" in tuning.notes[1]


def test_real_rows_stay_and_the_turned_ones_are_counted(tuned):
    shares = f"from {PEOPLE['hired'].mean():.1%} to {tuned.data['hired'].mean():.1%}"
    assert shares in " ".join(tuned.notes)
    with pytest.warns(ff.FairframeWarning, match=f"{shares}.* share.$"):
        traced = ff.rebalance(PEOPLE, *KEYS, target=tuned.targets, provenance=True)
    assert_frame_equal(traced[tuned.data.columns], tuned.data)
    assert_frame_equal(tuned.data.filter(~pl.col("is_synthetic"))[PEOPLE.columns], PEOPLE)
    new = traced.filter("is_synthetic")
    parents = PEOPLE[new["parent_row"]]
    turned = (new["hired"] != parents["hired"]).sum()
    assert tuned.changes == {"added": new.height, "turned": turned, "relabeled": 0}
    assert new["is_relabeled"].equals(new["hired"] != parents["hired"], check_names=False)
    assert 0 < turned < new.height < 0.5 * PEOPLE.height
    assert new["group"].equals(parents["group"])
    assert f"{turned:,} have another label" in " ".join(tuned.notes)


def test_massage_relabels_and_flags_instead():
    tuning = ff.tune(people := with_proxy(12_000), *KEYS, blind=True, method="massage")
    with pytest.warns(ff.FairframeWarning, match="relabeled"):
        data = tuning.data
    assert (data["hired"] != people["hired"]).equals(data["is_relabeled"], check_names=False)
    assert tuning.changes == {"added": 0, "turned": 0, "relabeled": data["is_relabeled"].sum()}
    assert tuning.met
    assert on_new_people(data) > 0.78


@pytest.mark.slow
@pytest.mark.parametrize(
    ("goal", "measure"),
    [
        ("opportunity_gap", metrics.equal_opportunity_difference),
        ("odds_gap", metrics.equalized_odds_difference),
    ],
)
def test_a_gap_is_closed_blind(goal, measure):
    tuning = ff.tune(with_proxy(8_000, seed=2), *KEYS, blind=True, **{goal: 0.07})
    assert tuning.met
    assert on_new_people(tuning.data, measure) < 0.07 < on_new_people(PEOPLE, measure)


@pytest.mark.slow
def test_any_number_of_groups():
    people, new = (with_proxy(n, seed=n, groups=tuple("abcde")) for n in (10_000, 30_000))
    tuning = ff.tune(people, *KEYS, blind=True, impact_ratio=0.7)
    assert tuning.met
    assert on_new_people(people, new=new) < 0.5 < 0.68 < on_new_people(tuning.data, new=new)


@pytest.mark.slow
def test_a_lenders_model_is_judged_at_the_share_that_it_approves():
    def lent(n, seed):
        people = with_proxy(n, seed=seed)
        noise = np.random.default_rng(seed).logistic(size=n)
        return people.with_columns(pl.col("skill"), hired=2 * pl.col("skill") + noise > -5)

    people, new = lent(8_000, 3), lent(20_000, 4)
    assert "own threshold" in " ".join(ff.tune(people, *KEYS, blind=True).notes)
    tuning = ff.tune(people, *KEYS, blind=True, select=0.7)
    assert (tuning.met, tuning.select, after(tuning, "selection_rate")) == (
        True,
        0.7,
        pytest.approx(0.7, abs=1e-3),
    )
    assert "top 70%" in " ".join(tuning.notes)
    assert on_new_people(people, new=new, top=0.7) < 0.7
    assert on_new_people(tuning.data, new=new, top=0.7) > 0.79
    scores = pipeline("district").fit(tuning.data, tuning.data["hired"]).predict_proba(new)[:, 1]
    assert after(tuning, "auc") == pytest.approx(roc_auc_score(new["hired"], scores), abs=0.02)


@pytest.mark.slow
def test_max_loss_gives_the_fairest_table_within_a_cost(tuned):
    def loss(tuning):
        return tuning.estimates.filter(measure="accuracy")["before"].item() - after(
            tuning, "accuracy"
        )

    with pytest.warns(ff.FairframeWarning, match="costs at most"):
        thrifty = ff.tune(PEOPLE, *KEYS, blind=True, max_loss=loss(tuned) / 3)
    lavish = ff.tune(PEOPLE, *KEYS, blind=True, max_loss=0.2)
    capped = ff.tune(PEOPLE, *KEYS, blind=True, max_loss=0.2, impact_ratio=0.8)
    assert 0 < loss(thrifty) <= loss(tuned) / 3
    before = tuned.estimates["before"][0]
    assert (
        before + 0.05 < after(thrifty, "impact_ratio") < 0.8 < 0.93 < after(lavish, "impact_ratio")
    )
    assert_frame_equal(capped.data, tuned.data)


@pytest.mark.slow
@pytest.mark.parametrize(("library", "name"), [("lightgbm", "LGBM"), ("xgboost", "XGB")])
def test_other_libraries_models(library, name):
    model = getattr(pytest.importorskip(library), f"{name}Classifier")(n_estimators=30, n_jobs=1)
    tuning = ff.tune(PEOPLE, *KEYS, model=model, blind=True)
    assert tuning.met
    assert on_new_people(tuning.data, model=pipeline("district", model=model)) > 0.77


def test_a_pipeline_that_leaves_the_groups_out_is_found_to_be_blind(tuned):
    tuning = ff.tune(PEOPLE.with_columns(hint=pl.col("group")), *KEYS, model=pipeline("district"))
    assert (tuning.met, tuning.blind) == (True, True)
    assert json.loads(tuning.targets["hidden_columns"][0]) == ["group", "hint"]
    assert on_new_people(tuning.data) > 0.8


def test_a_tree_that_has_no_use_for_the_groups_yet_still_sees_them():
    model = pipeline("group", model=DecisionTreeClassifier(max_depth=1))
    assert not ff.tune(applicants(2_000, bias=0), *KEYS, model=model).blind


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
def test_a_blind_model_is_never_given_the_groups_nor_judged_on_people_that_it_knows():
    people = pl.concat([PEOPLE[:700].with_row_index("who")] * 2)

    class Strict(ClassifierMixin, BaseEstimator):
        def fit(self, rows, labels):
            assert rows.columns == ["skill", "district"]
            self.seen_, self.classes_ = set(rows["skill"]), np.array([0, 1])
            return self

        def predict(self, rows):
            skills = set(rows["skill"])  # Those that judge it, or else its own training rows.
            assert skills <= set(people["skill"]) - self.seen_ or skills == self.seen_
            return (rows["skill"] > (rows["district"] == "d1")).to_numpy().astype(int)

    model = make_pipeline(FunctionTransformer(), Strict())
    options = {"model": model, "blind": True, "person": "who"}
    assert ff.tune(people, *KEYS, method="duplicate", **options).frontier.height > 1
    assert ff.compare(people, *KEYS, methods="none", repeats=2, **options).runs.height == 2


def test_the_measures_that_get_worse_are_named(tuned):
    assert any(note.startswith("The accuracy gets worse") for note in tuned.notes)
    noise = np.random.default_rng(0).logistic(size=PEOPLE.height)
    sharp = PEOPLE.with_columns(hired=6 * pl.col("skill") + noise > 0)
    assert any("odds_gap gets worse" in note for note in ff.tune(sharp, *KEYS).notes)


def test_nothing_is_added_where_the_goal_holds():
    tuning = ff.tune(applicants(2_000, bias=0), *KEYS)
    assert (tuning.met, tuning.data.height) == (True, 2_000)
    assert "already holds" in repr(tuning)


@pytest.mark.parametrize("constant", [0, 1])
def test_one_decision_for_everyone_meets_no_goal(constant):
    model = DummyClassifier(strategy="constant", constant=constant)
    with pytest.warns(ff.FairframeWarning, match="not met in any useful way"):
        tuning = ff.tune(PEOPLE[:600], *KEYS, model=model, opportunity_gap=0.05)
    assert (tuning.met, tuning.data.height) == (False, 600)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "goal", "message"), [(50, 0.8, "too small to tell"), (300, 0.95, "by chance alone")]
)
def test_no_goal_is_met_in_groups_too_small_to_show_it(n, goal, message):
    with pytest.warns(ff.FairframeWarning, match=message):
        assert not ff.tune(applicants(n), *KEYS, impact_ratio=goal).met


@pytest.mark.slow
@pytest.mark.parametrize(("lead", "share"), [(-9, 0.007), (9, 0.007), (-9, 0.001)])
def test_a_tiny_group_within_chance_decides_nothing_and_shows_in_no_estimate(lead, share):
    people = applicants(3_000, groups=("a", "b", "c"), shares=[0.5, 0.5 - share, share])
    people = people.with_columns(pl.col("skill") + lead * (pl.col("group") == "c"))
    tuning = ff.tune(people, *KEYS)
    rates = tuning.audit.groups.filter(pl.col("group") != "c")["selection_rate"]
    assert after(tuning, "impact_ratio") == pytest.approx(rates.min() / rates.max())
    assert tuning.met
    assert "1 group ('c')" in tuning.notes[-1]


def test_the_estimates_are_the_audits(tuned):
    names = "impact_ratio", "equal_opportunity_difference", "equalized_odds_difference", "accuracy"
    assert tuned.estimates["after"][:4].to_list() == pytest.approx(
        tuned.audit.summary[names].row(0)
    )


def test_every_interval_holds_its_estimate(tuned):
    ends = tuned.estimates.filter(pl.col("measure") != "auc")
    assert (ends["after_low"] < ends["after"]).all(ignore_nulls=False)
    assert (ends["after"] < ends["after_high"]).all(ignore_nulls=False)


def test_the_frontier_runs_from_the_table_past_the_goal(tuned, tmp_path):
    best = tuned.frontier.filter("is_best").sort("impact_ratio")
    assert best.height >= 4
    assert best["accuracy"].is_sorted(descending=True)
    assert best["impact_ratio"][0] < 0.6 < after(tuned, "impact_ratio") < best["impact_ratio"][-1]
    assert tuned.frontier.filter("is_chosen")["rows_added"][0] == tuned.data["is_synthetic"].sum()
    figure = tuned.plot(tmp_path / "frontier.png")
    assert figure.axes[0].lines[1].get_xdata().tolist() == best["impact_ratio"].to_list()
    assert (tmp_path / "frontier.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_review_holds_every_trial_and_keeps_text_as_text(tmp_path):
    tuning = ff.tune(with_proxy(1_500, groups=("<script>a", "b")), *KEYS, blind=True)
    tuning.to_html(tmp_path / "review.html")
    page = (tmp_path / "review.html").read_text()
    assert page.count("meets the goal</t") + page.count("to meet it</t") == tuning.frontier.height
    assert "The accuracy gets worse" in page
    assert "<script>" not in page
    assert "&lt;script&gt;a<" in page


@pytest.mark.slow
def test_a_large_lazy_table_is_searched_on_a_sample_and_stays_lazy():
    tuning = ff.tune(NEW.lazy(), *KEYS, blind=True, sample=4_000)
    assert tuning.audit.groups["n"].sum() == 4_000
    assert tuning.audit.summary["base_rate"][0] == pytest.approx(NEW["hired"].mean(), abs=1e-3)
    assert on_new_people(tuning.data.collect()) > 0.8


@pytest.mark.slow
def test_containers_labels_and_null_labels_change_nothing(tuned):
    worded = PEOPLE.with_columns(hired=pl.when("hired").then(pl.lit("in")).otherwise(pl.lit("out")))
    targets = ff.tune(worded.to_pandas(), *KEYS, favorable="in", blind=True).targets
    assert_frame_equal(targets.drop("tuned_for"), tuned.targets.drop("tuned_for"))
    tuning = ff.tune(pl.concat([PEOPLE, PEOPLE[:50].with_columns(hired=None)]), *KEYS)
    assert (tuning.audit.groups["n"].sum(), tuning.data["hired"].null_count()) == (4_000, 50)


@pytest.mark.slow
def test_new_rows_keep_the_rules_and_get_fresh_keys():
    people = PEOPLE.with_columns(loan=pl.int_range(pl.len()))
    rule = ~pl.col("hired") | (pl.col("skill") > -0.3)
    with pytest.warns(ff.FairframeWarning, match="rule"):
        data = ff.tune(people, *KEYS, rules=[rule], key="loan").data
    assert data.filter("is_synthetic").select(rule.all(), pl.len() > 0).row(0) == (True, True)
    assert data["loan"].n_unique() == data.height


def test_a_tuning_can_be_pickled(tuned):
    assert_frame_equal(pickle.loads(pickle.dumps(tuned)).estimates, tuned.estimates)


@pytest.mark.slow
def test_a_group_with_no_favorable_row_is_named():
    people = PEOPLE[:600].with_columns(pl.col("hired") & (pl.col("group") == "a"))
    with pytest.warns(ff.FairframeWarning, match="Too few rows of one label to learn from: 'b'"):
        assert not ff.tune(people, *KEYS).met


def test_the_audit_is_of_the_favorable_decision_where_that_is_0(tuned):
    tuning = ff.tune(
        PEOPLE.with_columns((~pl.col("hired")).cast(int)), *KEYS, favorable=0, blind=True
    )
    assert_frame_equal(tuning.estimates, tuned.estimates)


@pytest.mark.slow
def test_groups_that_are_never_known_together_or_at_all():
    is_even = pl.int_range(pl.len()) % 2 == 0
    apart = PEOPLE.with_columns(
        pl.when(is_even).then("group"), other=pl.when(~is_even).then("group")
    )
    with pytest.warns(ff.FairframeWarning, match="is not met"):
        assert ff.tune(apart, ["group", "other"], "hired").changes["added"]
    with pytest.raises(ff.FairframeError, match="No row's group is known"):
        ff.tune(PEOPLE.with_columns(group=pl.lit(None, pl.String)), *KEYS)


@pytest.mark.slow
def test_growth_stays_within_its_limit():
    with pytest.warns(ff.FairframeWarning, match="max_growth"):
        assert 4_000 < ff.tune(PEOPLE, *KEYS, max_growth=0.1).data.height <= 4_400


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"impact_ratio": 80}, "above 0 and below 1"),
        ({"impact_ratio": 0.8, "odds_gap": 0.1}, "Give one goal"),
        ({"method": "undersample"}, "cannot be tuned"),
        ({"sample": 5}, "100 or more"),
        ({"select": 70}, "a share above 0 and below 1"),
        ({"max_loss": -1}, "0.01 for one point"),
        ({"blind": "no"}, "True or False"),
        ({"blind": True, "ignore": ["skill", "district"]}, "no column is left"),
        ({"blind": True, "model": pipeline("group")}, "with blind=True, the sensitive columns"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ff.FairframeError, match=message):
        ff.tune(PEOPLE, *KEYS, **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:1 of 3 groups are left")
def test_the_share_after_evening_has_not_moved_where_some_groups_are_unknown():
    random = np.random.default_rng(0)
    group, noise = random.choice(["a", "b", "unknown"], 9_000), random.normal(size=(9_000, 3))
    hired = random.random(9_000) < 0.25 + 0.08 * (group == "b")
    tuning = ff.tune(pl.DataFrame(noise).with_columns(group=group, hired=hired), *KEYS, select=0.3)
    assert "tuned_for" not in tuning.targets
    assert tuning.data["hired"].mean() == pytest.approx(hired.mean(), abs=0.001)
    assert "The favorable share moves" not in " ".join(tuning.notes)
