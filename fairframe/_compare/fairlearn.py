"""Fairlearn's methods as contenders. It is an optional extra, so it is imported on use."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing  # Documented, despite the underscore.

from fairframe._columns.parts import hold_out
from fairframe._compare.runs import Decisions, Split
from fairframe._errors import FairframeError, require
from fairframe._models.estimators import blaming_the_model, weight_parameter, weights_by_name

_MOMENTS = {
    "demographic_parity": "DemographicParity",
    "true_positive_rate_parity": "TruePositiveRateParity",
    "equalized_odds": "EqualizedOdds",
}
_PROTOTYPE_ROWS = 1_000  # Fairlearn's learner takes its gradient numerically, which is slow.


def require_installed(method: str, packages: tuple[str, ...]) -> None:
    for package in packages:
        if find_spec(package) is None:
            raise FairframeError(f"{method!r} needs {package}: pip install {package}")


def exponentiated_gradient(
    split: Split, constraints: str = "demographic_parity", difference_bound: float = 0.02
) -> Decisions:
    """Agarwal et al. (2018): a random mix of models, each trained under its own weights."""
    from fairlearn import reductions

    require(constraints in _MOMENTS, "constraints", constraints, f"one of {', '.join(_MOMENTS)}")
    estimator, train, test = _by_position(split)
    if (weights := weight_parameter(estimator)) is None:
        raise FairframeError("It needs a model whose fit takes sample_weight.")
    moment = getattr(reductions, _MOMENTS[constraints])(difference_bound=difference_bound)
    mix = reductions.ExponentiatedGradient(estimator, moment, sample_weight_name=weights)
    return Decisions(_fit(mix, train, split).predict(test, random_state=split.seed) == 1)


def threshold_optimizer(split: Split, constraints: str = "demographic_parity") -> Decisions:
    """Hardt et al. (2016), with thresholds fitted on the training rows, as Fairlearn does it."""
    from fairlearn.postprocessing import ThresholdOptimizer

    estimator, train, test = _by_position(split)
    rule = _fit(ThresholdOptimizer(estimator=estimator, constraints=constraints), train, split)
    return Decisions(
        rule.predict(test, sensitive_features=split.test.groups, random_state=split.seed) == 1
    )


def adversarial(split: Split, **options: Any) -> Decisions:
    """Zhang et al. (2018). The classifier is a small network, whatever `model` is."""
    from fairlearn.adversarial import AdversarialFairnessClassifier

    train, test = _as_numbers(split)
    settings = {"epochs": 10, "batch_size": 256, "shuffle": True} | options
    network = AdversarialFairnessClassifier(
        backend="torch",
        predictor_model=[50, "leaky_relu"],
        adversary_model=[8, "leaky_relu"],
        random_state=split.seed,
        **settings,
    )
    return Decisions(_fit(network, train, split).predict(test) == 1)


def prototypes(split: Split, **options: Any) -> Decisions:
    """Zemel et al. (2013). The prototypes themselves classify, whatever `model` is."""
    from fairlearn.preprocessing import PrototypeRepresentationLearner
    from sklearn.decomposition import PCA

    train, test = _as_numbers(split)
    axes = PCA(min(12, *train.shape), random_state=split.seed).fit(train)
    rows = hold_out(split.train.subgroups, None, min(1, _PROTOTYPE_ROWS / len(train)), split.seed)
    settings = {"n_prototypes": 5, "reconstruct_weight": 0.01, "max_iter": 50} | options
    learner = PrototypeRepresentationLearner(random_state=split.seed, **settings)
    return Decisions(
        _fit(learner, axes.transform(train), split, rows).predict(axes.transform(test)) == 1
    )


def _fit(estimator: Any, inputs: Any, split: Split, rows: Any = slice(None)) -> Any:
    labels = split.train.favorable.astype(int)
    with blaming_the_model("Fairlearn failed: {}."), weights_by_name():
        return estimator.fit(
            inputs[rows], labels[rows], sensitive_features=split.train.groups[rows]
        )


def _by_position(split: Split) -> tuple[Any, Any, Any]:
    """The model as one that takes row numbers, and those of each part.

    Fairlearn checks that its input is dense and numeric, though only the model ever reads it.
    """
    model, n = split.study.model, len(split.train)
    inputs = model.encoder(split.train.rows)(pl.concat([split.train.rows, split.test.rows]))
    look_up = FunctionTransformer(lambda rows: _safe_indexing(inputs, np.ravel(rows).astype(int)))
    positions = np.arange(n + len(split.test))[:, None]
    pipeline = Pipeline([("rows", look_up), ("model", model.unfitted())])
    return pipeline, positions[:n], positions[n:]


def _as_numbers(split: Split) -> tuple[Any, Any]:
    encode = replace(split.study.model, feed="numbers").encoder(split.train.rows)
    return encode(split.train.rows), encode(split.test.rows)
