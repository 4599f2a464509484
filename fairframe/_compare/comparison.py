"""`Comparison`: each run's audit, and the tables made from them."""

import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from fairframe._audit.doubts import is_one_sided
from fairframe._columns.amounts import Flags
from fairframe._compare.contenders import Contender, Split
from fairframe._errors import FairframeError, listing
from fairframe._output.render import Reported
from fairframe._output.report import Chart, Report, Section, Table
from fairframe._output.stored import Format
from fairframe._output.words import amount, count, counted, number
from fairframe._tune.goals import LEAST_PEOPLE
from fairframe._tune.study import Study
from fairframe._types import FilePath

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMPARISON = Format("comparison", version=1)
_MOST_PAIRED = 1_000  # Groups. Their pairs grow as the square.
_RATES = ("selection_rate", "tpr", "fpr")
_PERFORMANCE = ("accuracy", "balanced_accuracy", "f1", "selection_rate", "precision")
Measure = Literal[
    "disparate_impact", "worst_ratio", "average_odds_difference", "equal_opportunity_difference"
]
_FAIRNESS = {  # With their headings in print.
    "disparate_impact": "impact",
    "worst_ratio": "worst pair",
    "average_odds_difference": "odds",
    "equal_opportunity_difference": "opportunity",
}
_RUNS = {
    "method": pl.String,
    "stage": pl.String,
    "repeat": pl.Int64,
    **dict.fromkeys([*_FAIRNESS, "consistency", *_PERFORMANCE, "auc"], pl.Float64),
    "rows_added": pl.Int64,
    "is_met": pl.Boolean,
    "seconds": pl.Float64,
}


