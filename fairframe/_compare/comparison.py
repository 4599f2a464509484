"""`Comparison`: each run's audit, and the tables made from them."""

from functools import cached_property
from os import PathLike
from textwrap import fill
from typing import TYPE_CHECKING

import polars as pl

from fairframe._audit.doubts import is_one_sided
from fairframe._audit.measures import MAX_PAIRED_GROUPS
from fairframe._compare.runs import OF_PAIRS, PERFORMANCE, RATES, Run
from fairframe._errors import FairframeError, listing
from fairframe._output.stored import Format, Saving
from fairframe._output.words import UNDEFINED, counted
from fairframe._tune.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMPARISON = Format("comparison", version=1)
_HEADINGS = {
    "disparate_impact": "impact",
    "worst_ratio": "worst pair",
    "average_odds_difference": "odds",
    "equal_opportunity_difference": "opportunity",
    "accuracy": "accuracy",
    "auc": "auc",
    "selection_rate": "accepted",
}


class Comparison:
    """What `compare` found. Every figure is from test rows."""

    def __init__(
        self, study: Study, select: float | None, runs: list[Run], problems: list[str]
    ) -> None:
        self._study, self._select, self._runs, self._problems = study, select, runs, problems
        # The whole table settles who is large and who is privileged, once for all the splits.
        is_known, is_large = study.standing
        n = pl.col("n_favorable") + pl.col("n_unfavorable")
        groups = (
            study.census.by_group.with_columns(is_large=is_large).filter(is_known).filter(n > 0)
        )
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
            rows.append(run.totals | measures | {"worst_ratio": run.worst_ratio(self._large)})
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
        counts = self._study.census.by_group.sum()
        base_rate = (
            counts["n_favorable"] / (counts["n_favorable"] + counts["n_unfavorable"])
        ).item()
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
        if (n := self._ranked.height) > MAX_PAIRED_GROUPS:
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

    def __repr__(self) -> str:
        from fairframe._output.grid import table_text

        columns = {"method": self.summary["method"].to_list()}
        for name, heading in _HEADINGS.items():
            if self._select is not None and name == "accuracy":
                name = heading = "precision"
            digits = 3 if name in ("accuracy", "auc", "precision") else 2
            cells = [_cell(m, s, digits) for m, s in self.summary[name, f"{name}_std"].rows()]
            width = max(map(len, cells))
            columns[heading] = [cell.rjust(width) for cell in cells]
        added = self.summary["rows_added"].round().cast(pl.Int64)
        splits = counted(self.runs["repeat"].n_unique(), "split")
        notes = [*self.notes, f"Means and standard deviations over {splits}."]
        table = table_text(pl.DataFrame(columns).with_columns(added=added))
        return "\n".join([table, "", *(fill(note, 96) for note in notes)])


def _averaged(runs: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    measures = [pl.col(name) for name in runs.columns if name not in by]
    both = (each for one in measures for each in (one.mean(), one.std().name.suffix("_std")))
    return runs.group_by(by, maintain_order=True).agg(both)


def _cell(mean: float | None, spread: float | None, digits: int) -> str:
    if mean is None:
        return UNDEFINED
    return f"{mean:z.{digits}f}" + ("" if spread is None else f" ±{spread:.{digits}f}")
