"""A model's decisions on rows that it did not train on, and the tables that describe them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from fairframe._audit.api import Audit
from fairframe._audit.doubts import is_one_sided
from fairframe._columns.amounts import Flags, Floats, is_whole
from fairframe._columns.roles import comparable
from fairframe._tune.course import Course
from fairframe._tune.goals import GOALS, LEAST_PEOPLE, Goal, Verdict
from fairframe._tune.membership import Cases
from fairframe._tune.study import Study, following_columns

# The measures of all rows together, and what an audit calls each in a group.
_OVERALL = {"accuracy": "accuracy", "precision": "ppv", "selection_rate": "selection_rate"}
MEASURES = (  # In the order in which releases added them, since programs may go by position.
    *("impact_ratio", "opportunity_gap", "odds_gap", "accuracy", "auc", "precision"),
    *("selection_rate", "equal_opportunity_ratio"),
)
_LEAST_KEPT = 0.1  # Of a model's refusals or acceptances. A change that leaves fewer undoes it.
_BANDS = 5  # Into which a number is cut, each with as many rows.
_MOST_CODES = 60  # A whole number with no more values is shown by value. It may be a state's code.

Estimate = tuple[float | None, float | None, float | None]  # A value, and its 95% interval.


@dataclass(frozen=True, eq=False)
class Trial:
    """One training table, and what its model decided for some cases."""

    study: Study
    goal: Goal
    cases: Cases
    scores: Floats
    selected: Flags
    plain: "Trial | None" = None  # That of the table as it is, unless this is it.
    course: Course | None = None  # What its models were to follow, if anything.
    flattery: Floats | float = 0  # How far their rates lie higher on their own training rows.
    is_steady: bool = True  # Whether each fold's model is about as fair as all are together.
    changed: float = 0  # For each real row, how many were added or relabeled.

    @cached_property
    def audit(self) -> Audit:
        return self.study.audit(self.cases, self.selected)

    @cached_property
    def verdict(self) -> Verdict:
        """The audit's, unless the goal holds only because nearly everyone is treated the same."""
        verdict, base_rate = self.goal.verdict(self.audit), self.cases.base_rate
        is_alike = self.goal.select is None and is_one_sided(self.share, base_rate)
        if self.plain is not None and not self.plain.verdict.is_one_sided:
            # A model that refuses few may still be unfair, and then be right to refuse fewer.
            is_alike = is_alike and is_one_sided(self.share, self.plain.share, _LEAST_KEPT)
        if self.goal.is_ratio and 0 < self.share < base_rate:  # Accepting few flatters no ratio.
            is_alike = False
        if is_alike and (verdict.holds or verdict.value is None):
            return replace(verdict, holds=False, has_margin=False, is_one_sided=True)
        return verdict if self.is_steady else replace(verdict, holds=False, has_margin=False)

    @property
    def unfairness(self) -> float:
        """Infinite if it cannot be told."""
        value = self.verdict.value
        if value is None or self.verdict.is_one_sided or not self.is_steady:
            return np.inf
        return self.goal.unfairness(value)

    @property
    def before(self) -> "Trial":
        """That of the table as it is."""
        return self.plain or self

    @property
    def is_evened(self) -> bool:
        """Whether its table only gives every group the same ratio of labels."""
        return self.plain is not None and self.course is None

    @property
    def share(self) -> float:
        """The share that is accepted."""
        return float(np.average(self.selected, weights=self.cases.weights))

    @property
    def loss(self) -> float:
        """In the measure that `Goal.cost` names."""
        return getattr(self.before, self.goal.cost) - getattr(self, self.goal.cost)

    @property
    def accuracy(self) -> float:
        return float(np.average(self.selected == self.cases.favorable, weights=self.cases.weights))

    @cached_property
    def auc(self) -> float:
        return roc_auc_score(self.cases.favorable, self.scores, sample_weight=self.cases.weights)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """For each of `MEASURES`. That of fairness is the worst among the groups that count."""
        found: dict[str, Estimate] = {"auc": (self.auc, None, None)}
        for name, measure in GOALS.items():
            goal = self.goal if name == self.goal.name else Goal(name, measure.usual_limit)
            verdict = goal.verdict(self.audit)
            found[name] = verdict.value, verdict.low, verdict.high
        everyone = self.study.audit(self.cases, self.selected, groups=0 * self.cases.groups).groups
        for name, rate in _OVERALL.items():
            found[name] = everyone[rate, f"{rate}_low", f"{rate}_high"].row(0)
        return {name: found[name] for name in MEASURES}


