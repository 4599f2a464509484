"""The search of `tune`: aim, train on the tables that the aim gives, measure, and correct.

Each fold makes its table just as a replay of the targets would, from its own training rows. So a
trial judges the whole procedure, on real rows that neither the guide nor the model saw.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fairframe._columns.amounts import Flags, Floats
from fairframe._columns.splitting import deal_folds
from fairframe._errors import FairframeError, FairframeWarning
from fairframe._groups.targets import Target
from fairframe._growth.driver import grow_frame
from fairframe._growth.picks import new_labels
from fairframe._growth.traits import Traits
from fairframe._models.estimators import Fitted
from fairframe._tune import MASSAGE, ROWS, WEIGHTS
from fairframe._tune.evidence import Trial
from fairframe._tune.goals import Goal
from fairframe._tune.guide import Features, Rule
from fairframe._tune.membership import Cases
from fairframe._tune.replay import DECIMALS, Replay, TunedFor, guide_cases
from fairframe._tune.solver import Aim, Steering
from fairframe._tune.study import Study

_MOST_TRIALS = 7  # With the table as it is. More gain next to nothing.
_LARGE_TABLE = 24_000  # Half of so many rows train nearly the same model as two thirds would.
# Of a rule's step, a model is taken to follow so much. Beyond these, it is noise or a cliff.
_LEAST_FOLLOWING, _MOST_FOLLOWING = 0.45, 3
_NEAR = 0.6  # In standard errors. A model that is fairer than its aim by more pays too much.
_STEPS = 8  # Under a limit, from the table as it is to the goal. As many lead on to parity.
_LEAST_PROGRESS = 0.25  # Of the way to a goal that is missed. Less is not worth changing a table.
EVEN = Target("overall")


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


def judge(
    folds: list[Fold], select: float | None, models: Sequence[Fitted] = ()
) -> tuple[Floats, Flags]:
    """Each case's score and decision, by its fold's model. By default those are plain ones."""
    study = folds[0].study
    scores, selected = np.zeros(len(study.cases)), np.zeros(len(study.cases), dtype=bool)
    models = models or [study.fit(fold.training.rows) for fold in folds]
    for fold, model in zip(folds, models, strict=True):
        cases, places = study.cases[fold.is_held_out], fold.is_held_out
        scores[places], selected[places] = model.judge(cases.rows, select, cases.weights)
    return scores, selected


class Search:
    """`trials` starts with the table as it is. `obstacle` names any limit that held it back."""

    def __init__(self, study: Study, goal: Goal) -> None:
        study.job.method.require_tunable()
        if study.by_weights and not study.model.takes_weights:
            raise FairframeError(f"method={WEIGHTS!r} needs a model whose fit takes sample_weight.")
        self.study, self.goal = replace(study, rates=goal.rates), goal
        self.folds, self.obstacle = folds_of(self.study), ""
        self.chosen = Trial(study, goal, study.cases, *judge(self.folds, goal.select))
        self.trials = [self.chosen]
        membership = self.folds[0].study.membership
        self._members, self._sizes = membership.members(study.cases), membership.sizes(study.cases)
        self._replays: dict[Trial, Replay] = {}

    def run(self, tick: Callable[[], object] = tuple) -> "Search":
        """Settle which trial is `chosen`. `tick` is called after each."""
        first, spends_all = self.trials[0], self.goal.spends_all
        if first.unfairness == np.inf or (first.verdict.has_margin and not spends_all):
            return self
        if not spends_all:
            for trial in self._to_the_goal():
                self.trials.append(trial)
                tick()
            self.chosen = self._best()
        if spends_all or self.obstacle or not self._is_allowed(self.chosen):
            # The steps are the same under any limit, so a looser one can only add to the choice.
            for trial in self._climb(np.arange(1, 2 * _STEPS if spends_all else _STEPS) / _STEPS):
                self.trials.append(trial)
                tick()
                if not any(map(self._is_allowed, self.trials[-2:])):  # One alone may be noise.
                    break
            self.chosen = min(filter(self._is_allowed, self.trials), key=lambda t: t.unfairness)
        return self

    @cached_property
    def features(self) -> Features:
        """The model's columns, less those that it takes no notice of."""
        model, breakdown, fold = self.study.model, self.study.breakdown, self.folds[0]
        others = self.study.cases.rows.filter(fold.is_held_out)
        model = model.without(model.unread(fold.training.rows, fold.training.favorable, others))
        probabilities = {*breakdown.chances.columns.values()} if breakdown.chances else set()
        seen, groups = set(model.seen), set(breakdown.recorded.names)
        return Features(model.numbers, model.categories, seen >= groups, seen >= probabilities)

    @property
    def seen(self) -> list[str]:
        """The sensitive columns that the model reads."""
        return [name for name in self.study.model.sensitive if name in self.features.columns]

    def replay(self, trial: Trial) -> Replay:
        """What a trial's aim does to the whole table."""
        if trial not in self._replays:
            study, goal = self.study, self.goal
            aim = trial.aim or Aim(goal.allowance, 1, self._threshold, 0 * self._sizes)
            tuned = TunedFor(
                *(goal, self.features, study.compared, self.study.way),
                *(aim.allowance, aim.caution, aim.threshold),
                n_rows=len(study.cases),
                is_met=trial.verdict.is_sure,
                is_changed=trial.aim is not None,
                stand_in="logistic" if study.model.is_linear else "boosting",
            )
            # The rows that a later replay of this table would draw, so that both give the same.
            cases = guide_cases(study.table, study.census, tuned.n_rows, study.breakdown)
            by_rate = np.stack([aim.misses, self._sizes]).round(DECIMALS)
            steering = Steering(replace(study, cases=cases), cases, goal, self.features, by_rate[1])
            self._replays[trial] = Replay.of(steering, tuned, by_rate)
        return self._replays[trial]

    def other_aims(self) -> Iterator[Trial]:
        """Weaker and stronger aims than the goal, which show what each step costs."""
        has_climbed = self.obstacle or self.goal.spends_all
        return self._climb([] if has_climbed or not self.chosen.aim else [0.25, 0.5, 0.75, 1.5])

    def _to_the_goal(self) -> Iterator[Trial]:
        """Correct the misses until the model lands where it is aimed, whatever that costs."""
        aim = Aim(self.goal.allowance, 1, self._threshold, self._misses(self.trials[0]))
        while len(self.trials) < _MOST_TRIALS and (trial := self._aimed(aim)):
            yield trial
            surprise = self._misses(trial) - aim.misses
            rates, steering = trial.selected @ self._members, self._steerings[0]
            overshoot = steering.spread(rates - surprise) - steering.spread(rates)
            if trial.verdict.has_margin and overshoot <= _NEAR * steering.noise(rates):
                return
            aim = replace(aim, misses=aim.misses + surprise / self._following())
        # A model whose scores hardly differ, but by group, tips over at the least push. Only equal
        # base rates leave it level.
        can_even = self.study.way != MASSAGE and self.study.breakdown.chances is None
        if can_even and not self.obstacle and not any(t.verdict.has_margin for t in self.trials):
            yield self._evened()

    def _best(self) -> Trial:
        """The cheapest that meets the goal. Or else the fairest, if it went far enough."""
        first = self.trials[0]
        safe = [trial for trial in self.trials if trial.verdict.has_margin]
        if good := safe or [trial for trial in self.trials if trial.verdict.holds]:
            return min(good, key=lambda trial: trial.loss)
        fairest = min(self.trials, key=lambda trial: trial.unfairness)
        left, whole = (trial.unfairness - self.goal.allowance for trial in (fairest, first))
        is_worth_it = self.goal.max_loss is not None or left <= (1 - _LEAST_PROGRESS) * whole
        return fairest if is_worth_it else first

    def _climb(self, strengths: Iterable[float]) -> Iterator[Trial]:
        """A trial at each strength, where 0 is the table as it is, 1 the goal and 2 parity."""
        last, allowance = self.trials[0], self.goal.allowance
        start = max(last.unfairness, allowance)
        for strength in map(float, strengths):
            aimed = float(np.interp(strength, [0, 1, 2], [start, allowance, 0]))
            trial = self._aimed(Aim(aimed, min(strength, 1), self._threshold, self._misses(last)))
            if trial is None:
                return
            yield (last := trial)

    def _aimed(self, aim: Aim) -> Trial | None:
        """None if the table would grow too large."""
        aim = replace(aim, misses=aim.misses.round(DECIMALS))
        rules, rates = zip(*(steering.rule(aim) for steering in self._steerings), strict=True)
        parts, changed, way = list(zip(self._steerings, rules, strict=True)), 0.0, self.study.way
        for steering, rule in parts if way != WEIGHTS else []:
            draws = rule.draws(steering.guesses)
            changes = draws if way == ROWS else new_labels(draws, steering.cases.subgroups)
            changed += np.abs(changes).mean() / len(parts)
        if way == ROWS and changed > self.study.job.max_growth:
            self.obstacle = "max_growth"
            return None
        models = [self._trained(steering, rule) for steering, rule in parts]
        return self._judged(models, aim=aim, rule_rates=np.mean(rates, axis=0), changed=changed)

    def _trained(self, steering: Steering, rule: Rule) -> Fitted:
        """The model of the table that a replay would make of a fold's training rows."""
        study, cases = steering.study, steering.cases
        if study.by_weights:
            own = 1 if cases.weights is None else cases.weights
            return study.fit(cases.rows, own * rule.weights(steering.guesses, cases.favorable))
        draws = rule.draws(steering.guesses)
        if study.way == MASSAGE:
            is_turned = new_labels(draws, cases.subgroups) != 0
            return study.model.fit(cases.rows, cases.favorable ^ is_turned, cases.weights)
        replay, parents = Replay.on(steering, rule), cases[draws != 0]
        new = grow_frame(study.job, self._traits, parents.rows, parents.subgroups, replay=replay)
        return study.fit(pl.concat([cases.rows, new]))

    def _evened(self) -> Trial:
        """The trial of giving every group the table's own ratio of labels, as `rebalance` does."""
        study = replace(self.folds[0].study, job=replace(self.study.job, max_growth=np.inf))
        with warnings.catch_warnings(action="ignore", category=FairframeWarning):
            parts = [study.on(fold.training, study.job.seed) for fold in self.folds]
            models = [part.fit_to(EVEN) for part in parts]
        added = 0 if study.by_weights else int(EVEN.plan(study.census)["add"].sum())
        return self._judged(models, changed=added / study.census.n_rows)

    def _judged(self, models: list[Fitted], **how: Any) -> Trial:
        scores, selected = judge(self.folds, self.goal.select, models)
        # Models that tip opposite ways look fair together, though none of them is.
        steering, rates, spreads = self._steerings[0], selected @ self._members, []
        for fold in self.folds:
            shares = (fold.is_held_out @ self._members).clip(min=1e-9)
            spreads.append(steering.spread((selected & fold.is_held_out) @ self._members / shares))
        noise = 2 * steering.noise(rates) * np.sqrt(len(self.folds))
        is_steady = bool(np.mean(spreads) <= steering.spread(rates) + noise)
        how |= {"plain": self.trials[0], "is_steady": is_steady}
        return Trial(self.study, self.goal, self.study.cases, scores, selected, **how)

    def _is_allowed(self, trial: Trial) -> bool:
        """Whether it keeps to `max_loss` and `max_growth`. If not, that is the `obstacle`."""
        growth, most = trial.changed if self.study.way == ROWS else 0, self.study.job.max_growth
        if trial.aim and growth > most / 3:  # The whole table may gain more than its folds do.
            growth = self.replay(trial).expected[:2].sum() / self.study.census.n_rows
        is_costly = self.goal.max_loss is not None and trial.loss > self.goal.max_loss
        if is_costly or growth > most:
            self.obstacle = "max_loss" if is_costly else "max_growth"
            return False
        return True

    def _misses(self, trial: Trial) -> Floats:
        """How far the models' rates lay above those of their rules."""
        return trial.selected @ self._members - self._rule_rates(trial)

    def _rule_rates(self, trial: Trial) -> Floats:
        if trial.rule_rates is not None:
            return trial.rule_rates
        return np.mean([steering.plain(self._threshold) for steering in self._steerings], axis=0)

    def _following(self) -> Floats:
        """By rate: how far the model moves for each step of the rule. Later steps count for more.

        A step that is no larger than noise leaves the earlier figure as it was.
        """
        noise = self._steerings[0].errors(self.trials[-1].selected @ self._members) ** 2
        following = np.ones_like(noise)
        for earlier, later in pairwise(self.trials):
            moved = later.selected @ self._members - earlier.selected @ self._members
            step = self._rule_rates(later) - self._rule_rates(earlier)
            following = (moved * step + following * noise) / (step**2 + noise)
            # What a model misses of the first new rows is an offset, and says nothing of a slope.
            least = _LEAST_FOLLOWING if earlier.aim or self.study.way == WEIGHTS else 1
            following = following.clip(least, _MOST_FOLLOWING)
        return following

    @cached_property
    def _steerings(self) -> list[Steering]:
        given = self.goal, self.features, self._sizes
        return [Steering(fold.study, fold.training, *given) for fold in self.folds]

    @cached_property
    def _traits(self) -> Traits:
        """With Gower's distance, since HVDM would learn from the labels that are held out."""
        return self.study.job.traits(self.study.table, self.study.census)

    @cached_property
    def _threshold(self) -> float:
        cuts = [steering.threshold(self.trials[0].share) for steering in self._steerings]
        return round(float(np.mean(cuts)), DECIMALS)
