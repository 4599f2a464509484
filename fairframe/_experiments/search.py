"""The search for each group's target: try, see what the model did, and correct."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from fairframe._audit.api import Audit
from fairframe._audit.one_sided import is_one_sided
from fairframe._experiments.folds import Folds, quotas
from fairframe._experiments.goals import Estimate, Goal, sizes_of
from fairframe._experiments.steering import Steering
from fairframe._experiments.study import Numbers
from fairframe._groups.outcome import is_favorable
from fairframe._models.encoding import Floats
from fairframe._models.estimators import Flags

MOST_TRIALS = 6
_LEAST_STEP = 0.05
_DOSES = (0.25, 0.5, 0.75, 1.15)
_LEAST_PROGRESS = 0.25  # Of the way to a goal that is missed. Less is not worth any new rows.


@dataclass(frozen=True)
class Trial:
    """One set of targets, and the decisions that it led to on held-out rows."""

    folds: Folds
    goal: Goal
    shifts: Floats  # The log of each group's target ratio over its own.
    selected: Flags

    @cached_property
    def audit(self) -> Audit:
        return self.folds.study.audit(self.folds.rows, self.selected)

    @cached_property
    def estimate(self) -> Estimate | None:
        return self.goal.measure(self.audit.groups)

    @cached_property
    def among_large(self) -> Estimate | None:
        """The estimate without the groups that are too small to tell about."""
        groups: pl.DataFrame = self.audit.groups
        return self.goal.measure(groups.filter(self.goal.can_tell(sizes_of(groups))))

    @property
    def is_one_sided(self) -> bool:
        return bool(is_one_sided(self.selected.mean(), is_favorable(self.folds.subgroups).mean()))

    def shortfall(self, estimate: Estimate | None) -> float:
        usable = estimate and not self.is_one_sided
        return self.goal.shortfall(estimate.value) if estimate and usable else np.inf

    @property
    def is_met(self) -> bool:
        return self.shortfall(self.estimate) <= 0

    @property
    def is_safely_met(self) -> bool:
        """With a standard error to spare, or half of what the goal allows if that is less."""
        if self.estimate is None or self.is_one_sided:
            return False
        value, low, high = map(self.goal.shortfall, self.estimate)
        allowed = 1 - self.goal.limit if self.goal.is_ratio else self.goal.limit
        return value + min((max(low, high) - value) / 2, allowed / 2) <= 0


def search(folds: Folds, goal: Goal, sizes: Numbers, plain: Floats) -> Iterator[Trial]:
    """The table as it is, then ever better targets.

    `sizes` counts the whole table by group and label, and `plain` holds the shifts of `rebalance`.
    """
    shifts, max_growth = np.zeros(len(plain)), folds.study.job.max_growth
    scores, selected = folds.judge(shifts)
    yield (trial := Trial(folds, goal, shifts, selected))
    if trial.is_safely_met:
        return
    steering = Steering.of(goal, folds.subgroups, plain, scores, selected)
    for number in range(1, MOST_TRIALS):
        wanted, is_done = plain.copy(), False
        if steering:
            course = steering.course(scores, selected, shifts[steering.groups])
            wanted[steering.groups] = course.shifts
            is_done = course.is_ignored or (course.is_settled and trial.is_met)
        wanted = _within(wanted, sizes, max_growth)
        if number > 1 and (is_done or np.abs(wanted - shifts).max() < _LEAST_STEP):
            return
        shifts = wanted
        scores, selected = folds.judge(shifts)
        yield (trial := Trial(folds, goal, shifts, selected))


def choose(trials: list[Trial]) -> Trial:
    """The last trial that meets the goal; failing that, among the large groups; or the nearest."""
    first, *later = trials
    if met := [trial for trial in trials if trial.is_met]:
        return met[-1]
    usable = [trial for trial in later if not trial.is_one_sided]
    if all(trial.estimate is None for trial in trials):
        return [first, *usable][-1]  # Nothing can be measured, so the plain targets stand.
    nearest = min([*reversed(usable), first], key=lambda t: max(0, t.shortfall(t.among_large)))
    left, at_first = nearest.shortfall(nearest.among_large), first.shortfall(first.among_large)
    return nearest if left <= max(0, (1 - _LEAST_PROGRESS) * at_first) else first


def along_the_way(trial: Trial, sizes: Numbers) -> Iterator[Trial]:
    """Weaker and stronger doses of a trial's shifts, which show what each step costs."""
    for dose in _DOSES if trial.shifts.any() else ():
        shifts = _within(dose * trial.shifts, sizes, trial.folds.study.job.max_growth)
        yield replace(trial, shifts=shifts, selected=trial.folds.judge(shifts)[1])


def _within(shifts: Floats, sizes: Numbers, max_growth: float) -> Floats:
    """Shifts scaled down until they add no more rows than are allowed."""
    while quotas(sizes.ravel(), 1.000001 * shifts).sum() > max_growth * sizes.sum():
        shifts = np.where(np.abs(shifts) > 1e-3, 0.95 * shifts, 0)
    return shifts
