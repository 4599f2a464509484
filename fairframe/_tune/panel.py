"""The rates that a goal is about, group by group, and how sure a later audit is to pass."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairframe._models.encoding import Floats
from fairframe._models.estimators import Flags
from fairframe._output.words import DIGITS
from fairframe._tune.goals import Goal
from fairframe._tune.study import Cases

LEAST_PEOPLE = 30  # A rate over fewer says too little to steer by, or to hold against a model.
# A later audit is taken to have 3 new rows for every 7 of ours. Its error adds to our own.
LATER_AUDIT = np.sqrt(1 + 7 / 3)
SAFE = 0.75  # The share of later audits that should pass.


@dataclass(frozen=True)
class Panel:
    """The groups that a goal is held to. Arrays are by group, or (groups, kinds of rate)."""

    goal: Goal
    cases: Cases
    is_known: Flags
    is_large: Flags

    @cached_property
    def sizes(self) -> Floats:
        return self._totals(None)

    @cached_property
    def is_counted(self) -> Flags:
        return self.is_known & (self.sizes >= LEAST_PEOPLE).all(axis=1)

    @cached_property
    def is_firm(self) -> Flags:
        """The counted groups that are large, or all of them where there are not two such."""
        is_firm = self.is_counted & self.is_large
        return is_firm if is_firm.sum() > 1 else self.is_counted

    @property
    def can_measure(self) -> bool:
        return bool(self.is_counted.sum() > 1)

    def rates(self, selected: Flags | Floats) -> Floats:
        return self._totals(selected) / self.sizes.clip(min=1)

    def overall(self, rates: Floats) -> Floats:
        return np.average(rates[self.is_counted], axis=0, weights=self.sizes[self.is_counted])

    def errors(self, rates: Floats) -> Floats:
        """The standard errors of rates that have all come to their overall level."""
        level = self.overall(rates).clip(0.01, 0.99)
        return np.sqrt(level * (1 - level) * self._design / self.sizes.clip(min=1))

    def unfairness(self, rates: Floats, among: Flags) -> Floats:
        """How wide a band it takes to hold some groups. `rates` may have more axes in front.

        As in an audit, a small group can fall below the band, but does not set its top.
        """
        top, least = rates[..., self.is_firm, :].max(axis=-2), rates[..., among, :].min(axis=-2)
        if not self.goal.is_ratio:
            return (rates[..., among, :].max(axis=-2) - least).max(axis=-1).round(DIGITS)
        return ((top - least) / top.clip(min=1e-12)).max(axis=-1).round(DIGITS)

    def chance_to_pass(self, rates: Floats, among: Flags) -> float:
        noise = np.random.default_rng(0).normal(size=(400, *rates.shape))
        later = (rates + noise * LATER_AUDIT * self.errors(rates)).clip(0, 1)
        return float(np.mean(self.unfairness(later, among) <= self.goal.allowance))

    def can_tell(self, rates: Floats) -> bool:
        """Whether a model that treats the groups alike would pass enough later audits."""
        alike = np.broadcast_to(self.overall(rates), rates.shape)
        return self.chance_to_pass(alike, self.is_counted) >= SAFE

    @cached_property
    def _design(self) -> float:
        """How much the variance grows, if a person's decisions are taken to be half alike."""
        people = self.cases.people
        return 1.0 if people is None else float(1 + np.bincount(people)[people].mean()) / 2

    def _totals(self, flags: Flags | Floats | None) -> Floats:
        return self.goal.totals(np.bincount(self.cases.subgroups, flags, 2 * len(self.is_known)))
