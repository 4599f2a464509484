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

from fairframe._audit.api import Audit
from fairframe._engines.engine import OneMachine, choose_engine
from fairframe._errors import FairframeError
from fairframe._groups.targets import TARGETS_VERSION, Target
from fairframe._growth.job import Job
from fairframe._output.stored import Format, Saving, saved
from fairframe._tables.files.writing import write
from fairframe._tune import estimates, notes
from fairframe._tune.goals import GOALS
from fairframe._tune.replay import Replay, read_pulls
from fairframe._tune.search import Search
from fairframe._tune.trial import Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TUNING = Format("tuning", version=1)


class Tuning:
    """What `tune` found. Every figure is from real rows that the model did not train on."""

    def __init__(self, search: Search) -> None:
        self._search, self._study, self._cases = search, search.folds.study, search.folds.cases
        self._chosen = search.chosen

    @cached_property
    def met(self) -> bool:
        """Whether the goal holds on held-out rows, in groups that are large enough to tell."""
        goal, chosen = self._search.goal, self._chosen
        if chosen.is_one_sided or self._value is None:
            return False
        holds = goal.unfairness(self._value) <= goal.allowance
        return holds and self._search.panel.can_tell(chosen.rates)

    @property
    def blind(self) -> bool:
        """Whether the model saw none of the sensitive columns."""
        return not self._search.folds.model.seen

    @property
    def select(self) -> float | None:
        """The top share of scores that was accepted, or None for the model's own threshold."""
        return self._search.goal.select

    @cached_property
    def data(self) -> Any:
        """The whole table, changed as `targets` say. A LazyFrame if `tune` was given one."""
        return OneMachine(self._study.table).rebalance(replace(self._job, learned=self._replay))

    @cached_property
    def targets(self) -> pl.DataFrame:
        """A plan with each group's pulls. `rebalance(target=...)` takes it."""
        return self._study.census.show(self._replay.plan(self._job.method.relabels))

    @cached_property
    def changes(self) -> dict[str, int]:
        """The rows `added`, those of them `turned` from their parent's label, and `relabeled`."""
        same, turned, parents = (int(n.sum()) for n in self._replay.expected)
        if self._job.method.relabels:
            return {"added": 0, "turned": 0, "relabeled": parents}
        return {"added": same + turned, "turned": turned, "relabeled": 0}

    @cached_property
    def estimates(self) -> pl.DataFrame:
        """One row per measure: its value `before` and `after`, each with a 95% interval."""
        return estimates.side_by_side(before=self._search.trials[0], after=self._chosen)

    @cached_property
    def frontier(self) -> pl.DataFrame:
        """One row per trial. `is_best` marks those that none beats on both the goal and its cost.

        The first use trains some more models, at weaker and stronger aims than the goal.
        """
        search, goal = self._search, self._search.goal
        trials = [*search.trials, *search.other_doses()]
        frontier = pl.DataFrame(map(self._described, trials)).cast(
            dict.fromkeys(estimates.MEASURES, pl.Float64)
        )
        unfair = [
            np.inf if value is None or trial.is_one_sided else goal.unfairness(value)
            for value, trial in zip(frontier[goal.name], trials, strict=True)
        ]
        losses = np.column_stack([unfair, -frontier[goal.cost]])
        rivals = losses[:, None] - losses.clip(max=1)
        beaten = np.any(np.all(rivals >= 0, axis=2) & np.any(rivals > 0, axis=2), axis=1)
        frontier = frontier.with_columns(is_best=~beaten)
        return frontier.sort("rows_added", "rows_relabeled", maintain_order=True)

    @property
    def audit(self) -> Audit:
        """The audit of the held-out decisions under `targets`, group by group."""
        return self._chosen.audit

    @cached_property
    def notes(self) -> list[str]:
        """The outcome in a sentence, then whatever else a reader should know."""
        return [
            self._outcome,
            *notes.setting(self._search),
            *notes.changes(self.changes, self._study.census.n_rows),
            *notes.shifted_share(self._replay.plan(self._job.method.relabels)),
            *notes.worse(self.estimates),
            *notes.doubts(self._search, self.met),
        ]

    def apply(self, data: Any) -> Any:
        """Change another table as `targets` say, with the method and options that were tuned."""
        return choose_engine(data).rebalance(self._job)

    def save(self, path: str | PathLike[str]) -> None:
        """Save `targets` as a table that `rebalance(target=path)` reads, with no model."""
        census = self._study.census
        version = pl.lit(TARGETS_VERSION).alias(self._study.table.spare_name("format_version"))
        stored = self.targets.with_columns(version)
        with TemporaryDirectory() as folder:  # A text file cannot hold every kind of value.
            write(stored, copy := Path(folder, Path(path).name))
            read, _ = read_pulls(Target.of(copy, census.groups), census)
        if not np.array_equal(read.by_subgroup, self._chosen.pulls.by_subgroup):
            raise FairframeError(
                f"{path} would not give the groups back as they are spelled. "
                "Save the targets as a .parquet file."
            )
        write(stored, path)

    def to_json(self, path: Saving = None) -> str:
        """The outcome and the tables as JSON text, which is also saved if given a `path`."""
        names = ("met", "blind", "select", "changes", "notes", "targets", "estimates", "frontier")
        return TUNING.dump({name: getattr(self, name) for name in names}, path)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Save a record for a model review, as one page that works offline and holds no row."""
        from fairframe._tune.review import as_page

        saved(as_page(self, self._search), path)

    def plot(self, path: Saving = None) -> "Figure":
        """The frontier as a matplotlib figure, which is also saved if given a `path`."""
        from fairframe._tune.plots import plot_frontier

        return plot_frontier(self.frontier, self._search.goal, path)

    def __repr__(self) -> str:
        from fairframe._output.grid import table_text

        shown = self.estimates.select("measure", "before", "after", "after_low", "after_high")
        outcome, *others = (fill(note, 96) for note in self.notes)
        return "\n".join([outcome, "", table_text(shown), "", *others])

    @property
    def _outcome(self) -> str:
        return notes.outcome(self._search, self._value, self.met)

    @cached_property
    def _value(self) -> float | None:
        """The goal's measure in an audit of the groups that count."""
        panel, chosen = self._search.panel, self._chosen
        if not panel.can_measure:
            return None
        is_kept, audit = (panel.is_counted | ~panel.is_known)[self._cases.groups], chosen.audit
        if not is_kept.all():
            audit = self._study.audit(self._cases[is_kept], chosen.judged.selected[is_kept])
        return audit.summary[GOALS[panel.goal.name]].item()

    @cached_property
    def _job(self) -> Job:
        return self._search.folds.job(self._chosen.pulls)

    @cached_property
    def _replay(self) -> Replay:
        return self._search.folds.replay(self._chosen.pulls)

    def _described(self, trial: Trial) -> dict[str, Any]:
        """A row of the frontier. For a table that was never made, the folds count the rows."""
        is_chosen, relabels = trial is self._chosen, self._job.method.relabels
        n = self.changes["relabeled" if relabels else "added"]
        if not is_chosen:
            n = round(trial.folds.changed(trial.pulls) * self._study.census.n_rows)
        return estimates.values(trial) | {
            "rows_added": 0 if relabels else n,
            "rows_relabeled": n if relabels else 0,
            "is_met": self.met
            if is_chosen
            else trial.holds() and trial.panel.can_tell(trial.rates),
            "is_chosen": is_chosen,
        }