def run_once(method: str, contender: Contender, split: Split) -> dict[str, Any]:
    """One row of `runs`, with its `groups`. They go by number, to be the same in every split."""
    start = time.perf_counter()
    decisions, test, model = contender.run(split), split.test, split.study.model
    totals = {"seconds": time.perf_counter() - start, "method": method, "repeat": split.repeat}
    audit = split.whole.audit(test, decisions.selected, test.groups)
    with suppress(FairframeError):  # There may be nothing to compare people by.
        alike = audit.consistency(ignore=(*model.sensitive, *model.hidden), seed=split.seed)
        totals["consistency"] = alike["consistency"].item()
    if decisions.scores is not None and 0 < test.favorable.mean() < 1:
        totals["auc"] = roc_auc_score(test.favorable, decisions.scores, sample_weight=test.weights)
    totals |= {"stage": contender.stage, "worst_ratio": _worst_ratio(split, decisions.selected)}
    totals |= audit.summary.select(_PERFORMANCE).row(0, named=True)
    totals |= {name: getattr(decisions, name) for name in ("rows_added", "is_met", "proxies")}
    keys = {"group": pl.first(), "method": pl.lit(method), "repeat": pl.lit(split.repeat, pl.Int64)}
    return totals | {"groups": audit.groups.select("n", *_RATES, **keys)}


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
        self, study: Study, select: float | None, runs: list[Any], problems: list[str]
    ) -> None:
        self._study, self._select, self._problems = study, select, problems
        self._totals, self._rates = runs, pl.concat(run.pop("groups") for run in runs)
        # The whole table settles who is large and who is privileged. By the test rows, two groups
        # that are much alike would swap sides between splits.
        subgroups = study.census.subgroups.filter(~pl.col("is_unknown"))
        known = subgroups.group_by(group="_ff_group").agg(pl.sum("n"), favorable=pl.last("n"))
        known = known.filter(pl.col("n") > 0).sort(pl.col("favorable") / pl.col("n"), "group")
        large = known.filter(_is_large(pl.col("n"), study))
        self._ranked, self._large = known["group"], (large if large.height > 1 else known)["group"]

    @cached_property
    def runs(self) -> pl.DataFrame:
        """One row per method and split."""
        extremes = self._pairs(self._large.gather([0, -1]).unique(maintain_order=True))
        return pl.DataFrame(self._totals, _RUNS).update(extremes, on=["method", "repeat"])

    @cached_property
    def summary(self) -> pl.DataFrame:
        """One row per method: each measure's mean over the splits, and its spread in `*_std`."""
        means = _averaged(self.runs.drop("repeat", "is_met"), ["method", "stage"])
        flags = is_one_sided(pl.col("selection_rate"), self._study.cases.base_rate)
        return means.with_columns(is_one_sided=flags & (self._select is None))

    @cached_property
    def groups(self) -> pl.DataFrame:
        """One row per method, split and group: its size and its rates."""
        return self._study.census.show(self._rates["group", "method", "repeat", "n", *_RATES])

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """One row per method and pair of groups, as means and spreads."""
        if (n := len(self._ranked)) > _MOST_PAIRED:
            raise FairframeError(f"{n:,} groups make too many pairs. Read .groups instead.")
        sides = ["unprivileged", "privileged"]
        pairs = _averaged(self._pairs(self._ranked).drop("repeat"), ["method", *sides])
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
        for method, proxies in {run["method"]: run["proxies"] for run in self._totals}.items():
            if proxies:
                notes.append(f"{method!r} also left out {listing(proxies)}, in the last split.")
        if len(self._large) > 1:
            low, high = census.names(self._large.gather([0, -1]))
            notes.append(f"Impact, odds and opportunity compare {low!r} with {high!r}.")
        if small := census.names(self._ranked.filter(~self._ranked.is_in(self._large.implode()))):
            notes.append(f"Too small to count as the worst pair: {listing(small, most=5)}.")
        return [*self._problems, *notes]

    def to_json(self, path: FilePath | None = None, *, pairs: bool = False) -> str:
        """The notes, the summary and, if asked, the `pairs` as JSON text. A `path` saves it."""
        parts = {"notes": self.notes, "summary": self.summary}
        return COMPARISON.dump(parts | ({"pairs": self.pairs} if pairs else {}), path)

    def plot(self, path: FilePath | None = None, measure: Measure = "worst_ratio") -> "Figure":
        """A fairness `measure` against accuracy, as a matplotlib figure. A `path` also saves it."""
        from fairframe._tune.plots import plot_methods

        return plot_methods(self.summary, measure, "auc" if self._select else "accuracy", path)

    def _pairs(self, ranked: pl.Series) -> pl.DataFrame:
        """For each run, each pair of some groups, with the earlier one as the unprivileged."""
        ranks = ranked.cast(pl.Int64).to_frame().with_row_index("rank")
        rates = self._rates.join(ranks, "group", maintain_order="left")
        pairs = rates.join(rates, ["method", "repeat"], maintain_order="left_right")
        tpr_gap, fpr_gap = (pl.col(rate) - pl.col(f"{rate}_right") for rate in ("tpr", "fpr"))
        theirs = pl.col("selection_rate_right").replace(0, None)
        return pairs.filter(pl.col("rank") < pl.col("rank_right")).select(
            *("method", "repeat"),
            unprivileged="group",
            privileged="group_right",
            disparate_impact=pl.col("selection_rate") / theirs,
            average_odds_difference=(tpr_gap + fpr_gap) / 2,
            equal_opportunity_difference=tpr_gap,
        )

    def _report(self, min_cell: int | None) -> Report:
        summary, cost = self.summary, "precision" if self._select else "accuracy"
        headings = _FAIRNESS | {cost: cost, "auc": "auc", "selection_rate": "accepted"}
        kinds: dict[str, Any] = {"method": str}
        for name in headings:
            kinds[name] = kinds[f"{name}_std"] = number if name in (cost, "auc") else amount
        headings |= {f"{name}_std": "±" for name in headings}
        headings |= {"method": "method", "rows_added": "added"}
        table = Table(summary, kinds | {"rows_added": count}, headings=headings)
        chart = Chart(self.plot, "Fairness against accuracy, for each method.")
        splits = counted(self.runs["repeat"].n_unique(), "split")
        useful = summary.filter(~pl.col("is_one_sided"))["method", "worst_ratio", cost].drop_nulls()
        findings = [
            f"{method!r} is the fairest: its worst pair of groups has a ratio of {ratio:.2f}, and "
            f"its {cost} is {value:.3f}."
            for method, ratio, value in useful.top_k(1, by="worst_ratio").rows()
        ]
        return Report(
            title=f"Mitigations for {self._study.job.spec.outcome.name}",
            scope=f"Means and standard deviations over {splits}, the same for every method.",
            findings=findings or ["No method gives decisions that can be compared."],
            table=table,
            notes=self.notes,
            sections=lambda: [Section("Methods", [chart, table])],
        )


def _averaged(runs: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    measures = [pl.col(name) for name in runs.columns if name not in by]
    both = (each for one in measures for each in (one.mean(), one.std().name.suffix("_std")))
    return runs.group_by(by, maintain_order=True).agg(both)
