"""The search of `tune`: aim, train on the tables that the aim gives, measure, and correct.

Each fold makes its table just as a replay of the targets would, from its own training rows. So a
trial judges the whole procedure, on real rows that neither the guide nor the model saw. The model
of the whole table follows its rule differently, so it is corrected in its turn.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairframe._columns.amounts import Floats
from fairframe._errors import FairframeError, FairframeWarning
from fairframe._groups.targets import Target
from fairframe._growth.driver import grow_frame
from fairframe._growth.picks import new_labels
from fairframe._growth.traits import Traits
from fairframe._models.estimators import Fitted
from fairframe._models.threads import at_once
from fairframe._tune import MASSAGE, ROWS, WEIGHTS
from fairframe._tune.course import DECIMALS, Course
from fairframe._tune.evidence import Trial
from fairframe._tune.folds import folds_of, judge, rates_of
from fairframe._tune.goals import SURE, Goal
from fairframe._tune.guide import Features, Rule
from fairframe._tune.replay import Replay, TunedFor, guide_cases
from fairframe._tune.solver import Aim, Steering
from fairframe._tune.study import Study

_MOST_TRIALS = 7  # With the table as it is. More gain next to nothing.
_MOST_LANDINGS = 4  # Models of the whole table.
_NEAR = 1  # In standard errors. A model that is fairer than its aim by more pays too much.
_NEAR_AT_LAST = 0.6  # The model of the whole table is the one that is used.
_AMPLE = 1.7  # So many standard errors to spare are enough 19 times in 20.
_FLATTERY_LEFT = 0.8  # A model of all rows learns less of each by heart than a fold's does.
_STEPS = 8  # Under a limit, from the table as it is to the goal. As many lead on to parity.
_LEAST_PROGRESS = 0.25  # Of the way to a goal that is missed. Less is not worth changing a table.
EVEN = Target("overall")


class Search:
    """`trials` starts with the table as it is. `obstacle` names any limit that held it back."""

    def __init__(self, study: Study, goal: Goal) -> None:
        study.job.method.require_tunable()
        if study.by_weights and not study.model.takes_weights:
            raise FairframeError(f"method={WEIGHTS!r} needs a model whose fit takes sample_weight.")
        self.study, self.goal = replace(study, rates=goal.rates), goal
        self.folds, self.obstacle = folds_of(self.study), ""
        self.chosen = Trial(study, goal, study.cases, *judge(self.folds, goal.select)[:2])
        self.trials = [self.chosen]
        membership = self.folds[0].study.membership
        self._members = membership.members(study.cases)
        self._sizes = membership.sizes(study.cases).round(DECIMALS)
        self.landed: Aim | None = None  # The chosen aim, corrected for a model of the whole table.
        self.is_confirmed = True  # Unless that model strays from the goal all the same.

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
        if self.chosen.course is not None:
            self._land(self.chosen, self.chosen.course)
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

    def is_met(self, tested: Trial | None = None) -> bool:
        """Test rows judge the model of the whole table, where otherwise there is an estimate."""
        is_confirmed = self.is_confirmed if tested is None else tested.verdict.holds
        return self.chosen.verdict.is_sure and is_confirmed

    def replay(self, aim: Aim | None) -> Replay:
        """What an aim does to the whole table. With none, the table is left as it is."""
        study, is_changed = self.study, aim is not None
        aim = aim or Aim(self.goal.allowance, 1, self._threshold, 0 * self._sizes)
        tuned = TunedFor(
            *(self.goal, self.features, study.compared, study.way),
            *(aim.allowance, aim.caution, aim.threshold),
            n_rows=len(study.cases),
            is_met=self.is_met(),
            is_changed=is_changed,
            stand_in="logistic" if study.model.is_linear else "boosting",
        )
        return Replay.of(self._whole, tuned, np.stack([aim.misses, self._sizes]))

    def other_aims(self) -> Iterator[Trial]:
        """Weaker and stronger aims than the goal, which show what each step costs."""
        has_climbed = self.obstacle or self.goal.spends_all
        return self._climb([] if has_climbed or not self.landed else [0.25, 0.5, 0.75, 1.5])

    def _to_the_goal(self) -> Iterator[Trial]:
        """Correct the misses until the model lands where it is aimed, whatever that costs."""
        plain, misses = self.trials[0].selected @ self._members, self._misses(self.trials[0])
        # What a model misses of the first new rows is an offset, and says nothing of a slope.
        start = (plain - misses, plain) if self.study.by_weights else None
        aim = Aim(self.goal.allowance, 1, self._threshold, misses)
        course = Course(aim, self._steerings, earlier=start)
        while len(self.trials) < _MOST_TRIALS and (trial := self._tried(course)):
            yield trial
            rates = trial.selected @ self._members
            if trial.verdict.has_margin and course.overshoot(rates) <= _NEAR:
                return
            course = course.corrected(rates)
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
            aim = Aim(aimed, min(strength, 1), self._threshold, self._misses(last))
            if (trial := self._tried(Course(aim, self._steerings))) is None:
                return
            yield (last := trial)

    def _land(self, trial: Trial, course: Course) -> None:
        """Correct a trial's aim until the model of the whole table does what the folds' did.

        No rows are left to judge that model on. But its rates need no labels, so they are taken on
        its training rows, less what the folds show that to flatter them.
        """
        scale = self.study.census.n_rows / len(self.study.cases)
        study = replace(self.study, model=replace(self.study.model, scale=scale))
        searched = self._whole.on(study)
        # Where a limit or the model held the trial back, its own rates take the place of the aim.
        is_free = trial.verdict.has_margin and not self.obstacle
        shift = 0 if is_free else course.aimed - trial.selected @ self._members
        wanted = min(searched.room(course.aimed - shift) - _NEAR_AT_LAST / 2, _AMPLE)
        wanted = max(wanted, SURE) if trial.verdict.has_margin else -np.inf
        course, best = Course(course.aim, [self._whole], course.lessons), (np.inf, np.inf)
        for _ in range(_MOST_LANDINGS):
            model = self._trained(searched, course.rules[0])
            rates = rates_of(model, study, study.cases, self.goal.select)
            rates -= _FLATTERY_LEFT * trial.flattery
            room = searched.room(rates)
            if (flaws := (max(0, wanted - room), abs(course.overshoot(rates + shift)))) < best:
                best, self.landed, self.is_confirmed = flaws, course.aim, room >= SURE
            if best <= (0, _NEAR_AT_LAST):
                return
            course = course.corrected(rates + shift)
            if self._outgrows(self._whole.changed(course.rules[0])):
                return

    def _tried(self, course: Course) -> Trial | None:
        """None if the table would grow too large."""
        parts = list(zip(self._steerings, course.rules, strict=True))
        changed = float(np.mean([steering.changed(rule) for steering, rule in parts]))
        if self._outgrows(changed):
            self.obstacle = "max_growth"
            return None
        return self._judged(lambda at: self._trained(*parts[at]), course=course, changed=changed)

    def _trained(self, steering: Steering, rule: Rule) -> Fitted:
        """The model of the table that a replay would make of a steering's rows."""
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
        added = 0 if study.by_weights else int(EVEN.plan(study.census)["add"].sum())
        with warnings.catch_warnings(action="ignore", category=FairframeWarning):
            models = [study.on(fold.training, study.job.seed).fit_to(EVEN) for fold in self.folds]
        return self._judged(lambda at: models[at], changed=added / study.census.n_rows)

    def _judged(self, train: Callable[[int], Fitted], **how: Any) -> Trial:
        scores, selected, own_rates = judge(self.folds, self.goal.select, train)
        # Models that tip opposite ways look fair together, though none of them is.
        steering, rates, spreads = self._steerings[0], selected @ self._members, []
        for fold in self.folds:
            shares = (fold.is_held_out @ self._members).clip(min=1e-9)
            spreads.append(steering.spread((selected & fold.is_held_out) @ self._members / shares))
        noise = 2 * steering.noise(rates) * np.sqrt(len(self.folds))
        is_steady = bool(np.mean(spreads) <= steering.spread(rates) + noise)
        how |= {"plain": self.trials[0], "is_steady": is_steady, "flattery": own_rates - rates}
        return Trial(self.study, self.goal, self.study.cases, scores, selected, **how)

    def _is_allowed(self, trial: Trial) -> bool:
        """Whether it keeps to `max_loss` and `max_growth`. If not, that is the `obstacle`."""
        changed = trial.changed
        if trial.course and self._outgrows(3 * changed):  # The whole may gain more than its folds.
            changed = self._whole.changed(self._whole.rule(trial.course.aim)[0])
        is_costly = self.goal.max_loss is not None and trial.loss > self.goal.max_loss
        if is_costly or self._outgrows(changed):
            self.obstacle = "max_loss" if is_costly else "max_growth"
            return False
        return True

    def _outgrows(self, changed: float) -> bool:
        return self.study.way == ROWS and changed > self.study.job.max_growth

    def _misses(self, trial: Trial) -> Floats:
        """How far the models' rates lay above those of their rules."""
        if trial.course is not None:
            return trial.selected @ self._members - trial.course.rule_rates
        plain = [steering.plain(self._threshold) for steering in self._steerings]
        return trial.selected @ self._members - np.mean(plain, axis=0)

    @property
    def _steerings(self) -> list[Steering]:
        return self._guided[1:]

    @property
    def _whole(self) -> Steering:
        return self._guided[0]

    @cached_property
    def _guided(self) -> list[Steering]:
        """For the rows that a later replay of this table would draw, and then for each fold."""
        study, goal, features = self.study, self.goal, self.features
        cases = guide_cases(study.table, study.census, len(study.cases), study.breakdown)
        parts = [(replace(study, cases=cases), cases), *((f.study, f.training) for f in self.folds)]
        return at_once(lambda part: Steering(*part, goal, features, self._sizes), parts)

    @cached_property
    def _traits(self) -> Traits:
        """With Gower's distance, since HVDM would learn from the labels that are held out."""
        return self.study.job.traits(self.study.table, self.study.census)

    @cached_property
    def _threshold(self) -> float:
        cuts = [steering.threshold(self.trials[0].share) for steering in self._steerings]
        return round(float(np.mean(cuts)), DECIMALS)
