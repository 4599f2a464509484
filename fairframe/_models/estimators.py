"""The `model` option, made to fit and predict on Polars frames."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit
from sklearn import config_context, preprocessing
from sklearn.base import clone, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fairframe._columns.roles import Roles
from fairframe._errors import FairframeError, listing, require
from fairframe._groups.group_set import folded
from fairframe._groups.spec import Spec
from fairframe._models.containers import Container, as_polars
from fairframe._models.encoding import Encoding, Floats
from fairframe._options import MODELS, require_choice

Flags = NDArray[np.bool_]
Encode = Callable[[pl.DataFrame], Any]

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
_MODEL_FAILED = (
    "The model failed: {}. It is given every column but the label, ignored columns, identifiers "
    "and, with blind=True, the sensitive columns; name an identifier in keep to pass it on."
)
_READS_COLUMNS = (
    ColumnTransformer,
    preprocessing.FunctionTransformer,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.TargetEncoder,
)


def make_model(
    model: Any, spec: Spec, roles: Roles, *, seed: int = 0, container: Container = as_polars
) -> "Model":
    """`"logistic"`, `"boosting"` or a scikit-learn classifier, for a table with these roles.

    A pipeline that picks or encodes columns itself is given a frame, in the caller's `container`.
    Any other estimator is given numbers. None sees the label, an identifier or an ignored column.
    """
    if isinstance(model, str):
        require_choice("model", model, MODELS)
        feed, estimator = model, clone(_BUILT_IN[model])
    else:
        fits = not isinstance(model, type) and all(
            hasattr(model, name) for name in ("fit", "predict", "get_params", "__sklearn_tags__")
        )
        expected = '"logistic", "boosting", or a scikit-learn classifier or pipeline'
        require(fits and not is_regressor(model), "model", model, expected)
        estimator = clone(model)
        feed = "frame" if _reads_columns(estimator) else "numbers"
    settings = estimator.get_params()
    unseeded = [n for n in settings if n.endswith("random_state") and settings[n] is None]
    estimator.set_params(**dict.fromkeys(unseeded, seed % 2**32))
    categories = (*roles.categories, *(key.name for key in spec.groups.keys if not key.edges))
    hidden = (spec.outcome.name, *roles.identifiers, *roles.ignored)
    sensitive = tuple(spec.groups.names)
    return Model(estimator, feed, container, roles.numbers, categories, sensitive, hidden)


@dataclass(frozen=True)
class Model:
    """An unfitted estimator, and the columns that it learns from."""

    estimator: Any
    feed: str  # A key of `_FEEDS`, or "frame".
    container: Container
    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    sensitive: tuple[str, ...]
    hidden: tuple[str, ...]
    masked: tuple[str, ...] = ()  # Given, since a pipeline may ask for them by name, but constant.

    @property
    def seen(self) -> tuple[str, ...]:
        """The sensitive columns that it is given."""
        return tuple(name for name in self.sensitive if name not in self.hidden)

    @property
    def is_category(self) -> list[bool]:
        """For each column of `Encoding.codes`."""
        return [False] * len(self.numbers) + [True] * len(self.categories)

    def without(self, names: Collection[str]) -> "Model":
        """The same model, never given these columns."""
        numbers, categories = (
            tuple(name for name in kind if name not in names)
            for kind in (self.numbers, self.categories)
        )
        if not numbers and not categories:
            raise FairframeError(f"Without {listing(names)}, no column is left to learn from.")
        return replace(self, numbers=numbers, categories=categories, hidden=(*self.hidden, *names))

    def unfitted(self) -> Any:
        """A fresh copy of the estimator, for what `encoder` gives."""
        own = {"categorical_features": self.is_category} if self.feed == "boosting" else {}
        return clone(self.estimator).set_params(**own)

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
        with blaming_the_model(), weights_by_name() if options else nullcontext():
            estimator = self.unfitted().fit(inputs, favorable.astype(int), **options)
        return Fitted(estimator, encode, is_built_in=self.feed in MODELS)

    def encoder(self, training: pl.DataFrame) -> Encode:
        """What turns rows into the estimator's input. It learns from `training` alone."""
        names = [name for name in training.columns if name not in self.hidden]
        first = training[:1]

        def visible(rows: pl.DataFrame) -> pl.DataFrame:
            columns = {name: rows.get_column(name) for name in names}
            for name, column in columns.items():
                is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
                if name in self.masked:
                    columns[name] = first.get_column(name).new_from_index(0, rows.height)
                elif name in self.sensitive and is_text and self.feed in _FEEDS:
                    columns[name] = folded(column)
            return pl.DataFrame(columns)

        if self.feed not in _FEEDS:
            return lambda rows: self.container(visible(rows))
        as_matrix, most = _FEEDS[self.feed]
        encoding = Encoding.learn(visible(training), self.numbers, self.categories, most)
        return lambda rows: as_matrix(encoding, visible(rows))


@dataclass(frozen=True)
class Fitted:
    estimator: Any
    encode: Encode
    is_built_in: bool

    def judge(self, rows: pl.DataFrame, select: float | None) -> tuple[Floats, Flags]:
        """Each row's score and decision: the model's own, or that for the top share `select`."""
        scores = self.score(rows)
        if select is not None:
            return scores, top_share(scores, select)
        # A user's model may have a threshold of its own.
        return scores, scores > 0.5 if self.is_built_in else self.predict(rows)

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


def top_share(scores: Floats, share: float) -> Flags:
    """The highest scores. Ties at the cut fall by lot, so that the share is the one asked for."""
    lots = np.random.default_rng(0).random(len(scores))
    is_top = np.zeros(len(scores), dtype=bool)
    is_top[np.lexsort((lots, -scores))[: round(share * len(scores))]] = True
    return is_top


def weights_by_name() -> AbstractContextManager[None]:
    """With metadata routing on, scikit-learn refuses the keyword of `weight_parameter`."""
    return config_context(enable_metadata_routing=False)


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
