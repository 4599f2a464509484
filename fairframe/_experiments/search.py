"""The search of `tune`: work out the pulls, train on the tables that they give, and correct."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fairframe._experiments.folds import Folds
from fairframe._experiments.goals import Goal
from fairframe._experiments.panel import SAFE, Panel
from fairframe._experiments.steering import Steering
from fairframe._experiments.trial import Trial
from fairframe._growth.pulls import Pulls

MOST_TRIALS = 7
_FULL_DOSE = 1.9  # As near to parity as is ever aimed.
_LEAST_PROGRESS = 0.25  # Of the way to a goal that is missed. Less is not worth any new rows.
_SPENT = 0.9  # The share of `max_loss` to aim at, and of `max_growth` to use.


class Search:
    """`trials` starts with the table as it is."""

    def __init__(self, folds: Folds, goal: Goal) -> None:
        self.folds, self.goal = folds, goal
        self.panel = Panel(goal, folds.cases, *folds.study.standing)
        self.trials = [self._tried(0, folds.no_pulls)]
        self.is_cramped = False  # Whether `max_growth` has held it back.
        self._goes_on = goal.max_loss is not None and not goal.is_given

    def run(self) -> Iterator[Trial]:
        """Each further trial, as it is made."""
        first = self.trials[0]
        if first.is_one_sided or not self.panel.can_measure:
            return
        if first.holds() and first.chance_to_pass >= SAFE and not self._goes_on:
            return
        while len(self.trials) < MOST_TRIALS:
            dose, pulls = self._within_growth(self._next_dose())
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
        for wanted in (0.25, 0.5, 0.75, 1.5) if len(self.trials) > 1 else ():
            dose, pulls = self._within_growth(wanted)
            if dose == wanted:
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

    def _next_dose(self) -> float:
        """The goal itself, unless the trials say that it costs more than `max_loss`."""
        most = _FULL_DOSE if self._goes_on else 1
        latest = sorted({trial.dose: trial for trial in self.trials}.items())
        if self.goal.max_loss is None or all(self.is_affordable(trial) for _, trial in latest):
            return most
        # The loss grows about as the square of the dose.
        losses = np.maximum.accumulate([self.loss(trial) for _, trial in latest])
        doses = [dose for dose, _ in latest]
        return float(np.interp(np.sqrt(_SPENT * self.goal.max_loss), np.sqrt(losses), doses))

    def _within_growth(self, dose: float) -> tuple[float, Pulls]:
        job = self.folds.study.job
        while dose > 0.02:
            pulls = self._steering.pulls(dose, self.trials)
            if job.method.relabels or self.folds.changed(pulls) <= _SPENT * job.max_growth:
                return dose, pulls
            dose, self.is_cramped = 0.75 * dose, True
        return 0, self.folds.no_pulls

    def _is_settled(self, dose: float, pulls: Pulls) -> bool:
        """Whether trying these pulls would only repeat the last trial, with other noise."""
        last = self.trials[-1]
        if dose == 0:
            return True
        may_stop = self.is_affordable(last) and (last.holds(firm_only=True) or dose < 1)
        return len(self.trials) > 1 and may_stop and self._steering.is_near(last, pulls)
