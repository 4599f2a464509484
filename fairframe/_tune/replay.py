"""A fair rule on one table: its new rows, new labels or weights, and the targets that save it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fairframe._columns.amounts import Floats, Numbers
from fairframe._columns.people import People
from fairframe._columns.sample import draw_sample
from fairframe._columns.ties import Values
from fairframe._errors import FairframeError
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec
from fairframe._groups.targets import TUNED_COLUMNS, by_group
from fairframe._growth.job import Job
from fairframe._growth.picks import new_labels
from fairframe._growth.rules import broken
from fairframe._models.encoding import row_keys
from fairframe._tables.base import AnyTable
from fairframe._tune.course import DECIMALS
from fairframe._tune.goals import Goal
from fairframe._tune.guide import Features, Guesses, Guide, Rule
from fairframe._tune.membership import Cases
from fairframe._tune.solver import Aim, Steering
from fairframe._tune.study import Study, following_columns
from fairframe._verdicts.breakdown import Breakdown
from fairframe._verdicts.chances import Chances

GUIDE_ROWS = 50_000
_LEAST_FILLED = 0.01  # Of the rows. A sparser column may be empty on some nights by chance.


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
    favored: str | None = None  # As `favored_in` gives it.
    weight: str | None = None  # The column of sample weights.
    filled: Sequence[str] = ()  # The features that had values in enough rows to be missed.


@dataclass(frozen=True)
class Replay:
    """A rule, with the guide that finds its rows in one table. It travels to Spark's executors."""

    census: Census
    chances: Chances | None
    guide: Guide | None  # None where nobody is pulled.
    rule: Rule
    following: Sequence[pl.Series] = ()  # Each column's value for a turned row of either label.
    # By subgroup: new rows with its own label, those with the other, and the parents of the latter.
    # They are exact up to `GUIDE_ROWS` rows, and scaled up from so many for a larger table.
    expected: Numbers = field(default_factory=lambda: np.zeros((3, 0), dtype=np.int64))
    saved: pl.DataFrame = field(default_factory=pl.DataFrame)  # By group: the targets' own columns.

    @classmethod
    def on(cls, steering: Steering, rule: Rule) -> "Replay":
        """With no more than it takes to change rows."""
        study, guide = steering.study, steering.guide if rule.pulls.any() else None
        following = _following_values(steering.cases, study.job.spec)
        return cls(study.census, study.breakdown.chances, guide, rule, following)

    @classmethod
    def of(cls, steering: Steering, tuned: TunedFor, by_rate: Floats) -> "Replay":
        """With its plan and its targets. `by_rate` has the misses, and then the sizes."""
        study = steering.study
        aim = Aim(tuned.allowance, tuned.caution, tuned.threshold, by_rate[0])
        rule, _ = steering.rule(aim)
        rule = rule if tuned.is_changed else replace(rule, pulls=0 * rule.pulls)
        shares = filled_shares(study.cases, tuned.features)
        filled = [name for name, share in shares.items() if share >= _LEAST_FILLED]
        tuned = replace(tuned, standing=steering.standing(aim.threshold), filled=filled)
        tuned = replace(tuned, favored=favored_in(study.census), weight=study.job.spec.roles.weight)
        misses = [json.dumps(by_rate[:, own].tolist()) for own in study.membership.by_group]
        saved = _columns(rule, study, tuned).with_columns(misses=pl.Series(misses))
        replay = replace(cls.on(steering, rule), saved=saved)
        if study.by_weights:
            return replace(replay, expected=np.zeros((3, 2 * len(study.census)), dtype=np.int64))
        return replay.counted(study.cases, steering.guesses, study.job)

    def counted(self, cases: Cases, guesses: Guesses, job: Job) -> "Replay":
        """The replay with what it is `expected` to do, going by a sample of its table."""
        draws, subgroups = self.rule.draws(guesses), cases.subgroups
        if job.rules:
            draws *= ~broken(job.rules, Values(self.turned(cases.rows, draws, subgroups)))
        is_turned = new_labels(draws, subgroups) != 0
        sizes = self.census.subgroups["n"].to_numpy()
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
        turns = new_labels(draws, subgroups)
        sides, is_turned = (turns > 0).astype(np.int64), pl.Series(turns != 0)
        return rows.with_columns(
            values.gather(sides).zip_with(is_turned, rows.get_column(values.name))
            for values in (labels, *self.following)
        )

    def weights(self, rows: pl.DataFrame, own: str | None) -> Floats:
        """Those of `Rule.weights`, or 1 without a label, times any in the column `own`."""
        cases, factors = Cases.of(rows, self.census, self.chances, own), np.ones(rows.height)
        if self.guide is not None and rows.height:
            pulled = self.rule.weights(self.guide.guess(cases), cases.favorable)
            factors = np.where(cases.subgroups >= 0, pulled, 1)
        return factors if cases.weights is None else factors * cases.weights

    def plan(self, relabels: bool) -> pl.DataFrame:
        """By subgroup, in the columns of any other plan."""
        same, turned, parents = self.expected
        other = np.arange(len(same)) ^ 1  # The subgroup of the same group with the other label.
        added, n = 0 * same if relabels else same + turned[other], pl.col("n")
        plan = self.census.subgroups.with_columns(
            add=added,
            aim=n + pl.Series(parents[other] - parents if relabels else added),
            w=n,
            is_reference=False,
            note=pl.lit(None, pl.String),
        )
        return plan.with_columns(relabel=parents) if relabels else plan

    def targets(self, plan: pl.DataFrame) -> pl.DataFrame:
        """Its `plan` as a user sees it, followed by the targets' own columns."""
        return self.census.show(by_group(plan).hstack(self.saved))


