"""What an audit is asked to look at, checked against a table."""

from dataclasses import dataclass
from math import inf
from numbers import Real

from fairframe._errors import require
from fairframe._groups.grouping import Grouping
from fairframe._groups.keys import Key
from fairframe._options import require_share

BETA = 2.0
OPPORTUNITY_GAP = 0.1
# A difference is called more than chance when its adjusted p-value is below this.
ALPHA = 0.05


@dataclass(frozen=True)
class Subject:
    """The columns under audit, and the options of the measures."""

    grouping: Grouping
    prediction: Key | None
    score: str | None
    weight: str | None
    strata: Key | None
    min_share: float
    beta: float
    opportunity_gap: float

    def __post_init__(self) -> None:
        require_share("min_share", self.min_share)
        require_share("opportunity_gap", self.opportunity_gap)
        require(isinstance(self.beta, Real) and 0 < self.beta < inf, "beta", self.beta, "above 0")

    @property
    def outcomes(self) -> list[str]:
        """The columns that say what happened to a row, or how much it counts."""
        prediction = self.prediction.name if self.prediction else None
        names = (self.grouping.label.name, prediction, self.score, self.weight)
        return [name for name in names if name is not None]
