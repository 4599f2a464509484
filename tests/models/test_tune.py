from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics
from polars.testing import assert_frame_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fairframe as ff
from fairframe._experiments.goals import Goal
from fairframe._experiments.tune import tune
from fairframe._growth import block
from tests.models.conftest import applicants

PEOPLE, NEW = applicants(4_000, seed=5), applicants(20_000, seed=1)
KEYS = "group", "hired"


@pytest.fixture(scope="module")
def tuned():
    return tune(PEOPLE, *KEYS)


def on_new_people(measure, train):
    """One of Fairlearn's measures, for a model that fairframe had no part in."""

    def inputs(rows):
        return rows.select("skill", pl.col("group") == "a").to_numpy()

    decisions = LogisticRegression().fit(inputs(train), train["hired"]).predict(inputs(NEW))
    groups = (NEW["group"] == "a").to_numpy()
    return measure(NEW["hired"].to_numpy(), decisions, sensitive_features=groups)


def test_the_goal_holds_on_new_people_with_a_margin_and_no_more():
    assert on_new_people(metrics.demographic_parity_ratio, PEOPLE) < 0.55
    tunings = [tune(applicants(4_000, seed=seed), *KEYS) for seed in range(2, 6)]
    ratio = np.mean([on_new_people(metrics.demographic_parity_ratio, t.data) for t in tunings])
    assert all(tuning.met for tuning in tunings)
    assert 0.81 < ratio < 0.9
    assert np.mean([t.estimates["after"][0] for t in tunings]) == pytest.approx(ratio, abs=0.03)


@pytest.mark.parametrize(
    ("goal", "measure"),
    [
        ("opportunity_gap", metrics.equal_opportunity_difference),
        ("odds_gap", metrics.equalized_odds_difference),
    ],
)
def test_a_gap_is_closed(goal, measure):
    tunings = [tune(applicants(4_000, seed=seed), *KEYS, **{goal: 0.1}) for seed in (2, 3)]
    assert all(tuning.met for tuning in tunings)
    gap = np.mean([on_new_people(measure, tuning.data) for tuning in tunings])
    assert gap < 0.1 < on_new_people(measure, PEOPLE)


def test_the_margin_shrinks_as_the_groups_grow(tuned):
    large = tune(applicants(40_000), *KEYS)
    assert 0.8 <= large.estimates["after"][0] < min(0.84, tuned.estimates["after"][0])


def test_other_measures_that_get_worse_are_named():
    people = PEOPLE.with_columns(pl.col("skill") - 1.5 * (pl.col("group") == "b"))
    people = people.with_columns(hired=pl.col("skill") + np.sin(np.arange(4_000)) > 0)
    tuning = tune(people, *KEYS, impact_ratio=0.9)
    assert any("gap gets worse" in note for note in tuning.notes)


def test_nothing_is_added_where_the_goal_holds():
    tuning = tune(applicants(2_000, bias=0), *KEYS)
    assert (tuning.met, tuning.data.height) == (True, 2_000)
    assert "already holds" in repr(tuning)


def test_a_model_that_is_blind_to_the_groups_is_reported():
    people = applicants(2_000, bias=0).with_columns(pl.col("skill") - (pl.col("group") == "b"))
    people = people.with_columns(hired=pl.col("skill") + np.sin(np.arange(2_000)) > 0)
    skill_only = make_column_transformer(("passthrough", ["skill"]))
    with pytest.warns(ff.FairframeWarning, match="not met.*sees the sensitive columns"):
        tuning = tune(people, *KEYS, model=make_pipeline(skill_only, LogisticRegression()))
    assert not tuning.met
    assert 0.1 < tuning.estimates["after"][-1] < 0.85


def test_a_group_with_no_favorable_row_is_named():
    people = PEOPLE[:600].with_columns(pl.col("hired") & (pl.col("group") == "a"))
    with pytest.warns(ff.FairframeWarning, match="Too few rows of one label to grow: 'b'"):
        assert not tune(people, *KEYS).met


@pytest.mark.parametrize("constant", [0, 1])
def test_one_decision_for_everyone_meets_no_goal(constant):
    model = DummyClassifier(strategy="constant", constant=constant)
    with pytest.warns(ff.FairframeWarning, match="not met in any useful way"):
        tuning = tune(PEOPLE[:600], *KEYS, model=model, opportunity_gap=0.05)
    assert (tuning.met, tuning.data.height) == (False, 600)


def test_groups_too_small_to_tell_get_the_plain_targets():
    few = applicants(50)
    with pytest.warns(ff.FairframeWarning, match="too small to tell"):
        tuning = tune(few, *KEYS)
    assert tuning.targets["target_ratio"].to_list() == pytest.approx(
        ff.plan(few, *KEYS)["target_ratio"]
    )


def test_a_tiny_group_neither_moves_nor_decides():
    people = applicants(3_000, groups=("a", "b", "c"), shares=[0.5, 0.493, 0.007])
    tuning = tune(people, *KEYS)
    assert tuning.met
    assert tuning.targets["target_ratio"][2] == pytest.approx(tuning.targets["imbalance_ratio"][0])
    assert "Too small to measure" in tuning.notes[-1]


