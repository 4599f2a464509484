"""`Comparison`: each run's audit, and the tables made from them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from fairframe._audit.doubts import is_one_sided
from fairframe._compare.contenders import Decisions, Split
from fairframe._errors import FairframeError, listing
from fairframe._models.estimators import Flags
from fairframe._output.render import Reported
from fairframe._output.report import Chart, Column, Report, Section, Table
from fairframe._output.stored import Format, Saving
from fairframe._output.words import amount, count, counted, number
from fairframe._tune.goals import LEAST_PEOPLE
from fairframe._tune.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMPARISON = Format("comparison", version=1)
_MOST_PAIRED = 1_000  # Groups. Their pairs grow as the square.
RATES = ("selection_rate", "tpr", "fpr")
PERFORMANCE = ("accuracy", "balanced_accuracy", "f1", "selection_rate", "precision")
OF_PAIRS = ("disparate_impact", "average_odds_difference", "equal_opportunity_difference")
_HEADINGS = {
    "disparate_impact": "impact",
    "worst_ratio": "worst pair",
    "average_odds_difference": "odds",
    "equal_opportunity_difference": "opportunity",
    "accuracy": "accuracy",
    "auc": "auc",
    "selection_rate": "accepted",
}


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
        audit, auc = split.whole.audit(test, decisions.selected, test.groups), None
        try:
            others = (*split.study.model.sensitive, *split.study.model.hidden)
            consistency = audit.consistency(ignore=others, seed=split.seed)["consistency"].item()
        except FairframeError:  # There is nothing to compare people by.
            consistency = None
        if decisions.scores is not None and 0 < test.favorable.mean() < 1:
            auc = roc_auc_score(test.favorable, decisions.scores, sample_weight=test.weights)
        totals = audit.summary.select(PERFORMANCE).row(0, named=True) | {
            "method": method,
            "stage": stage,
            "repeat": split.repeat,
            "worst_ratio": _worst_ratio(split, decisions.selected),
            "consistency": consistency,
            "auc": auc,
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

    def pairs(self, ranked: pl.Series) -> pl.DataFrame:
        """Each pair of some groups, with the earlier one as the unprivileged.

        An audit goes by the base rates of the test rows, by which two groups that are much alike
        would swap sides between splits.
        """
        ranks = ranked.cast(pl.Int64).alias("group").to_frame().with_row_index("rank")
        rates = self.groups.join(ranks, "group")
        pairs = rates.join(rates, how="cross").filter(pl.col("rank") < pl.col("rank_right"))
        tpr_gap, fpr_gap = (pl.col(rate) - pl.col(f"{rate}_right") for rate in ("tpr", "fpr"))
        theirs = pl.col("selection_rate_right").replace(0, None)
        return pairs.select(
            unprivileged="group",
            privileged="group_right",
            disparate_impact=pl.col("selection_rate") / theirs,
            average_odds_difference=(tpr_gap + fpr_gap) / 2,
            equal_opportunity_difference=tpr_gap,
        ).sort("unprivileged", "privileged")


def _worst_ratio(split: Split, selected: Flags) -> float | None:
    """The lowest selection rate over the highest, in any comparison, among its large groups."""
    whole, ratios = split.whole, []
    sizes, members = whole.membership.counts(whole.cases), whole.membership.members(split.test)
    rates, is_present = selected @ members, members.sum(axis=0) > 0
    for band in np.unique(whole.membership.bands):
        is_own = is_present & (whole.membership.bands == band)
        is_large = is_own & _is_large(sizes, whole)
        own = rates[is_large if is_large.sum() > 1 else is_own]
        if len(own) > 1 and own.any():
            ratios.append(own.min() / own.max())
    return min(ratios, default=None)


def _is_large(sizes: Any, study: Study) -> Any:
    return (sizes >= LEAST_PEOPLE) & (sizes >= study.census.groups.min_share * len(study.cases))


class Comparison(Reported):
    """What `compare` found. Every figure is from test rows."""

    def __init__(
        self, study: Study, select: float | None, runs: list[Run], problems: list[str]
    ) -> None:
        self._study, self._select, self._runs, self._problems = study, select, runs, problems
        # The whole table settles who is large and who is privileged, once for all the splits.
        n = pl.col("n_favorable") + pl.col("n_unfavorable")
        groups = study.census.by_group.with_columns(is_large=_is_large(n, study))
        groups = groups.filter(~pl.col("is_unknown"), n > 0)
        self._ranked = groups.sort(pl.col("n_favorable") / n, "group")["group", "is_large"]
        large = self._ranked.filter("is_large")
        self._large = (large if large.height > 1 else self._ranked)["group"]

    @cached_property
    def runs(self) -> pl.DataFrame:
        """One row per method and split."""
        rows = []
        for run in self._runs:
            extremes = run.pairs(self._large.gather([0, -1]).unique(maintain_order=True))
            measures = {name: extremes[name].first() for name in OF_PAIRS}
            rows.append(run.totals | measures)
        numbers = (OF_PAIRS[0], "worst_ratio", *OF_PAIRS[1:], "consistency", *PERFORMANCE, "auc")
        schema = {
            "method": pl.String,
            "stage": pl.String,
            "repeat": pl.Int64,
            **dict.fromkeys(numbers, pl.Float64),
            "rows_added": pl.Int64,
            "is_met": pl.Boolean,
            "seconds": pl.Float64,
        }
        return pl.DataFrame(rows, schema)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """One row per method: each measure's mean over the splits, and its spread in `*_std`."""
        means = _averaged(self.runs.drop("repeat", "is_met"), ["method", "stage"])
        base_rate = self._study.cases.favorable @ self._study.cases.shares
        flags = is_one_sided(pl.col("selection_rate"), base_rate) & (self._select is None)
        return means.with_columns(is_one_sided=flags)

    @cached_property
    def groups(self) -> pl.DataFrame:
        """One row per method, split and group: its size and its rates."""
        rates = pl.concat(run.keyed(run.groups) for run in self._runs)
        return self._study.census.show(rates.select("group", "method", "repeat", "n", *RATES))

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """One row per method and pair of groups, as means and spreads."""
        if (n := self._ranked.height) > _MOST_PAIRED:
            raise FairframeError(f"{n:,} groups make too many pairs. Read .groups instead.")
        sides = ["unprivileged", "privileged"]
        each = pl.concat(run.keyed(run.pairs(self._ranked["group"])) for run in self._runs)
        pairs = _averaged(each.drop("repeat"), ["method", *sides])
        return pairs.with_columns(map(self._study.census.structs, pairs[sides]))

    @cached_property
    def notes(self) -> list[str]:
        """What a reader should know before picking a method."""
        census, model = self._study.census, self._study.model
        one_sided = self.summary.filter("is_one_sided")["method", "selection_rate"]
        notes = [
            f"{method!r} accepts {share:.1%} of people. A model that gives nearly everyone the "
            "same decision looks fair by every measure."
            for method, share in one_sided.rows()
        ]
        if self._select is not None:
            notes.append(f"Every method accepts the top {100 * self._select:g}% of its scores.")
        if not model.seen:
            notes.append(f"No model saw {listing(model.sensitive)}.")
            if rules := self.summary.filter(stage="decisions")["method"].to_list():
                notes.append(f"Even so, {listing(rules)} needs each person's group to decide.")
        for method, proxies in {run.method: run.proxies for run in self._runs}.items():
            if proxies:
                notes.append(f"{method!r} also left out {listing(proxies)}, in the last split.")
        if len(self._large) > 1:
            low, high = census.names(self._large.gather([0, -1]))
            notes.append(f"Impact, odds and opportunity compare {low!r} with {high!r}.")
        small = self._ranked["group"].filter(~self._ranked["group"].is_in(self._large.to_list()))
        if len(small):
            names = listing(census.names(small), most=5)
            notes.append(f"Too small to count as the worst pair: {names}.")
        return [*self._problems, *notes]

    def to_json(self, path: Saving = None, *, pairs: bool = False) -> str:
        """The notes and the summary as JSON text, which is also saved if given a `path`."""
        parts = {"notes": self.notes, "summary": self.summary}
        return COMPARISON.dump(parts | ({"pairs": self.pairs} if pairs else {}), path)

    def plot(
        self, path: str | PathLike[str] | None = None, measure: str = "worst_ratio"
    ) -> "Figure":
        """A fairness `measure` against accuracy, as a matplotlib figure. A `path` also saves it."""
        from fairframe._tune.plots import plot_methods

        return plot_methods(self.summary, measure, self._select is not None, path)

    def _report(self, min_cell: int | None) -> Report:
        summary, columns = self.summary, [Column("method", self.summary["method"])]
        for name, heading in _HEADINGS.items():
            if self._select is not None and name == "accuracy":
                name = heading = "precision"
            kind: Any = number if name in ("accuracy", "auc", "precision") else amount
            spread = Column("standard deviation", summary[f"{name}_std"], kind)
            columns.append(Column(heading, summary[name], kind, spread, "{} ±{}"))
        table = Table([*columns, Column("added", summary["rows_added"], count)])
        chart = Chart(lambda _: self.plot().axes[0], "Fairness against accuracy, for each method.")
        splits = counted(self.runs["repeat"].n_unique(), "split")
        return Report(
            title=f"Mitigations for {self._study.job.spec.outcome.name}",
            scope=f"means and standard deviations over {splits}.",
            findings=[f"{counted(summary.height, 'method')}, each judged on the same test rows."],
            table=table,
            notes=self.notes,
            sections=lambda: [Section("Methods", [chart, table])],
        )


def _averaged(runs: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    measures = [pl.col(name) for name in runs.columns if name not in by]
    both = (each for one in measures for each in (one.mean(), one.std().name.suffix("_std")))
    return runs.group_by(by, maintain_order=True).agg(both)
