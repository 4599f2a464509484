"""One split of a comparison, and what one method made of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from fairframe._errors import FairframeError
from fairframe._models.encoding import Floats
from fairframe._models.estimators import Fitted, Flags
from fairframe._tune.estimates import auc
from fairframe._tune.folds import Folds
from fairframe._tune.study import Cases, Study

RATES = ("selection_rate", "tpr", "fpr")
PERFORMANCE = ("accuracy", "balanced_accuracy", "f1", "selection_rate", "precision")
OF_PAIRS = ("disparate_impact", "average_odds_difference", "equal_opportunity_difference")


class Decisions(NamedTuple):
    """What a method gives for the test rows."""

    selected: Flags
    scores: Floats | None = None
    rows_added: int = 0
    is_met: bool | None = None  # What `tune` said of its goal.
    proxies: tuple[str, ...] = ()  # The columns that were left out as such.


@dataclass(frozen=True)
class Split:
    """One repeat's rows, with the work that several methods share."""

    repeat: int
    whole: Study  # Its census numbers the groups of both parts.
    study: Study  # Of the training rows.
    train: Cases
    test: Cases
    select: float | None

    @property
    def seed(self) -> int:
        return self.study.job.seed

    @cached_property
    def fitted(self) -> Fitted:
        return self.study.fit(self.train.rows)

    @cached_property
    def held_out_scores(self) -> Floats:
        """A model is too sure of its own training rows for a rule to be fitted on those scores."""
        folds = Folds(self.study, None)
        return folds.judge(folds.no_pulls, self.select).scores

    def decided_by(self, fitted: Fitted) -> Decisions:
        scores, selected = fitted.judge(self.test.rows, self.select)
        return Decisions(selected, scores)

    def trained_on(self, rows: pl.DataFrame) -> Decisions:
        decisions = self.decided_by(self.study.fit(rows))
        return decisions._replace(rows_added=rows.height - len(self.train))


@dataclass(frozen=True)
class Run:
    """One method on one split. Groups go by number, so that each is the same one in every split."""

    totals: dict[str, Any]
    groups: pl.DataFrame
    proxies: tuple[str, ...]

    @classmethod
    def of(
        cls, method: str, stage: str, decide: Callable[[Split], Decisions], split: Split
    ) -> "Run":
        start = time.perf_counter()
        decisions, test = decide(split), split.test
        seconds = time.perf_counter() - start
        audit = split.whole.audit(test, decisions.selected, test.groups)
        try:
            others = (*split.study.model.sensitive, *split.study.job.spec.roles.ignore)
            consistency = audit.consistency(ignore=others, seed=split.seed)["consistency"].item()
        except FairframeError:  # There is nothing to compare people by.
            consistency = None
        totals = audit.summary.select(PERFORMANCE).row(0, named=True) | {
            "method": method,
            "stage": stage,
            "repeat": split.repeat,
            "consistency": consistency,
            "auc": auc(test, decisions.scores),
            "rows_added": decisions.rows_added,
            "is_met": decisions.is_met,
            "seconds": seconds,
        }
        return cls(totals, audit.groups.select(*RATES, "n", group=pl.first()), decisions.proxies)

    @property
    def method(self) -> str:
        return self.totals["method"]

    def keyed(self, rows: pl.DataFrame) -> pl.DataFrame:
        repeat = pl.lit(self.totals["repeat"], pl.Int64)
        return rows.with_columns(method=pl.lit(self.method), repeat=repeat)

    def worst_ratio(self, groups: pl.Series) -> float | None:
        """The lowest selection rate over the highest, among some groups."""
        rates = self._among(groups)["selection_rate"].to_numpy()
        return rates.min() / rates.max() if len(rates) > 1 and rates.any() else None

    def pairs(self, ranked: pl.Series) -> pl.DataFrame:
        """Each pair of some groups, with the earlier one as the unprivileged.

        An audit goes by the base rates of the test rows, by which two groups that are much alike
        would swap sides between splits.
        """
        rates = self._among(ranked)
        pairs = rates.join(rates, how="cross").filter(pl.col("rank") < pl.col("rank_right"))
        tpr_gap, fpr_gap = (pl.col(rate) - pl.col(f"{rate}_right") for rate in ("tpr", "fpr"))
        return pairs.select(
            unprivileged="group",
            privileged="group_right",
            disparate_impact=pl.col("selection_rate")
            / pl.col("selection_rate_right").replace(0, None),
            average_odds_difference=(tpr_gap + fpr_gap) / 2,
            equal_opportunity_difference=tpr_gap,
        ).sort("unprivileged", "privileged")

    def _among(self, groups: pl.Series) -> pl.DataFrame:
        ranks = groups.cast(pl.Int64).alias("group").to_frame().with_row_index("rank")
        return self.groups.join(ranks, "group")
