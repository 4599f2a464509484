"""The `model` option, made to fit and predict on Polars frames."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fairframe._columns.amounts import Flags, Floats, Numbers
from fairframe._columns.roles import Roles
from fairframe._errors import FairframeError, listing, require
from fairframe._groups.group_set import folded
from fairframe._groups.spec import Spec
from fairframe._models.encoding import Encoding, row_keys
from fairframe._options import MODELS, require_choice
from fairframe._tables.containers import is_pandas

Container = Callable[[pl.DataFrame], Any]

_BUILT_IN = {
    "logistic": LogisticRegression(max_iter=1_000),
    "boosting": HistGradientBoostingClassifier(),
}
# How each kind of estimator is fed, and how many values of a category it is told apart.
_FEEDS = {
    "logistic": (Encoding.one_hot, 2_000),
    "boosting": (Encoding.codes, 254),
    "numbers": (Encoding.dense, 64),
}
_STOPS_EARLY = 10_000  # On more rows than this, scikit-learn's boosting stops early by default.
_PROBE_ROWS = 1_000  # Enough for a model to fit, where its accuracy is beside the point.
_MOST_PROBES = 12  # Fits, each to see whether one column can be read.
_MODEL_FAILED = (
    "The model failed: {}. It is given every column but the label, ignored columns, identifiers "
    "and, with blind=True, the sensitive columns; name an identifier in keep to pass it on."
)


def make_model(model: Any, spec: Spec, roles: Roles, *, seed: int = 0) -> "Model":
    """The `model` option, for a table with these roles.

    It never sees the label, an identifier, an ignored column, a key or a weight.
    """
    numbers = (*roles.numbers, *roles.embeddings)
    categories = (*roles.categories, *(key.name for key in spec.groups.keys if not key.edges))
    weight = [] if spec.roles.weight is None else [spec.roles.weight]
    hidden = (spec.outcome.name, *roles.identifiers, *roles.ignored, *spec.roles.key, *weight)
    return Model(*estimator_of(model, seed), numbers, categories, tuple(spec.groups.names), hidden)


def estimator_of(model: Any, seed: int = 0) -> tuple[Any, str]:
    """A seeded copy of one of our own models or of the caller's classifier, and its feed."""
    if isinstance(model, str):
        require_choice("model", model, MODELS)
        feed, estimator = model, clone(_BUILT_IN[model])
    else:
        fits = not isinstance(model, type) and hasattr(model, "fit") and hasattr(model, "predict")
        regresses = fits and hasattr(model, "__sklearn_tags__") and is_regressor(model)
        expected = '"logistic", "boosting", or a scikit-learn classifier or pipeline'
        require(fits and not regresses, "model", model, expected)
        feed, estimator = "frame", _copy(model)
    _settle(estimator, "random_state", None, seed % 2**32)
    return estimator, feed


