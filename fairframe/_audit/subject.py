"""What an audit is about: the decision, the truth that it is held against, and the groups."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import inf, isfinite
from numbers import Real
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, require
from fairframe._groups.keys import Key
from fairframe._groups.outcome import Outcome
from fairframe._groups.spec import Spec
from fairframe._groups.tally import as_score
from fairframe._options import require_share
from fairframe._tables.base import AnyTable, column_name
from fairframe._verdicts.breakdown import Breakdown

BETA = 2.0
OPPORTUNITY_GAP = 0.1


@dataclass(frozen=True)
class Subject:
    """The options of `audit`. The decision is the prediction, or else the score, or else the label.

    A risk is read as a score with its sign turned. Without a label, its decision stands in for one.
    """

    breakdown: Breakdown
    label: str | None = None
    favorable: tuple[Any, ...] | None = None
    prediction: str | None = None
    score: str | None = None
    risk: str | None = None
    cutoff: float | None = None
    select: float | None = None
    beta: float = BETA
    opportunity_gap: float = OPPORTUNITY_GAP
    lowest_selected: float | None = None  # The scan finds it, if the score makes the decision.

    def __post_init__(self) -> None:
        require_share("opportunity_gap", self.opportunity_gap)
        require(isinstance(self.beta, Real) and 0 < self.beta < inf, "beta", self.beta, "above 0")
        cutoff, select = self.cutoff, self.select
        if cutoff is not None:
            require(isinstance(cutoff, Real) and isfinite(cutoff), "cutoff", cutoff, "a number")
        if select is not None:
            is_share = isinstance(select, Real) and 0 < select < 1
            require(is_share, "select", select, "a share between 0 and 1, such as 0.7")
        if self.score is not None:
            require(self.risk is None, "risk", self.risk, "given in place of score=, not beside it")
        deciding = {"prediction": self.prediction, "cutoff": cutoff, "select": select}
        given = [name for name, value in deciding.items() if value is not None]
        if len(given) > 1:
            raise FairframeError(f"{given[0]}= and {given[1]}= both set the decision. Give one.")
        if given and self.prediction is None and self.ranking is None:
            raise FairframeError(f"{given[0]}= needs a score. Name its column with score=.")

    @classmethod
    def of(cls, table: AnyTable, sensitive: Any, label: str | None, **options: Any) -> "Subject":
        """From the arguments of `audit`, checked against a table."""
        prediction = column_name(table, "prediction", options.get("prediction"))
        score = column_name(table, "score", options.get("score"), numeric=True)
        risk = column_name(table, "risk", options.get("risk"), numeric=True)
        rankings = [name for name in (score, risk) if name is not None]
        if label is None and prediction is not None:  # The decisions alone are audited.
            label, prediction = prediction, None
            if rankings:
                raise FairframeError("Without a label, give prediction= or score=, and not both.")
        if label is not None:
            outcome = Outcome.of(table, label, options.get("favorable"))
            options |= {"label": outcome.name, "favorable": outcome.favorable}
        elif not rankings:
            raise FairframeError("There is no decision to audit. Name label=, score= or risk=.")
        elif options.get("favorable") is not None:
            raise FairframeError("favorable= needs a label. Where higher is worse, pass risk=.")
        outcomes = [name for name in (options.get("label"), prediction) if name is not None]
        options |= {"prediction": prediction, "score": score, "risk": risk}
        return cls.within(Breakdown.of(table, sensitive, outcomes + rankings, **options), options)

    @classmethod
    def within(cls, breakdown: Breakdown, options: Mapping[str, Any]) -> "Subject":
        """From those of the options that are not the breakdown's."""
        return cls(breakdown, **{f.name: options[f.name] for f in fields(cls) if f.name in options})

    def options(self) -> dict[str, Any]:
        """The options that made it, for a stored record."""
        own = dict(vars(self))
        return own.pop("breakdown").options() | own

    @property
    def ranking(self) -> str | None:
        """The column of scores or of risks."""
        return self.score if self.risk is None else self.risk

    @property
    def sign(self) -> int:
        """Turns a value of that column into one on which higher is better, and back."""
        return 1 if self.risk is None else -1

    @property
    def is_scored(self) -> bool:
        """Whether the score makes the decision."""
        return self.ranking is not None and self.prediction is None

    @property
    def is_predicted(self) -> bool:
        """Whether there is a label, and a decision to hold against it."""
        return self.label is not None and (self.prediction is not None or self.is_scored)

    @property
    def deciding(self) -> list[str]:
        """What the counts call the columns that hold a row's label and decision."""
        return ["label", "prediction"] if self.is_predicted else ["label"]

    def spec(self, table: AnyTable) -> Spec:
        outcome = Outcome(Key(str(self.ranking), pl.Boolean()))
        if self.label is not None:
            outcome = Outcome.of(table, self.label, self.favorable)
        return Spec(self.breakdown.groups, outcome, self.breakdown.roles)

    def scores(self, table: AnyTable) -> pl.Expr:
        return self.sign * as_score(table.column(str(self.ranking))) + 0.0  # That makes -0 into 0.

    def columns(self, table: AnyTable) -> list[pl.Expr]:
        """The encoded sensitive columns, label and prediction, and a score's decision if known."""
        keys = self.breakdown.recorded.columns(table)
        if self.label is not None:
            keys.append(self.spec(table).outcome.column(table))
        if (name := self.prediction) is not None:
            key = Key(name).on(table.schema[name])
            keys.append(key.encode(table.column(name)).alias("prediction"))
        elif self.lowest_selected is not None:
            keys.append((self.scores(table) >= self.lowest_selected).alias(self.deciding[-1]))
        return keys
