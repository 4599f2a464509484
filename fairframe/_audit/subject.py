"""What an audit is asked to look at, checked against a table."""

from dataclasses import dataclass, replace
from math import inf, isfinite
from numbers import Real
from typing import Any

from fairframe._errors import FairframeError, require
from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._groups.periods import Periods
from fairframe._groups.reference import Reference
from fairframe._groups.spec import Spec
from fairframe._options import require_share

BETA = 2.0
OPPORTUNITY_GAP = 0.1
FOUR_FIFTHS = 0.8
# A difference is called more than chance when its adjusted p-value is below this.
ALPHA = 0.05


@dataclass(frozen=True)
class Subject:
    """The columns under audit, and the options of the measures.

    The decision is the `prediction`, or else the `score`, or else the label. Without `has_label`,
    the score's decision stands in for the label.
    """

    spec: Spec
    prediction: Key | None = None
    score: str | None = None
    cutoff: float | None = None
    select: float | None = None
    has_label: bool = True
    strata: Groups | None = None
    periods: Periods | None = None
    reference: Reference | None = None
    beta: float = BETA
    opportunity_gap: float = OPPORTUNITY_GAP

    def __post_init__(self) -> None:
        require_share("opportunity_gap", self.opportunity_gap)
        require(isinstance(self.beta, Real) and 0 < self.beta < inf, "beta", self.beta, "above 0")
        cutoff, select = self.cutoff, self.select
        if cutoff is not None:
            require(isinstance(cutoff, Real) and isfinite(cutoff), "cutoff", cutoff, "a number")
        if select is not None:
            is_share = isinstance(select, Real) and 0 < select < 1
            require(is_share, "select", select, "a share between 0 and 1, such as 0.7")
        deciding = {"prediction": self.prediction, "cutoff": cutoff, "select": select}
        given = [name for name, value in deciding.items() if value is not None]
        if len(given) > 1:
            raise FairframeError(f"{given[0]}= and {given[1]}= both set the decision. Give one.")
        if given and not self.prediction and self.score is None:
            raise FairframeError(f"{given[0]}= needs a score. Name its column with score=.")

    @property
    def is_scored(self) -> bool:
        """Whether the score makes the decision."""
        return self.score is not None and self.prediction is None

    @property
    def is_predicted(self) -> bool:
        """Whether there is a label, and a decision to hold against it."""
        return self.has_label and (self.prediction is not None or self.is_scored)

    @property
    def outcomes(self) -> list[str]:
        """The columns that say what happened to a row, whose it is, or how much it counts."""
        roles, prediction = self.spec.roles, self.prediction.name if self.prediction else None
        names = (self.spec.outcome.name, prediction, self.score, roles.weight, roles.person)
        return [name for name in names if isinstance(name, str)]

    def by(self, names: list[str]) -> "Subject":
        spec = replace(self.spec, groups=self.spec.groups.only(names))
        return replace(self, spec=spec, reference=self.reference and self.reference.only(names))

    def options(self) -> dict[str, Any]:
        """The options that made it, for a stored record."""
        groups, outcome, roles = self.spec.groups, self.spec.outcome, self.spec.roles
        keys = (*groups.keys, *(self.strata.keys if self.strata else ()))
        return {
            "sensitive": groups.names,
            "label": outcome.name if self.has_label else None,
            "favorable": outcome.favorable,
            "prediction": self.prediction and self.prediction.name,
            "score": self.score,
            "cutoff": self.cutoff,
            "select": self.select,
            "weight": roles.weight,
            "count": roles.count,
            "person": roles.person,
            "reference": self.reference and self.reference.values,
            "unknown": groups.unknown,
            "strata": self.strata and self.strata.names[0],
            "over": self.periods and self.periods.name,
            "period": self.periods and self.periods.period,
            "bins": {key.name: key.edges for key in keys if key.edges},
            "min_share": groups.min_share,
            "beta": self.beta,
            "opportunity_gap": self.opportunity_gap,
        }
