"""The search of `tune`: work out the pulls, train on the tables that they give, and correct."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fairframe._tune.folds import Folds
from fairframe._tune.goals import Goal
from fairframe._tune.panel import SAFE, Panel
from fairframe._tune.replay import Pulls
from fairframe._tune.steering import Steering
from fairframe._tune.trial import Trial

MOST_TRIALS = 7
_FULL_DOSE = 1.9  # As near to parity as is ever aimed.
_LEAST_PROGRESS = 0.25  # Of the way to a goal that is missed. Less is not worth any new rows.
_HALVINGS = 7
_SPENT = 0.9  # The share of `max_loss` to aim at.


class Search:
    """`trials` starts with the table as it is."""

    def __init__(self, folds: Folds, goal: Goal) -> None:
        self.folds, self.goal = folds, goal
        self.panel = Panel(goal, folds.cases, *folds.study.standing)
        self.trials = [self._tried(0, folds.no_pulls)]
        self.is_cramped = self.is_costly = False  # Whether `max_growth` or `max_loss` held it back.
        self._goes_on = goal.max_loss is not None and not goal.is_given

    def run(self) -> Iterator[Trial]:
        """Each further trial, as it is made."""
        first = self.trials[0]
        if first.is_one_sided or not self.panel.can_measure:
            return
        if first.holds() and first.chance_to_pass >= SAFE and not self._goes_on:
            return
        while len(self.trials) < MOST_TRIALS:
            dose, pulls = self._strongest_allowed()
            if self._is_settled(dose, pulls):
                return
            self.trials.append(self._tried(dose, pulls))
            yield self.trials[-1]

    @cached_property
    def chosen(self) -> Trial:
        """The last trial that meets the goal or else the fairest, of those within `max_loss`."""
        first, trials = self.trials[0], list(filter(self.is_affordable, self.trials))
        for firm_only in () if self._goes_on else (False, True):
            if holding := [trial for trial in trials if trial.holds(firm_only)]:
                return holding[-1]
        fairest = min(trials, key=lambda trial: trial.unfairness(firm_only=True))
        if self.goal.max_loss is not None or fairest is first:
            return fairest
        left, whole = (t.unfairness(firm_only=True) - self.goal.allowance for t in (fairest, first))
        return fairest if left <= (1 - _LEAST_PROGRESS) * whole else first

    def other_doses(self) -> Iterator[Trial]:
        """Weaker and stronger aims than those tried, which show what each step costs."""
        known = [self.trials[0], self.chosen if self.chosen.pulls else self.trials[-1]]
        for dose in (0.25, 0.5, 0.75, 1.5) if len(self.trials) > 1 else ():
            if self._fits(pulls := self._steering.pulls(dose, known)):
                yield self._tried(dose, pulls)

    def loss(self, trial: Trial) -> float:
        return self.trials[0].performance - trial.performance

    def is_affordable(self, trial: Trial) -> bool:
        return self.goal.max_loss is None or self.loss(trial) <= self.goal.max_loss

    @cached_property
    def _steering(self) -> Steering:
        return Steering(self.folds, self.trials[0])

    def _tried(self, dose: float, pulls: Pulls) -> Trial:
        return Trial(self.folds, self.panel, pulls, dose, self.folds.judge(pulls, self.goal.select))

    def _strongest_allowed(self) -> tuple[float, Pulls]:
        """The goal's dose or, by bisection, the greatest within `max_loss` and `max_growth`."""
        dose = too_much = _FULL_DOSE if self._goes_on else 1
        allowed = 0.0, self.folds.no_pulls
        for _ in range(_HALVINGS):
            pulls = self._steering.pulls(dose, self.trials)
            if not self._fits(pulls):
                too_much, self.is_cramped = dose, True
            elif not self._seems_affordable(pulls):
                too_much, self.is_costly = dose, True
            elif dose == too_much:
                return dose, pulls
            else:
                allowed = dose, pulls
            dose = (allowed[0] + too_much) / 2
        return allowed

    def _fits(self, pulls: Pulls) -> bool:
        """The whole table may gain more than its folds do, so near the limit it is counted."""
        study = self.folds.study
        if study.job.method.relabels or self.folds.changed(pulls) <= study.job.max_growth / 3:
            return True
        same, turned, _ = self.folds.replay(pulls).expected
        return bool((same + turned).sum() <= study.job.max_growth * study.census.n_rows)

    def _seems_affordable(self, pulls: Pulls) -> bool:
        """By what the trials paid for as much fairness. The loss grows about as its square."""
        if self.goal.max_loss is None:
            return True
        rates = [*(t.rates for t in self.trials), self._steering.foreseen(pulls, self.trials)]
        *reached, wanted = -self.panel.unfairness(np.stack(rates), self.panel.is_firm)
        order = np.argsort(reached)
        losses = np.maximum.accumulate(np.array([*map(self.loss, self.trials)])[order].clip(min=0))
        expected = np.interp(wanted, np.sort(reached), np.sqrt(losses)) ** 2
        return bool(expected <= _SPENT * self.goal.max_loss)

    def _is_settled(self, dose: float, pulls: Pulls) -> bool:
        """Whether trying these pulls would only repeat the last trial, with other noise."""
        last = self.trials[-1]
        if dose == 0:
            return True
        may_stop = self.is_affordable(last) and (last.holds(firm_only=True) or dose < 1)
        return len(self.trials) > 1 and may_stop and self._steering.is_near(pulls, self.trials)