@dataclass(frozen=True)
class Model:
    """An unfitted estimator, and the columns that it learns from."""

    estimator: Any
    feed: str  # A key of `_FEEDS`, or "frame".
    numbers: tuple[str, ...]  # Embeddings too.
    categories: tuple[str, ...]
    sensitive: tuple[str, ...]
    hidden: tuple[str, ...]
    masked: tuple[str, ...] = ()  # Given, since a pipeline may ask for them by name, but constant.
    container: Container = pl.DataFrame  # Makes the frame, if the estimator is given one.
    scale: float = 1  # For a fold: how many rows of the whole table each training row stands for.

    @property
    def columns(self) -> tuple[str, ...]:
        return *self.numbers, *self.categories

    @property
    def is_linear(self) -> bool:
        return _has_part_from(self.estimator, "sklearn.linear_model")

    @property
    def seen(self) -> tuple[str, ...]:
        """The sensitive columns that it is given."""
        return tuple(name for name in self.sensitive if name not in self.hidden)

    @property
    def takes_weights(self) -> bool:
        return _weight_keyword(self.estimator) is not None or _can_route(self.estimator)

    def without(self, names: Collection[str]) -> "Model":
        """The same model, never given these columns."""
        numbers = tuple(name for name in self.numbers if name not in names)
        categories = tuple(name for name in self.categories if name not in names)
        if not numbers and not categories:
            raise FairframeError(f"Without {listing(names)}, no column is left to learn from.")
        return replace(self, numbers=numbers, categories=categories, hidden=(*self.hidden, *names))

    def suited_to(self, data: Any, rows: pl.DataFrame, favorable: Flags) -> "Model":
        """The model, fed the first of these that it fits: the caller's frame, pandas, numbers."""
        if self.feed != "frame":
            return self
        ways = [replace(self, container=container_of(data)), replace(self, feed="numbers")]
        if not is_pandas(data) and find_spec("pandas"):
            ways.insert(1, replace(self, container=pl.DataFrame.to_pandas))
        if not is_pandas(data) and _aborts_on_polars(self.estimator, self.visible(rows[:1], rows)):
            del ways[0]
        probe, errors = _probe_rows(rows, favorable), []
        for way in ways:
            try:
                way.fit(rows[probe], favorable[probe])
                return way
            except FairframeError as error:
                errors.append(error)
        raise errors[0]

    def fit(self, rows: pl.DataFrame, favorable: Flags, weight: Floats | None = None) -> "Fitted":
        """Train a copy of the estimator to predict `favorable`, one flag for each row."""
        if weight is not None and not self.takes_weights:  # Then a row is repeated in proportion.
            shares = np.cumsum(weight) / np.sum(weight)
            drawn = np.searchsorted(shares, (np.arange(rows.height) + 0.5) / rows.height)
            return self.fit(rows[drawn], favorable[drawn])
        fitted = Fitted(self, _copy(self.estimator), self.encoding(rows), rows[:1])
        estimator, inputs, labels = fitted.estimator, fitted.encode(rows), favorable.astype(int)
        if self.feed == "boosting" and fitted.encoding:
            estimator.set_params(categorical_features=fitted.encoding.is_category)
        if self.scale != 1:  # Or a fold would judge another model than the whole table gives.
            _settle(estimator, "early_stopping", "auto", rows.height * self.scale > _STOPS_EARLY)
        with blaming_the_model():
            if weight is None:
                estimator.fit(inputs, labels)
            else:
                _fit_weighted(estimator, inputs, labels, weight)
        return fitted

    def encoding(self, training: pl.DataFrame) -> Encoding | None:
        if self.feed == "frame":
            return None
        visible = self.visible(training, training[:1])
        return Encoding.learn(visible, self.numbers, self.categories, most=_FEEDS[self.feed][1])

    def visible(self, rows: pl.DataFrame, first: pl.DataFrame) -> pl.DataFrame:
        """The columns that it is given, in the order of `first`, which is a training row."""
        columns = {name: rows.get_column(name) for name in first.columns if name not in self.hidden}
        for name, column in columns.items():
            is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
            if name in self.masked:
                columns[name] = first.get_column(name).new_from_index(0, rows.height)
            elif name in self.sensitive and is_text and self.feed != "frame":
                columns[name] = folded(column)
        return pl.DataFrame(columns)

    def unread(self, rows: pl.DataFrame, favorable: Flags, others: pl.DataFrame) -> list[str]:
        """The columns that it is given but leaves out, as a pipeline may.

        A tree may have no use for a column that it could read. So the model is trained on random
        labels, for which any column serves, and then on labels that each of the rest spells.
        """
        if self.feed != "frame":
            return []
        rows = rows[_probe_rows(rows, favorable)]
        for name in self.categories:  # An encoder may refuse a value that is new to it.
            known = row_keys([rows.get_column(name)])
            others = others.filter(np.isin(row_keys([others.get_column(name)]), known))
        others = others.head(_PROBE_ROWS)
        fitted = self.fit(rows, np.random.default_rng(0).random(rows.height) < 0.5)
        unread = [name for name in self.columns if others.height and not fitted.reads(others, name)]
        for name in sorted(unread, key=lambda name: name not in self.sensitive)[:_MOST_PROBES]:
            column = rows.get_column(name).alias("")
            ranks = (column if column.dtype.is_numeric() else column.hash()).arg_sort().arg_sort()
            if self.fit(rows, ranks.to_numpy() > len(ranks) / 2).reads(others, name):
                unread.remove(name)
        return unread if len(unread) < len(self.columns) else []  # Or its score is constant.


