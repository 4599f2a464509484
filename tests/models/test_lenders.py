"""`tune` as a lender needs it: real labels, the groups of the law, its own model, and evidence."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from fairlearn import metrics
from polars.testing import assert_frame_equal
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info

import fairframe as ff
from fairframe._cli import main
from tests.models.conftest import applicants, with_proxy
from tests.models.test_tune import KEYS, NEW, PEOPLE, after, on_new_people, pipeline
from tests.reports.reading import Page

quietly = pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
METHODS = ["dbscan", "weights"]


def ratio(people, selected, by):
    rates = people.with_columns(selected=selected).group_by(by).agg(pl.mean("selected"))["selected"]
    return rates.min() / rates.max()


def scores(table, new, features):
    """From a logistic regression that fairframe had no part in."""
    weights = table["weight"].to_numpy() if "weight" in table else None
    model = LogisticRegression().fit(table.select(features), table["hired"], weights)
    return model.predict_proba(new.select(features))[:, 1]


def test_weights_change_no_row_and_no_label():
    tuning = ff.tune(PEOPLE, *KEYS, blind=True, method="weights")
    assert tuning.met
    assert_frame_equal(tuning.data.drop("weight"), PEOPLE)
    assert tuning.changes == {"added": 0, "turned": 0, "relabeled": 0}
    assert tuning.data["weight"].mean() == pytest.approx(1, abs=0.02)
    assert 0.8 < on_new_people(tuning.data) < 0.92


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_the_tables_own_weights_count(method):
    """Hired members of the second group were sampled three times as often as others."""
    is_oversampled = pl.col("hired") & (pl.col("group") == "b")
    people = with_proxy(24_000, seed=3).filter(is_oversampled | (pl.int_range(pl.len()) % 3 == 0))
    people = people.with_columns(weight=pl.when(is_oversampled).then(1.0).otherwise(3.0))
    tuning = ff.tune(people, *KEYS, blind=True, weight="weight", method=method)
    assert tuning.met
    assert tuning.estimates["before"][0] == pytest.approx(on_new_people(PEOPLE), abs=0.06)
    assert 0.79 < on_new_people(tuning.data) < 0.94


def test_a_feature_called_weight_is_never_overwritten():
    with pytest.raises(ff.FairframeError, match="already has a column named 'weight'"):
        ff.tune(PEOPLE.rename({"skill": "weight"}), *KEYS, method="weights")


def test_the_ratio_of_true_positive_rates():
    tuning = ff.tune(with_proxy(8_000), *KEYS, blind=True, equal_opportunity_ratio=0.88)
    measure = metrics.equal_opportunity_ratio
    assert tuning.met
    assert on_new_people(PEOPLE, measure) < 0.8 < 0.88 < on_new_people(tuning.data, measure)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_model_that_refuses_few_can_be_made_to_refuse_fewer(method):
    def drawn(n, seed):
        random = np.random.default_rng(seed)
        is_behind, x = random.random(n) < 0.1, random.normal(size=n)
        hired = 2.9 + 0.6 * x - 2.55 * is_behind + random.logistic(size=n) > 0
        return pl.DataFrame({"group": is_behind, "x": x, "hired": hired})

    people, new, features = drawn(12_000, 0), drawn(50_000, 1), ["group", "x"]
    tuning = ff.tune(people, *KEYS, impact_ratio=0.9, method=method)
    assert tuning.estimates.filter(measure="selection_rate")["before"].item() > 0.96
    assert tuning.met
    before, tuned = (scores(table, new, features) > 0.5 for table in (people, tuning.data))
    assert ratio(new, before, "group") < 0.8 < 0.9 < ratio(new, tuned, "group")


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_where_only_the_group_predicts_the_label(method):
    def drawn(n, seed):
        random = np.random.default_rng(seed)
        group, noise = random.random(n) < 0.5, pl.DataFrame(random.normal(size=(n, 3)))
        return noise.with_columns(group=group, hired=random.random(n) < 0.25 + 0.08 * group)

    people, new = drawn(8_000, 0), drawn(50_000, 1)
    tuning = ff.tune(people, *KEYS, select=0.3, method=method)
    found = scores(tuning.data, new, people.columns[:-1])
    assert tuning.met
    assert tuning.estimates["before"][0] < 0.1
    assert ratio(new, found > np.quantile(found, 0.7), "group") > 0.8
    assert_frame_equal(tuning.apply(people), tuning.data)


def withholding(n, seed):
    """Half withhold their sex, and the gap by race lies among those."""
    random = np.random.default_rng(seed)
    is_black, withholds = random.random(n) < 0.4, random.random(n) < 0.5
    skill = random.normal(size=n) - 0.9 * (is_black & withholds)
    sex = pl.Series(random.choice(["F", "M"], n)).set(pl.Series(withholds), None)
    hired = 2 * skill + random.logistic(size=n) > 0
    return pl.DataFrame({"sex": sex, "is_black": is_black, "skill": skill, "hired": hired})


@pytest.mark.slow
@pytest.mark.parametrize("intersect", [True, False])
def test_each_column_is_held_to_the_goal_over_every_row_where_it_is_known(intersect):
    people, new = withholding(8_000, 0), withholding(40_000, 1)
    tuning = ff.tune(people, ["sex", "is_black"], "hired", intersect=intersect, test=new)
    assert tuning.estimates["before"][0] < 0.76
    assert tuning.changes["added"]
    assert tuning.met
    assert tuning.test_audit.by("is_black").summary["impact_ratio"][0] > 0.8
    assert tuning.audit.checks()["by"].n_unique() == (3 if intersect else 2)


def test_a_named_reference_is_the_only_ceiling():
    leads, noise = (
        {"top": 1.0, "white": 0.0, "low": -0.7},
        np.random.default_rng(1).normal(size=9_000),
    )
    skill = pl.col("skill") + pl.col("group").replace_strict(leads)
    people = applicants(9_000, groups=tuple(leads)).with_columns(skill, hired=skill + noise > 0)
    tuning = ff.tune(people, *KEYS, reference="White", method="weights")
    rates = dict(tuning.audit.groups["group", "selection_rate"].rows())
    assert tuning.met
    assert rates["white"] / rates["top"] < 0.7 < 0.8 < rates["low"] / rates["white"]


@pytest.mark.slow
@quietly
def test_a_gap_beyond_chance_is_never_excused():
    random = np.random.default_rng(0)
    many = applicants(6_000, bias=0)
    skill = np.append(random.normal(-0.6, 0.5, 25), random.normal(-1.5, 0.7, 2_975))
    few = pl.DataFrame({"group": "c", "skill": skill, "town": "x", "hired": np.arange(3_000) < 25})
    tuning = ff.tune(pl.concat([many, few]), *KEYS, opportunity_gap=0.1, method="weights")
    assert tuning.estimates["before"][1] > 0.4
    assert "already holds" not in tuning.notes[0]
    assert not tuning.met or after(tuning, "opportunity_gap") <= 0.1


@quietly
@pytest.mark.slow
def test_identical_rows_stay_in_one_fold():
    people = pl.concat([with_proxy(500)] * 8)
    tuning = ff.tune(people, *KEYS, blind=True, model="boosting", method="weights", max_loss=0)
    once = ff.tune(with_proxy(500), *KEYS, blind=True, model="boosting", max_loss=0)
    assert tuning.estimates["before"][3] < once.estimates["before"][3] + 0.03
    low, high = tuning.estimates["before_low", "before_high"].row(0)
    assert high - low > 0.15


CHANCES = {"a": "p_a", "b": "p_b"}


def with_surnames(n, seed):
    people = with_proxy(n, seed=seed)
    truth = (people["group"] == "b").to_numpy()
    signs = 1.2 * np.eye(2)[truth * 1] + np.random.default_rng(seed).normal(size=(n, 2))
    return people.hstack(pl.DataFrame(softmax(1.2 * signs, axis=1), ["p_a", "p_b"]))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The favorable share moves")
@pytest.mark.parametrize("method", METHODS)
def test_groups_that_are_known_as_probabilities(method, tmp_path):
    people = with_surnames(16_000, 0).drop("group")
    tuning = ff.tune(people, CHANCES, "hired", blind=True, method=method)
    assert tuning.met
    assert tuning.estimates["before"][0] == pytest.approx(on_new_people(PEOPLE), abs=0.06)
    assert 0.8 < on_new_people(tuning.data.with_columns(group=pl.lit("?"))) < 0.95
    assert_frame_equal(tuning.apply(people), tuning.data)
    if method == "weights":
        tuning.save(path := tmp_path / "targets.csv")
        assert_frame_equal(ff.reweigh(people, CHANCES, "hired", target=path), tuning.data)


@pytest.mark.slow
def test_probabilities_beside_a_column_and_rows_that_have_none():
    people = with_surnames(16_000, 0).drop("group")
    has_name = pl.int_range(pl.len()) % 10 > 0
    sex = np.random.default_rng(1).choice(["F", "M"], people.height)
    people = people.with_columns(pl.when(has_name).then(pl.col("p_a", "p_b")), sex=sex)
    options = {"intersect": False, "reference": "A", "blind": True, "method": "weights"}
    tuning = ff.tune(people, ["sex", CHANCES], "hired", **options)
    assert tuning.met
    assert set(tuning.audit.checks()["by"]) == {"sex", "group"}
    assert on_new_people(tuning.data.with_columns(group=pl.lit("?"))) > 0.78


@pytest.mark.parametrize(
    "stand_in", [pl.col("p_b"), (100 * pl.col("p_a")).round(), pl.col("group") + "!"], ids=str
)
def test_a_blind_model_that_reads_the_group_under_another_name_is_warned_of(stand_in):
    people = with_surnames(1_500, 0).with_columns(hint=stand_in).drop("p_a", "p_b")
    with pytest.warns(ff.FairframeWarning, match="not blind while it reads 'hint':"):
        ff.compare(people, *KEYS, blind=True, methods="none", repeats=1)


@quietly
@pytest.mark.slow
@pytest.mark.parametrize("goal", [{}, {"impact_ratio": 0.8}], ids=str)
def test_more_allowance_never_gives_a_worse_table(goal):
    options = {"blind": True, "method": "weights", **goal}
    losses = (0.001, 0.005, 0.012, 0.018)
    tunings = [ff.tune(PEOPLE, *KEYS, max_loss=loss, **options) for loss in losses]
    ratios = [after(tuning, "impact_ratio") for tuning in tunings]
    assert ratios == sorted(ratios)
    assert ratios[0] < ratios[-1] - 0.1
    for tuning, loss in zip(tunings, losses, strict=True):
        assert tuning.estimates["before"][3] - after(tuning, "accuracy") <= loss + 1e-12


def mortgages(n, seed):
    """Two of ten states are nearly all of the first group."""
    random = np.random.default_rng(seed)
    state = random.integers(10, size=n)
    is_second = random.random(n) < np.where(state < 2, 0.01, 0.55)
    skill = random.normal(size=n) - 1.2 * is_second
    hired = 2 * skill + random.logistic(size=n) > -2
    names = [f"S{number}" for number in state]
    return pl.DataFrame({"group": is_second, "state": names, "skill": skill, "hired": hired})


@pytest.mark.slow
def test_the_record_says_who_loses_and_what_the_test_rows_showed(tmp_path):
    people, test = mortgages(10_000, 0), mortgages(10_000, 1)
    options = {"blind": True, "select": 0.7, "impact_ratio": 0.7, "method": "weights"}
    tuning = ff.tune(people, *KEYS, model=pipeline("state"), test=test, **options)
    states = tuning.shifts.filter(column="state")
    assert tuning.shifts.columns == ["column", "value", "n", "before", "after"]
    assert set(states["value"][:2]) == {"S0", "S1"}
    assert states["n"].sum() == people.height

    weights = {"logisticregression__sample_weight": tuning.data["weight"]}
    found = pipeline("state").fit(people, people["hired"], **weights).predict_proba(test)[:, 1]
    selected = found > np.quantile(found, 0.3)
    assert tuning.test_estimates["after"][0] == pytest.approx(ratio(test, selected, "group"))
    first = states.row(0, named=True)
    assert selected[test["state"] == first["value"]].mean() == pytest.approx(
        first["after"], abs=0.06
    )
    said = f"state is {first['value']} ({first['before']:.0%} to {first['after']:.0%}"
    page = Page.of(tuning, tmp_path).text
    for words in (said, "On the test rows", "Who gains and loses", "Calibration"):
        assert words in page
    errors = tuning.calibration.select((pl.col("score_before") - pl.col("observed_before")).abs())
    assert errors.max().item() < 0.05


@pytest.mark.slow
def test_the_goal_must_hold_on_the_test_rows_too():
    harder = NEW.with_columns(pl.col("skill") - 0.5 * (pl.col("group") == "b"))
    with pytest.warns(ff.FairframeWarning, match=r"is not met.*0\.\d+ on the test rows"):
        tuning = ff.tune(PEOPLE, *KEYS, blind=True, test=harder)
    assert not tuning.met
    assert_frame_equal(tuning.data, ff.tune(PEOPLE, *KEYS, blind=True).data)


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (PEOPLE[:500], "100% of the test rows are of people who are in data too"),
        (NEW.drop("skill"), "test lacks 'skill'"),
        (NEW.filter("hired"), "both favorable and unfavorable"),
    ],
)
def test_test_rows_that_can_confirm_nothing_are_refused(test, message):
    with pytest.raises(ff.FairframeError, match=message):
        ff.tune(PEOPLE, *KEYS, test=test)


@quietly
@pytest.mark.parametrize("options", [{}, {"carry": "reason"}, {"model": pipeline("district")}])
@pytest.mark.slow
def test_a_turned_row_gets_the_values_that_go_with_its_label(options):
    reasons = pl.Series(np.random.default_rng(0).choice(["debt", "income"], PEOPLE.height))
    people = PEOPLE.with_columns(reason=pl.when(~pl.col("hired")).then(reasons))
    tuning = ff.tune(people, *KEYS, blind=True, **options)
    new = tuning.data.filter("is_synthetic")
    assert tuning.met
    assert new["reason"].is_null().equals(new["hired"], check_names=False)
    assert new["is_relabeled"].sum() == tuning.changes["turned"] > 100


def as_pandas(people):
    return people.to_pandas().astype({"district": "category"})


def lightgbm_with_constraints():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=25, monotone_constraints=[1, 0], n_jobs=1, verbose=-1)


def catboost_with_categories():
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return pytest.importorskip("catboost").CatBoostClassifier(
        25, cat_features=["district"], **quiet
    )


class Scorecard:
    """No scikit-learn estimator, and it reads its columns by name."""

    def fit(self, rows, labels, sample_weight=None):
        self.inner = LogisticRegression().fit(self._read(rows), labels, sample_weight)
        return self

    def predict(self, rows):
        return self.inner.predict(self._read(rows))

    def _read(self, rows):
        return np.column_stack([rows["skill"].to_numpy(), rows["district"].cat.codes])


@pytest.mark.slow
@pytest.mark.parametrize("make", [lightgbm_with_constraints, catboost_with_categories, Scorecard])
def test_a_model_that_fits_the_frame_gets_the_frame(make):
    people, features = with_proxy(8_000), ["skill", "district"]
    tuning = ff.tune(as_pandas(people), *KEYS, model=make(), blind=True, method="weights")
    weights = tuning.data["weight"].to_numpy()
    model = make().fit(
        as_pandas(people)[features], people["hired"].to_numpy() * 1, sample_weight=weights
    )
    assert tuning.met
    assert "could not fit your frame" not in " ".join(tuning.notes)
    assert ratio(NEW, model.predict(as_pandas(NEW)[features]), "group") > 0.76


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_an_embedding_is_a_feature(method):
    def embedded(people):
        values = np.column_stack([people["skill"], people["district"] == "d1"])
        noise = np.random.default_rng(0).normal(size=people.height)
        return people.select(*KEYS, noise=noise, text=pl.Series(values))

    tuning = ff.tune(embedded(PEOPLE), *KEYS, blind=True, method=method, test=embedded(NEW))
    assert tuning.estimates["before"][0] < 0.55
    assert tuning.met
    assert tuning.test_estimates["after"][0] > 0.8


@pytest.mark.slow
def test_the_first_note_names_the_model():
    assert "for a logistic regression," in ff.tune(PEOPLE, *KEYS).notes[0]
    assert "for your Pipeline," in ff.tune(PEOPLE, *KEYS, model=pipeline("district")).notes[0]


def test_folds_train_the_model_that_the_whole_table_would():
    """scikit-learn's boosting stops early above 10,000 rows, and these folds have 8,000."""
    stops_early = set()

    class Spy(HistGradientBoostingClassifier):
        def fit(self, X, y, sample_weight=None):
            super().fit(X, y, sample_weight)
            if len(y) > 5_000:
                stops_early.add(self.do_early_stopping_)
            return self

    ff.tune(applicants(12_000, bias=0).drop("town"), *KEYS, model=Spy(max_iter=15), blind=True)
    assert stops_early == {True}


