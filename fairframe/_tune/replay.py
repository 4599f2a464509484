"""A fair rule on one table: its new rows, new labels or weights, and the targets that save it."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fairframe._columns.people import People
from fairframe._columns.sample import draw_sample
from fairframe._columns.ties import Values
from fairframe._errors import FairframeError
from fairframe._groups.census import Census
from fairframe._groups.outcome import by_subgroup
from fairframe._groups.spec import Spec
from fairframe._groups.targets import TUNED_COLUMNS
from fairframe._growth.job import Job
from fairframe._growth.picks import new_labels
from fairframe._growth.rules import broken
from fairframe._models.encoding import Floats, row_keys
from fairframe._tables.base import AnyTable
from fairframe._tune import WEIGHTS
from fairframe._tune.goals import Goal
from fairframe._tune.guide import Features, Guesses, Guide, Rule
from fairframe._tune.membership import Cases, Numbers
from fairframe._tune.solver import Aim, Steering
from fairframe._tune.study import Study, following_columns
from fairframe._verdicts.chances import Chances

GUIDE_ROWS = 50_000
DECIMALS = 6  # Of what is saved, so that a text file gives the very same table.
_MOST_DONORS = 200  # For each label. They travel with the replay.


@dataclass(frozen=True)
class TunedFor:
    """What saved targets say of the whole table. Each group's misses stand in its own row."""

    goal: Goal
    features: Features
    compared: dict[str, Any]  # `intersect`, `reference` and `probabilities`.
    replay_by: str  # "rows", "massage" or "weights".
    allowance: float
    caution: float
    threshold: float
    n_rows: int  # Those that the search ran on.
    is_met: bool
    is_changed: bool
    stand_in: str  # The one of our own models that is most like the caller's.
    standing: tuple[float, ...] = ()  # `Steering.standing` of the table as it was.


@dataclass(frozen=True)
class Replay:
    """A rule, with the guide that finds its rows in one table. It travels to Spark's executors."""

    census: Census
    chances: Chances | None
    guide: Guide | None  # None where nobody is pulled.
    rule: Rule
    donors: tuple[pl.DataFrame, ...] = ()  # For each label: values that only its rows hold.
    # By subgroup: new rows with its own label, those with the other, and the parents of the latter.
    # They are exact up to `GUIDE_ROWS` rows, and scaled up from so many for a larger table.
    expected: Numbers = field(default_factory=lambda: np.zeros((3, 0), dtype=np.int64))
    saved: pl.DataFrame = field(default_factory=pl.DataFrame)  # By group: the targets' own columns.

    @classmethod
    def of(cls, study: Study, steering: Steering, tuned: TunedFor, by_rate: Floats) -> "Replay":
        """`steering` is that of the study's cases. `by_rate` has the misses, and then the sizes."""
        aim = Aim(tuned.allowance, tuned.caution, tuned.threshold, by_rate[0])
        rule, _ = steering.rule(aim)
        rule = rule if tuned.is_changed else replace(rule, pulls=0 * rule.pulls)
        tuned = replace(tuned, standing=steering.standing(aim.threshold))
        misses = [json.dumps(by_rate[:, own].tolist()) for own in steering.membership.by_group]
        saved = _columns(rule, study, tuned).with_columns(misses=pl.Series(misses))
        guide = steering.guide if rule.pulls.any() else None
        donors = donors_in(study.cases, study.job.spec)
        replay = cls(study.census, study.breakdown.chances, guide, rule, donors, saved=saved)
        if tuned.replay_by == WEIGHTS:
            return replace(replay, expected=np.zeros((3, 2 * len(study.census)), dtype=np.int64))
        return replay.counted(study.cases, steering.guesses, study.job)

    def counted(self, cases: Cases, guesses: Guesses, job: Job) -> "Replay":
        """The replay with what it is `expected` to do, going by a sample of its table."""
        draws, subgroups = self.rule.draws(guesses), cases.subgroups
        if job.rules:
            draws *= ~broken(job.rules, Values(self.turned(cases.rows, draws, subgroups)))
        is_turned = new_labels(draws, subgroups) != 0
        sizes = by_subgroup(self.census.by_group, "n")
        kinds = np.abs(draws) * ~is_turned, np.abs(draws) * is_turned, is_turned
        counts = [np.bincount(subgroups, kind, len(sizes)) for kind in kinds]
        scale = sizes / np.bincount(subgroups, minlength=len(sizes)).clip(min=1)
        return replace(self, expected=np.rint(scale * counts).astype(np.int64))

    def draws(self, rows: pl.DataFrame) -> Numbers:
        """Those of `Rule.draws`, and none for a row without a label."""
        if self.guide is None:
            return np.zeros(rows.height, dtype=np.int64)
        cases = Cases.of(rows, self.census, self.chances)
        return self.rule.draws(self.guide.guess(cases)) * (cases.subgroups >= 0)

    def turned(self, rows: pl.DataFrame, draws: Numbers, subgroups: Numbers) -> pl.DataFrame:
        """The rows with the labels of their new rows, and with whatever follows from a label."""
        labels = self.census.usual_labels().alias(self.census.outcome.name)
        turns, changed = new_labels(draws, subgroups), rows
        for label, is_turned in enumerate([turns < 0, turns > 0]):
            values = [labels.new_from_index(label, rows.height)]
            if self.donors:
                lots = row_keys(rows.select(pl.exclude(pl.Object)).get_columns())
                values += self.donors[label][lots % self.donors[label].height].get_columns()
            changed = changed.with_columns(
                new.zip_with(pl.Series(is_turned), changed.get_column(new.name)) for new in values
            )
        return changed

    def weights(self, rows: pl.DataFrame, own: str | None) -> Floats:
        """Those of `Rule.weights`, or 1 without a label, times any in the column `own`."""
        cases, factors = Cases.of(rows, self.census, self.chances, own), np.ones(rows.height)
        if self.guide is not None and rows.height:
            pulled = self.rule.weights(self.guide.guess(cases), cases.favorable)
            factors = np.where(cases.subgroups >= 0, pulled, 1)
        return factors if cases.weights is None else factors * cases.weights

    def plan(self, relabels: bool) -> pl.DataFrame:
        """In the columns of any other plan, followed by the targets' own."""
        sizes = by_subgroup(self.census.by_group, "n").reshape(-1, 2)
        same, turned, parents = self.expected.reshape(3, -1, 2)
        added = np.zeros_like(sizes) if relabels else same + turned[:, ::-1]
        after = sizes + (parents[:, ::-1] - parents if relabels else added)
        unfavorable, favorable = (pl.Series(side).replace(0, None) for side in after.T)
        plan = self.census.by_group.select(
            *("group", "n_favorable", "n_unfavorable"),
            imbalance_ratio=pl.col("n_favorable") / pl.col("n_unfavorable").replace(0, None),
            target_ratio=favorable / unfavorable,
            add_favorable=added[:, 1],
            add_unfavorable=added[:, 0],
            is_reference=False,
            note=pl.lit(None, pl.String),
        )
        if relabels:
            plan = plan.with_columns(
                relabel_favorable=parents[:, 1], relabel_unfavorable=parents[:, 0]
            )
        return plan.hstack(self.saved)


