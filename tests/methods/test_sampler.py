import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.utils.estimator_checks import estimator_checks_generator
from polars.testing import assert_frame_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import fairframe as ff
from fairframe._rebalance.sampler import Rebalancer

ADULT = ff.datasets.adult().head(900).select("sex", "age", "workclass", "hours_per_week", "income")
X, Y = ADULT.drop("income"), ADULT["income"]
EXPECTED = ff.rebalance(ADULT, "sex", "income", favorable=">50K")
shifts = pytest.mark.filterwarnings("ignore:The favorable share moves")


def pipeline(**options):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(
        Rebalancer("sex", favorable=">50K", **options),
        make_column_transformer((encoder, ["sex", "workclass"]), remainder="passthrough"),
        DecisionTreeClassifier(max_depth=4, random_state=0),
    )


def test_polars_comes_back_as_rebalance_makes_it():
    sampler = Rebalancer("sex", favorable=">50K")
    features, labels = sampler.fit_resample(X, Y)
    flags = pl.Series("is_synthetic", sampler.is_synthetic_)
    assert_frame_equal(features.with_columns(labels, flags), EXPECTED)
    assert list(sampler.feature_names_in_) == X.columns


@pytest.mark.parametrize(
    ("convert", "as_list"),
    [
        (lambda data: data.to_pandas(), lambda data: pl.from_pandas(data).rows()),
        (lambda data: data.to_arrow(), lambda data: pl.DataFrame(data).rows()),
        (lambda data: data.to_numpy(), lambda data: list(map(tuple, data))),
        (lambda data: data.to_numpy().tolist(), lambda data: list(map(tuple, data))),
    ],
)
def test_each_container_comes_back(convert, as_list):
    given = convert(X), convert(Y)
    sensitive = 0 if isinstance(given[0], np.ndarray | list) else "sex"
    features, labels = Rebalancer(sensitive, favorable=">50K").fit_resample(*given)
    assert (type(features), type(labels)) == tuple(map(type, given))
    assert as_list(features) == EXPECTED.select(X.columns).rows()
    assert pa.array(labels).to_pylist() == EXPECTED["income"].to_list()


def test_a_numeric_array_keeps_its_dtype_and_takes_bins_by_position():
    features = X.select("age", "hours_per_week").to_numpy().astype(np.float32)
    labels = (Y == ">50K").to_numpy().astype(np.int8)[:, None]
    new, new_labels = Rebalancer([0], bins={0: [35]}).fit_resample(features, labels)
    assert (new.dtype, new_labels.dtype, new_labels.shape) == (np.float32, np.int8, (len(new), 1))
    young = new[:, 0] < 35
    assert new_labels[young].mean() == pytest.approx(new_labels[~young].mean(), abs=0.01)


