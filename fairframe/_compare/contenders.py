"""Every way that `compare` has of getting decisions on a test part out of a training part.

Fairlearn is an optional extra, so it is imported on use.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin

from fairframe import _options as default
from fairframe._columns.amounts import Flags, Floats
from fairframe._columns.splitting import draw_test_rows, hold_out
from fairframe._decisions.api import fit_rule
from fairframe._decisions.methods import METHODS as RULES
from fairframe._decisions.methods import Costs
from fairframe._engines.engine import rebalanced
from fairframe._errors import FairframeError, require, suggestion
from fairframe._groups.targets import Target
from fairframe._groups.weights import WEIGHT_RULES
from fairframe._growth.methods import find_method
from fairframe._models.encoding import Encoding
from fairframe._models.estimators import Fitted, Model, blaming_the_model, top_share
from fairframe._options import require_choice, require_count
from fairframe._tables.table import Table, open_table
from fairframe._tune import SAMPLE, WEIGHTS, replaying
from fairframe._tune.folds import folds_of, judge
from fairframe._tune.goals import GOALS, Goal
from fairframe._tune.search import Search
from fairframe._tune.study import Study
from fairframe._tune.tuning import Tuning

_MOMENTS = ("demographic_parity", "true_positive_rate_parity", "equalized_odds")
_PROTOTYPE_ROWS = 1_000  # Fairlearn's learner takes its gradient numerically, which is slow.


class Decisions(NamedTuple):
    """What a method gives for the test rows."""

    selected: Flags
    scores: Floats | None = None
    rows_added: int = 0
    is_met: bool | None = None  # What `tune` said of its goal.
    proxies: tuple[str, ...] = ()  # The columns that were left out as such.


class Split:
    """One repeat's rows, as `split` deals them, with the work that several methods share.

    The census of the `whole` numbers the groups of both parts. `study` is of the training rows.
    """

    def __init__(self, whole: Study, repeat: int, test_size: float, select: float | None) -> None:
        self.whole, self.repeat, self.select = whole, repeat, select
        self.seed, rows = whole.job.seed + repeat, open_table(whole.cases.rows)
        is_test = draw_test_rows(rows, whole.job.spec, test_size, self.seed).to_numpy()
        self.train, self.test = whole.cases[~is_test], whole.cases[is_test]
        self.study = whole.on(self.train, self.seed)

    @cached_property
    def fitted(self) -> Fitted:
        return self.study.fit(self.train.rows)

    @cached_property
    def held_out_scores(self) -> Floats:
        """A model is too sure of its own training rows for a rule to be fitted on those scores."""
        return judge(folds_of(self.study), None).scores

    def require_any_share(self) -> None:
        """For a method that gives no scores, of which a set share could be accepted."""
        if self.select is not None:
            raise FairframeError("It settles how many are accepted, so it cannot keep to select.")

    def decided_by(self, fitted: Fitted, **findings: Any) -> Decisions:
        scores, selected = fitted.judge(self.test.rows, self.select, self.test.weights)
        return Decisions(selected, scores, **findings)


def _drop_sensitive(split: Split, proxies: tuple[str, ...] = ()) -> Decisions:
    model = replace(split.study.model, masked=(*split.study.model.sensitive, *proxies))
    fitted = model.fit(split.train.rows, split.train.favorable, split.train.weights)
    return split.decided_by(fitted, proxies=proxies)


def _drop_proxies(split: Split, n_proxies: int = 2) -> Decisions:
    """The columns that give most away about any sensitive one, by `Audit.proxies`."""
    require_count("n_proxies", n_proxies, least=1)
    found = split.study.audit(split.train, split.train.favorable).proxies(seed=split.seed)
    found = found.filter(pl.col("column").is_in(split.study.model.columns), pl.col("strength") > 0)
    ranked = found.sort("strength", descending=True, maintain_order=True)["column"]
    return _drop_sensitive(split, tuple(ranked.unique(maintain_order=True).head(n_proxies)))


def _reweigh(split: Split, target: Any = WEIGHT_RULES[0]) -> Decisions:
    goal = Target.of(target, split.study.job.spec.groups, WEIGHT_RULES)
    require(not goal.is_tuned, "target", target, "no tuned one. Compare the method 'tune' instead")
    return split.decided_by(split.study.using(WEIGHTS).fit_to(goal))


def _rebalance(
    method: Any, split: Split, target: Any = default.TARGET, **options: Any
) -> Decisions:
    table, spec = split.study.local, split.study.job.spec
    method, target = find_method(method, spec), Target.of(target, spec.groups)
    job = replace(split.study.job, method=method, target=target, **options)
    rows = rebalanced(table, replaying(job))
    return split.decided_by(split.study.fit(rows), rows_added=len(rows) - len(split.train))


def _tune(
    split: Split, sample: int | None = SAMPLE, using: Any = default.METHOD, **goal: Any
) -> Decisions:
    """`using` is the `method` of `tune`, since that word names the contender here."""
    study = split.study.using(using).sampled(sample)
    tuning = Tuning(Search(study, Goal.of(select=split.select, **goal)).run())
    return split.decided_by(tuning._fitted(), rows_added=tuning.changes["added"], is_met=tuning.met)


def _rule(method: str, split: Split, **costs: Any) -> Decisions:
    split.require_any_share()
    spec, score = split.study.job.spec, split.study.table.spare_name("score")

    def scored(rows: pl.DataFrame, scores: Floats) -> Table:
        names = default.as_names([*spec.names, spec.roles.weight or spec.outcome.name])
        return open_table(pl.DataFrame([*map(rows.get_column, names), pl.Series(score, scores)]))

    known = scored(split.train.rows, split.held_out_scores)
    rule = fit_rule(known, spec, score, method, Costs(**costs), split.seed)
    # A group with no training row has no threshold of its own, and keeps the model's decision.
    is_known = np.isin(split.test.groups, split.train.groups)
    scores, selected = split.fitted.judge(split.test.rows, None)
    new = scored(split.test.rows.filter(is_known), scores[is_known])
    selected[is_known] = rule._applied(new)["prediction"].to_numpy()
    return Decisions(selected)


def _parity(split: Split, **costs: Any) -> Decisions:
    """At a set share, each group's threshold is the one that gave that share in training."""
    if split.select is None:
        return _rule("parity", split, **costs)
    scores, selected = split.fitted.judge(split.test.rows, split.select, split.test.weights)
    standings = np.full(len(scores), 1 - split.select) + np.where(selected, 1e-9, -1e-9)
    for group in np.unique(split.train.groups):
        theirs = np.flatnonzero(split.train.groups == group)
        theirs = theirs[np.argsort(split.held_out_scores[theirs])]
        below = np.append(0, np.cumsum(split.train.shares[theirs]))
        is_member = split.test.groups == group
        places = np.searchsorted(split.held_out_scores[theirs], scores[is_member])
        standings[is_member] = below[places] / below[-1]
    return Decisions(top_share(standings, split.select, split.test.weights), standings)


