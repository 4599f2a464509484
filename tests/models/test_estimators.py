import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import fairframe as ff
from fairframe import FairframeError, FairframeWarning
from fairframe._tune.study import Study
from tests.models.conftest import applicants
from tests.strategies import tables

PEOPLE = applicants(600)


def by_name(text=("group", "town")):
    columns = make_column_transformer((OneHotEncoder(), list(text)), (StandardScaler(), ["skill"]))
    return make_pipeline(columns, LogisticRegression(tol=1e-8))


def fit(model, data=PEOPLE, weight=None, **options):
    study = Study.of(data=data, sensitive="group", label="hired", model=model, **options)
    return study.fit(study.cases.rows, weight)


def test_logistic_is_scikit_learns_one_hot_pipeline():
    theirs = by_name().fit(PEOPLE.drop("hired"), PEOPLE["hired"]).predict_proba(PEOPLE)[:, 1]
    assert fit("logistic").score(PEOPLE) == pytest.approx(theirs, abs=2e-3)
    assert fit(by_name()).score(PEOPLE) == pytest.approx(theirs)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
@settings(max_examples=25)
@given(tables())
def test_any_dtype_gives_a_chance_for_every_row(table):
    for model in ("logistic", "boosting"):
        study = Study.of(data=table, sensitive="group", label="label", model=model)
        scores = study.fit(study.cases.rows[:6]).score(table)
        assert ((scores >= 0) & (scores <= 1)).sum() == table.height


@pytest.mark.parametrize(
    "model",
    [
        "boosting",
        GaussianNB(),
        LinearSVC(),
        KNeighborsClassifier(15),
        make_pipeline(StandardScaler(), LogisticRegression()),
        GridSearchCV(by_name(), {"logisticregression__C": [1]}, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_kind_of_model_learns_and_heeds_weights(model):
    plain = fit(model)
    assert (plain.predict(PEOPLE) == PEOPLE["hired"].to_numpy()).mean() > 0.7
    assert np.corrcoef(plain.score(PEOPLE), PEOPLE["skill"])[0, 1] > 0.6
    weighted = fit(model, weight=np.where(PEOPLE["hired"], 8.0, 1.0))
    assert weighted.predict(PEOPLE).mean() > plain.predict(PEOPLE).mean() + 0.03


def test_a_pandas_table_reaches_the_pipeline_as_pandas():
    numbers = make_column_transformer((StandardScaler(), make_column_selector("skill")))
    fitted = fit(make_pipeline(numbers, LogisticRegression()), PEOPLE.to_pandas())
    assert np.corrcoef(fitted.score(PEOPLE), PEOPLE["skill"])[0, 1] > 0.9


@pytest.mark.parametrize("model", ["logistic", "boosting", GaussianNB()], ids=str)
def test_very_many_and_unseen_categories_take_bounded_room(model):
    people = applicants(9_000).with_columns(town=(pl.int_range(9_000) // 3).cast(str))
    fitted = fit(model, people, keep="town")
    assert fitted.encode(people[:1]).shape[1] < 2_010
    strangers = [PEOPLE.with_columns(town=pl.lit(name)) for name in ("new", "newer")]
    assert fitted.score(strangers[0]).tolist() == fitted.score(strangers[1]).tolist()


def test_an_identifier_that_gives_the_label_away_is_hidden():
    people = PEOPLE.sort("hired").with_row_index("id")
    with pytest.warns(FairframeWarning, match="hidden from the model: 'id'"):
        hidden = fit("logistic", people)
    kept = fit("logistic", people, keep="id")
    accuracy = [(f.predict(people) == people["hired"].to_numpy()).mean() for f in (hidden, kept)]
    assert accuracy[0] < 0.9 < accuracy[1]


def test_spellings_of_a_group_score_alike():
    shouted = PEOPLE.with_columns(pl.col("group").str.to_uppercase() + " ")
    assert fit("logistic").score(shouted).tolist() == fit("logistic").score(PEOPLE).tolist()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("logistics", "Closest match: 'logistic'"),
        (LinearRegression(), "scikit-learn classifier"),
        (LogisticRegression, "scikit-learn classifier"),
        (by_name(["city"]), "The model failed"),
    ],
)
def test_a_bad_model_is_refused(model, message):
    with pytest.raises(FairframeError, match=message):
        fit(model)


def test_a_column_without_any_value_is_no_obstacle():
    people = PEOPLE.with_columns(bonus=pl.lit(None, pl.Float64))
    assert fit("boosting", people).score(people) == pytest.approx(fit("boosting").score(PEOPLE))


def test_a_pipeline_gets_pandas_categories_of_integers_as_they_were():
    people, dtypes = PEOPLE.to_pandas(), []
    people["grade"] = (people.index % 3).astype("category")

    def only_skill(rows):
        dtypes.append(rows["grade"].dtype)
        return rows[["skill"]]

    model = make_pipeline(FunctionTransformer(only_skill), LogisticRegression())
    ff.compare(people, "group", "hired", model=model, methods=["none", "dbscan"], repeats=1)
    assert dtypes
    assert all(dtype == people["grade"].dtype for dtype in dtypes)


def weights_seen(wrap):
    """The total weight of the favorable rows over their number, in each fit of an inner model."""
    seen = []

    class Spy(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            seen.append(None if sample_weight is None else np.mean(sample_weight[y == 1]))
            return super().fit(X, y, sample_weight)

    inner = make_pipeline(by_name()[0], Spy())
    fit(wrap(inner), weight=np.where(PEOPLE["hired"], 8.0, 1.0))
    return set(seen[1:]) - {None}, seen[-1]


@pytest.mark.parametrize("wrap", [CalibratedClassifierCV, TunedThresholdClassifierCV])
def test_weights_reach_the_model_inside_a_calibrator_or_a_threshold(wrap):
    assert weights_seen(lambda inner: wrap(inner, cv=2)) == ({8}, 8)


def test_a_calibrator_around_a_model_without_weights_is_not_taken_for_weighted():
    model = CalibratedClassifierCV(KNeighborsClassifier(), cv=2)
    with pytest.raises(FairframeError, match="needs a model whose fit takes sample_weight"):
        ff.tune(PEOPLE, "group", "hired", model=model, method="weights")


def test_a_model_that_cannot_fit_a_rare_null_is_given_numbers_throughout():
    people = applicants(3_000).drop("town")
    people = people.with_columns(people["skill"].scatter(7, None))
    tuning = ff.tune(people, "group", "hired", model=LogisticRegression(), blind=True)
    assert "could not fit your frame" in " ".join(tuning.notes)
