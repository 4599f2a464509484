"""Cross-validation of some pulls: change each fold's table, train, and judge on real rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from fairframe._columns.parts import deal_folds
from fairframe._errors import FairframeError
from fairframe._groups.outcome import group_of
from fairframe._growth.driver import grow_frame
from fairframe._growth.job import Job
from fairframe._growth.picks import new_labels
from fairframe._growth.traits import Traits
from fairframe._models.encoding import Floats
from fairframe._models.estimators import Fitted, Flags, Model
from fairframe._models.unread import unread_columns
from fairframe._options import DISTANCE
from fairframe._tune import replaying
from fairframe._tune.guide import Chances, Guide
from fairframe._tune.replay import Pulls, Replay, turn
from fairframe._tune.study import Cases, Numbers, Study

LARGE_TABLE = 24_000  # Half of so many rows train nearly the same model as two thirds would.
_DRAWS = "_ff_draws"


class Judged(NamedTuple):
    """Each row's score and decision, from the model that saw neither it nor its offspring."""

    scores: Floats
    selected: Flags


@dataclass(frozen=True)
class _DrawsColumn:
    """A lesson whose draws are known already."""

    labels: pl.Series

    def draws(self, rows: pl.DataFrame) -> Numbers:
        return rows.get_column(_DRAWS).to_numpy()

    def turned(self, rows: pl.DataFrame, draws: Numbers, subgroups: Numbers) -> pl.DataFrame:
        return turn(rows, draws, subgroups, self.labels)

    def plan(self, relabels: bool) -> pl.DataFrame:
        raise NotImplementedError


@dataclass
class Fold:
    study: Study
    training: Cases
    held_out: Cases

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model holds closures, and can be trained again."""
        return {name: value for name, value in vars(self).items() if name != "as_it_is"}

    @cached_property
    def as_it_is(self) -> Fitted:
        return self.study.model.fit(self.training.rows, self.training.favorable)

    def guided(self, model: Model, by_label: bool) -> tuple[Chances, Chances]:
        """The chances of the training rows and of the others, by a guide that saw the former."""
        rows, subgroups = self.training.rows, self.training.subgroups
        guide = Guide.learn(rows, subgroups, len(self.study.census), model, by_label)
        first, second = (
            guide.chances(part.rows, group_of(part.subgroups))
            for part in (self.training, self.held_out)
        )
        return first, second

    def taught(self, draws: Numbers) -> Fitted:
        """The model of the table that `rebalance` would make of the training rows."""
        study, rows, subgroups = self.study, self.training.rows, self.training.subgroups
        if not draws.any():
            return self.as_it_is
        if study.job.method.relabels:
            return study.model.fit(
                rows, self.training.favorable ^ (new_labels(draws, subgroups) != 0)
            )
        lesson = _DrawsColumn(study.census.usual_labels().alias(study.census.outcome.name))
        marked = rows.with_columns(pl.Series(_DRAWS, draws))
        new_rows = grow_frame(study.job, self._traits, marked, subgroups, replay=lesson)
        return study.fit(pl.concat([rows, study.own_columns(new_rows)]))

    @cached_property
    def _traits(self) -> Traits:
        """HVDM learns from the labels, and so must not see those that are held out."""
        study = self.study
        if study.job.distance == DISTANCE:
            return study.traits
        part = study.on(self.training, study.job.seed)
        return part.job.with_distance(study.traits, part.table, part.census)


class Folds:
    """A study's rows, each held out of one fold."""

    def __init__(self, study: Study, sample: int | None, by_label: bool = False) -> None:
        """`by_label` is for the guides."""
        self.study, self.cases = study, study.cases(sample)
        cases, self._by_label = self.cases, by_label
        self._drawn: dict[Pulls, list[Numbers]] = {}
        n_folds = 2 if len(cases) >= LARGE_TABLE else 3
        homes = deal_folds(cases.subgroups, cases.people, n_folds, study.job.seed)
        self._folds = [Fold(study, cases[homes != n], cases[homes == n]) for n in range(n_folds)]
        self._places = np.argsort(np.argsort(homes, kind="stable"))
        for fold in self._folds:
            if len(np.unique(fold.training.favorable)) < 2 or not len(fold.held_out):
                raise FairframeError(
                    f"Cross-validation needs at least {n_folds} people of each label. "
                    "Use more rows or a larger sample, or call rebalance instead."
                )

    def __len__(self) -> int:
        return len(self._folds)

    @property
    def no_pulls(self) -> Pulls:
        return Pulls(np.zeros(2 * len(self.study.census)))

    @cached_property
    def model(self) -> Model:
        """The study's model, without the columns that it takes no notice of."""
        model, fold = self.study.model, self._folds[0]
        unread = unread_columns(model, fold.as_it_is, fold.training.rows, fold.held_out.rows)
        return model.without(unread)

    @cached_property
    def chances(self) -> Chances:
        """Those of every row, from the guide that did not see it."""
        parts = [held_out for _, held_out in self._guided]
        return Chances(
            np.concatenate([part.favorable for part in parts])[self._places],
            sparse.vstack([part.subgroups for part in parts], format="csr")[self._places],
        )

    def job(self, pulls: Pulls) -> Job:
        """The study's, with some pulls as its target."""
        study, label = self.study, self.study.census.outcome.name
        hidden = [
            name for name in study.table.schema if name in self.model.hidden and name != label
        ]
        return replaying(replace(study.job, target=pulls.as_target(study.census, hidden)))

    def replay(self, pulls: Pulls) -> Replay:
        """What some pulls do to the whole table."""
        study, job = self.study, self.job(pulls)
        return Replay.learn(study.table, job, study.census, study.roles)

    def changed(self, pulls: Pulls) -> float:
        """For each real row, how many are added or, by a method that adds none, relabeled."""
        if not pulls:
            return 0
        draws = np.concatenate(self._draws(pulls))
        subgroups = np.concatenate([fold.training.subgroups for fold in self._folds])
        changes = new_labels(draws, subgroups) if self.study.job.method.relabels else draws
        return float(np.abs(changes).mean())

    def judge(self, pulls: Pulls, select: float | None) -> Judged:
        """Train on each fold's table under the pulls, or as it is."""
        if not pulls:
            models = [fold.as_it_is for fold in self._folds]
        else:
            models = list(map(Fold.taught, self._folds, self._draws(pulls)))
        parts = [
            fitted.judge(fold.held_out.rows, select)
            for fold, fitted in zip(self._folds, models, strict=True)
        ]
        return Judged(*(np.concatenate(part)[self._places] for part in zip(*parts, strict=True)))

    def _draws(self, pulls: Pulls) -> list[Numbers]:
        if pulls not in self._drawn:
            self._drawn[pulls] = [pulls.fitted_to(own).draws(own) for own, _ in self._guided]
        return self._drawn[pulls]

    @cached_property
    def _guided(self) -> list[tuple[Chances, Chances]]:
        return [fold.guided(self.model, self._by_label) for fold in self._folds]