def test_an_embedding_is_found_to_be_a_proxy():
    values = np.column_stack([PEOPLE["skill"], PEOPLE["district"] == "d1"])
    found = ff.audit(PEOPLE.select(*KEYS, text=pl.Series(values)), *KEYS).proxies()
    assert found.filter(column="text")["strength"].item() > 0.2


@pytest.mark.parametrize(
    "call",
    [ff.tune, ff.compare, partial(ff.thresholds, score="skill", method="parity")],
    ids=["tune", "compare", "thresholds"],
)
def test_a_label_of_many_classes_needs_a_favorable_one(call):
    with pytest.raises(ff.FairframeError, match=r"3 values \('x', 'y'.*with favorable="):
        call(applicants(600), "group", "town")


class Fickle(ClassifierMixin, BaseEstimator):
    """On more rows than a fold has, it takes its weights to some power."""

    def __init__(self, power):
        self.power = power

    def fit(self, rows, labels, sample_weight=None):
        if sample_weight is not None and len(labels) > 0.8 * PEOPLE.height:
            sample_weight = sample_weight**self.power
        self.model_, self.classes_ = pipeline("district"), np.array([0, 1])
        self.model_.fit(
            rows, labels, **{f"{self.model_.steps[-1][0]}__sample_weight": sample_weight}
        )
        return self

    def predict(self, rows):
        return self.model_.predict(rows)

    def predict_proba(self, rows):
        return self.model_.predict_proba(rows)


