"""What an audit is about: the decision, the truth that it is held against, and the groups."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf, isfinite
from numbers import Real
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, require
from fairframe._groups.keys import Key
from fairframe._groups.outcome import Outcome, cut_off
from fairframe._groups.spec import Spec
from fairframe._groups.tally import as_score
from fairframe._options import require_share
from fairframe._tables.base import AnyTable, column_name
from fairframe._verdicts.breakdown import Breakdown

BETA = 2.0
OPPORTUNITY_GAP = 0.1
_NUMBERS = ("cutoff", "select", "beta", "opportunity_gap")


@dataclass(frozen=True)
class Subject:
    """The decision is the `prediction`, or else the `score`, or else the label.

    Without `has_label`, the score's decision stands in for the label. A risk is read as a score
    with its sign turned.
    """

    breakdown: Breakdown
    outcome: Outcome
    prediction: Key | None = None
    score: str | None = None
    is_risk: bool = False
    cutoff: float | None = None
    select: float | None = None
    has_label: bool = True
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

    @classmethod
    def of(cls, table: AnyTable, sensitive: Any, label: str | None, **options: Any) -> "Subject":
        """From the arguments of `audit`, checked against a table."""
        favorable = options.get("favorable")
        prediction = column_name(table, "prediction", options.get("prediction"))
        score = column_name(table, "score", options.get("score"), numeric=True)
        if (risk := column_name(table, "risk", options.get("risk"), numeric=True)) is not None:
            require(score is None, "risk", risk, "given in place of score=, and not beside it")
            score = risk
        if label is None and prediction is not None:  # The decisions alone are audited.
            label, prediction = prediction, None
            if score is not None:
                raise FairframeError("Without a label, give prediction= or score=, and not both.")
        if label is not None:
            outcome = Outcome.of(table, label, favorable)
        elif score is None:
            raise FairframeError("There is no decision to audit. Name label=, score= or risk=.")
        elif favorable is not None:
            raise FairframeError("favorable= needs a label. Where higher is worse, pass risk=.")
        else:
            outcome = Outcome(Key(score, pl.Boolean()))
        outcomes = [name for name in (outcome.name, prediction, score) if name is not None]
        own = {name: options[name] for name in _NUMBERS if name in options}
        return cls(
            Breakdown.of(table, sensitive, outcomes, **options),
            outcome,
            None if prediction is None else Key(prediction).on(table.schema[prediction]),
            score,
            is_risk=risk is not None,
            has_label=label is not None,
            **own,
        )

    @classmethod
    def restored(cls, options: Mapping[str, Any], dtypes: Mapping[str, pl.DataType]) -> "Subject":
        """From stored `options`, and the dtypes that their columns came back in."""
        label, prediction, favorable = map(options.get, ("label", "prediction", "favorable"))
        score = options["score"] if options.get("risk") is None else options["risk"]
        name = str(score if label is None else label)
        dtype = dtypes.get(name, pl.Boolean())
        if dtype == pl.Boolean and cut_off(favorable):  # It was counted by passing the cut-off.
            dtype = pl.Float64()
        if "cutoff" not in options and prediction is None:  # In release 0.1 a score never decided.
            score = None
        return cls(
            Breakdown.restored(options, dtypes),
            Outcome(Key(name, dtype), favorable and tuple(favorable)),
            None if prediction is None else Key(prediction, dtypes.get(prediction, pl.String())),
            score,
            is_risk=options.get("risk") is not None,
            has_label=label is not None,
            **{name: options[name] for name in _NUMBERS if name in options},
        )

    @property
    def spec(self) -> Spec:
        return Spec(self.breakdown.groups, self.outcome, self.breakdown.roles)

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
        prediction = self.prediction.name if self.prediction else None
        counting = (self.breakdown.roles.weight, self.breakdown.people.column)
        names = (self.outcome.name, prediction, self.score, *counting)
        return [name for name in names if name is not None]

    @property
    def deciding(self) -> list[str]:
        """What the counts call the columns that hold a row's label and decision."""
        return ["label", "prediction"] if self.is_predicted else ["label"]

    @property
    def sign(self) -> int:
        """Turns a score of the table's into one on which higher is better, and back."""
        return -1 if self.is_risk else 1

    def scores(self, table: AnyTable) -> pl.Expr:
        scores = as_score(table.column(str(self.score)))
        return 0 - scores if self.is_risk else scores

    def columns(self, table: AnyTable, lowest_selected: float | None = None) -> list[pl.Expr]:
        """The encoded sensitive columns, label and prediction, and a score's decision if known."""
        keys = self.breakdown.recorded.columns(table)
        if self.has_label:
            keys.append(self.outcome.column(table))
        if key := self.prediction:
            keys.append(key.encode(table.column(key.name)).alias("prediction"))
        elif lowest_selected is not None:
            keys.append((self.scores(table) >= lowest_selected).alias(self.deciding[-1]))
        return keys

    def by(self, names: list[str]) -> "Subject":
        return replace(self, breakdown=self.breakdown.by(names))

    def options(self) -> dict[str, Any]:
        """The options that made it, for a stored record."""
        return {
            **self.breakdown.options(),
            "label": self.outcome.name if self.has_label else None,
            "favorable": self.outcome.favorable,
            "prediction": self.prediction and self.prediction.name,
            "score": None if self.is_risk else self.score,
            "risk": self.score if self.is_risk else None,
            **{name: getattr(self, name) for name in _NUMBERS},
        }
