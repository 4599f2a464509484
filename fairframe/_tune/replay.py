"""Tuned targets: new rows, or new labels, wherever a pull changes the decision.

docs/tune.md gives the method. The pulls themselves are found in `search.py`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.roles import Roles
from fairframe._columns.sample import draw_sample
from fairframe._columns.ties import Values
from fairframe._errors import FairframeError, require
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP, by_subgroup, group_of
from fairframe._groups.targets import TUNED_COLUMNS, Target, look_up
from fairframe._growth.job import Job
from fairframe._growth.parts import Counts
from fairframe._growth.picks import new_labels
from fairframe._growth.rules import broken
from fairframe._tables.base import AnyTable
from fairframe._tables.table import open_table

if TYPE_CHECKING:
    from fairframe._tune.guide import Chances, Guide

# Each rate, and whether it is taken over unfavorable rows and over favorable ones.
RATES = {"selection_rate": (1, 1), "tpr": (0, 1), "fpr": (1, 0)}
GUIDE_ROWS = 50_000
THRESHOLDS = 0.02, 0.98  # Nearer to 0 or 1, it takes hundreds of new rows to outvote a real one.
_OUTVOTING = np.exp(1.2)  # New rows take the odds of their label so far past the threshold's.


@dataclass(frozen=True, eq=False)
class Pulls:
    """The fair rule accepts whoever's chance of a favorable label, plus pull, is high enough."""

    by_subgroup: NDArray[np.float64]
    threshold: float = 0.5
    # By their names in `RATES`: each group's rates under the rule, or NaN if it was not steered.
    rates: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.by_subgroup.any())

    def fitted_to(self, chances: "Chances") -> "Pulls":
        """No two guides are alike, so the pulls are corrected until this one gives their rates."""
        from fairframe._tune.solver import held_apart

        if not self.rates:
            return self
        counted = np.array([RATES[name] for name in self.rates], dtype=float)
        rates = np.column_stack(list(self.rates.values()))
        corrected = held_apart(chances, self.by_subgroup, self.threshold, counted, rates)
        return replace(self, by_subgroup=corrected)

    def draws(self, chances: "Chances") -> Counts:
        """How many new rows each row is the parent of. Below 0, they are unfavorable ones."""
        chance, threshold = chances.favorable, self.threshold
        is_accepted = chance + chances.pulled(self.by_subgroup) > threshold
        # For the label that the rule gives: its chance, and the odds that it has to reach.
        own = np.where(is_accepted, chance, 1 - chance)
        odds = np.where(is_accepted, threshold / (1 - threshold), (1 - threshold) / threshold)
        needed = np.ceil(_OUTVOTING * odds * (1 - own) - own).astype(np.int64)
        return needed * (is_accepted.astype(np.int64) - (chance > threshold))

    def as_target(self, census: Census, hidden: list[str]) -> Target:
        """`hidden` names the columns that the model does not see."""
        return Target(census.values().hstack(self.columns(hidden)))

    def columns(self, hidden: list[str]) -> pl.DataFrame:
        """`TUNED_COLUMNS`, by group."""
        sides = pl.DataFrame(self.by_subgroup.reshape(-1, 2), TUNED_COLUMNS[:2], orient="row")
        rates = (
            pl.Series(f"rule_{name}", rates).fill_nan(None) for name, rates in self.rates.items()
        )
        return sides.with_columns(
            *rates,
            pull_threshold=pl.lit(self.threshold, pl.Float64),
            hidden_columns=pl.lit(json.dumps(hidden, ensure_ascii=False)),
        )


def read_pulls(target: Target, census: Census) -> tuple[Pulls, list[str]]:
    """The inverse of `Pulls.as_target`. A group that the targets do not name has no pull."""
    table = target.goal
    assert isinstance(table, pl.DataFrame)
    try:
        ((text, names),) = table.select("pull_threshold", "hidden_columns").unique().rows()
        threshold, hidden = float(text), list(map(str, json.loads(names)))
    except (ValueError, TypeError) as error:
        raise FairframeError(
            "Tuned targets have one pull_threshold and one list of hidden_columns, the same in "
            "every row. Use them as Tuning.save wrote them."
        ) from error
    least, most = THRESHOLDS
    require(least <= threshold <= most, "pull_threshold", threshold, f"from {least} to {most}")
    sides = {name: look_up(table, name, census) for name in TUNED_COLUMNS[:2]}
    pulls = by_subgroup(pl.DataFrame(sides).fill_nan(0).fill_null(0), "pull")
    names = [name for name in RATES if f"rule_{name}" in table.columns]
    rates = {name: look_up(table, f"rule_{name}", census).to_numpy() for name in names}
    return Pulls(pulls, threshold, rates), hidden