def _exponentiated_gradient(
    split: Split, constraints: str = "demographic_parity", difference_bound: float = 0.02
) -> Decisions:
    """Agarwal et al. (2018): a random mix of models, each trained under its own weights."""
    from fairlearn import reductions

    require_choice("constraints", constraints, _MOMENTS)
    estimator, train, test = _by_position(split)
    if not split.study.model.takes_weights:
        raise FairframeError("It needs a model whose fit takes sample_weight.")
    moment = getattr(reductions, constraints.title().replace("_", ""))
    mix = reductions.ExponentiatedGradient(estimator, moment(difference_bound=difference_bound))
    return Decisions(_fit(mix, train, split).predict(test, random_state=split.seed) == 1)


def _threshold_optimizer(split: Split, constraints: str = "demographic_parity") -> Decisions:
    """Hardt et al. (2016), with thresholds fitted on the training rows, as Fairlearn does it."""
    from fairlearn.postprocessing import ThresholdOptimizer

    estimator, train, test = _by_position(split)
    rule = _fit(ThresholdOptimizer(estimator=estimator, constraints=constraints), train, split)
    decided = rule.predict(test, sensitive_features=split.test.groups, random_state=split.seed)
    return Decisions(decided == 1)


def _adversarial(split: Split, **options: Any) -> Decisions:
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


