"""The three fairness goals, each a limit on how far apart some rates of the groups may lie."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._errors import FairframeError, listing, require
from fairframe._experiments.defaults import IMPACT_RATIO
from fairframe._models.encoding import Floats
from fairframe._output.words import DIGITS

# A rate over fewer people than this says too little to steer by, or to be held against a model.
LEAST_PEOPLE = 30

# Each rate of an audit, and whether it is taken over unfavorable and over favorable rows.
_RATES = {"selection_rate": (1, 1), "tpr": (0, 1), "fpr": (1, 0)}
GOALS = {
    "impact_ratio": ("selection_rate",),
    "opportunity_gap": ("tpr",),
    "odds_gap": ("tpr", "fpr"),
}


class Estimate(NamedTuple):
    """A measure and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Goal:
    """Counts come by group and label, (groups, 2, ...); rates go as (groups, rates, ...)."""

    name: str
    limit: float

    @classmethod
    def of(cls, **limits: float | None) -> "Goal":
        given = {name: limit for name, limit in limits.items() if limit is not None}
        if len(given) > 1:
            raise FairframeError(
                f"{listing(given)} pull against each other when base rates differ. Give one goal."
            )
        name, limit = next(iter(given.items()), ("impact_ratio", IMPACT_RATIO))
        require(isinstance(limit, Real) and 0 < limit < 1, name, limit, "above 0 and below 1")
        return cls(name, float(limit))

    def __str__(self) -> str:
        return f"an {self.name} of at {'least' if self.is_ratio else 'most'} {self.limit:g}"

    @property
    def is_ratio(self) -> bool:
        return self.name == "impact_ratio"

    @property
    def width(self) -> float:
        """How far apart the groups' `levels` may lie."""
        return -np.log(self.limit) if self.is_ratio else self.limit

    def shortfall(self, value: float) -> float:
        """How far a value of the measure is from the goal: 0 or less if it meets it."""
        return round(self.limit - value if self.is_ratio else value - self.limit, DIGITS)

    def over(self, counts: NDArray[Any]) -> Floats:
        """The counts, summed over the labels that each rate is taken over."""
        return np.einsum("rl,gl...->gr...", [_RATES[rate] for rate in GOALS[self.name]], counts)

    def levels(self, rates: Floats, people: Floats) -> Floats:
        """Rates on the scale where the goal is a difference. A rate of 0 is half a person."""
        return np.log(np.maximum(rates, 0.5 / people)) if self.is_ratio else rates

    def errors(self, rates: Floats, people: Floats) -> Floats:
        """The standard errors of those levels."""
        rates = (rates * people + 2) / (people + 4)  # Never quite 0 or 1, which would be certain.
        return np.sqrt(rates * (1 - rates) / people.clip(min=1)) / (rates if self.is_ratio else 1)

    def counts(self, sizes: NDArray[Any]) -> NDArray[np.bool_]:
        """Which groups are measured at all."""
        return np.all(self.over(sizes) >= LEAST_PEOPLE, axis=1)

    def can_tell(self, sizes: NDArray[Any]) -> NDArray[np.bool_]:
        """Which groups have a standard error within half the goal, or are the two largest."""
        errors = self.errors(sizes[:, 1].sum() / sizes.sum(), self.over(sizes)).max(axis=1)
        errors[~self.counts(sizes)] = np.inf
        return self.counts(sizes) & ((errors <= self.width / 2) | (errors.argsort().argsort() < 2))

    def measure(self, groups: pl.DataFrame) -> Estimate | None:
        """The worst pair among an audit's groups, if there are two that count.

        Each pair's interval joins the two groups' own (Newcombe 1998), and the worst of each end
        is taken. A bootstrap would not do: the lowest of several equal rates is always too low.
        """
        groups, found = groups.filter(self.counts(sizes_of(groups))), []
        if groups.height < 2 or (self.is_ratio and not groups["n_selected"].sum()):
            return None
        for rate in GOALS[self.name]:
            rates = np.stack([groups[f"{rate}{end}"] for end in ("", "_low", "_high")])
            middle, low, high = np.log(rates.clip(min=1e-20)) if self.is_ratio else rates
            gaps = middle[:, None] - middle
            margins = np.hypot((middle - low)[:, None], high - middle)
            np.fill_diagonal(margins, 0)
            found.append([gaps.max(), (gaps - margins).max(), (gaps + margins.T).max()])
        gap, least, most = np.max(found, axis=0)
        ends = np.exp([-gap, -most, -least]) if self.is_ratio else np.array([gap, least, most])
        return Estimate(*ends.round(DIGITS).tolist())


def sizes_of(groups: pl.DataFrame) -> Floats:
    """An audit's groups as counts by label."""
    n = groups["n"].to_numpy()
    favorable = np.round(n * groups["base_rate"].to_numpy())
    return np.column_stack([n - favorable, favorable])
