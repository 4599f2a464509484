"""`Tuning`: the targets that were found, and what they did on held-out rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from fairframe._audit.api import Audit
from fairframe._audit.report.sections import group_sections
from fairframe._audit.report.views import views
from fairframe._engines.engine import open_any, rebalanced
from fairframe._errors import FairframeError
from fairframe._groups.targets import TARGETS_VERSION, Target, look_up, shown
from fairframe._models.estimators import Fitted
from fairframe._options import WEIGHT
from fairframe._output.render import Reported
from fairframe._output.report import Chart, Report, Section, Table, marked, with_interval
from fairframe._output.stored import Format
from fairframe._output.words import count, in_words, number, percent
from fairframe._tables.base import AnyTable
from fairframe._tables.files.writing import write
from fairframe._tune import MASSAGE, evidence, notes, replaying
from fairframe._tune.evidence import MEASURES, Trial
from fairframe._tune.membership import Cases
from fairframe._tune.replay import Replay
from fairframe._tune.saved import reweighed
from fairframe._tune.search import EVEN, Search
from fairframe._types import EagerData, FilePath, Frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TUNING = Format("tuning", version=1)
_MOST_SHIFTS = 20  # On a page. There is one for every value of every column.


class Tuning(Reported):
    """What `tune` found. Every figure is from real rows that the model did not train on."""

    def __init__(self, search: Search, test: Cases | None = None) -> None:
        self._search, self._study, self._test = search, search.study, test
        self._chosen = search.chosen

    @property
    def met(self) -> bool:
        """Whether the goal holds with a margin in cross-validation, and holds on any test rows."""
        return self._search.is_met(self._tested)

    @property
    def blind(self) -> bool:
        """Whether the model saw none of the sensitive columns."""
        return not self._search.seen

    @property
    def select(self) -> float | None:
        """The top share of scores that was accepted, or None for the model's own threshold."""
        return self._search.goal.select

    @cached_property
    def data(self) -> Any:
        """The whole table, changed as `targets` say. A LazyFrame if `tune` was given one."""
        return self._changed(self._study.local, self._replay)

    @cached_property
    def targets(self) -> pl.DataFrame:
        """A plan with what was tuned. `rebalance` takes it as `target`, or `reweigh` does."""
        if self._replay is None:
            return shown(self._plan, self._study.census)
        return self._replay.targets(self._plan)

    @cached_property
    def changes(self) -> dict[str, int]:
        """The rows `added`, those of them `turned` from their parent's label, and `relabeled`."""
        if self._study.way == MASSAGE:
            return {"added": 0, "turned": 0, "relabeled": int(self._plan["relabel"].sum())}
        added = 0 if self._study.by_weights else int(self._plan["add"].sum())
        turned = 0 if self._replay is None else int(self._replay.expected[1].sum())
        return {"added": added, "turned": turned, "relabeled": 0}

    @cached_property
    def estimates(self) -> pl.DataFrame:
        """One row per measure: its value `before` and `after`, each with a 95% interval."""
        return evidence.side_by_side(self._chosen)

    @cached_property
    def test_estimates(self) -> pl.DataFrame | None:
        """`estimates` on the `test` rows, for models of the whole table and of `data`."""
        return None if self._tested is None else evidence.side_by_side(self._tested)

    @cached_property
    def shifts(self) -> pl.DataFrame:
        """Who gains and loses: the share accepted `before` and `after`, by `column` and `value`."""
        return evidence.shifts(self._chosen)

    @cached_property
    def calibration(self) -> pl.DataFrame:
        """For each tenth of the scores, before and after: their mean, and the share observed."""
        return evidence.calibration(self._chosen)

    @cached_property
    def frontier(self) -> pl.DataFrame:
        """One row per trial. `is_best` marks those that none beats on both the goal and its cost.

        The first use trains some more models, at weaker and stronger aims than the goal.
        """
        trials = [*self._search.trials, *self._search.other_aims()]
        trials.sort(key=lambda trial: -trial.unfairness)
        losses = np.array([(min(trial.unfairness, 2), trial.loss) for trial in trials])
        behind = losses[:, None] - losses
        is_beaten = np.any(np.all(behind >= 0, axis=2) & np.any(behind > 0, axis=2), axis=1)
        floats = dict.fromkeys(MEASURES, pl.Float64)
        frontier = pl.DataFrame(map(self._described, trials), schema_overrides=floats)
        return frontier.with_columns(is_best=~is_beaten)

    @property
    def audit(self) -> Audit:
        """The audit of the held-out decisions under `targets`, group by group."""
        return self._chosen.audit

    @property
    def test_audit(self) -> Audit | None:
        """The audit of the `test` rows, as a model of `data` decides them."""
        return None if self._tested is None else self._tested.audit

    @cached_property
    def notes(self) -> list[str]:
        """The outcome in a sentence, then whatever else a reader should know."""
        if self._study.by_weights:
            weights = self.data.lazy().select(WEIGHT).collect().to_numpy()
            changes = notes.weights(weights, self._study.job.spec.roles.weight)
        else:
            changes = notes.changes(self.changes, self._plan, self._study.census.n_rows)
        return [
            notes.outcome(self._search, self._tested),
            *notes.setting(self._search),
            *(changes if self._chosen.plain else ()),
            *notes.shifts(self.shifts),
            *notes.worse(self.estimates if self.test_estimates is None else self.test_estimates),
            *notes.doubts(self._search),
        ]

    def apply(self, data: Frame | EagerData) -> Frame:
        """Change another table as `targets` say, with the method and options that were tuned."""
        return self._changed(open_any(data), None)

    def save(self, path: FilePath) -> None:
        """Save `targets` as a table, for `rebalance(target=path)` or `reweigh(target=path)`."""
        census = self._study.census
        version = pl.lit(TARGETS_VERSION).alias(self._study.table.spare_name("format_version"))
        stored = self.targets.with_columns(version)
        with TemporaryDirectory() as folder:  # A text file cannot hold every kind of value.
            write(stored, copy := Path(folder, Path(path).name))
            if look_up(Target.of(copy, census.groups).table, "n", census).has_nulls():
                raise FairframeError(
                    f"{path} would not give the groups back as they are spelled. "
                    "Save the targets as a .parquet file."
                )
        write(stored, path)

    def to_json(self, path: FilePath | None = None) -> str:
        """The outcome and the tables as JSON text, which is also saved if given a `path`."""
        names = ["met", "blind", "select", "changes", "notes", "targets", "estimates", "frontier"]
        names += ["test_estimates", "shifts", "calibration"]
        return TUNING.dump({name: getattr(self, name) for name in names}, path)

    def plot(self, path: FilePath | None = None) -> "Figure":
        """The frontier as a matplotlib figure, which is also saved if given a `path`."""
        from fairframe._tune.plots import plot_frontier

        return plot_frontier(self.frontier, self._search.goal, path)

    def _changed(self, table: AnyTable, replay: Replay | None) -> Any:
        """A table under the targets. `replay` is theirs on this very table, if that is known."""
        job = self._study.job
        target = Target.of(self.targets, job.spec.groups)
        if not self._study.by_weights:
            return rebalanced(table, replaying(replace(job, target=target, learned=replay)))
        name = table.spare_name(WEIGHT)
        rows = reweighed(table, job.spec.on(table), target, name, replay)
        if job.spec.roles.weight == WEIGHT and isinstance(rows, pl.DataFrame | pl.LazyFrame):
            return rows.drop(WEIGHT).rename({name: WEIGHT})  # The product replaces the table's own.
        table.require_free(WEIGHT)
        return rows

    def _fitted(self) -> Fitted:
        """The model of `data`."""
        rows = self.data.lazy().collect()
        return self._study.fit(rows, rows[WEIGHT].to_numpy() if self._study.by_weights else None)

    @cached_property
    def _replay(self) -> Replay | None:
        """None where the groups' base rates were evened, which needs no guide."""
        return None if self._chosen.is_evened else self._search.replay(self._search.landed)

    @cached_property
    def _plan(self) -> pl.DataFrame:
        if self._replay is None:
            return EVEN.plan(self._study.census)
        return self._replay.plan(relabels=self._study.way == MASSAGE)

    @cached_property
    def _tested(self) -> Trial | None:
        """The chosen table's trial on the test rows."""
        if (test := self._test) is None:
            return None
        study, goal = self._study, self._search.goal
        as_it_is = study.fit(study.local.rows.collect())
        plain = Trial(study, goal, test, *as_it_is.judge(test.rows, goal.select, test.weights))
        if self._chosen.plain is None:
            return plain
        scores, selected = self._fitted().judge(test.rows, goal.select, test.weights)
        return Trial(study, goal, test, scores, selected, plain)

    def _described(self, trial: Trial) -> dict[str, Any]:
        """A row of the frontier. For a table that was never made, the folds count the rows."""
        is_chosen, relabels = trial is self._chosen, self._study.way == MASSAGE
        n = round(trial.changed * self._study.census.n_rows)
        if is_chosen:
            n = self.changes["relabeled" if relabels else "added"]
        return {name: value for name, (value, _, _) in trial.estimates.items()} | {
            "rows_added": 0 if relabels else n,
            "rows_relabeled": n if relabels else 0,
            "is_changed": trial.plain is not None,
            "is_met": self.met if is_chosen else trial.verdict.is_sure,
            "is_chosen": is_chosen,
        }

    def _report(self, min_cell: int | None) -> Report:
        study, (outcome, *others) = self._study, self.notes
        tested = "" if self._test is None else f", and {len(self._test):,} test rows"
        sides = [_side_by_side(self.estimates, "In cross-validation, which also chose the table")]
        if self.test_estimates is not None:
            sides.insert(0, _side_by_side(self.test_estimates, "On the test rows"))
        return Report(
            title=f"Tuning a model of {study.job.spec.outcome.name}",
            scope=f"{len(study.cases):,} real rows in {len(self._search.folds)} folds{tested}.",
            findings=[outcome],
            table=replace(sides[0], note=f"{sides[0].title}."),
            notes=others,
            sections=lambda: self._sections(sides, min_cell or 0),
            is_flagged=not self.met,
            caveat="This records a search. It is not a legal verdict.",
        )

    def _sections(self, sides: list[Table], min_cell: int) -> Iterator[Section]:
        chart = Chart(self.plot, "Fairness against its cost, for each table.")
        yield Section("Before and after", [sides[0], chart, *sides[1:]])
        yield Section("What was asked", [Table.of(notes.asked(self._search))])
        shifts = self.shifts.filter(pl.col("n") >= min_cell)
        kinds = {"n": count, "before": percent, "after": percent}
        note = "The share accepted in cross-validation, from the surest change down."
        yield Section("Who gains and loses", [Table.of(shifts, kinds, most=_MOST_SHIFTS)], note)
        note = "The mean of each tenth of the scores, and the share with the favorable label."
        kinds = dict.fromkeys(self.calibration.columns[1:], percent)
        yield Section("Calibration", [Table.of(self.calibration, kinds)], note)
        before, after = self._chosen.before.audit._tables, self.audit._tables
        yield from group_sections(views(before, after, min_cell))

        marks = {"as it is": ~pl.col("is_changed"), "chosen": pl.col("is_chosen")}
        marks |= {"meets the goal": pl.col("is_met"), "not shown to meet it": ~pl.col("is_met")}
        frontier = self.frontier
        counts = {name: count for name in ("rows_added", "rows_relabeled") if frontier[name].sum()}
        trials = Table.of(frontier.select(marked(marks).alias("table"), *counts, *MEASURES), counts)
        note = "In cross-validation. A table meets the goal only with a margin for chance."
        yield Section("Every alternative tried", [trials], note)


def _side_by_side(estimates: pl.DataFrame, title: str) -> Table:
    rows = estimates.with_columns(pl.col("measure").map_elements(in_words, pl.String))
    kinds = {"measure": str, **with_interval("before", number), **with_interval("after", number)}
    return Table(rows, kinds, title)