@dataclass(frozen=True)
class Fitted:
    model: Model
    estimator: Any
    encoding: Encoding | None
    first: pl.DataFrame  # One of its training rows.

    def encode(self, rows: pl.DataFrame) -> Any:
        """The estimator's input."""
        visible = self.model.visible(rows, self.first)
        if self.encoding is None:
            return self.model.container(visible)
        return _FEEDS[self.model.feed][0](self.encoding, visible)

    def judge(
        self, rows: pl.DataFrame, select: float | None, weight: Floats | None = None
    ) -> tuple[Floats, Flags]:
        """Each row's score and decision: the model's own, or that for the top share `select`."""
        scores = self.score(rows)
        if select is not None:
            return scores, top_share(scores, select, weight)
        # A user's model may have a threshold of its own.
        return scores, scores > 0.5 if self.model.feed in MODELS else self.predict(rows)

    def predict(self, rows: pl.DataFrame) -> Flags:
        """Whether each row gets the favorable decision."""
        with blaming_the_model():
            return np.ravel(self.estimator.predict(self.encode(rows))) == 1

    def score(self, rows: pl.DataFrame) -> Floats:
        """Each row's chance of a favorable label, or the nearest thing that the estimator has."""
        with blaming_the_model():
            if hasattr(self.estimator, "predict_proba"):
                chances = np.asarray(self.estimator.predict_proba(self.encode(rows)))
                classes = np.asarray(getattr(self.estimator, "classes_", [0, 1]))
                return chances[:, classes == 1].sum(axis=1, dtype=float)
            if hasattr(self.estimator, "decision_function"):
                return expit(self.estimator.decision_function(self.encode(rows)))
        return self.predict(rows).astype(float)

    def reads(self, rows: pl.DataFrame, name: str) -> bool:
        """Whether any score moves when the rows swap their values of one column."""
        swapped = rows.with_columns(rows.get_column(name).reverse())
        return not np.allclose(self.score(swapped), self.score(rows), rtol=0, atol=1e-9)


def top_share(scores: Floats, share: float, weight: Floats | None = None) -> Flags:
    """The highest scores. Ties at the cut fall by lot, so that the share is the one asked for."""
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), -scores))
    weights = np.ones(len(scores)) if weight is None else weight[order]
    is_top = np.zeros(len(scores), dtype=bool)
    is_top[order] = np.cumsum(weights) - weights / 2 < share * weights.sum()
    return is_top


def container_of(data: Any) -> Container:
    """For pandas, frames get the names, dtypes and kind of null that the caller's frame has."""
    return partial(_as_pandas, data) if is_pandas(data) else pl.DataFrame


@contextmanager
def blaming_the_model(message: str = _MODEL_FAILED) -> Iterator[None]:
    try:
        yield
    except (FairframeError, MemoryError):
        raise
    except Exception as error:  # LightGBM, XGBoost and CatBoost each have errors of their own.
        raise FairframeError(message.format(str(error).strip().rstrip("."))) from error


def _as_pandas(original: Any, rows: pl.DataFrame) -> Any:
    frame, names = rows.to_pandas(), {str(name): name for name in original.columns}
    for text in set(names) & set(rows.columns):
        source = original[names[text]]
        # Between two categorical dtypes, pandas would keep the old order, and so other codes.
        column = frame[text].astype(object) if source.dtype == "category" else frame[text]
        frame[text] = column = column.astype(source.dtype)
        # scikit-learn's encoders take None and NaN for different categories.
        if source.dtype == object and len(nulls := source[source.isna()]):
            frame[text] = column.where(column.notna(), nulls.iloc[0])
    return frame.rename(columns=names)