@pytest.mark.slow
@pytest.mark.parametrize("power", [0.6, 1.4])
def test_a_model_that_follows_otherwise_on_the_whole_table_is_brought_to_the_goal(power):
    tuning = ff.tune(PEOPLE, *KEYS, model=Fickle(power), blind=True, method="weights")
    model = Fickle(power).fit(tuning.data, tuning.data["hired"], tuning.data["weight"].to_numpy())
    rates = NEW.with_columns(chosen=model.predict(NEW)).group_by("group").agg(pl.mean("chosen"))
    assert tuning.met
    assert 0.8 < rates["chosen"].min() / rates["chosen"].max() < 0.92


@pytest.mark.slow
def test_a_goal_that_only_the_folds_reach_is_not_met():
    with pytest.warns(ff.FairframeWarning, match="varies too much"):
        tuning = ff.tune(PEOPLE, *KEYS, model=Fickle(0), blind=True, method="weights")
    assert after(tuning, "impact_ratio") > 0.8
    assert not tuning.met


def test_the_callers_threads_are_as_they_were():
    before = threadpool_info()
    ff.tune(PEOPLE[:1_500], *KEYS, blind=True, impact_ratio=0.6)
    assert [pool for pool in threadpool_info() if pool in before] == before


@pytest.mark.slow
def test_a_lenders_weights_are_reviewed_and_replayed_from_a_shell(tmp_path):
    own = np.random.default_rng(0).uniform(0.5, 2, PEOPLE.height)
    people = PEOPLE.with_row_index("applicant_id", 10**6).with_columns(
        own=own, reason=pl.when(~pl.col("hired")).then(pl.lit("skill"))
    )
    with pytest.warns(ff.FairframeWarning, match="hidden from the model"):
        tuning = ff.tune(people, *KEYS, blind=True, method="weights", weight="own")
    assert set(tuning.shifts["column"]) == {"group", "skill", "district"}
    assert any("times yours in 'own'" in note for note in tuning.notes)

    paths = {name: tmp_path / f"{name}.parquet" for name in ("people", "targets", "fair")}
    tuning.save(paths["targets"])
    people.write_parquet(paths["people"])
    line = ["reweigh", paths["people"], "-o", paths["fair"], "--target", paths["targets"]]
    line = [*map(str, line), "--sensitive", "group", "--label", "hired"]
    assert "tuned with --weight 'own'" in CliRunner().invoke(main, line).stderr
    assert CliRunner().invoke(main, [*line, "--weight", "own"]).exit_code == 0
    assert_frame_equal(pl.read_parquet(paths["fair"]), tuning.data)


