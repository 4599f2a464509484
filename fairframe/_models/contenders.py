"""Every way that `compare` has of getting decisions on a test part out of a training part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from fairframe import _options as default
from fairframe._decisions.api import METHODS as RULES
from fairframe._decisions.api import thresholds
from fairframe._errors import FairframeError, require, suggestion
from fairframe._groups.reweigh import reweigh
from fairframe._learners.encoding import Floats
from fairframe._learners.estimators import Fitted, Flags
from fairframe._models import fairlearn
from fairframe._models.defaults import SAMPLE
from fairframe._models.folds import Folds
from fairframe._models.goals import GOALS, Goal
from fairframe._models.study import Numbers, Study
from fairframe._models.tune import tune_study
from fairframe._rebalance.api import rebalance

Outcome = tuple[Flags, int]  # The decisions on the test part, and the training rows gained.


@dataclass(frozen=True)
class Split:
    """One repeat's rows, with the work that several contenders share."""

    study: Study
    train: pl.DataFrame
    test: pl.DataFrame
    groups: tuple[Numbers, Numbers]  # Of the training rows and of the test rows.
    seed: int

    @cached_property
    def fitted(self) -> Fitted:
        return self.study.fit(self.train)

    @cached_property
    def held_out_scores(self) -> Floats:
        """A model is too sure of its own training rows for a rule to be fitted on those scores."""
        study = self.training_study()
        return Folds(study, None).judge(np.zeros(study.census.groups.height))[0]

    def training_study(self, **options: Any) -> Study:
        settings: dict[str, Any] = self.study.settings | {"seed": self.seed} | options
        return replace(Study.of(self.train, model="logistic", **settings), model=self.study.model)

    def trained_on(self, rows: pl.DataFrame) -> Outcome:
        return self.study.fit(rows).predict(self.test), rows.height - self.train.height


def _none(split: Split) -> Outcome:
    return split.fitted.predict(split.test), 0


def _drop_sensitive(split: Split) -> Outcome:
    blind = replace(split.study, model=replace(split.study.model, is_blind=True))
    return blind.fit(split.train).predict(split.test), 0


def _reweigh(split: Split, **options: Any) -> Outcome:
    # Under names of our own: the table may have a column called weight.
    keys = pl.DataFrame({"group": split.groups[0], "label": split.study.favorable(split.train)})
    if isinstance(options.get("target", ""), str | float | int):
        weights = reweigh(keys, "group", "label", categorical="group", **options)["weight"]
        return split.study.fit(split.train, weights.to_numpy()).predict(split.test), 0
    raise FairframeError("In a comparison, the target of reweigh is a rule or a ratio.")


def _rebalance(method: Any, split: Split, **options: Any) -> Outcome:
    settings = split.study.settings | options
    return split.trained_on(rebalance(split.train, method=method, seed=split.seed, **settings))


def _tune(
    split: Split, sample: int | None = SAMPLE, using: Any = default.METHOD, **goal: Any
) -> Outcome:
    study = split.training_study(method=using)
    return split.trained_on(tune_study(study, Goal.of(**goal), sample).data)


def _rule(method: str, split: Split, **options: Any) -> Outcome:
    label, scores = split.study.favorable(split.train), split.held_out_scores
    census = split.study.census  # An error may name a group, and two may read alike.
    names = census.names(pl.int_range(census.groups.height, eager=True))
    named = pl.Series([f"{name} (group {number})" for number, name in enumerate(names)])
    known = pl.DataFrame({"group": named[split.groups[0]], "label": label, "score": scores})
    rule = thresholds(
        known,
        "group",
        "label",
        score="score",
        method=method,
        seed=split.seed,
        **options,
    )
    new = pl.DataFrame({"group": named[split.groups[1]], "score": split.fitted.score(split.test)})
    # A group with no training row has no threshold of its own, and keeps the model's decision.
    is_known, selected = np.isin(split.groups[1], split.groups[0]), split.fitted.predict(split.test)
    selected[is_known] = rule.apply(new.filter(is_known))["prediction"].to_numpy()
    return selected, 0


@dataclass(frozen=True)
class Contender:
    stage: str  # Where it acts: on nothing, the data, the model or the decisions.
    run: Callable[..., Outcome]
    options: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # Optional packages.


def _resampler(method: Any) -> Contender:
    return Contender("data", partial(_rebalance, method), ("target", "distance", "block_rows"))


_COSTS, _FAIRLEARN = ("cost_fp", "cost_fn", "equalize"), ("fairlearn",)
CONTENDERS = {
    "none": Contender("none", _none),
    "drop-sensitive": Contender("data", _drop_sensitive),
    "reweigh": Contender("data", _reweigh, ("target",)),
    **{name: _resampler(name) for name in default.METHODS},
    "tune": Contender("data", _tune, (*GOALS, "sample", "using")),
    **{name: Contender("decisions", partial(_rule, name), _COSTS) for name in RULES},
    "exponentiated-gradient": Contender(
        "model", fairlearn.exponentiated_gradient, ("constraints", "difference_bound"), _FAIRLEARN
    ),
    "adversarial": Contender(
        "model", fairlearn.adversarial, ("constraints", "alpha", "epochs"), (*_FAIRLEARN, "torch")
    ),
    "prototypes": Contender(
        "data", fairlearn.prototypes, ("n_prototypes", "fairness_weight", "max_iter"), _FAIRLEARN
    ),
    "threshold-optimizer": Contender(
        "decisions", fairlearn.threshold_optimizer, ("constraints",), _FAIRLEARN
    ),
}


def find_contenders(methods: Any) -> dict[str, Contender]:
    """The `methods` option, by the name that results show, with each one's options bound."""
    if isinstance(methods, str) or callable(methods):
        methods = [methods]
    is_listed = isinstance(methods, list | tuple | Mapping) and len(methods) > 0
    require(is_listed, "methods", methods, "a list or a dict of one method or more")
    if not isinstance(methods, Mapping):
        methods = {getattr(method, "__name__", str(method)): method for method in methods}
    return {str(name): _find(entry) for name, entry in methods.items()}


def _find(entry: Any) -> Contender:
    options = dict(entry) if isinstance(entry, Mapping) else {"method": entry}
    method = options.pop("method", None)
    if not callable(method) and not (isinstance(method, str) and method in CONTENDERS):
        hint = suggestion(method, CONTENDERS)
        raise FairframeError(f"{method!r} is not a method that can be compared. {hint}")
    found = _resampler(method) if callable(method) else CONTENDERS[method]
    for name in options.keys() - set(found.options):
        hint = suggestion(name, found.options) if found.options else "It takes none."
        raise FairframeError(f"{name!r} is not an option of {method!r}. {hint}")
    fairlearn.require_installed(method, found.needs)
    return replace(found, run=partial(found.run, **options))