def guide_cases(
    table: AnyTable, census: Census, n_rows: int, chances: Chances | None, weight: str | None
) -> Cases:
    """The labelled rows of a sample that is the same in every run: `n_rows`, or `GUIDE_ROWS`."""
    rows = draw_sample(table, census.n_rows, size=max(n_rows, GUIDE_ROWS))
    cases = Cases.of(rows, census, chances, weight).labelled(People())
    if not len(cases):
        raise FairframeError("Too few rows have a label. Drop those that have none first.")
    return cases


def donors_in(cases: Cases, spec: Spec) -> tuple[pl.DataFrame, ...]:
    """Some real values of the columns that follow from the label, for each label."""
    if not (names := following_columns(cases, spec)):
        return ()
    columns = [cases.rows.get_column(name) for name in names]
    sides = (pl.DataFrame(columns).filter(side) for side in (~cases.favorable, cases.favorable))
    # In an order of their own, so that every engine has the same. Each value keeps its share.
    ranked = (side[np.argsort(row_keys(side.get_columns()))] for side in sides)
    return tuple(side.gather_every(-(-side.height // _MOST_DONORS)) for side in ranked)


def _columns(rule: Rule, study: Study, tuned: TunedFor) -> pl.DataFrame:
    """`TUNED_COLUMNS` and `tuned_for`. A group's pull is the mean of its classes'."""
    cases, n_groups, spec = study.cases, len(study.census), study.job.spec
    sizes = cases.cells(n_groups).sum(axis=0).reshape(n_groups, -1, 2).sum(axis=2, keepdims=True)
    pulls = np.sum(rule.pulls.reshape(n_groups, -1, 2) * sizes, axis=1) / sizes.sum(axis=1).clip(1)
    read = {spec.outcome.name, *tuned.features.numbers, *tuned.features.categories}
    return pl.DataFrame(pulls.round(DECIMALS) + 0, TUNED_COLUMNS[:2], orient="row").with_columns(
        pull_threshold=pl.lit(round(rule.threshold, DECIMALS)),
        hidden_columns=pl.lit(
            json.dumps([n for n in study.table.schema if n not in read], ensure_ascii=False)
        ),
        tuned_for=pl.lit(json.dumps(asdict(tuned), ensure_ascii=False, default=str)),
    )