def side_by_side(trial: Trial) -> pl.DataFrame:
    """One row per measure, with three columns for each side."""
    names = [f"{side}{end}" for side in ("before", "after") for end in ("", "_low", "_high")]
    rows = [(name, *trial.before.estimates[name], *trial.estimates[name]) for name in MEASURES]
    schema = {"measure": pl.String} | dict.fromkeys(names, pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def calibration(trial: Trial) -> pl.DataFrame:
    """For each tenth of either model's scores: their mean, and the share that is favorable."""
    tenths, share = pl.DataFrame({"tenth": range(1, 11)}), pl.col("share")
    tenth = (10 * (share.cum_sum() - share / 2)).cast(pl.Int64) + 1
    for side, scores in {"before": trial.before.scores, "after": trial.scores}.items():
        values = {f"score_{side}": scores, f"observed_{side}": trial.cases.favorable}
        rows = pl.DataFrame({"share": trial.cases.shares, **values})[scores.argsort(kind="stable")]
        means = rows.group_by(tenth=tenth).agg((pl.col(values) * share).sum() / share.sum())
        tenths = tenths.join(means, "tenth", "left", maintain_order="left")
    return tenths


def shifts(trial: Trial) -> pl.DataFrame:
    """The share accepted, for each value or band of each column. The surest change comes first.

    A value of fewer than `LEAST_PEOPLE` people is left out: it shows only noise, and may name one.
    """
    cases, weight = trial.cases, pl.col("weight")
    people = np.arange(len(cases)) if cases.people is None else cases.people
    sides = {"before": trial.before.selected, "after": trial.selected}
    rows = pl.DataFrame({"weight": cases.shares, "person": people, **sides})
    parts = [
        rows.with_columns(column=pl.lit(name), value=values.cast(pl.String))
        .group_by("column", "value")
        .agg(
            (pl.col(sides) * weight).sum() / weight.sum(),
            n=pl.len().cast(pl.Int64),
            people=pl.n_unique("person"),
        )
        for name, values in _described_columns(trial.study)
    ]
    found = pl.concat(parts).filter(pl.col("people") >= LEAST_PEOPLE).drop_nans("before")
    # No change of a share has a standard error above this.
    beyond_noise = (pl.col("after") - pl.col("before")).abs() - 1 / pl.col("people").sqrt()
    found = found.sort(beyond_noise.round(9), "column", "value", descending=[True, False, False])
    return found.select("column", "value", "n", "before", "after")


def _described_columns(study: Study) -> Iterator[tuple[str, pl.Series]]:
    """Each column that describes people, with bands in place of a number that has many values."""
    spec, rows = study.job.spec, study.cases.rows
    others = {spec.outcome.name, spec.roles.weight, spec.roles.person, *spec.roles.key}
    others |= {*study.identifiers, *following_columns(study.cases, spec)}
    for name in (name for name in rows.columns if name not in others):
        column = rows.get_column(name).alias("")
        column = column.dt.year() if column.dtype in (pl.Date, pl.Datetime) else column
        if name in study.breakdown.recorded.names:
            values = study.census.values().to_series(spec.groups.names.index(name))
            yield name, values.gather(study.cases.groups)
        elif column.dtype.is_numeric():
            most = _MOST_CODES if is_whole(column) else _BANDS
            is_code = name in spec.roles.categorical or column.n_unique() <= most
            yield name, column if is_code else _bands(column)
        elif column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
            yield name, column


def _bands(column: pl.Series) -> pl.Series:
    """Each number's band, named by round edges."""
    amounts = comparable(column)
    cuts = np.quantile(amounts[np.isfinite(amounts)], np.arange(1, _BANDS) / _BANDS)
    edges = np.unique([float(f"{cut:.3g}") for cut in cuts])
    middles = [f"{low:,.12g} to <{high:,.12g}" for low, high in pairwise(edges)]
    names = pl.Series([f"<{edges[0]:,.12g}", *middles, f">={edges[-1]:,.12g}", None])
    places = np.searchsorted(edges, amounts, side="right")
    return names.gather(np.where(np.isnan(amounts), len(names) - 1, places))