class Strict(ClassifierMixin, BaseEstimator):
    """Fails if it is asked about a row that it trained on, or about one that was made up."""

    def fit(self, rows, labels):
        self.seen_, self.classes_ = set(rows["skill"]), np.array([0, 1])
        assert rows.columns == ["group", "skill", "town"]
        return self

    def predict(self, rows):
        assert set(rows["skill"]) <= set(PEOPLE["skill"]) - self.seen_
        return (rows["skill"] > (rows["group"] == "b")).to_numpy().astype(int)


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
def test_only_real_unseen_rows_judge_and_neighbours_are_found_once(monkeypatch):
    searched, search = [], block.search
    monkeypatch.setattr(block, "search", lambda *given: searched.append(1) or search(*given))
    tuning = tune(PEOPLE[:900], *KEYS, model=make_pipeline(FunctionTransformer(), Strict()))
    assert tuning._trials[1].shifts.any()
    first = len(searched)
    tuning._trials[1].folds.judge(2 * tuning._trials[1].shifts)
    assert 0 < first == len(searched) <= 3 * 4  # Folds times subgroups.


def test_the_frontier_runs_from_the_table_past_the_targets(tuned, tmp_path):
    best = tuned.frontier.filter("is_best").sort("impact_ratio")
    assert best.height >= 4
    assert best["accuracy"].is_sorted(descending=True)
    assert tuned.frontier.filter("is_chosen")["rows_added"][0] == tuned.data["is_synthetic"].sum()
    figure = tuned.plot(tmp_path / "frontier.png")
    assert figure.axes[0].lines[1].get_xdata().tolist() == best["impact_ratio"].to_list()
    assert (tmp_path / "frontier.png").read_bytes().startswith(b"\x89PNG")


def test_a_large_lazy_table_is_searched_on_a_sample_and_stays_lazy():
    tuning = tune(NEW.lazy(), *KEYS, sample=2_000)
    assert tuning.audit.groups["n"].sum() == 2_000
    assert tuning.audit.summary["base_rate"][0] == pytest.approx(NEW["hired"].mean(), abs=1e-3)
    assert on_new_people(metrics.demographic_parity_ratio, tuning.data.collect()) > 0.8


def test_containers_labels_and_null_labels_change_nothing(tuned):
    worded = PEOPLE.with_columns(hired=pl.when("hired").then(pl.lit("in")).otherwise(pl.lit("out")))
    assert_frame_equal(tune(worded.to_pandas(), *KEYS, favorable="in").targets, tuned.targets)
    unlabelled = pl.concat([PEOPLE, PEOPLE[:50].with_columns(hired=None)])
    tuning = tune(unlabelled, *KEYS)
    assert (tuning.audit.groups["n"].sum(), tuning.data["hired"].null_count()) == (4_000, 50)


def test_growth_stays_within_its_limit():
    with pytest.warns(ff.FairframeWarning, match="max_growth"):
        assert tune(PEOPLE, *KEYS, max_growth=0.1).data.height <= 4_400


def coded():
    people = applicants(1_500, groups=("01", "1", None))
    return people.with_columns(age=18 + pl.int_range(1_500) % 50)


CODED = {"sensitive": ["group", "age"], "label": "hired", "bins": {"age": [40]}}


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
def test_saved_targets_give_the_same_table_with_no_model(tmp_path):
    tuning = tune(coded(), **CODED)
    assert tuning.targets["target_ratio"].n_unique() == 6
    for name in ("targets.csv", "targets.parquet", "targets.ndjson"):
        tuning.save(tmp_path / name)
        assert_frame_equal(ff.rebalance(coded(), **CODED, target=tmp_path / name), tuning.data)


def test_a_version_1_file_is_still_read():
    plan = ff.plan(coded(), **CODED, target=Path(__file__).with_name("targets_v1.csv"))
    assert plan.select("group", "age", pl.col("target_ratio").round(2)).rows() == [
        ("01", "<40", 0.97),
        ("01", ">=40", 0.94),
        ("1", "<40", 3.79),
        ("1", ">=40", 0.93),
        (None, "<40", 0.71),
        (None, ">=40", 3.86),
    ]


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
@pytest.mark.parametrize(
    "groups",
    [("NA", "EU"), ("", "?"), ("=1", "yes"), (True, False), (date(2020, 1, 2), date(2020, 2, 1))],
    ids=str,
)
def test_a_saved_file_gives_the_groups_back(groups, tmp_path):
    people = applicants(300, groups=groups)
    tuning, path = tune(people, *KEYS), tmp_path / "targets.csv"
    tuning.save(path)
    assert_frame_equal(ff.plan(people, *KEYS, target=path), tuning.targets)


def test_targets_from_a_later_format_are_refused():
    people = applicants(300)
    later = ff.plan(people, *KEYS).with_columns(format_version=2)
    with pytest.raises(ff.FairframeError, match="format version 2"):
        ff.plan(people, *KEYS, target=later)


def test_intervals_cover_the_truth():
    random, covered = np.random.default_rng(0), 0
    people = pl.DataFrame({"group": [0, 1, 2] * 200})
    for _ in range(30):
        hired = random.random(600) < np.tile([0.3, 0.4, 0.5], 200)
        groups = ff.audit(people.with_columns(hired=hired), *KEYS).groups
        _, low, high = Goal.of().measure(groups)
        covered += low < 0.6 < high and high - low < 0.4
    assert covered >= 27


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"impact_ratio": 80}, "above 0 and below 1"),
        ({"impact_ratio": 0.8, "odds_gap": 0.1}, "Give one goal"),
        ({"method": "massage"}, "cannot be tuned"),
        ({"sample": 5}, "100 or more"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ff.FairframeError, match=message):
        tune(PEOPLE, *KEYS, **options)
