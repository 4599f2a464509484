"""`Tuning`: the targets that were found, and what they did on held-out rows."""

from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from scipy.stats import binomtest

from fairframe._audit.api import Audit
from fairframe._engines.engine import OneMachine, choose_engine
from fairframe._errors import FairframeError
from fairframe._experiments.folds import quotas
from fairframe._experiments.goals import GOALS, Estimate
from fairframe._experiments.notes import notes
from fairframe._experiments.search import Trial, along_the_way, choose
from fairframe._experiments.study import Study
from fairframe._groups.outcome import is_favorable
from fairframe._groups.targets import TARGETS_VERSION, Target
from fairframe._growth.job import Job
from fairframe._output.stored import Format, Saving
from fairframe._tables.files.writing import write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TUNING = Format("tuning", version=1)


class Tuning:
    """What `tune` found. Every figure is from real rows that the model did not train on."""

    def __init__(self, study: Study, plan: pl.DataFrame, trials: list[Trial]) -> None:
        self._study, self._plan, self._trials = study, plan, trials
        self._chosen = choose(trials)

    @property
    def met(self) -> bool:
        """Whether the estimate meets the goal, without accepting nearly everyone or no one."""
        return self._chosen.is_met

    @cached_property
    def data(self) -> Any:
        """The whole table, rebalanced to `targets`. A LazyFrame if `tune` was given one."""
        return OneMachine(self._study.table).rebalance(self._job)

    @cached_property
    def targets(self) -> pl.DataFrame:
        """A plan, with a `target_ratio` for each group. `rebalance(target=...)` takes it."""
        return self._study.census.show(self._job.target.plan(self._study.census))

    @cached_property
    def _job(self) -> Job:
        ratios = self._plan["imbalance_ratio"] * np.exp(self._chosen.shifts)
        wanted = self._study.census.values().with_columns(ratio=ratios.replace(0, None))
        return replace(self._study.job, target=Target(wanted))

    @cached_property
    def estimates(self) -> pl.DataFrame:
        """One row per measure: its value `before` and `after`, each with a 95% interval."""
        before, after = _measures(self._trials[0]), _measures(self._chosen)
        ends = [f"{when}{end}" for when in ("before", "after") for end in ("", "_low", "_high")]
        rows = [(name, *before[name], *after[name]) for name in before]
        return pl.DataFrame(
            rows, {"measure": pl.String, **dict.fromkeys(ends, pl.Float64)}, orient="row"
        )

    @cached_property
    def frontier(self) -> pl.DataFrame:
        """One row per trial. `is_best` marks those that none beats on both goal and accuracy.

        The first use trains some more models, to fill in the way from the table to the targets.
        """
        sizes = self._plan.select("n_unfavorable", "n_favorable").to_numpy()
        trials = [*self._trials, *along_the_way(self._chosen, sizes)]
        frontier = pl.DataFrame(
            {
                **{name: estimate[0] for name, estimate in _measures(trial).items()},
                "rows_added": int(quotas(sizes.ravel(), trial.shifts).sum()),
                "is_met": trial.is_met,
                "is_chosen": trial is self._chosen,
            }
            for trial in trials
        ).with_columns(pl.col(*GOALS).cast(pl.Float64))
        shortfalls = [trial.shortfall(trial.estimate) for trial in trials]
        losses = np.column_stack([shortfalls, -frontier["accuracy"]])
        rivals = losses[:, None] - losses.clip(max=1)
        beaten = np.any(np.all(rivals >= 0, axis=2) & np.any(rivals > 0, axis=2), axis=1)
        return frontier.with_columns(is_best=~beaten).sort("rows_added", maintain_order=True)

    @property
    def audit(self) -> Audit:
        """The audit of the held-out decisions under `targets`, group by group."""
        return self._chosen.audit

    @cached_property
    def notes(self) -> list[str]:
        """The outcome in a sentence, then whatever else a reader should know."""
        return notes(self._study, self._trials, self._chosen)

    def apply(self, data: Any) -> Any:
        """Rebalance a table to `targets`, with the method and the options that were tuned."""
        return choose_engine(data).rebalance(self._job)

    def to_json(self, path: Saving = None) -> str:
        """The outcome and the tables as JSON text, which is also saved if given a `path`."""
        names = ("met", "notes", "targets", "estimates", "frontier")
        return TUNING.dump({name: getattr(self, name) for name in names}, path)

    def save(self, path: str | PathLike[str]) -> None:
        """Save `targets` as a table that `rebalance(target=path)` reads, with no model."""
        census = self._study.census
        version = pl.lit(TARGETS_VERSION).alias(self._study.table.spare_name("format_version"))
        with TemporaryDirectory() as folder:  # A text file cannot hold every kind of value.
            write(
                stored := self.targets.with_columns(version), copy := Path(folder, Path(path).name)
            )
            read = census.show(Target.of(copy, census.groups).plan(census))
        if not read.equals(self.targets):
            raise FairframeError(
                f"{path} would not give the groups back as they are spelled. "
                "Save the targets as a .parquet file."
            )
        write(stored, path)

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """The frontier as a matplotlib figure, which is also saved if given a `path`."""
        from fairframe._experiments.plots import plot_frontier

        return plot_frontier(self.frontier, self._chosen.goal, path)

    def __repr__(self) -> str:
        from fairframe._output.grid import table_text

        shown = self.estimates.select("measure", "before", "after", "after_low", "after_high")
        outcome, *others = (fill(note, 96) for note in self.notes)
        return "\n".join([outcome, "", table_text(shown), "", *others]).rstrip()


def _measures(trial: Trial) -> dict[str, tuple[float | None, ...]]:
    found = {name: replace(trial.goal, name=name).measure(trial.audit.groups) for name in GOALS}
    is_right = trial.selected == is_favorable(trial.folds.subgroups)
    for name, flags in {"accuracy": is_right, "selection_rate": trial.selected}.items():
        interval = binomtest(int(flags.sum()), len(flags)).proportion_ci(method="wilson")
        found[name] = Estimate(float(flags.mean()), *map(float, interval))
    return {name: estimate or (None,) * 3 for name, estimate in found.items()}