def turn(rows: pl.DataFrame, draws: Counts, subgroups: Counts, labels: pl.Series) -> pl.DataFrame:
    """The rows with the labels of their new rows. `labels` is named as the label is."""
    wanted = labels.gather((draws > 0).astype(np.uint32))
    is_turned = pl.Series(new_labels(draws, subgroups) != 0)
    return rows.with_columns(wanted.zip_with(is_turned, rows.get_column(labels.name)))


@dataclass(frozen=True)
class Replay:
    """Tuned targets, with the guide that finds their rows in one table. It travels to executors."""

    census: Census
    pulls: Pulls  # As the targets have them.
    fitted: Pulls  # To the guide.
    hidden: list[str]
    guide: "Guide | None"  # None where nothing is pulled.
    # By subgroup: new rows with its own label, those with the other, and the parents of the latter.
    # They are exact up to `GUIDE_ROWS` rows, and scaled up from so many for a larger table.
    expected: Counts

    @classmethod
    def learn(cls, table: AnyTable, job: Job, census: Census, roles: Roles) -> "Replay":
        spec, target, rules = job.spec, job.target, job.rules
        from fairframe._models.estimators import make_model  # It loads scikit-learn.
        from fairframe._tune.guide import Guide

        pulls, hidden = read_pulls(target, census)
        sizes = by_subgroup(census.by_group, "n")
        if not pulls:
            return cls(
                census, pulls, pulls, hidden, None, np.zeros((3, len(sizes)), dtype=np.int64)
            )
        model = make_model("boosting", spec, roles).without(hidden)
        rows = draw_sample(table, census.n_rows, size=GUIDE_ROWS)
        subgroups = subgroups_in(census, rows)
        rows, subgroups = rows.filter(subgroups >= 0), subgroups[subgroups >= 0]
        if rows.is_empty():
            raise FairframeError("Too few rows have a label. Drop those that have none first.")
        guide = Guide.learn(rows, subgroups, len(census), model, by_label="tpr" in pulls.rates)
        chances = guide.chances(rows, group_of(subgroups))
        fitted = pulls.fitted_to(chances)
        draws = fitted.draws(chances)
        if rules:
            taught = turn(rows, draws, subgroups, census.usual_labels().alias(spec.outcome.name))
            draws *= ~broken(rules, Values(taught.get_columns()))
        is_turned = new_labels(draws, subgroups) != 0
        kinds = np.abs(draws) * ~is_turned, np.abs(draws) * is_turned, is_turned
        counts = [np.bincount(subgroups, kind, len(sizes)) for kind in kinds]
        scale = sizes / np.bincount(subgroups, minlength=len(sizes)).clip(min=1)
        return cls(census, pulls, fitted, hidden, guide, np.rint(scale * counts).astype(np.int64))

    def turned(self, rows: pl.DataFrame, draws: Counts, subgroups: Counts) -> pl.DataFrame:
        labels = self.census.usual_labels().alias(self.census.outcome.name)
        return turn(rows, draws, subgroups, labels)

    def draws(self, rows: pl.DataFrame) -> Counts:
        """Those of `Pulls.draws`, and none for a row without a label."""
        if self.guide is None:
            return np.zeros(rows.height, dtype=np.int64)
        subgroups = subgroups_in(self.census, rows)
        chances = self.guide.chances(rows, group_of(subgroups.clip(min=0)))
        return self.fitted.draws(chances) * (subgroups >= 0)

    def plan(self, relabels: bool) -> pl.DataFrame:
        """In the columns of any other plan, followed by the targets' own."""
        sizes = by_subgroup(self.census.by_group, "n").reshape(-1, 2)
        same, turned, parents = self.expected.reshape(3, -1, 2)
        added = (same + turned[:, ::-1]) * (not relabels)
        after = sizes + added + (parents[:, ::-1] - parents) * relabels
        plan = self.census.by_group.select(
            *("group", "n_favorable", "n_unfavorable"),
            imbalance_ratio=pl.col("n_favorable") / pl.col("n_unfavorable").replace(0, None),
            target_ratio=pl.Series(after[:, 1]).replace(0, None)
            / pl.Series(after[:, 0]).replace(0, None),
            add_favorable=added[:, 1],
            add_unfavorable=added[:, 0],
            is_reference=False,
            note=pl.lit(None, pl.String),
        )
        if relabels:
            plan = plan.with_columns(
                relabel_favorable=parents[:, 1], relabel_unfavorable=parents[:, 0]
            )
        return plan.hstack(self.pulls.columns(self.hidden))


def subgroups_in(census: Census, rows: pl.DataFrame) -> Counts:
    """Each row's subgroup, or -1 where it has no label."""
    found = census.by_row(open_table(rows), SUBGROUP).collect().to_series()
    return found.fill_null(-1).to_numpy().astype(np.int64)