def test_split_takes_the_probabilities_that_tune_takes():
    train, test = ff.split(with_surnames(1_000, 0).drop("group"), CHANCES, "hired")
    assert (train.height, test.height) == (700, 300)
    assert test["hired"].mean() == pytest.approx(train["hired"].mean(), abs=0.005)


@pytest.mark.parametrize("person", [None, "applicant_id"])
def test_repeated_rows_make_no_interval_narrower_where_groups_are_probabilities(person):
    once = with_surnames(2_000, 0).drop("group").with_row_index("applicant_id", 10**6)
    often = pl.concat([once] * 5)
    for call, outcome, ends in [
        (ff.audit, "hired", ["selection_rate_low", "selection_rate_high"]),
        (ff.gaps, "skill", ["mean_low", "mean_high", "n_people"]),
    ]:
        single, repeated = (call(t, CHANCES, outcome, person=person).groups for t in (once, often))
        assert_frame_equal(single[ends], repeated[ends], rel_tol=0.005)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
def test_a_person_stays_in_one_fold_where_groups_are_probabilities():
    once = with_surnames(1_500, 0).drop("group").with_row_index("who")
    tuning = ff.tune(pl.concat([once] * 3), CHANCES, "hired", blind=True, person="who")
    assert [
        fold.training.rows["who"].value_counts()["count"].min() for fold in tuning._search.folds
    ] == [3] * 3
