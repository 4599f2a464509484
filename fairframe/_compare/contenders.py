"""Every way that `compare` has of getting decisions on a test part out of a training part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fairframe import _options as default
from fairframe._compare import fairlearn
from fairframe._compare.runs import Decisions, Split
from fairframe._decisions.api import fit_rule
from fairframe._decisions.methods import METHODS as RULES
from fairframe._decisions.methods import Costs
from fairframe._engines.engine import OneMachine
from fairframe._errors import FairframeError, require, suggestion
from fairframe._groups.targets import Target
from fairframe._groups.weights import WEIGHT_RULES, weighted
from fairframe._growth.methods import find_method
from fairframe._models.encoding import Floats
from fairframe._models.estimators import top_share
from fairframe._options import require_count
from fairframe._tables.table import Table, open_table
from fairframe._tune import SAMPLE, replaying
from fairframe._tune.api import tune_study
from fairframe._tune.goals import GOALS, Goal


def _none(split: Split) -> Decisions:
    return split.decided_by(split.fitted)


def _drop_sensitive(split: Split) -> Decisions:
    return _masking(split, split.study.model.sensitive)


def _drop_proxies(split: Split, n_proxies: int = 2) -> Decisions:
    """The columns that give most away about any sensitive one, by `Audit.proxies`."""
    require_count("n_proxies", n_proxies, least=1)
    model = split.study.model
    found = split.study.audit(split.train, split.train.favorable).proxies(seed=split.seed)
    found = found.filter(
        pl.col("column").is_in([*model.numbers, *model.categories]), pl.col("strength") > 0
    )
    ranked = found.sort("strength", descending=True, maintain_order=True)["column"]
    proxies = tuple(ranked.unique(maintain_order=True).head(n_proxies))
    return _masking(split, (*model.sensitive, *proxies))._replace(proxies=proxies)


def _masking(split: Split, names: tuple[str, ...]) -> Decisions:
    model = replace(split.study.model, masked=names)
    return split.decided_by(model.fit(split.train.rows, split.train.favorable))


def _reweigh(split: Split, target: Any = WEIGHT_RULES[0]) -> Decisions:
    table, spec = split.study.table, split.study.job.spec
    goal, name = Target.of(target, spec.groups, WEIGHT_RULES), table.spare_name(default.WEIGHT)
    weights = weighted(table, spec, goal, name)[name].to_numpy()
    return split.decided_by(split.study.fit(split.train.rows, weights))


def _rebalance(
    method: Any, split: Split, target: Any = default.TARGET, **options: Any
) -> Decisions:
    table, spec = split.study.table, split.study.job.spec
    method, target = find_method(method, spec), Target.of(target, spec.groups)
    job = replace(split.study.job, method=method, target=target, **options)
    return split.trained_on(OneMachine(table).rebalance(replaying(job)))


def _tune(
    split: Split, sample: int | None = SAMPLE, using: Any = default.METHOD, **goal: Any
) -> Decisions:
    study = split.study
    study = replace(study, job=replace(study.job, method=find_method(using, study.job.spec)))
    tuning = tune_study(study, Goal.of(split.select, **goal), sample)
    return split.trained_on(tuning.data)._replace(is_met=tuning.met)


def _rule(method: str, split: Split, **costs: Any) -> Decisions:
    spec, score = split.study.job.spec, split.study.table.spare_name("score")

    def scored(rows: pl.DataFrame, scores: Floats) -> Table:
        columns = [*map(rows.get_column, spec.names), pl.Series(score, scores)]
        return open_table(pl.DataFrame(columns))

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
    scores, selected = split.fitted.judge(split.test.rows, split.select)
    standings = np.full(len(scores), 1 - split.select) + np.where(selected, 1e-9, -1e-9)
    for group in np.unique(split.train.groups):
        known = np.sort(split.held_out_scores[split.train.groups == group])
        is_member = split.test.groups == group
        standings[is_member] = np.searchsorted(known, scores[is_member]) / len(known)
    return Decisions(top_share(standings, split.select), standings)


@dataclass(frozen=True)
class Contender:
    stage: str  # Where it acts: on nothing, the data, the model or the decisions.
    run: Callable[..., Decisions]
    options: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # Optional packages.
    ranks: bool = True  # Whether it gives scores, of which any share can be accepted.

    def decide(self, split: Split) -> Decisions:
        if split.select is not None and not self.ranks:
            raise FairframeError("It settles how many are accepted, so it cannot keep to select.")
        return self.run(split)


def _resampler(method: Any) -> Contender:
    return Contender("data", partial(_rebalance, method), ("target", "distance", "block_rows"))


def _fairlearns(stage: str, run: Any, *options: str, also: tuple[str, ...] = ()) -> Contender:
    return Contender(stage, run, options, ("fairlearn", *also), ranks=False)


_COSTS = ("cost_fp", "cost_fn", "equalize")
CONTENDERS = {
    "none": Contender("none", _none),
    "drop-sensitive": Contender("data", _drop_sensitive),
    "drop-proxies": Contender("data", _drop_proxies, ("n_proxies",)),
    "reweigh": Contender("data", _reweigh, ("target",)),
    **{name: _resampler(name) for name in default.METHODS},
    "tune": Contender("data", _tune, (*GOALS, "max_loss", "sample", "using")),
    **{name: Contender("decisions", partial(_rule, name), _COSTS, ranks=False) for name in RULES},
    "parity": Contender("decisions", _parity, _COSTS),
    "exponentiated-gradient": _fairlearns(
        "model", fairlearn.exponentiated_gradient, "constraints", "difference_bound"
    ),
    "adversarial": _fairlearns(
        "model", fairlearn.adversarial, "constraints", "alpha", "epochs", also=("torch",)
    ),
    "prototypes": _fairlearns(
        "data", fairlearn.prototypes, "n_prototypes", "fairness_weight", "max_iter"
    ),
    "threshold-optimizer": _fairlearns("decisions", fairlearn.threshold_optimizer, "constraints"),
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
