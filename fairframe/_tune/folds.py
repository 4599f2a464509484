"""Cross-validation: each row is judged by a model that did not train on it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairframe._columns.amounts import Flags, Floats
from fairframe._columns.splitting import deal_folds
from fairframe._errors import FairframeError
from fairframe._models.estimators import Fitted
from fairframe._models.threads import at_once
from fairframe._options import MODELS
from fairframe._tune.membership import Cases
from fairframe._tune.study import Study

_LARGE_TABLE = 24_000  # Half of so many rows train nearly the same model as two thirds would.


class Fold(NamedTuple):
    study: Study
    training: Cases
    is_held_out: Flags


def folds_of(study: Study) -> list[Fold]:
    """Each case is held out of one."""
    cases = study.cases
    n_folds = 2 if len(cases) >= _LARGE_TABLE else 3
    homes = deal_folds(cases.subgroups, cases.people, n_folds, study.job.seed)
    scale = study.census.n_rows / len(cases) * n_folds / (n_folds - 1)
    study = replace(study, model=replace(study.model, scale=scale))
    folds = [Fold(study, cases[homes != n], homes == n) for n in range(n_folds)]
    if any(len(np.unique(f.training.favorable)) < 2 or not f.is_held_out.any() for f in folds):
        raise FairframeError(
            f"Cross-validation needs at least {n_folds} people of each label. "
            "Use more rows or a larger sample, or call rebalance instead."
        )
    return folds


class Judged(NamedTuple):
    scores: Floats  # Of each case, by the model of the fold that holds it out.
    selected: Flags
    own_rates: Floats  # Those that the models give their own training rows.


def judge(
    folds: list[Fold], select: float | None, train: Callable[[int], Fitted] | None = None
) -> Judged:
    """`train` gives the model of a fold's place. By default that is a plain one."""
    study, cases = folds[0].study, folds[0].study.cases
    scores, selected = np.zeros(len(cases)), np.zeros(len(cases), dtype=bool)

    def judge_one(place: int) -> Floats:
        _, training, places = folds[place]
        model, held_out = train(place) if train else study.fit(training.rows), cases[places]
        scores[places], selected[places] = model.judge(held_out.rows, select, held_out.weights)
        return rates_of(model, study, training, select) if train else np.zeros(1)

    # The caller's model may not be safe on threads.
    own_rates = list((at_once if study.model.feed in MODELS else map)(judge_one, range(len(folds))))
    return Judged(scores, selected, np.mean(own_rates, axis=0))


def rates_of(model: Fitted, study: Study, cases: Cases, select: float | None) -> Floats:
    """Those of the study's `Membership`, as a model decides some cases."""
    return model.judge(cases.rows, select, cases.weights)[1] @ study.membership.members(cases)