def test_pandas_dtypes_names_and_nulls_survive():
    frame = X.to_pandas().rename(columns={"age": 7})
    frame = frame.assign(
        y=pd.Categorical(frame[7] // 10 * 100, ordered=True),
        sex=pd.Categorical(frame["sex"], ["Male", "Female", "unused"]),
        workclass=frame["workclass"].astype(object),
        hours_per_week=frame["hours_per_week"].astype("Int16").mask(frame[7] > 60),
        seen=pd.to_datetime(frame[7], unit="D", utc=True),
        married=frame[7] % 2 == 0,
        id=np.arange(len(frame)) + 2**60,
    ).set_axis(pd.Index(range(900, 0, -1), name="key"))
    labels = pd.Series(Y, index=frame.index, dtype="category", name="pay")
    new, new_labels = Rebalancer("sex", favorable=">50K", ignore="id").fit_resample(frame, labels)
    expected = frame.reset_index(drop=True).astype({"id": "Int64"})
    pd.testing.assert_frame_equal(new.head(900), expected, check_exact=True)
    pd.testing.assert_series_equal(new_labels.head(900), labels.reset_index(drop=True))
    assert set(map(repr, new["workclass"])) == set(map(repr, frame["workclass"]))
    assert new["id"][900:].isna().all()
    assert new["y"].notna().all()


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
def test_relabeled_rows_are_flagged():
    sampler = Rebalancer("sex", favorable=">50K", method="massage")
    _, labels = sampler.fit_resample(X, Y)
    assert sampler.is_relabeled_.any()
    assert sampler.is_relabeled_.tolist() == (labels != Y).to_list()


def test_it_clones_and_pickles():
    sampler = Rebalancer("sex", favorable=">50K", method="smote", seed=3).fit(X, Y)
    for twin in (clone(sampler), pickle.loads(pickle.dumps(sampler))):
        assert twin.get_params() == sampler.get_params()
        assert_frame_equal(twin.fit_resample(X, Y)[0], sampler.fit_resample(X, Y)[0])


@shifts
def test_only_training_folds_are_resampled():
    seen = []

    def spy(rows, quota):
        seen.append(len(rows))
        return rows.sample(quota, with_replacement=True, seed=0)

    predicted = cross_val_predict(
        pipeline(method=spy, target="max"), X.to_pandas(), Y.to_pandas(), cv=3
    )
    assert len(predicted) == len(X)
    assert sum(seen) == 2 * len(ADULT.filter(sex="Female", income=">50K"))


@shifts
def test_a_grid_search_reaches_its_options():
    grid = {"rebalancer__method": ["dbscan", "duplicate"], "rebalancer__target": ["max", 1.2]}
    search = GridSearchCV(pipeline(), grid, cv=2, error_score="raise").fit(X, Y.to_numpy())
    assert search.best_params_["rebalancer__target"] == "max"


def test_pandas_labels_in_another_order_are_refused():
    features, labels = X.to_pandas(), Y.to_pandas()
    sampler = Rebalancer("sex", favorable=">50K")
    with pytest.raises(ff.FairframeError, match=r"y\.loc\[X\.index\]"):
        sampler.fit_resample(features, labels.sort_values())
    # An index that has nothing to do with the other's says nothing about the order.
    _, paired = sampler.fit_resample(features, labels.set_axis(labels.index + 5_000))
    assert paired.tolist() == EXPECTED["income"].to_list()


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (X, Y.head(5), "one label for each of the 900 rows"),
        (X, None, "y is None"),
        (csr_array(np.eye(900)), Y, "first in the pipeline"),
        ([["F", 1], ["M", "x"]], [0, 1], "values of one type"),
    ],
)
def test_bad_input_names_its_cause(features, labels, message):
    with pytest.raises(ff.FairframeError, match=message):
        Rebalancer("sex").fit_resample(features, labels)


class Tagged(Rebalancer):
    """imbalanced-learn's checks read tags of its own, and fairframe does not depend on it."""

    def __sklearn_tags__(self):
        tags = RandomOverSampler().__sklearn_tags__()
        tags.input_tags.sparse = tags.sampler_tags.sample_indices = False
        return tags


# The checks' tables have no sensitive column, so their first column stands in for one.
FIRST_COLUMN = {
    "check_target_type": Tagged(0, bins={0: [0.5]}),
    "check_samplers_string": Tagged(0),
    "check_sampler_get_feature_names_out_pandas": Tagged("col0", bins={"col0": [0]}),
}
NOT_MET = {
    "check_samplers_fit": "It wants sampling_strategy_, a count for each class. Ours are by group.",
    "check_samplers_one_label": "One label is refused, but the message lacks the word 'class'.",
    "check_samplers_multiclass_ova": "A one-hot y is refused: favorable names a label's value.",
}


def their_checks():
    for sampler, check in estimator_checks_generator(Tagged(0, bins={0: [0.5]}, favorable=1)):
        name = check.func.__name__
        marks = [pytest.mark.xfail(reason=NOT_MET[name])] if name in NOT_MET else []
        yield pytest.param(FIRST_COLUMN.get(name, sampler), check, id=name, marks=marks)


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
@pytest.mark.parametrize(("sampler", "check"), list(their_checks()))
def test_imbalanced_learn_s_own_checks(sampler, check):
    check(sampler)