def guide_cases(table: AnyTable, census: Census, n_rows: int, by: Breakdown | None = None) -> Cases:
    """The labelled rows of a sample that is the same in every run: `n_rows`, or `GUIDE_ROWS`."""
    rows = draw_sample(table, census.n_rows, size=max(n_rows, GUIDE_ROWS))
    chances, weight = (by.chances, by.roles.weight) if by else (None, None)
    cases = Cases.of(rows, census, chances, weight).labelled(People())
    if not len(cases):
        raise FairframeError("Too few rows have a label. Drop those that have none first.")
    return cases


def favored_in(census: Census) -> str:
    """The label and its favorable values, the same however they are spelled."""
    values = census.outcome.cut or sorted(set(census.cells["wanted_outcomes"][0]))
    return f"{census.outcome.name} {' '.join(map(str, values))}"


def filled_shares(cases: Cases, features: Features) -> dict[str, float]:
    """The share of rows in which each feature has a value."""
    columns = map(cases.rows.get_column, features.columns)
    return {
        c.name: 1 - (c.alias("").fill_nan(None) if c.dtype.is_float() else c).null_count() / len(c)
        for c in columns
    }


def _following_values(cases: Cases, spec: Spec) -> list[pl.Series]:
    """For either label, the commonest real values of the columns that follow from it."""
    columns = [cases.rows.get_column(name) for name in following_columns(cases, spec)]
    if not columns:
        return []
    keys, sides = row_keys(columns), (~cases.favorable, cases.favorable)
    usual = [int(np.argmax(keys == pl.Series(keys[side]).mode().min())) for side in sides]
    return [column.gather(usual) for column in columns]


def _columns(rule: Rule, study: Study, tuned: TunedFor) -> pl.DataFrame:
    """`TUNED_COLUMNS` and `tuned_for`. A group's pull is the mean of its classes'."""
    cases, n_groups, spec = study.cases, len(study.census), study.job.spec
    sizes = cases.cells(n_groups).sum(axis=0).reshape(n_groups, -1, 2).sum(axis=2, keepdims=True)
    pulls = np.sum(rule.pulls.reshape(n_groups, -1, 2) * sizes, axis=1) / sizes.sum(axis=1).clip(1)
    read = {spec.outcome.name, *tuned.features.columns}
    return pl.DataFrame(pulls.round(DECIMALS) + 0, TUNED_COLUMNS[:2], orient="row").with_columns(
        pull_threshold=pl.lit(round(rule.threshold, DECIMALS)),
        hidden_columns=pl.lit(
            json.dumps([n for n in study.table.schema if n not in read], ensure_ascii=False)
        ),
        tuned_for=pl.lit(json.dumps(asdict(tuned), ensure_ascii=False, default=str)),
    )
