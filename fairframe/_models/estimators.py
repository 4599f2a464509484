"""The `model` option, made to fit and predict on Polars frames."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit
from sklearn import preprocessing
from sklearn.base import clone, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fairframe._columns.roles import Roles
from fairframe._errors import FairframeError, require
from fairframe._groups.group_set import folded
from fairframe._groups.spec import Spec
from fairframe._models.encoding import Encoding, Floats
from fairframe._options import MODELS, require_choice

Flags = NDArray[np.bool_]
Encode = Callable[[pl.DataFrame], Any]

# How each kind of estimator is fed, and how many values of a category it is told apart.
_FEEDS = {
    "logistic": (Encoding.one_hot, 2_000),
    "boosting": (Encoding.codes, 254),
    "numbers": (Encoding.dense, 64),
}
_MODEL_FAILED = (
    "The model failed: {}. It is given every column but the label, ignored columns and "
    "identifiers; name an identifier in keep to pass it on."
)
_READS_COLUMNS = (
    ColumnTransformer,
    preprocessing.FunctionTransformer,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.TargetEncoder,
)


def make_model(
    model: Any, spec: Spec, roles: Roles, *, seed: int = 0, pandas: bool = False
) -> "Model":
    """`"logistic"`, `"boosting"` or a scikit-learn classifier, for a table with these roles.

    A pipeline that picks or encodes columns itself is given a frame, in pandas if `pandas`. Any
    other estimator is given numbers. None sees the label, an identifier or an ignored column.
    """
    keys = [key.name for key in spec.groups.keys if not key.edges]
    categories = (*roles.categories, *keys)
    if isinstance(model, str):
        require_choice("model", model, MODELS)
        is_category = [False] * len(roles.numbers) + [True] * len(categories)
        feed, estimator = model, LogisticRegression(max_iter=1_000)
        if model == "boosting":
            estimator = HistGradientBoostingClassifier(categorical_features=is_category)
    else:
        fits = not isinstance(model, type) and all(
            hasattr(model, name) for name in ("fit", "predict", "get_params", "__sklearn_tags__")
        )
        expected = '"logistic", "boosting", or a scikit-learn classifier or pipeline'
        require(fits and not is_regressor(model), "model", model, expected)
        estimator = clone(model)
        feed = ("pandas" if pandas else "polars") if _reads_columns(estimator) else "numbers"
    settings = estimator.get_params()
    unseeded = [n for n in settings if n.endswith("random_state") and settings[n] is None]
    estimator.set_params(**dict.fromkeys(unseeded, seed % 2**32))
    hidden = (spec.outcome.name, *roles.identifiers, *roles.ignored)
    return Model(estimator, feed, roles.numbers, categories, tuple(spec.groups.names), hidden)


@dataclass(frozen=True)
class Model:
    """An unfitted estimator, and the columns that it learns from."""

    estimator: Any
    feed: str  # A key of `_FEEDS`, or the library whose frames the estimator takes.
    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    sensitive: tuple[str, ...]
    hidden: tuple[str, ...]
    is_blind: bool = False  # Whether the sensitive columns are withheld.

    def fit(self, rows: pl.DataFrame, favorable: Flags, weight: Floats | None = None) -> "Fitted":
        """Train a copy of the estimator to predict `favorable`, one flag for each row."""
        encode, options = self.encoder(rows), {}
        if weight is not None and (name := weight_parameter(self.estimator)):
            options[name] = weight
        elif weight is not None:  # Then each row is repeated in proportion to its weight.
            shares = np.cumsum(weight) / np.sum(weight)
            drawn = np.searchsorted(shares, (np.arange(rows.height) + 0.5) / rows.height)
            rows, favorable = rows[drawn], favorable[drawn]
        inputs = encode(rows)
        with blaming_the_model():
            return Fitted(
                clone(self.estimator).fit(inputs, favorable.astype(int), **options), encode
            )

    def encoder(self, training: pl.DataFrame) -> Encode:
        """What turns rows into the estimator's input. It learns from `training` alone."""
        names = [name for name in training.columns if name not in self.hidden]
        first = training[:1]

        def visible(rows: pl.DataFrame) -> pl.DataFrame:
            columns = {name: rows.get_column(name) for name in names}
            for name in self.sensitive:
                if self.is_blind:  # Constant, not dropped: a pipeline may ask for it by name.
                    columns[name] = first.get_column(name).new_from_index(0, rows.height)
                elif self.feed in _FEEDS and rows.schema[name] in (pl.String, pl.Categorical):
                    columns[name] = folded(columns[name])
            return pl.DataFrame(columns)

        if self.feed not in _FEEDS:
            return visible if self.feed == "polars" else lambda rows: visible(rows).to_pandas()
        as_matrix, most = _FEEDS[self.feed]
        encoding = Encoding.learn(visible(training), self.numbers, self.categories, most)
        return lambda rows: as_matrix(encoding, visible(rows))


@dataclass(frozen=True)
class Fitted:
    estimator: Any
    encode: Encode

    def predict(self, rows: pl.DataFrame) -> Flags:
        """Whether each row gets the favorable decision."""
        with blaming_the_model():
            return np.asarray(self.estimator.predict(self.encode(rows))) == 1

    def score(self, rows: pl.DataFrame) -> Floats:
        """Each row's chance of a favorable label, or the nearest thing that the estimator has."""
        with blaming_the_model():
            if hasattr(self.estimator, "predict_proba"):
                chances = self.estimator.predict_proba(self.encode(rows))
                return chances[:, np.asarray(self.estimator.classes_) == 1].sum(axis=1, dtype=float)
            if hasattr(self.estimator, "decision_function"):
                return expit(self.estimator.decision_function(self.encode(rows)))
        return self.predict(rows).astype(float)


def weight_parameter(estimator: Any) -> str | None:
    """The keyword under which `fit` takes sample weights, if it does."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_parameter(last)
        return inner and f"{name}__{inner}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    is_search = hasattr(estimator, "estimator") and hasattr(estimator, "refit")
    return weight_parameter(estimator.estimator) if is_search else None


@contextmanager
def blaming_the_model(message: str = _MODEL_FAILED) -> Iterator[None]:
    try:
        yield
    except FairframeError:
        raise
    except (ValueError, KeyError, TypeError, pl.exceptions.PolarsError) as error:
        raise FairframeError(message.format(str(error).strip().rstrip("."))) from error


def _reads_columns(estimator: Any) -> bool:
    """Whether some step picks or encodes columns. Other libraries' transformers are taken to."""
    return any(
        isinstance(part, _READS_COLUMNS)
        or (
            hasattr(part, "fit_transform")
            and not hasattr(part, "predict")
            and not type(part).__module__.startswith("sklearn.")
        )
        for part in estimator.get_params().values()
    )