def _aborts_on_polars(estimator: Any, rows: pl.DataFrame) -> bool:
    """LightGBM 4.7 raises no error for a Polars column of text: it ends the process."""
    is_encoded = any(hasattr(part, "fit_transform") for part in _parts(estimator)[1:])
    has_text = not all(dtype.is_numeric() for dtype in rows.dtypes)
    return has_text and not is_encoded and _has_part_from(estimator, "lightgbm")


def _probe_rows(rows: pl.DataFrame, favorable: Flags) -> Numbers:
    """The places of a few rows of either label, and of a missing value of each column."""
    random = np.random.default_rng(0)
    sides = [random.permutation(np.flatnonzero(side)) for side in (favorable, ~favorable)]
    columns = (c.alias("").fill_nan(None) if c.dtype.is_float() else c.alias("") for c in rows)
    gaps = [column.is_null().arg_true().head(1).to_numpy() for column in columns]
    drawn = np.concatenate([*(side[: _PROBE_ROWS // 2] for side in sides), *gaps])
    return random.permutation(np.unique(drawn.astype(np.int64)))


def _copy(estimator: Any) -> Any:
    try:
        return clone(estimator)
    except (TypeError, RuntimeError):  # A wrapper without get_params, or CatBoost's cat_features.
        return deepcopy(estimator)


def _settings(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def _settle(estimator: Any, option: str, unset: object, value: object) -> None:
    """Set an option in every part of an estimator where the caller has left it open."""
    for name, given in _settings(estimator).items():
        if name.endswith(option) and type(given) is type(unset) and given == unset:
            estimator.set_params(**{name: value})


def _parts(estimator: Any) -> list[Any]:
    """An estimator, and then those inside it at any depth."""
    return [estimator, *(part for part in _settings(estimator).values() if hasattr(part, "fit"))]


def _has_part_from(estimator: Any, package: str) -> bool:
    return any(type(part).__module__.startswith(package) for part in _parts(estimator))


def _classifiers(estimator: Any) -> list[Any]:
    return [part for part in _parts(estimator) if hasattr(part, "predict")]


def _weight_keyword(estimator: Any) -> str | None:
    """The keyword under which `fit` takes sample weights for the whole model, if there is one."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = _weight_keyword(last)
        return inner and f"{name}__{inner}"
    # A calibrator takes weights, but keeps them to itself unless what it wraps does too.
    is_taken = all(has_fit_parameter(part, "sample_weight") for part in _classifiers(estimator))
    return "sample_weight" if is_taken else None


def _can_route(estimator: Any) -> bool:
    """Whether scikit-learn's metadata routing can take weights to every innermost classifier."""
    innermost = [part for part in _classifiers(estimator) if len(_classifiers(part)) == 1]
    return all(map(_takes_routed_weights, innermost))


def _takes_routed_weights(part: Any) -> bool:
    return hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight")


def _fit_weighted(estimator: Any, inputs: Any, labels: Any, weight: Floats) -> None:
    keyword = _weight_keyword(estimator)
    with config_context(enable_metadata_routing=keyword is None):
        for part in _parts(estimator) if keyword is None else []:
            if _takes_routed_weights(part):  # A scaler gets none, as under a keyword.
                part.set_fit_request(sample_weight=hasattr(part, "predict"))
            if hasattr(part, "set_score_request"):
                part.set_score_request(sample_weight=True)
            if hasattr(part, "estimator") and isinstance(getattr(part, "scoring", None), str):
                part.scoring = get_scorer(part.scoring).set_score_request(sample_weight=True)
        estimator.fit(inputs, labels, **{keyword or "sample_weight": weight})
