"""`Comparison`: each run's audit, and the tables made from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from textwrap import fill
from typing import TYPE_CHECKING

import polars as pl

from fairframe._audit.measures import MAX_PAIRED_GROUPS
from fairframe._audit.one_sided import is_one_sided
from fairframe._errors import FairframeError, listing
from fairframe._experiments.contenders import Decisions, Split
from fairframe._experiments.goals import LEAST_PEOPLE
from fairframe._experiments.study import Study
from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._output.stored import Format, Saving
from fairframe._output.words import UNDEFINED, counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMPARISON = Format("comparison", version=1)
_RATES = ("selection_rate", "tpr", "fpr")
_PERFORMANCE = ("accuracy", "balanced_accuracy", "f1", "selection_rate")
_OF_PAIRS = ("disparate_impact", "average_odds_difference", "equal_opportunity_difference")
_HEADINGS = {
    "disparate_impact": "impact",
    "worst_ratio": "worst pair",
    "average_odds_difference": "odds",
    "equal_opportunity_difference": "opportunity",
    "accuracy": "accuracy",
    "selection_rate": "accepted",
}


@dataclass(frozen=True)
class Run:
    """One method on one split."""

    method: str
    totals: pl.DataFrame  # One row.
    groups: pl.DataFrame  # By `group` number.

    @classmethod
    def of(
        cls, method: str, stage: str, repeat: int, split: Split, outcome: Decisions, seconds: float
    ) -> "Run":
        """Audit by group number, so that a group is the same one in every split."""
        study, (selected, rows_added) = split.study, outcome
        group = pl.Series(study.table.spare_name("group"), split.groups[1])
        numbered = Groups((Key(group.name, group.dtype, is_code=True),))
        spec = replace(study.spec, groups=numbered)
        found = study.audit(split.test.with_columns(group), selected, spec)
        try:
            others = (*study.model.sensitive, *spec.roles.ignore)
            consistency = found.consistency(ignore=others, seed=split.seed)["consistency"][0]
        except FairframeError:  # There is nothing to compare people by.
            consistency = None
        key = {"method": pl.lit(method), "repeat": pl.lit(repeat, pl.Int64)}
        totals = found.summary.select(*_PERFORMANCE, "base_rate").with_columns(
            **key,
            stage=pl.lit(stage),
            consistency=pl.lit(consistency, pl.Float64),
            rows_added=pl.lit(rows_added, pl.Int64),
            seconds=seconds,
        )
        groups = found.groups.select(*_RATES, "n", group=group.name).with_columns(**key)
        return cls(method, totals, groups)


class Comparison:
    """What `compare` found. Every figure is from test rows."""

    def __init__(self, study: Study, runs: list[Run], problems: list[str]) -> None:
        self._census, self._problems = study.census, problems
        self._totals = pl.concat(run.totals for run in runs)
        self._rates = pl.concat(run.groups for run in runs)
        # The whole table settles who is large and who is privileged, once for all the splits.
        n = pl.col("n_favorable") + pl.col("n_unfavorable")
        groups = study.job.target.plan(study.census).filter(n > 0)
        is_large = (n >= LEAST_PEOPLE) & (n >= study.spec.groups.min_share * n.sum())
        ranked = groups.sort(pl.col("n_favorable") / n, "group").with_row_index("rank")
        self._ranks = ranked.select("group", "rank", is_large=is_large | (is_large.sum() < 2))

    @cached_property
    def runs(self) -> pl.DataFrame:
        """One row per method and split."""
        large = self._ranked(self._ranks.filter("is_large"))
        rank, on, rate = pl.col("rank"), ["method", "repeat"], pl.col("selection_rate")
        extremes = _paired(large.filter((rank == rank.min()) | (rank == rank.max())))
        worst = large.group_by(on).agg(worst_ratio=(rate.min() / rate.max()).fill_nan(None))
        runs = self._totals.join(extremes, on, how="left", maintain_order="left")
        return runs.join(worst, on, how="left", maintain_order="left").select(
            *("method", "stage", "repeat", _OF_PAIRS[0], "worst_ratio", *_OF_PAIRS[1:]),
            *("consistency", *_PERFORMANCE, "rows_added", "seconds"),
        )

    @cached_property
    def summary(self) -> pl.DataFrame:
        """One row per method: each measure's mean over the splits, and its spread in `*_std`."""
        means = _averaged(self.runs.drop("repeat"), ["method", "stage"])
        base_rate = self._totals["base_rate"].mean()
        return means.with_columns(is_one_sided=is_one_sided(pl.col("selection_rate"), base_rate))

    @cached_property
    def groups(self) -> pl.DataFrame:
        """One row per method, split and group: its size and its rates."""
        return self._census.show(self._rates.select("group", "method", "repeat", "n", *_RATES))

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """One row per method and pair of groups, as means and spreads."""
        if (n := self._ranks.height) > MAX_PAIRED_GROUPS:
            raise FairframeError(f"{n:,} groups make too many pairs. Read .groups instead.")
        sides = ["unprivileged", "privileged"]
        pairs = _averaged(_paired(self._ranked(self._ranks)).drop("repeat"), ["method", *sides])
        return pairs.with_columns(map(self._census.structs, pairs[sides]))

    @cached_property
    def notes(self) -> list[str]:
        """What a reader should know before picking a method."""
        large = self._ranks.filter("is_large")["group"]
        low, high = self._census.names(large.gather([0, -1]))
        notes = [
            f"{method!r} accepts {share:.1%} of people. A model that gives nearly everyone the "
            "same decision looks fair by every measure."
            for method, share in self.summary.filter("is_one_sided")[
                "method", "selection_rate"
            ].rows()
        ]
        if len(large) > 1:
            notes.append(f"Impact, odds and opportunity compare {low!r} with {high!r}.")
        if small := self._census.names(self._ranks.filter(~pl.col("is_large"))["group"]):
            notes.append(f"Too small to count as the worst pair: {listing(small, most=5)}.")
        return [*self._problems, *notes]

    def to_json(self, path: Saving = None, *, pairs: bool = False) -> str:
        """The notes and the summary as JSON text, which is also saved if given a `path`."""
        parts = {"notes": self.notes, "summary": self.summary}
        return COMPARISON.dump(parts | ({"pairs": self.pairs} if pairs else {}), path)

    def plot(
        self, path: str | PathLike[str] | None = None, measure: str = "worst_ratio"
    ) -> "Figure":
        """A fairness `measure` against accuracy, as a matplotlib figure. A `path` also saves it."""
        from fairframe._experiments.plots import plot_methods

        return plot_methods(self.summary, measure, path)

    def __repr__(self) -> str:
        from fairframe._output.grid import table_text

        columns = {"method": self.summary["method"].to_list()}
        for name, heading in _HEADINGS.items():
            digits = 3 if name == "accuracy" else 2
            cells = [_cell(m, s, digits) for m, s in self.summary[name, f"{name}_std"].rows()]
            width = max(map(len, cells))
            columns[heading] = [cell.rjust(width) for cell in cells]
        added = self.summary["rows_added"].round().cast(pl.Int64)
        splits = counted(self.runs["repeat"].n_unique(), "split")
        notes = [*self.notes, f"Means and standard deviations over {splits}."]
        table = table_text(pl.DataFrame(columns).with_columns(added=added))
        return "\n".join([table, "", *(fill(note, 96) for note in notes)])

    def _ranked(self, ranks: pl.DataFrame) -> pl.DataFrame:
        return self._rates.join(ranks, "group", maintain_order="left")


def _paired(rates: pl.DataFrame) -> pl.DataFrame:
    """The measures of `Audit.pairs`. There, two groups of like base rate swap sides by chance."""
    both = rates.join(rates, ["method", "repeat"], suffix="_p", maintain_order="left_right")
    tpr, fpr = (pl.col(rate) - pl.col(f"{rate}_p") for rate in ("tpr", "fpr"))
    return both.filter(pl.col("rank") < pl.col("rank_p")).select(
        "method",
        "repeat",
        unprivileged="group",
        privileged="group_p",
        disparate_impact=pl.col("selection_rate") / pl.col("selection_rate_p").replace(0, None),
        average_odds_difference=(tpr + fpr) / 2,
        equal_opportunity_difference=tpr,
    )


def _averaged(runs: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    measures = [pl.col(name) for name in runs.columns if name not in by]
    both = (each for one in measures for each in (one.mean(), one.std().name.suffix("_std")))
    return runs.group_by(by, maintain_order=True).agg(both)


def _cell(mean: float | None, spread: float | None, digits: int) -> str:
    if mean is None:
        return UNDEFINED
    return f"{mean:z.{digits}f}" + ("" if spread is None else f" ±{spread:.{digits}f}")
