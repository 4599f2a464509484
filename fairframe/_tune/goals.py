"""The three fairness goals, each a limit on how far apart some rates of the groups may lie."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairframe._errors import FairframeError, listing, require
from fairframe._models.encoding import Floats
from fairframe._output.words import DIGITS, ratio_text
from fairframe._tune import IMPACT_RATIO
from fairframe._tune.replay import RATES

# Each goal's name in `Audit.summary`.
GOALS = {
    "impact_ratio": "impact_ratio",
    "opportunity_gap": "equal_opportunity_difference",
    "odds_gap": "equalized_odds_difference",
}
_RATES = {
    "impact_ratio": ["selection_rate"],
    "opportunity_gap": ["tpr"],
    "odds_gap": ["tpr", "fpr"],
}


@dataclass(frozen=True)
class Goal:
    name: str
    limit: float
    select: float | None = None  # The top share that is accepted. None leaves that to the model.
    max_loss: float | None = None
    is_given: bool = True  # If not, `max_loss` is spent in full, even past the limit.

    @classmethod
    def of(
        cls, select: float | None = None, max_loss: float | None = None, **limits: float | None
    ) -> "Goal":
        given = {name: limit for name, limit in limits.items() if limit is not None}
        if len(given) > 1:
            raise FairframeError(
                f"{listing(given)} pull against each other when base rates differ. Give one goal."
            )
        name, limit = next(iter(given.items()), ("impact_ratio", IMPACT_RATIO))
        require_select(select)
        require(isinstance(limit, Real) and 0 < limit < 1, name, limit, "above 0 and below 1")
        is_loss = max_loss is None or (isinstance(max_loss, Real) and 0 <= max_loss < 1)
        require(is_loss, "max_loss", max_loss, "at least 0 and below 1, such as 0.01 for one point")
        return cls(name, float(limit), select, max_loss, bool(given))

    def __str__(self) -> str:
        return f"an {self.name} of at {'least' if self.is_ratio else 'most'} {self.limit:g}"

    @property
    def is_ratio(self) -> bool:
        return self.name == "impact_ratio"

    @property
    def cost(self) -> str:
        """The measure in which fairness is paid for."""
        return "accuracy" if self.select is None else "auc"

    @property
    def rates(self) -> list[str]:
        return _RATES[self.name]

    @property
    def counted(self) -> Floats:
        """For each of its rates: whether it is taken over unfavorable and over favorable rows."""
        return np.array([RATES[name] for name in self.rates], dtype=float)

    @property
    def allowance(self) -> float:
        """How far from perfect the measure may be."""
        return self.unfairness(self.limit)

    def unfairness(self, value: float) -> float:
        """A value of the measure, on a scale where 0 is perfect."""
        return round(1 - value if self.is_ratio else value, DIGITS)

    def text(self, value: float) -> str:
        return ratio_text(value, self.limit) if self.is_ratio else f"{value:.3f}"

    def totals(self, by_subgroup: NDArray[Any]) -> Floats:
        """Counts by subgroup, summed over the rows of each rate: (groups, kinds of rate)."""
        return by_subgroup.reshape(-1, 2) @ self.counted.T


def require_select(select: float | None) -> None:
    is_share = select is None or (isinstance(select, Real) and 0 < select < 1)
    require(is_share, "select", select, "a share above 0 and below 1")
