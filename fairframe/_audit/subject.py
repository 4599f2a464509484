"""What an audit is asked to look at, checked against a table."""

from dataclasses import dataclass
from math import inf
from numbers import Real

from fairframe._errors import require
from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._groups.spec import Spec
from fairframe._options import require_share

BETA = 2.0
OPPORTUNITY_GAP = 0.1
# A difference is called more than chance when its adjusted p-value is below this.
ALPHA = 0.05


@dataclass(frozen=True)
class Subject:
    """The columns under audit, and the options of the measures."""

    spec: Spec
    prediction: Key | None = None
    score: str | None = None
    weight: str | None = None
    strata: Groups | None = None
    beta: float = BETA
    opportunity_gap: float = OPPORTUNITY_GAP

    def __post_init__(self) -> None:
        require_share("opportunity_gap", self.opportunity_gap)
        require(isinstance(self.beta, Real) and 0 < self.beta < inf, "beta", self.beta, "above 0")

    @property
    def outcomes(self) -> list[str]:
        """The columns that say what happened to a row, or how much it counts."""
        prediction = self.prediction.name if self.prediction else None
        names = (self.spec.outcome.name, prediction, self.score, self.weight)
        return [name for name in names if name is not None]
