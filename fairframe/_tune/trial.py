"""One table that was tried, and the decisions that it led to on held-out rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.metrics import roc_auc_score

from fairframe._audit.api import Audit
from fairframe._audit.doubts import is_one_sided
from fairframe._models.encoding import Floats
from fairframe._tune.folds import Folds, Judged
from fairframe._tune.panel import Panel
from fairframe._tune.replay import Pulls


@dataclass(frozen=True)
class Trial:
    folds: Folds
    panel: Panel
    pulls: Pulls
    dose: float  # What was aimed at: 0 is where the table stood, 1 the goal and 2 parity.
    judged: Judged

    @cached_property
    def audit(self) -> Audit:
        return self.folds.study.audit(self.folds.cases, self.judged.selected)

    @cached_property
    def rates(self) -> Floats:
        return self.panel.rates(self.judged.selected)

    @cached_property
    def performance(self) -> float:
        """The measure that `Goal.cost` names."""
        favorable = self.panel.cases.favorable
        if self.panel.goal.select is None:
            return float(np.mean(self.judged.selected == favorable))
        return float(roc_auc_score(favorable, self.judged.scores))

    @property
    def is_one_sided(self) -> bool:
        """Whether the model, left to itself, gives nearly everyone the same decision."""
        shares = self.judged.selected.mean(), self.panel.cases.favorable.mean()
        return self.panel.goal.select is None and bool(is_one_sided(*shares))

    def unfairness(self, firm_only: bool = False) -> float:
        """Among the counted groups, or the large ones. Infinite if it cannot be told."""
        panel = self.panel
        if self.is_one_sided or not panel.can_measure:
            return np.inf
        return float(panel.unfairness(self.rates, panel.is_firm if firm_only else panel.is_counted))

    def holds(self, firm_only: bool = False) -> bool:
        return self.unfairness(firm_only) <= self.panel.goal.allowance

    @cached_property
    def chance_to_pass(self) -> float:
        """That a later audit finds the goal met."""
        return self.panel.chance_to_pass(self.rates, self.panel.is_counted)