def _prototypes(split: Split, **options: Any) -> Decisions:
    """Zemel et al. (2013). The prototypes themselves classify, whatever `model` is."""
    from fairlearn.preprocessing import PrototypeRepresentationLearner
    from sklearn.decomposition import PCA

    train, test = _as_numbers(split)
    axes = PCA(min(12, *train.shape), random_state=split.seed).fit(train)
    rows = hold_out(split.train.subgroups, None, min(1, _PROTOTYPE_ROWS / len(train)), split.seed)
    settings = {"n_prototypes": 5, "reconstruct_weight": 0.01, "max_iter": 50} | options
    learner = PrototypeRepresentationLearner(random_state=split.seed, **settings)
    _fit(learner, axes.transform(train), split, rows)
    return Decisions(learner.predict(axes.transform(test)) == 1)


def _fit(estimator: Any, inputs: Any, split: Split, rows: Any = slice(None)) -> Any:
    split.require_any_share()
    if split.train.weights is not None:
        raise FairframeError("Fairlearn's methods take no weights.")
    labels, groups = split.train.favorable.astype(int), split.train.groups
    with blaming_the_model("Fairlearn failed: {}."), config_context(enable_metadata_routing=False):
        return estimator.fit(inputs[rows], labels[rows], sensitive_features=groups[rows])


class _ByPosition(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The model as one that takes row numbers, since Fairlearn wants dense, numeric input."""

    def __init__(self, model: Model, rows: pl.DataFrame) -> None:
        self.model, self.rows = model, rows

    def __sklearn_clone__(self) -> "_ByPosition":
        return _ByPosition(self.model, self.rows)

    def fit(self, places: Any, labels: Any, sample_weight: Any = None) -> "_ByPosition":
        rows = self.rows[np.ravel(places)]
        self.fitted_ = self.model.fit(rows, np.ravel(labels) == 1, sample_weight)
        return self

    def predict(self, places: Any) -> Any:
        return self.fitted_.predict(self.rows[np.ravel(places)]).astype(int)

    def predict_proba(self, places: Any) -> Floats:
        scores = self.fitted_.score(self.rows[np.ravel(places)])
        return np.column_stack([1 - scores, scores])


def _by_position(split: Split) -> tuple[_ByPosition, Any, Any]:
    """The model, and the row numbers of each part."""
    rows, n = pl.concat([split.train.rows, split.test.rows]), len(split.train)
    places = np.arange(rows.height)[:, None]
    return _ByPosition(split.study.model, rows), places[:n], places[n:]


def _as_numbers(split: Split) -> tuple[Any, Any]:
    model = split.study.model
    encoding = Encoding.learn(split.train.rows, model.numbers, model.categories, most=64)
    return encoding.dense(split.train.rows), encoding.dense(split.test.rows)


class Contender(NamedTuple):
    stage: str  # Where it acts: on nothing, the data, the model or the decisions.
    run: Callable[..., Decisions]
    options: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # Optional packages.


def _resampler(method: Any) -> Contender:
    return Contender("data", partial(_rebalance, method), ("target", "distance", "block_rows"))


_COSTS, _FAIRLEARN = ("cost_fp", "cost_fn", "equalize"), ("fairlearn",)
CONTENDERS = {
    "none": Contender("none", lambda split: split.decided_by(split.fitted)),
    "drop-sensitive": Contender("data", _drop_sensitive),
    "drop-proxies": Contender("data", _drop_proxies, ("n_proxies",)),
    "reweigh": Contender("data", _reweigh, ("target",)),
    **{name: _resampler(name) for name in default.METHODS},
    "tune": Contender("data", _tune, (*GOALS, "max_loss", "sample", "using")),
    **{name: Contender("decisions", partial(_rule, name), _COSTS) for name in RULES},
    "parity": Contender("decisions", _parity, _COSTS),
    "exponentiated-gradient": Contender(
        "model", _exponentiated_gradient, ("constraints", "difference_bound"), _FAIRLEARN
    ),
    "adversarial": Contender(
        "model", _adversarial, ("constraints", "alpha", "epochs"), (*_FAIRLEARN, "torch")
    ),
    "prototypes": Contender(
        "data", _prototypes, ("n_prototypes", "fairness_weight", "max_iter"), _FAIRLEARN
    ),
    "threshold-optimizer": Contender(
        "decisions", _threshold_optimizer, ("constraints",), _FAIRLEARN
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
    for package in found.needs:
        if find_spec(package) is None:
            raise FairframeError(f"{method!r} needs {package}: pip install {package}")
    return found._replace(run=partial(found.run, **options))
