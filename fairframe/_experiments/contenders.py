"""Every way that `compare` has of getting decisions on a test part out of a training part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from fairframe import _options as default
from fairframe._decisions.fitting import METHODS as RULES
from fairframe._decisions.fitting import fit_rule
from fairframe._decisions.rates import Costs
from fairframe._engines.engine import OneMachine
from fairframe._errors import FairframeError, require, suggestion
from fairframe._experiments import fairlearn
from fairframe._experiments.defaults import SAMPLE
from fairframe._experiments.folds import Folds
from fairframe._experiments.goals import GOALS, Goal
from fairframe._experiments.study import Numbers, Study
from fairframe._experiments.tune import tune_study
from fairframe._groups.targets import Target
from fairframe._groups.weights import WEIGHT_RULES, weighted
from fairframe._growth.methods import find_method
from fairframe._models.encoding import Floats
from fairframe._models.estimators import Fitted, Flags
from fairframe._tables.table import Table, open_table

Decisions = tuple[Flags, int]  # The decisions on the test part, and the training rows gained.


@dataclass(frozen=True)
class Split:
    """One repeat's rows, with the work that several contenders share."""

    study: Study  # Of the training rows.
    train: pl.DataFrame
    test: pl.DataFrame
    groups: tuple[Numbers, Numbers]  # Of the training rows and of the test rows.

    @property
    def seed(self) -> int:
        return self.study.job.seed

    @cached_property
    def fitted(self) -> Fitted:
        return self.study.fit(self.train)

    @cached_property
    def held_out_scores(self) -> Floats:
        """A model is too sure of its own training rows for a rule to be fitted on those scores."""
        return Folds(self.study, None).judge(np.zeros(len(self.study.census)))[0]

    def trained_on(self, rows: pl.DataFrame) -> Decisions:
        return self.study.fit(rows).predict(self.test), rows.height - self.train.height


def _none(split: Split) -> Decisions:
    return split.fitted.predict(split.test), 0


def _drop_sensitive(split: Split) -> Decisions:
    blind = replace(split.study, model=replace(split.study.model, is_blind=True))
    return blind.fit(split.train).predict(split.test), 0


def _reweigh(split: Split, target: Any = WEIGHT_RULES[0]) -> Decisions:
    table, spec = split.study.table, split.study.spec
    goal, name = Target.of(target, spec.groups, WEIGHT_RULES), table.spare_name(default.WEIGHT)
    weights = weighted(table, spec, goal, name)[name].to_numpy()
    return split.study.fit(split.train, weights).predict(split.test), 0


def _rebalance(
    method: Any, split: Split, target: Any = default.TARGET, **options: Any
) -> Decisions:
    table, spec = split.study.table, split.study.spec
    method, target = find_method(method, spec), Target.of(target, spec.groups)
    job = replace(split.study.job, method=method, target=target, **options)
    return split.trained_on(OneMachine(table).rebalance(job))


def _tune(
    split: Split, sample: int | None = SAMPLE, using: Any = default.METHOD, **goal: Any
) -> Decisions:
    study = split.study
    study = replace(study, job=replace(study.job, method=find_method(using, study.spec)))
    return split.trained_on(tune_study(study, Goal.of(**goal), sample).data)


def _rule(method: str, split: Split, **costs: Any) -> Decisions:
    spec, score = split.study.spec, split.study.table.spare_name("score")

    def scored(rows: pl.DataFrame, scores: Floats) -> Table:
        return open_table(
            pl.DataFrame([*map(rows.get_column, spec.names), pl.Series(score, scores)])
        )

    known = scored(split.train, split.held_out_scores)
    rule = fit_rule(known, spec, score, method, Costs(**costs), split.seed)
    # A group with no training row has no threshold of its own, and keeps the model's decision.
    is_known, selected = np.isin(split.groups[1], split.groups[0]), split.fitted.predict(split.test)
    new = scored(split.test.filter(is_known), split.fitted.score(split.test)[is_known])
    selected[is_known] = rule._applied(new)["prediction"].to_numpy()
    return selected, 0


@dataclass(frozen=True)
class Contender:
    stage: str  # Where it acts: on nothing, the data, the model or the decisions.
    run: Callable[..., Decisions]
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
